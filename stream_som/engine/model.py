"""Everything that is learned from page views, and its periodic revision.

Topics learn at every view. The map and the segments change only at revisions, from a sample: half
of it the views since the last revision, and half the visitors of the last week. The second half
makes memory follow log time, so an audience that sleeps at night keeps its place on a busy site.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_som._native.arrays import Array, joined
from stream_som._native.state import Stateful, require, require_range
from stream_som.engine import tuning, viewing
from stream_som.engine.segments.audience_map import AudienceMap, sums_by
from stream_som.engine.segments.counts import PLACED
from stream_som.engine.segments.grouping import GENERAL, nearest_groups
from stream_som.engine.segments.placing import Normalizer, Patches
from stream_som.engine.segments.registry import SLOTS
from stream_som.engine.segments.segments import Retirement, Segments
from stream_som.engine.topics.features import PageTexts
from stream_som.engine.topics.learner import HISTORY, TOPICS
from stream_som.engine.topics.nodes import PAGE_REF, Kind
from stream_som.engine.topics.novelty import Novelty
from stream_som.engine.topics.topics import Topics
from stream_som.engine.viewing import PROGRESS, Notes, Viewer, Visitors
from stream_som.settings import Settings
from stream_som.traffic.patterns import path_regex

_SWITCHING_HEADROOM = 0.992  # the margin aims a little under the setting, since it wavers
_REVIEW_EVERY = 16  # revisions
_FUNNEL_RATE = 0.1  # of a page's views, that lead on to a goal
_INHERITING = 4  # times the warm-up. So long, another model's ids wait for their audiences.
_FIRST_MARGIN = 0.2  # over `segments.switching`. It starts high, to be under that from the start.
_MARKED = 500  # pages, and as many folders, are checked against `sections.navigation`
_CENTRE_VIEWS = 512
_FIT_SAMPLE = 6000  # views


class Revision(NamedTuple):
    matches: Array  # where the sample of the latest views fell on the map
    depths: Array  # the lengths of their histories
    retired: list[Retirement]


class Model(Stateful):
    saved = (
        "topics",
        "normalizer",
        "map",
        "segments",
        "habit",
        "echoes",
        "margin",
        "progress",
        "sample",
        "age",
        "fitted_at",
        "revised_at",
        "reviewed_at",
        "must_fit",
        "novelty",
    )

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._navigation = path_regex(settings.sections.navigation, "sections.navigation")
        self.categories_bind = bool(settings.sections.rules or settings.sections.categories)
        self.topics = Topics()
        self.normalizer = Normalizer(settings.profiles.normalizer)
        self.map = AudienceMap(settings.map)
        self.segments = Segments(settings, self.topics.nodes)
        self.habit = 1.0  # 0 where the last page says most of the next, and 1 where all say as much
        self.echoes = np.zeros(2)  # how alike pages are that lie one view apart, and three
        self.margin = np.full(1, _FIRST_MARGIN / settings.segments.switching)
        self.progress = np.zeros(1, PROGRESS)
        self.sample = np.zeros((2 * tuning.SAMPLE, HISTORY), PAGE_REF)
        self.age = 0  # the page views that this learner has seen
        self.fitted_at = self.revised_at = 0  # its age at the last fit, and the last revision
        self.reviewed_at = 0  # the revision
        self.must_fit = False  # the site has changed more than the topics can follow
        self.novelty = Novelty()

    @property
    def is_ordered(self) -> bool:
        return self.fitted_at > 0

    @property
    def fade(self) -> float:
        return float(self._settings.profiles.fade or np.interp(self.habit, (0, 1), tuning.FADES))

    @property
    def is_settled(self) -> bool:
        return self.revised_at - self.fitted_at >= tuning.SETTLED_VIEWS

    @property
    def is_due_to_fit(self) -> bool:
        return self.must_fit or 2 * self.fitted_at <= min(self.age, tuning.LAST_FIT_VIEWS)

    def check(self) -> None:
        require_range(self.progress["sampled"], 0, len(self.sample) + 1, "the sample's length")
        for slots in (self.sample["slot"], self.topics.nodes.used["slot"]):
            require_range(slots, 0, SLOTS, "a page's segment")
        require_range(self.topics.nodes.used["cell"], 0, self.map.lattice.cells, "a page's cell")
        require(self.segments.registry.ids[self.map.slot_of_cell] >= 0, "a cell's segment is gone")
        self.changed()

    def changed(self) -> None:
        """Have `viewer` laid out again."""
        vars(self).pop("viewer", None)

    @functools.cached_property
    def viewer(self) -> Viewer:
        registry, slot_of_cell = self.segments.registry, self.map.slot_of_cell
        sizes = np.bincount(slot_of_cell, minlength=SLOTS)
        slots = registry.live[sizes[registry.live] > 0]
        centres = np.zeros((TOPICS, TOPICS), np.float32)
        centres[: len(slots)] = self.segments.centres[slots]
        cells = np.argsort(slot_of_cell, kind="stable")
        sums = sums_by(slot_of_cell, SLOTS, self.map.page_sums[:, TOPICS:])
        patches = Patches(
            terms=self.normalizer.terms,
            evens_out=self.normalizer.kind == "rarity",
            has_unit_length=self.normalizer.kind != "minmax",
            slots=slots,
            centres=centres.T.copy(),
            lengths=np.square(centres).sum(axis=1),
            variance=float(centres[: len(slots)].var(axis=0).sum()),
            cell_bounds=np.append(0, np.cumsum(sizes)),
            cells=cells,
            cell_weights=np.ascontiguousarray(self.map.weights[cells], np.float32),
            stand_ins=((sums[:, :-1] + 1e-6) / (sums[:, -1:] + 1e-6 * TOPICS)).astype(np.float32),
            ids=registry.ids,
            shown=registry.shown,
            switching=_SWITCHING_HEADROOM * self._settings.segments.switching,
            margin=self.margin,
            scratch=np.zeros((2, 2 * TOPICS), np.float32),
        )
        return Viewer(
            self.topics.arrays,
            patches,
            self.fade,
            self._settings.profiles.fade or tuning.FADES[1],
            tuning.OWN_TOPICS,
        )

    def wait(self, texts: PageTexts, views: Array, visitors: Visitors) -> None:
        """Take views into their visitors' histories, and learn nothing yet."""
        records = self.topics.nodes.records
        for part, pages in self._with_pages(texts, views):
            viewing.remember_views(records, visitors, views[part], pages, self.age)
            self.age += len(pages)

    def take(self, texts: PageTexts, views: Array, visitors: Visitors, *, learning: bool) -> Array:
        """Where each view leaves its visitor, as `PLACED` rows."""
        placed = np.empty(len(views), PLACED)
        wanted = 1.5 * tuning.SAMPLE * (tuning.SETTLED_SAMPLE if self.is_settled else 1)
        rate = min(wanted / self._settings.map.revise_every, 1.0)
        for part, pages in self._with_pages(texts, views):
            notes = Notes(
                self.progress,
                self.sample,
                rate,
                self.is_settled,
                self.age,
                *self.segments.readings.arrays,
            )
            viewing.take_views(
                self.viewer, visitors, notes, views[part], pages, learning, placed[part]
            )
            self.age += len(pages)
        return placed

    def _with_pages(self, texts: PageTexts, views: Array) -> Iterator[tuple[slice, Array]]:
        """Runs of views with their page nodes. Between two runs, nodes are evicted."""
        done = 0
        while done < len(views):
            pages = self.topics.find(texts, views[done:], self.age, self.categories_bind)
            yield slice(done, done + len(pages)), pages
            done += len(pages)
            if done < len(views):
                self.topics.make_room()

    def place(self, histories: Array, patches: Array) -> Array:
        """Where some visitors stand, as `PLACED` rows. Their `patches` are brought up to date."""
        placed = np.empty(len(histories), PLACED)
        viewing.place_visitors(self.viewer, histories, patches, placed)
        return placed

    def interests(self, histories: Array) -> Array:
        """`PLACED` rows with only their interests filled in."""
        placed = np.zeros(len(histories), PLACED)
        viewing.list_interests(self.viewer, histories, placed)
        return placed

    def _vectors(self, histories: Array, *, sequels_only: bool = False) -> tuple[Array, Array]:
        """The outlook and the vector of each history."""
        outlooks, vectors = np.empty((2, len(histories), TOPICS), np.float32)
        viewer = self.viewer._replace(own_topics=0.0) if sequels_only else self.viewer
        viewing.find_vectors(viewer, np.ascontiguousarray(histories), outlooks, vectors)
        return outlooks, vectors

    def random(self) -> np.random.Generator:
        return np.random.default_rng([self._settings.map.seed, int(self.progress["revision"][0])])

    def fit(self, histories: Array, views: int, now: int) -> list[Retirement]:
        """Learn the topics from the start, from these visitors, and order or carry over the map."""
        random, is_first = self.random(), not self.fitted_at
        self.mark_navigation()
        histories = self._with_pinned(histories, random)
        steps, latest = steps_of(histories, _FIT_SAMPLE, random), 0
        if self.must_fit:  # what has just changed is still a small part of the week
            newest, latest = histories[: tuning.NEWEST_VISITORS], _FIT_SAMPLE // 2
            steps[:latest] = steps_of(newest, latest, random)
        cells = None if is_first else self.map.nearest(self._vectors(steps[:, 1:])[1])
        self.topics.fit(histories, self.age, for_newcomers=self.must_fit)
        self.fitted_at = self.revised_at = self.age
        self.normalizer.learn(self._vectors(steps[:, 1:])[0], 0.0)
        vectors = self._vectors(steps[:, 1:])[1]
        if cells is None:
            self.map.order(vectors, random)
        else:
            self.map.carry_over(cells, vectors, random)
        retired = self._regroup(steps, latest, views, now, refitted=True)
        self.must_fit = False
        return retired

    def _with_pinned(self, histories: Array, random: np.random.Generator) -> Array:
        """Add readers of pinned segments' first pages, so that each keeps a topic and cells."""
        registry, drawn = self.segments.registry, np.zeros(0, PAGE_REF)
        for slot in registry.live[registry.pinned[registry.live]]:
            pages = self.segments.readings.founding[slot]
            pages = pages[self.topics.nodes.alive(pages) > 0]
            if slot != GENERAL and len(pages):
                count = HISTORY * (1 + len(histories) // (2 * TOPICS))
                drawn = joined(drawn, pages[random.integers(len(pages), size=count)])
        return _joined(histories, drawn) if len(drawn) else histories

    def revise(self, remembered: Array, views: int, now: int) -> Revision:
        """Let the map learn the latest views and the `remembered` visitors, and regroup it."""
        random, progress = self.random(), self.progress[0]
        latest = self.sample[: progress["sampled"]].copy()
        self.sample[:], progress["sampled"] = 0, 0
        progress["revision"] += 1
        for name in ("steps", "loyal_steps"):
            progress[name] *= tuning.REVISION_FADE
        self.segments.readings.traffic *= tuning.REVISION_FADE
        self.topics.revise()
        passed, self.revised_at = self.age - self.revised_at, self.age
        jumped = self.novelty.has_jumped(latest, self.topics.nodes, self.age, passed)
        self.must_fit = jumped and self.age > tuning.NEW_VIEWS
        remembered = self._with_pinned(remembered, random)
        steps = _joined(latest, steps_of(remembered, max(len(latest), 50), random))
        order = random.permutation(len(steps))
        outlooks, vectors = self._vectors(steps[:, 1:])
        self.normalizer.learn(outlooks, tuning.REVISION_FADE)
        matches = self.map.learn(vectors[order])[np.argsort(order)]
        retired = []
        gap = min((self.age - self.fitted_at) // (4 * passed), tuning.LONGEST_GAP)
        if progress["revision"] - progress["regrouped_at"] >= gap:
            retired = self._regroup(steps, len(latest), views, now, refitted=False)
        self.changed()
        return Revision(matches[: len(latest)], np.count_nonzero(latest["node"], axis=1), retired)

    def hand_over(self, heirs: Array) -> None:
        """Give what each slot has to `heirs[slot]`."""
        readings = self.segments.readings
        for slots in (
            self.map.slot_of_cell,
            self.topics.nodes.used["slot"],
            self.sample["slot"],
            readings.recent["slot"],
            readings.founding["slot"],
        ):
            slots[:] = heirs[slots]
        readings.traffic[heirs != np.arange(SLOTS)] = 0.0
        self.changed()

    def forget_pages(self) -> None:
        """After pages have been purged, let nothing go on being learned from them."""
        self.sample[:] = self.progress["sampled"] = 0
        owners = self.map.slot_of_cell == GENERAL
        self.map.page_sums[owners] = 0.0

    def _centre_on_readings(self) -> None:
        """Put each segment's centre at the mean vector of the pages that lately led to it."""
        live = self.segments.registry.live
        read = self.segments.readings.recent[live, :_CENTRE_VIEWS]
        read = np.concatenate([read, self.segments.readings.founding[live]], axis=1)
        own = (read["slot"] == live[:, None]) & (self.topics.nodes.alive(read) > 0)
        # Founding pages count only where there are no others.
        weights = own * np.where(np.arange(read.shape[1]) < _CENTRE_VIEWS, 1.0, 1e-3) + 1e-9
        vectors = self._vectors(read.reshape(-1, 1))[1].reshape(*read.shape, TOPICS)
        sums = np.einsum("sv,svk->sk", weights, vectors)
        self.segments.centres[live] = sums / weights.sum(axis=1, keepdims=True)

    def start_from_readings(self) -> None:
        """Lay out the map and its centres for segments that are known only by what they read."""
        segments, self.fitted_at = self.segments, self.age
        self.mark_navigation()
        self.changed()
        self._centre_on_readings()
        self.map.grid.set_weights(segments.centres[self.map.slot_of_cell])
        self.map.grid.rules["seeds"] = 0
        self.map.rest()
        self.place_pages()

    def mark_navigation(self) -> None:
        """Mark the busiest pages and folders. A new page takes the mark of its folders."""
        nodes = self.topics.nodes
        pages, folders = nodes.named(Kind.PAGE), nodes.named(Kind.FOLDER)[:_MARKED]
        pages = pages[np.argsort(-nodes.records["views"][pages], kind="stable")[:_MARKED]]
        names = [nodes.name(page) for page in pages] + [f"{nodes.name(f)}/" for f in folders]
        paths = pl.Series(names, dtype=pl.String).str.replace("^[^/]*", "")
        marks = nodes.records["is_navigation"]
        marks[np.append(pages, folders)] = paths.str.contains(self._navigation) | (paths == "/")
        # Most who reach a goal pass through a checkout, and it says nothing of their interests.
        goals, views = nodes.records["goals"][pages], nodes.records["views"][pages]
        marks[pages] |= goals > np.maximum(goals.max(initial=0) / 2, _FUNNEL_RATE * views + 5)

    def _measure_habit(self, steps: Array, kept: float) -> None:
        """On some sites the last page says most, and on others the habit does.

        This goes by how often a page leads to the same segment as the third page before it,
        against how often it does as the last one, both beyond chance.
        """
        pages = self.topics.nodes.alive(steps[:, :4])
        records = self.topics.nodes.records
        slots = records["slot"][pages[((pages > 0) & ~records["is_navigation"][pages]).all(axis=1)]]
        chance = np.square(np.bincount(slots.ravel())).sum() / max(16 * len(slots), 1)
        self.echoes[:] = kept * self.echoes + (slots[:, 1::2] == slots[:, :1]).sum(axis=0) - chance
        lasting = self.echoes[1] / self.echoes[0] if self.echoes[0] > 0 else 0.0
        self.habit = float(np.interp(lasting, tuning.LASTING, (0.0, 1.0)))
        self.changed()

    def _regroup(
        self, steps: Array, latest: int, views: int, now: int, *, refitted: bool
    ) -> list[Retirement]:
        segments, revision = self.segments, int(self.progress["revision"][0])
        self.progress["regrouped_at"] = revision
        registry, pages = segments.registry, steps[:, 1]
        vectors = self._vectors(steps[:, 1:2])[1]
        outlooks = self._vectors(steps[:, 1:2], sequels_only=True)[0]
        page_cells, cells = (
            self.map.count_pages(vectors, outlooks, latest),
            self.map.cells(self.topics.moves, self.habit),
        )
        carried_over = refitted and len(registry.live) > 1
        if carried_over:  # the centres were in terms of the old topics
            self._centre_on_readings()
            segments.centres[GENERAL] = np.einsum("c,ck->k", cells.weights, cells.points)
        origins = segments.origins(lambda refs: self._vectors(refs)[1], revision)
        if carried_over:
            # A new audience may have lodged in a segment, and a pinned one may be unread.
            by_origin = (registry.pinned | self.must_fit)[registry.live] & (
                registry.live != GENERAL
            )
            centres = np.where(by_origin[:, None], origins, segments.centres[registry.live])
            self.map.slot_of_cell[:] = registry.live[nearest_groups(cells.points, centres)]
        new, retired = segments.regroup(
            cells, self.map.slot_of_cell, origins, self.habit, self.age - self.fitted_at, views, now
        )
        for slot, successor in retired:
            registry.retire(slot, successor, now)
        for slot in new if segments.readings.recent_count[GENERAL] else [GENERAL, *new]:
            segments.readings.start(slot, pages[self.map.slot_of_cell[page_cells] == slot])
            segments.readings.found(slot, pages[self.map.slot_of_cell[page_cells] == slot])
        if (
            new
            or retired
            or refitted
            or registry.inherited
            or revision >= self.reviewed_at + _REVIEW_EVERY
        ):
            registry.refresh()
            self.reviewed_at = revision
            self.mark_navigation()
            retired += self.review(new, now)
            self._measure_habit(steps, 0.0 if refitted else tuning.REVISION_FADE)
        self.changed()
        return retired

    def review(self, new: list[int], now: int) -> list[Retirement]:
        """Name the segments, and give a new id to any whose folders have changed."""
        segments, registry = self.segments, self.segments.registry
        self.place_pages()
        survey = segments.survey()
        retired = [
            (slot, registry.issue(now)) for slot in segments.changed_folders(survey, self.age)
        ]
        for slot, successor in retired:
            registry.retire(slot, successor, now)
            self.map.slot_of_cell[self.map.slot_of_cell == slot] = successor
            segments.centres[successor] = segments.centres[slot]
            segments.readings.start(successor, segments.readings.recent[slot])
            segments.readings.found(successor, segments.readings.recent[slot, :0])
        if retired:
            registry.refresh()
            self.place_pages()
            survey = segments.survey()
        if registry.inherited:
            last_call = self.age >= _INHERITING * self._settings.map.warmup
            segments.claim_inherited(survey, new, now, last_call=last_call)
        segments.name(survey)
        return retired

    def place_pages(self) -> None:
        self.changed()
        used = self.topics.nodes.used
        pages = np.flatnonzero(used["kind"] == Kind.PAGE)
        refs = np.zeros(len(pages), PAGE_REF)
        refs["node"], refs["generation"] = pages, used["generation"][pages]
        viewing.place_pages(self.viewer, refs)


def _joined(first: Array, second: Array) -> Array:
    return joined(first.ravel(), second.ravel()).reshape(-1, HISTORY)


def steps_of(histories: Array, count: int, random: np.random.Generator) -> Array:
    """Some histories as they stood at random views, none of them a visitor's first.

    If no one has taken a second step, each visitor's one page stands for both steps.
    """
    depths = np.count_nonzero(histories["node"], axis=1)
    rows, lags = np.nonzero(np.arange(1, HISTORY) < depths[:, None])
    if not len(rows):
        return (
            np.repeat(histories[:count, :1], 2, axis=1).take(
                np.minimum(np.arange(HISTORY), 1), axis=1
            )
            if len(histories)
            else np.zeros((1, HISTORY), PAGE_REF)
        )
    drawn = random.integers(len(rows), size=count)
    padded = np.zeros((len(histories), 2 * HISTORY), f"V{PAGE_REF.itemsize}")
    padded[:, :HISTORY] = histories.view(padded.dtype)
    return np.asarray(padded[rows[drawn, None], lags[drawn, None] + np.arange(HISTORY)]).view(
        PAGE_REF
    )
