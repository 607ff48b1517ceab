"""Numbers, dates and names as a reader would say them."""

import re
from datetime import date, datetime

from markupsafe import Markup

_HOUR, _DAY = 3600, 86_400


def counted(count: float, noun: str) -> str:
    """
    >>> counted(1, "visitor"), counted(2334.2, "page view")
    ('1 visitor', '2,334 page views')
    """
    return f"{count:,.0f} {noun}{'s' * (round(count) != 1)}"


def percent(share: float) -> str:
    """
    >>> [percent(share) for share in (0, 0.0001, 0.0512, 0.139)]
    ['0%', '<0.1%', '5.1%', '13.9%']
    """
    return "0%" if not share else "<0.1%" if share < 0.0005 else f"{share:.1%}"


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
    if first[:10] == last[:10]:
        return f"{moment(first)} to {last[11:16]}"
    start = day(first).split()
    shared = (first[:4] == last[:4]) + (first[:7] == last[:7])  # the year, and the month
    return f"{' '.join(start[: 3 - shared])} to {day(last)}"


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


def name(text: str) -> Markup:
    """Each part of a segment's name keeps its own direction of writing."""
    return Markup(" + ").join(Markup("<bdi>{}</bdi>").format(part) for part in text.split(" + "))
