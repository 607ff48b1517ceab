"""Shows how each line is read, and why it is skipped."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from stream_som._native.arrays import Array
from stream_som._native.threads import prefetched
from stream_som.errors import UserError
from stream_som.logs.parser import Block
from stream_som.logs.requests import CLIENT, FIELDS, FORWARDED, Skip
from stream_som.output.assignments import rfc3339
from stream_som.segmenter import Segmenter
from stream_som.traffic.checkup import Checkup
from stream_som.traffic.front import Front, Judged

_REASONS = pl.Series([skip.name.lower() if skip else None for skip in Skip])
_LAST_PRINTABLE_TIME = 253_402_300_799  # the end of the year 9999


def explain(segmenter: Segmenter, blocks: Iterable[Block]) -> Iterator[pl.DataFrame]:
    """A row for each line. The back runs too, since it holds the rules that need memory."""
    front, checkup = segmenter.front, Checkup(segmenter.front)

    def read() -> Iterator[tuple[Judged, pl.Series]]:
        for judged in (part for block in blocks for part in front.read(block)):
            every = np.arange(len(judged.skip))
            nameless, visitors = front.visitors(judged.requests, every)
            yield judged, visitors.series().scatter(np.flatnonzero(nameless), None)

    lines = 0
    for judged, visitors in prefetched(read()):
        numbers = lines + np.cumsum(~judged.requests.facts["shares_line"])
        lines = numbers[-1]
        skip = judged.final_skip(segmenter.engine.process(judged.views).verdicts)
        yield _frame(front, judged, visitors, skip, numbers)
        checkup.observe(judged)
    if not checkup.readable:
        raise UserError(checkup.why_nothing_is_readable())


def _frame(
    front: Front, judged: Judged, visitors: pl.Series, skip: Array, numbers: Array
) -> pl.DataFrame:
    requests = judged.requests
    times = np.minimum(requests.facts["time"], _LAST_PRINTABLE_TIME)
    status = requests.facts["status"]

    def text(name: str) -> pl.Series:
        return requests.column(FIELDS.index(name)).series().replace("", None)

    hops = pl.DataFrame([requests.column(f).series().alias(FIELDS[f]) for f in (CLIENT, FORWARDED)])
    distinct = hops.unique()
    clients = pl.Series(
        [front.proxies.client(*row) or None for row in distinct.rows()], dtype=pl.String
    )
    found = hops.join(distinct.with_columns(found=clients), hops.columns, maintain_order="left")
    return pl.DataFrame(
        {
            "line": numbers,
            "time": rfc3339(times).scatter(np.flatnonzero(~requests.readable), None),
            "client": found["found"],
            **{name: text(name) for name in ("user", "host", "method", "path")},
            "status": pl.Series(status).scatter(np.flatnonzero(status <= 0), None),
            **{name: text(name) for name in ("referrer", "agent")},
            "visitor": visitors,
            "skipped": _REASONS.gather(skip),
        }
    )
