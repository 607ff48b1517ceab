"""Numbers strings in order of first appearance, at about 25 bytes each beyond their text."""

import secrets
from typing import NamedTuple

import numpy as np

from stream_som.arrays import Array, grown
from stream_som.jit import inlined, kernel
from stream_som.state import State, Stateful
from stream_som.text.column import Texts
from stream_som.text.scan import NEWLINE, copy, digest, same

_LOW = 0xFFFFFFFF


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
        starts, data = grown(starts, count + 1), grown(data, self.used_bytes + length + strings)
        self.arrays = IndexArrays(slots, starts, data, size, seed)
        return self.arrays

    def texts(self, numbers: Array) -> Texts:
        starts = self.arrays.starts
        return Texts(self.arrays.data, starts[numbers], starts[numbers + 1] - 1)

    def lines_from(self, number: int) -> bytes:
        return self.arrays.data[self.arrays.starts[number] : self.used_bytes].tobytes()

    def number_of(self, string: bytes) -> int | None:
        arrays = self.reserve(1, len(string))
        end = self.used_bytes + len(string)
        arrays.data[self.used_bytes : end] = np.frombuffer(string, np.uint8)
        number = _look_up(arrays, end)
        return number if number >= 0 else None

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
def staging(index: IndexArrays) -> int:
    """Where in `index.data` to write a string before calling `number`."""
    return int(index.starts[index.size[0]])


@inlined
def number(index: IndexArrays, end: int, add: bool) -> int:
    """The number of the staged string. A new one gets the next number, or -1 unless `add`."""
    start = staging(index)
    tag = digest(index.data, start, end, index.seed) & (_LOW >> 1)
    mask = len(index.slots) - 1
    slot = tag & mask
    while index.slots[slot]:
        if index.slots[slot] >> 32 == tag:
            found = (index.slots[slot] & _LOW) - 1
            at = index.starts[found]
            if index.starts[found + 1] - 1 - at == end - start and same(
                index.data, at, index.data, start, end - start
            ):
                return int(found)
        slot = (slot + 1) & mask
    if not add:
        return -1
    index.data[end] = NEWLINE
    index.size[0] += 1
    index.starts[index.size[0]] = end + 1
    index.slots[slot] = tag << 32 | index.size[0]
    return int(index.size[0] - 1)


@kernel
def _look_up(index: IndexArrays, end: int) -> int:
    return number(index, end, False)


@kernel
def _add_stored(index: IndexArrays) -> None:
    for stored in range(len(index.starts) - 1):
        number(index, index.starts[stored + 1] - 1, True)


@kernel
def keep_rows(data: Array, starts: Array, wanted: Array) -> None:
    """Close up the wanted ranges of some bytes in place, and zero the rest."""
    at = 0
    for row in range(len(wanted)):
        if wanted[row]:
            at = copy(data, starts[row], starts[row + 1], data, at)
    data[at : starts[len(wanted)]] = 0


@kernel
def _move_slots(old: Array, new: Array, renumbered: Array) -> None:
    """`renumbered` is empty, or has each string's new number plus one, or 0 to drop it."""
    mask = len(new) - 1
    for entry in old:
        if entry and len(renumbered):
            entry = entry & ~_LOW | renumbered[(entry & _LOW) - 1]
        if entry & _LOW:
            slot = entry >> 32 & mask
            while new[slot]:
                slot = (slot + 1) & mask
            new[slot] = entry
