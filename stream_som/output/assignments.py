"""What is published: assignments, and the visitors who are forgotten."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_som._native.arrays import Array
from stream_som._native.column import Texts


class Assigned(NamedTuple):
    visitors: Texts
    rows: Array  # of `ledger.ASSIGNMENT`
    names: dict[int, str]  # of the segments, at that moment


class Forgotten(NamedTuple):
    visitors: Texts


def rfc3339(seconds: Array | list[int]) -> pl.Series:
    """Formats each distinct time once, since a busy log has many lines to a second."""
    distinct, places = np.unique(seconds, return_inverse=True)
    moments = pl.Series(distinct.astype(np.int64) * 1000).cast(pl.Datetime("ms"))
    return moments.dt.strftime("%Y-%m-%dT%H:%M:%SZ").gather(places)


def as_frame(batches: Sequence[Assigned], cols: int, *, provisional: bool = False) -> pl.DataFrame:
    """One or more batches, with the fields of the published message."""
    rows = np.concatenate([batch.rows for batch in batches])
    names: list[str] = []
    places = []
    for batch in batches:
        places.append(len(names) + np.searchsorted(list(batch.names), batch.rows["segment"]))
        names += batch.names.values()
    frame = pl.DataFrame(
        {
            "visitor": Texts.concat([batch.visitors for batch in batches]).series(),
            "time": rfc3339(rows["time"]),
            "cell": rows["cell"],
            "row": rows["cell"] // cols,
            "col": rows["cell"] % cols,
            "segment": rows["segment"],
            "segment_name": pl.Series(names).gather(np.concatenate(places)),
            "distance": rows["distance"].round(4),
            "views": rows["views"],
        }
    )
    return frame.with_columns(provisional=True) if provisional else frame


def json_lines(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    frame.write_ndjson(buffer)
    return buffer.getvalue()
