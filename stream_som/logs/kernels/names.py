"""Looks up keys and words, whatever their letter case and their `_`, `-`, `.` and spaces.

A name's hash is built a byte at a time, so a nested key's hash goes on from its parent's, and
`{"user": {"id": 1}}` has the same key as `userId`. A name that starts with one of those marks is
kept apart, since `_id` is not `id`, and -1 is not 1.
"""

import random
from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.jit import helper, inlined
from stream_som._native.scan import peek

ENTRY = np.dtype([("hash", "i8"), ("rank", "i4"), ("meaning", "i2"), ("form", "i2")])
"""For a key, `meaning` is its field. For a word, it is a set of `Word` bits."""

_BITS = 56  # so that no step overflows
_MASK = (1 << _BITS) - 1
_MULTIPLIER = 33  # a shift and an add
_IGNORED = b"_-. "
_SEMICOLON = ord(";")
_LONGEST_WORD = 48
_RANDOM = [random.Random(byte).getrandbits(_BITS) | 1 for byte in range(256)]
_CODE_LIST = [_RANDOM[bytes([b]).lower()[0]] * (b not in _IGNORED) for b in range(256)]
_CODES = np.array(_CODE_LIST)

OBJECT_MARK = "{"
"""Ends the name under which the mere presence of an object is looked up."""
_OBJECT_CODE = _CODE_LIST[ord(OBJECT_MARK)]


def hash_of(name: str) -> int:
    """What `read_name` gives for a name."""
    data = name.encode()
    hashed = int(data[:1] in _IGNORED)
    for byte in data.translate(None, _IGNORED):
        hashed = (hashed * _MULTIPLIER + _CODE_LIST[byte]) & _MASK
    return hashed


def name_table(entries: Mapping[int, tuple[int, int, int]]) -> Array:
    """An open-addressed table, at most a third full, from hashes to the rest of their entries."""
    size = 1 << (3 * len(entries)).bit_length()
    slots: dict[int, tuple[int, ...]] = {}
    for hashed, entry in entries.items():
        slot = hashed % size
        while slot in slots:
            slot = (slot + 1) % size
        slots[slot] = (hashed, *entry)
    table = np.zeros(size, ENTRY)
    table[list(slots)] = np.array(list(slots.values()), ENTRY)
    return table


@inlined
def read_name(text: Array, at: int, end: int, stop: int, parent: int) -> tuple[int, int]:
    """The hash of the name that runs up to the byte `stop`, and where it ends.

    `parent` is the hash of the key that holds it, or 0.
    """
    hashed = parent if parent or _CODES[peek(text, at, end)] else 1
    while at < end and text[np.uintp(at)] != stop:
        code = _CODES[text[np.uintp(at)]]
        hashed = (hashed * _MULTIPLIER + code) & _MASK if code else hashed
        at += 1
    return hashed, at


@inlined
def as_object(hashed: int) -> int:
    """The hash of a name with `OBJECT_MARK` after it."""
    return (hashed * _MULTIPLIER + _OBJECT_CODE) & _MASK


@inlined
def look_up(table: Array, hashed: int) -> Any:
    """A name's entry, or one that is all zeros."""
    last = len(table) - 1
    entry = table[np.uintp(hashed & last)]
    slot = hashed
    while entry.hash and entry.hash != hashed:
        slot += 1
        entry = table[np.uintp(slot & last)]
    return entry


@helper
def meanings(text: Array, start: int, end: int, words: Array) -> int:
    """The `Word` bits of a value. A header's parameters, after a semicolon, do not count."""
    hashed = read_name(text, start, min(end, start + _LONGEST_WORD), _SEMICOLON, 0)[0]
    return int(look_up(words, hashed).meaning)
