"""Runs the tutorial's commands. As a script, it pastes their output into the page.

python -m devtools.tutorial
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from devtools.broker import free_port

PAGE = Path(__file__).parent.parent / "docs/tutorial.md"
CUT = "..."
"""As a step's last line, it stands for the rest of the output."""

_BLOCK = re.compile(r"(?<=```console\n).*?(?=```)", re.DOTALL)
_STEP = re.compile(r"^\$ (.*(?:\n> .*)*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
_END_OF_STEP = "end of a step"
_PORT = "9109"
_SECONDS = 200


class Step(NamedTuple):
    command: str
    shown: list[str]


def steps(page: str) -> list[Step]:
    found = (step for block in _BLOCK.findall(page) for step in _STEP.findall(block))
    return [Step(command.replace("\n> ", "\n"), shown.splitlines()) for command, shown in found]


def outputs(commands: Sequence[str], folder: Path) -> list[list[str]]:
    """The lines that each command prints. They run in one shell, which stops at a failure."""
    script = "".join(f"{command}\necho {_END_OF_STEP}\n" for command in commands)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "STREAM_SOM_SECRET": "only for the tutorial",
        "STREAM_SOM_SERVE_METRICS_PORT": "0",
    }
    bash = ["bash", "-ec", script.replace(_PORT, str(free_port()))]
    with (
        tempfile.TemporaryFile("w+") as output,
        subprocess.Popen(
            bash, cwd=folder, env=environment, stdout=output, process_group=0
        ) as shell,
    ):
        try:
            status = shell.wait(_SECONDS)
        finally:
            with contextlib.suppress(ProcessLookupError):  # the service, if a step has failed
                os.killpg(shell.pid, signal.SIGKILL)
        output.seek(0)
        *parts, _ = output.read().split(f"{_END_OF_STEP}\n")
    if status:
        raise RuntimeError(f"this step failed: {commands[len(parts)]}")
    return [[line.rstrip() for line in part.splitlines()] for part in parts]


def _paste() -> None:
    page = PAGE.read_text()
    with tempfile.TemporaryDirectory() as folder:
        printed = iter(outputs([step.command for step in steps(page)], Path(folder)))

    def renewed(step: re.Match[str]) -> str:
        shown, lines = step[2].splitlines(), next(printed)
        if shown[-1:] == [CUT]:
            lines = [*lines[: len(shown) - 1], CUT]
        return "\n".join([f"$ {step[1]}", *lines, ""])

    PAGE.write_text(_BLOCK.sub(lambda block: _STEP.sub(renewed, block[0]), page))


if __name__ == "__main__":
    _paste()
