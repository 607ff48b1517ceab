"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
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
    runs = []
    for _ in range(repeats):
        with (SCRATCH / "output").open("wb") as output:
            started = time.perf_counter()
            process = subprocess.Popen(list(map(str, command)), stdout=output)
            _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        assert status == 0, command
        with (SCRATCH / "output").open(errors="replace") as output:
            runs.append(Run(seconds, usage.ru_maxrss / 1024, output.read(1 << 20)))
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
