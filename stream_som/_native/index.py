"""Numbers strings in order of first appearance, at about 25 bytes each beyond their text."""

import secrets
from typing import NamedTuple

import numpy as np

from stream_som._native.arrays import Array, grown
from stream_som._native.column import Texts, byte_array
from stream_som._native.jit import inlined, kernel
from stream_som._native.scan import NEWLINE, copy, prefetch, quick_digest, same
from stream_som._native.state import State, Stateful

_LOW = 0xFFFFFFFF
_TAG = _LOW >> 1


class IndexArrays(NamedTuple):
    slots: Array  # open addressing: 31 bits of hash, then the number plus one
    starts: Array
    data: Array  # each string, then a newline
    size: Array  # one element
    seed: int  # random, so that no one can aim at a slot; numbers do not depend on it


class StringIndex(Stateful):
    arrays: IndexArrays

    def __init__(self) -> None:
        self.restore({"lines": np.zeros(0, np.uint8)})

    def __len__(self) -> int:
        return int(self.arrays.size[0])

    @property
    def used_bytes(self) -> int:
        return int(self.arrays.starts[len(self)])

    def reserve(self, strings: int, length: int) -> IndexArrays:
        """The arrays, with room for so many more strings of this total length."""
        slots, starts, data, size, seed = self.arrays
        count = len(self) + strings
        if count * 10 > len(slots) * 7:
            slots, old = _slots_for(count), slots
            _move_slots(old, slots, np.empty(0, np.uint32))
        starts = grown(starts, count + 1, len(self) + 1)
        data = grown(data, self.used_bytes + length + strings, self.used_bytes)
        self.arrays = IndexArrays(slots, starts, data, size, seed)
        return self.arrays

    def texts(self, numbers: Array) -> Texts:
        starts = self.arrays.starts
        return Texts(self.arrays.data, starts[numbers], starts[numbers + 1] - 1)

    def lines_from(self, number: int) -> bytes:
        return self.arrays.data[self.arrays.starts[number] : self.used_bytes].tobytes()

    def number_of(self, string: bytes) -> int | None:
        number = _look_up(self.arrays, byte_array(string))
        return number if number >= 0 else None

    def clear(self) -> None:
        """Start again in the same memory, which spoils any column that was handed out."""
        self.arrays.slots[:] = self.arrays.size[0] = 0

    def keep(self, wanted: Array) -> None:
        """Drop the other strings. Those that stay keep their order, and are numbered anew."""
        slots, starts, data, size, seed = self.arrays
        data = data[: self.used_bytes].copy()  # columns that were handed out point into the old
        keep_rows(data, starts, wanted)
        starts = np.concatenate([[0], np.cumsum(np.diff(starts[: len(self) + 1])[wanted])])
        size[0], fresh = len(starts) - 1, np.zeros_like(slots)
        _move_slots(slots, fresh, (np.cumsum(wanted) * wanted).astype(np.uint32))
        self.arrays = IndexArrays(fresh, starts, data, size, seed)

    def state(self) -> State:
        return {"lines": self.arrays.data[: self.used_bytes]}

    def restore(self, state: State) -> None:
        data = state["lines"]
        starts = np.concatenate([[0], np.flatnonzero(data == NEWLINE) + 1])
        count = len(starts) - 1
        size, seed = np.zeros(1, np.int64), secrets.randbits(62)
        self.arrays = IndexArrays(_slots_for(count), starts, data, size, seed)
        _add_stored(self.arrays)


def _slots_for(count: int) -> Array:
    return np.zeros(1 << max(4, (count * 3 // 2).bit_length()), np.int64)


@inlined
def prefetch_slot(index: IndexArrays, hashed: int) -> None:
    prefetch(index.slots, hashed & (len(index.slots) - 1))


@inlined
def hash_of(index: IndexArrays, text: Array, start: int, end: int) -> int:
    hashed = quick_digest(text, start, end, index.seed)
    prefetch_slot(index, hashed)
    return hashed


@inlined
def next_match(index: IndexArrays, hashed: int, slot: int) -> tuple[int, int]:
    """From a slot on, the next with this hash or else a free one, and its string's number or -1."""
    mask = len(index.slots) - 1
    entry = index.slots[slot & mask]
    while entry and entry >> 32 != hashed & _TAG:
        slot += 1
        entry = index.slots[slot & mask]
    return slot & mask, (entry & _LOW) - 1


@inlined
def staging(index: IndexArrays) -> int:
    """Where in `index.data` to write a string and its newline before calling `add`."""
    return int(index.starts[index.size[0]])


@inlined
def add(index: IndexArrays, hashed: int, free_slot: int, end: int) -> int:
    """Give the staged string the next number."""
    index.size[0] += 1
    index.starts[index.size[0]] = end
    index.slots[free_slot] = (hashed & _TAG) << 32 | index.size[0]
    return int(index.size[0] - 1)


@inlined
def holds(index: IndexArrays, at: int, text: Array, start: int, end: int) -> bool:
    """Whether the line at a place in `index.data` is this range of text."""
    stop = at + end - start
    ends_there = stop < staging(index) and index.data[stop] == NEWLINE
    return bool(ends_there and same(index.data, at, text, start, end - start))


@inlined
def stage(index: IndexArrays, at: int, text: Array, start: int, end: int) -> int:
    """Write a line in `index.data`, and return where the next would start."""
    at = copy(text, start, end, index.data, at)
    index.data[at] = NEWLINE
    return at + 1


@inlined
def number(index: IndexArrays, hashed: int, text: Array, start: int, end: int, adding: bool) -> int:
    """The number of a range of text. A new one gets the next number, or -1 unless `adding`."""
    slot, found = next_match(index, hashed, hashed)
    while found >= 0 and not holds(index, index.starts[found], text, start, end):
        slot, found = next_match(index, hashed, slot + 1)
    if found < 0 and adding:
        return add(index, hashed, slot, stage(index, staging(index), text, start, end))
    return found


@kernel
def _look_up(index: IndexArrays, text: Array) -> int:
    return number(index, hash_of(index, text, 0, len(text)), text, 0, len(text), False)


@kernel
def _add_stored(index: IndexArrays) -> None:
    for stored in range(len(index.starts) - 1):
        start, end = index.starts[stored], index.starts[stored + 1] - 1
        number(index, hash_of(index, index.data, start, end), index.data, start, end, True)


@kernel
def keep_rows(data: Array, starts: Array, wanted: Array) -> None:
    """Close up the wanted ranges of some bytes in place, and zero the rest."""
    at = first = 0
    for row in range(len(wanted) + 1):
        if row == len(wanted) or not wanted[row]:  # a whole run of wanted rows moves at once
            at, first = copy(data, starts[first], starts[row], data, at), row + 1
    data[at : starts[len(wanted)]] = 0


@kernel
def _move_slots(old: Array, new: Array, renumbered: Array) -> None:
    """Spoils `old`. `renumbered` is empty, or has each new number plus one, or 0 to drop it."""
    mask, kept = len(new) - 1, 0
    for entry in old:  # closing them up first spares a branch that cannot be predicted
        if len(renumbered):
            entry = entry & ~_LOW | renumbered[max((entry & _LOW) - 1, 0)] * (entry != 0)
        old[kept] = entry
        kept += entry & _LOW != 0
    for entry in old[:kept]:
        slot = entry >> 32 & mask
        while new[slot]:
            slot = (slot + 1) & mask
        new[slot] = entry
