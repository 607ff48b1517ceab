"""Reads CSV and Parquet files as JSON lines, so that a column means what a JSON key does."""

import csv
import io
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import polars as pl
import polars.selectors as cs

from stream_som._native.column import join_lines, to_text
from stream_som.logs.parser import Block, Parser
from stream_som.logs.requests import MAX_BATCH_BYTES

PARQUET_MAGIC = b"PAR1"
SEPARATORS = ",\t;|"

_HEAD_BYTES, _HEAD_LINES = 1 << 16, 20  # where the header may be, below a title and notes
_ROWS_AT_ONCE = 20_000
_BAD_QUOTES = 'a cell with a quote in it must be in quotes, with that quote doubled: "27"" screen"'


class Header(NamedTuple):
    names: list[str]
    separator: str
    lines: int  # of the file, down to the header itself


def find_header(head: bytes, parser: Parser) -> Header | None:
    """The row near the top that names a time and a page, unless log lines come first."""
    lines = head[:_HEAD_BYTES].split(b"\n")[:_HEAD_LINES]
    for count, line in enumerate(lines, 1):
        for separator in SEPARATORS:
            names = cells_of(line, separator)
            fields = {parser.formats.meaning(name).field for name in names if name}
            if fields & {"time", "date"} and fields & {"path", "request"}:
                above = parser.parse(Block(b"\n".join([*lines[:count], b""])))
                is_log = any(requests.readable.any() for requests in above)
                return None if is_log else Header(names, separator, count)
    return None


def cells_of(line: bytes, separator: str) -> list[str]:
    text = to_text(line).lstrip("\N{BYTE ORDER MARK}").replace("\r", "")
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def csv_as_json(chunks: Iterator[bytes], header: Header) -> Iterator[bytes]:
    """A line for each row. The header and the lines above it become comments."""
    first = next(chunks).split(b"\n", header.lines)
    yield b"#\n" * header.lines
    held, line = b"", header.lines + 1
    for chunk in itertools.chain(first[header.lines :], chunks):
        held += chunk
        rows = held[: _end_of_rows(held)]
        if len(held) - len(rows) > MAX_BATCH_BYTES:
            raise ValueError(f"no row ends after line {line}; {_BAD_QUOTES}")
        if rows:
            yield _rows_as_json(rows, header, line)
        held, line = held[len(rows) :], line + rows.count(b"\n")
    if held:
        yield _rows_as_json(held, header, line)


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
            to_text(rows).encode(),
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
    cells = cells.select(pl.all().str.strip_chars().replace("", None))
    named = {name: place for name, place in zip(header.names, places, strict=False) if name}
    row = pl.struct(pl.col(place).alias(name) for name, place in named.items())
    # With a cell too many, the others may be in the wrong columns. So the row stays unreadable.
    as_written = pl.concat_str(places, separator=header.separator, ignore_nulls=True)
    lines = (
        pl.when(pl.all_horizontal(pl.all().is_null()))
        .then(pl.lit(""))
        .when(pl.col(places[-1]).is_not_null())
        .then(pl.struct(too_many_cells=as_written).struct.json_encode())
        .otherwise(row.struct.json_encode())
    )
    return join_lines(cells.select(lines).to_series())


def parquet_as_json(source: Path | bytes) -> Iterator[tuple[bytes, float]]:
    """Some rows at a time, each time with the share of all rows that they are."""
    table = pl.scan_parquet(io.BytesIO(source) if isinstance(source, bytes) else source, glob=False)
    total = table.select(pl.len()).collect().item()
    # A dataframe keeps whole numbers as floats once one is missing, but user 42 is not "42.0".
    numbers = cs.float().fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    table = table.with_columns(numbers).with_columns(cs.binary().bin.encode("hex"))
    for rows in table.collect_batches(chunk_size=_ROWS_AT_ONCE):
        lines = io.BytesIO()
        rows.write_ndjson(lines)
        yield lines.getvalue(), len(rows) / max(total, 1)
