import gzip
import json
from datetime import UTC, datetime

import polars as pl
import pytest

from stream_som import Segmenter, UserError
from stream_som.backtest.explain import explain_lines
from stream_som.logs import merge, sorting
from stream_som.logs.merge import LogSet
from tests.support import START, as_bytes, json_lines, line

EVENTS = pl.DataFrame(
    {
        "timestamp": [datetime.fromtimestamp(START + 60 * n, UTC) for n in range(4)],
        "User ID": [7, 8, None, 7],
        "ip": ["203.0.113.9"] * 4,
        "page": ["/a", "/café", "/c", "https://example.com/d?x=1,2"],
        "title": ['A 27" screen', "Two\nlines", None, "a, b; c"],
    }
)


def read(path, settings=None):
    segmenter = Segmenter(settings)
    blocks = LogSet([path], segmenter.front.settings).blocks()
    rows = json_lines(b"".join(explain_lines(segmenter, blocks)))
    return [{**row, "line": 0} for row in rows if row["skipped"] not in ("comment", "blank")]


@pytest.fixture
def expected(tmp_path):
    EVENTS.write_ndjson(tmp_path / "a.jsonl")
    rows = read(tmp_path / "a.jsonl")
    assert [row["user"] for row in rows if not row["skipped"]] == ["7", "8", None, "7"]
    (tmp_path / "a.jsonl").unlink()
    return rows


@pytest.mark.parametrize(
    "save",
    [
        lambda: EVENTS.write_csv().encode(),
        lambda: EVENTS.write_csv(separator="\t").encode().rstrip(),
        lambda: EVENTS.write_csv(separator=";", line_terminator="\r\n").encode("utf-8-sig"),
        lambda: EVENTS.select(EVENTS.columns[::-1]).write_csv(quote_style="always").encode(),
        lambda: f"Page views, March\n\n{EVENTS.write_csv()}\n,,,,\n".encode(),
        lambda: gzip.compress(EVENTS.write_csv().encode()),
    ],
)
@pytest.mark.parametrize("block_bytes", [70, 1 << 20])
def test_csv_reads_as_json_does(tmp_path, monkeypatch, expected, save, block_bytes):
    monkeypatch.setattr(merge, "BLOCK_BYTES", block_bytes)
    (tmp_path / "export").write_bytes(save())
    assert read(tmp_path / "export") == expected


def test_parquet_reads_as_json_does(tmp_path, expected):
    table = EVENTS.with_columns(pl.col("User ID").cast(float), blob=pl.lit(b"\xff"))
    table.head(2).write_parquet(tmp_path / "part-0.parquet")
    table.tail(2).write_parquet(tmp_path / "part-1.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert read(tmp_path) == expected
    packed = gzip.compress((tmp_path / "part-0.parquet").read_bytes())
    (tmp_path / "packed").write_bytes(packed)
    assert read(tmp_path / "packed") == expected[:2]
    (tmp_path / "cut").write_bytes((tmp_path / "part-0.parquet").read_bytes()[:-9])
    with pytest.raises(UserError, match=r"cannot read .*cut"):
        read(tmp_path / "cut")


def test_columns_and_times_can_be_named(tmp_path):
    (tmp_path / "a.csv").write_text("wann;wer;was\n01.03.2026 10:30;ann;/a\nbald;bob;/b\n")
    with pytest.raises(UserError, match="the header must name a time and a page"):
        read(tmp_path / "a.csv")
    settings = {"logs.fields": {"time": "wann", "user": "wer", "path": "was"}}
    with pytest.raises(UserError, match=r"logs\.time_format"):
        read(tmp_path / "a.csv", settings)
    settings |= {"logs.time_format": "%d.%m.%Y %H:%M", "logs.timezone": "Europe/Berlin"}
    assert [(row["time"], row["skipped"]) for row in read(tmp_path / "a.csv", settings)] == [
        ("2026-03-01T09:30:00Z", None),
        (None, "unreadable"),
    ]


@pytest.mark.parametrize("files", [1, 3])
@pytest.mark.parametrize("order", [pl.col("user"), -pl.col("time"), pl.col("time").shuffle(0)])
def test_a_table_in_no_time_order_is_sorted(tmp_path, monkeypatch, files, order):
    for name, size in (("BLOCK_BYTES", 5000), ("_MERGE_BYTES", 5000)):
        monkeypatch.setattr(merge, name, size)
    monkeypatch.setattr(sorting, "_RUN_BYTES", 20_000)
    monkeypatch.setattr(sorting, "_READ_BYTES", 3000)
    table = pl.DataFrame(
        {"time": START + 60 * n, "user": f"u{n % 50}", "page": f"/p{n}"} for n in range(1500)
    )
    for part, rows in enumerate(table.sort(order).iter_slices(len(table) // files)):
        rows.write_csv(tmp_path / f"{part}.csv")
    assert [row["path"] for row in read(tmp_path)] == list(table["page"])


def test_bad_rows(tmp_path):
    (tmp_path / "a.csv").write_text(f"time,page,user\n{START},/a,ann\n{START},/a,b,bob\n")
    assert [row["skipped"] for row in read(tmp_path / "a.csv")] == [None, "unreadable"]
    (tmp_path / "a.csv").write_text(f'time,page,user\n{START},/a,ann\n{START},"/b,bob\n')
    with pytest.raises(UserError, match="near line 3, a cell with a quote"):
        read(tmp_path / "a.csv")


def test_a_log_line_is_never_taken_for_a_header(tmp_path):
    texts = [
        line("/a?columns=x,time,page,y"),
        json.dumps({"time": START, "user": "u", "page": "/b"}),
    ]
    (tmp_path / "a.log").write_bytes(as_bytes(texts))
    assert [row["path"] for row in read(tmp_path / "a.log")] == ["/a", "/b"]
