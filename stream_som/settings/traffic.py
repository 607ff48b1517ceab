"""Which requests are page views, and whose they are."""

from typing import Annotated

from msgspec import Meta

from stream_som.settings.kinds import Count, Group, Patterns


class Identity(Group, frozen=True):
    user: bool = True
    cookie: str = ""
    field: str = ""
    trusted_proxies: Patterns = ("private", "cloudflare")
    anonymous: bool = True


class Privacy(Group, frozen=True):
    signals: bool = True
    consent_cookie: str = ""


class Pages(Group, frozen=True):
    methods: Patterns = ("GET",)
    statuses: tuple[Annotated[int, Meta(ge=100, le=999)], ...] = (200, 304)
    extensions: Patterns = (
        "html", "htm", "xhtml", "shtml", "php", "asp", "aspx", "jsp", "jsf", "cfm",
        "cgi", "pl", "do", "action",
    )  # fmt: skip
    machine_paths: Patterns = (
        r"^(/v\d+)?/(api|graphql|ajax|admin|administrator|cdn-cgi|_next|\.well-known)(/|$)",
        r"^/(health|healthz|healthcheck|livez|readyz|ping|metrics|server-status)$",
        r"^.*/(wp-(admin|json|content|includes)(/|$)|(wp-login|wp-cron|xmlrpc)\.php)",
        r"^.*/((feed|feeds|rss|rss2|atom|trackback)(\.php)?$|(feed|feeds|rss)/)",
        r"^(/[^/]+)?/(image|images|img|thumb|thumbs|static|assets|avatar)/[^.]*$",
    )
    exclude: Patterns = ()
    repeat_minutes: Count = 30


class Bots(Group, frozen=True):
    known_list: bool = True
    require_browser: bool = True
    deny: Patterns = ()
    allow: Patterns = ()
    scanner_misses: Count = 10
    poller_beats: Count = 5
    pages_per_minute: Count = 120
