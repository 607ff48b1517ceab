import json
import random
import struct
import zlib
from pathlib import Path

import pytest
import zstandard

from stream_som import SOM, Segmenter, UserError
from stream_som.storage import snapshot
from tests.support import QUICK, START, line, site_lines

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def saved(tmp_path):
    segmenter = Segmenter({**QUICK, "goals.sale": "/checkout"})
    segmenter.process(site_lines(3000))
    segmenter.save(tmp_path / "state.som")
    return tmp_path / "state.som"


def test_any_damage_is_refused(saved):
    whole, chance = saved.read_bytes(), random.Random(0)
    for at in [0, 10, len(whole) - 1, *(chance.randrange(len(whole)) for _ in range(30))]:
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]):
            saved.write_bytes(damaged)
            with pytest.raises(UserError, match="damaged"):
                Segmenter.load(saved)


def crafted(path, version, header):
    text = json.dumps(header).encode()
    data = (
        b"STREAMSOM\n"
        + struct.pack("<I", version)
        + zstandard.compress(struct.pack("<I", len(text)) + text)
    )
    path.write_bytes(data + struct.pack("<I", zlib.crc32(data)))
    return path


@pytest.mark.parametrize(
    ("version", "header", "message"),
    [
        (99, {}, "has format 99; upgrade"),
        (1, {"a": {"\0array": "<f8", "shape": [1 << 40]}}, "limit of 16 GiB"),
        (1, {"a": {"\0array": "|O", "shape": [1]}}, "Python objects"),
        (1, {"a": {"\0array": "<f8", "shape": [9]}}, "cannot open"),
    ],
)
def test_snapshots_past_the_limits(tmp_path, version, header, message):
    with pytest.raises(UserError, match=message):
        snapshot.load(crafted(tmp_path / "s", version, header))


def test_under_another_key_only_the_model_loads_and_only_when_asked(saved):
    with pytest.raises(UserError, match="another key"):
        Segmenter.load(saved, secret="other")
    model = Segmenter.load(saved, secret="other", drop_visitors=True)
    assert model.summary()["visitors"] == 0
    assert "football" in model.process(line("/football/1.html"))[0]["segment_name"]


def test_settings_are_applied_or_refused(saved):
    with pytest.raises(UserError, match=r"map\.rows is 9, but the saved model was built with 5"):
        Segmenter.load(saved, {"map.rows": 9})
    before = Segmenter.load(saved).summary()["segments"]
    changes = {
        "goals": {"new": "/x", "sale": "/checkout"},
        "profiles.max_visitors": 20,
        "map.rate_floor": 0.1,
    }
    after = Segmenter.load(saved, changes)
    assert [s["goals"]["sale"] for s in after.summary()["segments"]] == [
        s["goals"]["sale"] for s in before
    ]
    after.process(line())
    assert after.summary()["visitors"] <= 20
    assert after.engine.model.map.current("rate") == pytest.approx(0.1)


def test_a_frozen_model_assigns_and_learns_nothing(saved):
    def learned():
        model = frozen.engine.model
        parts = {"map": model.map.state(), "registry": model.segments.registry.state()}
        lessons = model.topics.nodes.records["lessons"].copy()
        return b"".join(snapshot.encode(parts | {"lessons": lessons}))

    frozen = Segmenter.load(saved, frozen=True)
    before = learned()
    assert len(frozen.process(site_lines(9000, seed=5))) > 500
    assert learned() == before


def test_format_1_opens_whole():
    """These files are never rewritten. A new format adds its own beside them."""
    expected = json.loads((STORED / "format-1.json").read_text())
    segmenter, old = Segmenter.load(STORED / "format-1-pipeline.som"), expected["summary"]
    summary = segmenter.summary()
    for key in ("lines", "page_views", "skipped", "visitors", "retired_segments"):
        assert summary[key] == old[key]
    for new, then in zip(summary["segments"], old["segments"], strict=True):
        for key in ("id", "name", "share", "visitors", "views", "cells", "top_referrers"):
            assert new[key] == then[key]
        assert new["goals"]["sale"]["conversions"] == then["goals"]["sale"]["conversions"]
    assert SOM.load(STORED / "format-1-map.som").weights.tolist() == expected["weights"]

    # Each id means what it did: a first page leads where it led, now and many revisions later.
    doors = {page: id_ for page, id_ in old["first_view_segments"].items() if id_}
    for later in ([], site_lines(30_000, seed=3, drift=False)[3060:]):
        segmenter.process(later)
        at = segmenter.engine.figures.log_time - START
        rows = segmenter.process(
            line(f"{page}/1.html", at, user=f"{len(later)}{page}") for page in doors
        )
        assert [row["segment"] for row in rows] == list(doors.values())
