"""The service's ports and timers."""

from typing import Annotated

from msgspec import Meta

from stream_som.settings.kinds import Group, Port, Seconds


class Serve(Group, frozen=True):
    metrics_host: str = "127.0.0.1"
    metrics_port: Port = 9108
    lookup_host: str = "127.0.0.1"
    lookup_port: Port = 0
    snapshot_seconds: Seconds = 300.0
    stall_seconds: Seconds = 120.0
    rotate_bytes: Annotated[int, Meta(ge=0)] = 0
