"""Following a file through kills and rotations gives exactly what a replay does."""

import gzip
import json
import random
import shutil
import time

import pytest

from devtools.broker import free_port
from stream_som import Segmenter
from stream_som.errors import RunError
from stream_som.service.follow import tail
from stream_som.service.follow.appender import Appender
from stream_som.service.follow.tail import Tail
from tests.logs.samples import FORMATS, HEADERS, Visit
from tests.service.harness import get
from tests.support import QUICK, as_bytes, eventually, json_lines, line, set_options, site_lines


class Log:
    """A log that a server writes, and that logrotate turns over."""

    def __init__(self, folder):
        self.path, self._days = folder / "access.log", 0
        self.path.touch()

    def write(self, data):
        with self.path.open("ab") as file:
            file.write(data)

    def rotate(self, how):
        self._days += 1
        if how == "dated":
            self.path.rename(f"{self.path}-202603{self._days:02}")
        else:
            for old in sorted(
                self.path.parent.glob("access.log.*"), key=lambda f: -int(f.name.split(".")[2])
            ):
                packed = (
                    old.read_bytes() if old.suffix == ".gz" else gzip.compress(old.read_bytes())
                )
                self.path.with_name(f"access.log.{int(old.name.split('.')[2]) + 1}.gz").write_bytes(
                    packed
                )
                old.unlink()
            (shutil.copy if how == "copytruncate" else shutil.move)(self.path, f"{self.path}.1")
        self.path.write_bytes(b"")


@pytest.mark.parametrize("how", ["rename", "copytruncate", "dated"])
@pytest.mark.parametrize("seed", range(4))
def test_the_tail_loses_and_repeats_nothing(tmp_path, monkeypatch, how, seed):
    monkeypatch.setattr(tail, "_GRACE_SECONDS", 0)
    monkeypatch.setattr(tail, "BLOCK_BYTES", 700)
    chance, log, gaps = random.Random(seed), Log(tmp_path), []
    time.sleep(0.02)
    reader, written, got = Tail(log.path, None, lambda: gaps.append(1)), b"", b""
    time.sleep(0.02)  # file times are coarser than the clock
    for n in range(120):
        data = as_bytes(line(f"/p{n}-{k}") for k in range(chance.randrange(1, 12)))
        cut, written = chance.randrange(len(data)), written + data
        for piece in (data[:cut], data[cut:]):
            log.write(piece)
            for _ in range(chance.choice([0, 0, 1, 5]) * (n > 30 or seed % 2)):
                got += b"".join(block.data for block in reader.read() or ())
        if chance.random() < 0.2:
            log.rotate(how)
        if chance.random() < 0.2:
            reader = Tail(log.path, json.loads(json.dumps(reader.place)), lambda: gaps.append(1))
    while (blocks := reader.read()) is not None:
        got += b"".join(block.data for block in blocks)
    assert (got, gaps) == (written, [])


def test_a_file_that_is_gone_is_a_reported_gap(tmp_path):
    log, gaps = Log(tmp_path), []
    log.write(as_bytes([HEADERS["iis"], FORMATS["iis"](Visit())]))
    reader = Tail(log.path, None, gaps.clear)
    assert [block.header for _ in range(2) for block in reader.read()] == [HEADERS["iis"]]
    log.path.write_bytes(as_bytes([line()]))
    reader = Tail(log.path, reader.place, lambda: gaps.append(1))
    assert [block for _ in range(2) for block in reader.read()] == [(as_bytes([line()]), "")]
    assert gaps == [1]


def test_work_done_again_is_not_written_again(tmp_path):
    output = Appender(tmp_path, None)
    output.write(b"a\n")
    place = output.secure()
    output.write(b"b\nc\nhalf")
    again = Appender(tmp_path, place)
    again.write(b"b\n")
    assert (tmp_path / "assignments.jsonl").read_bytes() == b"a\nb\nc\nhalf"
    again.write(b"c\nd\n")
    assert (tmp_path / "assignments.jsonl").read_bytes() == b"a\nb\nc\nd\n"


