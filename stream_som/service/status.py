"""What the loop tells the HTTP threads. It is updated once a commit, never once a line."""

import math
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from prometheus_client import Histogram

from stream_som.engine.engine import Engine
from stream_som.logs.requests import Skip
from stream_som.output.assignments import Assigned, Forgotten

Key = tuple[str, int, str]  # what is counted, the segment's id, and the goal


class Status:
    def __init__(self, stall_seconds: float = math.inf) -> None:
        self.stopping = threading.Event()
        self.waiting_for = "the service is starting"  # blank when ready
        self.lag: dict[str, int] = {}
        self.input_warnings: list[str] = []
        self.snapshot_time = 0.0
        self.snapshot_bytes = self.unsaved_lines = 0
        # Counters cover this process's commits only, so they add up across instances.
        self.lines = np.zeros(len(Skip), np.int64)
        self.events: Counter[str] = Counter()
        self.by_segment: dict[Key, int] = {}
        self.delay = Histogram(
            "stream_som_delay_seconds",
            "Time from the oldest input message of a batch to the commit of its assignments.",
            buckets=(0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 3600),
            registry=None,
        )
        self._stall_seconds = stall_seconds
        self._beat = time.monotonic()
        self._stuck: tuple[float, str] | None = None  # since when, and why
        self._lock = threading.Lock()
        self._engine: Engine | None = None
        self._counted_lines = self.lines.copy()
        self._counted: dict[Key, int] = {}

    def beat(self) -> None:
        self._beat = time.monotonic()

    def stuck(self, reason: str) -> None:
        """Work waits and cannot be done. If that lasts, the service is unhealthy."""
        self._stuck = (self._stuck[0] if self._stuck else time.monotonic(), reason)

    def progressed(self) -> None:
        """Work was committed, or there is none to do."""
        self._stuck = None

    @property
    def stuck_seconds(self) -> float:
        stuck = self._stuck
        return time.monotonic() - stuck[0] if stuck else 0.0

    @property
    def loop_age(self) -> float:
        return time.monotonic() - self._beat

    @property
    def unhealthy(self) -> str:
        if (age := self.loop_age) > self._stall_seconds:
            return f"the loop has been stuck for {age:.0f} s"
        if (stuck := self._stuck) and self.stuck_seconds > self._stall_seconds:
            return f"no progress for {self.stuck_seconds:.0f} s: {stuck[1]}"
        return ""

    @property
    def unready(self) -> str:
        return self.unhealthy or ("stopping" if self.stopping.is_set() else self.waiting_for)

    @property
    def owns_map(self) -> bool:
        return self._engine is not None

    @contextmanager
    def holding(self, seconds: float = -1) -> Iterator[Engine | None]:
        """Sole use of the engine. There is none if it is elsewhere, or busy for that long."""
        if not self._lock.acquire(timeout=seconds):
            yield None
            return
        try:
            yield self._engine
        finally:
            self._lock.release()

    def own(self, engine: Engine | None) -> None:
        with self._lock:
            self._engine = engine
        if engine:
            self._counted_lines, self._counted = engine.figures.lines, _totals(engine)
            self._count_segments(engine)

    def committed(self, engine: Engine, published: list[Assigned | Forgotten]) -> None:
        new = engine.figures.lines - self._counted_lines
        self.lines, self._counted_lines = self.lines + new, engine.figures.lines
        self.unsaved_lines += int(new.sum())
        for batch in published:
            event = "assignments" if isinstance(batch, Assigned) else "evictions"
            self.events[event] += len(batch.visitors.starts)
        self._count_segments(engine)

    def saved(self, size: int, at: float) -> None:
        self.snapshot_time, self.snapshot_bytes, self.unsaved_lines = at, size, 0

    def _count_segments(self, engine: Engine) -> None:
        totals, before, own = _totals(engine), self._counted, self.by_segment
        self.events["drift_alarms"] += totals[_ALARMS] - before[_ALARMS]
        self.by_segment = {
            key: own.get(key, 0) + total - before.get(key, 0)
            for key, total in totals.items()
            if key != _ALARMS
        }
        self._counted = totals


_ALARMS = ("drift_alarms", 0, "")


def _totals(engine: Engine) -> dict[Key, int]:
    totals = {_ALARMS: engine.figures.drift_alarms}
    for segment in engine.figures.segments:
        totals["views", segment.id, ""] = segment.views
        totals["switches", segment.id, ""] = segment.switches
        for goal, conversions in segment.conversions.items():
            totals["conversions", segment.id, goal] = conversions
    return totals
