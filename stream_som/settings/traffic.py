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
        r"^/(healthz|healthcheck|livez|readyz|server-status)$",
        r"^.*/(wp-(admin|json|content|includes)(/|$)|(wp-login|wp-cron|xmlrpc)\.php)",
        r"^(/(blog|news|forum|comments|[a-z]{2}))?/(feeds?|rss2?|atom)(\.php)?(/|$)",
        r"^(/blog)?/(category|tag|author|\d{4})/.+/(feed|rss|atom|trackback)$",
        r"^(/[^/]+)?/(image|images|img|thumb|thumbs|static|assets|avatar)/[^.]*$",
    )
    exclude: Patterns = ()
    languages: Patterns = (
        "ar", "bg", "bn", "ca", "cs", "da", "de", "el", "en", "es", "et", "fa", "fi", "fr", "he",
        "hi", "hr", "hu", "id", "it", "ja", "ko", "lt", "lv", "ms", "nb", "nl", "no", "pl", "pt",
        "ro", "ru", "sk", "sl", "sr", "sv", "th", "tr", "uk", "vi", "zh",
    )  # fmt: skip
    repeat_minutes: Count = 30


class Bots(Group, frozen=True):
    known_list: bool = True
    require_browser: bool = True
    deny: Patterns = ()
    allow: Patterns = ()
    scanner_misses: Count = 10
    poller_beats: Count = 5
    pages_per_minute: Count = 120
    fleet_steps: Annotated[int, Meta(ge=0, le=100)] = 10
