"""Gives themes ids that keep their meaning, and names."""

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.state import Stateful
from stream_som.engine.segments.themes import NO_THEME, Readers, focus, regroup
from stream_som.engine.segments.titles import Titles
from stream_som.engine.topics.sections import Remap, Sections
from stream_som.engine.topics.timing import Present
from stream_som.settings.model import Segments as SegmentSettings

SLOTS = 62
"""A live segment has a slot, which indexes arrays. A slot is reused, and an id never is.

There are enough for every segment to be replaced at once, and each has a bit in a 64-bit mask.
"""

GENERAL = 0
"""The slot and id of the visitors who have shown no interest yet."""

MAX_RETIRED = 1000

_NAVIGATION_WEIGHT = 0.1
_SAME_MEANING = 0.7
_STORY_WEIGHT = 0.05  # in a segment's meaning, which outlasts the day's articles


def _lasting(sections: Sections) -> Array:
    return np.asarray(sections.standing * np.where(sections.stories(), _STORY_WEIGHT, 1.0))


def _founding_sizes(sections: Sections, lately: Array, topical: Array) -> Array:
    """What each section adds to a new theme's size. Articles count where little else is."""
    standing, lasting = sections.standing, _lasting(sections)
    lasting *= standing[topical].sum() / (lasting[topical].sum() + 1e-9)
    still_read = 1.5 * lately * sections.views.sum() / lately.sum()  # half again allows for chance
    return np.asarray(np.minimum.reduce([standing, lasting, still_read]))


