"""The look-up port: who may ask, and what each path answers."""

import hmac
import ipaddress
import string
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote_to_bytes, urlsplit

import msgspec
from aiohttp import web
from prometheus_client import Histogram, Metric

from stream_som.errors import UserError
from stream_som.secret import from_environment
from stream_som.service.http.listener import reply
from stream_som.service.http.metrics import family, without_created
from stream_som.service.lookup.catalogue import GENERAL
from stream_som.service.lookup.directory import Directory, Unavailable
from stream_som.traffic.live import LiveRequests

TOKEN_VARIABLE = "STREAM_SOM_LOOKUP_TOKEN"

_CATEGORY_SECONDS = 1.0  # between looks at the category file
_PAGE = "x-original-uri"
_VISITORS = "/visitors/"
_OUTCOMES = ("known", "unknown", "first_view", "opted_out", "catalogue", "unavailable", "refused")
_HEADER_SAFE = " " + string.punctuation.replace("%", "")


class Lookups:
    def __init__(self, directory: Directory, requests: LiveRequests, host: str) -> None:
        self._directory, self._requests, self._refresh_at = directory, requests, 0.0
        token = from_environment(TOKEN_VARIABLE)
        if not token and not _is_loopback(host):
            raise UserError(f"look-ups beyond loopback need a token; set {TOKEN_VARIABLE}")
        self._authorization = _as_bytes(f"Bearer {token}") if token else b""
        self._outcomes = Counter(dict.fromkeys(_OUTCOMES, 0))
        self._seconds = Histogram(
            "stream_som_lookup_seconds",
            "Time taken to answer a look-up.",
            buckets=(0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.025, 0.1, 1),
            registry=None,
        )

    async def __call__(self, request: web.BaseRequest) -> web.Response:
        if refusal := self._refusal(request):
            self._outcomes["refused"] += 1
            return refusal
        started, path = time.perf_counter(), request.rel_url.raw_path
        try:
            if path == "/segment":
                outcome, response = await self._segment(request)
            elif path.startswith(_VISITORS):
                outcome, response = await self._visitor(path.removeprefix(_VISITORS))
            elif path == "/segments":
                catalogue = await self._directory.catalogue()
                outcome, response = "catalogue", reply(200, catalogue.as_json, "application/json")
            else:
                return _json(404, {"error": "try /visitors/ID, /segments or /segment"})
        except Unavailable as reason:
            outcome = "unavailable"
            response = _headers() if path == "/segment" else _json(503, {"error": str(reason)})
        self._outcomes[outcome] += 1
        self._seconds.observe(time.perf_counter() - started)
        return response

    def _refusal(self, request: web.BaseRequest) -> web.Response | None:
        if self._authorization:
            given = _as_bytes(request.headers.get("Authorization", ""))
            if not hmac.compare_digest(given, self._authorization):
                return _json(401, {"error": "send the header Authorization: Bearer TOKEN"})
        # A web page can point its own name at loopback, and would then pass for local.
        elif not _is_loopback(request.headers.get("Host", "localhost")):
            return _json(403, {"error": "without a token, ask by a loopback address"})
        return None

    async def _visitor(self, quoted: str) -> tuple[str, web.Response]:
        if found := await self._directory.assignment(unquote_to_bytes(_as_bytes(quoted))):
            return "known", _json(200, found)
        return "unknown", _json(404, {"error": "no such assigned visitor"})

    async def _segment(self, request: web.BaseRequest) -> tuple[str, web.Response]:
        if (now := time.monotonic()) > self._refresh_at:
            self._refresh_at = now + _CATEGORY_SECONDS
            self._requests.refresh_categories()
        headers = {name.lower(): value for name, value in request.headers.items()}
        if "cookie" in headers:
            headers["cookie"] = "; ".join(request.headers.getall("Cookie"))
        # A page is slow to judge, and matters only for a visitor who is not known.
        page, peer = {_PAGE: headers.pop(_PAGE, "")}, request.remote or ""
        asked = self._requests.read(headers, peer)
        if asked.refuses:
            return "opted_out", _headers()
        for visitor in asked.ids:
            # A lesser id that leads to a login may be one that two people share.
            is_best = visitor == asked.ids[0]
            if found := await self._directory.assignment(visitor, follow_links=is_best):
                interests = found["interests"]
                return "known", _headers(found["segment"], found["segment_name"], interests)
        catalogue = await self._directory.catalogue()
        asked = self._requests.read(headers | page, peer)
        segment = catalogue.first_view(asked.page, asked.category)
        return "first_view", _headers(segment, catalogue.names.get(segment, "general"))

    def collect(self) -> Iterator[Metric]:
        """Its Prometheus metrics."""
        counts = {(outcome,): count for outcome, count in self._outcomes.items()}
        yield family("lookups_total", "Look-ups answered.", counts, ["outcome"])
        yield from without_created(self._seconds)


def _headers(
    segment: int = GENERAL, name: str = "general", interests: Sequence[dict[str, Any]] = ()
) -> web.Response:
    weights = ", ".join([f"{each['segment']}={each['weight']:.2f}" for each in interests])
    headers = {"X-Segment": str(segment), "X-Segment-Name": _safe(name), "X-Interests": weights}
    return reply(200, headers=headers)


@lru_cache(1024)
def _safe(name: str) -> str:
    """A name comes from the log, and a header can hold only printable ASCII."""
    return quote(name, safe=_HEADER_SAFE, errors="replace")


def _json(status: int, body: dict[str, Any]) -> web.Response:
    return reply(status, msgspec.json.encode(body) + b"\n", "application/json")


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


@lru_cache(64)
def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        name = host if host == "::1" else urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    return False
