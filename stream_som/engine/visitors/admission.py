"""The page-view rules that need memory. What passes is counted on its visitor's record."""

from typing import NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts
from stream_som._native.index import IndexArrays, hash_of, number
from stream_som._native.jit import inlined, kernel
from stream_som._native.scan import digest, mix, prefetch, widened
from stream_som._native.state import Stateful
from stream_som.engine.visitors.behaviour import (
    SUSPECT,
    SUSPECTS,
    is_crawler,
    is_poller,
    is_scanner,
    note_miss,
)
from stream_som.engine.visitors.clock import CLOCK, tick
from stream_som.engine.visitors.repeats import crowded, empty, first_slot, is_repeat, pruned
from stream_som.engine.visitors.table import VisitorTable
from stream_som.logs.requests import Skip
from stream_som.settings import Settings
from stream_som.traffic.views import GOAL, PROBE, VIEW, Views

FULL_WEIGHT_VIEWS = 10
"""After this many views in a day, a visitor's k-th counts 10/k, so no one owns the model."""

_AHEAD = 8
_VISIT_GAP = 1800
_SWEEPS_PER_LIFETIME = 30

PASSED = np.dtype(
    [
        ("row", "i8"),
        ("key", "i8"),  # a hash of the visitor's id
        ("importance", "f8"),
        ("visitor", "i4"),  # the number in the table; -1 for a stranger's goal
        ("time", "u4"),  # of the visitor's latest view
        ("views", "u4"),
        ("goals", "u1"),
        ("is_view", "?"),
        ("arrives", "?"),  # the first view of a visit
    ],
    align=True,
)


class _Limits(NamedTuple):
    repeat_seconds: int
    scanner_misses: int
    poller_beats: int
    pages_per_minute: int
    max_visitors: int
    sweep_at: int
    views: int


class Admission(Stateful):
    saved = ("clock", "recent", "suspects", "swept_at")

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.clock = np.zeros(1, CLOCK)
        self.recent = empty()
        self.suspects = np.zeros(SUSPECTS, SUSPECT)
        self.swept_at = 0
        self._lifetime = int(settings.profiles.forget_days * 86_400)
        self._repeat_seconds = settings.pages.repeat_minutes * 60

    @property
    def now(self) -> int:
        return int(self.clock["now"][0])

    @property
    def _sweep_at(self) -> int:
        return self.swept_at + self._lifetime // _SWEEPS_PER_LIFETIME + 1

    def admit(
        self, views: Views, table: VisitorTable, verdicts: Array, most: int, expiring: bool
    ) -> tuple[int, Array]:
        """Judge rows until `most` page views have passed, or until visitors must be forgotten.

        Returns how many rows were judged, and the views and goals that passed.
        """
        bots = self._settings.bots
        limits = _Limits(
            self._repeat_seconds,
            bots.scanner_misses,
            bots.poller_beats,
            bots.pages_per_minute,
            self._settings.profiles.max_visitors,
            self._sweep_at if expiring else 1 << 62,
            most,
        )
        ids = table.reserve(views.visitors)
        passed = np.zeros(len(views.events), PASSED)
        # fmt: off
        judged, count = _admit(views.events, views.visitors, views.pages, ids, table.records,
                               self.clock, self.recent, self.suspects, limits, verdicts, passed,
                               np.empty((_AHEAD, 3), np.int64))
        # fmt: on
        if crowded(self.recent):  # lines may come late, so keep a second window
            self.recent = pruned(self.recent, self.now - 2 * self._repeat_seconds)
        return judged, passed[:count]

    def due_to_go(self, table: VisitorTable, expiring: bool) -> Array | None:
        """A mask of the visitors to forget now."""
        cap = self._settings.profiles.max_visitors
        if len(table) > cap:
            return table.stalest(len(table) - cap + cap // 16)
        if expiring and self.now >= self._sweep_at:
            self.swept_at = self.now
            gone = table.live["seen"] < max(self.now - self._lifetime, 0)
            return gone if gone.any() else None
        return None


@inlined
def _look_ahead(
    row: int,
    visitors: Texts,
    pages: Texts,
    ids: IndexArrays,
    repeats: Array,
    suspects: Array,
    hashes: Array,
) -> None:
    """Hash a row some rows early, so that its places in the tables arrive from memory in time."""
    if row < len(visitors.starts):
        start, end, out = visitors.starts[row], visitors.ends[row], hashes[row % _AHEAD]
        out[0] = key = digest(visitors.data, start, end, 0)
        out[1] = page = digest(pages.data, pages.starts[row], pages.ends[row], key)
        out[2] = hash_of(ids, visitors.data, start, end)
        prefetch(suspects, key & (SUSPECTS - 1))
        prefetch(repeats, first_slot(repeats, page))
        prefetch(pages.data, pages.starts[min(row + _AHEAD, len(pages.starts) - 1)])


@kernel
def _admit(
    events: Array,
    visitors: Texts,
    pages: Texts,
    ids: IndexArrays,
    records: Array,
    clocks: Array,
    repeats: Array,
    suspects: Array,
    limits: _Limits,
    verdicts: Array,
    passed: Array,
    hashes: Array,
) -> tuple[int, int]:
    clock, count, views = clocks[0], 0, 0
    for row in range(_AHEAD):
        _look_ahead(row, visitors, pages, ids, repeats, suspects, hashes)
    for row in range(len(events)):
        full = ids.size[0] > limits.max_visitors or crowded(repeats)
        if full or views == limits.views or clock.now >= limits.sweep_at:
            return row, count
        time, kind = widened(events[row].time), events[row].kind
        key, page, hashed = hashes[row % _AHEAD]
        _look_ahead(row + _AHEAD, visitors, pages, ids, repeats, suspects, hashes)
        if not tick(clock, time):
            verdicts[row] = Skip.FUTURE.value
            continue
        if kind != VIEW and kind != GOAL:
            note_miss(suspects, key, time, kind == PROBE, limits.scanner_misses)
            continue
        if is_scanner(suspects, key, time, limits.scanner_misses):
            verdicts[row] = Skip.SCANNER.value
            continue
        visitor = number(
            ids, hashed, visitors.data, visitors.starts[row], visitors.ends[row], kind == VIEW
        )
        out = passed[count]
        if kind == VIEW:
            record = records[visitor]
            record.seen = max(widened(record.seen), time, clock.now)
            if is_poller(record, page, time, limits.poller_beats):
                verdicts[row] = Skip.POLLER.value
            elif is_repeat(repeats, page, time, limits.repeat_seconds):
                verdicts[row] = Skip.REPEAT.value
            elif is_crawler(record, time, limits.pages_per_minute):
                verdicts[row] = Skip.CRAWLER.value
            if verdicts[row]:
                continue
            if time // 86_400 > record.time // 86_400:
                record.views_today = 0
            out.arrives = time > record.time + _VISIT_GAP
            record.time = max(widened(record.time), time)
            record.views += 1
            record.views_today = min(record.views_today + 1, 0xFFFF)
            out.time, out.views, out.is_view = record.time, record.views, True
            out.importance = min(1.0, FULL_WEIGHT_VIEWS / record.views_today)
            views += 1
        goals = widened(events[row].goals)
        # A purchase is often a POST, then a redirect to the same page, then a reload.
        if goals and not is_repeat(repeats, mix(key, goals), time, limits.repeat_seconds):
            out.goals = goals
        if out.is_view or out.goals:
            out.row, out.key, out.visitor = row, key, visitor
            count += 1
    return len(events), count
