"""What many tests share."""

import json
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest

from stream_som import Segmenter
from stream_som.backtest.explain import explain_lines
from stream_som.backtest.synthetic import Site
from stream_som.logs.lines import LineCutter

ROOT = Path(__file__).parent.parent
SECRET = "a key for tests"
BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
START = 1_772_357_412  # 2026-03-01T09:30:12Z
COMMAND = [sys.executable, "-m", "stream_som"]
QUICK = {"map.warmup": 200, "map.revise_every": 300, "map.rows": 5, "map.cols": 6}


def real_data(name):
    """A path under the folder of real logs, which may lie beside the checkout."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip("the real logs are not here")
    return path


def line(
    path="/news",
    at=0,
    client="203.0.113.9",
    user="-",
    status=200,
    method="GET",
    agent=BROWSER,
    referrer="-",
):
    stamp = datetime.fromtimestamp(START + at, UTC).strftime("%d/%b/%Y:%H:%M:%S +0000")
    request = f"{method} {path} HTTP/1.1"
    return f'{client} - {user} [{stamp}] "{request}" {status} 512 "{referrer}" "{agent}"'


def site_frame(lines, **options):
    return pl.concat(Site(lines, **options).batches())


def site_lines(lines, **options):
    return site_frame(lines, **options)["line"].to_list()


def as_bytes(lines):
    return b"".join((text.encode() if isinstance(text, str) else text) + b"\n" for text in lines)


def write_log(path, lines):
    path.write_bytes(as_bytes(lines))
    return path


def parsed(lines, settings=None):
    """What `parse` would print. A good line follows, so that bad ones alone are no error."""
    blocks = [*LineCutter().feed(as_bytes(lines)), *LineCutter().feed(as_bytes([line("/last")]))]
    return json_lines(b"".join(explain_lines(Segmenter(settings), blocks)))[:-1]


def skips(lines, settings=None):
    return [row["skipped"] for row in parsed(lines, settings)]


def set_options(settings):
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


def run(*arguments, status=0, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == status, done.stderr
    return done


def refusal(*arguments, status=2, **options):
    """The one line with which a command fails."""
    lines = run(*arguments, status=status, **options).stderr.splitlines()
    (message,) = [text for text in lines if "Compiling kernels" not in text]
    return message


def json_lines(text):
    return [json.loads(row) for row in text.splitlines()]


def eventually(check, seconds=90):
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"{check} stayed false for {seconds} s"
        time.sleep(0.1)
    return result
