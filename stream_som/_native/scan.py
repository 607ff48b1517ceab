"""Searching, comparing, copying and hashing ranges of a byte array."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from stream_som._native.arrays import Array
from stream_som._native.jit import inlined, kernel

TAB, NEWLINE, RETURN, SPACE, QUOTE, BACKSLASH = b'\t\n\r "\\'
DASH, DOT, SLASH, COLON, COMMA, PERCENT = b"-./:,%"

_ODD = 0x2545F4914F6CDD1D


def _libc(name: str, *parameters: ir.Type) -> Any:
    """A C function of (pointer, pointer or byte, length) that returns a word, on integers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(cgutils.voidptr_t, [*parameters, cgutils.intp_t])
        cast = [
            builder.inttoptr(value, to) if to.is_pointer else builder.trunc(value, to)
            for value, to in zip(values, parameters, strict=False)
        ]
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.ptrtoint(builder.call(function, [*cast, values[2]]), cgutils.intp_t)

    def typed(_: Any, first: Any, second: Any, length: Any) -> Any:
        return types.intp(types.intp, types.intp, types.intp), generate

    return intrinsic(typed)


_memchr = _libc("memchr", cgutils.voidptr_t, cgutils.int32_t)
_memcmp = _libc("memcmp", cgutils.voidptr_t, cgutils.voidptr_t)
_memmove = _libc("memmove", cgutils.voidptr_t, cgutils.voidptr_t)


@intrinsic  # type: ignore[untyped-decorator]
def _load(_: Any, address: Any) -> Any:
    """The eight bytes at an address."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.inttoptr(values[0], ir.IntType(64).as_pointer()), align=1)

    return types.int64(types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # read, keep close, data
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *(f.type for f in flags)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(values[0], cgutils.voidptr_t), *flags])

    return types.void(types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def _folded_product(_: Any, first: Any, second: Any) -> Any:
    """The two halves of a 128-bit product, xored."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide, narrow = ir.IntType(128), ir.IntType(64)
        product = builder.mul(*(builder.zext(value, wide) for value in values))
        high = builder.trunc(builder.lshr(product, wide(64)), narrow)
        return builder.xor(high, builder.trunc(product, narrow))

    return types.int64(types.int64, types.int64), generate


@inlined
def widened(number: Any) -> int:
    """A stored number as a signed 64-bit one. Mixing in unsigned ones would give floats."""
    return int(types.int64(number))


@inlined
def _address(text: Array, at: int) -> int:
    return int(types.intp(text.ctypes.data) + at)


@inlined
def prefetch(array: Array, row: int) -> None:
    """Have the processor fetch a row that will be read soon. Any row is safe, even past the end."""
    _prefetch(_address(array, row * array.strides[0]))


@inlined
def find(text: Array, byte: int, start: int, end: int) -> int:
    """Where `byte` first is in the range, or `end`."""
    if start >= end:
        return end
    found = _memchr(_address(text, start), byte, end - start)
    return int(found - _address(text, 0)) if found else end


@inlined
def peek(text: Array, at: int, end: int) -> int:
    """The byte at a place, or -1 past the end."""
    return int(text[types.uintp(at)]) if at < end else -1


@inlined
def copy(source: Array, start: int, end: int, target: Array, at: int) -> int:
    """Copy a range into `target`, and return where it ends there."""
    _memmove(_address(target, at), _address(source, start), end - start)
    return at + end - start


@inlined
def same(first: Array, at: int, second: Array, other: int, length: int) -> bool:
    if length < 8:
        difference = 0
        for k in range(length):
            difference |= first[at + k] ^ second[other + k]
        return difference == 0
    order = _memcmp(_address(first, at), _address(second, other), length)
    return bool(types.int32(order) == 0)


@inlined
def mix(state: int, word: int) -> int:
    return int(_folded_product(state ^ word, _ODD))


@inlined
def digest(text: Array, start: int, end: int, seed: int) -> int:
    """A 64-bit hash of a range. Snapshots hold its values, so it must never change."""
    state = mix(seed ^ _ODD, end - start)
    if end - start < 8:
        word = 0
        for at in range(start, end):
            word = word << 8 | text[types.uintp(at)]
        return mix(state, word)
    for at in range(start, end, 8):
        state = mix(state, _load(_address(text, min(at, end - 8))))
    return state


@inlined
def quick_digest(text: Array, start: int, end: int, seed: int) -> int:
    """A hash that takes twice the bytes a step. It needs a random seed, and is never stored."""
    if end - start < 16:
        return digest(text, start, end, seed) if end > start else seed + 1
    state = seed + end - start
    for at in range(start, end, 16):
        address = _address(text, min(at, end - 16))
        state = _folded_product(_load(address) ^ seed, _load(address + 8) ^ state)
    return int(state)


@kernel
def digest_of(text: Array, seed: int) -> int:
    return digest(text, 0, len(text), seed)


@inlined
def is_digit(byte: int) -> bool:
    return 48 <= byte <= 57


@inlined
def is_letter(byte: int) -> bool:
    return 97 <= (byte | 32) <= 122


@inlined
def is_blank(byte: int) -> bool:
    return byte in (SPACE, TAB)
