"""Numbers, dates and names as a reader would say them."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime

from markupsafe import Markup

_HOUR, _DAY = 3600, 86_400
_TITLE_ENDING = re.compile(r".*( [|\u2013\u2014·-] .+)")
_AFTER_SEPARATOR = re.compile(r"(?<=\w[_+])")


def counted(count: float, noun: str) -> str:
    """
    >>> counted(1, "visitor"), counted(2334.2, "page view")
    ('1 visitor', '2,334 page views')
    """
    return f"{count:,.0f} {noun}{'s' * (round(count) != 1)}"


def percent(share: float) -> str:
    """
    >>> [percent(share) for share in (0, 0.00001, 0.0003, 0.0512, 0.139)]
    ['0%', '<0.01%', '0.03%', '5.1%', '13.9%']
    """
    if share < 0.00005:
        return "<0.01%" if share else "0%"
    return f"{share:.2%}" if share < 0.001 else f"{share:.1%}"


def day(time: str) -> str:
    """
    >>> day("2026-03-01T09:30:12Z")
    '1 March 2026'
    """
    when = date.fromisoformat(time[:10])
    return f"{when.day} {when:%B %Y}"


def moment(time: str) -> str:
    return f"{day(time)}, {time[11:16]}"


def period(first: str, last: str) -> str:
    """
    >>> period("2026-03-01T09:30:12Z", "2026-03-01T11:00:00Z")
    '1 March 2026, 09:30 to 11:00'
    >>> period("2026-02-27T09:30:12Z", "2026-03-01T11:00:00Z")
    '27 February to 1 March 2026'
    """
    if first[:16] == last[:16]:
        return moment(first)
    if first[:10] == last[:10]:
        return f"{moment(first)} to {last[11:16]}"
    start = day(first).split()
    shared = (first[:4] == last[:4]) + (first[:7] == last[:7])  # the year, and the month
    return f"{' '.join(start[: 3 - shared])} to {day(last)}"


def partial_days(first: str, last: str) -> set[str]:
    """The days at the ends of a period of which it leaves out an hour or more.

    >>> partial_days("2026-03-01T00:10:00Z", "2026-03-09T11:00:00Z")
    {'2026-03-09'}
    """
    return {time[:10] for time, hour in ((first, "00"), (last, "23")) if time[11:13] != hour}


def seconds_between(first: str, last: str) -> float:
    return (datetime.fromisoformat(last) - datetime.fromisoformat(first)).total_seconds()


def duration(seconds: float) -> str:
    """
    >>> duration(20), duration(3 * 3600), duration(9.4 * 86_400)
    ('1 minute', '3 hours', '9 days')
    """
    if seconds >= 2 * _DAY:
        return counted(seconds / _DAY, "day")
    if seconds >= 2 * _HOUR:
        return counted(seconds / _HOUR, "hour")
    return counted(max(seconds / 60, 1), "minute")


def local(text: str, site: str | None) -> str:
    """Addresses without the site's own host, which the report's title gives.

    >>> local("a.example/news + b.a.example/x + a.example", "a.example")
    '/news + b.a.example/x + /'
    """
    return re.sub(rf"(?<!\S){re.escape(site)}(/|(?!\S))", "/", text) if site else text


def shared_ending(titles: Iterable[str]) -> str:
    """The site's name, with its separator, if many titles end in it.

    >>> shared_ending(["Hats | Shop", "Men | Hats | Shop", "Bags | Shop", "Help - FAQ"])
    ' | Shop'
    """
    endings = Counter(found[1] for found in map(_TITLE_ENDING.match, set(titles)) if found)
    return next((text for text, n in endings.items() if n > max(endings.total() / 2, 2)), "")


def breakable(path: str) -> Markup:
    """An address whose folders keep their order in any script, and which wraps between words."""
    folders = (Markup("<wbr>").join(_AFTER_SEPARATOR.split(part)) for part in path.split("/"))
    return Markup("/").join(part and Markup("<bdi>{}</bdi><wbr>").format(part) for part in folders)


def name(text: str) -> Markup:
    """Each part of a segment's name, a folder or a phrase, keeps its own direction of writing."""
    parts = (
        Markup("<bdi>{}</bdi>").format(breakable(p) if p[:1] == "/" else p)
        for p in text.split(" + ")
    )
    return Markup(" + ").join(parts)
