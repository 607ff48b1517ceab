"""The page-view rules that need memory, and when visitors are forgotten.

The kernel stops whenever a table needs tending, so that happens at the same row of the stream
however the stream is cut into batches.
"""

from typing import NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.state import Stateful, require_range, require_times
from stream_som.engine.visitors import judging
from stream_som.engine.visitors.background import SHAPE, SHAPES
from stream_som.engine.visitors.behaviour import PARDON_SECONDS, SUSPECT, SUSPECTS
from stream_som.engine.visitors.clock import CLOCK, DAY, doubts_are_open, horizon, nearness
from stream_som.engine.visitors.fleets import ROUTE, ROUTES
from stream_som.engine.visitors.keys import check_dated_keys, dated_keys, entries_of
from stream_som.engine.visitors.rows import (
    COUNTS,
    DEPARTED,
    MAX_DEPARTURES_PER_ROW,
    PASSED,
    Results,
    Rows,
)
from stream_som.engine.visitors.table import VisitorTable
from stream_som.settings import Settings
from stream_som.traffic.views import Views

__all__ = ["DEPARTED", "PASSED", "Admission", "Admitted"]

MAX_RECENT = 1 << 22
"""The most views remembered for collapsing repeats, which bounds their table at 170 MB."""

_SWEEPS_PER_LIFETIME = 30
_EVICTED_PART = 16  # a full table drops this part of itself at once, since each drop moves it all
_ANY_TIME = (-(1 << 62), 1 << 62)


class Admitted(NamedTuple):
    rows: int  # how many were judged
    passed: Array  # the views and goals that count
    departed: Array  # give these to `VisitorTable.erase` once `passed` has been dealt with


class Admission(Stateful):
    saved = ("clock", "doubted", "recent", "suspects", "shapes", "routes", "swept_at")
    resizable = ("recent",)

    def __init__(self, settings: Settings) -> None:
        self.clock = np.zeros(1, CLOCK)
        self.doubted = np.zeros(1, judging.DOUBTED)
        self.recent = dated_keys()
        self.suspects = np.zeros(SUSPECTS, SUSPECT)
        self.shapes = np.zeros(SHAPES, SHAPE)
        self.routes = np.zeros(ROUTES, ROUTE)
        self.swept_at = 0
        lifetime, bots = int(settings.profiles.forget_days * DAY), settings.bots
        self._limits = judging.Limits(
            lifetime=lifetime,
            near=nearness(lifetime),
            repeat_seconds=settings.pages.repeat_minutes * 60,
            scanner_misses=bots.scanner_misses,
            poller_beats=bots.poller_beats,
            pages_per_minute=bots.pages_per_minute,
            fleet_steps=bots.fleet_steps,
            max_visitors=settings.profiles.max_visitors,
            use_pseudonyms=settings.identity.anonymous,
        )
        self._scratch = judging.Scratch(
            np.zeros(judging.AHEAD, judging.HASHES), np.zeros(judging.FOLDED_BYTES, np.uint8)
        )

    @property
    def now(self) -> int:
        return int(self.clock["now"].item())

    @property
    def _between_sweeps(self) -> tuple[int, int]:
        """The times at which no sweep is due. One is also due when the clock has fallen back."""
        period = self._limits.lifetime // _SWEEPS_PER_LIFETIME
        return self.swept_at - self._limits.near, self.swept_at + period

    def admit(
        self, views: Views, table: VisitorTable, verdicts: Array, most: int, expiring: bool
    ) -> Admitted:
        """Judge rows until `most` page views have passed, or until `due_to_go` has work."""
        count = len(views.events)
        rows = Rows(views.events, views.visitors, views.cookies, views.pseudonyms, views.pages)
        memory = judging.Memory(
            self.clock, self.doubted, self.recent, self.suspects, self.shapes, self.routes
        )
        stops = judging.Stops(most, *(self._between_sweeps if expiring else _ANY_TIME))
        results = Results(
            verdicts,
            np.zeros(count, PASSED),
            np.empty(count + MAX_DEPARTURES_PER_ROW, DEPARTED),
            np.zeros(1, COUNTS),
        )
        others = memory, self._limits, stops, results, self._scratch
        while (judged := judging.judge_rows(rows, table.arrays, *others)) < 0:
            table.reserve(count, -judged)
        passed, _, departed, recent_is_crowded, links_are_crowded = results.counts.item()
        if recent_is_crowded:
            self._prune_recent()
        if links_are_crowded:
            self._prune_links(table)
        return Admitted(judged, results.passed[:passed], results.departed[:departed])

    def due_to_go(self, table: VisitorTable, expiring: bool) -> Array | None:
        """A mask of the rows to forget now. Ask again after forgetting them, until it is None."""
        cap, (not_before, not_after) = self._limits.max_visitors, self._between_sweeps
        rows, holes = table.rows, table.holes
        if rows - holes > cap:
            return table.stalest(rows - holes - cap + cap // _EVICTED_PART)
        if expiring and not not_before <= self.now <= not_after:
            gone = self._sweep(table)
            if gone.any():
                return gone
            if table.holes:
                table.forget(gone)
        elif judging.too_many_holes(holes, rows):
            table.forget(np.zeros(table.rows, bool))
        return None

    def _sweep(self, table: VisitorTable) -> Array:
        """Clear out what has expired, and return a mask of the visitors who have."""
        self.swept_at, clock = self.now, self.clock.view(np.recarray)[0]
        self._prune_recent()
        self._prune_links(table)
        self.suspects[self.suspects["time"] < max(self.now - PARDON_SECONDS, 0)] = 0
        if not doubts_are_open(clock):
            for name in ("time", "asked_at"):
                times = table.live[name]
                times[times > horizon(clock, self._limits.near)] = self.now
        return np.asarray(table.last_seen() < max(self.now - self._limits.lifetime, 0))

    def _prune_recent(self) -> None:
        oldest = max(self.now - 2 * self._limits.repeat_seconds, 0)  # lines may come late
        self.recent = dated_keys(entries_of(self.recent, self.recent["time"] >= oldest), MAX_RECENT)

    def _prune_links(self, table: VisitorTable) -> None:
        table.prune_links(max(self.now - self._limits.lifetime, 0), self._limits.max_visitors)

    def check(self) -> None:
        for name in ("now", "latest", "former", "block", "astray"):
            require_times(self.clock[name], "the clock")
        require_times(self.swept_at, "the last sweep")
        require_range(self.clock["filled"], 0, len(self.clock["block"][0]), "the clock's block")
        require_range(self.clock["astray_lines"], 0, np.inf, "the clock's count")
        require_range(self.doubted["count"], 0, np.inf, "the count of doubted times")
        check_dated_keys(self.recent, "recent")
