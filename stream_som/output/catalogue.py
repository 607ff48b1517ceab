"""What an engine knows, as plain data: the segment catalogue and the summary."""

from typing import Any

from stream_som._native.arrays import Array
from stream_som.engine.description import TOP, Description, conversion
from stream_som.engine.engine import Engine
from stream_som.logs.requests import Skip
from stream_som.output.assignments import moment

__all__ = ["conversion", "line_counts", "segments", "summary", "thin_warnings"]


def line_counts(lines: Array) -> dict[str, Any]:
    skipped = {skip.name.lower(): int(lines[skip]) for skip in Skip if skip and lines[skip]}
    return {"lines": int(lines.sum()), "page_views": int(lines[Skip.NONE]), "skipped": skipped}


def segments(engine: Engine, top: int = TOP) -> list[dict[str, Any]]:
    """The live segments, largest first."""
    return engine.figures.describe().segments(top)


def summary(engine: Engine) -> dict[str, Any]:
    figures, needed = engine.figures, engine.settings.map.warmup
    described, (first, last) = figures.describe(), figures.period
    entries = described.segments()
    return {
        "site": described.site,
        **({"period": {"first": moment(first), "last": moment(last)}} if first else {}),
        **(
            {"warm_up": {"views": figures.learned, "needed": needed}}
            if figures.learned < needed
            else {}
        ),
        **line_counts(figures.lines),
        "visitors": figures.visitors,
        "sections": list(described.first_view_segments),
        "segments": entries,
        "retired_segments": figures.retired,
        "first_view_segments": described.first_view_segments,
        "unassigned_conversions": described.unassigned_conversions,
        "drift": figures.drift,
        "warnings": _site_warnings(engine, described) + _idle_settings(engine, described, entries),
    }


def _site_warnings(engine: Engine, described: Description) -> list[str]:
    figures, found = engine.figures, []
    if figures.learned >= engine.settings.map.warmup:
        steps_share = 1 - figures.visitors / figures.learned
        if cause := described.why_uninformative(steps_share):
            found.append(f"the segments tell nearly nothing, probably because {cause}")
    repeating = figures.lines[Skip.REPEAT] > max(figures.lines[Skip.NONE], 100)
    if repeating and not engine.settings.sections.query_keys:
        found.append(
            "most page requests repeat a path; if the query tells pages apart, set"
            " sections.query_keys"
        )
    return found


def _idle_settings(
    engine: Engine, described: Description, entries: list[dict[str, Any]]
) -> list[str]:
    """Goals, labels and steering that have had no effect, most likely by a slip of the pen."""
    figures, steering = engine.figures, engine.settings.segments
    if not figures.ordered:
        return []
    known = {*figures.names, *(entry["id"] for entry in figures.retired)}
    lists = {"pin": steering.pin, "hide": steering.hide, "merge": sum(steering.merge, ())}
    return [
        *(
            f"no request has reached the goal {name!r}; check its pattern"
            for name, count in described.unassigned_conversions.items()
            if not count and not any(entry["goals"][name]["conversions"] for entry in entries)
        ),
        *(
            f"segments.labels: no live segment has {key!r} as its id or in its name"
            for key in figures.idle_labels
        ),
        *(
            f"segments.{key}: there is no segment {id_}"
            for key, ids in lists.items()
            for id_ in ids
            if id_ not in known
        ),
    ]


def thin_warnings(engine: Engine) -> list[str]:
    """For an engine whose input has ended."""
    figures = engine.figures
    outcome = "the segments are provisional" if figures.learned else "there are no segments"
    warning = (
        f"the data are thin: {figures.learned:,} page views of the"
        f" {engine.settings.map.warmup:,} that the map needs, so {outcome}"
    )
    return [] if figures.ordered else [warning]
