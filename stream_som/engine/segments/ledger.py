"""Keeps each visitor's assignment, and the counts behind the catalogue."""

from typing import Any, NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts
from stream_som._native.jit import inlined, kernel
from stream_som._native.scan import digest, widened
from stream_som._native.state import Stateful
from stream_som._native.tally import Tally, count, store_name
from stream_som.engine.segments.registry import SLOTS, Registry
from stream_som.engine.topics.sections import Remap
from stream_som.settings import MAX_GOALS

UNASSIGNED = SLOTS
"""The row that is credited with the goals of visitors who had no segment yet."""

ACCOUNT = np.dtype(
    [
        ("visitors", "i8"),  # now
        ("ever", "i8"),
        ("views", "i8"),
        ("switches", "i8"),  # visitors who came from another segment
        ("visitor_days", "i8"),
        ("since", "i8"),  # the time of its first view
        ("conversions", "i8", MAX_GOALS),
        ("converted", "i8", MAX_GOALS),  # visitors, each for their first conversion
    ]
)

ASSIGNMENT = np.dtype(
    [
        ("distance", "f8"),
        ("visitor", "i8"),
        ("time", "u4"),
        ("views", "u4"),
        ("segment", "i4"),
        ("cell", "i4"),
    ]
)


class _Books(NamedTuple):
    accounts: Array
    section_views: Array
    hits: Array
    sites: Array
    site_names: Array
    slot_of_cell: Array
    ids: Array
    heirs: Array


class Ledger(Stateful):
    saved = ("accounts", "section_views", "hits", "sites", "known_views")

    def __init__(self, sections: int, cells: int) -> None:
        self.accounts = np.zeros(SLOTS + 1, ACCOUNT)
        self.section_views = np.zeros((sections, SLOTS))
        self.hits = np.zeros(cells)  # fading
        self.sites = Tally(1 << 12)  # referring sites, grouped by segment id
        self.known_views = 0  # views whose visitor already had an assignment

    def assign(
        self,
        records: Array,
        passed: Array,
        sections: Array,
        matches: Array,
        sites: Texts,
        slot_of_cell: Array,
        registry: Registry,
    ) -> Array:
        """Book views and goals in order, and return the assignments that changed."""
        # fmt: off
        books = _Books(self.accounts, self.section_views, self.hits, self.sites.entries,
                       self.sites.names, slot_of_cell, registry.ids, registry.heirs)
        # fmt: on
        out = np.empty(len(matches), ASSIGNMENT)
        changed, known = _assign(records, passed, sections, matches, sites, books, out)
        self.known_views += known
        return out[:changed]

    def forget(self, held: Array, registry: Registry) -> None:
        """`held` is the `segment` of each record that goes."""
        ids = held[held > 0] - 1
        self.accounts["visitors"] -= np.bincount(registry.heirs[ids], minlength=SLOTS + 1)

    def retire(self, slot: int, successor: int, records: Array) -> None:
        """The segment's visitors count as its successor's until their next view."""
        self.accounts["visitors"][successor] += self.accounts["visitors"][slot]
        self.accounts[slot] = 0
        self.section_views[:, slot] = 0.0
        for mask in ("held_ever", "held_today"):
            records[mask] &= ~(1 << slot)

    def remap(self, remap: Remap) -> None:
        self.section_views = remap.applied(self.section_views)

    def renumber_goals(self, old: list[str], new: list[str], records: Array) -> None:
        """Counts follow a goal's name to its new place in the settings."""
        accounts, reached = self.accounts.copy(), records["goals"].copy()
        self.accounts["conversions"] = self.accounts["converted"] = records["goals"] = 0
        for place, name in enumerate(new):
            if name in old:
                for kind in ("conversions", "converted"):
                    self.accounts[kind][:, place] = accounts[kind][:, old.index(name)]
                records["goals"] |= (reached >> old.index(name) & 1) << place

    def credit_unassigned(self, passed: Array) -> None:
        goals = np.unpackbits(passed["goals"][:, None], axis=1, bitorder="little")
        self.accounts["conversions"][UNASSIGNED] += goals.sum(axis=0, dtype=np.int64)


@inlined
def _credit(account: Any, goals: int, first_time: int) -> None:
    for goal in range(MAX_GOALS):
        account.conversions[goal] += goals >> goal & 1
        account.converted[goal] += first_time >> goal & 1


@inlined
def _count_reach(account: Any, record: Any, slot: int, time: int) -> None:
    day = time // 86_400
    if day != record.day:
        record.day, record.held_today = day, 0
    account.since = account.since or time
    account.ever += 1 - (record.held_ever >> slot & 1)
    account.visitor_days += 1 - (record.held_today >> slot & 1)
    record.held_ever |= 1 << slot
    record.held_today |= 1 << slot


@kernel
def _assign(
    records: Array,
    passed: Array,
    sections: Array,
    matches: Array,
    sites: Texts,
    books: _Books,
    out: Array,
) -> tuple[int, int]:
    view = changed = known = 0
    for event in passed:
        if event.visitor < 0:
            _credit(books.accounts[UNASSIGNED], event.goals, 0)
            continue
        record = records[event.visitor]
        held = books.heirs[record.segment - 1] if record.segment else UNASSIGNED
        if event.goals:
            counted = record.held_ever >> held & 1  # among the segment's visitors
            first_time = widened(event.goals & ~record.goals) * counted
            _credit(books.accounts[held], event.goals, first_time)
            record.goals |= first_time
        if not event.is_view:
            continue
        cell = matches[view].cell
        slot = books.slot_of_cell[cell]
        account, segment = books.accounts[slot], books.ids[slot]
        if cell != record.cell or segment + 1 != record.segment:
            row = out[changed]
            row.visitor, row.time, row.views = event.visitor, event.time, event.views
            row.cell, row.segment, row.distance = cell, segment, matches[view].distance
            record.cell, record.segment = cell, segment + 1
            changed += 1
        record.distance = matches[view].distance
        known += held != UNASSIGNED
        books.accounts[held].visitors -= held != UNASSIGNED
        account.visitors += 1
        account.switches += held != UNASSIGNED and held != slot
        account.views += 1
        books.section_views[sections[view], slot] += 1.0
        books.hits[cell] += 1.0
        _count_reach(account, record, slot, widened(event.time))
        if event.arrives and sites.ends[event.row] > sites.starts[event.row]:
            start, end = sites.starts[event.row], sites.ends[event.row]
            key = digest(sites.data, start, end, segment)
            entry, earned = count(books.sites, key, segment, 1.0, event.key)
            if earned:
                store_name(books.sites, books.site_names, entry, sites.data, start, end)
        view += 1
    return changed, known
