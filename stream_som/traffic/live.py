"""Reads one live HTTP request as its log line will be read, for look-ups while it waits."""

import functools
import re
from collections.abc import Mapping
from typing import NamedTuple

from stream_som.logs.requests import MAX_PATH_BYTES, QUERY, Skip
from stream_som.settings import Settings
from stream_som.traffic.identity import Pseudonyms
from stream_som.traffic.pages import PageRules

_CACHED_PAGES = 4096
_TARGET = re.compile(r"(?:https?://(?P<host>[^/?]*))?(?P<path>[^?]*)\??(?P<query>.*)", re.DOTALL)


class LiveRequest(NamedTuple):
    ids: tuple[bytes, ...]  # under which the visitor may be known, best first
    refuses: bool  # then there are no ids and no page
    page: str  # as in `Views.pages`; empty if it is no page, or is excluded
    category: str


class LiveRequests:
    """Any number of threads may call `read`.

    >>> live = LiveRequests(Settings().changed({"identity.cookie": "uid"}), b"key")
    >>> live.read({"cookie": "a=1; uid=c7", "x-original-uri": "/en/news/?x=1"}, "")
    LiveRequest(ids=(b'c7',), refuses=False, page='/news', category='')
    """

    def __init__(self, settings: Settings, secret: bytes) -> None:
        self._identity, self._privacy = settings.identity, settings.privacy
        self._pseudonyms = Pseudonyms(settings.identity, secret)
        self._rules = PageRules(settings, secret)
        self._page = functools.lru_cache(_CACHED_PAGES)(self._judge)

    def refresh_categories(self) -> None:
        """Take up the category file if it has changed."""
        if self._rules.refresh_categories():
            self._page.cache_clear()

    def read(self, headers: Mapping[str, str], peer: str) -> LiveRequest:
        """`headers` has names in small letters, and `peer` is the address that sent them.

        The sender is taken for the site's own proxy, so its word on the visitor is believed.
        A value that is not UTF-8 must have been decoded with `surrogateescape`.
        """
        cookies = _cookies(headers.get("cookie", ""))
        ids = self._ids(headers, cookies, peer)
        if self._refuses(headers, cookies) or not (ids or self._identity.anonymous):
            return LiveRequest((), True, "", "")
        uri = _bytes(headers.get("x-original-uri", "")).decode(errors="backslashreplace")
        target = _TARGET.fullmatch(uri)
        if not (uri and target and len(target["path"]) <= MAX_PATH_BYTES):
            return LiveRequest(ids, False, "", "")
        host = target["host"] or headers.get("x-forwarded-host") or headers.get("host", "")
        query = [target["query"]] if QUERY in self._rules.url_fields else []
        return LiveRequest(ids, False, *self._page(host, target["path"], *query))

    def _refuses(self, headers: Mapping[str, str], cookies: Mapping[str, str]) -> bool:
        if self._privacy.signals and "1" in (headers.get("sec-gpc"), headers.get("dnt")):
            return True
        name, _, value = self._privacy.consent_cookie.partition("=")
        return bool(name) and cookies.get(name.strip()) != value.strip()

    def _ids(
        self, headers: Mapping[str, str], cookies: Mapping[str, str], peer: str
    ) -> tuple[bytes, ...]:
        identity, ids = self._identity, []
        ids.append(headers.get("x-remote-user", "") if identity.user else "")
        ids.append(headers.get("x-visitor-id", ""))
        ids.append(cookies.get(identity.cookie, "") if identity.cookie else "")
        if identity.anonymous:
            hops = headers.get("x-forwarded-for") or headers.get("x-real-ip") or peer
            address = self._pseudonyms.address(_bytes(hops), b"")
            ids += self._pseudonyms.pseudonyms([address], [_bytes(headers.get("user-agent", ""))])
        return tuple(_bytes(id_) for id_ in ids if id_)

    def _judge(self, *fields: str) -> tuple[str, str]:
        facts, (pages, categories, _) = self._rules.judge_urls(list(fields))
        return (pages[0], categories[0]) if facts["skip"][0] == Skip.NONE else ("", "")


def _cookies(header: str) -> dict[str, str]:
    """The first value of each cookie."""
    pairs = (pair.partition("=") for pair in reversed(header.split(";")))
    return {name.strip(): value.strip().strip('"') for name, _, value in pairs}


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
