"""Searching, comparing, copying and hashing ranges of a byte array."""

from typing import Any

from numba import types

from stream_som._native.arrays import Array
from stream_som._native.jit import BOUNDS_CHECKED, inlined, kernel
from stream_som._native.machine import (
    folded_product,
    load_word,
    memchr,
    memcmp,
    memmove,
    prefetch_address,
)

TAB, NEWLINE, RETURN, SPACE, QUOTE, BACKSLASH = b'\t\n\r "\\'
DASH, DOT, SLASH, COLON, COMMA, PERCENT = b"-./:,%"

_ODD = 0x2545F4914F6CDD1D  # the multiplier of xorshift64*, whose bits are well spread


@inlined
def widened(number: Any) -> int:
    """A stored number as a signed 64-bit one. Mixing in unsigned ones would give floats."""
    return int(types.int64(number))


@inlined
def _address(text: Array, at: int, length: int) -> int:
    """Where a range of bytes lies in memory."""
    if BOUNDS_CHECKED and length and not 0 <= at <= at + length <= len(text):
        raise IndexError("a range of bytes is out of bounds")
    return int(types.intp(text.ctypes.data) + at)


@inlined
def prefetch(array: Array, row: int) -> None:
    """Have the processor fetch a row that will be read soon. Any row is safe, even past the end."""
    prefetch_address(types.intp(array.ctypes.data) + row * array.strides[0])


@inlined
def find(text: Array, byte: int, start: int, end: int) -> int:
    """Where `byte` first is in the range, or `end`."""
    if start >= end:
        return end
    first = _address(text, start, end - start)
    found = memchr(first, byte, end - start)
    return int(start + found - first) if found else end


@inlined
def peek(text: Array, at: int, end: int) -> int:
    """The byte at a place, or -1 past the end."""
    return int(text[types.uintp(at)]) if at < end else -1


@inlined
def copy(source: Array, start: int, end: int, target: Array, at: int) -> int:
    """Copy a range into `target`, and return where it ends there."""
    length = end - start
    memmove(_address(target, at, length), _address(source, start, length), length)
    return at + length


@inlined
def same(first: Array, at: int, second: Array, other: int, length: int) -> bool:
    """Whether two ranges of one length hold the same bytes."""
    if length < 8:
        difference = 0
        for k in range(length):
            difference |= first[at + k] ^ second[other + k]
        return difference == 0
    order = memcmp(_address(first, at, length), _address(second, other, length), length)
    return bool(types.int32(order) == 0)


@inlined
def mix(state: int, word: int) -> int:
    """A hash with one more 64-bit word stirred in."""
    return int(folded_product(state ^ word, _ODD))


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
        state = mix(state, load_word(_address(text, min(at, end - 8), 8)))
    return state


@inlined
def quick_digest(text: Array, start: int, end: int, seed: int) -> int:
    """A hash that takes twice the bytes a step. It needs a random seed, and is never stored."""
    if end - start < 16:
        return digest(text, start, end, seed) if end > start else seed + 1
    state = seed + end - start
    for at in range(start, end, 16):
        address = _address(text, min(at, end - 16), 16)
        state = folded_product(load_word(address) ^ seed, load_word(address + 8) ^ state)
    return int(state)


@kernel
def digest_of(text: Array, seed: int) -> int:
    """The `digest` of a whole array, for Python to call."""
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
