"""The commonest paths among the lines kept, and among those skipped for each reason."""

from typing import Any, NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts
from stream_som._native.jit import inlined, kernel
from stream_som._native.memo import Memo, Results
from stream_som._native.scan import digest, mix, prefetch, widened
from stream_som._native.tally import MIN_VISITORS, Tally, count, store_name
from stream_som.logs.requests import CLIENT, FORWARDED, Skip
from stream_som.traffic.addresses import Networks
from stream_som.traffic.front import Judged
from stream_som.traffic.judging import Lines, own_field

_TOP = 5
_AHEAD = 8  # lines, whose pages are fetched from memory early
_NEVER_SHOWN = (
    Skip.BLANK, Skip.COMMENT, Skip.UNREADABLE, Skip.TOO_LONG, Skip.BAD_REQUEST, Skip.EXCLUDED,
    Skip.OPTED_OUT,
)  # fmt: skip


class _Tallies(NamedTuple):
    paths: Array  # by path and reason
    names: Array
    people: Array  # by path alone
    is_shown: Array  # by reason


class TopPaths:
    """A path is shown only once five people share it. An excluded one never is."""

    def __init__(self, proxies: Networks) -> None:
        self._proxies = proxies
        self._behind_proxies = Memo([CLIENT, FORWARDED], self._resolve)
        self._paths = Tally(1 << 14)
        is_shown = np.array([skip not in _NEVER_SHOWN for skip in Skip])
        self._tallies = _Tallies(
            self._paths.entries, self._paths.names, Tally(1 << 14).entries, is_shown
        )

    def observe(self, judged: Judged, skip: Array) -> None:
        requests = judged.requests
        forwarded = np.flatnonzero(requests.lengths(FORWARDED))
        entries = self._behind_proxies(requests.text, requests.spans, forwarded)
        clients = np.zeros(len(skip), np.int64)
        clients[forwarded] = self._behind_proxies.facts[entries]
        lines = Lines(requests.text, requests.spans, requests.facts, skip)
        _count_paths(self._tallies, lines, judged.pages, clients)

    def _resolve(self, keys: list[str]) -> Results:
        clients = map(self._proxies.client, keys[0::2], keys[1::2])
        return Results(Texts.of("".join(f"{client}\n" for client in clients).encode()).hashes())

    def result(self) -> dict[str, list[dict[str, Any]]]:
        tops = {
            skip.name.lower() if skip else "kept": self._paths.top(np.array([skip]), _TOP)
            for skip in Skip
        }
        return {
            reason: [{"path": path, "lines": round(lines)} for path, lines in top]
            for reason, top in tops.items()
            if top
        }


@kernel
def _count_paths(tallies: _Tallies, lines: Lines, pages: Texts, clients: Array) -> None:
    """`clients` has a hash of the address behind each forwarded line, and 0 for the others."""
    for line in range(len(lines.skip)):
        prefetch(pages.data, pages.starts[min(line + _AHEAD, len(lines.skip) - 1)])
        start, end, reason = pages.starts[line], pages.ends[line], widened(lines.skip[line])
        if not tallies.is_shown[reason]:
            continue
        page = digest(pages.data, start, end, 0)
        entry, _ = count(tallies.paths, mix(page, reason), reason, 1.0, 0)
        if entry < 0 or tallies.paths[entry].visitors == MIN_VISITORS:
            continue
        shared, _ = count(tallies.people, page, 0, 1.0, _person(lines, line, clients[line]))
        if shared >= 0 and tallies.people[shared].visitors == MIN_VISITORS:
            tallies.paths[entry].visitors = MIN_VISITORS
            store_name(tallies.paths, tallies.names, entry, pages.data, start, end)


@inlined
def _person(lines: Lines, line: int, client: int) -> int:
    """A hash of the line's own id, or else of its address. A refused login is no id."""
    fields = lines.spans[line]
    field = own_field(fields, lines.facts[line].status < 400)
    if fields[field, 1] <= fields[field, 0]:
        if client:
            return client
        field = CLIENT
    return digest(lines.text, fields[field, 0], fields[field, 1], 0)
