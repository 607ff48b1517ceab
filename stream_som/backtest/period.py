"""A run that starts from a snapshot reports its own period, and compares it with the snapshot's.

The engine's counts go on from the snapshot, so that a stop and restart changes nothing. The
run's own are what they have gained.
"""

from typing import Any

from stream_som._native.arrays import Array
from stream_som.output.assignments import rfc3339

Summary = dict[str, Any]


class Period:
    """The times of a run's first and last page view."""

    def __init__(self) -> None:
        self.seconds: list[int] = []  # empty, or the first and the last

    def observe(self, times: Array) -> None:
        if len(times):
            ends = [*self.seconds, int(times.min()), int(times.max())]
            self.seconds = [min(ends), max(ends)]

    def result(self) -> dict[str, str] | None:
        return dict(zip(("first", "last"), rfc3339(self.seconds), strict=False)) or None


def since_snapshot(summary: Summary, before: Summary) -> Summary:
    """A summary with the counts of an earlier one taken off, and a comparison of the two."""
    start = (summary["period"] or {}).get("first", "9999")
    earlier = {entry["id"]: entry for entry in before["segments"]}
    segments = [_gained(entry, earlier.get(entry["id"]), start) for entry in summary["segments"]]
    unassigned = {
        goal: count - before["unassigned_conversions"].get(goal, 0)
        for goal, count in summary["unassigned_conversions"].items()
    }
    shares, shares_before = _view_shares(segments), _view_shares(before["segments"])
    comparison = [
        {
            "id": id_,
            "name": entry["name"],
            "view_share": shares.get(id_),
            "view_share_before": shares_before.get(id_),
        }
        for id_, entry in (earlier | {entry["id"]: entry for entry in segments}).items()
    ]
    comparison.sort(key=lambda row: (row["view_share_before"] or 0) - (row["view_share"] or 0))
    return summary | {
        "segments": segments,
        "unassigned_conversions": unassigned,
        "drift": [alarm for alarm in summary["drift"] if alarm not in before["drift"]],
        "snapshot": {"period": before.get("period"), "segments": comparison},
    }


def _gained(entry: dict[str, Any], before: dict[str, Any] | None, start: str) -> dict[str, Any]:
    if not before:
        return entry
    goals = {
        name: goal
        | {"conversions": goal["conversions"] - before["goals"].get(name, {}).get("conversions", 0)}
        for name, goal in entry["goals"].items()
    }
    return entry | {"views": entry["views"] - before["views"], "goals": goals}


def _view_shares(segments: list[dict[str, Any]]) -> dict[int, float]:
    total = max(sum(entry["views"] for entry in segments), 1)
    return {entry["id"]: round(entry["views"] / total, 4) for entry in segments}
