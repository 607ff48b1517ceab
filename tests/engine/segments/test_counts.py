import numpy as np

from stream_som._native.column import Texts
from stream_som.engine.segments.counts import HELD, PLACED, UNASSIGNED, Counts
from stream_som.engine.segments.registry import Registry
from stream_som.engine.visitors.rows import PASSED
from stream_som.settings.model import Segments
from tests.support import START, as_bytes


class Books:
    """Counts for segments 1 and 2, whose slots are their ids."""

    def __init__(self, publishes_cells=True):
        self.counts, self.registry = Counts(4, publishes_cells), Registry(Segments())
        assert [self.registry.issue(START) for _ in range(2)] == [1, 2]
        self.registry.refresh()
        self.held = np.zeros(8, HELD)

    def book(self, visitor, slot=None, *, cell=0, percent=0, goals=0, day=0, absorbs=-1, site=None):
        """A view that leads to `slot`, or with none only a goal. Returns the ids published."""
        passed, placed = np.zeros(1, PASSED), np.zeros(int(slot is not None), PLACED)
        passed[["visitor", "person", "absorbs", "goals"]] = visitor, visitor, absorbs, goals
        passed[["time", "is_view", "arrives"]] = START + day * 86_400, len(placed), site is not None
        placed[["slot", "cell"]] = slot or 0, cell
        placed["interests"][:, 0], placed["percents"][:, 0] = 1, percent
        sites = Texts.of(as_bytes([site or ""]))
        booked = self.counts.book(self.held, passed, placed, sites, self.registry)
        return booked.assignments["segment"].tolist()

    def __getitem__(self, name):
        """A count for each of the two segments."""
        return self.counts.accounts[name][1:3].tolist()

    def rates(self, goal=0):
        """For each segment, its converted and its other visitors."""
        accounts = self.counts.accounts[1:3]
        return np.stack([accounts["converted"], accounts["unconverted"]], 1)[..., goal].tolist()


def test_only_a_change_is_published():
    views = [(1, 0, 50), (1, 0, 55), (1, 3, 55), (1, 3, 95), (2, 3, 95)]
    for cells, expected in [(True, [[1], [], [1], [1], [2]]), (False, [[1], [], [], [], [2]])]:
        books = Books(cells)
        assert [books.book(0, s, cell=cell, percent=p) for s, cell, p in views] == expected


def test_a_switch_moves_the_visitor_and_leaves_their_views():
    books = Books()
    for slot in (1, 1, 2):
        books.book(0, slot)
    assert (books["visitors"], books["views"], books["switches"]) == ([0, 1], [2, 1], [0, 1])
    assert (books["moves_to"][0][2], books.counts.known_views) == (1, 2)


def test_a_visitor_counts_once_a_day_in_each_segment():
    books = Books()
    for slot, day in [(1, 0), (2, 0), (1, 0), (1, 1), (1, 1)]:
        books.book(0, slot, day=day)
    assert books["visitor_days"] == [sum(days) for days in books["daily_visitors"]] == [2, 1]


def test_a_visitor_counts_where_they_first_reached_a_goal():
    books = Books()
    books.book(0, 1)
    books.book(0, 2, goals=1)  # the goal's own page must not take the credit
    books.book(0, goals=1)
    assert books.rates() == [[1, 0], [0, 0]]
    assert books.rates(goal=1) == [[0, 0], [0, 1]]
    assert [counts[0] for counts in books["conversions"]] == [1, 1]


def test_a_goal_before_any_segment_is_credited_to_none():
    books = Books()
    books.book(-1, goals=1)
    books.book(0, 1, goals=1)
    assert books.counts.accounts["conversions"][UNASSIGNED, 0] == 2
    assert books.rates() == [[0, 1], [0, 0]]


def test_two_ids_of_one_person_count_once_for_a_goal():
    books = Books()
    books.book(0, 1)
    books.book(0, goals=1)
    books.book(1, 2)
    books.book(1, 2, absorbs=0)
    assert books.rates() == [[1, 0], [0, 0]]
    assert books.rates(goal=1) == [[0, 0], [0, 1]]


def test_a_retired_segments_visitors_count_as_its_successors():
    books = Books()
    books.book(0, 1)
    books.registry.retire(1, 2, START)
    books.registry.refresh()
    books.counts.retire(1, 2)
    assert books.book(0, 2) == [2]
    assert (books["visitors"], books["switches"]) == ([0, 1], [0, 0])
    assert books.rates() == [[0, 0], [0, 1]]


def test_counts_follow_a_goals_name():
    books = Books()
    books.book(0, 1)
    books.book(0, goals=1)
    books.counts.renumber_goals(["buy"], ["join", "buy"], books.held)
    books.book(0, goals=2)
    assert [books.rates(goal)[0] for goal in (0, 1)] == [[0, 1], [1, 0]]


def test_a_referring_site_is_named_once_five_people_came_from_it():
    books = Books()
    for visitor in range(5):
        assert not books.counts.sites.top(np.array([1]), 5)
        books.book(visitor, 1, site="a.example")
    books.book(5, 2, site="")
    assert books.counts.sites.top(np.array([1]), 5) == [("a.example", 5)]
    assert books["direct_visits"] == [0, 1]
