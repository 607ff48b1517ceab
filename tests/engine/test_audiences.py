"""Planted audiences are found, keep their ids, and are followed when they change."""

import random

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

from stream_som import Segmenter
from stream_som.backtest.synthetic import GOAL_PATH
from stream_som.cli.backtest import STYLES
from tests.support import QUICK, line, site_frame, site_lines


def recovery(frame, rows):
    last = pl.DataFrame(rows).group_by("visitor").last().select(user="visitor", segment="segment")
    people = frame.group_by("user").agg(pl.first("audience"), pl.len()).filter(pl.col("len") >= 5)
    both = people.join(last, "user")
    return adjusted_rand_score(both["audience"], both["segment"])


@pytest.mark.parametrize("style", STYLES)
def test_steady_audiences_are_recovered_and_nothing_stirs(style):
    frame = site_frame(120_000, seed=7, style=style, drift=False, pages_only=True, logged_in=1)
    segmenter = Segmenter()
    assert recovery(frame, segmenter.process(frame["line"])) >= 0.85
    assert segmenter.summary()["retired_segments"] == segmenter.summary()["drift"] == []


@pytest.mark.parametrize("style", STYLES)
def test_a_new_audience_gets_its_own_segment_and_the_others_keep_theirs(style):
    frame = site_frame(120_000, seed=8, style=style, pages_only=True, logged_in=1)
    arrival, segmenter = frame["audience"].eq("gardening").arg_max(), Segmenter()
    segmenter.process(frame["line"][:arrival])
    before = {
        s["id"]: s["top_sections"][0]["name"] for s in segmenter.summary()["segments"] if s["id"]
    }
    segmenter.process(frame["line"][arrival : arrival + 20_000])
    after = {s["id"]: s for s in segmenter.summary()["segments"] if s["id"]}
    assert {id_: after[id_]["top_sections"][0]["name"] for id_ in before} == before
    (new,) = after.keys() - before.keys()
    assert "flowers" in after[new]["name"]
    assert after[new]["visitors"] > 50


@pytest.mark.parametrize(("lines", "seed"), [(60_000, 0), (70_000, 1), (100_000, 33)])
def test_a_new_audience_of_a_shop_takes_no_section_from_another(lines, seed):
    segmenter = Segmenter()
    rows = segmenter.process(site_lines(lines, seed=seed, style="shop", pages_only=True))
    words = {word for row in rows if row["segment"] > 8 for word in row["segment_name"].split("*")}
    assert words - {"/product/", " + /product/", ""} <= {"flowers", "vegetables", "composting"}
    assert max(row["segment"] for row in rows) == 9


