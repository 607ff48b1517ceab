import csv
import io
import stat
from collections import Counter

import polars as pl
import pytest
from click.testing import CliRunner

from stream_som import Segmenter, UserError
from stream_som.cli.main import cli
from tests.support import QUICK, json_lines, line, site_lines

ODD_IDS = ["=cmd|calc", "@sum", "josé"]


def members(*arguments):
    return CliRunner().invoke(cli, ["members", *map(str, arguments)], catch_exceptions=False).stdout


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    segmenter, path = Segmenter(QUICK), tmp_path_factory.mktemp("members") / "snapshot.som"
    segmenter.process([line(user=user) for user in ODD_IDS] + site_lines(6000, pages_only=True))
    segmenter.save(path)
    return segmenter, path


def test_the_counts_equal_the_reports(site):
    segmenter, path = site
    counts = {str(s["id"]): s["visitors"] for s in segmenter.summary()["segments"] if s["visitors"]}
    assert Counter(row["segment"] for row in rows_of(members(path))) == counts
    first, second, *_ = counts
    chosen = rows_of(members(path, "--segment", first, "--segment", second))
    assert len(chosen) == counts[first] + counts[second]


def test_each_kind_of_file_holds_the_assignments(site, tmp_path):
    segmenter, path = site
    for name in ("m.jsonl", "m.parquet", "m.CSV"):
        members(path, "--out", tmp_path / name)
        assert not (tmp_path / name).stat().st_mode & stat.S_IRWXO
    rows = json_lines((tmp_path / "m.jsonl").read_text())
    assert rows[::50] == [segmenter.assignment(row["visitor"]) for row in rows[::50]]
    assert pl.read_parquet(tmp_path / "m.parquet").to_dicts() == rows
    sheet = (tmp_path / "m.CSV").read_text(encoding="utf-8")
    assert sheet.startswith('\ufeff"visitor"')
    assert [row["visitor"] for row in rows_of(sheet[1:])[:3]] == ["'=cmd|calc", "'@sum", "josé"]
    assert list(rows_of(sheet[1:])[0]) == list(rows[0])


def test_a_snapshot_that_is_warming_up_gives_provisional_rows(tmp_path):
    segmenter = Segmenter()
    segmenter.process(site_lines(300, pages_only=True))
    segmenter.save(tmp_path / "thin.som")
    rows = rows_of(members(tmp_path / "thin.som"))
    assert len(rows) == segmenter.summary()["visitors"]
    assert {row["provisional"] for row in rows} == {"true"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--segment", 999], "no segment 999; the snapshot has 0, "), (["--out", "m.xlsx"], r"\.csv")],
)
def test_a_slip_is_named(site, arguments, message):
    with pytest.raises(UserError, match=message):
        members(site[1], *arguments)


def test_a_snapshot_with_no_visitors_gives_only_the_header(tmp_path):
    Segmenter().save(tmp_path / "new.som")
    (header,) = members(tmp_path / "new.som").splitlines()
    assert header.startswith('"visitor","time"')
