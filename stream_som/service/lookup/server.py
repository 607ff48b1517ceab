"""`stream-som lookup`: a replica behind its ports."""

from aiohttp import web

from stream_som.service.http import operations
from stream_som.service.http.listener import listen
from stream_som.service.http.metrics import registry_of
from stream_som.service.lookup.replica import Replica
from stream_som.service.lookup.routes import Lookups
from stream_som.settings import Settings
from stream_som.traffic.live import LiveRequests


def start(settings: Settings, secret: bytes, replica: Replica, metrics_port: int) -> None:
    """The look-up port answers for health and metrics too, so one port is enough."""
    ports = settings.serve
    lookups = Lookups(replica, LiveRequests(settings, secret), ports.lookup_host)
    operate = operations.Operations(replica, registry_of(replica, lookups))

    async def answer(request: web.BaseRequest) -> web.Response:
        handler = operate if request.rel_url.raw_path in operations.PATHS else lookups
        return await handler(request)

    listen(ports.lookup_host, ports.lookup_port, answer, "--port")
    if metrics_port:
        listen(ports.metrics_host, metrics_port, operate, "--metrics-port")
