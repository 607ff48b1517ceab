"""What the benchmarks share."""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

Row = tuple[str, str, str, float | None]
"""The work, our figure, the peer's figure, and their ratio."""

SCRATCH = Path(__file__).parent.parent / ".cache/benchmarks"
COMMAND = [sys.executable, "-m", "stream_som"]


class Run(NamedTuple):
    seconds: float
    megabytes: float  # at the peak
    output: str


def timed(*command: object, repeats: int = 1) -> Run:
    """The quickest of some runs of a whole process."""
    runs, peak = [], SCRATCH / "peak"
    # A child of this process would inherit its peak memory, so GNU time goes between.
    measured = list(map(str, ["time", "--format=%M", "--output", peak, *command]))
    for _ in range(repeats):
        with (SCRATCH / "output").open("wb") as output:
            seconds = best(partial(subprocess.run, measured, stdout=output, check=True), 1)
        with (SCRATCH / "output").open(errors="replace") as output:
            runs.append(Run(seconds, int(peak.read_text()) * 1024 / 1e6, output.read(1 << 20)))
    return min(runs)


def best(call: Callable[[], object], repeats: int = 3) -> float:
    """The quickest of some calls, in seconds."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return min(times)


def generated(name: str, lines: int, *options: object) -> Path:
    """A synthetic log, kept between runs. Its seed is not one that the tests use."""
    path = SCRATCH / f"{lines}-{name}"
    if not path.exists():
        timed(*COMMAND, "generate", "--lines", lines, "--seed", 99, "--out", path, *options)
    return path


def rates(work: str, ours: float, peer: str, theirs: float, unit: str = "/s") -> Row:
    return work, f"{ours:,.0f}{unit}", f"{peer} {theirs:,.0f}{unit}", ours / theirs
