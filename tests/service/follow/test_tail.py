"""Whatever is done to a log's files, each line is read once, or a gap is reported."""

import gzip
import random
import subprocess
import time

import pytest

from stream_som.errors import RunError
from stream_som.service.follow import log_file, sources
from tests.logs.samples import FORMATS, HEADERS, Visit
from tests.service.follow.logs import Log, Reader, numbered
from tests.support import as_bytes, line

TICK = 0.02  # file times are coarser than the clock


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path)


@pytest.fixture(params=["running", "stopped"])
def meanwhile(request):
    """Called before a mishap, so that it happens both under a running tail and in downtime."""
    return Reader.stop if request.param == "stopped" else lambda reader: None


def having_read(log, data, path=None):
    log.write(data)
    reader = Reader(path or log.path)
    assert reader.drain() == data
    time.sleep(TICK)
    return reader


@pytest.mark.parametrize("how", ["rename", "copytruncate", "dated"])
@pytest.mark.parametrize("seed", range(4))
def test_random_writes_rotations_copies_and_restarts(log, monkeypatch, how, seed):
    monkeypatch.setattr(log_file, "BLOCK_BYTES", 700)
    chance, reader, written = random.Random(seed), Reader(log.path), b""
    time.sleep(TICK)
    for n in range(80):
        data = numbered(12 * n, 12 * n + chance.randrange(1, 12))
        cut, written = chance.randrange(len(data)), written + data
        for piece in (data[:cut], data[cut:]):
            log.write(piece)
            for _ in range(chance.choice([0, 0, 1, 5]) * (n > 30 or seed % 2)):
                reader.step()
        if chance.random() < 0.1:
            log.replace(log.path.read_bytes())
        if chance.random() < 0.2:
            log.rotate(how)
        if chance.random() < 0.2 and reader.tail:
            reader.stop()
    reader.drain()
    assert (reader.got, reader.gaps, reader.tail.behind) == (written, 0, 0)


@pytest.mark.parametrize("lines", [3, 900])
def test_a_longer_copy_takes_the_file_s_place(log, meanwhile, lines):
    reader = having_read(log, numbered(0, lines))
    for last in (lines + 40, lines + 41, lines + 900):
        meanwhile(reader)
        log.replace(numbered(0, last))
        reader.drain()
        assert (reader.got, reader.gaps) == (numbered(0, last), 0)


def test_a_copy_of_a_whole_folder_brings_a_rotation(log, meanwhile):
    reader = having_read(log, numbered(0, 50))
    meanwhile(reader)
    log.path.with_name("access.log.1.gz").write_bytes(gzip.compress(numbered(0, 80)))
    log.replace(numbered(80, 99))
    assert (reader.drain(), reader.gaps) == (numbered(50, 99), 0)


@pytest.mark.parametrize(
    "script",
    [
        "s/absent/present/",
        "1d",
        "1,400d",
        "500d",
        "890,900d",
        "2,900d",
        "0~2d",
        "900d",
        "0~3d;s/^203.0.113.9/0.0.0.0/",
        "s/GET ./GET \\/moved\\//",
        "s/^203.0.113.9/0.0.0.0/",
        "900s/Firefox/Iceweasel/",
        "s/GET .p5/GET \\/longer5/",
    ],
)
def test_an_edit_with_sed(log, meanwhile, script):
    reader = having_read(log, numbered(0, 900, per_second=7))
    meanwhile(reader)
    subprocess.run(["sed", "-i", script, log.path], check=True)
    if reader.tail:
        assert reader.drain() == b""
    log.write(numbered(900, 950, per_second=7))
    assert (reader.drain(), reader.gaps) == (numbered(900, 950, per_second=7), 0)


