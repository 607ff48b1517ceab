"""Planted audiences are found, keep their ids, and are followed when they change."""

import random

import numpy as np
import polars as pl
import pytest
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import adjusted_rand_score

from stream_som import Segmenter
from stream_som.backtest.synthetic import GOAL_PATH
from stream_som.cli.backtest import STYLES
from stream_som.logs.parser import Block
from tests.support import QUICK, START, line, site_frame, site_lines


def recovery(frame, rows):
    last = pl.DataFrame(rows).group_by("visitor").last().select(user="visitor", segment="segment")
    people = frame.group_by("user").agg(pl.first("audience"), pl.len()).filter(pl.col("len") >= 5)
    both = people.join(last, "user")
    return adjusted_rand_score(both["audience"], both["segment"])


def ids_by_audience(frame, rows):
    """The segment that most of each planted audience holds."""
    last = pl.DataFrame(rows).group_by(user="visitor").agg(pl.last("segment"))
    both = frame.select("user", "audience").unique().join(last, "user")
    return dict(both.group_by("audience").agg(pl.col("segment").mode().first()).rows())


@pytest.mark.parametrize("style", STYLES)
def test_steady_audiences_are_recovered_and_nothing_stirs(style):
    frame = site_frame(80_000, seed=7, style=style, drift=False, pages_only=True, logged_in=1)
    segmenter = Segmenter()
    assert recovery(frame, segmenter.process(frame["line"])) >= 0.85
    assert segmenter.summary()["retired_segments"] == segmenter.summary()["drift"] == []


SPLITS = pytest.mark.xfail(reason="Known fault: the fit for a newcomer splits a small audience")


@pytest.mark.parametrize(
    "style", [pytest.param(s, marks=SPLITS) if s == "flat-blog" else s for s in STYLES]
)
def test_a_new_audience_in_an_old_model_gets_a_segment_and_the_others_keep_theirs(style):
    frame = site_frame(170_000, seed=8, style=style, pages_only=True, logged_in=1)
    arrival, segmenter = frame["audience"].eq("gardening").arg_max(), Segmenter()
    before = ids_by_audience(frame, segmenter.process(frame["line"][:arrival]))
    segmenter.process(frame["line"][arrival : arrival + 20_000])
    after = ids_by_audience(frame, segmenter.process(frame["line"][arrival + 20_000 :][:5000]))
    new = after.pop("gardening")
    assert after == before
    assert new > max(before.values())
    assert "flowers" in segmenter.engine.figures.names[new]
    assert segmenter.summary()["retired_segments"] == []


