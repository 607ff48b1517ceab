"""A snapshot with a good checksum and bad contents is refused, or runs. It never crashes."""

import os
import subprocess
import sys

import pytest

from stream_som import Segmenter
from tests.support import QUICK, ROOT, site_lines

STORED = ROOT / "tests" / "stored"


def sample(name, folder):
    if name.startswith("format-1"):
        return STORED / f"{name}.som"
    lines = 3000 if name == "ordered" else 150
    segmenter = Segmenter({**QUICK, "goals.sale": "/checkout", "segments.labels": {"1": "One"}})
    segmenter.process(site_lines(lines, pages_only=True))
    segmenter.forget("user2")
    segmenter.save(folder / "state.som")
    return folder / "state.som"


@pytest.mark.parametrize(
    ("name", "one_case_in"),
    [
        ("ordered", 23),
        ("format-1-pipeline", 23),
        *(
            pytest.param(name, 1, marks=[pytest.mark.long, pytest.mark.timeout(1200)])
            for name in ("ordered", "warming", "format-1-pipeline", "format-1-warming")
        ),
    ],
)
def test_no_spoilt_part_crashes_the_engine(tmp_path, name, one_case_in):
    # Bounds checks double the compiling, so only the full run turns them on.
    checks = {"NUMBA_BOUNDSCHECK": "1"} if one_case_in == 1 else {}
    done = subprocess.run(
        [sys.executable, "-m", "tests.storage.spoiling", sample(name, tmp_path), str(one_case_in)],
        capture_output=True,
        text=True,
        cwd=ROOT,
        env=os.environ | checks,
    )
    lines = done.stdout.splitlines()
    assert [text for text in lines if text.startswith("FAILED")] == []
    assert done.returncode == 0, (lines[-1:], done.stderr)
    assert int(lines[-1].removesuffix(" refused")) > 0


def test_a_warm_up_that_format_1_began_goes_on():
    segmenter = Segmenter.load(STORED / "format-1-warming.som")
    summary = segmenter.summary()
    assert [summary[key] for key in ("lines", "page_views", "visitors")] == [800, 795, 126]
    early = segmenter.provisional()
    assert (len(early), sum(row["views"] for row in early)) == (126, 795)
    rows = segmenter.process(site_lines(3000, pages_only=True)[800:1100])
    assert {row["visitor"] for row in early} <= {row["visitor"] for row in rows}
    assert len({row["segment"] for row in rows}) > 2
    fresh = Segmenter(segmenter.engine.settings)
    fresh.process(site_lines(3000, pages_only=True)[:1100])
    assert purchases(segmenter) == purchases(fresh) > 5


def purchases(segmenter):
    summary = segmenter.summary()
    counted = sum(entry["goals"]["sale"]["conversions"] for entry in summary["segments"])
    return counted + summary["unassigned_conversions"]["sale"]
