"""Shows how each line is read, and why it is skipped."""

from collections.abc import Iterable, Iterator

import numpy as np

from stream_som._native.column import Texts, join_lines, to_text
from stream_som._native.memo import Memo, Results
from stream_som._native.threads import prefetched
from stream_som.backtest.json_rows import json_rows
from stream_som.errors import UserError
from stream_som.logs.parser import Block
from stream_som.logs.requests import CLIENT, FIELDS, FORWARDED, Requests, Skip
from stream_som.output.assignments import rfc3339
from stream_som.segmenter import Segmenter
from stream_som.traffic.checkup import Checkup
from stream_som.traffic.front import Front, Judged
from stream_som.traffic.identity import Pseudonyms

_REASONS = Texts.of("".join(f"{skip.name.lower() * bool(skip)}\n" for skip in Skip).encode())
_LAST_PRINTABLE_TIME = 253_402_300_799  # the end of the year 9999


def explain_lines(segmenter: Segmenter, blocks: Iterable[Block]) -> Iterator[bytes]:
    """A JSON line for each request. The engine runs too, for the rules that need memory."""
    front, lines = segmenter.front, 0
    checkup, clients = Checkup(front), _client_addresses(front)
    for judged, visitors in prefetched(_read(front, blocks)):
        requests, every = judged.requests, np.arange(len(judged.skip))
        skip = judged.final_skip(segmenter.engine.process(judged.views).verdicts)
        numbers = lines + np.cumsum(~requests.facts["shares_line"])
        lines = numbers[-1]
        yield json_rows(
            {
                "line": numbers,
                "time": _times(requests),
                "client": clients.texts(clients(requests.text, requests.spans, every)),
                **_fields(requests, "user", "host", "method", "path"),
                "status": requests.facts["status"],
                **_fields(requests, "referrer", "agent", "title", "category", "event"),
                "visitor": visitors,
                "skipped": _REASONS.take(skip),
            }
        )
        checkup.observe(judged)
    if not checkup.readable:
        raise UserError(checkup.why_nothing_is_readable())


def _read(front: Front, blocks: Iterable[Block]) -> Iterator[tuple[Judged, Texts]]:
    """Each batch, with the visitor of every row, even a skipped one."""
    for block in blocks:
        for judged in front.read(block):
            yield judged, front.visitors(judged.requests, np.arange(len(judged.skip)))[1]


def _client_addresses(front: Front) -> Memo:
    """Finds each client's address behind the trusted proxies."""
    address = Pseudonyms(front.settings.identity, b"").address

    def compute(hops: list[bytes]) -> Results:
        found = [to_text(client) for client in map(address, hops[0::2], hops[1::2])]
        return Results(np.zeros(len(found), bool), (found,))

    return Memo([CLIENT, FORWARDED], compute, raw=True)


def _fields(requests: Requests, *names: str) -> dict[str, Texts]:
    return {name: requests.column(FIELDS.index(name)) for name in names}


def _times(requests: Requests) -> Texts:
    seconds = np.minimum(requests.facts["time"], _LAST_PRINTABLE_TIME)
    times = Texts.of(join_lines(rfc3339(seconds)))
    return times._replace(ends=np.where(requests.readable, times.ends, times.starts))
