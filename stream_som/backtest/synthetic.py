"""A synthetic access log, with known audiences and one change of taste."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from stream_som._native.arrays import Array

AUDIENCES = {
    "sport": "football tennis scores",
    "money": "markets banking property",
    "politics": "elections parliament world",
    "technology": "gadgets software science",
    "food": "recipes restaurants wine",
    "travel": "flights hotels beaches",
    "culture": "film music books",
    "motoring": "cars motorbikes racing",
    "gardening": "flowers vegetables composting",  # arrives halfway
}
GOAL_PATH = "/checkout/thanks"

_SECTIONS = np.array([sections.split() for sections in AUDIENCES.values()])
_SHARES = np.array([18, 15, 14, 13, 12, 11, 9, 8, 14], float)
_BUYING = np.array([2, 6, 1, 9, 4, 12, 3, 7, 8]) / 100  # the chance that a visit ends in a sale
_FILLERS = ["guide", "review", "best", "today", "explained", "latest", "tips", "inside", "weekly"]
_BROWSERS = [
    f"Mozilla/5.0 ({system}) AppleWebKit/537.36 (KHTML, like Gecko)"
    f" Chrome/{version}.0.0.0 Safari/537.36"
    for system in ("Windows NT 10.0; Win64; x64", "X11; Linux x86_64", "Linux; Android 14; K")
    for version in range(128, 140)
]
_BOTS = ["Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)", "curl/8.5.0"]
_ASSETS = ["/static/site.css", "/static/app.js", "/static/logo.svg", "/favicon.ico", "/api/ping"]
_ARRIVALS = ["-", "https://www.google.com/", "https://duckduckgo.com/"]
_BOT_NUMBER = 1 << 40
_START = 1_772_323_200  # 2026-03-01
_VISITS, _SECONDS = 2000, 4 * 3600  # of one batch

_URLS = {
    "portal": "/{section}/{serial}.html",
    "deep": "/en/topics/{section}/{filler}/page-{serial}.html",
    "shop": "/product/{serial}/{section}-{filler}-{other}",
    "dated-blog": "/2026/03/{section}/{filler}-{other}-{serial}/",
    "flat-blog": "/{filler}-{section}-{other}-{serial}",
}


@dataclass(frozen=True)
class Site:
    """What to generate. The same values always give the same log."""

    lines: int = 100_000
    seed: int = 0
    style: str = "portal"
    drift: bool = True
    pages_only: bool = False
    logged_in: float = 0.3
    wandering: float = 0.12  # the share of articles read outside a visitor's own interests

    def batches(self) -> Iterator[pl.DataFrame]:
        """Frames of `line`, with the `client`, `user` and `audience` of each visitor's line."""
        random = np.random.default_rng(self.seed)
        regulars = np.zeros((0, 2), np.int64)  # recent visitors: number and audience
        written = batch = 0
        while written < self.lines:
            visits = min(_VISITS, self.lines // 100 + 1)
            shares = _SHARES.copy()
            shares[-1] *= self.drift and written >= self.lines / 2
            audiences = random.choice(len(shares), visits, p=shares / shares.sum())
            people = np.stack([batch * _VISITS + np.arange(visits), audiences], axis=1)
            returning = random.random(visits) < (0.4 if len(regulars) else 0.0)
            people[returning] = regulars[random.integers(len(regulars) or 1, size=returning.sum())]
            regulars = np.concatenate([regulars[-2 * _VISITS :], people[~returning]])
            span = _SECONDS * visits // _VISITS + 600
            frame = self._requests(random, people, _START + batch * span, span)
            frame = frame.with_columns(
                first_visit=pl.col("number").is_between(batch * _VISITS, _BOT_NUMBER - 1)
            )
            yield _as_lines(random, frame.head(self.lines - written), not self.pages_only)
            written, batch = written + len(frame), batch + 1

    def _requests(
        self, random: np.random.Generator, people: Array, start: int, span: int
    ) -> pl.DataFrame:
        lengths = np.minimum(random.geometric(0.2, len(people)), 30)
        visit = np.repeat(np.arange(len(people)), lengths)
        size, (number, audience) = len(visit), people[visit].T
        step = np.arange(size) - (np.cumsum(lengths) - lengths)[visit]
        time = random.integers(span - 600, size=len(people), endpoint=True)[visit] + step * 19
        topic = np.where(
            random.random(size) < self.wandering, random.integers(8, size=size), audience
        )
        words = pl.DataFrame(
            {
                "section": _pick(
                    _SECTIONS.ravel(), topic * 3 + random.choice(3, size, p=[0.5, 0.3, 0.2])
                ),
                "serial": random.integers(1000, 1400, size),
                "filler": _pick(_FILLERS, random.integers(3, size=size)),
                "other": _pick(_FILLERS, random.integers(3, 9, size=size)),
            }
        )
        path = words.select(pl.format(_URLS[self.style])).to_series()
        path = path.scatter(np.flatnonzero((step == 0) & (random.random(size) < 0.3)), "/")
        buys = (step == lengths[visit] - 1) & (step > 0) & (random.random(size) < _BUYING[audience])
        forum = "https://" + _pick(list(AUDIENCES), audience) + "-forum.example/"
        arrival = _pick(_ARRIVALS, random.integers(3, size=size))
        referrer = arrival.zip_with(pl.Series(random.random(size) < 0.7), forum)
        views = pl.DataFrame(
            {
                "time": start + time + random.integers(19, size=size),
                "number": number,
                "audience": _pick(list(AUDIENCES), audience),
                "known": number * 7919 % 1000 < self.logged_in * 1000,
                "path": path.scatter(np.flatnonzero(buys), GOAL_PATH),
                "referrer": referrer.scatter(np.flatnonzero(step), "https://portal.example/"),
                "agent": _pick(_BROWSERS, number % len(_BROWSERS)),
            }
        )
        noise = [] if self.pages_only else _noise(random, views)
        return pl.concat([views, *noise]).sort("time", maintain_order=True)


def _pick(choices: Array | list[str], indices: Array) -> pl.Series:
    return pl.Series(choices).gather(indices)


def _noise(random: np.random.Generator, views: pl.DataFrame) -> list[pl.DataFrame]:
    """The assets of each page, and bots."""
    assets = views[random.integers(len(views), size=2 * len(views))]
    bots = views[random.integers(len(views), size=len(views) // 3)]
    kind = random.integers(len(_BOTS), size=len(bots))
    return [
        assets.with_columns(
            path=_pick(_ASSETS, random.integers(len(_ASSETS), size=len(assets))),
            referrer="https://portal.example" + pl.col("path"),
        ),
        bots.with_columns(
            number=pl.Series(_BOT_NUMBER + kind),
            audience=pl.lit(None, pl.String),
            known=False,
            referrer=pl.lit("-"),
            agent=_pick(_BOTS, kind),
        ),
    ]


def _as_lines(random: np.random.Generator, requests: pl.DataFrame, broken: bool) -> pl.DataFrame:
    number = pl.col("number")
    # 240.0.0.0/4 is reserved, so these addresses are nobody's.
    octets = [240 + number // 256**3 % 15, *(number // 256**k % 256 for k in (2, 1, 0))]
    frame = requests.with_columns(
        client=pl.concat_str(octets, separator="."),
        user=pl.when("known").then(pl.format("u{}", number)).otherwise(pl.lit("-")),
        stamp=pl.from_epoch("time").dt.strftime("%d/%b/%Y:%H:%M:%S +0000"),
        size=pl.col("path").str.len_bytes() * 731,
    )
    template = '{client} - {user} [{stamp}] "GET {path} HTTP/1.1" 200 {size} "{referrer}" "{agent}"'
    lines = frame.select(pl.format(template)).to_series()
    cut = np.flatnonzero(random.random(len(lines)) < 0.0002 * broken)
    lines = lines.scatter(cut, lines.gather(cut).str.head(40))
    return frame.select("client", "user", "audience", "first_visit", line=lines)
