"""Segments' ids, which are never reused, and the owner's steering of them."""

from collections.abc import Iterable, Mapping
from typing import Any, NotRequired, TypedDict

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.lanes import WIDTH
from stream_som._native.state import (
    Stateful,
    Time,
    require,
    require_range,
    require_times,
    require_type,
)
from stream_som.engine.segments.grouping import GENERAL
from stream_som.settings.model import Segments

SLOTS = 62
"""A live segment has a slot, which indexes arrays. A slot is reused, and an id never is.

There are enough for every segment to be replaced at once, and each has a bit in a 64-bit mask.
"""

MAX_RETIRED = 1000
_FREE = -1


class _Retired(TypedDict):
    id: int
    name: str
    successor: int
    time: NotRequired[Time]  # release 0.1.0 kept none
    sections: NotRequired[list[str]]


class _Inherited(TypedDict):
    id: int
    name: str
    reads: dict[str, float]  # the share of each section or page


class Registry(Stateful):
    saved = ("ids", "born", "titles", "heirs", "retired", "labelled", "inherited")
    resizable = ("heirs",)

    def __init__(self, settings: Segments) -> None:
        self._settings = settings
        self.ids = np.full(SLOTS, _FREE)
        self.ids[GENERAL] = GENERAL
        self.born = np.zeros(SLOTS, np.int64)  # in log time
        self.titles: list[dict[str, str]] = [{} for _ in range(SLOTS)]  # section: how it is shown
        self.heirs = np.zeros(1, np.int64)  # for every id issued, the slot that stands for it now
        self.retired: list[dict[str, Any]] = []
        self.labelled: dict[str, int] = {}  # the id that each key of `segments.labels` names
        self.inherited: list[dict[str, Any]] = []  # another model's segments, not yet matched
        self.refresh()

    def check(self) -> None:
        require(self.ids[GENERAL] == GENERAL, "general is missing")
        require(np.count_nonzero(self.ids != _FREE) <= WIDTH, "there are too many segments")
        require_range(self.ids, _FREE, len(self.heirs), "a segment's id")
        require_range(self.heirs, 0, SLOTS, "an heir")
        require(self.ids[self.heirs] != _FREE, "an heir is not live")
        require(len(self.titles) == SLOTS, "titles has the wrong size")
        require_times(self.born, "a segment's birth")
        require_type(self.titles, list[dict[str, str]], "titles")
        require_type(self.labelled, dict[str, int], "labelled")
        require_type(self.retired, list[_Retired], "retired")
        require_type(self.inherited, list[_Inherited], "inherited")
        require_range([entry["id"] for entry in self.inherited], 0, len(self.heirs), "an old id")
        self.refresh()

    def refresh(self) -> None:
        """Work out `live`, `shown`, `pinned` and `names`, after ids or titles have changed."""
        slots, settings = np.flatnonzero(self.ids != _FREE), self._settings
        self.live: Array = slots[np.argsort(self.ids[slots])]
        self.shown = np.arange(SLOTS)  # the slot that each is published as
        for group in map(self._slots_of, settings.merge):
            self.shown[np.isin(self.shown, self.shown[group])] = self.shown[group[:1] or GENERAL]
        self.shown[self._slots_of(settings.hide)] = GENERAL
        self.shown = self.shown[self.shown]
        # Under a new id, a hidden or merged audience would show again.
        steered = [*settings.pin, *settings.hide, *(id_ for ids in settings.merge for id_ in ids)]
        self.pinned = np.isin(np.arange(SLOTS), self._slots_of(steered))
        self._bind_labels()
        self.names = {int(self.ids[s]): self.name(s) for s in self.live if self.shown[s] == s}

    def _slots_of(self, ids: Iterable[int]) -> list[int]:
        """An id that has been retired means its successor."""
        slots = (int(self.heirs[id_]) for id_ in ids if id_ < len(self.heirs))
        return [slot for slot in slots if slot != GENERAL]

    def _bind_labels(self) -> None:
        """A label goes to the oldest segment with its key in the name, and stays with that one."""
        labels, ids = self._settings.labels, self.ids[self.live].tolist()
        bound = {key: id_ for key, id_ in self.labelled.items() if key in labels and id_ in ids}
        bound |= {key: int(key) for key in labels if key in map(str, ids)}
        for slot, id_ in zip(self.live, ids, strict=True):
            for key in (key for pair in self.titles[slot].items() for key in pair if key in labels):
                if labels[key] not in map(labels.get, bound) and id_ not in bound.values():
                    bound[key] = id_
        self.labelled = bound

    def name(self, slot: int) -> str:
        id_ = int(self.ids[slot])
        keys = sorted((k for k, own in self.labelled.items() if own == id_), key=str(id_).__ne__)
        unnamed = "general" if slot == GENERAL else f"segment {id_}"
        shown = " + ".join(self.titles[slot].values())
        return self._settings.labels[keys[0]] if keys else shown or unnamed

    def issue(self, now: int, inherited_id: int | None = None) -> int:
        """The slot of a new segment."""
        slot = int(np.argmin(self.ids))
        if inherited_id is None:
            self.heirs = np.append(self.heirs, slot)
        id_ = len(self.heirs) - 1 if inherited_id is None else inherited_id
        self.ids[slot], self.heirs[id_], self.born[slot], self.titles[slot] = id_, slot, now, {}
        return slot

    def retire(self, slot: int, successor: int, now: int) -> None:
        self.list_retired(int(self.ids[slot]), self.name(slot), successor, now)
        self.retired[-1]["sections"] = list(self.titles[slot])  # in case they are excluded later
        self.heirs[self.heirs == slot] = successor
        self.ids[slot], self.titles[slot] = _FREE, {}

    def list_retired(self, id_: int, name: str, successor: int, now: int) -> None:
        self.heirs[id_] = successor
        entry = {"id": id_, "name": name, "successor": int(self.ids[successor]), "time": now}
        self.retired = [*self.retired, entry][-MAX_RETIRED:]

    def steered_away(self) -> list[dict[str, Any]]:
        """Merged and hidden segments, which to a reader are retired."""
        return [
            {
                "id": int(self.ids[slot]),
                "name": self.name(slot) if self.shown[slot] != GENERAL else "hidden",
                "successor": int(self.ids[self.shown[slot]]),
            }
            for slot in self.live
            if self.shown[slot] != slot
        ]

    def inherit(self, entries: Iterable[Mapping[str, Any]]) -> None:
        """Take note of another model's catalogue. No id in it is issued for anything else."""
        entries = list(entries)
        known = {*self.ids.tolist(), *(entry["id"] for entry in self.retired + self.inherited)}
        missing = max((entry["id"] for entry in entries), default=0) + 1 - len(self.heirs)
        self.heirs = np.append(self.heirs, np.full(max(missing, 0), GENERAL))
        for entry in entries:
            if entry.get("status", "live") == "live" and entry["id"] not in known:
                shares = {top["name"]: top["share"] for top in entry.get("top_sections", ())}
                shares |= {top["page"]: top["share"] for top in entry.get("top_pages", ())}
                self.inherited.append({"id": entry["id"], "name": entry["name"], "reads": shares})
