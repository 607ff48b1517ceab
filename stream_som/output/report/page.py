"""The report: one HTML file that needs no network. Only exploring its map needs its script."""

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources
from typing import Any, NamedTuple

import jinja2
import numpy as np
from markupsafe import Markup

from stream_som._native.arrays import Array
from stream_som.engine.engine import Engine, Revised
from stream_som.output.assignments import rfc3339
from stream_som.output.report import pictures, words
from stream_som.output.report.findings import Findings
from stream_som.output.report.table import segments_csv
from stream_som.som.lattice import Lattice

_PLANES = 12
_FRAMES = 6  # of the map over time

_FILES = resources.files(__package__) / "templates"
STYLE = Markup((_FILES / "report.css").read_text(encoding="utf-8"))
SCRIPT = Markup((_FILES / "report.js").read_text(encoding="utf-8"))

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("stream_som.output.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.globals.update(
    retired_colour=pictures.RETIRED,
    daily_bars=pictures.daily_bars,
    line=pictures.line,
    period=words.period,
    partial_days=words.partial_days,
)
_TEMPLATES.filters.update(
    number="{:,.0f}".format,
    counted=words.counted,
    percent=words.percent,
    day=words.day,
    moment=words.moment,
    duration=words.duration,
    local=jinja2.pass_context(lambda context, text: words.local(text, context["site"])),
    name=words.name,
    breakable=words.breakable,
)


class MapView(NamedTuple):
    """A copy of what the map shows, so that the engine can move on while the page is made."""

    lattice: Lattice
    segment_of_cell: Array
    u_matrix: Array
    visitors: Array  # in each cell
    pages: list[list[dict[str, Any]]]  # the leading ones of each cell
    planes: dict[str, Array]  # for the busiest sections, how much each cell reads it

    @classmethod
    def of(cls, engine: Engine) -> "MapView | None":
        figures = engine.figures
        if not figures.ordered:
            return None
        return cls(
            figures.lattice,
            figures.segment_of_cell,
            figures.u_matrix,
            figures.cell_visitors,
            figures.cell_pages,
            figures.planes(_PLANES),
        )


def render(summary: dict[str, Any], view: MapView | None, timeline: Sequence[Revised] = ()) -> str:
    """The whole page."""
    return _TEMPLATES.get_template("page.html").render(
        site=summary["site"],
        policy=content_policy(),
        style=STYLE,
        script=SCRIPT,
        body=body(summary, view, timeline),
    )


def body(summary: dict[str, Any], view: MapView | None, timeline: Sequence[Revised] = ()) -> Markup:
    """The page's `<main>`, for a page that holds `STYLE` and `SCRIPT`."""
    segments, site = summary["segments"], summary["site"]
    ending = words.shared_ending(p.get("title", "") for s in segments for p in s["top_pages"])
    text = _TEMPLATES.get_template("body.html").render(
        summary=summary,
        site=site,
        title_ending=ending,
        found=Findings(summary),
        colours=pictures.colours(entry["id"] for entry in segments),
        names={entry["id"]: words.local(entry["name"], site) for entry in segments},
        csv=_base64(segments_csv(segments, for_excel=True)),
        view=view,
        sheet=view and pictures.Sheet(view.lattice),
        cells=view and _cells(view, site, ending),
        frames=_frames(timeline),
    )
    return Markup(text)


def content_policy(*scripts: str) -> str:
    """A Content-Security-Policy under which only `SCRIPT` and these inline scripts run."""
    digests = (hashlib.sha256(script.encode()).digest() for script in (SCRIPT, *scripts))
    allowed = " ".join(f"'sha256-{_base64(digest)}'" for digest in digests)
    return f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src {allowed}"


def _cells(view: MapView, site: str | None, title_ending: str) -> dict[str, Any]:
    """What the script needs to describe a cell. Each page is listed once."""
    numbers: dict[tuple[str, str], int] = {}
    leading = [
        [numbers.setdefault((p["page"], p.get("title") or ""), len(numbers)) for p in pages]
        for pages in view.pages
    ]
    return {
        "cols": view.lattice.cols,
        "segments": view.segment_of_cell.tolist(),
        "visitors": view.visitors.tolist(),
        "leading": leading,
        "pages": [
            (words.local(page, site), title.removesuffix(title_ending)) for page, title in numbers
        ],
    }


def _frames(timeline: Sequence[Revised]) -> list[tuple[str, Array]]:
    """The time and the cells' segments at a few revisions, evenly spread."""
    if len(timeline) < 2:
        return []
    picks = np.linspace(0, len(timeline) - 1, min(_FRAMES, len(timeline))).round().astype(int)
    times = rfc3339([timeline[pick].time for pick in picks])
    return [(time, timeline[pick].segment_of_cell) for time, pick in zip(times, picks, strict=True)]


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
