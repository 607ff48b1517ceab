"""Whole replays of 5 million lines, beside GoAccess and a plain script."""

import json
import re
import sys
from collections.abc import Iterator

from benchmarks.harness import COMMAND, SCRATCH, Row, Run, generated, rates, timed

LINES = 5_000_000
PLAIN_LINES = 500_000  # the script's rate is flat, and the whole log would take it minutes


def counted(run: Run, what: str = "lines") -> int:
    return int(re.search(rf"([\d,]+) {what}", run.output)[1].replace(",", ""))


def run() -> Iterator[Row]:
    timed(*COMMAND, "replay", generated("mixed.log", 100_000))  # compiles the kernels
    for name, options in (("mixed", []), ("pages", ["--pages-only"])):
        log, out = generated(f"{name}.log", LINES, *options), SCRATCH / "out"
        ours = timed(*COMMAND, "replay", log, "--no-report", repeats=3)
        written = timed(*COMMAND, "replay", log, "--no-report", "--out", out, repeats=2)
        reported = timed(*COMMAND, "replay", log, "--out", out, repeats=2)
        report = SCRATCH / "goaccess.json"
        flags = [
            "--log-format=COMBINED",
            "--no-global-config",
            "--no-progress",
            "--no-ip-validation",
        ]
        peer = timed("goaccess", log, *flags, "-o", report)
        assert counted(ours) == LINES
        assert json.loads(report.read_text())["general"]["valid_requests"] > 0.999 * LINES
        for work, mine in (("--no-report", ours), ("--no-report --out", written)):
            yield rates(
                f"{name}: lines, `{work}`", LINES / mine.seconds, "GoAccess", LINES / peer.seconds
            )
        seconds = f"{reported.seconds:.1f} s", f"without {written.seconds:.1f} s"
        yield f"{name}: time with the report", *seconds, reported.seconds / written.seconds
        yield rates(f"{name}: peak memory", reported.megabytes, "GoAccess", peer.megabytes, " MB")
    short = generated("pages.log", PLAIN_LINES, "--pages-only")
    sides = (
        [*COMMAND, "replay", log, "--no-report"],
        [sys.executable, "-m", "benchmarks.peers.plain", short],
    )
    # In turns, so that a slow spell of the machine falls on both.
    ours, plain = map(min, zip(*([timed(*side) for side in sides] for _ in range(5)), strict=True))
    assert json.loads(plain.output)["page_views"] == PLAIN_LINES
    assert counted(ours, "page views") > 0.99 * LINES
    yield rates(
        "pages: lines, `--no-report`", LINES / ours.seconds, "script", PLAIN_LINES / plain.seconds
    )
