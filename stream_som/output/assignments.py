"""What is published: assignments, and the visitors who are forgotten."""

import io
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from stream_som._native.arrays import Array
from stream_som._native.column import Texts, to_text

INTERESTS = 3

ASSIGNMENT = np.dtype(
    [
        ("distance", "f8"),
        ("visitor", "i4"),  # the row in the table of visitors
        ("source", "i4"),  # the row in the views
        ("time", "u4"),
        ("views", "u4"),
        ("segment", "i4"),
        ("cell", "i4"),
        ("interests", "i4", INTERESTS),  # segment ids, heaviest first
        ("percents", "u1", INTERESTS),  # their weights; zero where there are fewer
    ],
    align=True,
)

_TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"


class Assigned(NamedTuple):
    visitors: Texts
    rows: Array  # of `ASSIGNMENT`
    names: dict[int, str]  # of the segments at that moment, in order of id


class Forgotten(NamedTuple):
    visitors: Texts


def moment(seconds: int) -> str:
    return time.strftime(_TIME_FORMAT, time.gmtime(seconds))


def rfc3339(seconds: Array | list[int]) -> pl.Series:
    """Formats each distinct time once, since a busy log has many lines to a second."""
    distinct, places = np.unique(seconds, return_inverse=True)
    moments = pl.Series(distinct.astype(np.int64) * 1000).cast(pl.Datetime("ms"))
    return moments.dt.strftime(_TIME_FORMAT).gather(places)


def as_frame(batches: Sequence[Assigned], cols: int, *, provisional: bool = False) -> pl.DataFrame:
    """One or more batches, with the fields of the published message."""
    rows = np.concatenate([batch.rows.view(f"V{ASSIGNMENT.itemsize}") for batch in batches]).view(
        ASSIGNMENT
    )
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
            "interests": _interests(rows),
        }
    )
    return frame.with_columns(provisional=True) if provisional else frame


def _interests(rows: Array) -> pl.Series:
    pairs = pl.DataFrame(
        {"segment": rows["interests"].ravel(), "weight": rows["percents"].ravel() / 100}
    )
    lists = pairs.to_struct().reshape((len(rows), INTERESTS)).arr.to_list()
    counts = pl.Series(np.count_nonzero(rows["percents"], axis=1))
    return pl.select(pl.lit(lists).list.head(pl.lit(counts))).to_series()


def as_dicts(
    batches: Sequence[Assigned], cols: int, *, provisional: bool = False
) -> list[dict[str, Any]]:
    """The rows of `as_frame`, without the fixed cost of a frame."""
    dicts = []
    for visitors, rows, names in batches:
        columns = [
            rows[name].tolist()
            for name in ("time", "cell", "segment", "views", "interests", "percents")
        ]
        ids, distances = to_text(visitors.lines()).split("\n"), rows["distance"].round(4).tolist()
        times = {seconds: moment(seconds) for seconds in set(columns[0])}
        dicts += [
            {
                "visitor": visitor,
                "time": times[seconds],
                "cell": cell,
                "row": cell // cols,
                "col": cell % cols,
                "segment": segment,
                "segment_name": names[segment],
                "distance": distance,
                "views": views,
                "interests": [
                    {"segment": id_, "weight": percent / 100}
                    for id_, percent in zip(interests, percents, strict=True)
                    if percent
                ],
            }
            for visitor, distance, seconds, cell, segment, views, interests, percents in zip(
                ids, distances, *columns, strict=False
            )
        ]
    return [row | {"provisional": True} for row in dicts] if provisional else dicts


def json_lines(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    frame.write_ndjson(buffer)
    return buffer.getvalue()
