import json
import random
import struct
import zlib
from pathlib import Path

import pytest
import zstandard

from stream_som import SOM, Segmenter, UserError
from stream_som.storage import snapshot
from tests.support import QUICK, line, site_lines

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
    frozen = Segmenter.load(saved, frozen=True)
    before = b"".join(snapshot.encode(frozen.engine.model.state()))
    assert len(frozen.process(site_lines(9000, seed=5))) > 500
    assert b"".join(snapshot.encode(frozen.engine.model.state())) == before


def test_format_1_opens_whole():
    """These files are never rewritten. A new format adds its own beside them."""
    expected = json.loads((STORED / "format-1.json").read_text())
    segmenter = Segmenter.load(STORED / "format-1-pipeline.som")
    assert segmenter.summary() == expected["summary"]
    assert segmenter.process(expected["lines"]) == expected["assignments"]
    assert segmenter.process(site_lines(9000, seed=3)[3060:])  # through several revisions
    assert SOM.load(STORED / "format-1-map.som").weights.tolist() == expected["weights"]
