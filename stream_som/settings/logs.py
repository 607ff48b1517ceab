"""How lines are read."""

from typing import Annotated, Literal

from msgspec import Meta

from stream_som.settings.kinds import Group, Patterns

JsonField = Literal[
    "time", "date", "client", "forwarded", "user", "visitor", "host", "method", "path", "query",
    "request", "status", "referrer", "agent", "cookies", "title", "category", "event", "message",
    "purpose", "destination", "content_type", "gpc", "dnt",
]  # fmt: skip


class Logs(Group, frozen=True):
    format: Annotated[str, Meta(max_length=4096)] = ""
    fields: dict[JsonField, Annotated[str, Meta(max_length=200)]] = {}
    timezone: str = "UTC"
    time_format: Annotated[str, Meta(max_length=200)] = ""
    page_events: Patterns = ()
