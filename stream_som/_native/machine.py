"""Machine instructions and C functions for kernels, on addresses and 64-bit words.

Each is a plain Python function that says what it does, and runs under `NUMBA_DISABLE_JIT=1`.
Its decorator names the code that takes its place in a compiled kernel.
"""

import ctypes
import inspect
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from stream_som._native.jit import Function

_WORD = ir.IntType(64)
_WORD_MASK = (1 << 64) - 1

_Generator = Callable[..., Any]
"""From an LLVM builder and the arguments as words, to the resulting word."""


def _compiled_as(generate: _Generator) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        words = [types.int64] * function.__code__.co_argcount

        def typer(*_: Any) -> Any:
            return types.int64(*words)

        typer.pysig = inspect.signature(function)  # type: ignore[attr-defined]
        type_callable(function)(lambda _: typer)
        lower_builtin(function, *words)(lambda _, builder, __, values: generate(builder, *values))
        return function

    return register


def _libc(name: str, second: ir.Type) -> _Generator:
    """A call of a C function of (pointer, pointer or byte, length) that returns a word."""

    def generate(builder: Any, address: Any, other: Any, length: Any) -> Any:
        kind = ir.FunctionType(cgutils.voidptr_t, [cgutils.voidptr_t, second, _WORD])
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        other = (builder.inttoptr if second.is_pointer else builder.trunc)(other, second)
        pointer = builder.inttoptr(address, cgutils.voidptr_t)
        return builder.ptrtoint(builder.call(function, [pointer, other, length]), _WORD)

    return generate


def _load(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, _WORD.as_pointer()), align=1)


def _prefetch(builder: Any, address: Any) -> Any:
    flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # read, keep close, data
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *(flag.type for flag in flags)])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.inttoptr(address, cgutils.voidptr_t), *flags])
    return address


def _fold(builder: Any, first: Any, second: Any) -> Any:
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(first, wide), builder.zext(second, wide))
    high = builder.trunc(builder.lshr(product, wide(64)), _WORD)
    return builder.xor(high, builder.trunc(product, _WORD))


def _bytes_at(address: int, length: int) -> bytes:
    return ctypes.string_at(int(address), int(length))


def _signed(word: int) -> int:
    """The low 64 bits, as a number whose arithmetic wraps around like a kernel's."""
    return cast(int, np.uint64(word & _WORD_MASK).view(np.int64))


@_compiled_as(_libc("memchr", cgutils.int32_t))
def memchr(address: int, byte: int, length: int) -> int:
    """The address of the first such byte in a range, or 0."""
    offset = _bytes_at(address, length).find(byte & 0xFF)
    return address + offset if offset >= 0 else 0


@_compiled_as(_libc("memcmp", cgutils.voidptr_t))
def memcmp(first: int, second: int, length: int) -> int:
    """A word whose low 32 bits are zero only if the two ranges are the same."""
    return int(_bytes_at(first, length) != _bytes_at(second, length))


@_compiled_as(_libc("memmove", cgutils.voidptr_t))
def memmove(target: int, source: int, length: int) -> int:
    """Copy a range, which may overlap its target."""
    return ctypes.memmove(int(target), int(source), int(length))


@_compiled_as(_load)
def load_word(address: int) -> int:
    """The eight bytes at an address."""
    return cast(int, np.frombuffer(_bytes_at(address, 8), np.int64)[0])


@_compiled_as(_prefetch)
def prefetch_address(address: int) -> int:
    """A hint that an address will be read soon."""
    return address


@_compiled_as(_fold)
def folded_product(first: int, second: int) -> int:
    """The two halves of an unsigned 128-bit product, xored."""
    product = (int(first) & _WORD_MASK) * (int(second) & _WORD_MASK)
    return _signed(product >> 64 ^ product)
