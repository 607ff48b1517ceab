"""The front of the engine. It judges each line alone, so it can run anywhere."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts
from stream_som._native.memo import Memo, Results
from stream_som.logs.parser import Block, Parser
from stream_som.logs.requests import (
    AGENT,
    HOST,
    METHOD,
    NO_STATUS,
    SITE,
    USER,
    VISITOR,
    Requests,
    Skip,
)
from stream_som.settings import Settings
from stream_som.traffic import judging
from stream_som.traffic.agents import AgentRules
from stream_som.traffic.identity import Pseudonyms
from stream_som.traffic.judging import Ids, Known, Lines, Policy
from stream_som.traffic.pages import LABELS, PageRules
from stream_som.traffic.urls import clean_host
from stream_som.traffic.views import EVENT, VIEW, Views

_METHOD = np.dtype([("gets_page", "?"), ("can_convert", "?")])
_NO_LABEL = np.zeros(1, LABELS)
_NO_ROWS = Views.erasures([]).columns
_STATUSES, _REASONS = 1000, len(Skip)


class Judged(NamedTuple):
    """A batch of lines, and what the front made of it."""

    block: Block
    requests: Requests
    skip: Array  # for each line
    pages: Texts  # for each line
    rows: Array  # the line of each row of `views`
    views: Views

    def final_skip(self, verdicts: Array) -> Array:
        """The reason for each line, once the engine has given its own for each row."""
        skip = self.skip.copy()
        skip[self.rows] = np.where(skip[self.rows], skip[self.rows], verdicts)
        return skip


class Front:
    def __init__(self, settings: Settings, secret: bytes) -> None:
        self.settings = settings
        self.parser = Parser(settings.logs, settings.identity, settings.privacy)
        statuses = np.zeros(_STATUSES + 1, bool)
        statuses[[NO_STATUS, *settings.pages.statuses]] = True
        self._policy = Policy(
            page_statuses=statuses,
            use_logins=settings.identity.user,
            use_pseudonyms=settings.identity.anonymous,
            heed_signals=settings.privacy.signals,
            need_consent=bool(settings.privacy.consent_cookie),
        )
        self.page_rules = rules = PageRules(settings, secret)
        pseudonyms = Pseudonyms(settings.identity, secret)
        self.proxies = pseudonyms.proxies
        self._urls = Memo(rules.url_fields, rules.judge_urls)
        self._labels = Memo(judging.LABEL_FIELDS, rules.judge_labels)
        self._clients = Memo(pseudonyms.fields, pseudonyms, raw=True)
        self._agents = Memo([AGENT], AgentRules(settings.bots))
        self._methods = Memo([METHOD], self._judge_methods)
        self._sites = Memo([HOST, SITE], _outside_sites)

    def read(self, block: Block) -> Iterator[Judged]:
        for requests in self.parser.parse(block):
            yield self.judge(block, requests)

    def judge(self, block: Block, requests: Requests) -> Judged:
        count = len(requests.facts)
        lines = Lines(requests.text, requests.spans, requests.facts, np.empty(count, np.uint8))
        judging.drop_unfit_fields(lines.spans, lines.facts)
        rows, events = np.arange(count), np.zeros(count, EVENT)
        urls, methods = _ask(self._urls, lines, rows), _ask(self._methods, lines, rows)
        count, labelled = judging.choose_rows(lines, urls, methods, self._policy, rows, events)
        rows, events = rows[:count], events[:count]

        columns: Sequence[Texts] = _NO_ROWS
        if count:
            agents = _ask(self._agents, lines, rows)
            labels = _ask(self._labels, lines, rows) if labelled else _unlabelled(count)
            count = judging.keep_people(lines, agents, labels, self._policy, rows, events)
            entries = labels.entries[:count] if labelled else None
            rows, events, columns = self._finish(lines, rows[:count], events[:count], urls, entries)

        skipped = np.zeros(_REASONS, np.int64)
        judging.count_skipped(lines.skip, skipped)
        views = Views(events, skipped, *columns)
        return Judged(block, requests, lines.skip, self._urls.texts(urls.entries), rows, views)

    def own_ids(self, requests: Requests, rows: Array) -> Texts:
        """The site's own id for each line, or nothing."""
        logged_in = (requests.lengths(USER, rows) > 0) & self._policy.use_logins
        bounds = requests.spans[rows, np.where(logged_in, USER, VISITOR)].astype(np.int64)
        return Texts(requests.text, bounds[:, 0].copy(), bounds[:, 1].copy())

    def visitors(self, requests: Requests, rows: Array) -> tuple[Array, Texts]:
        """For each line, whether it names nobody, and the best id on it."""
        pseudonyms = self._clients.texts(self._clients(requests.text, requests.spans, rows))
        best = _either(self.own_ids(requests, rows), pseudonyms)
        return best.starts == best.ends, best

    def refresh_categories(self) -> bool:
        """Take up the category file if it has changed. Returns whether later lines may differ."""
        changed = self.page_rules.refresh_categories()
        if changed:
            self._forget_categories()
        return changed

    def use_categories(self, text: str) -> None:
        """Use an earlier text of the category file, until `refresh_categories` is called."""
        self.page_rules.use_categories(text)
        self.page_rules.category_file.mark_unread()
        self._forget_categories()

    def _forget_categories(self) -> None:
        self._urls.clear()
        self._labels.clear()

    def _finish(
        self, lines: Lines, rows: Array, events: Array, urls: Known, labels: Array | None
    ) -> tuple[Array, Array, Sequence[Texts]]:
        """The rows that name someone, their finished events, and their columns of `Views`."""
        clients, bounds = _ask(self._clients, lines, rows), np.empty((4, len(rows)), np.int64)
        ids = Ids(bounds[0], bounds[1], bounds[2], bounds[3])
        with_own_id, nameless, views = judging.finish_events(
            lines, urls, clients, self._policy, rows, events, ids
        )
        columns = self._id_columns(lines, ids, clients, with_own_id)
        pages = self._page_columns(lines, rows, urls, labels)
        if views < len(rows):  # a skipped line's page, which may be excluded, goes no further
            is_view = events["kind"] == VIEW
            pages = [_only(column, is_view) for column in pages]
        columns += pages
        if nameless:
            named = columns[0].ends > columns[0].starts
            return rows[named], events[named], [column.take(named) for column in columns]
        return rows, events, columns

    def _id_columns(self, lines: Lines, ids: Ids, clients: Known, with_own_id: int) -> list[Texts]:
        """The visitors, cookies and pseudonyms."""
        own = Texts(lines.text, ids.starts, ids.ends)
        cookies = Texts(lines.text, ids.cookie_starts, ids.cookie_ends)
        pseudonyms = self._clients.texts(clients.entries)
        if not with_own_id:
            return [pseudonyms, cookies, own]  # the last two are empty
        if with_own_id == len(ids.starts):
            return [own, cookies, pseudonyms]
        return [_either(own, pseudonyms), cookies, _only(pseudonyms, own.ends > own.starts)]

    def _page_columns(
        self, lines: Lines, rows: Array, urls: Known, labels: Array | None
    ) -> list[Texts]:
        """The pages, categories, titles and referring sites."""
        pages, *listed = self._urls.columns(urls.entries.take(rows), 3)
        if labels is not None:
            listed = list(map(_either, listed, self._labels.columns(labels, 2)))
        return [pages, *listed, self._sites.texts(self._sites(lines.text, lines.spans, rows))]

    def _judge_methods(self, keys: list[str]) -> Results:
        for_pages = {"", *(method.upper() for method in self.settings.pages.methods)}
        facts = [(m in for_pages, m not in ("HEAD", "OPTIONS")) for m in map(str.upper, keys)]
        return Results(np.array(facts, _METHOD))


def _ask(memo: Memo, lines: Lines, rows: Array) -> Known:
    entries = memo(lines.text, lines.spans, rows)
    return Known(memo.facts, entries)


def _unlabelled(rows: int) -> Known:
    return Known(_NO_LABEL, np.zeros(rows, np.int64))


def _only(column: Texts, wanted: Array) -> Texts:
    """The column, with the other rows empty."""
    return Texts(column.data, column.starts, np.where(wanted, column.ends, column.starts))


def _either(first: Texts, second: Texts) -> Texts:
    """Each row of the first column, or of the second where the first is empty."""
    filled = first.ends > first.starts
    count = np.count_nonzero(filled)
    if count in (0, len(filled)):
        return first if count else second
    place = np.where(filled, np.cumsum(filled), count + np.cumsum(~filled)) - 1
    return Texts.concat([first.take(filled), second.take(~filled)]).take(place)


def _outside_sites(keys: list[str]) -> Results:
    names = list(map(clean_host, keys))
    sites = [site * (site != host) for host, site in zip(names[0::2], names[1::2], strict=True)]
    return Results(np.zeros(len(sites), bool), (sites,))
