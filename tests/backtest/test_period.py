"""A run from a snapshot, against counts made by hand from the lines."""

import pytest

from stream_som import Segmenter
from stream_som.backtest.replay import Replay
from stream_som.logs.lines import LineCutter
from stream_som.output.report.table import summary_text
from tests.support import QUICK, as_bytes, line

TOPICS = ("golf", "opera", "cakes")
DAY = 86_400


def day_of_visits(day, people, source, topics=TOPICS):
    """Each person reads five pages of one topic. Every fourth then buys."""
    for person in people:
        user, topic, at = f"u{person}", topics[person % len(topics)], day * DAY + person * 9
        for step in range(5):
            referrer = "-" if step else f"https://{source}/"
            yield line(
                f"/{topic}/{(person + step + day) % 7}", at + step, user=user, referrer=referrer
            )
        if person % 4 == day % 4:
            yield line("/thanks", at + 6, user=user, method="POST")


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    segmenter = Segmenter({**QUICK, "goals.sale": "/thanks"})
    segmenter.process(day_of_visits(0, range(300), "old.example"))
    segmenter.save(path := tmp_path_factory.mktemp("period") / "snapshot.som")
    return path


def continued(snapshot, lines, out=None, settings=None, frozen=True):
    replay = Replay(Segmenter.load(snapshot, settings, frozen=frozen), scored=True)
    return replay.run(LineCutter().feed(as_bytes(lines)), [], out)


@pytest.mark.parametrize("frozen", [True, False])
def test_the_figures_are_the_runs_own(snapshot, frozen):
    summary = continued(snapshot, day_of_visits(5, range(240, 360), "new.example"), frozen=frozen)
    segments = summary["segments"]
    assert summary["period"]["first"].startswith("2026-03-06")
    assert (summary["seen_visitors"], summary["visitors"]) == (120, 360)
    assert sum(entry["views"] for entry in segments) == summary["page_views"] == 600
    for part, total in {"conversions": 30, "converted": 30, "of_visitors": 120}.items():
        assert sum(entry["goals"]["sale"][part] for entry in segments) == total
    assert {top["site"] for entry in segments for top in entry["top_referrers"]} == {"new.example"}
    assert {p["day"] for entry in segments for p in entry["daily_visitors"]} == {"2026-03-06"}


def test_a_shift_of_interest_is_shown_against_the_snapshot(snapshot, tmp_path):
    summary = continued(
        snapshot, day_of_visits(5, range(400, 500), "a.example", ["opera"]), tmp_path
    )
    riser = summary["snapshot"]["segments"][0]
    assert "opera" in riser["name"]
    assert riser["view_share_before"] < 0.4 < 0.8 < riser["view_share"]
    assert f"{riser['view_share']:.1%}" in summary_text(summary)
    assert "Share of page views before" in (tmp_path / "report.html").read_text()


def test_segments_merged_for_the_run_bring_no_earlier_counts(snapshot):
    ids = [entry["id"] for entry in Segmenter.load(snapshot).summary()["segments"] if entry["id"]]
    lines = day_of_visits(5, range(400, 430), "a.example")
    summary = continued(snapshot, lines, settings={"segments.merge": [ids[:2]]})
    assert sum(entry["views"] for entry in summary["segments"]) == 150


def test_a_run_with_no_page_view_has_no_period(snapshot, tmp_path):
    summary = continued(snapshot, [line("/logo.png", DAY)], tmp_path)
    assert (summary["period"], summary["seen_visitors"]) == (None, 0)
