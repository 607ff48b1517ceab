"""Which groups of pages are sections, as the traffic changes."""

import functools
import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_som._native.arrays import Array
from stream_som._native.column import Texts
from stream_som._native.state import Stateful
from stream_som._native.tally import Tally
from stream_som.engine.topics.trails import (
    CANDIDATES,
    WORD_BREAKS,
    choose_sections,
    count_trails,
    name_buffer,
)
from stream_som.settings.model import Sections as SectionSettings
from stream_som.traffic.pages import KEY_MARK, NAMED_MARK
from stream_som.traffic.patterns import path_regex

OTHER = 0
"""The section of every page that has no better one."""

_NEARLY_ALL = 0.9  # a part with this much of its parent adds nothing to it
_FLAT = 2  # times `split_share`. A lesser folder is a topic, and its stories come and go.
_QUIET_REVISIONS = 6
_SURGE, _SURGE_VIEWS = 2, 20  # twice the least share, in one revision, need not wait for more
_WORD_BREAKS = re.compile(f"[{re.escape(WORD_BREAKS)}]+")
_STOP_WORDS = "the and for with how why what when your you from that this are can not our all its"
_NO_TOPIC = {f"*{word}*" for word in _STOP_WORDS.split()}


def _is_story(trail: str) -> bool:
    """Whether this is a single article, going by a name of three words or more."""
    _, slash, last = trail.rpartition("/")
    return bool(slash) and not trail.startswith(NAMED_MARK) and len(_WORD_BREAKS.split(last)) > 2


class _Kinds(NamedTuple):
    navigation: Array
    stories: Array
    words: Array


@functools.lru_cache(8)
def _kinds_of(trails: tuple[str, ...], navigation: str) -> _Kinds:
    paths = pl.Series(trails).str.replace(rf"^{NAMED_MARK}.*|^[^/]*", "")
    passing = (paths.str.contains(navigation) | (paths == "/")).to_numpy(writable=True)
    passing[OTHER] = True
    words = [trail.endswith("*") for trail in trails]
    return _Kinds(passing, np.array([*map(_is_story, trails)]), np.array(words))


class Remap(NamedTuple):
    """One revision of the sections. Deaths come first, so a birth may reuse a number."""

    moves: Array  # where each section's past goes: itself, unless it has died
    births: list[tuple[int, int, float]]  # section, parent, and its part of the parent's views

    @property
    def dead(self) -> Array:
        return np.flatnonzero(self.moves != np.arange(len(self.moves)))

    def applied(self, amounts: Array) -> Array:
        """Amounts by section, along the first axis, as they are shared out afterwards."""
        result = np.zeros_like(amounts)
        np.add.at(result, self.moves, amounts)
        for section, parent, part in self.births:
            result[section] = result[parent] * part
            result[parent] *= 1 - part
        return result

    def applied_to_pairs(self, pairs: Array) -> Array:
        """Only deaths count: sections born together would seem to share their parent's readers."""
        deaths = self._replace(births=[])
        return deaths.applied(deaths.applied(pairs).T).T.copy()


