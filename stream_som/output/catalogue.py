"""What a engine knows, as plain data: the segment catalogue and the summary."""

import math
from typing import Any

import numpy as np

from stream_som._native.arrays import Array
from stream_som.engine.engine import Engine
from stream_som.engine.segments.ledger import UNASSIGNED
from stream_som.logs.requests import Skip
from stream_som.output.assignments import rfc3339

_TOP = 5
_Z = 1.96  # for a 95% interval


def line_counts(lines: Array) -> dict[str, Any]:
    skipped = {skip.name.lower(): int(lines[skip]) for skip in Skip if skip and lines[skip]}
    return {"lines": int(lines.sum()), "page_views": int(lines[Skip.NONE]), "skipped": skipped}


def summary(engine: Engine) -> dict[str, Any]:
    model, ledger = engine.model, engine.ledger
    names, read = model.sections.names, _read_sections(engine)
    unassigned = ledger.accounts["conversions"][UNASSIGNED].tolist()
    return {
        **line_counts(engine.lines),
        "visitors": len(engine.visitors),
        "sections": [names[section] for section in read],
        "segments": segments(engine),
        "retired_segments": engine.figures.retired,
        "first_view_segments": {names[s]: id_ for s, id_ in _first_views(engine, read).items()},
        "unassigned_conversions": dict(zip(engine.settings.goals, unassigned, strict=False)),
        "drift": [{**alarm, "time": rfc3339([alarm["time"]])[0]} for alarm in engine.alarms],
        "warnings": _site_warnings(engine) + _idle_settings(engine),
    }


def _site_warnings(engine: Engine) -> list[str]:
    """Signs that the site's URLs do not tell its topics."""
    views, lines, found = engine.model.sections.views, engine.lines, []
    if engine.learned >= engine.settings.map.warmup and views.max() > 0.8 * views.sum():
        found.append(
            "most page views fall in one section, so the segments say little; describe the site"
            " with sections.rules or sections.categories, or lower sections.min_share"
        )
    repeating = lines[Skip.REPEAT] > max(lines[Skip.NONE], 100)
    if repeating and not engine.settings.sections.query_keys:
        found.append(
            "most page requests repeat a path; if the query tells pages apart, set"
            " sections.query_keys"
        )
    return found


def _idle_settings(engine: Engine) -> list[str]:
    """Goals and labels that have had no effect, most likely by a slip of the pen."""
    if not engine.ordered:
        return []
    settings, registry = engine.settings, engine.model.registry
    reached = engine.ledger.accounts["conversions"].sum(axis=0)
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


def thin_warnings(engine: Engine) -> list[str]:
    """For a engine whose input has ended."""
    outcome = "the segments are provisional" if engine.learned else "there are no segments"
    warning = (
        f"the data are thin: {engine.learned:,} page views of the"
        f" {engine.settings.map.warmup:,} that the map needs, so {outcome}"
    )
    return [] if engine.ordered else [warning]


def _read_sections(engine: Engine) -> Array:
    """The sections that hold any views, busiest first."""
    views = engine.ledger.section_views.sum(axis=1) * engine.model.sections.in_use
    return np.argsort(-views, kind="stable")[: np.count_nonzero(views)]


def _first_views(engine: Engine, sections: Array) -> dict[int, int]:
    """The segment of a new visitor who views one page of each section."""
    histories = np.zeros((len(sections), engine.visitors.histories.shape[1]), np.uint16)
    histories[:, 0] = sections + 1
    segments = engine.segment_of_cell[engine.model.locate(histories)["cell"]]
    return dict(zip(sections.tolist(), segments.tolist(), strict=True))


def segments(engine: Engine) -> list[dict[str, Any]]:
    """The live segments, largest first."""
    if not engine.ordered:
        return []
    registry, ledger = engine.model.registry, engine.ledger
    names, visitors = engine.model.sections.names, max(ledger.accounts["visitors"].sum(), 1)
    overall = ledger.section_views.sum(axis=1) / max(ledger.section_views.sum(), 1)
    first_views = _first_views(engine, _read_sections(engine))
    entries = []
    for slot in registry.live:
        account, id_ = ledger.accounts[slot], int(registry.ids[slot])
        cells = np.flatnonzero(engine.model.map.slot_of_cell == slot)
        if not (len(cells) or account["ever"] or account["visitors"] or id_):
            continue
        days = max((engine.admission.now - account["since"]) / 86_400, 1)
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
                    for goal, name in enumerate(engine.settings.goals)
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
