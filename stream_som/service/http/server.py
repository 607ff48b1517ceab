"""The ports of `serve`: one for the operator, and one for look-ups."""

import asyncio

from aiohttp import web

from stream_som.service.http.listener import listen, reply
from stream_som.service.http.live import LivePage
from stream_som.service.http.metrics import registry_for
from stream_som.service.http.operations import Operations
from stream_som.service.lookup.directory import EngineDirectory
from stream_som.service.lookup.routes import Lookups
from stream_som.service.status import Status
from stream_som.settings import Settings
from stream_som.traffic.live import LiveRequests

_HTML = "text/html; charset=utf-8"


def start(settings: Settings, secret: bytes, status: Status) -> None:
    """Answer on daemon threads, until the process ends."""
    ports, registry = settings.serve, registry_for(status)
    if ports.lookup_port:
        lookups = Lookups(
            EngineDirectory(status), LiveRequests(settings, secret), ports.lookup_host
        )
        registry.register(lookups)
        listen(ports.lookup_host, ports.lookup_port, lookups, "--lookup-port")
    if ports.metrics_port:
        live, operations = LivePage(status), Operations(status, registry)

        async def answer(request: web.BaseRequest) -> web.Response:
            if request.path == "/status":
                return reply(200, live.strip(), _HTML)
            if draw := {"/": live.page, "/report": live.report}.get(request.path):
                return reply(200, await asyncio.to_thread(draw), _HTML)
            return await operations(request)

        listen(ports.metrics_host, ports.metrics_port, answer, "--metrics-port")