class Sections(Stateful):
    saved = ("tally", "entry_of", "trails", "total", "views", "carried", "before", "quiet")

    def __init__(self, settings: SectionSettings) -> None:
        self._settings = settings
        self._navigation = path_regex(settings.navigation, "sections.navigation")
        self.tally = Tally()
        self.entry_of = np.full(settings.max, -1)  # in the tally, whose pin points back
        self.trails = [""] * settings.max  # `host/path` of each section
        self.views = np.zeros(settings.max)  # fading, like the tally
        self.total = 0.0  # their sum at the last revision
        self.carried = np.zeros(len(self.tally.entries))  # their weights after the last revision
        self.before = np.zeros(settings.max)  # the part of a section's weight from before its birth
        self.quiet = np.zeros(settings.max, np.int64)

    @property
    def in_use(self) -> Array:
        return np.asarray((self.entry_of >= 0) | (np.arange(len(self.entry_of)) == OTHER))

    @property
    def names(self) -> list[str]:
        """Names show the host only when there are several."""
        paths = [trail for trail in self.trails if trail and not trail.startswith(NAMED_MARK)]
        hosts = {trail.partition("/")[0] for trail in paths}
        host = hosts.pop() if len(hosts) == 1 else ""
        names = [
            trail.removeprefix(host).removeprefix(NAMED_MARK) or trail for trail in self.trails
        ]
        return [
            "(other)",
            *(name[:1] + name[1:].replace(f"/{KEY_MARK}", KEY_MARK) for name in names[1:]),
        ]

    def folders(self) -> list[list[str]]:
        """For each section, the names of the folders that hold it, from the top down to its own."""
        return [
            [name]
            if trail.startswith(NAMED_MARK)
            else [name[: end.start()] for end in re.finditer(r"(?<=.)/|$", name)]
            for name, trail in zip(self.names, self.trails, strict=True)
        ]

    def navigation(self) -> Array:
        """Which sections say nothing of a visitor's interests, going by their names."""
        return self._kinds.navigation

    def stories(self) -> Array:
        return self._kinds.stories

    def coverage(self) -> Array:
        """The part of the views that each section could have held, which it did hold."""
        could = np.maximum(self.carried[self.entry_of] * (self.entry_of >= 0) - self.before, 0.0)
        return np.asarray(np.minimum((self.views + 1) / (could + 1), 1.0))

    @property
    def _kinds(self) -> _Kinds:
        return _kinds_of(tuple(self.trails), self._navigation)

    @property
    def say(self) -> Array:
        """How much a view counts in the segments: little, for a word that mostly gives way."""
        return np.where(self._kinds.words, self.coverage(), 1.0)

    @property
    def standing(self) -> Array:
        """Each section's size, as the segments see it."""
        # A new word's earlier views went to other words, and count as far as later ones confirm.
        earlier = self._kinds.words * np.minimum(self.before, self.views)
        return np.asarray((self.views + earlier) * self.say)

    def candidates(self, pages: Texts, views: Array, *, learn: bool) -> Array:
        keys = np.zeros((len(views), CANDIDATES), np.int64)
        names = self.tally.names if learn else self.tally.names[:0]
        count_trails(self.tally.entries, names, pages, views, name_buffer(), keys)
        return keys

    def choose(self, candidates: Array, views: Array, focus: Array) -> Array:
        sections = np.empty(len(candidates), np.int64)
        choose_sections(self.tally.entries, candidates, views, focus, sections)
        return sections

    def revise(self, fade: float, *, may_drop: bool) -> Remap | None:
        """Add and drop sections, fade the counts, and return the changes, if any."""
        entries = self.tally.entries
        added, self.total = self.views.sum() - self.total, float(self.views.sum())
        live = np.flatnonzero(self.entry_of >= 0)
        fresh, least = entries["weight"] - self.carried, added * self._settings.min_share
        unread = fresh[self.entry_of[live]] < least / 10
        self.quiet[live] = (self.quiet[live] + 1) * unread
        remap = Remap(np.arange(len(self.entry_of)), [])
        for section in live[self.quiet[live] >= _QUIET_REVISIONS] if may_drop else ():
            if not self.trails[section].startswith(NAMED_MARK):
                self._drop(section, remap)
        worthy = self._worthy(rising=fresh >= max(_SURGE * least, _SURGE_VIEWS))
        self._add(self._without_idle_words(worthy, fresh, least / 2), remap, may_drop=may_drop)
        entries["weight"] *= fade
        self.total *= fade
        self.carried = entries["weight"].copy()
        self.before *= fade
        self.views = remap.applied(self.views) * fade
        for section, _, _ in remap.births:
            self.before[section] = max(
                self.carried[self.entry_of[section]] - self.views[section], 0.0
            )
        return remap if remap.births or len(remap.dead) else None

    def _worthy(self, rising: Array) -> list[int]:
        """Entries of the tally that deserve to be sections and are not yet, heaviest first."""
        entries, shared = self.tally.entries, self.tally.shared()
        least, split = (
            self.total * s for s in (self._settings.min_share, self._settings.split_share)
        )
        heavy = entries["weight"][shared] >= least
        shared = shared[rising[shared] | heavy | (entries["group"][shared] == 0)]
        columns = (entries[name][shared].tolist() for name in ("key", "group", "weight", "pin"))
        rows = list(zip(*columns, strict=True))
        weights = {key: weight for key, _, weight, _ in rows}
        roots = {key for key, group, _, _ in rows if not group}
        in_parts: defaultdict[int, float] = defaultdict(float)
        parts, words = [], []
        for entry, (_, group, weight, pinned) in zip(shared.tolist(), rows, strict=True):
            name = self.tally.name(entry)
            last, whole = name.rpartition("/")[2], weights.get(group, self.total)
            if last.startswith("*"):
                flat = group in roots or whole >= _FLAT * split
                if flat and not pinned and last not in _NO_TOPIC and weight < 0.6 * whole:
                    words.append((weight, name, entry, group))
                continue
            if name.startswith(NAMED_MARK) or last.startswith(KEY_MARK):
                wanted = True
            elif not group:  # a host, which needs a section only if it is one of several
                wanted = bool(name) and least <= weight < _NEARLY_ALL * self.total
            else:
                wanted = group in roots or (
                    weight < _NEARLY_ALL * whole
                    and whole >= (_FLAT * split if _is_story(name) else split)
                )
            in_parts[group] += weight * (wanted or pinned > 0 or weight >= _NEARLY_ALL * whole)
            if wanted and not pinned:
                parts.append((weight, name, entry, group))
        # Words serve where much of the traffic falls in no part, as on a flat blog.
        words = [word for word in words if weights.get(word[3], 0.0) - in_parts[word[3]] >= split]
        return [entry for _, _, entry, _ in sorted(parts + words, key=lambda c: (-c[0], c[1]))]

    def _without_idle_words(self, worthy: list[int], fresh: Array, least: float) -> list[int]:
        """A word needs views beyond those of the pages that are, or are becoming, sections."""
        names = {entry: self.tally.name(entry) for entry in worthy}
        taken: defaultdict[str, float] = defaultdict(float)
        for entry, name in names.items():
            folder, _, slug = name.rpartition("/")
            for word in dict.fromkeys(_WORD_BREAKS.split(slug)):
                taken[f"{folder}/*{word}*"] += fresh[entry]
        return [
            entry
            for entry, name in names.items()
            if not name.endswith("*") or fresh[entry] - taken[name] >= least
        ]

    def _add(self, worthy: list[int], remap: Remap, *, may_drop: bool) -> None:
        weights = self.tally.entries["weight"]
        added = []
        for entry in worthy:
            free = np.flatnonzero(~self.in_use)
            if not len(free):  # a newcomer must be clearly heavier than the lightest
                free = 1 + np.argmin(weights[self.entry_of[1:]], keepdims=True)
                if not may_drop or weights[entry] < 2 * weights[self.entry_of[free[0]]]:
                    break
                self._drop(int(free[0]), remap)
            section = int(free[0])
            self.entry_of[section], self.trails[section] = entry, self.tally.name(entry)
            self.tally.entries["pin"][entry], self.quiet[section] = section, 0
            added.append(section)
        for section in added:
            parent = self._parent(section)
            left = max(remap.applied(self.views)[parent], 1e-9)
            remap.births.append(
                (section, parent, min(weights[self.entry_of[section]] / left, 0.95))
            )

    def _drop(self, section: int, remap: Remap) -> None:
        remap.moves[remap.moves == section] = self._parent(section)
        self.tally.entries["pin"][self.entry_of[section]] = 0
        self.entry_of[section], self.trails[section] = -1, ""

    def _parent(self, section: int) -> int:
        trail = self.trails[section]
        while "/" in trail and not trail.startswith(NAMED_MARK):
            trail = trail.rpartition("/")[0]
            if trail and trail in self.trails:
                return self.trails.index(trail)
        return OTHER
