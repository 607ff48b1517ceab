import numpy as np
import pytest

from stream_som.engine.topics.learner import SEQUELS
from stream_som.engine.topics.topics import Topics, _sweep
from tests.engine.topics.harness import find, histories


def read(topics, *visits):
    """Learn from the latest view of each visit, and guess every page."""
    lessons = np.array([(row, 0) for row in range(len(visits))], np.int64).reshape(-1, 2)
    _sweep(topics.arrays, histories(topics, visits), lessons, len(topics.nodes.used))


def fitted(*audiences):
    """Topics fitted on visitors who each keep to one list of pages, and those lists' nodes."""
    topics, random = Topics(), np.random.default_rng(0)
    nodes = [find(topics, pages) for pages in audiences]
    visits = [random.choice(own, 5, replace=False) for _ in range(100) for own in nodes]
    topics.fit(histories(topics, visits), 0, for_newcomers=False)
    return topics, nodes


def overlap(topics, first, second):
    """How much of their topics two lists of pages share, from 0 to 1."""
    return np.minimum(*(topics.mixes(pages).mean(axis=0) for pages in (first, second))).sum()


def test_a_first_view_or_a_reload_teaches_nothing_and_a_second_page_does():
    topics = Topics()
    first, second = find(topics, ["h/a/1", "h/b/2"])
    read(topics, [first], [first, first])
    assert not topics.nodes.used["lessons"].any()
    read(topics, [second, first])
    assert topics.nodes.records["lessons"][[first, second]] == pytest.approx([1, 1])
    assert topics.learned[[first, second], SEQUELS].sum(axis=1) == pytest.approx([1, 0])


def test_a_view_of_an_evicted_page_teaches_the_next_holder_of_its_node_nothing():
    topics = Topics()
    pages = find(topics, ["h/1", "h/2"])
    history = histories(topics, [pages])
    topics.free(pages[1:])
    assert find(topics, ["h/3"]) == pages[1]
    _sweep(topics.arrays, history, np.zeros((1, 2), np.int64), 0)
    assert not topics.nodes.used["lessons"].any()


def test_numbered_pages_are_placed_by_their_readers():
    topics, nodes = fitted(*([f"h/{n}" for n in range(k, 90, 3)] for k in range(3)))
    assert max(overlap(topics, nodes[k], nodes[k - 1]) for k in range(3)) < 0.2
    assert topics.mixes(np.concatenate(nodes)).sum(axis=1) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("form", ["h/{}/{}", "h/{}-{}.html"])
def test_a_new_page_starts_from_its_folder_or_words(form):
    subjects = ["cakes", "bikes", "films", "moons"]
    topics, nodes = fitted(*([form.format(own, n) for n in range(20)] for own in subjects))
    new = find(topics, [form.format("cakes", 999)])
    read(topics)
    own, *others = (overlap(topics, new, pages) for pages in nodes)
    assert own > 3 * max(others)


def test_readers_outweigh_a_misleading_folder():
    topics, (cakes, bikes) = fitted(
        *([f"h/{own}/{n}" for n in range(20)] for own in ("cakes", "bikes"))
    )
    new = find(topics, ["h/cakes/999"])
    read(topics, *([new[0], *np.roll(bikes, k)[:4]] for k in range(200)))
    assert overlap(topics, new, bikes) > overlap(topics, new, cakes)
