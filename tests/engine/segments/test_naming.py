import numpy as np
import pytest

from stream_som.engine.segments.naming import title_of
from stream_som.engine.segments.readings import Readings, Survey
from stream_som.engine.segments.registry import SLOTS
from stream_som.engine.topics.topics import Topics
from tests.engine.topics.harness import find, find_named, histories


def name(pages, *, old=None, taken=(), finder=find_named, **options):
    """The parts of the name of a segment that has read some pages, beside one that reads news."""
    topics, readings = Topics(), Readings()
    news = [find_named(topics, [f"h/news/{n}"], title=f"{n} | Daily")[0] for n in range(9)]
    for slot, nodes in enumerate([news, finder(topics, pages, **options)]):
        topics.nodes.records["slot"][nodes] = slot
        readings.start(slot, histories(topics, [[node] for node in nodes])[:, 0])
    survey = Survey(readings, topics.nodes, np.arange(2), np.arange(SLOTS), 0.005)
    return list(title_of(survey, 1, old or {}, set(taken)).values())


def numbered(form, count):
    return [form.format(number) for number in range(10_000, 10_000 + count)]


@pytest.mark.parametrize(
    ("pages", "parts"),
    [
        (numbered("h/cakes/{}", 9), ["/cakes"]),
        (numbered("h/cakes/{}", 9) + numbered("h/pies/{}", 6), ["/cakes", "/pies"]),
        (numbered("h/cakes/{}", 40) + numbered("h/pies/{}", 1), ["/cakes"]),
        (numbered("h/news/cakes/{}", 9), ["/news/cakes"]),
        (numbered("h/sourdough-{}", 9), ["sourdough"]),
        (numbered("b.example/{}", 9), ["b.example"]),
        (["h/812"] * 3 + ["h/77"] * 2, ["/812", "/77"]),
        (["h/news/rye-bread-at-home.html"], ["rye bread at home"]),
    ],
)
def test_a_name_is_what_covers_the_segments_own_views(pages, parts):
    assert name(pages) == parts


def test_a_category_comes_before_a_folder():
    assert name(numbered("h/cakes/{}", 9), category="Baking") == ["Baking"]


def test_a_title_is_shown_without_the_sites_name():
    assert name(["h/812"], title="Rye bread | Daily") == ["Rye bread"]


def test_a_long_part_is_cut():
    (part,) = name(["h/812"], category="Baking " * 20)
    assert part.startswith("Baking") and part.endswith("…") and len(part) < 50


def test_what_fewer_than_five_people_read_names_nothing():
    assert not {"/cakes", "Baking"} & set(name(["h/cakes/1"], finder=find, category="Baking"))


def test_a_name_keeps_its_order_when_its_parts_change_places():
    pages = numbered("h/cakes/{}", 6) + numbered("h/pies/{}", 12)
    assert name(pages, old={"/cakes": "/cakes", "/pies": "/pies"}) == ["/cakes", "/pies"]


def test_another_segments_name_is_not_used():
    assert name(numbered("h/cakes/sponge-{}", 9), taken=["/cakes"]) == ["sponge"]