def readers(first, count, interests):
    """Visitors who come for eight pages. `interests` gives the sections that one of them reads."""
    chance, lines = random.Random(first), []
    for visitor in range(first // 8, (first + count) // 8):
        own = interests(chance, visitor)
        lines += [
            line(f"/{chance.choice(own)}/{k}", at=visitor * 8 + k, user=f"u{visitor}")
            for k in range(8)
        ]
    return lines


TOPICS = ["arts", "bikes", "cakes", "dogs", "energy", "films"]


def test_a_change_of_taste_is_reported_and_a_map_with_no_floor_follows_it_worse():
    before = readers(
        0, 30_000, lambda chance, _: chance.choice([TOPICS[:2], TOPICS[2:4], TOPICS[4:]])
    )
    after = readers(30_000, 20_000, lambda chance, _: chance.sample(TOPICS, 2))
    errors = {}
    for name, model in {"floor": {}, "none": {"map.rate_floor": 1e-6, "map.drift": False}}.items():
        segmenter = Segmenter(model)
        segmenter.process(before + after[:5200])
        if name == "floor":
            assert len(segmenter.summary()["drift"]) == 1
            assert segmenter.engine.model.map.current("rate") > 0.02
        segmenter.process(after[5200:])
        errors[name] = segmenter.engine.errors[0]
        assert segmenter.engine.model.map.current("rate") == model.get("map.rate_floor", 0.01)
        assert segmenter.engine.model.map.current("radius") == 0.4
    assert errors["floor"] < 0.8 * errors["none"]


def test_an_id_is_retired_before_slow_drift_changes_its_meaning():
    def interests(chance, visitor):
        weather = min(1 + visitor // 300, 19)
        return ["sport"] * (20 - weather) + ["weather"] * weather if visitor % 2 else ["arts"]

    segmenter = Segmenter(QUICK)
    rows = pl.DataFrame(segmenter.process(readers(0, 56_000, interests)))
    first = rows.filter(pl.col("segment_name").str.starts_with("/sport"))["segment"][0]
    summary = segmenter.summary()
    live = {segment["id"]: segment["name"] for segment in summary["segments"]}
    assert [old["id"] for old in summary["retired_segments"]] == [first]
    assert live[summary["retired_segments"][0]["successor"]].startswith("/weather")
    assert "/weather" not in rows.filter(segment=first)["segment_name"]


def test_audiences_that_arrive_together_never_share_an_id():
    segmenter = Segmenter()
    segmenter.process(readers(0, 20_000, lambda chance, _: [chance.choice(TOPICS[:3])]))
    rows = segmenter.process(readers(20_000, 20_000, lambda chance, _: [chance.choice(TOPICS)]))
    assert {row["segment_name"] for row in rows} == {"general", *(f"/{t}" for t in TOPICS)}


def test_a_segment_that_scatters_is_succeeded_by_general():
    segmenter = Segmenter(QUICK)
    together = readers(0, 3000, lambda _, visitor: TOPICS[:4] if visitor % 2 else ["zoos"])
    apart = readers(3000, 12_000, lambda chance, _: [chance.choice([*TOPICS[:4], "zoos"])])
    segmenter.process(together + apart)
    summary = segmenter.summary()
    assert summary["retired_segments"][0]["successor"] == 0
    assert {s["name"] for s in summary["segments"]} >= {f"/{topic}" for topic in TOPICS[:4]}


def test_a_busy_folder_is_named_as_one():
    def interests(chance, _):
        topic = chance.choice(TOPICS[:3])
        return [f"{topic}/{part}" for part in ("news", "guides", "reviews")]

    segmenter = Segmenter({"segments.labels": {"/bikes": "Cyclists"}})
    segmenter.process(readers(0, 10_000, interests))
    summary = segmenter.summary()
    assert "/arts/guides" in summary["sections"]
    assert {s["name"] for s in summary["segments"]} - {"general"} == {"/arts", "/cakes", "Cyclists"}


def news(url, topics, views_per_story, count=200_000):
    """Each visitor follows one topic, and mostly reads its newest stories."""
    chance, lines = random.Random(0), []
    for at in range(count):
        topic = topics[at // 6 % len(topics)] if chance.random() < 0.85 else chance.choice(topics)
        story = at // views_per_story - int(min(chance.paretovariate(0.5), 2000))
        letters = "".join(random.Random(f"{topic}{story}").choices("abcdefghij", k=18))
        path = url.format(topic, letters[:6], letters[6:12], letters[12:])
        lines.append(line(path, at=at, user=f"u{at // 6}"))
    return lines


@pytest.mark.parametrize(
    ("url", "topics", "views_per_story"),
    [
        ("/{}/{}-{}-{}", TOPICS[:5], 500),
        ("/{}/{}-{}-{}", TOPICS[:2], 7000),
        ("/2026/03/{}-{}-{}-{}", TOPICS[:5], 10_000),
    ],
)
def test_segments_outlast_the_stories_of_a_news_site(url, topics, views_per_story):
    segmenter = Segmenter()
    segmenter.process(news(url, topics, views_per_story))
    summary = segmenter.summary()
    assert summary["retired_segments"] == []
    names = [segment["name"] for segment in summary["segments"] if segment["id"]]
    assert sorted(topic for name in names for topic in topics if topic in name) == topics


def test_home_and_hub_pages_are_no_audience():
    lines = readers(0, 20_000, lambda chance, _: [chance.choice(TOPICS)] * 3 + ["latest"])
    lines[::8] = [text.replace(text.split()[6], "/") for text in lines[::8]]
    segmenter = Segmenter()
    segmenter.process(lines)
    names = {segment["name"] for segment in segmenter.summary()["segments"]}
    assert names == {"general", *(f"/{topic}" for topic in TOPICS)}


def test_a_small_site_gets_fewer_segments_and_users_can_label_them():
    lines = readers(0, 3000, lambda chance, _: [chance.choices(TOPICS[:3], [60, 39, 1])[0]])
    segmenter = Segmenter({"segments.labels": {"/bikes": "Cyclists"}})
    assert {row["segment_name"] for row in segmenter.process(lines)} - {"general"} == {
        "/arts",
        "Cyclists",
    }


def test_most_cells_touch_another_of_their_segment():
    segmenter = Segmenter()
    segmenter.process(site_frame(30_000, pages_only=True, drift=False)["line"])
    first, second = segmenter.engine.model.map.lattice.borders
    segment = segmenter.engine.segment_of_cell
    assert len(np.unique(first[segment[first] == segment[second]])) >= 95


def test_the_catalogue():
    segmenter = Segmenter({"goals.sale": GOAL_PATH})
    segmenter.process(site_frame(100_000, pages_only=True, drift=False)["line"])
    summary = segmenter.summary()
    travel, politics = (
        next(s for s in summary["segments"] if name in s["name"])
        for name in ("flights", "elections")
    )
    assert travel["goals"]["sale"]["low"] > 3 * politics["goals"]["sale"]["high"]
    assert travel["top_sections"][0]["name"] == "/flights"
    assert 6 < travel["top_sections"][0]["lift"] < 10
    assert "travel-forum.example" in [top["site"] for top in travel["top_referrers"]]
    assert summary["first_view_segments"]["/hotels"] == travel["id"]
    assert travel["visitors"] / 2 < travel["daily_reach"] < 2 * travel["visitors"]
    assert sum(s["share"] for s in summary["segments"]) == pytest.approx(1)
    assert sum(s["views"] for s in summary["segments"]) == summary["page_views"]


def test_a_conversion_goes_to_the_segment_held_before_it():
    segmenter = Segmenter({**QUICK, "goals.sale": "/cakes/order"})
    segmenter.process(readers(0, 2000, lambda chance, _: [chance.choice(TOPICS[:3])]))
    order = [
        line("/cakes/order", 3000, user="ann", method="POST", status=302),
        line("/cakes/order", 3001, user="ann"),
    ]
    segmenter.process(
        [line("/arts/1", 2999, user="ann"), *order, line("/cakes/order", 3002, user="bob")]
    )
    summary = segmenter.summary()
    assert {
        s["name"]: n for s in summary["segments"] if (n := s["goals"]["sale"]["conversions"])
    } == {"/arts": 1}
    assert summary["unassigned_conversions"] == {"sale": 1}


def test_no_one_is_put_in_a_segment_that_they_never_read():
    segmenter = Segmenter()
    segmenter.process(readers(0, 20_000, lambda chance, _: [chance.choice(TOPICS)]))
    later = readers(20_000, 20_000, lambda _, visitor: [(*TOPICS * 3, "kites")[visitor % 19]])
    names = {
        r["segment_name"] for r in segmenter.process(later) if int(r["visitor"][1:]) % 19 == 18
    }
    assert names == {"general", "/kites"}


def test_a_site_with_one_section_is_quiet_and_is_told_so():
    segmenter = Segmenter()
    rows = segmenter.process(readers(0, 8000, lambda *_: ["item"]))
    assert len(rows) == 1000
    assert "sections.categories" in segmenter.summary()["warnings"][0]