def test_through_kills_and_rotations(tmp_path, launch):
    log, state, lines, chance = (
        Log(tmp_path),
        tmp_path / "state",
        site_lines(24_000),
        random.Random(0),
    )
    settings = set_options(QUICK | {"serve.snapshot_seconds": 0.5, "serve.rotate_bytes": 100_000})
    arguments = ["--follow", log.path, "--state", state, *settings]
    service = launch(*arguments).ready()
    assert "in use by another service" in launch(*arguments).failure(2)
    for part in range(24):
        log.write(as_bytes(lines[part * 1000 :][:1000]))
        time.sleep(chance.uniform(0, 0.3))
        if part % 6 == 3:
            service.kill()
        if part % 2:
            log.rotate("rename")
        if part % 6 == 5:
            service = launch(*arguments).ready()

    def written():
        return "".join(
            file.read_text() for file in sorted(state.glob("assignments*.jsonl"), key=str)
        )

    expected = Segmenter(QUICK).process(lines)
    eventually(lambda: written().count("\n") >= len(expected))
    assert service.metric("input_gaps_total") == 0
    service.stop()
    assert json_lines(written()) == expected
    assert len(list(state.glob("assignments-*"))) >= 1
    assert "another key" in launch(*arguments, STREAM_SOM_SECRET="wrong").failure(2)


def test_look_ups(tmp_path, launch):
    log, port, lines = Log(tmp_path), free_port(), [*site_lines(3000), line(user="ann/é")]
    log.write(as_bytes(lines))
    arguments = [
        "--follow",
        log.path,
        "--state",
        tmp_path / "state",
        "--lookup-port",
        port,
        *set_options(QUICK),
    ]
    assert "need a token" in launch(*arguments, "--lookup-host", "192.0.2.1").failure(2)
    service = launch(*arguments)
    service.counted(3001)
    status, body = get(port, "/visitors/ann%2F%C3%A9")
    assert (status, json.loads(body)) == (200, Segmenter(QUICK).process(lines)[-1])
    assert get(port, "/visitors/nobody")[0] == service.get("/visitors/ann%2F%C3%A9")[0] == 404
    assert get(port, "/visitors/nobody", Host="evil.example")[0] == 403
    service.stop()
    launch(*arguments, STREAM_SOM_LOOKUP_TOKEN="t0ken").ready()
    tries = [{}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer t0ken"}]
    assert [get(port, "/visitors/ann%2F%C3%A9", **headers)[0] for headers in tries] == [
        401,
        401,
        200,
    ]


def drained(reader):
    return b"".join(block.data for blocks in iter(reader.read, None) for block in blocks)


def test_late_writes_to_a_renamed_file_are_read_and_neighbours_are_not(tmp_path, monkeypatch):
    monkeypatch.setattr(tail, "_GRACE_SECONDS", 1)
    log, reader = Log(tmp_path), Tail(tmp_path / "access.log", None, pytest.fail)
    for neighbour in ("access-8080.log", "access_2.log", "access.log.bak"):
        (tmp_path / neighbour).write_text(f"{neighbour}\n")
    log.write(b"first\n")
    assert drained(reader) == b"first\n"
    time.sleep(1.1)
    with log.path.open("ab", buffering=0) as old:
        log.rotate("dated")
        log.write(b"new\n")
        got = drained(reader)
        old.write(b"late\n")
    assert got + drained(reader) + eventually(lambda: drained(reader), 5) == b"late\nnew\n"


def test_a_damaged_rotated_file_is_named(tmp_path):
    log, reader = Log(tmp_path), Tail(tmp_path / "access.log", None, pytest.fail)
    log.write(as_bytes(site_lines(300)))
    drained(reader)
    (tmp_path / "access.log.1.gz").write_bytes(gzip.compress(log.path.read_bytes())[:-200])
    log.path.write_text("new\n")
    with pytest.raises(RunError, match=r"access\.log\.1\.gz"):
        drained(reader)


def test_a_deleted_output_file_is_made_again(tmp_path):
    output = Appender(tmp_path, None)
    output.write(b"a\n")
    (tmp_path / "assignments.jsonl").unlink()
    output.write(b"b\n")
    assert (tmp_path / "assignments.jsonl").read_bytes() == b"b\n"
