"""What the owner can change under a running model, and what the catalogue then says."""

import itertools
import json
import random
import re

import pytest
import zstandard

from stream_som import Segmenter
from stream_som.storage import snapshot
from tests.engine.visitors.harness import address
from tests.support import json_lines, line, run, write_log

TOPICS = ["arts", "bikes", "cakes", "clinic"]
MODEL = {"map.warmup": 1000, "map.revise_every": 600, "map.rows": 6, "map.cols": 6}
BUYING = {"arts": 0.3, "bikes": 0.05}  # the share of each audience that buys


def visits(first, people, topics=TOPICS, path="/{topic}/{n}"):
    """Each person reads six pages of one topic, and is named after it."""
    chance, lines = random.Random(first), []
    for person in range(first, first + people):
        topic, at = topics[person % len(topics)], person * 60
        pages = [path.format(topic=topic, n=n) for n in chance.sample(range(20), 6)]
        for page in pages + ["/thanks"] * (chance.random() < BUYING.get(topic, 0)):
            at += chance.randrange(4, 9)
            lines.append(line(page, at, address(person), f"{topic[:2]}{person}"))
    return lines


def trained(folder, settings=None, **options):
    segmenter = Segmenter({**MODEL, "goals.sale": "/thanks", **(settings or {})})
    segmenter.process(visits(0, 1200, **options))
    segmenter.save(folder / "model.som")
    return folder / "model.som"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("steering"))


def segment_ids(segmenter):
    """The segment that the last reader of each topic holds."""
    last = enumerate(TOPICS, 1196)
    return {topic: segmenter.assignment(f"{topic[:2]}{n}")["segment"] for n, topic in last}


@pytest.fixture(scope="module")
def ids(model):
    found = segment_ids(Segmenter.load(model))
    assert len(set(found.values()) - {0}) == len(TOPICS)
    return found


def live(segmenter):
    return {entry["id"]: entry for entry in segmenter.summary()["segments"]}


def successors(segmenter):
    return {entry["id"]: entry["successor"] for entry in segmenter.summary()["retired_segments"]}


def named_in(rows):
    return {
        id_ for row in rows for id_ in [row["segment"], *(i["segment"] for i in row["interests"])]
    }


def restarted(segmenter, folder, settings=None):
    segmenter.save(folder / "again.som")
    return Segmenter.load(folder / "again.som", settings)


@pytest.mark.parametrize("way", ["merge", "hide"])
def test_merging_and_hiding_publish_their_visitors_last_and_can_be_undone(
    model, ids, tmp_path, way
):
    gone, heir = ids["bikes"], ids["arts"] if way == "merge" else 0
    held = live(Segmenter.load(model))[gone]["visitors"]
    key = f"segments.{way}"
    segmenter = Segmenter.load(model, {key: [[heir, gone]] if way == "merge" else [gone]})
    rows = restarted(segmenter, tmp_path).process([])
    assert rows == segmenter.process([])
    assert [row["segment"] for row in rows if row["visitor"][:2] == "bi"].count(heir) >= held > 250
    assert (gone in live(segmenter), successors(segmenter)[gone]) == (False, heir)
    assert sum(entry["visitors"] for entry in live(segmenter).values()) == 1200

    segmenter = restarted(segmenter, tmp_path)
    later = segmenter.process(visits(1200, 400))
    assert gone not in named_in(rows + later)
    assert segmenter.assignment("bi1597")["segment"] == heir
    if way == "hide":
        assert "bikes" not in json.dumps(rows + later)

    segmenter = restarted(segmenter, tmp_path, {key: []})
    back = {row["visitor"]: row["segment"] for row in segmenter.process([])}
    assert back["bi1197"] == back["bi1597"] == gone
    assert live(segmenter)[gone]["visitors"] > 350


def test_steering_through_the_command_line(model, ids, tmp_path):
    log = write_log(tmp_path / "next.log", visits(1200, 4))
    merge, hide = f"[[{ids['arts']},{ids['bikes']}]]", f"[{ids['cakes']}]"
    changes = [f"segments.merge={merge}", f"segments.hide={hide}", "pages.exclude=/clinic"]
    changes += [f"segments.pin={ids['arts']}"]
    run("replay", log, "--from", model, "--out", tmp_path / "out", *(f"--set={c}" for c in changes))
    rows = json_lines((tmp_path / "out/assignments.jsonl").read_text())
    held = {row["visitor"]: row["segment"] for row in rows}
    assert [held[id_] for id_ in ("bi1197", "ca1198", "cl1199")] == [ids["arts"], 0, 0]
    for name in ("assignments.jsonl", "summary.json", "report.html"):
        assert "clinic" not in (tmp_path / "out" / name).read_text(), name


def test_a_pinned_segment_outlives_its_readers(model, ids):
    later = visits(12_000, 4000, ["arts", "bikes", "dogs", "films", "golf"])
    free, pinned = Segmenter.load(model), Segmenter.load(model, {"segments.pin": [ids["cakes"]]})
    free.process(later), pinned.process(later)
    assert ids["cakes"] in successors(free)
    assert ids["clinic"] in successors(pinned)
    assert "cakes" in live(pinned)[ids["cakes"]]["name"]


def test_a_label_stays_with_one_audience(model, ids, tmp_path):
    segmenter = Segmenter.load(model, {"segments.labels": {"/bikes": "Cyclists"}})
    rows = segmenter.process(visits(1200, 100))
    segmenter = restarted(segmenter, tmp_path)
    rows += segmenter.process(visits(1300, 2000, ["arts", "bikes", "bikes/road", "bikes/bmx"]))
    assert len(live(segmenter).keys() - ids.values() - {0}) > 0
    assert {row["segment"] for row in rows if row["segment_name"] == "Cyclists"} == {ids["bikes"]}


