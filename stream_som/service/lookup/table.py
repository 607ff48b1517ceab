"""The output topic as a table in memory, at about 90 bytes a visitor."""

import io
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from stream_som._native import index
from stream_som._native.arrays import Array, grown
from stream_som._native.column import Texts, to_text
from stream_som._native.index import IndexArrays, StringIndex
from stream_som._native.jit import kernel

_INTERESTS = 3
_COUNTS = ("cell", "row", "col", "segment", "views")
_ROW = np.dtype(
    [
        ("held", "?"),  # false once the visitor has a tombstone
        ("time", "u4"),
        *((name, "u4") for name in _COUNTS),
        ("distance", "f4"),
        *((f"interest_{place}", "u4") for place in range(_INTERESTS)),
        *((f"weight_{place}", "f4") for place in range(_INTERESTS)),  # 0 for no interest
    ]
)
_MESSAGE = pl.Schema(
    {
        "time": pl.String(),
        **dict.fromkeys(_COUNTS, pl.UInt32()),
        "segment_name": pl.String(),
        "distance": pl.Float32(),
        "interests": pl.List(pl.Struct({"segment": pl.UInt32(), "weight": pl.Float32()})),
    }
)
_TIME = "%Y-%m-%dT%H:%M:%SZ"
_DECIMALS = 4
# Dropping forgotten ids rebuilds the index, so it waits until there are many, or for this long.
_SWEEP_SHARE, _SWEEP_SECONDS = 1 / 8, 3600.0


class _Parsed(NamedTuple):
    rows: Array  # not `held` where a message is no assignment
    names: dict[int, str]


class Table:
    """One thread writes, and any may read."""

    def __init__(self) -> None:
        self.size = self.unreadable = 0
        self._ids, self._rows = StringIndex(), np.zeros(0, _ROW)
        self._names: dict[int, str] = {}  # for segments that the catalogue has not named yet
        self._lock, self._swept_at = threading.Lock(), time.monotonic()

    def update(self, keys: Sequence[bytes], values: Sequence[bytes | None]) -> None:
        """Take messages of the output topic, in order. A value of None is a tombstone."""
        tombstones = np.array([value is None for value in values], bool)
        parsed = _parse([value for value in values if value is not None])
        rows = np.zeros(len(values), _ROW)
        rows[~tombstones] = parsed.rows
        # Ids are held as they are published, in which bytes that are not UTF-8 are escaped.
        lines = b"".join([(key or b"").replace(b"\n", b"\\n") + b"\n" for key in keys])
        usable = tombstones | rows["held"]
        ids, rows = Texts.of(to_text(lines).encode()).take(usable), rows[usable]
        self.unreadable += len(keys) - len(rows)
        with self._lock:
            self._names |= parsed.names
            arrays = self._ids.reserve(len(rows), len(ids.data))
            self._rows = grown(self._rows, len(self._ids) + len(rows), len(self._ids))
            self.size += _store(arrays, self._rows, ids, rows)

    def sweep(self) -> None:
        """Let go of the ids of forgotten visitors, when that is due."""
        forgotten, now = len(self._ids) - self.size, time.monotonic()
        if not forgotten:
            self._swept_at = now
        elif forgotten > _SWEEP_SHARE * self.size or now > self._swept_at + _SWEEP_SECONDS:
            rows = self._rows[: len(self._ids)]
            held = rows["held"].copy()
            kept = rows.view(f"V{_ROW.itemsize}")[held].view(_ROW)
            with self._lock:
                self._ids.keep(held)
                self._rows = kept

    def get(self, visitor: bytes) -> dict[str, Any] | None:
        """The visitor's latest message."""
        name = to_text(visitor)
        with self._lock:
            number = self._ids.number_of(name.encode())
            if number is None:
                return None
            held, seconds, cell, row, col, segment, views, distance, *rest = self._rows.item(number)
        if not held:
            return None
        return {
            "visitor": name,
            "time": time.strftime(_TIME, time.gmtime(seconds)),
            "cell": cell,
            "row": row,
            "col": col,
            "segment": segment,
            "segment_name": self._names[segment],
            "distance": round(distance, _DECIMALS),
            "views": views,
            "interests": [
                {"segment": interest, "weight": round(weight, _DECIMALS)}
                for interest, weight in zip(rest[:_INTERESTS], rest[_INTERESTS:], strict=True)
                if weight
            ],
        }


def _parse(values: list[bytes]) -> _Parsed:
    """All at once, or by halves if some message is not an assignment."""
    try:
        return _parse_all(values)
    except (pl.exceptions.PolarsError, ValueError):
        if len(values) <= 1:
            return _Parsed(np.zeros(len(values), _ROW), {})
    first, second = _parse(values[: len(values) // 2]), _parse(values[len(values) // 2 :])
    return _Parsed(np.concatenate([first.rows, second.rows]), first.names | second.names)


def _parse_all(values: list[bytes]) -> _Parsed:
    frame = pl.read_ndjson(io.BytesIO(b"\n".join(values)), schema=_MESSAGE)
    if len(frame) != len(values) or frame.drop("interests").null_count().sum_horizontal().item():
        raise ValueError("a message is not an assignment")
    interests = [pl.col("interests").list.get(at, null_on_oob=True) for at in range(_INTERESTS)]
    columns = frame.select(
        *_COUNTS,
        "distance",
        time=pl.col("time").str.to_datetime(_TIME).dt.epoch("s"),
        **{f"interest_{at}": each.struct["segment"] for at, each in enumerate(interests)},
        **{f"weight_{at}": each.struct["weight"] for at, each in enumerate(interests)},
    ).fill_null(0)
    rows = np.ones(len(values), _ROW)
    for column in columns:
        rows[column.name] = column.to_numpy()
    names = frame.select("segment", "segment_name").unique("segment", keep="last")
    return _Parsed(rows, dict(names.iter_rows()))


@kernel
def _store(ids: IndexArrays, table: Array, visitors: Texts, rows: Array) -> int:
    """Write each row over its visitor's, and return the change in how many visitors are held."""
    text, change = visitors.data, 0
    for at in range(len(rows)):
        start, end, held = visitors.starts[at], visitors.ends[at], rows[at]["held"]
        number = index.number(ids, index.hash_of(ids, text, start, end), text, start, end, held)
        if number >= 0:
            change += int(held) - int(table[number]["held"])
            table[number] = rows[at]
    return change
