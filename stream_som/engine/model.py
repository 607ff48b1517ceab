"""Everything that is learned from page views, and its periodic revision."""

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.state import Stateful
from stream_som.engine.segments.audience_map import AudienceMap
from stream_som.engine.segments.registry import GENERAL, Registry
from stream_som.engine.topics.interests import Interests
from stream_som.engine.topics.sections import OTHER, Remap, Sections
from stream_som.engine.topics.timing import Timing
from stream_som.engine.visitors.table import HISTORY
from stream_som.settings import Settings
from stream_som.som.normalizer import HIGH, PRESENT, Normalizer
from stream_som.som.samples import Rows

_REGROUP_EVERY = 16  # revisions, when nothing calls for it sooner
_FAST = 1.3
_SHIFT = 0.06  # the part of the traffic that, by moving between sections, calls for it


class Model(Stateful):
    saved = (
        "sections", "interests", "timing", "normalizer", "registry", "map",
        "grouped_on", "regroup_in",
    )  # fmt: skip

    def __init__(self, settings: Settings) -> None:
        width, self._least = settings.sections.max, settings.segments.min_share / 3
        self.sections = Sections(settings.sections)
        self.interests = Interests(width, settings.profiles.fade)
        self.timing = Timing(width)
        self.normalizer = Normalizer(settings.profiles.normalizer, width)
        self.registry = Registry(settings.segments, width)
        self.map = AudienceMap(settings.map, width)
        self.grouped_on = np.zeros(width)  # the views by section at the last regrouping
        self.regroup_in = 0

    def place(
        self, candidates: Array, views: Array, histories: Array, *, learn: bool
    ) -> tuple[Array, Array, Array]:
        """Each view's section, how many views came before it, and where it puts its visitor."""
        sections, profiles, depths = self._profile(candidates, views, histories, learn=learn)
        importance = views["importance"].copy()
        vectors = self._vectors(self.normalizer(profiles, learn=learn, importance=importance))
        return sections, depths, self.map.place(vectors, importance if learn else None)

    def locate(self, histories: Array) -> Array:
        """Where each history falls on the map."""
        profiles = self.interests.profiles(histories, self.registry.weights)
        return self.map.place(self._vectors(self.normalizer(profiles, learn=False)))

    def found(self, candidates: Array, views: Array, visitors: int) -> tuple[Array, Array]:
        """Build the first model from the warm-up. Returns each view's section, and histories."""
        importance = views["importance"].copy()
        self.sections.views[OTHER] = importance.sum()
        self.sections.revise(1.0, may_drop=False)
        # Themes show which words of a slug tell most, and that changes the views' sections.
        for _ in range(4):
            histories = np.zeros((visitors, HISTORY), np.uint16)
            for learned in (self.interests.pairs, self.interests.fits, self.sections.views):
                learned[:] = 0.0
            self.timing = Timing(len(self.sections.views))
            self._profile(candidates, views, histories, learn=True)
            themes = self._find_themes(self.timing.revise(1.0))
        self.registry.adopt(themes, self.sections)
        self.interests.revise(1.0)
        histories[:] = 0
        sections, profiles, _ = self._profile(candidates, views, histories, learn=False)
        self.normalizer(profiles, learn=True, importance=importance)
        self.map.order(self._vectors(self.normalizer(profiles, learn=False)), importance)
        self.map.relabel(self.registry.live)
        return sections, histories

    def revise(self, fade: float, *, may_drop: bool) -> tuple[Remap | None, list[tuple[int, int]]]:
        """Revise sections and segments. Returns the remap, and retired slots with successors."""
        old_slots, retired = self.registry.slot_of_section.copy(), []
        remap = self.sections.revise(fade, may_drop=may_drop)
        pair_fade = fade**0.5  # pairs are sparser than views, and need a longer memory
        self.interests.revise(pair_fade)
        lately = self.timing.revise(pair_fade)
        if remap:
            self._apply(remap)
            lately = remap.applied(lately)
        self.regroup_in -= 1
        if remap or self.regroup_in <= 0 or self._shifted():
            retired = self.registry.adopt(self._find_themes(lately), self.sections)
            self.grouped_on = self.sections.views.copy()
            # A new section shows whose it is only after some views.
            self.regroup_in = 1 if remap or self._audience_waiting() else _REGROUP_EVERY
        if remap or not np.array_equal(old_slots, self.registry.slot_of_section):
            self.map.remap(remap, old_slots, self.registry.slot_of_section)
        self.map.relabel(self.registry.live)
        return remap, retired

    def _find_themes(self, lately: Array) -> Array:
        present = self.timing.present(lately)
        return self.registry.find_themes(self.sections, self.interests.pairs, present)

    def _audience_waiting(self) -> bool:
        """Whether the sections that belong to no segment may soon deserve one."""
        standing = self.sections.standing
        loose = (self.registry.slot_of_section == GENERAL) & ~self.registry.hubs
        return bool(
            standing[loose & ~self.sections.navigation()].sum() > self._least * standing.sum()
        )

    def _shifted(self) -> bool:
        now, then = self.sections.views, self.grouped_on
        if now.sum() > 1.2 * then.sum():  # a young model has much more to go on
            return True
        now, then = now / now.sum(), then / then.sum()
        # Sections that grow fast may be an audience, lodged in a segment while it was too small.
        growth = (now - then)[now > _FAST * then].sum()
        return bool(growth > self._least / 2 or np.abs(now - then).sum() > 2 * _SHIFT)

    def _apply(self, remap: Remap) -> None:
        self.registry.remap(remap, self.sections.stories())
        self.interests.pairs = remap.applied_to_pairs(self.interests.pairs)
        self.timing.chances = remap.applied_to_pairs(self.timing.chances)
        statistics = self.normalizer.statistics
        present = remap.applied(statistics[:, PRESENT])
        statistics[:, PRESENT] = np.minimum(present, self.normalizer.samples)
        for section, parent, _ in remap.births:
            statistics[section, HIGH] = statistics[parent, HIGH]

    def _profile(
        self, candidates: Array, views: Array, histories: Array, *, learn: bool
    ) -> tuple[Array, Rows, Array]:
        sections = self.sections.choose(candidates, views, self.registry.focus)
        if learn:
            importance = views["importance"].copy()
            for counts in (self.sections.views, self.timing.views):
                np.add.at(counts, sections, importance)
        weights = self.registry.weights
        return sections, *self.interests.record(histories, views, sections, weights, learn=learn)

    def _vectors(self, profiles: Rows) -> Rows:
        return self.map.vectors(profiles, self.registry.slot_of_section)
