"""What is learned, and what is published."""

from typing import Annotated, Literal

from msgspec import Meta

from stream_som.settings.kinds import Group, Name, Patterns, Share

MAX_MAP_CELLS = 4096

SegmentIds = tuple[Annotated[int, Meta(ge=1, le=1 << 31)], ...]


class Sections(Group, frozen=True):
    max: Annotated[int, Meta(ge=2, le=1024)] = 256
    min_share: Share = 0.005
    rules: dict[str, Name] = {}
    categories: str = ""
    ignore_prefixes: Patterns = ()
    query_keys: Patterns = ()
    navigation: Patterns = (
        r"^/(home|homepage|frontpage|start|main|welcome|[a-z]{2}([-_][a-z]{2})?/home)$",
        r"^/(search|sitemap|login|logout|signin|signup|register|cart|basket|checkouts?)(/|\.\w+$|$)",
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
    switching: Annotated[float, Meta(gt=0, le=1)] = 0.2
    pin: SegmentIds = ()
    merge: tuple[SegmentIds, ...] = ()
    hide: SegmentIds = ()
    labels: dict[str, Name] = {}


class Publish(Group, frozen=True):
    on: Literal["cell", "segment"] = "cell"
