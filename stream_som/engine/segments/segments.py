"""Keeps the segments in step with the map: their patches, their ids and their names."""

from collections.abc import Callable

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.state import Stateful
from stream_som.engine import tuning
from stream_som.engine.segments.grouping import (
    GENERAL,
    NEW,
    Cells,
    Grouper,
    InForce,
    Rules,
    likeness,
)
from stream_som.engine.segments.naming import title_of
from stream_som.engine.segments.readings import FOUNDING_VIEWS, Readings, Survey
from stream_som.engine.segments.registry import SLOTS, Registry
from stream_som.engine.topics.learner import TOPICS
from stream_som.engine.topics.nodes import Nodes
from stream_som.engine.topics.novelty import are_new
from stream_som.settings import Settings

Retirement = tuple[int, int]
"""A slot, and its successor's."""

_FRESH_VIEWS = 4000  # since a fit. Until then, its doubt is at its greatest.
_ORIGIN_VIEWS = 48  # of the founding views. So many pin down a vector.
_STILL_READ = 20  # revisions. A page unread for so long has had its day, as news stories do.


class Segments(Stateful):
    saved = ("registry", "readings", "centres", "awake_at")

    def __init__(self, settings: Settings, nodes: Nodes) -> None:
        self._settings, self._nodes = settings, nodes
        self.registry = Registry(settings.segments)
        self.readings = Readings()
        self.centres = np.zeros((SLOTS, TOPICS))
        self.awake_at = np.zeros(SLOTS, np.int64)  # the last log time with a fair share of views

    def survey(self, *, steered: bool = False) -> Survey:
        shown = self.registry.shown if steered else np.arange(SLOTS)
        return Survey(
            self.readings, self._nodes, self.registry.live, shown, self._settings.sections.min_share
        )

    def origins(self, vectors_of: Callable[[Array], Array], revision: int) -> Array:
        """For each live segment, today's vector of its founding pages, while they are read."""
        live, records = self.registry.live, self._nodes.records
        founding = self.readings.founding[live, :_ORIGIN_VIEWS]
        pages = self._nodes.alive(founding)
        # A page that is no longer read still has its place, if its folders or words give it one.
        read = records["placed_at"][pages] >= revision - _STILL_READ
        read |= records["guess_views"][pages] > 2 * tuning.GUESS_VIEWS
        read = (read | (records["learns_as"][pages] != pages)) & (pages > 0)
        vectors = vectors_of(founding.reshape(-1, 1)).reshape(*founding.shape, TOPICS)
        counts = read.sum(axis=1, keepdims=True)
        origins = np.einsum("sv,svk->sk", read, vectors) / np.maximum(counts, 1)
        outlived = 2 * counts <= np.count_nonzero(founding["node"], axis=1, keepdims=True)
        return np.where(outlived, self.centres[live], origins)

    def regroup(
        self,
        cells: Cells,
        slot_of_cell: Array,
        origins: Array,
        habit: float,
        since_fit: int,
        views: int,
        now: int,
    ) -> tuple[list[int], list[Retirement]]:
        """Change `slot_of_cell`. Returns the slots that are new, and those that are retired."""
        registry, settings, live = self.registry, self._settings.segments, self.registry.live
        # A young model has few segments, so that it mostly splits them later and retires few.
        sure_of = int(np.sqrt(views / tuning.VIEWS_PER_SQUARED_SEGMENT))
        sure_of = max(sure_of, tuning.FIRST_SEGMENTS, len(registry.inherited) + 1)
        apart = float(np.interp(habit, (0, 1), tuning.APART)) + habit * tuning.APART_VIEWS / max(
            since_fit, _FRESH_VIEWS
        )
        grouper = Grouper(
            cells, Rules(min(settings.max, len(cells.points)), sure_of, settings.min_share, apart)
        )
        shares = np.bincount(slot_of_cell, cells.weights, SLOTS)
        self.awake_at[(shares >= tuning.LENIENCY * settings.min_share) | (self.awake_at == 0)] = now
        awake = np.maximum(self.awake_at, registry.born) >= now - tuning.MEMORY_DAYS * 86_400
        place = np.zeros(SLOTS, np.int64)
        place[live] = np.arange(len(live))
        groups, centres, continues = grouper.regroup(
            InForce(place[slot_of_cell], origins, registry.pinned[live], awake[live])
        )
        slots = np.array([registry.issue(now) if own == NEW else live[own] for own in continues])
        gone = np.setdiff1d(live, slots)
        alike = likeness(self.centres[gone], centres, grouper.mean)
        successors = np.where(
            alike.max(axis=1) >= tuning.SUCCESSOR,
            registry.shown[slots[alike.argmax(axis=1)]],
            GENERAL,
        )
        self.centres[slots] = centres
        slot_of_cell[:] = slots[groups]
        return slots[continues == NEW].tolist(), list(
            zip(gone.tolist(), successors.tolist(), strict=True)
        )

    def changed_folders(self, survey: Survey, age: int) -> list[int]:
        """The slots that now read mostly in folders which they hardly read at their birth.

        The topics cannot show this when the same people slowly turn from one folder to another.
        """
        changed, records = [], self._nodes.records
        folder_of = np.zeros(len(self._nodes.used), np.int64)
        folder_of[survey.pages] = survey.folders
        large = np.isin(np.arange(len(folder_of)), survey.folders)
        # A new audience may lodge in a segment until the topics are fitted again.
        established = ~are_new(self._nodes, survey.folders, age)
        for slot in self.registry.live[1:]:
            pages = self._nodes.alive(self.readings.founding[slot])
            own = established & (survey.slots == slot) & (records["slot"][survey.pages] == slot)
            if (
                self.registry.pinned[slot]
                or 2 * np.count_nonzero(pages) < FOUNDING_VIEWS
                or not own.any()
            ):
                continue
            then = np.bincount(records["folders"][pages[pages > 0]].ravel(), minlength=len(large))
            then = np.where(np.arange(len(large)) > 0, then / np.count_nonzero(pages), 1.0)
            now = np.bincount(survey.folders[own], survey.weights[own], len(large))
            if np.minimum(now / now.sum(), tuning.NARROWING * then).sum() < tuning.SAME_FOLDERS:
                changed.append(int(slot))
        return changed

    def name(self, survey: Survey) -> None:
        titles, taken = self.registry.titles, set[str]()
        for slot in self.registry.live[1:]:
            titles[slot] = title_of(survey, slot, titles[slot], taken)
            taken.update(list(titles[slot].values())[:1])
        self.registry.refresh()

    def claim_inherited(self, survey: Survey, new: list[int], now: int, *, last_call: bool) -> None:
        """Give `new` segments the inherited ids that they resemble. At last, retire the rest."""
        registry, live = self.registry, self.registry.live[1:]
        entries, registry.inherited = registry.inherited, []
        alike = np.array(
            [
                [_reads_alike(self._reads(survey, slot), e["reads"]) for slot in live]
                for e in entries
            ]
        ).reshape(len(entries), len(live))
        for entry in np.argsort(-alike.max(axis=1, initial=0.0), kind="stable"):
            id_, name = entries[entry]["id"], entries[entry]["name"]
            like = alike[entry].max(initial=0.0) >= tuning.SAME_FOLDERS
            slot = int(live[alike[entry].argmax()]) if like else GENERAL
            if slot in new:
                new.remove(slot)
                registry.ids[slot], registry.heirs[id_] = id_, slot
            elif last_call:
                registry.list_retired(id_, name, slot, now)
            else:
                registry.inherited.append(entries[entry])
        registry.refresh()

    def _reads(self, survey: Survey, slot: int) -> dict[str, float]:
        rows = survey.slots == slot
        shares = survey.sums(survey.parts, rows) / max(survey.weights[rows].sum(), 1e-300)
        read = np.flatnonzero(survey.is_named & (shares > 0))
        return {survey.label(node).lower(): float(shares[node]) for node in read}


def _reads_alike(now: dict[str, float], then: dict[str, float]) -> float:
    """How much of what a catalogue entry lists is read as much by a segment of today."""
    # Release 0.1.0 listed a word as /folder/*word*.
    kept = (
        min(now.get(name.rstrip("*").rpartition("*")[2].lower(), 0.0), share)
        for name, share in then.items()
    )
    return sum(kept) / max(sum(then.values()), 1e-9)
