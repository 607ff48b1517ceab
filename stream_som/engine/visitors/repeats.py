"""Remembers who viewed what in the last minutes, to collapse repeats."""

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.jit import inlined, kernel

MAX_SLOTS = 1 << 24
_MIN_SLOTS = 1 << 12


def empty() -> Array:
    """An open-addressing table of (key, time). The last row holds how many keys it has."""
    return np.zeros((_MIN_SLOTS + 1, 2), np.int64)


@inlined
def crowded(table: Array) -> bool:
    return bool(table[-1, 0] * 2 >= len(table))


@inlined
def first_slot(table: Array, key: int) -> int:
    return key >> 1 & (len(table) - 2)


@inlined
def is_repeat(table: Array, key: int, time: int, window: int) -> bool:
    """Whether the key was counted within the window. If not, it is counted now."""
    mask, key = len(table) - 2, key | 1
    slot = first_slot(table, key)
    while table[slot, 0] and table[slot, 0] != key:
        slot = (slot + 1) & mask
    if table[slot, 0] and abs(time - table[slot, 1]) < window:
        return True
    table[-1, 0] += table[slot, 0] == 0
    table[slot, 0], table[slot, 1] = key, time
    return False


def pruned(table: Array, before: int) -> Array:
    """A table with room to grow, without old keys, and past its limit without the older half."""
    times = table[:-1, 1]
    kept = np.flatnonzero((times >= before) & (table[:-1, 0] != 0))
    if len(kept) > MAX_SLOTS // 4:
        kept = kept[np.argsort(times[kept], kind="stable")[-MAX_SLOTS // 4 :]]
    slots = min(max(_MIN_SLOTS, 1 << (len(kept) * 4).bit_length()), MAX_SLOTS)
    fresh = np.zeros((slots + 1, 2), np.int64)
    _refill(fresh, table, kept)
    return fresh


@kernel
def _refill(fresh: Array, table: Array, kept: Array) -> None:
    for slot in kept:
        is_repeat(fresh, table[slot, 0], table[slot, 1], 0)
