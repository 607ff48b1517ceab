import numpy as np

from stream_som.engine.topics.nodes import MAX_NODES, NO_NODE, Kind, Nodes
from stream_som.engine.topics.topics import Topics
from tests.engine.topics.harness import find, find_named, histories


def test_a_full_table_evicts_the_least_read_and_goes_on():
    topics = Topics()
    busy, rare = find(topics, ["h/news/rye"] * 9 + ["h/old/1"])[-2:]
    refs, parts = histories(topics, [[busy, rare]])[0, :2], topics.nodes.parts(np.array([busy]))
    flood = [f"h/ids/{number}" for number in range(MAX_NODES)]
    done = len(find(topics, flood))
    assert 0.99 * MAX_NODES < done < MAX_NODES
    topics.make_room()
    assert len(find(topics, flood[done:])) == len(flood) - done
    assert topics.nodes.alive(refs).tolist() == [busy, NO_NODE]
    assert np.array_equal(topics.nodes.parts(find(topics, ["h/news/rye"])), parts)


def test_a_reused_node_has_nothing_of_its_last_page():
    topics = Topics()
    old = find_named(topics, ["h/1"])
    stale, topics.learned[old] = histories(topics, [old]), 1.0
    topics.free(old)
    assert find(topics, ["h/2"]) == old
    assert not topics.nodes.alive(stale).any()
    assert not topics.learned[old].any()
    assert topics.nodes.name(old[0]) == ""


def test_links_to_freed_nodes_are_cut():
    topics = Topics()
    (page,) = find_named(topics, ["h/a/rye"], category="B", title="Loaf", categories_bind=True)
    topics.free(topics.nodes.named(Kind.FOLDER, Kind.CATEGORY, Kind.WORD, Kind.TITLE))
    record = topics.nodes.records[page]
    assert (record["learns_as"], record["title"]) == (page, NO_NODE)
    assert not record["words"].any() and not record["folders"][1:].any()


def test_a_folder_is_unused_once_its_last_page_is_gone():
    topics = Topics()
    topics.free(find_named(topics, ["h/a/1", "h/a/2", "h/b/1"])[1:])
    assert {topics.nodes.name(node) for node in topics.nodes.unused()} - {""} == {"h/b"}


def test_a_restored_table_goes_on_as_the_first_does():
    first, second = Topics(), Topics()
    first.free(find_named(first, [f"h/a/{number}" for number in range(20)])[3:9])
    find(first, ["h/b/rye"], person=9)
    second.nodes = Nodes()
    second.nodes.restore(first.nodes.state())
    for topics in (first, second):
        find_named(topics, ["h/b/rye", *(f"h/a/{number}" for number in range(30))])
    for name, values in first.nodes.state().items():
        assert np.array_equal(values, second.nodes.state()[name])