def test_an_edit_of_every_rotation(log, meanwhile):
    log.write(numbered(0, 50))
    log.rotate("dated")
    reader = having_read(log, numbered(50, 100))
    log.rotate("dated")
    log.write(numbered(100, 150))
    reader.drain()
    meanwhile(reader)
    subprocess.run(["sed", "-i", "s/^203/3/", *log.path.parent.iterdir()], check=True)
    log.write(numbered(150, 160))
    assert (reader.drain(), reader.gaps) == (numbered(150, 160), 0)


def test_the_server_goes_on_writing_to_the_file_that_sed_replaced(log):
    reader = having_read(log, numbered(0, 100))
    with log.path.open("ab", buffering=0) as server:
        subprocess.run(["sed", "-i", "5d", log.path], check=True)
        for first in (100, 110):
            server.write(numbered(first, first + 10))
            assert reader.drain() == numbered(first, first + 10)
    log.write(numbered(120, 130))
    assert (reader.drain(), reader.gaps) == (numbered(120, 130), 0)


def test_a_file_that_is_written_over_slowly(log):
    reader = having_read(log, numbered(0, 2000))
    log.path.write_bytes(b"")
    for first in range(0, 2400, 600):
        reader.drain()
        log.write(numbered(first, first + 600))
    reader.drain()
    assert (reader.got, reader.gaps) == (numbered(0, 2400), 0)


def test_a_new_file_that_repeats_one_line_is_no_copy(log):
    check = as_bytes([line("/health", at=33)])
    reader = having_read(log, numbered(0, 100) + check)
    log.replace(new := numbered(100, 102) + as_bytes([line("/a", at=33)]) + check)
    assert reader.drain() == new


@pytest.mark.parametrize("how", ["rename", "dated"])
@pytest.mark.parametrize("late", [0, 2])
def test_files_that_start_with_the_same_header(log, meanwhile, how, late):
    header = as_bytes([HEADERS["iis"]])
    rows = [as_bytes([FORMATS["iis"](Visit(path=f"/p{n}"))]) for n in range(9)]
    log.write(header + rows[8])
    log.rotate(how)
    reader = having_read(log, header)
    meanwhile(reader)
    log.write(b"".join(rows[:late]))
    for part in (rows[2:4], [], rows[4:6]):
        log.rotate(how)
        log.write(header + b"".join(part))
    requests = [row for row in reader.drain().splitlines(True) if row not in header]
    assert (requests, reader.gaps) == (rows[:late] + rows[2:6], 0)


def test_a_link_whose_target_is_rotated_as_on_kubernetes(tmp_path, meanwhile):
    (tmp_path / "pod").mkdir()
    log, link = Log(tmp_path / "pod", "0.log"), tmp_path / "web.log"
    link.symlink_to(log.path)
    reader = having_read(log, numbered(0, 10), link)
    meanwhile(reader)
    log.write(numbered(10, 20))
    log.path.with_name("0.log.20260301-120000.gz").write_bytes(gzip.compress(log.path.read_bytes()))
    log.replace(numbered(20, 30))
    log.path.rename(f"{log.path}.20260301-130000")
    log.write(numbered(30, 40))
    assert (reader.drain(), reader.gaps) == (numbered(10, 40), 0)


@pytest.mark.parametrize("name", ["{}.log", "access-2026-03-0{}.log", "0{}/access.log"])
def test_a_link_that_moves_on_from_target_to_target(tmp_path, meanwhile, name):
    link, reader = tmp_path / "access.log", None
    for day in range(5):
        target = tmp_path / name.format(day)
        target.parent.mkdir(exist_ok=True)
        target.write_bytes(numbered(10 * day, 10 * day + 10))
        link.unlink(missing_ok=True)
        link.symlink_to(target)
        if day == 1:
            reader = Reader(link)
            assert reader.drain() == numbered(10, 20)
            meanwhile(reader)
    assert (reader.drain(), reader.gaps) == (numbered(20, 50), 0)


