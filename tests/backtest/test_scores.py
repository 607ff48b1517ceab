import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

from stream_som._native.column import Texts
from stream_som.backtest import scores
from stream_som.backtest.scores import Scores, verdicts
from stream_som.engine.engine import Placed, Revised
from tests.support import as_bytes, real_data, run

FOLDERS = Texts.of(as_bytes(f"h/{folder}/page" for folder in "abcd"))


def views(folders, cells, segments, seed=0):
    """Each visitor makes four views in a row."""
    keys = np.random.default_rng([seed, 1]).integers(1 << 62, size=len(folders) // 4)
    return Placed(np.repeat(keys, 4), FOLDERS.take(folders), cells, segments)


def loyal_visitors(count, seed=0):
    """Each keeps to one of four folders. Cells know which, and segments are noise."""
    random = np.random.default_rng(seed)
    folders = np.repeat(random.integers(4, size=count), 4)
    return views(folders, folders + 7, random.integers(2, size=4 * count), seed)


def judged(*trace):
    judge = Scores()
    judge.observe(trace)
    return judge


def blurred(labels, seed, share=0.3):
    """Some of the labels are drawn again at random."""
    random = np.random.default_rng([seed, 2])
    return np.where(random.random(len(labels)) < share, random.permutation(labels), labels)


def test_a_perfect_label_and_a_useless_one():
    result = judged(loyal_visitors(20_000)).result()
    for label, bits, switching in [("cells", 2, 0), ("segments", 0, 0.5), ("last_section", 2, 0)]:
        assert result[label]["foresight"] == pytest.approx(bits, abs=0.02)
        assert result[label]["switching"] == pytest.approx(switching, abs=0.01)
    assert ["than the segments" in verdict for verdict in verdicts(result)] == [True, True]


def test_popularity_that_only_changes_with_time_gives_nothing():
    folders = np.repeat(np.arange(4), 14_000)  # a whole number of the periods that are scored
    result = judged(views(folders, folders, folders)).result()
    assert result["cells"]["foresight"] == pytest.approx(0, abs=0.05)


def test_a_hundred_cells_on_a_small_log_are_not_punished():
    placed, noise = loyal_visitors(2000), np.random.default_rng(5).integers(100, size=8000)
    result = judged(placed._replace(cells=noise)).result()
    assert result["cells"]["foresight"] == pytest.approx(0, abs=0.01)
    coarse = blurred(placed.cells, 0)
    result = judged(placed._replace(cells=coarse * 25 + noise % 25, segments=coarse)).result()
    assert result["cells"]["foresight"] > 0.85 * result["segments"]["foresight"]


def test_the_interval_holds_the_usual_score_and_narrows_with_more_visitors():
    def score(count, seed):
        placed = loyal_visitors(count, seed)
        return judged(placed._replace(cells=blurred(placed.cells, seed))).result()["cells"]

    small, large = pl.DataFrame([score(1000, seed) for seed in range(30)]), score(16_000, 0)
    usual = small["foresight"].mean()
    assert ((small["low"] < usual) & (usual < small["high"])).mean() >= 0.8
    assert 0 < large["high"] - large["low"] < (small["high"] - small["low"]).mean() / 2


def test_labels_that_differ_by_chance_are_level_and_a_worse_one_is_not():
    placed = loyal_visitors(2000)

    def score(seed, share):
        return judged(placed._replace(cells=blurred(placed.cells, seed, share))).scores()["cells"]

    first = score(0, 0.3)
    assert first.is_level_with(first)
    assert sum(first.is_level_with(score(seed, 0.3)) for seed in range(1, 11)) >= 7
    assert not first.is_level_with(score(1, 0.4))


def test_too_few_returning_visitors_get_no_scores():
    assert judged().result() == judged(loyal_visitors(20)).result() == {}


def test_memory_is_bounded_by_sampling_visitors_and_revisions(monkeypatch):
    monkeypatch.setattr(scores, "MAX_VIEWS", 10_000)
    judge = judged(*(loyal_visitors(1250, seed) for seed in range(40)))
    assert sum(part.shape[1] for part in judge._views) <= 10_000
    assert judge.result()["cells"]["foresight"] == pytest.approx(2, abs=0.1)
    judge.observe(Revised(count, count, 0.0, 0.0, np.zeros(1)) for count in range(5000))
    assert len(judge.timeline) <= scores.MAX_REVISIONS
    assert judge.timeline[0].page_views == 0 and judge.timeline[-1].page_views > 4900


@pytest.mark.parametrize(
    ("log", "bits", "name"), [("msnbc-1999", 1.1, "weather"), ("nasa-1995", 0.45, "apollo")]
)
def test_real_sites(tmp_path, log, bits, name):
    path, labels = real_data(f"logs/{log}.log.xz"), []
    for seed in (1, 0):
        run("replay", path, "--out", tmp_path, "--set", f"map.seed={seed}")
        rows = pl.read_ndjson(tmp_path / "assignments.jsonl")
        labels.append(rows.group_by("visitor").last().sort("visitor")["segment"])
    summary = json.loads((tmp_path / "summary.json").read_text())
    cells, segments, last, favourite = (summary["scores"][label] for label in scores.LABELS)
    assert cells["foresight"] >= 0.9 * last["foresight"]
    assert segments["foresight"] >= bits
    # A rule may foresee more only by being less steady.
    for rule in (last, favourite):
        assert segments["foresight"] >= rule["foresight"] or rule["switching"] > 0.2
    assert segments["switching"] <= 0.2
    assert adjusted_rand_score(*labels) >= 0.75
    assert any(name in segment["name"] for segment in summary["segments"])


@pytest.mark.parametrize("log", ["erddap-2024", "rootly-2025", "semicomplete-2015", "zanbil-2019"])
def test_thin_real_logs_say_so(log):
    assert "the data are thin" in run("replay", real_data(f"logs/{log}.log.xz")).stderr
