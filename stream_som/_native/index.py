"""Numbers strings in order of first appearance, at about 25 bytes each beyond their text.

For a million ids of 16 bytes, a Python dict takes three times the memory and nine times as long.
"""

import secrets
from typing import NamedTuple

import numpy as np

from stream_som._native.arrays import Array, grown
from stream_som._native.column import Texts, byte_array
from stream_som._native.jit import inlined, kernel
from stream_som._native.scan import NEWLINE, copy, mix, prefetch, quick_digest, same
from stream_som._native.state import State, Stateful, in_layout, require, require_range

_LOW = 0xFFFFFFFF
_TAG = _LOW >> 1
_UNLISTED = -1 << 63  # this bit of a slot makes it match no hash
_NONE = np.zeros(0, np.int64)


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
        return int(self.arrays.size.item())

    @property
    def used_bytes(self) -> int:
        return int(self.arrays.starts.item(len(self)))

    def reserve(self, strings: int, length: int) -> IndexArrays:
        """The arrays, with room for so many more strings of this total length."""
        slots, starts, data, size, seed = self.arrays
        used = size.item()
        count, end = used + strings, starts.item(used) + length + strings
        if count * 10 > len(slots) * 7:
            slots, old = _slots_for(count), slots
            _move_slots(old, slots, np.empty(0, np.uint32))
        starts = grown(starts, count + 1, used + 1)
        data = grown(data, end, self.used_bytes)
        self.arrays = IndexArrays(slots, starts, data, size, seed)
        return self.arrays

    def texts(self, numbers: Array) -> Texts:
        """A copy of some strings, which no later change can spoil."""
        starts, data = self.arrays.starts, self.arrays.data
        numbers, bounds = numbers.astype(np.int64), np.empty(len(numbers) + 1, np.int64)
        packed = np.empty(_measure(starts, numbers, bounds), np.uint8)
        _gather(data, starts, numbers, packed)
        return Texts(packed, bounds[:-1], bounds[1:] - 1)

    def unlisted(self) -> Array:
        """The numbers that `unlist` has cut off from their strings, in order."""
        slots = self.arrays.slots
        return np.sort((slots[slots < 0] & _LOW) - 1)

    def wipe(self, numbers: Array) -> None:
        """Overwrite the bytes of some unlisted strings."""
        _wipe(self.arrays.data, self.arrays.starts, numbers.astype(np.int64))

    def lines_from(self, number: int) -> bytes:
        return self.arrays.data[self.arrays.starts[number] : self.used_bytes].tobytes()

    def number_of(self, string: bytes) -> int | None:
        number = _look_up(self.arrays, byte_array(string))
        return number if number >= 0 else None

    def clear(self) -> None:
        """Start again in the same memory."""
        self.arrays.slots[:] = self.arrays.size[0] = 0

    def keep(self, wanted: Array) -> None:
        """Drop the other strings. Those that stay keep their order, and are numbered anew."""
        slots, starts, data, size, seed = self.arrays
        keep_rows(data, starts, wanted)
        starts = np.concatenate([[0], np.cumsum(np.diff(starts[: len(self) + 1])[wanted])])
        size[0], fresh = len(starts) - 1, np.zeros_like(slots)
        _move_slots(slots, fresh, (np.cumsum(wanted) * wanted).astype(np.uint32))
        self.arrays = IndexArrays(fresh, starts, data, size, seed)

    def state(self) -> State:
        return {"lines": self.arrays.data[: self.used_bytes], "unlisted": self.unlisted()}

    def restore(self, state: State) -> None:
        data = in_layout(state["lines"], np.dtype(np.uint8), "the ids").reshape(-1)
        unlisted = in_layout(state.get("unlisted", _NONE), _NONE.dtype, "the erased ids")
        starts = np.concatenate([[0], np.flatnonzero(data == NEWLINE) + 1])
        count = len(starts) - 1
        require_range(unlisted, 0, count, "an erased id")
        listed = np.ones(count, bool)
        listed[unlisted] = False
        size, seed = np.zeros(1, np.int64), secrets.randbits(62)
        self.arrays = IndexArrays(_slots_for(count), starts, data, size, seed)
        require(_add_stored(self.arrays, listed), "an id is stored twice")


def _slots_for(count: int) -> Array:
    return np.zeros(1 << max(4, (count * 3 // 2).bit_length()), np.int64)


@inlined
def has_room(index: IndexArrays, strings: int, length: int) -> bool:
    """Whether `StringIndex.reserve` would have nothing to do."""
    count = index.size[0] + strings
    fits = count * 10 <= len(index.slots) * 7 and count < len(index.starts)
    return bool(fits and index.starts[index.size[0]] + length + strings <= len(index.data))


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


@inlined
def unlist(index: IndexArrays, found: int) -> None:
    """Let a string's number be found no more. The same string can then be added anew."""
    hashed = hash_of(index, index.data, index.starts[found], index.starts[found + 1] - 1)
    slot, other = next_match(index, hashed, hashed)
    while other >= 0 and other != found:
        slot, other = next_match(index, hashed, slot + 1)
    if other == found:
        index.slots[slot] |= _UNLISTED


@kernel
def _look_up(index: IndexArrays, text: Array) -> int:
    return number(index, hash_of(index, text, 0, len(text)), text, 0, len(text), False)


@kernel
def _add_stored(index: IndexArrays, listed: Array) -> bool:
    """Give each string in `index.data` its slot. Returns whether they all differ."""
    for stored in range(len(listed)):
        start, end = index.starts[stored], index.starts[stored + 1] - 1
        if listed[stored]:
            hashed = hash_of(index, index.data, start, end)
            if number(index, hashed, index.data, start, end, True) != stored:
                return False
        else:
            slot = hashed = mix(index.seed, stored) & _TAG
            while index.slots[slot & (len(index.slots) - 1)]:
                slot += 1
            add(index, hashed, slot & (len(index.slots) - 1), end + 1)
            index.slots[slot & (len(index.slots) - 1)] |= _UNLISTED
    return True


@kernel
def _measure(starts: Array, numbers: Array, bounds: Array) -> int:
    """Fill in where each of some lines would start if they were packed. Returns their length."""
    bounds[0] = 0
    for at in range(len(numbers)):
        bounds[at + 1] = bounds[at] + starts[numbers[at] + 1] - starts[numbers[at]]
    return int(bounds[len(numbers)])


@kernel
def _gather(data: Array, starts: Array, numbers: Array, packed: Array) -> None:
    at = 0
    for wanted in numbers:
        at = copy(data, starts[wanted], starts[wanted + 1], packed, at)


@kernel
def _wipe(data: Array, starts: Array, numbers: Array) -> None:
    for unwanted in numbers:
        for at in range(starts[unwanted], starts[unwanted + 1] - 1):
            data[at] = 0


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
