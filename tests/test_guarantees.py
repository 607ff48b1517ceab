"""What must always hold, over any batch sizes and any stop-and-continue point."""

import itertools
import json
import random
import re
from collections import Counter, defaultdict

import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_som import Segmenter
from stream_som.logs.parser import Block
from stream_som.output.assignments import Forgotten, as_dicts
from stream_som.output.report.page import MapView, render
from stream_som.storage import snapshot
from stream_som.traffic.views import Views
from tests.support import QUICK, SECRET, as_bytes, line, site_lines

few = settings(max_examples=8)
SIZE = 3000


def awkward_log(seed):
    """Days of traffic with junk, scanners, bad clocks, late ids and passing topics."""
    chance = random.Random(seed)
    topics = [f"/{a}{b}" for a, b in itertools.product("abcdef", "xyz")]
    lines = []
    for n in range(SIZE):
        person = n // 20 + chance.randrange(40)
        topic = topics[(n // 1000 * 4 + person % 4 * 2 + chance.randrange(2)) % len(topics)]
        cookie = f' "uid=c{person}"' if person % 2 and chance.random() < 0.8 else ""
        text = line(
            chance.choices(
                [
                    f"{topic}/{chance.randrange(50)}.html?token=hush",
                    "/",
                    "/.env",
                    "/buy",
                    "/a.css",
                ],
                [30, 3, 1, 1, 3],
            )[0],
            at=n * 200 + chance.choices([0, -5000, 10**8], [100, 3, 1])[0],
            client=f"198.51.{person // 200}.{person % 200}",
            user=f"u{person}" if person % 3 == 0 and chance.random() < 0.7 else "-",
            status=chance.choices([200, 404], [12, 1])[0],
            referrer=chance.choice(["-", "https://search.example/?q=hush", "http://198.51.0.7/"]),
        )
        lines.append((text + cookie)[: chance.choices([None, 30, 0], [200, 1, 1])[0]])
    return lines


models = st.fixed_dictionaries(
    {
        "profiles.max_visitors": st.sampled_from([30, 10_000]),
        "profiles.forget_days": st.sampled_from([1, 30]),
        "profiles.normalizer": st.sampled_from(["rarity", "minmax"]),
        "sections.max": st.sampled_from([5, 256]),
        "map.revise_every": st.sampled_from([60, 300]),
        "map.lattice": st.sampled_from(["rectangular", "hexagonal"]),
    }
).map(lambda chosen: {**QUICK, "goals.sale": "/buy", "identity.cookie": "uid", **chosen})
logs = st.integers(0, 50).map(awkward_log)
cuts = st.lists(st.integers(0, SIZE) | st.integers(0, 300), max_size=6).map(
    lambda at: [0, *sorted(at), SIZE]
)


def erased_at(place):
    """Some of the logins and cookies that are about at a place in an awkward log."""
    return [f"{kind}{place // 20 + n}" for n in range(0, 40, 5) for kind in "uc"]


def saved(segmenter, folder):
    segmenter.save(folder / "state.som")
    return (folder / "state.som").read_bytes()


def unpacked(segmenter, folder):
    packed = saved(segmenter, folder)[len(snapshot._MAGIC) + 4 : -4]
    return zstandard.ZstdDecompressor().decompressobj().decompress(packed)


@few
@given(logs, models, cuts, st.booleans())
def test_same_lines_same_answer(tmp_path, lines, model, bounds, restarting):
    whole, pieces, rows = Segmenter(model), Segmenter(model), []
    erasing = sorted({bounds[1], SIZE})
    for first, last in itertools.pairwise(bounds):
        rows += pieces.process(lines[first:last])
        if last in erasing:
            pieces.forget(erased_at(last))
        pieces.provisional(), pieces.summary()  # looking must change nothing
        if restarting:
            saved(pieces, tmp_path)
            pieces = Segmenter.load(tmp_path / "state.som")
    expected = []
    for first, last in itertools.pairwise([0, *erasing]):
        expected += whole.process(lines[first:last])
        whole.forget(erased_at(last))
    assert rows == expected != []
    assert pieces.summary() == whole.summary()
    assert saved(pieces, tmp_path) == saved(whole, tmp_path)


@few
@given(logs, st.integers(10, 250))
def test_no_noise(lines, warmup):
    segmenter, remaining = Segmenter({**QUICK, "map.warmup": warmup}), iter(lines)
    while segmenter.engine.learned < warmup - 1:
        assert segmenter.process(next(remaining)) == []
    early = segmenter.provisional()
    assert all(row["provisional"] for row in early)
    assert len(early) == segmenter.summary()["visitors"]
    rows = next(filter(None, map(segmenter.process, remaining)))
    assert segmenter.summary()["page_views"] == sum(row["views"] for row in rows) == warmup
    assert len(rows) == len({row["visitor"] for row in rows}) == segmenter.summary()["visitors"]


@few
@given(logs, logs, models, st.integers(400, SIZE))
def test_no_hindsight(lines, other_future, model, cut):
    past = Segmenter(model).process(lines[:cut])
    assert Segmenter(model).process(lines[:cut] + other_future[cut:])[: len(past)] == past != []


@few
@given(logs, models, cuts)
def test_nothing_vanishes_and_memory_is_bounded(lines, model, bounds):
    segmenter = Segmenter(model)
    for first, last in itertools.pairwise(bounds):
        segmenter.process(lines[first:last])
        segmenter.forget(erased_at(last))
        summary = segmenter.summary()
        assert summary["lines"] == last == summary["page_views"] + sum(summary["skipped"].values())
        assert summary["visitors"] <= model["profiles.max_visitors"]
        assert len(summary["sections"]) <= model["sections.max"]
    assert sum(segment["visitors"] for segment in summary["segments"]) == summary["visitors"]


def messages_by_visitor(engine, parts):
    """For each id, its assignments in order, with None for a tombstone."""
    messages = defaultdict(list)
    for batch in (batch for views in parts for batch in engine.process(views).published):
        ids = batch.visitors.series() if len(batch.visitors.starts) else []
        rows = [None] * len(ids) if isinstance(batch, Forgotten) else as_dicts([batch], 6)
        for visitor, row in zip(ids, rows, strict=True):
            messages[visitor].append(row)
    return messages


@few
@given(logs, models, cuts)
def test_the_output_is_a_table_of_current_visitors(lines, model, bounds):
    segmenter, parts = Segmenter(model), []
    for first, last in itertools.pairwise(bounds):
        read = segmenter.front.read(Block(as_bytes(lines[first:last])))
        parts += [Views.concat([judged.views, Views.erasures([])]) for judged in read]
        parts.append(Views.erasures([id_.encode() for id_ in erased_at(last)]))
    # In one batch, an id may leave and come back, so the order of its messages is at stake.
    messages = messages_by_visitor(segmenter.engine, [Views.concat(parts)])
    assert messages == messages_by_visitor(Segmenter(model).engine, parts)
    for rows in messages.values():
        for before, row in itertools.pairwise([None, *rows]):
            assert row != before
            assert not (before and row) or row["views"] > before["views"]
    table = {visitor: rows[-1] for visitor, rows in messages.items() if rows[-1]}
    assert len(table) == segmenter.summary()["visitors"]
    assert all(segmenter.assignment(id_)["cell"] == row["cell"] for id_, row in table.items())
    assert not any(map(segmenter.assignment, erased_at(SIZE)))
    cells = np.bincount([row["cell"] for row in table.values()], minlength=30)
    assert segmenter.engine.figures.cell_visitors.tolist() == cells.tolist()


@pytest.mark.parametrize("place", [100, 1500], ids=["in the warm-up", "after it"])
def test_an_erased_visitor_leaves_no_byte_and_no_count(tmp_path, place):
    lines = awkward_log(0)
    ann = [
        line(f"/ax/{n}.html", place * 200 + 9 * n, "192.0.2.1", user) + ' "uid=her-cookie"'
        for n, user in enumerate(["-", "-", "annabel", "annabel"])
    ]
    segmenter = Segmenter({**QUICK, "identity.cookie": "uid"})
    segmenter.process(lines[:place] + ann)
    before = segmenter.summary()["visitors"]
    assert b"annabel" in unpacked(segmenter, tmp_path)
    segmenter.forget("annabel")
    assert segmenter.summary()["visitors"] == before - 1
    assert not re.search(b"annabel|her-cookie", unpacked(segmenter, tmp_path))
    rows = Segmenter.load(tmp_path / "state.som").process(lines[place:])
    assert rows and not {"annabel", "her-cookie"} & {row["visitor"] for row in rows}


def test_a_warm_up_ends_though_everyone_in_it_was_erased():
    segmenter = Segmenter(QUICK)
    segmenter.process(line(f"/a/{n}", at=9 * n, user=f"u{n % 20}") for n in range(199))
    segmenter.forget(f"u{n}" for n in range(20))
    assert segmenter.provisional() == []
    assert [row["visitor"] for row in segmenter.process(line(at=2000, user="last"))] == ["last"]
    assert segmenter.process(site_lines(3000, pages_only=True))


def test_endless_urls_agents_and_visitors_leave_the_state_flat():
    segmenter, sizes = Segmenter({**QUICK, "profiles.max_visitors": 500}), []
    for first in range(0, 100_000, 20_000):
        names = ("".join(chr(97 + int(d)) for d in str(n)) for n in range(first, first + 20_000))
        segmenter.process(
            line(f"/{name}/x", at=first + n, agent=f"Mozilla/5.0 {name}")
            for n, name in enumerate(names)
        )
        arrays = []
        json.dumps(segmenter.engine.state(), default=arrays.append)
        sizes.append(sum(array.nbytes for array in arrays))
    assert max(sizes) < 1.1 * sizes[1]  # by then the table of pages is full


@settings(max_examples=6)
@given(logs, st.sampled_from([100, SIZE]))
def test_private(tmp_path, lines, length):
    rare = [
        line("/members/only-four", at=n, user=f"m{n % 4}").replace(
            "only-four", "only-four" + "/" * (n % 2)
        )
        for n in range(40)
    ]
    segmenter = Segmenter({**QUICK, "pages.repeat_minutes": 0})
    rows = segmenter.process(rare + lines[:length]) + segmenter.provisional()
    state = unpacked(segmenter, tmp_path)
    page = render(segmenter.summary(), MapView.of(segmenter.engine))
    everything = json.dumps([rows, segmenter.summary(), page]).encode() + state
    assert b"/ax" in state or length < SIZE
    assert not re.search(
        rb"198\.51\.|203\.0\.113|hush|Firefox|members|only-four|" + SECRET.encode(), everything
    )


def test_a_line_from_the_future_makes_no_one_forgotten():
    lines = site_lines(3000, pages_only=True)
    clean, disturbed = Segmenter(QUICK), Segmenter(QUICK)
    future = [line(at=10**8, user="late")] * 100
    assert disturbed.process(lines[:1500] + future + lines[1500:]) == clean.process(lines)
    assert disturbed.summary()["skipped"]["future"] == 100


def test_a_long_pause_loses_no_line_and_forgets_who_left():
    def visit(n, at):
        return line(f"/{'ab'[n % 2]}/{n}", at=at, user=f"u{at // 10**6}-{n % 50}")

    segmenter = Segmenter(QUICK)
    segmenter.process(
        [visit(n, n) for n in range(500)] + [visit(n, 40 * 86_400 + n) for n in range(500)]
    )
    assert segmenter.summary()["page_views"] == 1000
    assert (segmenter.assignment("u0-1"), segmenter.assignment("u3-1")["views"]) == (None, 10)


def test_a_heavy_visitor_does_not_own_the_map():
    lines = site_lines(20_000, pages_only=True, drift=False)
    stamps = [re.search(r"\[.*?\]", text)[0] for text in lines]
    heavy = [
        re.sub(r"\[.*?\]", stamp, line(f"/hobby/{n}", user="heavy"))
        for n, stamp in enumerate(stamps)
    ]
    segmenter = Segmenter()
    segmenter.process(itertools.chain.from_iterable(zip(lines, heavy, strict=True)))
    cells = Counter(segmenter.engine.figures.segment_of_cell.tolist())
    assert segmenter.assignment("heavy")["views"] > 15_000
    assert cells[segmenter.assignment("heavy")["segment"]] <= 15
    assert np.isfinite(segmenter.engine.errors).all()
