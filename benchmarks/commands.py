"""The other commands and the Python engine, each beside a plain replay of the same lines."""

import sys
from collections.abc import Iterator

import polars as pl

from benchmarks.harness import COMMAND, SCRATCH, Row, best, generated, rates, timed
from benchmarks.replay import counted
from stream_som import Segmenter

LINES = 2_000_000


def as_json(lines: list[str]) -> pl.DataFrame:
    fields = r'^(?<remote_addr>\S+) - (?<remote_user>\S+) \[(?<time_local>.*?)\] "(?<request>.*?)"'
    fields += r' (?<status>\d+) (?<bytes>\d+) "(?<http_referer>.*?)" "(?<http_user_agent>.*?)"$'
    return pl.Series(lines).str.extract_groups(fields).struct.unnest()


def run() -> Iterator[Row]:
    log, out = generated("mixed.log", LINES), SCRATCH / "out"
    lines = log.read_text().splitlines()
    plain = LINES / timed(*COMMAND, "replay", log, "--no-report", repeats=2).seconds
    inputs = {name: generated(f"mixed.log.{name}", LINES) for name in ("gz", "zst")}
    inputs["JSON"] = SCRATCH / "mixed.json"
    as_json(lines).write_ndjson(inputs["JSON"])
    for name, path in inputs.items():
        done = timed(*COMMAND, "replay", path, "--no-report", repeats=2)
        assert counted(done, "page views") > LINES / 4
        yield rates(f"`replay` of {name}, lines", LINES / done.seconds, "replay", plain)
    for work, arguments in {
        "`parse`": ["parse", log],
        "`generate`": ["generate", "--lines", LINES],
        "`compare` of four settings": ["compare", log, "--vary", "profiles.fade=0.5,0.6,0.8,0.9"],
    }.items():
        yield rates(f"{work}, lines", LINES / timed(*COMMAND, *arguments).seconds, "replay", plain)

    for batch, count in ((1, 2000), (1000, 200_000), (100_000, 1_000_000)):
        segmenter = Segmenter()
        segmenter.process(lines[:50_000])
        parts = [lines[at : at + batch] for at in range(50_000, 50_000 + count, batch)]
        seconds = best(lambda parts=parts, read=segmenter.process: list(map(read, parts)), 1)
        yield rates(f"`Segmenter`, {batch:,} lines a call", count / seconds, "replay", plain)

    small = generated("mixed.log", 1000)
    floor = timed(sys.executable, "-c", "import numba, polars", repeats=3).seconds
    timed(*COMMAND, "replay", log, "--no-report", "--out", out)
    for work, arguments in {
        "`--help`": ["--help"],
        "`replay` of 1,000 lines": ["replay", small],
        "`report`": ["report", out / "snapshot.som"],
        "`report --out`": ["report", out / "snapshot.som", "--out", out / "map.html"],
    }.items():
        seconds = timed(*COMMAND, *arguments, repeats=3).seconds
        yield work, f"{seconds:.2f} s", f"importing Numba and Polars {floor:.2f} s", seconds / floor
