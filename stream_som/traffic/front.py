"""The front of the engine. It judges each line alone, so it can run anywhere."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts, join_lines, split_lines, to_text
from stream_som._native.jit import inlined, kernel
from stream_som._native.memo import Memo
from stream_som.logs.parser import Block, Parser
from stream_som.logs.requests import (
    ABSENT,
    AGENT,
    HOST,
    LAST_TIME,
    METHOD,
    PATH,
    SITE,
    USER,
    VISITOR,
    Requests,
    Skip,
    count_skips,
)
from stream_som.settings import Settings
from stream_som.traffic.agents import AgentRules
from stream_som.traffic.identity import Pseudonyms
from stream_som.traffic.pages import GOALS_SHIFT, PROBE_BIT, PageRules, clean_hosts
from stream_som.traffic.views import EVENT, GOAL, MISS, PROBE, VIEW, Views


class Judged(NamedTuple):
    """A batch of lines, and what the front made of it."""

    block: Block
    requests: Requests
    skip: Array  # for each line
    pages: Texts  # for each line
    rows: Array  # the line of each row of `views`
    views: Views

    def final_skip(self, verdicts: Array) -> Array:
        """The reason for each line, once the back has given its own for each row."""
        skip = self.skip.copy()
        skip[self.rows] = np.where(skip[self.rows], skip[self.rows], verdicts)
        return skip


class Front:
    def __init__(self, settings: Settings, secret: bytes) -> None:
        self.parser = Parser(settings.logs, settings.identity)
        self._use_user = settings.identity.user
        given = (
            f"identity.{key}" for key in ("cookie", "field") if getattr(settings.identity, key)
        )
        self.id_setting = " or ".join(given)
        self._page_methods = [method.upper() for method in settings.pages.methods]
        self._page_status = np.zeros(1001, bool)  # -1, a status logged as "-", is the last
        self._page_status[[0, *settings.pages.statuses]] = True
        pages, pseudonyms = PageRules(settings), Pseudonyms(settings.identity, secret)
        self.proxies = pseudonyms.proxies
        self._pages = Memo(pages.fields, pages)
        self._pseudonyms = Memo(pseudonyms.fields, pseudonyms)
        self._agents = Memo([AGENT], AgentRules(settings.bots))
        self._methods = Memo([METHOD], self._judge_methods)
        self._sites = Memo([HOST, SITE], _outside_sites)

    def read(self, block: Block) -> Iterator[Judged]:
        for requests in self.parser.parse(block):
            yield self.judge(block, requests)

    def judge(self, block: Block, requests: Requests) -> Judged:
        text, spans, facts = requests
        time, status, skip = facts["time"], facts["status"], facts["skip"].copy()
        every = np.arange(len(skip))

        def rule(reasons: Array) -> None:
            np.copyto(skip, reasons, where=skip == 0, casting="unsafe")

        too_long = facts["oversized"]
        rule(too_long * np.uint8(Skip.TOO_LONG))
        rule((time > LAST_TIME) * np.uint8(Skip.FUTURE))
        sound = skip == 0
        spans[too_long, PATH] = ABSENT
        codes, pages = self._pages(text, spans, every)
        page, method = codes.astype(np.uint8), self._methods(text, spans, every)[0]
        rule(page * (page == Skip.EXCLUDED))
        rule(method & 0xFF)
        rule(~self._page_status[status] * np.uint8(Skip.STATUS))
        rule(page)

        kind = np.full(len(skip), VIEW, np.uint8)
        goals = (codes >> GOALS_SHIFT).astype(np.uint8)
        goals *= (status >= 0) & (status < 400) & (method & _CAN_CONVERT > 0)
        refused = (status >= 400) & (status < 500)
        for signal, lines in (
            (GOAL, (goals > 0) & (skip > 0)),
            (MISS, refused & (page == 0) & (skip > 0)),
            (PROBE, refused & (codes & PROBE_BIT > 0) & (skip > 0)),
        ):
            kind[lines] = signal
        rows = np.flatnonzero(sound & ((skip == 0) | (kind != VIEW)))

        bot = self._agents(text, spans, rows)[0] * (spans[rows, AGENT, 0] != ABSENT)
        rows = _drop(rows, bot, skip)
        nameless, visitors = self.visitors(requests, rows)
        rows, visitors = _drop(rows, nameless, skip), visitors.take(nameless == 0)

        events = np.empty(len(rows), EVENT)
        events["time"], events["kind"], events["goals"] = time[rows], kind[rows], goals[rows]
        # A skipped line's path, which may be an excluded one, goes no further.
        starts = pages.starts[rows]
        viewed = Texts(pages.data, starts, np.where(skip[rows], starts, pages.ends[rows]))
        skipped = count_skips(skip)
        skipped[Skip.NONE] = 0
        views = Views(events, visitors, viewed, self._sites(text, spans, rows)[1], skipped)
        return Judged(block, requests, skip, pages, rows, views)

    def own_ids(self, requests: Requests, rows: Array) -> Texts:
        """The site's own id for each line, or nothing."""
        starts, ends = np.empty((2, len(rows)), np.int64)
        _own_ids(requests.spans, rows, self._use_user, starts, ends)
        return Texts(requests.text, starts, ends)

    def visitors(self, requests: Requests, rows: Array) -> tuple[Array, Texts]:
        """For each line, the reason why it has no visitor, and the visitor."""
        own = self.own_ids(requests, rows)
        has_id = own.ends > own.starts
        named, anonymous = np.flatnonzero(has_id), np.flatnonzero(~has_id)
        reasons = np.zeros(len(rows), np.int64)
        reasons[anonymous], hashed = self._pseudonyms(
            requests.text, requests.spans, rows[anonymous]
        )
        if not len(named):
            return reasons, hashed
        place = np.empty(len(rows), np.int64)
        place[np.concatenate([named, anonymous])] = np.arange(len(rows))
        return reasons, Texts.concat([own.take(named), hashed]).take(place)

    def _judge_methods(self, keys: bytes) -> tuple[Array, bytes]:
        methods = to_text(keys).upper().split("\n")[:-1]
        codes = [
            Skip.METHOD * (method not in ("", *self._page_methods))
            | _CAN_CONVERT * (method not in ("HEAD", "OPTIONS"))
            for method in methods
        ]
        return np.array(codes), b"\n" * len(methods)


_CAN_CONVERT = 1 << 8


@inlined
def own_field(fields: Array, use_user: bool) -> int:
    """The field that holds the site's own id for a line, if it has one."""
    return USER if use_user and fields[USER, 1] > fields[USER, 0] else VISITOR


@kernel
def _own_ids(spans: Array, rows: Array, use_user: bool, starts: Array, ends: Array) -> None:
    for k in range(len(rows)):
        fields = spans[rows[k]]
        field = own_field(fields, use_user)
        starts[k], ends[k] = fields[field, 0], fields[field, 1]


def _drop(rows: Array, reasons: Array, skip: Array) -> Array:
    """The rows with no reason to go. The others get theirs, unless they have one."""
    gone = reasons > 0
    skip[rows[gone]] = np.where(skip[rows[gone]], skip[rows[gone]], reasons[gone])
    return np.asarray(rows[~gone])


def _outside_sites(keys: bytes) -> tuple[Array, bytes]:
    names = clean_hosts(split_lines(keys))
    hosts, sites = names[0::2], names[1::2]
    return np.zeros(len(sites), np.int64), join_lines(sites.set(sites == hosts, ""))
