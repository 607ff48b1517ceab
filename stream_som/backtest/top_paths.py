"""The commonest paths among the lines kept, and among those skipped for each reason."""

from typing import Any

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts
from stream_som._native.jit import kernel
from stream_som._native.memo import Memo, Results
from stream_som._native.scan import digest, mix, prefetch, widened
from stream_som._native.tally import MIN_VISITORS, Tally, count, store_name
from stream_som.logs.requests import CLIENT, FORWARDED, Skip
from stream_som.traffic.addresses import Networks
from stream_som.traffic.front import Judged
from stream_som.traffic.judging import own_field

_TOP = 5


class TopPaths:
    """Like a section, a path is shown only once five clients share it. An excluded one never is."""

    def __init__(self, proxies: Networks) -> None:
        self._proxies = proxies
        self._behind_proxies = Memo([CLIENT, FORWARDED], self._resolve)
        self._tally = Tally(1 << 14)  # by path and reason
        self._clients = Tally(1 << 14)  # by path alone

    def observe(self, judged: Judged, skip: Array) -> None:
        text, spans = judged.requests.text, judged.requests.spans
        forwarded = np.flatnonzero(judged.requests.lengths(FORWARDED))
        resolved = np.zeros(len(skip), np.int64)
        entries = self._behind_proxies(text, spans, forwarded)
        resolved[forwarded] = self._behind_proxies.facts[entries]
        _count(
            self._tally.entries,
            self._tally.names,
            self._clients.entries,
            judged.pages,
            skip,
            text,
            spans,
            resolved,
        )

    def _resolve(self, keys: list[str]) -> Results:
        clients = map(self._proxies.client, keys[0::2], keys[1::2])
        texts = Texts.of("".join(f"{client}\n" for client in clients).encode())
        return Results(texts.hashes())

    def result(self) -> dict[str, list[dict[str, Any]]]:
        tops = {
            skip.name.lower() if skip else "kept": self._tally.top(np.array([skip]), _TOP)
            for skip in Skip
        }
        return {
            reason: [{"path": path, "lines": round(lines)} for path, lines in top]
            for reason, top in tops.items()
            if top
        }


@kernel
def _count(
    entries: Array,
    names: Array,
    clients: Array,
    pages: Texts,
    skip: Array,
    text: Array,
    spans: Array,
    resolved: Array,
) -> None:
    for line in range(len(skip)):
        prefetch(pages.data, pages.starts[min(line + 8, len(skip) - 1)])
        if (
            Skip.BLANK.value <= skip[line] <= Skip.EXCLUDED.value
            or skip[line] == Skip.OPTED_OUT.value
        ):
            continue
        start, end, reason = pages.starts[line], pages.ends[line], widened(skip[line])
        page = digest(pages.data, start, end, 0)
        entry, _ = count(entries, mix(page, reason), reason, 1.0, 0)
        if entry < 0 or entries[entry].visitors == MIN_VISITORS:
            continue
        fields = spans[line]
        field = own_field(fields, True)
        field = field if fields[field, 1] > fields[field, 0] else CLIENT
        who = digest(text, fields[field, 0], fields[field, 1], 0)
        who = resolved[line] if field == CLIENT and resolved[line] else who
        anyone, _ = count(clients, page, 0, 1.0, who)
        if anyone >= 0 and clients[anyone].visitors == MIN_VISITORS:
            entries[entry].visitors = MIN_VISITORS
            store_name(entries, names, entry, pages.data, start, end)