def readers(first, count, interests):
    """Visitors who come for eight pages. `interests` gives the sections that one of them reads."""
    chance, lines = random.Random(first), []
    for visitor in range(first // 8, (first + count) // 8):
        own = interests(chance, visitor)
        lines += [
            line(
                f"/{chance.choice(own)}/{chance.randrange(5) * 8 + k}",
                at=visitor * 8 + k,
                user=f"u{visitor}",
            )
            for k in range(8)
        ]
    return lines


TOPICS = ["arts", "bikes", "cakes", "dogs", "energy", "films"]


def test_a_change_of_taste_is_reported_and_a_map_with_no_floor_follows_it_worse():
    before = readers(
        0, 30_000, lambda chance, _: chance.choice([TOPICS[:2], TOPICS[2:4], TOPICS[4:]])
    )
    after = readers(30_000, 30_000, lambda chance, _: chance.sample(TOPICS, 2))
    errors = {}
    for name, model in {"floor": {}, "none": {"map.rate_floor": 1e-6, "map.drift": False}}.items():
        segmenter = Segmenter(model)
        segmenter.process(before + after[:5200])
        if name == "floor":
            assert len(segmenter.summary()["drift"]) == 1
            assert segmenter.engine.figures.rate > 0.02
        segmenter.process(after[5200:])
        errors[name] = segmenter.engine.errors[0]
        assert segmenter.engine.figures.rate == model.get("map.rate_floor", 0.01)
        assert segmenter.engine.figures.radius == 0.4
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


def test_an_audience_that_scatters_gets_a_segment_for_each_part():
    segmenter = Segmenter(QUICK)
    together = readers(0, 3000, lambda _, visitor: TOPICS[:4] if visitor % 2 else ["zoos"])
    apart = readers(3000, 24_000, lambda chance, _: [chance.choice([*TOPICS[:4], "zoos"])])
    segmenter.process(together + apart)
    summary = segmenter.summary()
    assert {s["name"] for s in summary["segments"]} >= {f"/{topic}" for topic in TOPICS[:4]}


def test_a_folder_is_named_as_one():
    def interests(chance, _):
        topic = chance.choice(TOPICS[:3])
        return [f"{topic}/{part}" for part in ("news", "guides", "reviews")]

    segmenter = Segmenter({"segments.labels": {"/bikes": "Cyclists"}})
    segmenter.process(readers(0, 10_000, interests))
    summary = segmenter.summary()
    assert "/arts/guides" in summary["sections"]
    assert {s["name"] for s in summary["segments"]} - {"general"} == {"/arts", "/cakes", "Cyclists"}


def news(url, topics, views_per_story, count=100_000):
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


def test_a_segment_is_one_patch_of_the_map():
    segmenter = Segmenter()
    segmenter.process(site_frame(30_000, pages_only=True, drift=False)["line"])
    figures, cells = segmenter.engine.figures, np.arange(100)
    segment = figures.segment_of_cell
    joined = figures.lattice.touch(cells[:, None], cells) & (segment[:, None] == segment)
    _, patch = connected_components(joined)
    assert [len(set(patch[segment == id_])) for id_ in figures.names if id_] == [1] * 8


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


@pytest.mark.xfail(reason="Known fault: a young model can leave a small newcomer in general")
def test_a_small_new_audience_gets_its_segment():
    segmenter = Segmenter()
    segmenter.process(readers(0, 20_000, lambda chance, _: [chance.choice(TOPICS)]))
    later = readers(20_000, 20_000, lambda _, visitor: [(*TOPICS * 3, "kites")[visitor % 19]])
    segmenter.process(later[:15_000])
    rows = segmenter.process(later[15_000:])
    assert {r["segment_name"] for r in rows if int(r["visitor"][1:]) % 19 == 18} == {"/kites"}


@pytest.mark.parametrize(
    ("page", "user", "cause"),
    [
        (lambda n, chance: f"/item/{chance.randrange(50)}", lambda n: n // 8, "the same mix"),
        (lambda n, chance: f"/item/{n}", lambda n: n // 8, "too few readers"),
        (lambda n, chance: f"/{chance.choice(TOPICS)}/{n % 9}", lambda n: n, "one page only"),
    ],
)
def test_segments_that_tell_nothing_say_why(page, user, cause):
    chance, segmenter = random.Random(0), Segmenter()
    segmenter.process(line(page(n, chance), at=n * 9, user=f"u{user(n)}") for n in range(12_000))
    (warning,) = [text for text in segmenter.summary()["warnings"] if "nearly nothing" in text]
    assert cause in warning


def busy_site(hours, audiences_at):
    """Two million views a day, as a frame of JSON events. Visitors read six pages of one folder."""
    chance, visits = np.random.default_rng(0), 14_000
    for hour in range(hours):
        folders, shares = zip(*audiences_at(hour).items(), strict=True)
        own = np.repeat(chance.choice(folders, visits, p=np.divide(shares, sum(shares))), 6)
        stray = np.repeat(own[::6], 6)[chance.permutation(len(own))]
        frame = pl.DataFrame(
            {
                "user_id": np.repeat(np.arange(visits) + hour * visits + 1, 6),
                "folder": np.where(chance.random(len(own)) < 0.1, stray, own),
                "story": chance.zipf(1.3, len(own)) % 500,
                "timestamp": START
                + hour * 3600
                + np.arange(len(own)) * 3600 // len(own)
                + np.tile(np.arange(6) * 20, visits),
            }
        ).sort("timestamp", maintain_order=True)
        events = frame.select("user_id", "timestamp", page=pl.format("/{}/{}", "folder", "story"))
        yield events.write_ndjson().encode()


@pytest.mark.parametrize(
    "audiences_at",
    [
        lambda hour: dict.fromkeys(TOPICS, 1) | {"markets": 3 * (hour % 16 < 4)},
        lambda hour: dict.fromkeys(TOPICS, 1) | {"quake": 14 * (3 <= hour < 7)},
        lambda hour: dict.fromkeys(TOPICS, 1) | {"news": 3},
    ],
    ids=["office hours", "flash crowd", "a third in one folder"],
)
def test_on_a_busy_site_memory_follows_log_time(audiences_at):
    segmenter, names = Segmenter(), set()
    for hour in busy_site(18, audiences_at):
        for judged in segmenter.front.read(Block(hour)):
            segmenter.engine.process(judged.views)
        names |= segmenter.engine.figures.names.items()
    assert segmenter.summary()["retired_segments"] == []
    assert sorted(name for id_, name in names if id_) == sorted(f"/{f}" for f in audiences_at(0))


def test_a_reader_whose_taste_changes_moves_within_a_few_views():
    segmenter = Segmenter()
    segmenter.process(readers(0, 10_000, lambda chance, _: [chance.choice(TOPICS)]))
    held = []
    for n, topic in enumerate(["arts"] * 30 + ["dogs", "arts", "arts"] + ["bikes"] * 6):
        segmenter.process(line(f"/{topic}/{n}", at=10_000 + 37 * n + n * n % 11, user="ann"))
        held.append(segmenter.assignment("ann")["segment_name"])
    assert set(held[:33]) == {"/arts"}
    assert held[-1] == "/bikes"


@pytest.mark.parametrize("switching", [0.05, 0.2])
def test_switching_stays_under_the_setting(switching):
    lines = site_lines(30_000, pages_only=True, drift=False, wandering=0.3)
    settings = {"segments.switching": switching, "profiles.fade": 0.3, "publish.on": "segment"}
    segmenter = Segmenter(settings)
    rows, summary = segmenter.process(lines), segmenter.summary()
    measured = (len(rows) - summary["visitors"]) / (summary["page_views"] - summary["visitors"])
    assert 0.8 * switching < measured <= switching


def test_one_page_visitors_found_no_segment():
    people = readers(0, 10_000, lambda chance, _: [chance.choice(TOPICS[:3])])
    scraper = [line(f"/archive/{n % 300}", at=n // 3, user=f"s{n}") for n in range(30_000)]
    segmenter = Segmenter()
    segmenter.process(text for n, own in enumerate(people) for text in (own, *scraper[3 * n :][:3]))
    assert set(segmenter.engine.figures.names.values()) == {"general", "/arts", "/bikes", "/cakes"}
    assert segmenter.assignment("s29999")["segment"] == 0


def test_a_checkout_takes_no_audiences_purchases():
    chance, lines = random.Random(0), []
    for visitor in range(2500):
        topic = chance.choice(TOPICS[:3])
        pages = [f"/{topic}/{n}" for n in chance.sample(range(30), 4)]
        if topic == "bikes" and chance.random() < 0.3:
            pages += ["/address", "/pay", "/review", "/thanks"]
        lines += [
            line(p, at=visitor * 9 + k * chance.randrange(5, 9), user=f"u{visitor}")
            for k, p in enumerate(pages)
        ]
    segmenter = Segmenter({"goals.sale": "/thanks"})
    segmenter.process(lines)
    goals = {s["name"]: s["goals"]["sale"] for s in segmenter.summary()["segments"]}
    assert goals["/bikes"]["low"] < 0.3 < goals["/bikes"]["high"]
