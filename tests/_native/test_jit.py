"""Numba reads its settings when it is imported, so each case is a process of its own."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from stream_som.backtest.rehearsal import rehearse
from tests.support import ROOT, set_options, site_lines, write_log

READ_PAST_THE_END = """
import logging, numpy
from stream_som._native.jit import kernel

@kernel
def last(numbers):
    return numbers[len(numbers)]

logging.basicConfig(level="INFO")
print(last(numpy.arange(9)[:4]))
"""
QUICK_FIT = """
from stream_som.cli.main import main
from stream_som.engine import model

model._FIT_SAMPLE = 100  # plain Python takes half a minute over the real one
main()
"""
REHEARSAL = """
from stream_som._native.jit import kernel

@kernel
def double(number):
    return 2 * number

print(double(21), f"compiled={len(double.stats.cache_misses)}")
"""


def python(*arguments, **environment):
    inherited = {name: value for name, value in os.environ.items() if "NUMBA_BOUNDS" not in name}
    environment = {**inherited, "PYTHONPATH": str(ROOT), **environment}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.fixture
def script(tmp_path):
    (tmp_path / "script.py").write_text(READ_PAST_THE_END)
    return tmp_path / "script.py"


def test_a_kernel_is_cached_but_not_for_runs_with_bounds_checks(script, tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    runs = [python(script, **cache) for _ in range(2)]
    assert [("Compiling" in run.stderr, run.stdout) for run in runs] == [
        (True, "4\n"),
        (False, "4\n"),
    ]
    assert "IndexError" in python(script, **cache, NUMBA_BOUNDSCHECK="1").stderr


def test_a_cache_that_cannot_be_written_is_one_warning(script):
    run = python(script, NUMBA_CACHE_DIR=str(script / "under-a-file"))
    assert run.stdout == "4\n"
    assert run.stderr.count("Set NUMBA_CACHE_DIR") == 1
    assert "Traceback" not in run.stderr


def test_a_replay_gives_the_same_answer_without_the_compiler(tmp_path):
    log = write_log(tmp_path / "access.log", site_lines(800))
    small = set_options({"map.warmup": 100, "map.revise_every": 100, "map.rows": 3, "map.cols": 4})
    answers = []
    for disabled in "01":
        out = tmp_path / disabled
        arguments = ["-c", QUICK_FIT, "replay", log, "--no-report", "--out", out, *small]
        run = python(*arguments, NUMBA_DISABLE_JIT=disabled)
        assert run.returncode == 0, run.stderr
        assignments = (out / "assignments.jsonl").read_text().splitlines()
        answers.append((run.stdout, list(map(json.loads, assignments))))
    assert answers[0] == answers[1]
    assert len(answers[0][1]) > 30


def test_a_change_to_any_source_empties_the_cache(tmp_path):
    shutil.copytree(ROOT / "stream_som", tmp_path / "stream_som")
    code = "from stream_som._native.cache import cache_path; print(cache_path('kernel'))"
    before = python("-P", "-c", code, PYTHONPATH=str(tmp_path)).stdout
    (tmp_path / "stream_som/errors.py").write_text("LIMIT = 2")
    assert python("-P", "-c", code, PYTHONPATH=str(tmp_path)).stdout not in (before, "")


def test_rehearsals_compile_each_kernel_once_between_them(tmp_path):
    (tmp_path / "tiny.py").write_text(REHEARSAL)
    code = (
        "from stream_som._native import sharing; sharing._cores = lambda: 2\n"
        "for _ in range(2): sharing.compile_ahead('tiny')"
    )
    run = python("-c", code, PYTHONPATH=f"{ROOT}:{tmp_path}", NUMBA_CACHE_DIR=str(tmp_path))
    assert sorted(run.stdout.splitlines()) == ["42 compiled=0", "42 compiled=1"]
    assert len(list(tmp_path.glob("*/__main__.double-*"))) == 1


def test_the_rehearsal_gets_as_far_as_the_scores():
    assert rehearse()["scores"]["segments"]
