"""A deterministic state machine from page views to assignments.

It has no socket, file, clock or metric. Periodic work fires at fixed points of the stream, so
neither the size of a batch nor a stop and restart can change a result.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np

from stream_som._native.arrays import Array, joined
from stream_som._native.column import Texts
from stream_som._native.jit import kernel
from stream_som._native.state import (
    State,
    Stateful,
    Time,
    require,
    require_counts,
    require_times,
    require_type,
)
from stream_som.engine import tuning
from stream_som.engine.adoption import adopt
from stream_som.engine.figures import Figures
from stream_som.engine.model import Model, Revision
from stream_som.engine.purging import purge
from stream_som.engine.roster import Roster, new_table
from stream_som.engine.segments.counts import Booked, Counts
from stream_som.engine.segments.drift import DriftWatch
from stream_som.engine.topics.features import PageTexts
from stream_som.engine.visitors.admission import Admission
from stream_som.engine.visitors.rows import PASSED
from stream_som.logs.requests import Skip
from stream_som.output.assignments import Assigned, Forgotten
from stream_som.settings import Settings
from stream_som.traffic.exclusion import Exclusion
from stream_som.traffic.views import VIEW, Views

MAX_ALARMS = 100

_STEP = 8192  # rows at a time, which keeps the stages' arrays in cache
_SETTLING_REVISIONS = 3  # a young map's error says nothing of drift
_FIT_VISITORS = 20_000


class Placed(NamedTuple):
    """Page views with their labels, for scoring."""

    visitor_keys: Array
    pages: Texts
    cells: Array
    segments: Array


class Revised(NamedTuple):
    page_views: int
    time: int
    quantization_error: float
    topographic_error: float
    segment_of_cell: Array


class _Alarm(TypedDict):
    page_views: int
    time: Time
    rise: float
    segment: NotRequired[int]  # release 0.1.0 kept none


@dataclass
class Outcome:
    verdicts: Array  # for each row, the engine's reason to skip it
    published: list[Assigned | Forgotten] = field(default_factory=list)
    conversions: list[Array] = field(default_factory=list)  # of `counts.CONVERSION`
    trace: list[Placed | Revised] = field(default_factory=list)  # if `Engine.traced`

    @property
    def assigned(self) -> list[Assigned]:
        return [batch for batch in self.published if isinstance(batch, Assigned)]


class Engine(Stateful):
    """Its commands are `process`, `apply_changes`, `inherit` and `hold`. Read it by `figures`."""

    saved = (
        "admission", "visitors", "model", "counts", "drift", "learned", "revise_at", "waiting",
        "has_stale", "first_time", "last_time", "errors", "alarms", "alarm_count",
    )  # fmt: skip

    def __init__(self, settings: Settings, *, frozen: bool = False) -> None:
        self.settings, self.frozen, self.traced = settings, frozen, False
        self.admission = Admission(settings)
        self.visitors = new_table()
        self.model = Model(settings)
        self.counts = Counts(self.model.map.lattice.cells, settings.publish.on == "cell")
        self.roster = Roster(self.visitors, self.model, self.counts)
        self.drift = DriftWatch()
        self.lines = np.zeros(len(Skip), np.int64)  # by reason; page views are `Skip.NONE`
        self.learned = 0  # page views
        self.revise_at = settings.map.warmup
        self.waiting = np.zeros(0, PASSED)  # the warm-up's views and goals, to be counted later
        self.has_stale = False  # some visitors must be published again
        self.first_time = self.last_time = 0  # of a page view
        self.errors: list[float] = []  # quantization and topographic, over the last period
        self.alarms: list[dict[str, Any]] = []
        self.alarm_count = 0

    @property
    def figures(self) -> Figures:
        return Figures(self)

    @property
    def ordered(self) -> bool:
        return self.model.is_ordered

    def state(self) -> State:
        lines = {skip.name.lower(): int(self.lines[skip]) for skip in Skip if self.lines[skip]}
        return super().state() | {"lines": lines}

    def restore(self, state: State) -> None:
        super().restore(state)
        for reason, count in state["lines"].items():
            self.lines[Skip[reason.upper()]] = count
        require_counts(self.lines, "a count of lines")
        if "sections" in state:
            adopt(self.model, self.roster, state["sections"], ordered=state["sections"]["ordered"])

    def check(self) -> None:
        require(0 <= self.learned < self.revise_at, "the next revision is overdue")
        require_times([self.first_time, self.last_time], "the period")
        require(len(self.errors) in (0, 2), "errors has the wrong size")
        require_type(self.errors, list[float], "errors")
        require_type(self.alarms, list[_Alarm], "alarms")
        require_counts(self.model.progress["revision"], "the revision")
        self.roster.check()

    def process(self, views: Views) -> Outcome:
        rows = len(views.events)
        outcome = Outcome(np.zeros(rows, np.uint8))
        if self.has_stale:
            outcome.published += self.roster.republish()
            self.has_stale = False
        done = 0
        while done < rows:
            part = views.take(slice(done, done + _STEP))
            room = _STEP if self.frozen else self.revise_at - self.learned
            judged, passed, departed = self.admission.admit(
                part, self.visitors, outcome.verdicts[done:], room, self.ordered
            )
            done += judged
            self._take(part, passed, departed, outcome)
            if self.learned == self.revise_at and not self.frozen:
                self._revise(outcome) if self.ordered else self.end_warm_up(outcome)
            while (gone := self.admission.due_to_go(self.visitors, self.ordered)) is not None:
                outcome.published.append(self.roster.forgotten(np.flatnonzero(gone)))
                self.visitors.forget(gone)
        _count_lines(self.lines, views.skipped, views.events, outcome.verdicts)
        return outcome

    def apply_changes(self, old: Settings, changed: Iterable[str]) -> None:
        """Bring state that was made under `old` settings in line with the `changed` keys."""
        changed, now = set(changed), self.admission.now
        if self.ordered and changed & {"map.rate_floor", "map.radius_floor"}:
            self.model.map.rest()
        if "goals" in changed:
            held = self.visitors.column("held")
            self.counts.renumber_goals(list(old.goals), list(self.settings.goals), held)
        if changed & {"segments.merge", "segments.hide"}:
            self.roster.steer()
        if "pages.exclude" in changed:
            purge(self.model, self.roster, Exclusion(self.settings.pages), now)
        self.has_stale = bool(self.visitors.column("held")["is_stale"].any())

    def inherit(self, entries: Iterable[Mapping[str, Any]]) -> None:
        """Go on from the catalogue that another model has published.

        Its ids go to the audiences that resemble them, or are retired. None is used for another.
        """
        self.model.segments.registry.inherit(entries)
        if self.ordered and self.model.segments.registry.inherited:
            self.roster.retire(self.model.review([], self.admission.now))

    def hold(self, visitors: Texts, segments: Array) -> None:
        """Have visitors hold the segments that another version has published for them."""
        if self.ordered:
            self.roster.hold(visitors, segments)

    def drop_visitors(self) -> None:
        self.visitors, self.admission = new_table(), Admission(self.settings)
        self.roster = Roster(self.visitors, self.model, self.counts)
        self.counts.accounts["visitors"] = 0

    def _take(self, part: Views, passed: Array, departed: Array, outcome: Outcome) -> None:
        is_view = passed["is_view"]
        views = passed if np.count_nonzero(is_view) == len(passed) else passed[is_view]
        texts = PageTexts(part.pages, part.categories, part.titles)
        self.learned += len(views) * (not self.frozen)
        if len(views):
            self.first_time = self.first_time or int(views["time"][0])
            self.last_time = int(views["time"][-1])
        if self.ordered:
            placed = self.model.take(texts, views, self.roster.visitors, learning=not self.frozen)
            self._publish(self._book(passed, placed, part.sites), departed, outcome)
            if self.traced:
                segments = self.model.segments.registry.ids[placed["slot"]]
                outcome.trace.append(
                    Placed(views["key"], part.pages.take(views["row"]), placed["cell"], segments)
                )
        else:
            self.model.wait(texts, views, self.roster.visitors)
            self._keep_waiting(passed, departed)
        if len(departed):
            self.visitors.erase(departed["visitor"])

    def _book(self, passed: Array, placed: Array, sites: Texts) -> Booked:
        return self.counts.book(
            self.roster.held, passed, placed, sites, self.model.segments.registry
        )

    def _publish(self, booked: Booked, departed: Array, outcome: Outcome) -> None:
        """Tombstones follow the assignments, unless a departed id has come back by then."""
        rows, ids = booked.assignments, self.visitors.ids
        if len(booked.conversions):
            outcome.conversions.append(booked.conversions)
        if not (len(rows) or len(departed)):
            return
        assigned = Assigned(ids.texts(rows["visitor"]), rows, self.model.segments.registry.names)
        if not len(departed):
            outcome.published.append(assigned)
            return
        cuts: list[int] = []
        if len(rows):
            returns = dict(
                zip(assigned.visitors.hashes().tolist(), rows["visitor"].tolist(), strict=True)
            )
            leavers = zip(
                ids.texts(departed["visitor"]).hashes().tolist(), departed.tolist(), strict=True
            )
            cuts = sorted(
                {row for key, (row, number) in leavers if returns.get(key, number) != number}
            )
        first = leaver = 0
        for cut in [*cuts, _STEP]:
            last = int(np.searchsorted(rows["source"], cut)) if cuts else len(rows)
            if last > first:
                run = slice(first, last)
                outcome.published.append(
                    Assigned(assigned.visitors.take(run), rows[run], assigned.names)
                )
            stop = int(np.searchsorted(departed["row"], cut, "right")) if cuts else len(departed)
            if stop > leaver:
                outcome.published.append(self.roster.forgotten(departed["visitor"][leaver:stop]))
            first, leaver = last, stop

    def _keep_waiting(self, passed: Array, departed: Array) -> None:
        """Waiting rows go by a hash of the id, since their visitors' numbers may change."""
        ids, before = self.visitors.ids, len(self.waiting)
        waiting = joined(self.waiting, passed)
        joins = {int(row["absorbs"]): row["key"] for row in passed[passed["absorbs"] >= 0]}
        keys = ids.texts(departed["visitor"]).hashes().tolist()
        for key, (row, number) in zip(keys, departed.tolist(), strict=True):
            earlier = np.arange(len(waiting)) < before + np.searchsorted(passed["row"], row)
            waiting["key"][earlier & (waiting["key"] == key)] = joins.get(number, 0)
        waiting["row"] = waiting["visitor"] = waiting["person"] = waiting["absorbs"] = 0
        self.waiting = waiting[waiting["key"] != 0]

    def end_warm_up(self, outcome: Outcome) -> None:
        """Fit the model to the visitors so far, and assign them."""
        self._fit()
        self._schedule_revision()
        table, (passed, self.waiting) = self.visitors, (self.waiting.copy(), self.waiting[:0])
        everyone, patches = np.arange(table.rows), np.zeros(table.rows, np.uint8)
        placed = self.model.place(self.roster.histories(everyone), patches)
        table.column("profile")["patch"] = patches * (table.live["views"] > 0)

        # Count each view where its visitor has ended up, as of that visitor's latest view.
        numbers = dict(zip(table.ids.texts(everyone).hashes().tolist(), everyone, strict=True))
        passed["visitor"] = [numbers.get(key, -1) for key in passed["key"].tolist()]
        passed["is_view"] &= passed["visitor"] >= 0
        passed["absorbs"], passed["arrives"] = -1, False
        views = np.flatnonzero(passed["is_view"])
        for name in ("time", "views"):
            passed[name][views] = table.records[name][passed["visitor"][views]]
        booked = self._book(passed, placed[passed["visitor"][views]], Texts.of(b""))
        self._publish(booked, passed[:0], outcome)
        self.counts.known_views = 0

    def _fit(self) -> None:
        now = self.admission.now
        histories = self.roster.lately_seen(
            _FIT_VISITORS, now, self.model.random(), tuning.NEWEST_VISITORS
        )
        self.roster.retire(self.model.fit(histories, self.learned, now or self.last_time))

    def _schedule_revision(self) -> None:
        self.revise_at = self.learned + min(self.settings.map.revise_every, self.model.age // 2 + 1)

    def _revise(self, outcome: Outcome) -> None:
        model, now = self.model, self.admission.now
        remembered = self.roster.lately_seen(tuning.SAMPLE // 3, now, model.random())
        revision = model.revise(remembered, self.learned, now)
        self.roster.retire(revision.retired)
        self.counts.hits *= tuning.REVISION_FADE
        if len(revision.matches):
            torn = model.map.grid.torn(revision.matches)
            self.errors = [
                float(revision.matches["distance"].mean()),
                float(torn.sum() / max(len(torn), 1)),
            ]
            self._watch_drift(revision)
        if model.is_due_to_fit:
            self._fit()
            self.drift.reset()
        if self.traced and self.errors:
            outcome.trace.append(
                Revised(
                    self.learned, now, self.errors[0], self.errors[1], self.figures.segment_of_cell
                )
            )
        self._schedule_revision()

    def _watch_drift(self, revision: Revision) -> None:
        settings, matches = self.settings.map, revision.matches
        if not settings.drift or self.learned <= _SETTLING_REVISIONS * settings.revise_every:
            return
        if rise := self.drift.rise(matches["distance"], revision.depths):
            self.model.map.loosen()
            excess = np.maximum(matches["distance"] - np.median(matches["distance"]), 0.0)
            worst = np.bincount(self.figures.segment_of_cell[matches["cell"]], excess).argmax()
            alarm = {
                "page_views": self.learned,
                "time": self.admission.now,
                "rise": round(rise, 3),
                "segment": int(worst),
            }
            self.alarms = [*self.alarms, alarm][-MAX_ALARMS:]
            self.alarm_count += 1


@kernel
def _count_lines(lines: Array, skipped: Array, events: Array, verdicts: Array) -> None:
    """Add the lines that the front has skipped, and each view under its verdict."""
    for reason in range(min(len(lines), len(skipped))):
        lines[reason] += skipped[reason]
    for row in range(len(events)):
        lines[verdicts[row]] += events[row].kind == VIEW
