"""The bounded table of visitors."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from stream_som._native.arrays import Array, grown
from stream_som._native.column import byte_array
from stream_som._native.index import IndexArrays, StringIndex, keep_rows
from stream_som._native.scan import digest_of
from stream_som._native.state import State, Stateful, in_layout, require, require_range
from stream_som.engine.visitors.keys import check_dated_keys, dated_keys, entries_of, value_of

RECORD = np.dtype(
    [
        ("time", "u4"),  # of the latest page view
        ("views", "u4"),
        ("asked_at", "u4"),  # of the last request for a page, counted or not
        ("route", "u4"),  # a hash of this visit's first pages
        ("views_today", "u2"),
        ("views_in_minute", "u2"),
        ("beat_page", "u2"),  # a hash of the page last asked for
        ("beat_gap", "u2"),  # the seconds before that request, modulo 65,536
        ("devices", "u2"),  # a bit for each cookie or pseudonym that used the id today
        ("browsers", "u1"),  # the same for agents
        ("beats", "u1"),  # requests for one page at an even interval
        ("steps", "u1"),  # how many pages `route` covers
        ("route_time", "u1"),  # how long they took, in `fleets.TIME_UNIT`
        ("visit", "u1"),  # a `Visit`
        ("role", "u1"),  # a `Role`
    ]
)


class Role(IntEnum):
    HOLE = 0  # the row's visitor has left
    VISITOR = 1
    LOGIN = 2  # a visitor whose profile never moves to another id


class Visit(IntEnum):
    """What is known of a visitor's current visit."""

    NO_PAUSE_YET = 0
    HAS_PAUSED = 1  # between two pages, as a reader does
    SCRIPTED = 2  # it is one of a fleet's


class Shared(IntEnum):
    """The value of a link that leads to no row, since several people use its id."""

    BY_LOGINS = -2  # a device with several logins. It stays a visitor of its own.
    BY_CROWD = -3  # a name or cookie that is nobody's


class TableArrays(NamedTuple):
    """The table as kernels see it."""

    ids: IndexArrays
    records: Array
    links: Array
    holes: Array  # one element: how many there are


class VisitorTable(Stateful):
    """Visitors in order of first appearance. A visitor's number is their row in each array.

    A visitor who leaves alone leaves a hole of zeros, so that no other row moves. `forget` closes
    the holes. `links` leads from the hash of a cookie or pseudonym to the row of its login.
    """

    saved = ("ids", "records", "links")
    resizable = ("links",)

    def __init__(self) -> None:
        self.ids = StringIndex()
        self.records = np.zeros(0, RECORD)
        self.columns: dict[str, Array] = {}
        self.links = dated_keys()
        self._holes = np.zeros(1, np.int64)

    def __len__(self) -> int:
        return self.rows - self.holes

    @property
    def rows(self) -> int:
        """How many rows are in use, holes included."""
        return len(self.ids)

    @property
    def holes(self) -> int:
        return int(self._holes.item())

    @property
    def live(self) -> Array:
        """The records of the rows in use."""
        return self.records[: self.rows]

    def add_column(self, name: str, dtype: DTypeLike, shape: tuple[int, ...] = ()) -> None:
        """Keep one more value for each visitor. It starts as zeros."""
        self.columns[name] = np.zeros((len(self.records), *shape), dtype)

    def column(self, name: str) -> Array:
        """An added column's rows in use."""
        return self.columns[name][: self.rows]

    def linked_row(self, id_: bytes) -> int | None:
        """The row of the login that a cookie or pseudonym is linked to."""
        row = value_of(self.links, digest_of(byte_array(id_), 0))
        return row if row >= 0 and self.records["role"][row] != Role.HOLE else None

    @property
    def arrays(self) -> TableArrays:
        return TableArrays(self.ids.arrays, self.records, self.links, self._holes)

    def reserve(self, visitors: int, id_bytes: int) -> None:
        """Make room for so many new visitors, whose ids have this total length."""
        rows = self.rows
        self.records = grown(self.records, rows + visitors, rows)
        for name, column in self.columns.items():
            self.columns[name] = grown(column, len(self.records), rows)
        self.ids.reserve(visitors, id_bytes)

    def erase(self, numbers: Array) -> None:
        """Wipe the ids and values of visitors whom admission has reported as departed."""
        self.ids.wipe(numbers)
        for array in self._arrays():
            array[numbers] = 0

    def forget(self, gone: Array) -> None:
        """Drop the rows of a mask, close the holes, and number the rest anew."""
        kept = ~gone & (self.live["role"] != Role.HOLE)
        for array in self._arrays():
            bounds = np.arange(self.rows + 1) * array.strides[0]
            keep_rows(array.reshape(-1).view(np.uint8), bounds, kept)
        self.ids.keep(kept)
        self._holes[0] = 0
        if self.links["key"][-1]:
            links = entries_of(self.links, np.ones(len(self.links), bool))
            targets = links["value"]
            to_rows = np.flatnonzero(targets >= 0)
            targets[to_rows] = (np.cumsum(kept) * kept - 1)[targets[to_rows]]
            self.links = dated_keys(links[targets != -1])

    def prune_links(self, before: int, most: int) -> None:
        """Drop the links last used before a time, and all but the `most` latest."""
        self.links = dated_keys(entries_of(self.links, self.links["time"] >= before), most)

    def last_seen(self) -> Array:
        """For each row, the time of its latest request. A hole has none, and so has the largest."""
        live = self.live
        seen = np.maximum(live["time"], live["asked_at"])
        seen[live["role"] == Role.HOLE] = np.iinfo(seen.dtype).max
        return np.asarray(seen)

    def stalest(self, count: int) -> Array:
        """A mask of the visitors who have been idle longest."""
        mask = np.zeros(self.rows, bool)
        mask[np.argsort(self.last_seen(), kind="stable")[:count]] = True
        return mask

    def _arrays(self) -> list[Array]:
        return [self.records, *self.columns.values()]

    def state(self) -> State:
        return {
            "ids": self.ids.state(),
            "records": self.live,
            "links": self.links,
            "columns": {name: self.column(name) for name in self.columns},
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        stored: dict[str, Any] = state.get("columns") or {}
        for name, fresh in self.columns.items():
            shape = (self.rows, *fresh.shape[1:])
            column = stored[name] if name in stored else np.zeros(shape, fresh.dtype)
            self.columns[name] = in_layout(column, fresh.dtype, name)
            require(column.shape == shape, f"{name} has the wrong size")
        self._holes[0] = np.count_nonzero(self.records["role"] == Role.HOLE)

    def check(self) -> None:
        require(len(self.records) == self.rows, "the visitors do not add up")
        holes = np.flatnonzero(self.records["role"] == Role.HOLE)
        require(np.array_equal(holes, self.ids.unlisted()), "the erased visitors do not add up")
        check_dated_keys(self.links, "links")
        require_range(
            self.links["value"][self.links["key"] != 0][:-1], min(Shared), self.rows, "a link"
        )
