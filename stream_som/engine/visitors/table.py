"""The bounded table of visitors."""

import numpy as np

from stream_som._native.arrays import Array, grown
from stream_som._native.column import Texts
from stream_som._native.index import IndexArrays, StringIndex, keep_rows
from stream_som._native.state import State, Stateful

HISTORY = 24
"""How many of a visitor's latest page views make the profile."""

RECORD = np.dtype(
    [
        ("time", "u4"),  # of the latest page view
        ("seen", "u4"),  # the same, but never before the clock
        ("views", "u4"),
        ("views_today", "u2"),
        ("cell", "i2"),  # as last published
        ("segment", "u4"),  # the id, as last published, plus one; zero before that
        ("day", "u2"),  # of the last view that was assigned
        ("goals", "u1"),  # a bit for each goal reached
        ("beats", "u1"),  # requests for one page at an even interval
        ("beat_page", "u4"),
        ("beat_time", "u4"),
        ("beat_gap", "u4"),
        ("minute", "u2"),
        ("views_in_minute", "u2"),
        ("distance", "f4"),  # from the cell, at the latest page view
        ("held_ever", "i8"),  # a bit for each segment
        ("held_today", "i8"),
    ]
)


class VisitorTable(Stateful):
    """Visitors in order of first appearance. A visitor's number is their row in each array."""

    saved = ("ids", "records", "histories")

    def __init__(self) -> None:
        self.ids = StringIndex()
        self.records = np.zeros(0, RECORD)
        self.histories = np.zeros((0, HISTORY), np.uint16)  # section plus one, latest first

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def live(self) -> Array:
        return self.records[: len(self)]

    def reserve(self, visitors: Texts) -> IndexArrays:
        """Make room in case all of these are new."""
        count = len(visitors.starts)
        self.records = grown(self.records, len(self) + count, len(self))
        self.histories = grown(self.histories, len(self) + count, len(self))
        return self.ids.reserve(count, int((visitors.ends - visitors.starts).sum()))

    def forget(self, gone: Array) -> None:
        """Drop some visitors, and number the rest anew."""
        for array in (self.records, self.histories):
            keep_rows(
                array.reshape(-1).view(np.uint8), np.arange(len(self) + 1) * array.strides[0], ~gone
            )
        self.ids.keep(~gone)

    def stalest(self, count: int) -> Array:
        """A mask of the visitors who were seen longest ago."""
        mask = np.zeros(len(self), bool)
        mask[np.argsort(self.live["seen"], kind="stable")[:count]] = True
        return mask

    def move_sections(self, moves: Array) -> None:
        """Count each section's past views as views of `moves[section]`."""
        table = np.concatenate([[0], moves + 1]).astype(np.uint16)
        for at in range(0, len(self), 1 << 16):
            rows = self.histories[at : min(at + (1 << 16), len(self))]
            rows[:] = table[rows]

    def state(self) -> State:
        histories = self.histories[: len(self)]
        return {"ids": self.ids.state(), "records": self.live, "histories": histories}
