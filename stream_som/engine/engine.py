"""The back of the engine: a deterministic state machine from page views to assignments.

It has no socket, file, clock or metric. Periodic work fires at fixed points of the stream, so
neither the size of a batch nor a stop and restart can change a result.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stream_som._native.arrays import Array, joined
from stream_som._native.column import Texts
from stream_som._native.state import State, Stateful
from stream_som.engine.figures import Figures
from stream_som.engine.model import Model
from stream_som.engine.segments.drift import DriftWatch
from stream_som.engine.segments.ledger import ASSIGNMENT, Ledger
from stream_som.engine.topics.trails import CANDIDATES
from stream_som.engine.visitors.admission import PASSED, Admission
from stream_som.engine.visitors.table import VisitorTable
from stream_som.logs.requests import Skip, count_skips
from stream_som.output.assignments import Assigned, Forgotten
from stream_som.settings import Settings
from stream_som.som.grid import MATCH
from stream_som.traffic.views import VIEW, Views

HALF_LIFE_REVISIONS = 4
MAX_ALARMS = 100

_STEP = 8192  # rows at a time, which keeps the stages' arrays in cache
_SETTLING_REVISIONS = 3  # a young map's error says nothing of drift


class Placed(NamedTuple):
    """Page views with their labels, for scoring."""

    visitor_keys: Array
    sections: Array
    cells: Array
    segments: Array


class Revised(NamedTuple):
    page_views: int
    time: int
    quantization_error: float
    topographic_error: float
    segment_of_cell: Array
    dropped_sections: Array


@dataclass
class Outcome:
    verdicts: Array  # for each row, the back's reason to skip it
    published: list[Assigned | Forgotten] = field(default_factory=list)
    trace: list[Placed | Revised] = field(default_factory=list)

    @property
    def assigned(self) -> list[Assigned]:
        return [batch for batch in self.published if isinstance(batch, Assigned)]


class Engine(Stateful):
    saved = (
        "admission", "visitors", "model", "ledger", "drift", "learned", "revise_at",
        "dropped_at", "ordered", "waiting", "waiting_candidates", "period", "period_depths",
        "errors", "alarms", "alarm_count",
    )  # fmt: skip

    def __init__(self, settings: Settings, *, frozen: bool = False) -> None:
        self.settings, self.frozen = settings, frozen
        self.admission = Admission(settings)
        self.visitors = VisitorTable()
        self.model = Model(settings)
        self.ledger = Ledger(settings.sections.max, self.model.map.lattice.cells)
        self.drift = DriftWatch()
        self.lines = np.zeros(len(Skip), np.int64)  # by reason; page views are `Skip.NONE`
        self.learned = 0  # page views
        self.revise_at = settings.map.warmup
        self.dropped_at = 0
        self.ordered = False
        # The views since the last revision. Warm-up views wait as hashes, which name no path.
        self.waiting = np.zeros(0, PASSED)
        self.waiting_candidates = np.zeros((0, CANDIDATES), np.int64)
        self.period = np.zeros(0, MATCH)
        self.period_depths = np.zeros(0, np.uint8)
        self.errors: list[float] = []  # quantization and topographic, over the last period
        self.alarms: list[dict[str, Any]] = []
        self.alarm_count = 0

    @property
    def figures(self) -> Figures:
        return Figures(self)

    def state(self) -> State:
        lines = {skip.name.lower(): int(self.lines[skip]) for skip in Skip if self.lines[skip]}
        return super().state() | {"lines": lines}

    def restore(self, state: State) -> None:
        super().restore(state)
        for reason, count in state["lines"].items():
            self.lines[Skip[reason.upper()]] = count

    def inherit(self, entries: Iterable[Mapping[str, Any]]) -> None:
        """Take note of a catalogue that another model has published, so that no id is reused."""
        self.model.registry.skip_ids(max((entry["id"] for entry in entries), default=0))

    def process(self, views: Views) -> Outcome:
        rows = len(views.events)
        outcome = Outcome(np.zeros(rows, np.uint8))
        done = 0
        while done < rows:
            part = views.take(slice(done, done + _STEP))
            room = _STEP if self.frozen else self.revise_at - self.learned
            verdicts = outcome.verdicts[done:]
            judged, passed, departed = self.admission.admit(
                part, self.visitors, verdicts, room, self.ordered
            )
            done += judged
            self._take(part, passed, outcome)
            if len(departed):
                self._publish_departures(departed["visitor"], outcome)
                self.visitors.erase(departed["visitor"])
            if self.learned == self.revise_at and not self.frozen:
                self._revise(outcome) if self.ordered else self.end_warm_up(outcome)
            while (gone := self.admission.due_to_go(self.visitors, self.ordered)) is not None:
                self._forget(gone, outcome)
        self.lines += views.skipped + count_skips(outcome.verdicts[views.events["kind"] == VIEW])
        return outcome

    def _take(self, part: Views, passed: Array, outcome: Outcome) -> None:
        views = passed if passed["is_view"].all() else passed[passed["is_view"]]
        learn, model = not self.frozen, self.model
        candidates = model.sections.candidates(part.pages, views, learn=learn)
        self.learned += len(views) * learn
        if not self.ordered:
            views["row"] = 0  # a place in the batch is no part of the state
            self.waiting = np.concatenate([self.waiting, views])
            self.waiting_candidates = np.concatenate([self.waiting_candidates, candidates])
            self.ledger.credit_unassigned(passed)
            return
        histories = self.visitors.histories
        sections, depths, matches = model.place(candidates, views, histories, learn=learn)
        self._publish(passed, sections, matches, part.sites, outcome)
        cells = matches["cell"]
        outcome.trace.append(Placed(views["key"], sections, cells, self.segment_of_cell[cells]))
        if learn:
            self.period = joined(self.period, matches)
            self.period_depths = np.concatenate([self.period_depths, depths])

    def _publish(
        self, passed: Array, sections: Array, matches: Array, sites: Texts, outcome: Outcome
    ) -> None:
        registry, slot_of_cell = self.model.registry, self.model.map.slot_of_cell
        records = self.visitors.records
        rows = self.ledger.assign(records, passed, sections, matches, sites, slot_of_cell, registry)
        if len(rows):
            visitors = self.visitors.ids.texts(rows["visitor"])
            outcome.published.append(Assigned(visitors, rows, registry.names()))

    @property
    def segment_of_cell(self) -> Array:
        return np.asarray(self.model.registry.ids[self.model.map.slot_of_cell])

    def end_warm_up(self, outcome: Outcome) -> None:
        """Order the map on the views that wait, and assign their visitors."""
        views, self.waiting = self.waiting.copy(), self.waiting[:0]
        keys, views["visitor"] = np.unique(views["key"], return_inverse=True)
        sections, histories = self.model.found(self.waiting_candidates, views, len(keys))
        self.waiting_candidates = self.waiting_candidates[:0]
        self.ordered = True
        self._schedule_revision()

        # Book each view where its visitor has ended up, as of that visitor's latest view.
        live_keys = self.visitors.ids.texts(np.arange(self.visitors.rows)).hashes()
        _, theirs, live = np.intersect1d(keys, live_keys, return_indices=True)
        self.visitors.histories[live] = histories[theirs]
        numbers = np.full(len(keys), -1)
        numbers[theirs] = live
        matches = self.model.locate(histories)[views["visitor"]]
        views["visitor"] = numbers[views["visitor"]]
        views, sections, matches = (a[views["visitor"] >= 0] for a in (views, sections, matches))
        for name in ("time", "views"):
            views[name] = self.visitors.records[name][views["visitor"]]
        views["goals"], views["arrives"] = 0, False
        self._publish(views, sections, matches, Texts.of(b""), outcome)
        self.ledger.known_views = 0

    def _schedule_revision(self) -> None:
        self.revise_at = self.learned + min(self.settings.map.revise_every, self.learned // 2 + 1)

    def _revise(self, outcome: Outcome) -> None:
        period, depths, model = self.period, self.period_depths, self.model
        self.period, self.period_depths = period[:0], depths[:0]
        every = self.settings.map.revise_every
        fade = 0.5 ** (len(period) / (HALF_LIFE_REVISIONS * every))
        # Dropping a section rewrites every history, so a large table does it seldom.
        may_drop = self.learned - self.dropped_at >= len(self.visitors) // 8
        remap, retired = model.revise(fade, may_drop=may_drop)
        dropped = np.zeros(0, np.int64)
        if remap:
            self.ledger.remap(remap)
        if remap and len(remap.dead):
            self.visitors.move_sections(remap.moves)
            self.dropped_at, dropped = self.learned, remap.dead
        for slot, successor in retired:
            self.ledger.retire(slot, successor, self.visitors.live)
        self.ledger.hits *= fade

        torn = model.map.grid.torn(period)
        self.errors = [float(period["distance"].mean()), float(torn.sum() / max(len(torn), 1))]
        if self.settings.map.drift and self.learned > _SETTLING_REVISIONS * every:
            self._watch_drift(period, depths)
        quantization, topographic = self.errors
        outcome.trace.append(
            Revised(
                self.learned,
                self.admission.now,
                quantization,
                topographic,
                self.segment_of_cell,
                dropped,
            )
        )
        self._schedule_revision()

    def _watch_drift(self, period: Array, depths: Array) -> None:
        if rise := self.drift.rise(period["distance"], depths):
            self.model.map.boost()
            alarm = {"page_views": self.learned, "time": self.admission.now, "rise": round(rise, 3)}
            self.alarms = [*self.alarms, alarm][-MAX_ALARMS:]
            self.alarm_count += 1

    def _forget(self, gone: Array, outcome: Outcome) -> None:
        self._publish_departures(np.flatnonzero(gone), outcome)
        self.visitors.forget(gone)

    def _publish_departures(self, numbers: Array, outcome: Outcome) -> None:
        held = self.visitors.records["segment"][numbers]
        self.ledger.forget(held, self.model.registry)
        outcome.published.append(Forgotten(self.visitors.ids.texts(numbers[held > 0])))

    def standing(self, numbers: Array) -> Assigned:
        """The assignments that some visitors hold. A retired segment gives way to its heir."""
        numbers = numbers[self.visitors.records["segment"][numbers] > 0]
        records, registry = self.visitors.records[numbers], self.model.registry
        rows = np.zeros(len(numbers), ASSIGNMENT)
        for name in ("time", "views", "cell", "distance"):
            rows[name] = records[name]
        rows["segment"] = registry.ids[registry.heirs[records["segment"] - 1]]
        return Assigned(self.visitors.ids.texts(numbers), rows, registry.names())
