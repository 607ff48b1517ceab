"""The time to the first result with an empty kernel cache."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import COMMAND, SCRATCH, Row, timed

LOGS = Path(__file__).parents[1] / "replay_logs"


def run() -> Iterator[Row]:
    for cores, pinned in (("every core", []), ("one core", ["taskset", "--cpu-list", "0"])):
        with tempfile.TemporaryDirectory() as cache:
            replay = [*COMMAND, "replay", LOGS, "--out", SCRATCH / "first-run"]
            command = ["env", f"NUMBA_CACHE_DIR={cache}", *pinned, *replay]
            first, second = timed(*command).seconds, timed(*command).seconds
        yield f"the demo, {cores}", f"{first:.1f} s", f"cached {second:.1f} s", first / second
