"""Reads CSV and Parquet files as JSON lines, so that a column means what a JSON key does."""

import csv
import io
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import polars as pl
import polars.selectors as cs

from stream_som._native.column import to_text
from stream_som.logs.parser import Block, Parser
from stream_som.logs.requests import MAX_BATCH_BYTES

PARQUET_MAGIC = b"PAR1"
_SEPARATORS = ",\t;|"

_HEAD_BYTES, _HEAD_LINES = 1 << 16, 20  # where the header may be, below a title and notes
_ROWS_AT_ONCE = 20_000
_BAD_QUOTES = 'a cell with a quote in it must be in quotes, with that quote doubled: "27"" screen"'


class TableRows(Block):
    """Some rows of a table, as JSON lines."""


class Header(NamedTuple):
    names: list[str]
    separator: str
    lines: int  # of the file, down to the header itself


def find_header(head: bytes, parser: Parser) -> Header | None:
    """The row near the top that names a time and a page, unless log lines come first."""
    lines = head[:_HEAD_BYTES].split(b"\n")[:_HEAD_LINES]
    for count, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            names = _cells_of(line, separator)
            fields = {parser.formats.meaning(name).field for name in names if name}
            if fields & {"time", "date"} and fields & {"path", "request"}:
                above = parser.parse(Block(b"\n".join([*lines[:count], b""])))
                is_log = any(requests.readable.any() for requests in above)
                return None if is_log else Header(names, separator, count)
    return None


def _cells_of(line: bytes, separator: str) -> list[str]:
    text = to_text(line).lstrip("\N{BYTE ORDER MARK}").replace("\r", "")
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def csv_rows(chunks: Iterator[bytes], header: Header) -> Iterator[TableRows]:
    """A line for each row that is not empty."""
    first = next(chunks).split(b"\n", header.lines)
    held, line = b"", header.lines + 1
    for chunk in itertools.chain(first[header.lines :], chunks):
        held += chunk
        rows = held[: _end_of_rows(held)]
        if len(held) - len(rows) > MAX_BATCH_BYTES:
            raise ValueError(f"no row ends after line {line}; {_BAD_QUOTES}")
        if rows and (lines := _rows_as_json(rows, header, line)):
            yield TableRows(lines)
        held, line = held[len(rows) :], line + rows.count(b"\n")
    if held and (lines := _rows_as_json(held, header, line)):
        yield TableRows(lines)


def _end_of_rows(data: bytes) -> int:
    """Just past the last line end that is not inside quotes."""
    end = data.rfind(b"\n") + 1
    quotes = data.count(b'"', 0, end)
    while quotes % 2:
        start = data.rfind(b"\n", 0, end - 1) + 1
        quotes, end = quotes - data.count(b'"', start, end), start
    return end


def _rows_as_json(rows: bytes, header: Header, first_line: int) -> bytes:
    places = [str(place) for place in range(len(header.names) + 1)]  # the last catches extra cells
    try:
        cells = pl.read_csv(
            rows if rows.isascii() else to_text(rows).encode(),
            has_header=False,
            separator=header.separator,
            schema=dict.fromkeys(places, pl.String),
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        )
    except pl.exceptions.ComputeError:
        odd = (at for at, line in enumerate(rows.split(b"\n")) if line.count(b'"') % 2)
        raise ValueError(f"near line {first_line + next(odd, 0)}, {_BAD_QUOTES}") from None
    cells = cells.select(pl.all().str.strip_chars())
    cells = cells.select(pl.when(pl.all() != "").then(pl.all()))
    cells = cells.filter(pl.any_horizontal(pl.all().is_not_null()))
    columns = {name: pl.col(at) for name, at in zip(header.names, places, strict=False) if name}
    if cells[places[-1]].count():
        # With a cell too many, the others may be in the wrong columns. Such a row is unreadable.
        fits = pl.col(places[-1]).is_null()
        as_written = pl.concat_str(places, separator=header.separator, ignore_nulls=True)
        columns = {name: pl.when(fits).then(column) for name, column in columns.items()}
        columns["too_many_cells"] = pl.when(~fits).then(as_written)
    return _as_json(cells.select(**columns))


def _as_json(rows: pl.DataFrame) -> bytes:
    lines = io.BytesIO()
    rows.write_ndjson(lines)
    return lines.getvalue()


def parquet_rows(source: Path | bytes) -> Iterator[tuple[TableRows, float]]:
    """Some rows at a time, each time with the share of all rows that they are."""
    table = pl.scan_parquet(io.BytesIO(source) if isinstance(source, bytes) else source, glob=False)
    total = table.select(pl.len()).collect().item()
    table = table.with_columns(cs.binary().bin.encode("hex"))  # which JSON cannot hold
    for rows in table.collect_batches(chunk_size=_ROWS_AT_ONCE):
        if len(rows):
            yield TableRows(_as_json(rows)), len(rows) / total
