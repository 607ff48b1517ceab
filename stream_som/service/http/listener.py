"""An HTTP port that answers on a thread of its own, until the process ends."""

import asyncio
import logging
import socket
import threading
from collections.abc import Awaitable, Callable, Mapping

import uvloop
from aiohttp import web

from stream_som.errors import UserError

Handler = Callable[[web.BaseRequest], Awaitable[web.Response]]

_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
_BACKLOG = 1024
_IDLE_SECONDS = 75.0  # longer than nginx keeps a connection, so that it is the one to close


def reply(
    status: int,
    body: str | bytes = b"",
    content_type: str = "text/plain; charset=utf-8",
    headers: Mapping[str, str] | None = None,
) -> web.Response:
    return web.Response(
        status=status,
        body=body.encode() if isinstance(body, str) else body,
        headers={"Content-Type": content_type, **_HEADERS, **(headers or {})},
    )


def listen(host: str, port: int, handler: Handler, option: str) -> None:
    """`option` is the flag that chooses the port, for the message if it is taken."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listening = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise UserError(
            f"cannot listen on {host}:{port}: {reason}; choose another {option}"
        ) from None
    threading.Thread(target=lambda: uvloop.run(_serve(listening, handler)), daemon=True).start()


async def _serve(listening: socket.socket, handler: Handler) -> None:
    async def answer(request: web.BaseRequest) -> web.Response:
        if request.method not in ("GET", "HEAD"):
            return reply(405, "use GET\n", headers={"Allow": "GET, HEAD"})
        try:
            return await handler(request)
        except Exception:
            logging.getLogger(__name__).exception("a request failed")
            return reply(500, "the request failed; see the service's log\n")

    # aiohttp's own messages quote addresses and requests, which hold visitors' ids.
    silent = logging.Logger("aiohttp", logging.CRITICAL + 1)
    server = web.Server(
        answer,
        access_log=None,
        logger=silent,
        keepalive_timeout=_IDLE_SECONDS,
        max_field_size=64 << 10,  # a proxy passes on a browser's cookies, which may be long
    )
    port = await asyncio.get_running_loop().create_server(server, sock=listening, backlog=_BACKLOG)
    await port.serve_forever()
