"""Fills an empty kernel cache on several cores at once.

Which kernels a run needs, and for which types, shows only as it goes. So several processes each
make the same tiny run, a rehearsal. The first to reach a kernel claims it and compiles it. The
others run that kernel as plain Python meanwhile, and so go on to one that nobody has claimed.
"""

import contextlib
import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numba

from stream_som._native.cache import announce_compiling, cache_path

_CLAIMS = "STREAM_SOM_KERNEL_CLAIMS"  # names the folder of claims, in a rehearsal's environment
_MOST_PROCESSES = 3  # the largest kernel alone takes a third of the time


def compile_ahead(rehearsal: str) -> None:
    """Run the module `rehearsal` on each core, unless that has been done for this cache.

    This only saves time. Whatever it leaves out is compiled when it is first called.
    """
    done, processes = cache_path(rehearsal), min(_cores(), _MOST_PROCESSES)
    if processes < 2 or numba.config.DISABLE_JIT or done.exists():
        return
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        done.parent.mkdir(parents=True, exist_ok=True)
        claims = stack.enter_context(tempfile.TemporaryDirectory(dir=done.parent))
        announce_compiling()
        environment = os.environ | {_CLAIMS: claims, "PYTHONPATH": os.pathsep.join(sys.path)}
        command, quiet = [sys.executable, "-P", "-m", rehearsal], subprocess.DEVNULL
        rehearsals = []
        for _ in range(processes):
            process = subprocess.Popen(command, env=environment, stdin=quiet, stderr=quiet)
            rehearsals.append(stack.enter_context(process))
            stack.callback(process.kill)
        for process in rehearsals:
            process.wait()
        done.touch()


def being_compiled_elsewhere(kernel: str) -> bool:
    """In a rehearsal, whether another process is at work on a kernel. If none is, claim it."""
    claims = os.environ.get(_CLAIMS)
    if not claims or _claim(Path(claims, kernel)):
        return False
    return not any(cache_path(kernel).parent.glob(f"{kernel}-*"))


@functools.cache
def _claim(path: Path) -> bool:
    """Whether this process was the first to make the file."""
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
