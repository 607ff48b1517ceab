"""Notices input that would make the results misleading, and names the setting that mends it."""

from collections import Counter

import numpy as np

from stream_som.logs.failure import explain_failure
from stream_som.logs.requests import AGENT, CLIENT, FORWARDED, VISITOR, Skip
from stream_som.traffic.addresses import NETWORKS, Networks
from stream_som.traffic.front import Front, Judged

_SAMPLE = 5000
_ENOUGH = 20
_REMEDY = (
    "so different people may count as one visitor; log X-Forwarded-For and list the proxies in"
    " identity.trusted_proxies, or set identity.cookie"
)


class Checkup:
    def __init__(self, front: Front) -> None:
        self._front = front
        self.lines = self.readable = self.unreadable = self._agentless = self._candidates = 0
        given = (key for key in ("cookie", "field") if getattr(front.settings.identity, key))
        self._first_failure, self._missing_id = "", " or ".join(f"identity.{key}" for key in given)
        self._addresses: Counter[str] = Counter()  # of the first anonymous lines; never saved

    def observe(self, judged: Judged) -> None:
        requests = judged.requests
        readable, unreadable = requests.readable, judged.skip == Skip.UNREADABLE
        if not self._first_failure and unreadable.any():
            self._first_failure = explain_failure(judged.block, requests, self.lines)
        if (room := _SAMPLE - self._addresses.total()) and self.readable < 20 * _SAMPLE:
            rows = np.flatnonzero(readable)[: 20 * _SAMPLE - self.readable]
            own = self._front.own_ids(requests, rows)
            rows = rows[(own.starts == own.ends) & (requests.lengths(CLIENT, rows) > 0)][:room]
            peers, lists = (requests.column(field, rows).series() for field in (CLIENT, FORWARDED))
            for (peer, forwarded), lines in Counter(zip(peers, lists, strict=True)).items():
                self._addresses[self._front.proxies.client(peer, forwarded)] += lines
        if self._missing_id and requests.lengths(VISITOR).any():
            self._missing_id = ""
        blank = requests.lengths(AGENT, np.flatnonzero(judged.skip == Skip.BOT)) == 0
        self._agentless += int(blank.sum())
        self._candidates += int(((judged.skip == Skip.NONE) | (judged.skip == Skip.BOT)).sum())
        self.lines += len(readable)
        self.readable += int(readable.sum())
        self.unreadable += int(unreadable.sum())

    def why_nothing_is_readable(self) -> str:
        cause = self._first_failure or "the input is empty, or all blank, comments or overlong"
        return f"no readable line: {cause}"

    def warnings(self) -> list[str]:
        found = []
        if self.unreadable > self.lines / 10:
            share = self.unreadable / self.lines
            found.append(f"{share:.0%} of lines are unreadable: {self._first_failure}")
        if self._agentless > max(0.9 * self._candidates, _ENOUGH):
            found.append(
                f"{self._agentless / self._candidates:.0%} of page requests have no user agent, so"
                " they count as bots; log the header, or set bots.require_browser to false"
            )
        if self._missing_id and self.readable >= _ENOUGH:
            found.append(f"no line holds what {self._missing_id} names; check that it is logged")
        sampled = self._addresses.total()
        if sampled < _ENOUGH or sampled < min(self.readable, 20 * _SAMPLE) / 50:
            return found
        sources = {}
        for name in NETWORKS:
            holds = Networks([name]).holds
            lines = sum(n for address, n in self._addresses.items() if holds(address))
            sources["private addresses" if name == "private" else "a CDN (Cloudflare)"] = lines
        sources["one address"] = self._addresses.most_common(1)[0][1]
        for source, lines in sources.items():
            if lines > sampled / 2:
                found.append(
                    f"{lines / sampled:.0%} of anonymous lines come from {source}, {_REMEDY}"
                )
                break
        return found
