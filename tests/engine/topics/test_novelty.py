import pytest

from stream_som.engine import tuning
from stream_som.engine.topics.novelty import Novelty
from stream_som.engine.topics.topics import Topics
from tests.engine.topics.harness import find, histories

AGE, VIEWS = 50 * tuning.NEW_VIEWS, tuning.NEW_VIEWS // 4


def jumps(visits):
    """The alarms, for revisions that each see so many visitors with so many new pages of four."""
    topics, novelty, alarms = Topics(), Novelty(), []
    old = find(topics, [f"h/{n}" for n in range(4)])
    for revision, (visitors, new_pages) in enumerate(visits):
        age = AGE + revision * VIEWS
        new = find(topics, [f"h/{revision}-{n}" for n in range(new_pages)], age=age)
        steps = histories(topics, [[*new, *old]] * visitors + [old] * (200 - visitors))
        alarms.append(novelty.has_jumped(steps, topics.nodes, age + VIEWS, VIEWS))
    return alarms


def test_visitors_who_read_only_new_pages_are_a_new_audience():
    assert jumps([(0, 0)] * 5 + [(80, 4)]) == [False] * 5 + [True]


@pytest.mark.parametrize("visits", [(200, 1), (1, 4)])
def test_one_new_page_that_all_read_or_one_stray_visitor_is_not(visits):
    assert not any(jumps([(0, 0)] * 5 + [visits] * 5))


def test_daily_turnover_is_soon_taken_as_usual():
    assert not any(jumps([(80, 4)] * 20)[3:])


def test_an_empty_sample_is_no_jump():
    topics = Topics()
    assert not Novelty().has_jumped(histories(topics, []), topics.nodes, AGE, VIEWS)
