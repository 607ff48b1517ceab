"""The output topic as a table in memory, at about 80 bytes a visitor."""

import struct
import threading
import time
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec
import numpy as np

from stream_som._native import index
from stream_som._native.arrays import Array, grown
from stream_som._native.column import Texts, byte_array, to_text
from stream_som._native.index import IndexArrays, StringIndex
from stream_som._native.jit import kernel

_ROW = struct.Struct("<?IHHHIIf3I3H")
"""Whether the visitor is held; time, cell, row, col, segment, views and distance; then the
segments of three interests, and their weights."""

_TOMBSTONE = bytes(_ROW.size)
_DECIMALS = 4
_WEIGHT_UNITS = 10**_DECIMALS
# Dropping forgotten ids rebuilds the index, so it waits until there are many, or for this long.
_SWEEP_SHARE, _SWEEP_SECONDS = 1 / 8, 3600.0


class _Interest(msgspec.Struct, gc=False):
    segment: int
    weight: float


class _Message(msgspec.Struct, gc=False):
    time: datetime
    cell: int
    row: int
    col: int
    segment: int
    segment_name: str
    distance: float
    views: int
    interests: tuple[_Interest, ...] = ()


_NO_INTERESTS = (_Interest(0, 0),) * 3
_decode = msgspec.json.Decoder(_Message).decode


class Table:
    """One thread writes, and any may read."""

    def __init__(self) -> None:
        self.size = self.unreadable = 0
        self._ids, self._rows = StringIndex(), np.zeros((0, _ROW.size), np.uint8)
        self._names: dict[int, str] = {}  # for segments that the catalogue has not named yet
        self._lock, self._swept_at = threading.Lock(), time.monotonic()

    def update(self, keys: Sequence[bytes], values: Sequence[bytes | None]) -> None:
        """Take messages of the output topic, in order. A value of None is a tombstone."""
        visitors, packed = [], []
        for key, value in zip(keys, values, strict=True):
            if key and b"\n" not in key and (row := self._pack(value)):
                visitors.append(key)
                packed.append(row)
        self.unreadable += len(keys) - len(packed)
        # Ids are held as they are published, in which bytes that are not UTF-8 are escaped.
        ids = Texts.of(to_text(b"\n".join([*visitors, b""])).encode())
        rows = byte_array(b"".join(packed)).reshape(-1, _ROW.size)
        with self._lock:
            arrays = self._ids.reserve(len(rows), len(ids.data))
            self._rows = grown(self._rows, len(self._ids) + len(rows), len(self._ids))
            self.size += _store(arrays, self._rows, ids, rows)

    def _pack(self, value: bytes | None) -> bytes | None:
        """None for a message that is no assignment."""
        if value is None:
            return _TOMBSTONE
        try:
            new = _decode(value)
            first, second, third = (new.interests + _NO_INTERESTS)[:3]
            row = _ROW.pack(
                True, int(new.time.timestamp()), new.cell, new.row, new.col, new.segment,
                new.views, new.distance, first.segment, second.segment, third.segment,
                round(first.weight * _WEIGHT_UNITS), round(second.weight * _WEIGHT_UNITS),
                round(third.weight * _WEIGHT_UNITS),
            )  # fmt: skip
        except (msgspec.DecodeError, UnicodeError, struct.error, OverflowError):
            return None
        self._names[new.segment] = new.segment_name
        return row

    def sweep(self) -> None:
        """Let go of the ids of forgotten visitors, when that is due."""
        forgotten, now = len(self._ids) - self.size, time.monotonic()
        if not forgotten:
            self._swept_at = now
        elif forgotten > _SWEEP_SHARE * self.size or now > self._swept_at + _SWEEP_SECONDS:
            rows = self._rows[: len(self._ids)]
            held = rows[:, 0] > 0
            kept = rows.compress(held, axis=0)
            with self._lock:
                self._ids.keep(held)
                self._rows = kept

    def get(self, visitor: bytes) -> dict[str, Any] | None:
        """The visitor's latest message."""
        name = to_text(visitor)
        with self._lock:
            number = self._ids.number_of(name.encode())
            packed = _TOMBSTONE if number is None else self._rows[number].tobytes()
        held, seconds, cell, row, col, segment, views, distance, *interests = _ROW.unpack(packed)
        if not held:
            return None
        return {
            "visitor": name,
            "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds)),
            "cell": cell,
            "row": row,
            "col": col,
            "segment": segment,
            "segment_name": self._names[segment],
            "distance": round(distance, _DECIMALS),
            "views": views,
            "interests": [
                {"segment": interest, "weight": weight / _WEIGHT_UNITS}
                for interest, weight in zip(interests[:3], interests[3:], strict=True)
                if weight
            ],
        }


@kernel
def _store(ids: IndexArrays, table: Array, visitors: Texts, rows: Array) -> int:
    """Write each row over its visitor's, and return the change in how many visitors are held."""
    text, change = visitors.data, 0
    for at in range(len(rows)):
        start, end, held = visitors.starts[at], visitors.ends[at], rows[at, 0] > 0
        number = index.number(ids, index.hash_of(ids, text, start, end), text, start, end, held)
        if number >= 0:
            change += (1 if held else 0) - (1 if table[number, 0] else 0)
            for byte in range(rows.shape[1]):
                table[number, byte] = rows[at, byte]
    return change
