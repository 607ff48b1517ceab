"""Keeps each visitor's assignment, and the counts behind the catalogue.

For a goal's rate, each visitor counts in exactly one segment: the one that they held when they
first reached the goal, or else their latest.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts
from stream_som._native.jit import helper, inlined, kernel
from stream_som._native.scan import digest, prefetch, widened
from stream_som._native.state import Stateful, require, require_counts, require_range, require_times
from stream_som._native.tally import MIN_VISITORS, NAME_BYTES, Tally, count, store_name
from stream_som.engine.segments.registry import SLOTS, Registry
from stream_som.output.assignments import ASSIGNMENT, INTERESTS
from stream_som.settings import MAX_GOALS

UNASSIGNED = SLOTS
"""The row that is credited with the goals of visitors who had no segment yet."""

DAYS = 92
"""For how many days each segment's daily visitors are kept."""

_DAY_SECONDS = 86_400
_CHANGED_MUCH = 25  # percentage points of one interest

ACCOUNT = np.dtype(
    [
        ("visitors", "i8"),  # now
        ("views", "i8"),
        ("switches", "i8"),  # visitors who came from another segment
        ("visitor_days", "i8"),
        ("since", "i8"),  # the time of its first view
        ("direct_visits", "i8"),
        ("conversions", "i8", MAX_GOALS),
        ("converted", "i8", MAX_GOALS),  # visitors, each for their first conversion
        ("unconverted", "i8", MAX_GOALS),  # the other visitors, forgotten ones too
        ("days", "i4", DAYS),  # a ring of days since 1970
        ("daily_visitors", "i4", DAYS),
        ("moves_to", "i8", SLOTS),
    ]
)

HELD = np.dtype(
    [
        ("held_today", "i8"),  # a bit for each slot
        ("segment", "u4"),  # the id, as last published, plus one; zero before that
        ("distance", "f4"),  # from the cell, at the latest page view
        ("cell", "i2"),
        ("day", "u2"),  # of the last view that was assigned
        ("goals", "u1"),  # a bit for each goal reached
        ("interests", "u1", INTERESTS),  # slots, as last published
        ("percents", "u1", INTERESTS),
        ("is_stale", "?"),  # a change of settings has yet to be published
    ]
)

PLACED = np.dtype(
    [
        ("distance", "f4"),
        ("cell", "i2"),
        ("slot", "u1"),  # as it is published
        ("interests", "u1", INTERESTS),
        ("percents", "u1", INTERESTS),
    ],
    align=True,
)
"""Where a view leaves its visitor."""

CONVERSION = np.dtype([("key", "i8"), ("segment", "i4"), ("goals", "u1")])


class _Books(NamedTuple):
    accounts: Array
    hits: Array
    sites: Array
    site_names: Array
    ids: Array
    holders: Array  # for every id issued, the slot that its visitors count in
    publishes_cells: bool


class Booked(NamedTuple):
    assignments: Array
    conversions: Array


class Counts(Stateful):
    saved = ("accounts", "hits", "sites", "known_views")

    def __init__(self, cells: int, publishes_cells: bool) -> None:
        self._publishes_cells = publishes_cells
        self.accounts = np.zeros(SLOTS + 1, ACCOUNT)
        self.hits = np.zeros(cells)  # fading
        self.sites = Tally(1 << 12)  # referring sites, grouped by segment id
        self.known_views = 0  # views whose visitor already had an assignment

    def check(self) -> None:
        assigned = self.accounts[:UNASSIGNED]
        for name in ACCOUNT.names or ():  # one that is a little off is no reason to lose a model
            require_counts(np.abs(assigned[name].astype(float)), f"a segment's {name}")
        require_counts(assigned["converted"], "a segment's converted")
        require_times(assigned["since"], "a segment's first view")
        require_range(assigned["days"], 0, 1 << 16, "a day")
        require(np.isfinite(self.hits), "a cell's hits are no number")
        sites = self.sites.entries
        require(np.isfinite(sites["weight"]), "a referrer's visits are no number")
        require_range(sites["visitors"], 0, MIN_VISITORS + 1, "a referrer's people")
        require_range(sites["length"], 0, NAME_BYTES + 1, "a referrer's length")

    def book(
        self, held: Array, passed: Array, placed: Array, sites: Texts, registry: Registry
    ) -> Booked:
        """Count views and goals in order. Returns the assignments that changed."""
        books = _Books(
            self.accounts,
            self.hits,
            self.sites.entries,
            self.sites.names,
            registry.ids,
            registry.heirs,
            self._publishes_cells,
        )
        out = Booked(np.empty(len(placed), ASSIGNMENT), np.empty(len(passed), CONVERSION))
        changed, conversions, known = _book(held, passed, placed, sites, books, out)
        self.known_views += known
        return Booked(out.assignments[:changed], out.conversions[:conversions])

    def count_holders(self, held: Array, registry: Registry, sign: int, *, for_goals: bool) -> None:
        """Add some visitors to the segments that they hold, or with -1 take them away."""
        held = held[held["segment"] > 0]
        slots, accounts = registry.heirs[held["segment"] - 1], self.accounts
        accounts["visitors"] += sign * np.bincount(slots, minlength=len(accounts))
        for goal in range(MAX_GOALS if for_goals else 0):
            waiting = slots[held["goals"] >> goal & 1 == 0]
            accounts["unconverted"][:, goal] += sign * np.bincount(waiting, minlength=len(accounts))

    def retire(self, slot: int, successor: int) -> None:
        """The segment's visitors count as its successor's until their next view."""
        accounts = self.accounts
        for name in ("visitors", "conversions", "converted", "unconverted"):
            accounts[name][successor] += accounts[name][slot]
        accounts[slot] = accounts["moves_to"][:, slot] = 0

    def renumber_goals(self, old: list[str], new: list[str], held: Array) -> None:
        """Counts follow a goal's name to its new place in the settings."""
        before, accounts, reached = self.accounts.copy(), self.accounts, held["goals"].copy()
        accounts["conversions"] = accounts["converted"] = held["goals"] = 0
        accounts["unconverted"] = accounts["visitors"][:, None]
        for place, name in enumerate(new):
            if name in old:
                for kind in ("conversions", "converted", "unconverted"):
                    accounts[kind][:, place] = before[kind][:, old.index(name)]
                held["goals"] |= (reached >> old.index(name) & 1) << place


