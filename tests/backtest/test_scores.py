import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

from stream_som.backtest import scores
from stream_som.backtest.scores import Scores, verdicts
from stream_som.engine.engine import Placed
from tests.support import real_data, run


def loyal_visitors(count):
    """Each reads one of four sections four times. Cells know which, and segments are noise."""
    random = np.random.default_rng(0)
    keys = np.repeat(random.integers(1 << 62, size=count), 4)
    sections = np.repeat(random.integers(4, size=count), 4)
    return Placed(keys, sections, sections + 7, random.integers(2, size=4 * count))


def test_a_perfect_label_and_a_useless_one():
    judge = Scores(4)
    judge.observe([loyal_visitors(20_000)])
    result = judge.result()
    assert result["cells"] == pytest.approx({"foresight": 2, "switching": 0}, abs=0.01)
    assert result["segments"] == pytest.approx({"foresight": 0, "switching": 0.5}, abs=0.01)
    assert ["than the segments" in verdict for verdict in verdicts(result)] == [True, True]


def test_memory_is_bounded_by_sampling_visitors(monkeypatch):
    monkeypatch.setattr(scores, "MAX_VIEWS", 10_000)
    judge = Scores(4)
    judge.observe(
        Placed(*columns)
        for columns in zip(*(np.split(c, 40) for c in loyal_visitors(50_000)), strict=True)
    )
    assert sum(part.shape[1] for part in judge._views) <= 10_000
    assert judge.result()["cells"]["foresight"] == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(
    ("log", "least", "name"),
    [("msnbc-1999", 1.05, "/weather"), ("nasa-1995", 0.9, "/history/apollo")],
)
def test_real_sites(tmp_path, log, least, name):
    labels = []
    for seed in (1, 0):
        run(
            "replay",
            real_data(f"logs/{log}.log.xz"),
            "--out",
            tmp_path,
            "--set",
            f"map.seed={seed}",
        )
        labels.append(
            pl.read_ndjson(tmp_path / "assignments.jsonl")
            .group_by("visitor")
            .last()
            .sort("visitor")
        )
    summary = json.loads((tmp_path / "summary.json").read_text())
    cells, segments, last, favourite = (summary["scores"][label] for label in scores.LABELS)
    assert cells["foresight"] >= least * last["foresight"]
    assert cells["switching"] < last["switching"]
    assert segments["foresight"] >= favourite["foresight"]
    assert adjusted_rand_score(labels[0]["segment"], labels[1]["segment"]) >= 0.8
    assert name in [segment["name"] for segment in summary["segments"]]


@pytest.mark.parametrize("log", ["erddap-2024", "rootly-2025", "semicomplete-2015", "zanbil-2019"])
def test_thin_real_logs_say_so(log):
    assert "the data are thin" in run("replay", real_data(f"logs/{log}.log.xz")).stderr
