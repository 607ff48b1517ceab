"""The table of current visitors, as a file for an analyst."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO

import numpy as np
import polars as pl

from stream_som._native.column import Texts
from stream_som.engine.engine import Engine
from stream_som.errors import UserError
from stream_som.output.assignments import ASSIGNMENT, Assigned, as_frame, json_lines
from stream_som.output.spreadsheet import as_csv

Writer = Callable[[Iterable[pl.DataFrame], BinaryIO], None]


def members(
    engine: Engine, segments: Collection[int] = (), *, provisional: bool = False
) -> Iterator[pl.DataFrame]:
    """The assignment of each visitor, or of those in some segments, a batch at a time."""
    figures = engine.figures
    successors = {entry["id"]: entry["successor"] for entry in figures.retired}
    for segment in sorted(set(segments) - set(figures.names)):
        if segment in successors:
            raise UserError(f"segment {segment} is retired; its successor is {successors[segment]}")
        live = ", ".join(map(str, sorted(figures.names)))
        raise UserError(f"there is no segment {segment}; the snapshot has {live}")
    cols = engine.settings.map.cols
    nobody = Assigned(Texts.of(b""), np.zeros(0, ASSIGNMENT), figures.names)  # for the header
    batches = chain([nobody], figures.table())
    frames = (as_frame([batch], cols, provisional=provisional) for batch in batches)
    wanted = pl.col("segment").is_in(list(segments)) if segments else True
    return (frame.filter(wanted) for frame in frames)


def write_csv(frames: Iterable[pl.DataFrame], file: BinaryIO, *, for_excel: bool = False) -> None:
    """A list of records, such as the interests, is written as JSON."""
    records = pl.selectors.list().list.eval(pl.element().struct.json_encode())
    as_json = ("[" + records.list.join(",") + "]").name.keep()
    for number, frame in enumerate(frames):
        file.write(as_csv(frame.with_columns(as_json), header=not number, for_excel=for_excel))


def _write_json_lines(frames: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    file.writelines(map(json_lines, frames))


def _write_parquet(frames: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    pl.concat(frames).write_parquet(file)


WRITERS: dict[str, Writer] = {
    ".csv": partial(write_csv, for_excel=True),
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
}
"""By the ending of the file's name."""
