"""Per-string work, done once for each distinct value behind a bounded cache."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_som._native.arrays import Array, grown
from stream_som._native.column import Texts, to_text
from stream_som._native.index import (
    IndexArrays,
    StringIndex,
    add,
    has_room,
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


class Results(NamedTuple):
    """What is worked out for some new keys."""

    facts: Array  # a number or record for each key
    texts: Sequence[Sequence[str]] = ()  # columns, each with a one-line text for each key


class Memo:
    """Remembers some facts and texts for each distinct combination of some fields.

    `compute` gets the fields of the new keys in one flat list: as text, or as bytes if `raw`.
    """

    def __init__(
        self, fields: Sequence[int], compute: Callable[[list[Any]], Results], *, raw: bool = False
    ) -> None:
        self._fields = np.array(fields, np.int64)
        self._compute, self._raw, self._keys = compute, raw, StringIndex()
        self.clear()

    def clear(self) -> None:
        self._keys.clear()
        self._known, self._is_full = 0, False
        facts, texts = self._compute([])
        self.facts = facts.copy()  # by entry
        self._data, self._used = np.zeros(0, np.uint8), 0
        self._bounds = np.zeros((0, 2 * len(texts)), np.int64)  # each column's start and end

    def __call__(self, text: Array, spans: Array, rows: Array) -> Array:
        """The entry of each of `rows`, whose fields are `spans` of `text`.

        Entries hold until the next call.
        """
        if self._is_full:
            self.clear()
        entries = np.empty(len(rows), np.int64)
        while (
            keys := _number_keys(self._keys.arrays, text, spans, rows, self._fields, entries)
        ) < 0:
            self._keys.reserve(len(rows), -keys)
        if keys > self._known:
            new = self._keys.lines_from(self._known)
            fields = new.split(b"\n") if self._raw else to_text(new).split("\n")
            self._remember(self._known, self._compute(fields[:-1]))
        return entries

    def texts(self, entries: Array) -> Texts:
        """The first column of texts."""
        bounds = np.empty((2, len(entries)), np.int64)
        _take_bounds(self._bounds, entries, bounds)
        return Texts(self._data, bounds[0], bounds[1])

    def columns(self, entries: Array, columns: int) -> list[Texts]:
        """The first few columns of texts."""
        bounds = np.empty((2 * columns, len(entries)), np.int64)
        _take_bounds(self._bounds, entries, bounds)
        return [Texts(self._data, bounds[at], bounds[at + 1]) for at in range(0, 2 * columns, 2)]

    def _remember(self, first: int, results: Results) -> None:
        last = len(self._keys)
        self.facts = grown(self.facts, last)
        self.facts[first:last] = results.facts
        new = Texts.of("".join("\n".join([*column, ""]) for column in results.texts).encode())
        self._data = grown(self._data, self._used + len(new.data))
        self._data[self._used : self._used + len(new.data)] = new.data
        self._bounds = grown(self._bounds, last)
        for side, places in enumerate((new.starts, new.ends)):
            self._bounds[first:last, side::2] = places.reshape(-1, last - first).T + self._used
        self._used, self._known = self._used + len(new.data), last
        self._is_full = last > MAX_ENTRIES or max(self._keys.used_bytes, self._used) > MAX_BYTES


@kernel
def _take_bounds(known: Array, entries: Array, bounds: Array) -> None:
    for row in range(len(entries)):
        for side in range(len(bounds)):
            bounds[side, row] = known[entries[row], side]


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
) -> int:
    """Fill in each row's entry, adding the new keys. Returns how many keys the index holds.

    If it may lack room, nothing is done, and the result is minus the bytes to reserve.
    """
    length = 1
    for row in rows:
        for field in fields:
            length += spans[row, field, 1] - spans[row, field, 0] + 1
    if not has_room(index, len(rows), length):
        return -length
    # A row's hash waits in `entries` for some rows, while its slot comes from memory.
    for k in range(-_AHEAD, len(rows)):
        if k + _AHEAD < len(rows):
            entries[k + _AHEAD] = _hash(index, text, spans, rows, fields, k + _AHEAD)
        if k >= 0:
            entries[k] = _number(index, entries[k], text, spans[rows[k]], fields)
    return int(index.size[0])
