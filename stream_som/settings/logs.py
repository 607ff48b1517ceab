"""How lines are read."""

from typing import Annotated, Literal

from msgspec import Meta

from stream_som.settings.kinds import Group

JsonField = Literal[
    "time", "client", "forwarded", "user", "host", "method", "path", "query",
    "request", "status", "referrer", "agent", "cookies", "message",
]  # fmt: skip


class Logs(Group, frozen=True):
    format: Annotated[str, Meta(max_length=4096)] = ""
    fields: dict[JsonField, Annotated[str, Meta(max_length=200)]] = {}
    timezone: str = "UTC"
