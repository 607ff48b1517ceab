"""Per-string work, done once for each distinct value behind a bounded cache."""

from collections.abc import Callable, Sequence

import numpy as np

from stream_som._native.arrays import Array, grown
from stream_som._native.column import Texts
from stream_som._native.index import (
    IndexArrays,
    StringIndex,
    add,
    holds,
    next_match,
    prefetch_slot,
    stage,
    staging,
)
from stream_som._native.jit import inlined, kernel
from stream_som._native.scan import prefetch, quick_digest

MAX_ENTRIES = 1 << 18
MAX_BYTES = 16 << 20

_AHEAD = 10

Compute = Callable[[bytes], tuple[Array, bytes]]
"""From new keys, with a line for each field, to an integer code and a line of text for each key."""


class Memo:
    """Remembers a code and a text for each distinct combination of some fields."""

    def __init__(self, fields: Sequence[int], compute: Compute) -> None:
        self._fields = np.array(fields, np.int64)
        self._compute, self._keys = compute, StringIndex()
        self._clear()

    def _clear(self) -> None:
        self._keys.clear()
        self._codes = np.zeros(0, np.int64)
        self._data = np.zeros(0, np.uint8)
        self._starts = np.zeros(1, np.int64)

    def __call__(self, text: Array, spans: Array, rows: Array) -> tuple[Array, Texts]:
        """The code and the text for each of `rows`, whose fields are `spans` of `text`."""
        if len(self._keys) > MAX_ENTRIES or self._keys.used_bytes > MAX_BYTES:
            self._clear()
        known = len(self._keys)
        entries = np.empty(len(rows), np.int64)
        # The fields of different rows never overlap, so no batch needs more than the text.
        index = self._keys.reserve(len(rows), len(self._fields) * (len(text) + len(rows)))
        _number_keys(index, text, spans, rows, self._fields, entries)
        if len(self._keys) > known:
            self._remember(known, *self._compute(self._keys.lines_from(known)))
        starts, ends = self._starts.take(entries), self._starts[1:].take(entries) - 1
        return self._codes.take(entries), Texts(self._data, starts, ends)

    def _remember(self, first: int, codes: Array, lines: bytes) -> None:
        last, used, new = len(self._keys), self._starts[first], Texts.of(lines)
        self._codes = grown(self._codes, last)
        self._codes[first:last] = codes
        self._data = grown(self._data, used + len(lines))
        self._data[used : used + len(lines)] = new.data
        self._starts = grown(self._starts, last + 1)
        self._starts[first + 1 : last + 1] = used + new.ends + 1


@inlined
def _is_key(index: IndexArrays, entry: int, text: Array, line: Array, fields: Array) -> bool:
    at = index.starts[entry]
    for field in fields:
        if not holds(index, at, text, line[field, 0], line[field, 1]):
            return False
        at += line[field, 1] - line[field, 0] + 1
    return True


@inlined
def _hash(index: IndexArrays, text: Array, spans: Array, rows: Array, fields: Array, k: int) -> int:
    """The hash of the k-th row's key. The spans and text of later rows are sent for."""
    last = len(rows) - 1
    far, near = spans[rows[min(k + 3 * _AHEAD, last)]], spans[rows[min(k + _AHEAD, last)]]
    line, hashed = spans[rows[k]], index.seed
    for field in fields:
        prefetch(far, field)
        prefetch(text, near[field, 0])
        prefetch(text, near[field, 1])
        hashed = quick_digest(text, line[field, 0], line[field, 1], hashed)
    prefetch_slot(index, hashed)
    return hashed


@inlined
def _number(index: IndexArrays, hashed: int, text: Array, line: Array, fields: Array) -> int:
    slot, entry = next_match(index, hashed, hashed)
    while entry >= 0 and not _is_key(index, entry, text, line, fields):
        slot, entry = next_match(index, hashed, slot + 1)
    if entry >= 0:
        return entry
    at = staging(index)
    for field in fields:
        at = stage(index, at, text, line[field, 0], line[field, 1])
    return add(index, hashed, slot, at)


@kernel
def _number_keys(
    index: IndexArrays, text: Array, spans: Array, rows: Array, fields: Array, entries: Array
) -> None:
    # A row's hash waits in `entries` for some rows, while its slot comes from memory.
    for k in range(-_AHEAD, len(rows)):
        if k + _AHEAD < len(rows):
            entries[k + _AHEAD] = _hash(index, text, spans, rows, fields, k + _AHEAD)
        if k >= 0:
            entries[k] = _number(index, entries[k], text, spans[rows[k]], fields)
