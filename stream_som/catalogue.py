"""What a pipeline knows, as plain data: the segment catalogue and the summary."""

import math
from typing import Any

import numpy as np

from stream_som.arrays import Array
from stream_som.assignments import rfc3339
from stream_som.logs.requests import Skip
from stream_som.pipeline import Pipeline
from stream_som.segments.ledger import UNASSIGNED

_TOP = 5
_Z = 1.96  # for a 95% interval


def line_counts(lines: Array) -> dict[str, Any]:
    skipped = {skip.name.lower(): int(lines[skip]) for skip in Skip if skip and lines[skip]}
    return {"lines": int(lines.sum()), "page_views": int(lines[Skip.NONE]), "skipped": skipped}


def summary(pipeline: Pipeline) -> dict[str, Any]:
    model, ledger = pipeline.model, pipeline.ledger
    names, read = model.sections.names, _read_sections(pipeline)
    unassigned = ledger.accounts["conversions"][UNASSIGNED].tolist()
    return {
        **line_counts(pipeline.lines),
        "visitors": len(pipeline.visitors),
        "sections": [names[section] for section in read],
        "segments": segments(pipeline),
        "retired_segments": model.registry.retired,
        "first_view_segments": {names[s]: id_ for s, id_ in _first_views(pipeline, read).items()},
        "unassigned_conversions": dict(zip(pipeline.settings.goals, unassigned, strict=False)),
        "drift": [{**alarm, "time": rfc3339([alarm["time"]])[0]} for alarm in pipeline.alarms],
        "warnings": _site_warnings(pipeline) + _idle_settings(pipeline),
    }


def _site_warnings(pipeline: Pipeline) -> list[str]:
    """Signs that the site's URLs do not tell its topics."""
    views, lines, found = pipeline.model.sections.views, pipeline.lines, []
    if pipeline.learned >= pipeline.settings.map.warmup and views.max() > 0.8 * views.sum():
        found.append(
            "most page views fall in one section, so the segments say little; describe the site"
            " with sections.rules or sections.categories, or lower sections.min_share"
        )
    repeating = lines[Skip.REPEAT] > max(lines[Skip.NONE], 100)
    if repeating and not pipeline.settings.sections.query_keys:
        found.append(
            "most page requests repeat a path; if the query tells pages apart, set"
            " sections.query_keys"
        )
    return found


def _idle_settings(pipeline: Pipeline) -> list[str]:
    """Goals and labels that have had no effect, most likely by a slip of the pen."""
    if not pipeline.ordered:
        return []
    settings, registry = pipeline.settings, pipeline.model.registry
    reached = pipeline.ledger.accounts["conversions"].sum(axis=0)
    named = {key for s in registry.live for key in (str(registry.ids[s]), *registry.titles[s])}
    return [
        f"no request has reached the goal {name!r}; check its pattern"
        for name, count in zip(settings.goals, reached, strict=False)
        if not count
    ] + [
        f"segments.labels: no live segment has {key!r} as its id or in its name"
        for key in settings.segments.labels
        if key not in named
    ]


def thin_warnings(pipeline: Pipeline) -> list[str]:
    """For a pipeline whose input has ended."""
    outcome = "the segments are provisional" if pipeline.learned else "there are no segments"
    warning = (
        f"the data are thin: {pipeline.learned:,} page views of the"
        f" {pipeline.settings.map.warmup:,} that the map needs, so {outcome}"
    )
    return [] if pipeline.ordered else [warning]


def _read_sections(pipeline: Pipeline) -> Array:
    """The sections that hold any views, busiest first."""
    views = pipeline.ledger.section_views.sum(axis=1) * pipeline.model.sections.in_use
    return np.argsort(-views, kind="stable")[: np.count_nonzero(views)]


def _first_views(pipeline: Pipeline, sections: Array) -> dict[int, int]:
    """The segment of a new visitor who views one page of each section."""
    histories = np.zeros((len(sections), pipeline.visitors.histories.shape[1]), np.uint16)
    histories[:, 0] = sections + 1
    segments = pipeline.segment_of_cell[pipeline.model.locate(histories)["cell"]]
    return dict(zip(sections.tolist(), segments.tolist(), strict=True))


def segments(pipeline: Pipeline) -> list[dict[str, Any]]:
    """The live segments, largest first."""
    if not pipeline.ordered:
        return []
    registry, ledger = pipeline.model.registry, pipeline.ledger
    names, visitors = pipeline.model.sections.names, max(ledger.accounts["visitors"].sum(), 1)
    overall = ledger.section_views.sum(axis=1) / max(ledger.section_views.sum(), 1)
    first_views = _first_views(pipeline, _read_sections(pipeline))
    entries = []
    for slot in registry.live:
        account, id_ = ledger.accounts[slot], int(registry.ids[slot])
        cells = np.flatnonzero(pipeline.model.map.slot_of_cell == slot)
        if not (len(cells) or account["ever"] or account["visitors"] or id_):
            continue
        days = max((pipeline.gate.now - account["since"]) / 86_400, 1)
        heirs = np.flatnonzero(registry.heirs == slot)
        entries.append(
            {
                "id": id_,
                "name": registry.name(slot),
                "share": float(account["visitors"] / visitors),
                "visitors": int(account["visitors"]),
                "views": int(account["views"]),
                "daily_reach": round(float(account["visitor_days"] / days), 1),
                "cells": cells.tolist(),
                "top_sections": _top_sections(ledger.section_views[:, slot], overall, names),
                "top_referrers": [
                    {"site": site, "visits": round(n)} for site, n in ledger.sites.top(heirs, _TOP)
                ],
                "first_view_sections": [
                    names[s] for s, owner in first_views.items() if owner == id_
                ],
                "goals": {
                    name: _conversion(account, goal)
                    for goal, name in enumerate(pipeline.settings.goals)
                },
            }
        )
    return sorted(entries, key=lambda entry: -entry["visitors"])


def _top_sections(views: Array, overall: Array, names: list[str]) -> list[dict[str, Any]]:
    """The sections that most set a segment apart from the whole site."""
    shares = views / max(views.sum(), 1)
    lifts = shares / np.maximum(overall, 1e-12)
    order = np.argsort(-shares * np.log(np.maximum(lifts, 1.001)), kind="stable")[:_TOP]
    return [
        {"name": names[s], "share": round(float(shares[s]), 4), "lift": round(float(lifts[s]), 2)}
        for s in order
        if lifts[s] >= 1
    ]


def _conversion(account: Any, goal: int) -> dict[str, Any]:
    """The share of the segment's visitors who converted, with Wilson's interval."""
    converted, total = int(account["converted"][goal]), int(account["ever"])
    middle = (converted + _Z**2 / 2) / (total + _Z**2)
    spread = (
        _Z * math.sqrt(converted * (1 - converted / max(total, 1)) + _Z**2 / 4) / (total + _Z**2)
    )
    return {
        "conversions": int(account["conversions"][goal]),
        "converted": converted,
        "of_visitors": total,
        "rate": round(converted / max(total, 1), 5),
        "low": round(max(middle - spread, 0.0), 5),
        "high": round(min(middle + spread, 1.0), 5),
    }
