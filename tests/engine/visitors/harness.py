"""Runs lines through the front and admission alone, with no model behind them."""

import numpy as np

from stream_som.engine.visitors.admission import Admission
from stream_som.engine.visitors.table import VisitorTable
from stream_som.logs.parser import Block
from stream_som.logs.requests import Skip
from stream_som.settings import Settings
from stream_som.traffic.front import Front
from tests.support import SECRET, as_bytes, line

DAY = 86_400


def address(n):
    return f"198.{18 + (n >> 16)}.{n >> 8 & 255}.{n & 255}"


def traffic(count, at, people=50, first=0):
    """Steady page views from a time on, a second apart."""
    return [
        line(
            f"/p/{at + n}",
            at=at + n,
            client=address(first + n % people),
            user=f"u{first + n % people}",
        )
        for n in range(count)
    ]


class Gate:
    def __init__(self, settings=None):
        settings = Settings().changed(settings or {})
        self.front = Front(settings, SECRET.encode())
        self.admission, self.table = Admission(settings), VisitorTable()
        self.passed, self.departed = [], []  # records, and ids

    def read(self, lines):
        """The reason to skip each line, or None."""
        reasons = []
        for judged in self.front.read(Block(as_bytes(lines))):
            reasons += judged.final_skip(self.admit(judged.views)).tolist()
        return [Skip(reason).name.lower() if reason else None for reason in reasons]

    def admit(self, views):
        verdicts, done = np.zeros(len(views.events), np.uint8), 0
        while done < len(verdicts):
            part = views.take(slice(done, None))
            rows, passed, departed = self.admission.admit(
                part, self.table, verdicts[done:], 1 << 30, True
            )
            done += rows
            self.passed += list(passed)
            self.departed += self.table.ids.texts(departed["visitor"]).series().to_list()
            self.table.erase(departed["visitor"])
            while (gone := self.admission.due_to_go(self.table, True)) is not None:
                self.table.forget(gone)
        return verdicts

    @property
    def views(self):
        """How many views each visitor in the table has."""
        rows = np.flatnonzero(self.table.live["role"])
        return dict(
            zip(
                self.table.ids.texts(rows).series(),
                self.table.live["views"][rows].tolist(),
                strict=True,
            )
        )

    def time_of(self, visitor):
        return int(self.table.records["time"][self.table.ids.number_of(visitor.encode())])
