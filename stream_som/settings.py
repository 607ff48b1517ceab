"""Every setting, with its default and its limits. `docs/settings.md` explains them."""

import contextlib
import difflib
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from stream_som.errors import UserError

MAX_GOALS = 8
MAX_MAP_CELLS = 4096

Share = Annotated[float, Meta(gt=0, lt=1)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Count = Annotated[int, Meta(ge=0, le=30_000)]
Port = Annotated[int, Meta(ge=0, le=65_535)]
Patterns = tuple[Annotated[str, Meta(min_length=1, max_length=2048)], ...]
Name = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f]{1,100}\Z")]
JsonField = Literal[
    "time", "client", "forwarded", "user", "host", "method", "path", "query",
    "request", "status", "referrer", "agent", "cookies", "message",
]  # fmt: skip


class Group(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Logs(Group, frozen=True):
    format: Annotated[str, Meta(max_length=4096)] = ""
    fields: dict[JsonField, Annotated[str, Meta(max_length=200)]] = {}
    timezone: str = "UTC"


class Identity(Group, frozen=True):
    user: bool = True
    cookie: str = ""
    field: str = ""
    trusted_proxies: Patterns = ("private", "cloudflare")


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


class Sections(Group, frozen=True):
    max: Annotated[int, Meta(ge=2, le=1024)] = 256
    min_share: Share = 0.005
    split_share: Share = 0.15
    rules: dict[str, Name] = {}
    categories: str = ""
    ignore_prefixes: Patterns = ()
    query_keys: Patterns = ()
    navigation: Patterns = (
        r"^/(home|homepage|frontpage|start|main|welcome|[a-z]{2}([-_][a-z]{2})?/home)$",
        r"^/(search|sitemap|login|logout|signin|signup|register|cart|basket|checkout)(/|$)",
    )


class Profiles(Group, frozen=True):
    fade: Annotated[float, Meta(gt=0, le=1)] | None = None
    normalizer: Literal["rarity", "unit", "minmax"] = "rarity"
    forget_days: Annotated[float, Meta(gt=0, le=36_500)] = 30.0
    max_visitors: Annotated[int, Meta(ge=16, le=100_000_000)] = 10_000_000


class Map(Group, frozen=True):
    rows: Annotated[int, Meta(ge=1)] = 10
    cols: Annotated[int, Meta(ge=1)] = 10
    lattice: Literal["rectangular", "hexagonal"] = "rectangular"
    wrap: bool = False
    seed: Annotated[int, Meta(ge=0, le=1 << 62)] = 0
    warmup: Annotated[int, Meta(ge=10, le=100_000)] = 2000
    rate_floor: Annotated[float, Meta(gt=0, le=0.5)] = 0.01
    radius_floor: Annotated[float, Meta(gt=0, le=64)] = 0.4
    revise_every: Annotated[int, Meta(ge=50, le=1_000_000)] = 5000
    drift: bool = True

    def __post_init__(self) -> None:
        if self.rows * self.cols > MAX_MAP_CELLS:
            raise ValueError(f"map.rows x map.cols is over the limit of {MAX_MAP_CELLS:,} cells")
        if self.lattice == "hexagonal" and self.wrap and self.rows % 2:
            raise ValueError("map.rows must be even to wrap a hexagonal lattice")


class Segments(Group, frozen=True):
    max: Annotated[int, Meta(ge=2, le=30)] = 15
    min_share: Share = 0.015
    labels: dict[str, Name] = {}


class Kafka(Group, frozen=True):
    bootstrap_servers: str = ""
    input_topic: str = ""
    output_topic: str = ""
    dead_letter_topic: str = ""
    group: str = "stream-som"
    library: Literal["kafka-python", "confluent"] = "kafka-python"
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    username: str = ""
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""
    session_seconds: Annotated[float, Meta(ge=1, le=900)] = 10.0
    client: dict[str, str | int | float | bool] = {}


class Serve(Group, frozen=True):
    metrics_host: str = "127.0.0.1"
    metrics_port: Port = 9108
    lookup_host: str = "127.0.0.1"
    lookup_port: Port = 0
    snapshot_seconds: Seconds = 300.0
    stall_seconds: Seconds = 120.0
    rotate_bytes: Annotated[int, Meta(ge=0)] = 0


class Settings(Group, frozen=True):
    logs: Logs = field(default_factory=Logs)
    identity: Identity = field(default_factory=Identity)
    pages: Pages = field(default_factory=Pages)
    bots: Bots = field(default_factory=Bots)
    sections: Sections = field(default_factory=Sections)
    profiles: Profiles = field(default_factory=Profiles)
    map: Map = field(default_factory=Map)
    segments: Segments = field(default_factory=Segments)
    goals: Annotated[dict[Name, str], Meta(max_length=MAX_GOALS)] = {}
    kafka: Kafka = field(default_factory=Kafka)
    serve: Serve = field(default_factory=Serve)

    def flat(self) -> dict[str, Any]:
        """Every setting as JSON values, by its dotted key."""
        tree = msgspec.json.decode(msgspec.json.encode(self))
        goals = tree.pop("goals")
        pairs = ((f"{group}.{key}", tree[group][key]) for group in tree for key in tree[group])
        return dict(pairs, goals=goals)

    def of_model(self) -> dict[str, Any]:
        """The settings that shape results. Only these enter a snapshot."""
        flat = self.flat()
        return {key: flat[key] for key in flat if not key.startswith(("kafka.", "serve."))}

    def changed(self, changes: Mapping[str, Any]) -> "Settings":
        """A copy with `changes`, whose keys may be dotted or nested.

        >>> Settings().changed({"map.rows": "12", "map": {"cols": 8}}).map.rows
        12
        """
        flat = self.flat()
        for key, value in changes.items():
            _assign(flat, key, value)
        tree: dict[str, Any] = {"goals": flat.pop("goals")}
        for key, value in flat.items():
            group, name = key.split(".")
            tree.setdefault(group, {})[name] = value
        try:
            return msgspec.convert(tree, Settings, strict=False)
        except msgspec.ValidationError as error:
            raise UserError(_explain(str(error), flat)) from None


def _assign(flat: dict[str, Any], key: str, value: Any) -> None:
    table = next((known for known in flat if key.startswith(f"{known}.")), "")
    if key in flat:
        flat[key] = _typed_in(value, flat[key])
    elif isinstance(flat.get(table), dict):
        flat[table] = {**flat[table], key.removeprefix(f"{table}."): value}
    elif isinstance(value, Mapping) and key in Settings.__struct_fields__:
        for name, inner in value.items():
            _assign(flat, f"{key}.{name}", inner)
    else:
        same_name = [known for known in flat if known.endswith(f".{key.split('.')[-1]}")]
        known = [*flat, *Settings.__struct_fields__] if isinstance(value, Mapping) else list(flat)
        nearest = difflib.get_close_matches(key, same_name or known, n=1, cutoff=0)
        raise UserError(f"unknown setting {key!r}; did you mean {nearest[0]!r}?")


def _typed_in(value: Any, current: Any) -> Any:
    """Read a list or table that came as text, from a flag or a variable."""
    if not isinstance(value, str) or not isinstance(current, list | dict):
        return value
    if value.startswith(("[", "{")):
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.toml.decode(f"value = {value}")["value"]
        value = value.strip("[]")  # a shell has eaten the quotes
    return [item.strip() for item in re.split(r",(?!\d*\})", value) if item.strip()]


def _explain(message: str, flat: Mapping[str, Any]) -> str:
    problem, _, place = message.partition(" - at ")
    key = "".join(re.findall(r"\$\.([\w.]+)", place))
    if problem.startswith("Invalid enum value") and key in flat:
        group, name = key.split(".")
        kind = type(getattr(Settings(), group)).__annotations__[name]
        kind = kind.__args__[0] if isinstance(flat[key], dict) else kind
        problem = f"{problem.removeprefix('Invalid enum value ')} is not one of {kind.__args__}"
    elif key in flat and not isinstance(flat[key], dict):
        key += f" = {flat[key]!r}"
    return f"bad setting {key}: {problem[0].lower()}{problem[1:]}"
