"""A column of strings that point into one byte array."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_som._native.arrays import Array
from stream_som._native.jit import kernel
from stream_som._native.scan import NEWLINE, copy, digest


def byte_array(data: bytes) -> Array:
    """A writable copy, since kernels are compiled for writable arrays."""
    return np.frombuffer(bytearray(data), np.uint8)


def to_text(data: bytes) -> str:
    """Bytes that are not UTF-8 become escapes, so different ids stay different."""
    return data.decode(errors="backslashreplace")


def split_lines(data: bytes) -> pl.Series:
    """The strings of newline-terminated bytes."""
    return pl.Series([to_text(data)]).str.split("\n").explode().head(-1)


def join_lines(strings: pl.Series) -> bytes:
    return f"{strings.str.join(chr(NEWLINE)).item()}\n".encode() if len(strings) else b""


class Texts(NamedTuple):
    """Strings without newlines. Taking rows copies no text."""

    data: Array
    starts: Array
    ends: Array

    @classmethod
    def of(cls, lines: bytes) -> "Texts":
        """The column of newline-terminated bytes."""
        data = byte_array(lines)
        ends = np.flatnonzero(data == NEWLINE)
        return cls(data, np.concatenate([[0], ends + 1])[:-1], ends)

    @classmethod
    def concat(cls, columns: Sequence["Texts"]) -> "Texts":
        lengths = np.concatenate([column.ends - column.starts for column in columns])
        ends = np.cumsum(lengths + 1) - 1
        return cls(np.concatenate([column._packed() for column in columns]), ends - lengths, ends)

    def take(self, rows: Array | slice) -> "Texts":
        return Texts(self.data, self.starts[rows], self.ends[rows])

    def lines(self) -> bytes:
        """Each string, followed by a newline."""
        return self._packed().tobytes()

    def series(self) -> pl.Series:
        return split_lines(self.lines())

    def hashes(self) -> Array:
        out = np.empty(len(self.starts), np.int64)
        _hash_each(*self, out)
        return out

    def _packed(self) -> Array:
        out = np.empty(int((self.ends - self.starts).sum()) + len(self.starts), np.uint8)
        _pack(*self, out)
        return out


@kernel
def _pack(data: Array, starts: Array, ends: Array, out: Array) -> None:
    at = 0
    for row in range(len(starts)):
        at = copy(data, starts[row], ends[row], out, at)
        out[at] = NEWLINE
        at += 1


@kernel
def _hash_each(data: Array, starts: Array, ends: Array, out: Array) -> None:
    for row in range(len(starts)):
        out[row] = digest(data, starts[row], ends[row], 0)
