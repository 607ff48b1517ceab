"""Finds the frequent strings of an endless stream, in fixed memory and without leaking rare ones.

An entry is a hash until five different visitors have counted it. Only then is its text kept.
"""

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.jit import inlined
from stream_som._native.scan import copy
from stream_som._native.state import Stateful

MIN_VISITORS = 5
NAME_BYTES = 128

_WAYS = 4
ENTRY = np.dtype(
    [
        ("key", "i8"),
        ("weight", "f8"),
        ("group", "i8"),  # the owner's own note of where the entry belongs
        ("pin", "i2"),  # above zero, the entry is never evicted
        ("visitors", "u1"),
        ("length", "u1"),
        ("marks", "u2", MIN_VISITORS + 1),
    ]
)


class Tally(Stateful):
    saved = ("entries", "names")

    def __init__(self, size: int = 1 << 13) -> None:
        self.entries = np.zeros(size, ENTRY)
        self.names = np.zeros((size, NAME_BYTES), np.uint8)

    def shared(self) -> Array:
        """The entries that have a name."""
        return np.flatnonzero(self.entries["visitors"] == MIN_VISITORS)

    def name(self, entry: int) -> str:
        # A cut may fall inside a character.
        return self.names[entry, : self.entries["length"][entry]].tobytes().decode(errors="ignore")

    def top(self, groups: Array, count: int) -> list[tuple[str, float]]:
        """The heaviest names in some groups."""
        shared = self.shared()
        weights: dict[str, float] = {}
        for entry in shared[np.isin(self.entries["group"][shared], groups)]:
            name = self.name(entry)
            weights[name] = weights.get(name, 0.0) + float(self.entries["weight"][entry])
        return sorted(weights.items(), key=lambda item: (-item[1], item[0]))[:count]


@inlined
def locate(entries: Array, key: int) -> int:
    """The entry of a key, or -1."""
    first = key & (len(entries) - _WAYS)
    found = -1
    for entry in range(first, first + _WAYS):
        found = entry if entries[np.uint32(entry)].key == key else found
    return found


@inlined
def count(entries: Array, key: int, group: int, weight: float, visitor: int) -> tuple[int, bool]:
    """Count a key. Returns its entry, or -1, and whether it has just earned a name."""
    found = locate(entries, key)
    if found < 0:  # a newcomer evicts the lightest of its set, so rare keys only evict each other
        first, lightest = key & (len(entries) - _WAYS), np.inf
        for way in range(first, first + _WAYS):
            if entries[way].pin == 0 and entries[way].weight < lightest:
                found, lightest = way, entries[way].weight
        if found < 0:
            return -1, False
        entries[found].key, entries[found].group = key, group
        entries[found].weight, entries[found].visitors, entries[found].length = 0.0, 0, 0
    entry = entries[found]
    entry.weight += weight
    if entry.visitors == MIN_VISITORS:
        return found, False
    for k in range(entry.visitors):
        if entry.marks[k] == visitor & 0xFFFF:
            return found, False
    entry.marks[entry.visitors] = visitor & 0xFFFF
    entry.visitors += 1
    return found, entry.visitors == MIN_VISITORS


@inlined
def store_name(entries: Array, names: Array, entry: int, text: Array, start: int, end: int) -> None:
    """Append a range of text to an entry's name."""
    used = entries[entry].length
    end = min(end, start + NAME_BYTES - used)
    entries[entry].length = copy(text, start, end, names[entry], used)
