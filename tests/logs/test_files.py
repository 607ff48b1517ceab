import bz2
import gzip
import lzma
import tracemalloc

import pytest
import zstandard

from stream_som import Segmenter, UserError
from stream_som.logs import merge
from stream_som.logs.files import read_blocks
from stream_som.logs.merge import LogSet
from stream_som.settings import Settings
from tests.logs.samples import FORMATS, HEADERS, Visit
from tests.support import QUICK, as_bytes, line, site_lines, write_log

LINES = [line(f"/p{n}", at=n) for n in range(3000)]


def read(*paths):
    return b"".join(block.data for block in LogSet(paths, Settings()).blocks())


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zstandard.compress])
def test_compressed_files_whatever_their_name(tmp_path, pack):
    file, data = tmp_path / "access.log.1", as_bytes(LINES)
    file.write_bytes(pack(data[:999]) + pack(data[999:]))
    assert read(file) == data
    file.write_bytes(pack(data)[:-40])
    with pytest.raises(UserError, match=r"cannot read .*access\.log\.1"):
        read(file)


@pytest.mark.parametrize(
    "save",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b" \n\n"),
        lambda data: data.rstrip(),
        lambda data: b"caf\xe9\n" + data,
    ],
)
def test_files_as_people_save_them(tmp_path, save):
    lines = site_lines(1500)
    (tmp_path / "a.log").write_bytes(save(as_bytes(lines)))
    assert (
        Segmenter(QUICK).process(read(tmp_path / "a.log")) == Segmenter(QUICK).process(lines) != []
    )


def test_lines_that_end_in_cr_alone_are_refused(tmp_path):
    (tmp_path / "a.log").write_bytes(as_bytes(LINES[:20]).replace(b"\n", b"\r"))
    with pytest.raises(UserError, match="end in CR alone"):
        read(tmp_path / "a.log")


def test_rotated_files_are_read_in_time_order(tmp_path):
    for name, part in {
        "access.log": LINES[2000:],
        "access.log.10": LINES[:9],
        "access.log.2": LINES[9:2000],
        "access.log.1": [],
    }.items():
        write_log(tmp_path / name, part)
    (tmp_path / "README.md").write_text("notes")
    assert read(tmp_path) == read(tmp_path / "access.log", tmp_path) == as_bytes(LINES)


@pytest.mark.parametrize("block_bytes", [1000, 1 << 20])
def test_servers_are_merged_by_time(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(merge, "_MERGE_BYTES", block_bytes)
    for server in range(3):
        write_log(tmp_path / f"web{server}.log", LINES[server::3])
    assert read(tmp_path) == as_bytes(LINES)


def test_a_line_from_the_future_holds_no_file_back(tmp_path):
    odd = line("/odd", at=10**8)
    write_log(tmp_path / "a.log", [*LINES[0:100:2], odd, *LINES[100::2]])
    write_log(tmp_path / "b.log", LINES[1::2])
    assert read(tmp_path).replace(as_bytes([odd]), b"") == as_bytes(LINES)


def test_merged_w3c_files_keep_their_own_headers(tmp_path):
    for first, name in enumerate(HEADERS):
        visits = [Visit(time=Visit().time + n, path=f"/p{n}") for n in range(first, 40, 2)]
        write_log(tmp_path / name, [HEADERS[name], *map(FORMATS[name], visits)])
    front = Segmenter().front
    blocks = LogSet([tmp_path], Settings()).blocks()
    pages = [
        page for block in blocks for part in front.read(block) for page in part.views.pages.series()
    ]
    assert [page.rpartition("/p")[2] for page in pages] == [str(n) for n in range(40)]


def test_a_file_with_no_readable_line_is_named(tmp_path):
    write_log(tmp_path / "access.log", LINES)
    write_log(tmp_path / "error.log", ["worker exited"])
    logs = LogSet([tmp_path], Settings())
    assert b"".join(block.data for block in logs.blocks()) == as_bytes(LINES)
    assert "error.log has no readable line" in logs.warnings[0]


def test_an_overlong_line_is_never_held_whole(tmp_path):
    with gzip.open(tmp_path / "a.gz", "wb", compresslevel=1) as file:
        file.writelines([b"x" * (1 << 20)] * 200 + [b"\n", as_bytes([line()])])
    tracemalloc.start()
    blocks = list(read_blocks(tmp_path / "a.gz"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    segmenter = Segmenter()
    segmenter.process([block.data for block in blocks])
    assert peak < 30 << 20
    assert (segmenter.summary()["page_views"], segmenter.summary()["skipped"]) == (
        1,
        {"too_long": 1},
    )
