"""The HTML page: one file that needs no network and no script."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import jinja2
import numpy as np

from stream_som._native.arrays import Array
from stream_som.engine.engine import Engine, Revised
from stream_som.output.assignments import rfc3339
from stream_som.output.report.pictures import Sheet, colour, error_chart
from stream_som.output.report.table import totals
from stream_som.som.lattice import Lattice

_PLANES, _FRAMES = 12, 6

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("stream_som.output.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    number="{:,.0f}".format,
    totals=totals,
    percent="{:.1%}".format,
    colour=colour,
    words=lambda s: s.replace("_", " "),
)
_DRAWING = threading.Lock()  # Matplotlib's style is global


class MapView(NamedTuple):
    """A copy of what the pictures show, so that the engine can move on while they are drawn."""

    lattice: Lattice
    segment_of_cell: Array
    hits: Array
    u_matrix: Array
    planes: dict[str, Array]

    @classmethod
    def of(cls, engine: Engine) -> "MapView | None":
        if not engine.ordered:
            return None
        model = engine.model
        views, weights, names = (
            model.sections.views,
            model.map.section_weights(),
            model.sections.names,
        )
        planes = {names[s]: weights[s] for s in np.argsort(-views)[:_PLANES] if views[s] >= 1}
        hits, u_matrix = engine.ledger.hits.copy(), model.map.grid.u_matrix()
        return cls(model.map.lattice, engine.segment_of_cell, hits, u_matrix, planes)


def render(
    summary: dict[str, Any] | None,
    view: MapView | None,
    timeline: Sequence[Revised] = (),
    *,
    refresh_seconds: int = 0,
) -> str:
    with _DRAWING:
        pictures = _pictures(summary, view, timeline) if summary and view else None
    template = _TEMPLATES.get_template("page.html.jinja")
    return template.render(summary=summary, pictures=pictures, refresh_seconds=refresh_seconds)


def _pictures(
    summary: dict[str, Any], view: MapView, timeline: Sequence[Revised]
) -> dict[str, Any]:
    sheet, segments = Sheet(view.lattice), view.segment_of_cell
    picks = np.linspace(0, len(timeline) - 1, min(_FRAMES, len(timeline))).round().astype(int)
    moments = [timeline[pick] for pick in picks]
    times = rfc3339([revised.time for revised in moments])
    alarms = [alarm["page_views"] for alarm in summary["drift"]]
    return {
        "map": sheet.segments(segments, {s["id"]: s["name"] for s in summary["segments"]}),
        "hits": sheet.heat(np.sqrt(view.hits), segments, "Blues"),
        "u_matrix": sheet.heat(view.u_matrix, segments, "Oranges"),
        "planes": {
            name: sheet.heat(plane, segments, "Greens") for name, plane in view.planes.items()
        },
        "frames": [
            (
                revised.page_views,
                time[:16].replace("T", " "),
                sheet.segments(revised.segment_of_cell),
            )
            for revised, time in zip(moments, times, strict=True)
        ],
        "errors": error_chart(timeline, alarms) if len(timeline) > 1 else "",
    }
