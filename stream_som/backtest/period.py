"""A run that starts from a snapshot reports its own period, and compares it with the snapshot's.

The engine's counts go on from the snapshot, so that a stop and restart changes nothing. The
run's own counts are what they have gained. A rate cannot be had by subtraction, so the run notes
who converts.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from stream_som._native.arrays import Array
from stream_som.engine.engine import Engine
from stream_som.engine.segments.counts import CONVERSION
from stream_som.output import catalogue
from stream_som.output.assignments import moment

Entry = dict[str, Any]
"""A segment in the summary."""

_SHOWN, _ALL = 5, 1 << 16  # of a segment's sources, and of the segments that it leads to


class Period:
    """The times of a run's first and last page view."""

    def __init__(self) -> None:
        self.seconds: list[int] = []  # empty, or the first and the last

    def observe(self, times: Array) -> None:
        if len(times):
            ends = [*self.seconds, int(times.min()), int(times.max())]
            self.seconds = [min(ends), max(ends)]

    def result(self) -> dict[str, str] | None:
        return dict(zip(("first", "last"), map(moment, self.seconds), strict=False)) or None


class SinceSnapshot:
    """Takes note of an engine's counts, so make it before the run starts."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._before = engine, catalogue.summary(engine)
        self._earlier = {entry["id"]: entry for entry in catalogue.segments(engine, _ALL)}
        self._conversions = [np.zeros(0, CONVERSION)]

    def observe(self, conversions: Iterable[Array]) -> None:
        self._conversions += conversions

    def own_figures(self, lifetime: dict[str, Any], period: Period) -> dict[str, Any]:
        """The keys of a summary that differ for this run alone, and the comparison."""
        heirs = _heirs(lifetime)
        seen, goals = self._seen_and_converted(period, heirs)
        segments = []
        for entry in catalogue.segments(self._engine, _ALL):
            id_ = entry["id"]
            forebears = [old for old in self._earlier.values() if heirs.get(old["id"]) == id_]
            own = _gained(entry, self._earlier.get(id_), forebears)
            for name, (converted, others) in goals.items():
                count = entry["goals"][name]["conversions"]
                count -= sum(old["goals"][name]["conversions"] for old in forebears)
                total = converted[id_] + others[id_]
                own["goals"][name] = catalogue.conversion(count, converted[id_], total)
            segments.append(entry | own | {"seen_visitors": seen[id_]})
        unassigned = Counter(lifetime["unassigned_conversions"])
        unassigned.subtract(self._before["unassigned_conversions"])
        return {
            "seen_visitors": seen.total(),
            "segments": segments,
            "unassigned_conversions": dict(unassigned),
            "drift": [alarm for alarm in lifetime["drift"] if alarm not in self._before["drift"]],
            "snapshot": {
                "period": self._before.get("period"),
                "frozen": self._engine.frozen,
                "segments": _comparison(self._before["segments"], segments),
            },
        }

    def _seen_and_converted(
        self, period: Period, heirs: dict[int, int]
    ) -> tuple[Counter[int], dict[str, tuple[Counter[int], Counter[int]]]]:
        """The run's visitors by segment, and for each goal those who reached it and the others."""
        start = period.seconds[0] if period.seconds else np.inf
        batches = [np.zeros((2, 0), np.int64)]
        for visitors, rows, _ in self._engine.figures.table():
            batches.append(np.stack([visitors.hashes(), rows["segment"]])[:, rows["time"] >= start])
        keys, segments = np.concatenate(batches, axis=1)
        conversions, goals = np.concatenate(self._conversions), {}
        for bit, name in enumerate(self._engine.settings.goals):
            reached = conversions[conversions["goals"] >> bit & 1 == 1]
            _, firsts, converters = np.intersect1d(reached["key"], keys, return_indices=True)
            converted = Counter(heirs.get(id_, 0) for id_ in reached["segment"][firsts].tolist())
            goals[name] = converted, Counter(np.delete(segments, converters).tolist())
        return Counter(segments.tolist()), goals


def _heirs(summary: dict[str, Any]) -> dict[int, int]:
    """For each segment, the live one that its visitors count in."""
    successors = {entry["id"]: entry["successor"] for entry in summary["retired_segments"]}
    heirs = {entry["id"]: entry["id"] for entry in summary["segments"]}
    for id_, heir in successors.items():
        while heir in successors:
            heir = successors[heir]
        heirs[id_] = heir
    return heirs


def _gained(entry: Entry, before: Entry | None, forebears: list[Entry]) -> Entry:
    """What a segment has counted since `before`. Its sources include those that it inherited."""

    def gain(key: str, name: str, count: str, earlier: Iterable[Entry]) -> Counter[Any]:
        now, *then = (Counter({i[name]: i[count] for i in e[key]}) for e in (entry, *earlier))
        return now - sum(then, Counter())

    itself = [before] if before else []
    sites = gain("top_referrers", "site", "visits", forebears)
    moves = gain("next_segments", "segment", "moves", itself)
    days = gain("daily_visitors", "day", "visitors", itself)
    return {
        **{key: entry[key] - sum(e[key] for e in itself) for key in ("views", "direct_visits")},
        "daily_reach": round(days.total() / max(len(days), 1), 1),
        "daily_visitors": [{"day": day, "visitors": count} for day, count in days.items()],
        "top_referrers": [{"site": site, "visits": n} for site, n in sites.most_common(_SHOWN)],
        "next_segments": [
            {"segment": id_, "share": round(count / moves.total(), 4), "moves": count}
            for id_, count in moves.most_common(_SHOWN)
        ],
        "goals": {},
    }


def _comparison(before: list[Entry], now: list[Entry]) -> list[dict[str, Any]]:
    """Each segment's share of the page views in both periods, the greatest rise first."""
    names = {entry["id"]: entry["name"] for entry in before + now}
    shares_before, shares = _view_shares(before), _view_shares(now)
    return [
        {
            "id": id_,
            "name": names[id_],
            "view_share": shares.get(id_),
            "view_share_before": shares_before.get(id_),
        }
        for id_ in sorted(names, key=lambda id_: shares_before.get(id_, 0) - shares.get(id_, 0))
    ]


def _view_shares(segments: list[Entry]) -> dict[int, float]:
    total = max(sum(entry["views"] for entry in segments), 1)
    return {entry["id"]: round(entry["views"] / total, 4) for entry in segments}
