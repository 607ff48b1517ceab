"""Two tables of hashes: one that holds every key that it is given, and one of fixed size.

Neither keeps a key's text, so an entry takes 16 bytes, and gives away no id or page.
"""

from typing import Any

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.jit import inlined, kernel
from stream_som._native.scan import widened
from stream_som._native.state import require

DATED_KEY = np.dtype([("key", "i8"), ("time", "u4"), ("value", "i4")])
"""An entry of an open-addressing table. Key 0 is a free slot. The last row counts the keys."""

_MIN_SLOTS = 1 << 14  # a smaller table would have to be made anew too often
_SLOTS_PER_KEY = 2.5  # when a table is made. It is made anew at 1.4, so a key costs 23 to 40 bytes.


def dated_keys(entries: Array | None = None, most: int = 0) -> Array:
    """A table with room to grow that holds some entries, or the `most` latest of them."""
    entries = np.zeros(0, DATED_KEY) if entries is None else entries
    if 0 < most < len(entries):
        entries = entries[np.argsort(entries["time"], kind="stable")[-most:]]
    table = np.zeros(max(_MIN_SLOTS, int(len(entries) * _SLOTS_PER_KEY)) + 1, DATED_KEY)
    _fill(table, entries)
    return table


def entries_of(table: Array, wanted: Array) -> Array:
    """A copy of the entries in the slots that a mask wants."""
    return table.take(np.flatnonzero(wanted[:-1] & (table["key"][:-1] != 0)))


def check_dated_keys(table: Array, name: str) -> None:
    """A search ends only at a free slot, so there must be some."""
    require(len(table) > _MIN_SLOTS, f"{name} has the wrong size")
    count = np.count_nonzero(table["key"][:-1])
    require(count == table["key"][-1] < 0.75 * len(table), f"{name} is miscounted or overfull")


@inlined
def is_crowded(table: Array) -> bool:
    return bool(table[-1].key * 10 >= len(table) * 7)


@inlined
def first_slot(table: Array, key: int) -> int:
    return (key >> 1 & 0x7FFFFFFF) * (len(table) - 1) >> 31


@inlined
def entry_for(table: Array, key: int) -> Any:
    """The key's entry, or else the free one that `put` can fill."""
    slot = first_slot(table, key)
    while table[slot].key and table[slot].key != key | 1:
        slot = slot + 1 if slot + 2 < len(table) else 0
    return table[slot]


@inlined
def put(table: Array, entry: Any, key: int, time: int, value: int) -> None:
    table[-1].key += entry.key == 0
    entry.key, entry.time, entry.value = key | 1, time, value


@kernel
def value_of(table: Array, key: int) -> int:
    """A key's value, or -1."""
    entry = entry_for(table, key)
    return widened(entry.value) if entry.key else -1


@kernel
def _fill(table: Array, entries: Array) -> None:
    for old in entries:
        put(table, entry_for(table, old.key), old.key, old.time, old.value)


SHARE = [
    ("key", "u4"),
    ("count", "u2"),  # of the times that the key was seen lately
    ("marked", "u2"),  # how many of them its owner has marked
    ("hold", "u1"),  # how many other keys it can still turn away from its slot
]
"""The first fields of a fixed table that learns a share for each frequent key."""

_MAX_HOLD = 64
_MAX_COUNT = 1024  # both counts are halved here, so that a share follows recent traffic


@inlined
def count_key(table: Array, key: int) -> int:
    """Count a key and return its slot, or -1 while a more frequent key holds that.

    A count of 1 tells the owner that the slot's other fields are left over from another key.
    """
    slot = key & (len(table) - 1)
    entry = table[slot]
    if entry.key != key:
        if entry.hold > 1:
            entry.hold -= 1
            return -1
        entry.key, entry.count, entry.marked, entry.hold = key, 0, 0, 0
    if entry.count >= _MAX_COUNT:
        entry.count, entry.marked = entry.count >> 1, entry.marked >> 1
    entry.count += 1
    entry.hold = min(entry.hold + 1, _MAX_HOLD)
    return slot
