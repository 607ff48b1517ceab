"""The HTTP side: metrics, health and the live page on one port, and look-ups on another."""

import hmac
import ipaddress
import json
import logging
import socket
import sys
import threading
import time
from collections.abc import Callable
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from prometheus_client.exposition import choose_encoder

from stream_som.errors import UserError
from stream_som.output import catalogue
from stream_som.secret import from_environment
from stream_som.segmenter import look_up
from stream_som.service.http.metrics import registry_for
from stream_som.service.status import Status
from stream_som.settings.serve import Serve

TOKEN_VARIABLE = "STREAM_SOM_LOOKUP_TOKEN"
_PAGE_SECONDS = 15


class Reply(NamedTuple):
    status: int
    body: str | bytes
    content_type: str = "text/plain; charset=utf-8"


def start(settings: Serve, status: Status) -> None:
    """Answer on daemon threads, until the process ends."""
    if settings.lookup_port:
        _listen("lookup", settings.lookup_host, settings.lookup_port, _Lookup(settings, status))
    if settings.metrics_port:
        _listen("metrics", settings.metrics_host, settings.metrics_port, _Operations(status))


class _Operations:
    def __init__(self, status: Status) -> None:
        self._status, self._registry = status, registry_for(status)
        self._page, self._page_until, self._drawing = "", 0.0, threading.Lock()

    def __call__(self, path: str, headers: Message) -> Reply:
        if path == "/metrics":
            encode, content_type = choose_encoder(headers.get("Accept", ""))
            return Reply(200, encode(self._registry), content_type)
        if path in ("/healthz", "/readyz"):
            problem = self._status.unhealthy if path == "/healthz" else self._status.unready
            return Reply(503 if problem else 200, f"{problem or 'ok'}\n")
        if path == "/":
            return Reply(200, self._live_page(), "text/html; charset=utf-8")
        return Reply(404, "try /, /metrics, /healthz or /readyz\n")

    def _live_page(self) -> str:
        """A drawn map is kept for a while, so that viewers cannot slow the loop."""
        from stream_som.output.report.page import MapView, render  # Matplotlib is slow to load

        with self._drawing:
            if time.monotonic() > self._page_until:
                with self._status.holding(seconds=3) as engine:
                    summary = catalogue.summary(engine) if engine else None
                    view = MapView.of(engine) if engine else None
                if summary and engine and not view:
                    done, needed = engine.figures.learned, engine.settings.map.warmup
                    summary["warnings"].append(f"warming up: {done:,} of {needed:,} page views")
                self._page = render(summary, view, refresh_seconds=_PAGE_SECONDS)
                self._page_until = time.monotonic() + (_PAGE_SECONDS / 2 if view else 0)
            return self._page


class _Lookup:
    def __init__(self, settings: Serve, status: Status) -> None:
        self._status, self._token = status, from_environment(TOKEN_VARIABLE)
        if not self._token and not _is_loopback(settings.lookup_host):
            raise UserError(f"look-ups beyond loopback need a token; set {TOKEN_VARIABLE}")

    def __call__(self, path: str, headers: Message) -> Reply:
        if self._token:
            given, wanted = headers.get("Authorization", ""), f"Bearer {self._token}"
            if not hmac.compare_digest(given.encode(), wanted.encode()):
                return _json(401, {"error": "send the header Authorization: Bearer TOKEN"})
        # A web page can point its own name at loopback, and would then pass for local.
        elif not _is_loopback(headers.get("Host", "localhost")):
            return _json(403, {"error": "without a token, ask by a loopback address"})
        if not path.startswith("/visitors/"):
            return _json(404, {"error": "try /visitors/ID"})
        with self._status.holding(seconds=3) as engine:
            if not engine:
                return _json(503, {"error": "this instance does not hold the map"})
            found = look_up(
                engine, unquote(path.removeprefix("/visitors/"), errors="surrogateescape")
            )
        return _json(200, found) if found else _json(404, {"error": "no such assigned visitor"})


def _json(status: int, body: dict[str, Any]) -> Reply:
    return Reply(status, json.dumps(body) + "\n", "application/json")


def _is_loopback(host: str) -> bool:
    try:
        name = host if host == "::1" else urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def _listen(name: str, host: str, port: int, answer: Callable[[str, Message], Reply]) -> None:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            status, body, content_type = answer(self.path.partition("?")[0], self.headers)
            data = body.encode() if isinstance(body, str) else body
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(data)))
            self.send_header("X-Content-Type-Options", "nosniff")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(data if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_: Any) -> None:
            """The default would log addresses and visitors' ids."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        request_queue_size = 128

        def handle_error(self, *_: Any) -> None:
            if not isinstance(sys.exception(), ConnectionError):
                logging.getLogger(__name__).exception("a request failed")

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise UserError(
            f"cannot listen on {host}:{port}: {error.strerror}; choose another --{name}-port"
        ) from None
    threading.Thread(target=server.serve_forever, args=(60,), daemon=True).start()