@inlined
def _slot_held(books: _Books, record: Any) -> int:
    return int(books.holders[record.segment - 1]) if record.segment else UNASSIGNED


@inlined
def _add_by_goal(counts: Array, goals: int, amount: int) -> None:
    for goal in range(MAX_GOALS):
        counts[goal] += amount * (goals >> goal & 1)


@helper
def _absorb(books: _Books, record: Any, old: Any) -> None:
    """Two ids have turned out to be one person, who must count once."""
    own = books.accounts[_slot_held(books, record)].unconverted
    _add_by_goal(books.accounts[_slot_held(books, old)].unconverted, ~widened(old.goals), -1)
    _add_by_goal(own, widened(old.goals) & ~widened(record.goals), -1)
    record.goals |= old.goals
    if old.day >= record.day:
        record.held_today = old.held_today | record.held_today * (old.day == record.day)
        record.day = old.day


@inlined
def _count_day(account: Any, record: Any, slot: int, time: int) -> None:
    day = time // _DAY_SECONDS
    if day != record.day:
        record.day, record.held_today = day, 0
    if not record.held_today >> slot & 1:
        record.held_today |= 1 << slot
        account.since = account.since or time
        account.visitor_days += 1
        if account.days[day % DAYS] < day:
            account.days[day % DAYS], account.daily_visitors[day % DAYS] = day, 0
        account.daily_visitors[day % DAYS] += account.days[day % DAYS] == day


@inlined
def _interests_differ(record: Any, place: Any) -> bool:
    """Whether any interest has gained or lost much since it was published."""
    differ = False
    for k in range(INTERESTS):
        gained, lost = widened(place.percents[k]), widened(record.percents[k])
        for j in range(INTERESTS):
            gained -= record.percents[j] * (record.interests[j] == place.interests[k])
            lost -= place.percents[j] * (place.interests[j] == record.interests[k])
        differ |= max(gained, lost) >= _CHANGED_MUCH
    return differ


@helper
def _count_arrival(books: _Books, slot: int, sites: Texts, event: Any) -> None:
    start, end, segment = sites.starts[event.row], sites.ends[event.row], books.ids[slot]
    if start == end:
        books.accounts[slot].direct_visits += 1
        return
    key = digest(sites.data, start, end, segment)
    entry, earned = count(books.sites, key, segment, 1.0, event.person)
    if earned:
        store_name(books.sites, books.site_names, entry, sites.data, start, end)


@kernel
def _book(
    held: Array, passed: Array, placed: Array, sites: Texts, books: _Books, out: Booked
) -> tuple[int, int, int]:
    """Returns the counts of assignments, of conversions, and of views by assigned visitors."""
    view = changed = conversions = known = 0
    for at in range(len(passed)):
        event = passed[at]
        prefetch(held, passed[min(at + 8, len(passed) - 1)].visitor)
        if event.visitor < 0:
            _add_by_goal(books.accounts[UNASSIGNED].conversions, widened(event.goals), 1)
            continue
        record = held[event.visitor]
        if event.absorbs >= 0:
            _absorb(books, record, held[event.absorbs])
        before = _slot_held(books, record)
        if event.goals:
            account, first = books.accounts[before], widened(event.goals) & ~widened(record.goals)
            _add_by_goal(account.conversions, widened(event.goals), 1)
            if before != UNASSIGNED:
                _add_by_goal(account.converted, first, 1)
                _add_by_goal(account.unconverted, first, -1)
                record.goals |= first
                row, conversions = out.conversions[conversions], conversions + 1
                row.key, row.segment, row.goals = event.key, books.ids[before], event.goals
        if not event.is_view:
            continue
        place, view = placed[view], view + 1
        slot = widened(place.slot)
        account, segment = books.accounts[slot], books.ids[slot]
        moved = place.cell != record.cell or _interests_differ(record, place)
        if segment + 1 != record.segment or (moved and books.publishes_cells):
            row, changed = out.assignments[changed], changed + 1
            row.visitor, row.time, row.views, row.source = (
                event.visitor,
                event.time,
                event.views,
                event.row,
            )
            row.cell, row.segment, row.distance = place.cell, segment, place.distance
            for k in range(INTERESTS):
                record.interests[k], record.percents[k] = place.interests[k], place.percents[k]
                row.interests[k], row.percents[k] = books.ids[place.interests[k]], place.percents[k]
        record.segment, record.cell, record.distance = segment + 1, place.cell, place.distance
        if before != slot:
            left = books.accounts[before]
            left.visitors, left.moves_to[slot] = (
                left.visitors - (before != UNASSIGNED),
                left.moves_to[slot] + 1,
            )
            account.visitors, account.switches = (
                account.visitors + 1,
                account.switches + (before != UNASSIGNED),
            )
            _add_by_goal(left.unconverted, ~widened(record.goals), -1)
            _add_by_goal(account.unconverted, ~widened(record.goals), 1)
        known += before != UNASSIGNED
        account.views += 1
        books.hits[place.cell] += 1.0
        _count_day(account, record, slot, widened(event.time))
        if event.arrives:
            _count_arrival(books, slot, sites, event)
    return changed, conversions, known