@pytest.mark.parametrize("before", [0, 10])
def test_late_writes_to_a_renamed_file(log, meanwhile, monkeypatch, before):
    monkeypatch.setattr(sources, "_DELETED_SECONDS", 0)
    reader = having_read(log, numbered(0, before))
    with log.path.open("ab", buffering=0) as old:
        for first in (10, 20):
            log.rotate("dated")
            log.write(numbered(first, first + 10))
            assert reader.drain() == numbered(first, first + 10)
            meanwhile(reader)
            late = numbered(100 + first, 103 + first)
            old.write(late[:-150])
            got = reader.drain()
            old.write(late[-150:])
            assert got + reader.drain() == late
    assert reader.gaps == 0


def test_late_writes_to_a_file_that_is_then_compressed(log, meanwhile):
    reader = having_read(log, numbered(0, 10))
    with log.path.open("ab", buffering=0) as old:
        log.rotate()
        log.write(numbered(10, 20))
        reader.drain()
        meanwhile(reader)
        old.write(numbered(20, 25))
    log.rotate()
    assert (reader.drain(), reader.gaps) == (numbered(20, 25), 0)


def test_a_rotated_file_needs_no_last_line_end(log, meanwhile):
    reader = having_read(log, numbered(0, 5))
    meanwhile(reader)
    log.write(numbered(5, 8)[:-1])
    log.rotate()
    log.write(numbered(8, 10))
    assert reader.drain() == numbered(5, 10)


def test_files_that_are_deleted_while_the_tail_is_behind(log, monkeypatch):
    monkeypatch.setattr(log_file, "BLOCK_BYTES", 700)
    log.write(numbered(0, 100))
    reader = Reader(log.path)
    for first in (100, 110, 120):
        log.path.replace(f"{log.path}.1")
        log.write(numbered(first, first + 10))
        reader.step()
    assert reader.tail.behind == len(numbered(0, 130)) - 3 * 700
    reader.drain()
    assert (reader.got, reader.gaps) == (numbered(0, 130), 0)


def test_a_deleted_file_is_not_held_open_for_ever(log, monkeypatch):
    monkeypatch.setattr(sources, "_DELETED_SECONDS", 0)
    reader = having_read(log, numbered(0, 10))
    for last in range(20, 100, 10):
        log.replace(numbered(0, last))
        reader.drain()
    assert (reader.got, len(reader.tail._sources.all)) == (numbered(0, 90), 1)


@pytest.mark.parametrize(
    "lose", [lambda log: log.path.write_bytes(b""), lambda log: log.path.unlink()]
)
def test_a_file_that_is_gone_is_a_reported_gap(log, lose):
    reader = having_read(log, numbered(0, 10))
    reader.stop()
    log.write(numbered(10, 20))
    lose(log)
    log.write(numbered(20, 30))
    assert (reader.drain(), reader.gaps) == (numbered(20, 30), 1)


def test_neighbours_and_damaged_old_rotations_are_left_alone(log, meanwhile):
    for name in ("access-8080.log", "access_2.log", "access.log.bak", "access.log.7.gz"):
        log.path.with_name(name).write_text(f"{name}\n")
    log.path.with_name("access.log.8.gz").write_bytes(gzip.compress(numbered(0, 99))[:30])
    log.path.with_name("access.log.9").mkdir()
    reader = having_read(log, b"")
    meanwhile(reader)
    log.write(numbered(0, 10))
    assert reader.drain() == numbered(0, 10)
    meanwhile(reader)
    log.replace(numbered(10, 20))
    assert reader.drain() == numbered(10, 20)


def test_a_damaged_rotation_with_unread_lines_is_named(log):
    reader = having_read(log, numbered(0, 300))
    reader.stop()
    log.path.with_name("access.log.1.gz").write_bytes(gzip.compress(numbered(0, 900))[:-200])
    log.replace(numbered(900, 901))
    with pytest.raises(RunError, match=r"access\.log\.1\.gz"):
        reader.drain()
