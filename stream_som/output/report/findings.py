"""What a summary shows, picked out for a reader: the main findings, and the dated changes.

A finding is made only when chance is an unlikely cause of it.
"""

import math
from collections import Counter
from datetime import datetime, timedelta
from enum import StrEnum, auto
from functools import cached_property
from typing import Any, NamedTuple

from stream_som.output.assignments import moment
from stream_som.output.report.words import seconds_between

Entry = dict[str, Any]
"""A segment in the summary."""

_FEWEST_VISITORS = 30  # a smaller audience supports no claim
_NOTABLE_RATIO = 1.25
_NOTABLE_DEVIATIONS = 3.0  # standard errors, since the most extreme of many audiences is chosen
_SETTLING_SHARE, _MOST_SETTLING = 0.1, 86_400  # of the model's age, and in seconds
_FEWEST_DAYS = 4  # for a trend: two days at each end


class Ratio(NamedTuple):
    """An audience's figure, beside the one that it is compared with."""

    audience: Entry
    value: float
    usual: float


class Goal(NamedTuple):
    name: str
    converted: int
    visitors: int
    leader: Entry | None


class Kind(StrEnum):
    BORN = auto()
    RETIRED = auto()
    DRIFT = auto()


class Change(NamedTuple):
    time: str
    kind: Kind
    details: dict[str, Any]


class Shortfall(NamedTuple):
    """What a log that is too thin still needs, at its pace so far."""

    views: int
    lines: float | None
    seconds: float | None


class Findings:
    """A summary's segments, and what stands out. `general` is no audience, and comes last."""

    def __init__(self, summary: dict[str, Any]) -> None:
        self._summary = summary
        self.segments: list[Entry] = sorted(summary["segments"], key=lambda entry: not entry["id"])
        self.audiences = [entry for entry in self.segments if entry["id"]]
        self.general = next((entry for entry in self.segments if not entry["id"]), None)
        self.by_id = {entry["id"]: entry for entry in summary["retired_segments"] + self.segments}
        self.has_referrers = any(entry["top_referrers"] for entry in self.segments)
        self._sizeable = [a for a in self.audiences if a["visitors"] >= _FEWEST_VISITORS]

    @property
    def goals(self) -> list[Goal]:
        """Each goal's totals, with the audience that is clearly likeliest to reach it, if any."""
        goals = []
        for name in self.segments[0]["goals"] if self.segments else ():
            converted = sum(entry["goals"][name]["converted"] for entry in self.segments)
            visitors = sum(entry["goals"][name]["of_visitors"] for entry in self.segments)
            lows = [(audience["goals"][name]["low"], audience) for audience in self._sizeable]
            low, best = max(lows, key=lambda pair: pair[0], default=(0, None))
            goals.append(
                Goal(name, converted, visitors, best if low * visitors > converted else None)
            )
        return goals

    @property
    def fastest_growing(self) -> Ratio | None:
        """By its share of each day's visitors, in the later half of the days and in the earlier."""
        days = self.days
        if len(days) < _FEWEST_DAYS:
            return None
        halves = set(days[: len(days) // 2]), set(days[len(days) // 2 :])
        earlier, later = (self._visitor_days(half) for half in halves)
        newcomers = {entry["id"] for entry in self.newcomers}
        trends = [
            Ratio(entry, later[id_] / later.total(), earlier[id_] / earlier.total())
            for entry in self._sizeable
            if (id_ := entry["id"]) not in newcomers and earlier[id_] and later[id_]
            if _clearly_larger(later[id_], later.total(), earlier[id_], earlier.total())
        ]
        return max(trends, key=lambda trend: trend.value - trend.usual, default=None)

    @property
    def days(self) -> list[str]:
        """The days on which any segment had a visitor."""
        return sorted({p["day"] for entry in self.segments for p in entry["daily_visitors"]})

    def _visitor_days(self, days: set[str]) -> Counter[int]:
        return Counter(
            {
                entry["id"]: sum(p["visitors"] for p in entry["daily_visitors"] if p["day"] in days)
                for entry in self.segments
            }
        )

    @property
    def newcomers(self) -> list[Entry]:
        """The audiences that appeared in the period, after the first ones, oldest first."""
        new = [entry for entry in self.audiences if entry["born"] > self._settled]
        return sorted(new, key=lambda entry: entry["born"])

    @property
    def changes(self) -> list[Change]:
        """The period's new audiences, retired ones and drift alarms, oldest first."""
        changes = [Change(entry["born"], Kind.BORN, entry) for entry in self.newcomers]
        for kind, key in ((Kind.RETIRED, "retired_segments"), (Kind.DRIFT, "drift")):
            changes += [Change(item.get("time") or "", kind, item) for item in self._summary[key]]
        return sorted(
            (c for c in changes if c.time > self._settled), key=lambda change: change.time
        )

    @property
    def shortfall(self) -> Shortfall | None:
        if not (warm_up := self._summary.get("warm_up")):
            return None
        views, missing = warm_up["views"], warm_up["needed"] - warm_up["views"]
        if not views:
            return Shortfall(missing, None, None)
        lines = self._summary.get("lifetime", self._summary)["lines"]
        period = self._summary.get("period")
        seconds = seconds_between(period["first"], period["last"]) if period else 0
        pace = seconds / max(self._summary["page_views"], 1)
        return Shortfall(missing, lines / views * missing, pace * missing or None)

    @cached_property
    def _settled(self) -> str:
        """When news starts: with the period, or once a new model has found its first audiences."""
        if not (period := self._summary.get("period")):
            return "9999"  # with no page view, nothing is news
        began = min((entry["born"] for entry in self.segments), default=period["last"])
        settling = min(seconds_between(began, period["last"]) * _SETTLING_SHARE, _MOST_SETTLING)
        settled = datetime.fromisoformat(began) + timedelta(seconds=max(settling, 0))
        return max(moment(int(settled.timestamp())), str(period["first"]))


def _clearly_larger(count: int, total: int, other_count: int, other_total: int) -> bool:
    """Whether the first share is notably above the second, by a two-proportion test."""
    share, other = count / total, other_count / other_total
    pooled = (count + other_count) / (total + other_total)
    error = math.sqrt(pooled * (1 - pooled) * (1 / total + 1 / other_total))
    return share > max(_NOTABLE_RATIO * other, other + _NOTABLE_DEVIATIONS * error)