def without_settings(path):
    """A snapshot's bytes, apart from the settings, which name what they exclude."""
    packed = b"".join(snapshot.encode(snapshot.load(path)["engine"]))[len(snapshot._MAGIC) + 4 : -4]
    return zstandard.ZstdDecompressor().decompressobj().decompress(packed)


@pytest.mark.parametrize("by", ["path", "category"])
def test_an_exclusion_purges_what_was_learned(model, tmp_path, by):
    if by == "category":
        pages = itertools.product(TOPICS, range(20))
        rows = (f"/{topic}/{n},{topic.title()},About {topic} {n}\n" for topic, n in pages)
        (tmp_path / "pages.csv").write_text("".join(rows))
        model = trained(tmp_path, {"sections.categories": str(tmp_path / "pages.csv")})
    before = Segmenter.load(model)
    gone = segment_ids(before)["clinic"]
    assert re.search(b"(?i)clinic", without_settings(model))

    segmenter = Segmenter.load(model, {"pages.exclude": ["/clinic" if by == "path" else "CLINIC"]})
    rows = segmenter.process([])
    assert sum(row["visitor"][:2] == "cl" for row in rows) == 300
    assert {
        (row["segment"], len(row["interests"])) for row in rows if row["visitor"][:2] == "cl"
    } == {(0, 0)}
    assert successors(segmenter)[gone] == 0
    for _ in range(2):
        segmenter.save(tmp_path / "purged.som")
        assert not re.search(b"(?i)clinic", without_settings(tmp_path / "purged.som"))
        assert "clinic" not in json.dumps([rows, segmenter.summary()]).lower()
        assert gone not in named_in(rows)
        rows = segmenter.process(visits(1200, 400))
    assert {
        topic: id_ for topic, id_ in segment_ids(before).items() if id_ != gone
    }.items() <= segment_ids(segmenter).items()


def test_an_exclusion_during_the_warm_up_purges_too(tmp_path):
    segmenter = Segmenter(MODEL)
    segmenter.process(visits(0, 150))
    segmenter = restarted(segmenter, tmp_path, {"pages.exclude": ["/clinic"]})
    rows = segmenter.process(visits(150, 100))
    segmenter.save(tmp_path / "purged.som")
    assert rows and "clinic" not in json.dumps([rows, segmenter.summary()])
    assert b"clinic" not in without_settings(tmp_path / "purged.som")


def test_a_new_model_gives_like_audiences_their_old_ids(model, ids):
    catalogue = [
        entry | {"id": entry["id"] and entry["id"] + 40}
        for entry in live(Segmenter.load(model)).values()
    ]
    segmenter = Segmenter({**MODEL, "map.seed": 5})
    segmenter.engine.inherit(catalogue)
    segmenter.process(visits(0, 1200, ["arts", "bikes", "cakes", "dogs"]))
    for n, topic in enumerate(TOPICS[:3], 1196):
        assert segmenter.assignment(f"{topic[:2]}{n}")["segment"] == ids[topic] + 40
    assert successors(segmenter)[ids["clinic"] + 40] == 0
    assert segmenter.assignment("do1199")["segment"] > 40 + max(ids.values())


def test_dropping_the_visitors_keeps_the_segments(model, ids):
    segmenter = Segmenter.load(model, secret="another", drop_visitors=True)
    assert (segmenter.summary()["visitors"], segmenter.assignment("ar1196")) == (0, None)
    segmenter.process(visits(800, 400))
    assert segment_ids(segmenter) == ids
    assert sum(entry["visitors"] for entry in live(segmenter).values()) == 400


def test_publishing_on_segment_gives_only_the_changes_of_segment(model):
    every, few = (
        Segmenter.load(model, {"publish.on": on}).process(visits(1200, 200))
        for on in ("cell", "segment")
    )
    held, changes = {}, []
    for row in every:
        if held.get(row["visitor"]) != row["segment"]:
            changes.append(row)
        held[row["visitor"]] = row["segment"]
    assert few == changes != every


def test_interests_follow_what_a_visitor_reads(model, ids):
    segmenter = Segmenter.load(model)
    pages = ["/arts/1", "/cakes/1", "/arts/2", "/cakes/2", "/arts/3"]
    segmenter.process(line(page, 80_000 + 30 * n, user="ann") for n, page in enumerate(pages))
    interests = segmenter.assignment("ann")["interests"]
    assert [interest["segment"] for interest in interests] == [ids["arts"], ids["cakes"]]
    assert 0.5 < sum(interest["weight"] for interest in interests) <= 1


def test_top_pages_are_the_segments_own(model, ids):
    pages = live(Segmenter.load(model))[ids["cakes"]]["top_pages"]
    assert len(pages) == 10
    assert all(page["page"].startswith("/cakes/") and page["lift"] > 3 for page in pages)


@pytest.mark.parametrize("people", [175, 1200], ids=["just past the warm-up", "long after"])
def test_conversion_rates_cover_the_planted_ones(people):
    segmenter, lines = Segmenter({**MODEL, "goals.sale": "/thanks"}), visits(0, people)
    segmenter.process(lines)
    goals = {entry["id"]: entry["goals"]["sale"] for entry in live(segmenter).values()}
    assert sum(goal["converted"] for goal in goals.values()) == sum(
        "/thanks" in text for text in lines
    )
    assert sum(goal["of_visitors"] for goal in goals.values()) == people
    for visitor, rate in [("ar0", BUYING["arts"]), ("bi1", BUYING["bikes"]), ("ca2", 0)]:
        goal = goals[segmenter.assignment(visitor)["segment"]]
        assert goal["low"] <= rate <= goal["high"] < rate + 0.25