class Registry(Stateful):
    saved = ("slot_of_section", "hubs", "focus", "ids", "origins", "titles", "heirs", "retired")
    resizable = ("heirs",)

    def __init__(self, settings: SegmentSettings, sections: int) -> None:
        self._settings = settings
        self.slot_of_section = np.zeros(sections, np.int64)
        self.hubs = np.zeros(sections, bool)  # sections that every audience passes through
        self.focus = np.zeros(sections)  # ranks the words of a slug
        self.ids = np.full(SLOTS, -1)
        self.ids[GENERAL] = GENERAL
        self.origins = np.zeros((sections, SLOTS))  # each segment's sections when it began
        self.titles: list[list[str]] = [[] for _ in range(SLOTS)]
        self.heirs = np.zeros(1, np.int64)  # for every id issued, the slot that stands for it now
        self.retired: list[dict[str, int | str]] = []

    @property
    def live(self) -> Array:
        """The slots in use, in order of id."""
        slots = np.flatnonzero(self.ids >= 0)
        return np.asarray(slots[np.argsort(self.ids[slots])])

    @property
    def weights(self) -> Array:
        """How much a view of each section counts in a profile."""
        return np.where(self.slot_of_section == GENERAL, _NAVIGATION_WEIGHT, 1.0)

    def name(self, slot: int) -> str:
        labels, title = self._settings.labels, self.titles[slot]
        own = [labels[key] for key in (str(self.ids[slot]), *title) if key in labels]
        return own[0] if own else " + ".join(title) or "general"

    def names(self) -> dict[int, str]:
        return {int(self.ids[slot]): self.name(slot) for slot in self.live}

    def remap(self, remap: Remap, stories: Array) -> None:
        died = remap.dead
        self.origins[died] = 0.0  # what has died is no part of any meaning now
        lasting = [birth for birth in remap.births if not stories[birth[0]]]
        self.origins = remap._replace(births=lasting).applied(self.origins)
        self.slot_of_section[died], self.hubs[died] = GENERAL, False
        for section, parent, _ in remap.births:
            self.slot_of_section[section] = self.slot_of_section[parent]

    def find_themes(self, sections: Sections, pairs: Array, present: Present) -> Array:
        """The theme of each section, starting from the segments in force."""
        themes = np.where(self.slot_of_section == GENERAL, NO_THEME, self.slot_of_section)
        views, ordered_pairs = sections.views, pairs
        pairs = (pairs + pairs.T) / 2
        known = (themes != NO_THEME) | pairs.any(axis=1)  # a newborn has shown no reader yet
        topical = sections.in_use & ~sections.navigation() & (views > 0) & known
        standing, say = sections.standing, sections.say
        active = _founding_sizes(sections, present.views, topical)
        most, min_share = self._settings.max - 1, self._settings.min_share
        for _ in range(2):
            chosen = topical & ~self.hubs
            themes[~chosen] = NO_THEME
            within = pairs[np.ix_(chosen, chosen)] * np.outer(say[chosen], say[chosen])
            overall = Readers(within, standing[chosen])
            now = Readers(within * present.weights[np.ix_(chosen, chosen)], active[chosen])
            themes[chosen] = regroup(overall, now, themes[chosen], most, min_share)
            measured = np.zeros(len(views))
            # Loose sections count as one more theme, or a new audience's words would tell nothing.
            grouped = np.where(chosen & (themes == NO_THEME), themes.max() + 1, themes)
            measured[topical] = focus(pairs[np.ix_(topical, topical)], grouped[topical])
            self._rank_words(measured, pairs.sum(axis=1) * topical, sections.coverage())
            before, self.hubs = self.hubs, self._find_hubs(views, ordered_pairs, measured, topical)
            if np.array_equal(before, self.hubs):
                break
        return themes

    def _rank_words(self, measured: Array, evidence: Array, coverage: Array) -> None:
        """A word with few views ranks in the middle: above filler, and below a proven topic."""
        # Filler that stands in for one audience's missing words seems telling, on those views.
        proven = measured * coverage * evidence
        self.focus = (proven + 10 * proven.sum() / (evidence.sum() + 1) / 2) / (evidence + 10)

    def _find_hubs(self, views: Array, pairs: Array, measured: Array, topical: Array) -> Array:
        """Busy sections that are navigation in effect, whatever their names."""
        share = views / max(views.sum(), 1e-9)
        telling = measured / -np.log(np.clip(share, 1e-9, 0.99))
        usual = (telling * share)[topical].sum() / max(share[topical].sum(), 1e-9)
        slack = np.where(self.hubs, 1.5, 1.0)
        everyones = (share * slack >= 0.03) & (telling < 0.2 * slack * usual)
        # At a front door, visitors arrive and go on, far more often than they stay or come back.
        staying = np.diag(pairs)
        onward, back = pairs.sum(axis=0) - staying, pairs.sum(axis=1) - staying
        door = (share * slack >= 0.05) & (
            onward * slack > np.maximum(1.8 * back, 1.5 * staying) + 10
        )
        return np.asarray(topical & (everyones | door))

    def adopt(self, themes: Array, sections: Sections) -> list[tuple[int, int]]:
        """Make these themes the segments. Returns each retired slot, with its successor's."""
        count = themes.max() + 1
        inside = themes[:, None] == np.arange(count)
        now = inside * _lasting(sections)[:, None]
        now /= np.maximum(now.sum(axis=0), 1e-12)
        kept = np.einsum("st,sk->kt", inside, self.origins)
        likeness = np.einsum("st,sk->kt", np.sqrt(now), np.sqrt(self.origins))
        slots = np.full(count + 1, GENERAL)  # the last is that of NO_THEME
        leaving = []
        # A segment may narrow, but what is left of it must still look as it did at the start.
        for slot in sorted(self.live[1:], key=lambda slot: -likeness[slot].max(initial=0.0)):
            theme = int(np.argmax(kept[slot])) if kept[slot].any() else self._nearest(slot, themes)
            if 2 * kept[slot].max(initial=0.0) < kept[slot].sum():
                theme = NO_THEME  # scattered: no one theme stands for most of its visitors
            alike = theme != NO_THEME and kept[slot, theme] >= 0.2
            alike = alike and likeness[slot, theme] >= _SAME_MEANING * kept[slot, theme] ** 0.5
            if alike and slots[theme] == GENERAL:
                slots[theme] = slot
            else:
                leaving.append((int(slot), theme, int(self.ids[slot]), self.name(slot)))
        sizes = (inside * sections.standing[:, None]).sum(axis=0)
        for theme in np.argsort(-sizes, kind="stable"):
            if slots[theme] == GENERAL:
                slots[theme] = self._issue(now[:, theme])
        for slot, theme, old_id, name in leaving:
            self.ids[slot] = -1
            self.heirs[self.heirs == slot] = slots[theme]
            self.retired.append(
                {"id": old_id, "name": name, "successor": int(self.ids[slots[theme]])}
            )
        del self.retired[:-MAX_RETIRED]
        self.slot_of_section = slots[themes]
        titles = Titles(sections)
        for slot in self.live[1:]:
            members = np.flatnonzero(self.slot_of_section == slot)
            self.titles[slot] = titles.of(members, self.titles[slot])
        return [(slot, int(slots[theme])) for slot, theme, _, _ in leaving]

    def _nearest(self, slot: int, themes: Array) -> int:
        own = themes[self.slot_of_section == slot]
        return int(own[0]) if len(own) else NO_THEME

    def skip_ids(self, highest: int) -> None:
        """Issue only ids above this one from now on."""
        missing = max(highest + 1 - len(self.heirs), 0)
        self.heirs = np.append(self.heirs, np.full(missing, GENERAL))

    def _issue(self, origin: Array) -> int:
        slot = int(np.argmin(self.ids))
        self.ids[slot], self.origins[:, slot], self.titles[slot] = len(self.heirs), origin, []
        self.heirs = np.append(self.heirs, slot)
        return slot
