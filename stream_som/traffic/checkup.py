"""Notices input that would make the results misleading, and names the setting that mends it."""

from collections import Counter

import numpy as np

from stream_som._native.arrays import Array
from stream_som.logs.failure import explain_failure, half_read
from stream_som.logs.requests import AGENT, CLIENT, FORWARDED, VISITOR, Skip
from stream_som.traffic.addresses import NETWORKS, Networks
from stream_som.traffic.front import Front, Judged
from stream_som.traffic.views import Kind, Views

_FIRST_LINES = 5000  # in which to look for fields that are logged but not read
_ENOUGH = 20  # lines, to say anything of them
_ENOUGH_IN_A_SERVICE = 1000  # to say that an exclusion matches nothing, while more are coming


class Checkup:
    """Watches judged lines. It keeps nothing that is saved, and changes no result.

    `endless` is for a service, which asks for warnings while it reads.
    """

    def __init__(self, front: Front, *, endless: bool = False) -> None:
        self._front, self._endless = front, endless
        self.lines = self.readable = self.unreadable = self._agentless = self._candidates = 0
        given = (key for key in ("cookie", "field") if getattr(front.settings.identity, key))
        self._first_failure, self._missing_id = "", " or ".join(f"identity.{key}" for key in given)
        self._input_lines = 0  # one of them may hold several lines
        self._half_read: Counter[str] = Counter()  # the lines that gave each warning, or none
        self._addresses, self._look_alikes = _SharedAddresses(front), _LookAlikes()

    def observe(self, judged: Judged) -> None:
        requests = judged.requests
        readable, unreadable = requests.readable, judged.skip == Skip.UNREADABLE
        if not self._first_failure and unreadable.any():
            self._first_failure = explain_failure(judged.block, requests, self._input_lines)
        if self.readable < _FIRST_LINES and readable.any():
            self._half_read[half_read(judged.block, requests)] += int(np.count_nonzero(readable))
        self._addresses.observe(judged, readable)
        self._look_alikes.observe(judged.views)
        if self._missing_id and requests.lengths(VISITOR).any():
            self._missing_id = ""
        bots = np.flatnonzero(judged.skip == Skip.BOT)
        self._agentless += int(np.count_nonzero(requests.lengths(AGENT, bots) == 0))
        self._candidates += int(np.count_nonzero(judged.skip == Skip.NONE)) + len(bots)
        self.lines += len(readable)
        self._input_lines += int(np.count_nonzero(~requests.facts["shares_line"]))
        self.readable += int(np.count_nonzero(readable))
        self.unreadable += int(np.count_nonzero(unreadable))

    def why_nothing_is_readable(self) -> str:
        cause = self._first_failure or "the input is empty, or all blank, comments or overlong"
        return f"no readable line: {cause}"

    def warnings(self) -> list[str]:
        # A service's batch may be one odd line, so nearly all of the first lines must agree.
        agreed = max(0.9 * self._half_read.total(), _ENOUGH * self._endless)
        found = [text for text, lines in self._half_read.items() if text and lines >= agreed]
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
        found += self._of_consent()
        if self.readable >= (_ENOUGH_IN_A_SERVICE if self._endless else 1):
            found += [
                f"pages.exclude: {entry!r} has matched no page or category; check its spelling"
                for entry in self._front.page_rules.exclusion.unmatched
            ]
        return [*found, *self._addresses.warnings(), *self._look_alikes.warnings()]

    def _of_consent(self) -> list[str]:
        cookie = self._front.settings.privacy.consent_cookie
        if not cookie or self._candidates or self.readable < _ENOUGH:
            return []
        return [f"no page view carries {cookie} (privacy.consent_cookie); log the Cookie header"]


class _SharedAddresses:
    """Samples the first anonymous lines, to see whether a proxy's address hides their people."""

    _SAMPLE, _MOST_LINES = 5000, 100_000
    _LEAST_PART = 0.02  # with fewer anonymous lines, they do not matter

    def __init__(self, front: Front) -> None:
        self._front, self._lines = front, 0
        self._addresses: Counter[str] = Counter()

    def observe(self, judged: Judged, readable: Array) -> None:
        room = self._SAMPLE - self._addresses.total()
        if not room or self._lines == self._MOST_LINES:
            return
        requests, rows = judged.requests, np.flatnonzero(readable)[: self._MOST_LINES - self._lines]
        self._lines += len(rows)
        own = self._front.own_ids(requests, rows)
        rows = rows[(own.starts == own.ends) & (requests.lengths(CLIENT, rows) > 0)][:room]
        peers, lists = (requests.column(field, rows).series() for field in (CLIENT, FORWARDED))
        for (peer, forwarded), lines in Counter(zip(peers, lists, strict=True)).items():
            self._addresses[self._front.proxies.client(peer, forwarded)] += lines

    def warnings(self) -> list[str]:
        sampled = self._addresses.total()
        if sampled < max(_ENOUGH, self._LEAST_PART * self._lines):
            return []
        sources = {}
        for name in NETWORKS:
            holds = Networks([name]).holds
            lines = sum(n for address, n in self._addresses.items() if holds(address))
            sources["private addresses" if name == "private" else "a CDN (Cloudflare)"] = lines
        sources["one address"] = self._addresses.most_common(1)[0][1]
        return [
            f"{lines / sampled:.0%} of anonymous lines come from {source}, so different people may"
            " count as one visitor; log X-Forwarded-For and list the proxies in"
            " identity.trusted_proxies, or set identity.cookie"
            for source, lines in sources.items()
            if lines > sampled / 2
        ][:1]


class _LookAlikes:
    """Samples stretches of page views, to see whether most come from one scraper's addresses."""

    _STRETCH, _PAUSE = 20_000, 60_000  # views
    _LEAST_VIEWS = 200

    def __init__(self) -> None:
        self._visitors: list[Array] = []
        self._browsers: list[Array] = []
        self._views = 0  # since the stretch began
        self._worst = 0.0

    def observe(self, views: Views) -> None:
        is_view = views.events["kind"] == Kind.VIEW.value
        if self._views < self._STRETCH and is_view.any():
            self._visitors.append(views.visitors.take(is_view).hashes())
            self._browsers.append(views.events["browser"][is_view])
        self._views += int(np.count_nonzero(is_view))
        if self._views >= self._STRETCH + self._PAUSE:
            self._worst = max(self._worst, self._share())
            self._visitors, self._browsers, self._views = [], [], 0

    def warnings(self) -> list[str]:
        share = max(self._worst, self._share())
        warning = (
            f"{share:.0%} of page views come from visitors who view one page and all have the same"
            " user agent, as a scraper with many addresses does; they shape no segment, and"
            " bots.deny can leave them out of the counts"
        )
        return [warning] if share > 0.5 else []

    def _share(self) -> float:
        """The largest part of the stretch that one-page visitors with the same agent make."""
        if sum(map(len, self._visitors)) < self._LEAST_VIEWS:
            return 0.0
        visitors, browsers = np.concatenate(self._visitors), np.concatenate(self._browsers)
        _, first, views = np.unique(visitors, return_index=True, return_counts=True)
        by_browser = np.bincount(browsers[first[views == 1]], minlength=2)[1:]  # 0 is no agent
        return float(by_browser.max() / len(visitors))
