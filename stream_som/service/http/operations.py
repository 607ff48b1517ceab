"""What an operator asks: metrics and health. These name no visitor, so they need no token."""

import asyncio
from typing import Protocol

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from stream_som.service.http.listener import reply

PATHS = ("/metrics", "/healthz", "/readyz")


class Health(Protocol):
    """Each is a reason, or blank when all is well."""

    @property
    def unhealthy(self) -> str: ...

    @property
    def unready(self) -> str: ...


class Operations:
    def __init__(self, health: Health, registry: CollectorRegistry) -> None:
        self._health, self._registry = health, registry

    async def __call__(self, request: web.BaseRequest) -> web.Response:
        if request.path == "/metrics":
            encode, content_type = choose_encoder(request.headers.get("Accept", ""))
            return reply(200, await asyncio.to_thread(encode, self._registry), content_type)
        if request.path in PATHS:
            health = self._health
            problem = health.unhealthy if request.path == "/healthz" else health.unready
            return reply(503 if problem else 200, f"{problem or 'ok'}\n")
        return reply(404, f"try {', '.join(PATHS)}\n")
