"""What the loop tells the HTTP threads. It is updated once a commit, never once a line."""

import math
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from prometheus_client import Histogram

from stream_som._native.arrays import Array
from stream_som.engine.engine import Engine
from stream_som.logs.requests import Skip
from stream_som.output.assignments import Assigned, Forgotten

_RECENT_LINES = 1000  # the half-life of `recent_lines`


class SegmentCount(NamedTuple):
    kind: str  # views, switches or conversions
    segment: int
    goal: str = ""


class Status:
    def __init__(self, stall_seconds: float = math.inf) -> None:
        self.stopping = threading.Event()
        self.waiting_for = "the service is starting"  # blank when ready
        self.lag: dict[str, int] = {}
        self.input_warnings: list[str] = []
        self.snapshot_time = 0.0
        self.snapshot_bytes = self.unsaved_lines = 0
        self.log_time = 0  # of the newest line, by the log's clock
        self.last_line_at = 0.0  # when this process last counted a line
        self.warm_up = 0.0  # the share of it that is done
        self.recent_lines = np.zeros(len(Skip))  # by `Skip`, fading
        # Counters cover this process's commits only, so they add up across instances.
        self.lines = np.zeros(len(Skip), np.int64)
        self.events: Counter[str] = Counter()
        self.by_segment: dict[SegmentCount, int] = {}
        self.delay = Histogram(
            "stream_som_delay_seconds",
            "Time from the oldest input message of a batch to the commit of its assignments.",
            buckets=(0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 3600),
            registry=None,
        )
        self._stall_seconds = stall_seconds
        self._beat = time.monotonic()
        self._lock = threading.Lock()
        self._engine: Engine | None = None
        self._counted = _Totals(self.lines, 0, {})

    def beat(self) -> None:
        """Work has been done, or there is none to do. A loop that only retries does not beat."""
        self._beat = time.monotonic()

    @property
    def loop_age(self) -> float:
        return time.monotonic() - self._beat

    @property
    def unhealthy(self) -> str:
        if (age := self.loop_age) <= self._stall_seconds:
            return ""
        return f"no progress for {age:.0f} s: {self.waiting_for or 'the loop is stuck'}"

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
            self._counted = _Totals.of(engine)
            lines = self._counted.lines
            self.recent_lines = lines * min(_RECENT_LINES / max(lines.sum(), 1), 1.0)
            self.committed(engine, [])

    def committed(self, engine: Engine, published: list[Assigned | Forgotten]) -> None:
        before, now, own = self._counted, _Totals.of(engine), self.by_segment
        new = now.lines - before.lines
        if count := int(new.sum()):
            self.lines, self.last_line_at = self.lines + new, time.time()
            self.recent_lines = self.recent_lines * 0.5 ** (count / _RECENT_LINES) + new
            self.unsaved_lines += count
        for batch in published:
            event = "assignments" if isinstance(batch, Assigned) else "evictions"
            self.events[event] += len(batch.visitors.starts)
        self.events["drift_alarms"] += now.drift_alarms - before.drift_alarms
        # A segment that takes over another's counts, or gives them back, must not make one fall.
        self.by_segment = {
            key: own.get(key, 0) + max(total - before.by_segment.get(key, 0), 0)
            for key, total in now.by_segment.items()
        }
        self._counted, figures = now, engine.figures
        self.log_time = figures.log_time
        self.warm_up = 1.0 if figures.ordered else figures.learned / engine.settings.map.warmup

    def saved(self, size: int, at: float) -> None:
        self.snapshot_time, self.snapshot_bytes, self.unsaved_lines = at, size, 0


class _Totals(NamedTuple):
    """What an engine has counted in its whole life."""

    lines: Array
    drift_alarms: int
    by_segment: dict[SegmentCount, int]

    @classmethod
    def of(cls, engine: Engine) -> "_Totals":
        figures, counts = engine.figures, {}
        for segment in figures.segments:
            counts[SegmentCount("views", segment.id)] = segment.views
            counts[SegmentCount("switches", segment.id)] = segment.switches
            for goal, conversions in segment.conversions.items():
                counts[SegmentCount("conversions", segment.id, goal)] = conversions
        return cls(figures.lines, figures.drift_alarms, counts)
