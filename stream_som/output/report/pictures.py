"""The report's pictures, as SVG data URLs. In an image, text from a log can never be markup."""

import base64
import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from stream_som._native.arrays import Array
from stream_som.engine.engine import Revised
from stream_som.output.report.table import printable
from stream_som.som.lattice import Lattice
from stream_som.som.plots import draw_cells, outlines

_GENERAL = "#e3e5e8"
_COLOURS = (
    "#8ecae6", "#ffb86b", "#9bd99b", "#f6a5b5", "#c7b3ec", "#f3df7a", "#7fd8cb", "#d9b99b",
    "#a9bdf5", "#f79b84", "#cde38a", "#e9aee0", "#b5cfc4", "#fad4a8", "#bfe6f2", "#cfc88f",
)  # fmt: skip
_STYLE: Any = {
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "stream-som",
    "text.parse_math": False,
}


def colour(segment: int) -> str:
    return _COLOURS[(segment - 1) % len(_COLOURS)] if segment else _GENERAL


def _url(figure: Figure) -> str:
    buffer = io.BytesIO()
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(buffer, format="svg", transparent=True, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"


class Sheet:
    """Draws one lattice again and again. Reusing the figure saves most of the time."""

    def __init__(self, lattice: Lattice) -> None:
        self._lattice = lattice
        self._figure = Figure(figsize=(6, 6 * np.clip(lattice.rows / lattice.cols, 0.1, 2)))
        self._ax: Axes = self._figure.add_axes((0, 0, 1, 1))
        self._cells = draw_cells(self._ax, lattice, linewidths=0.8, edgecolors="face")
        self._borders = LineCollection([], colors="#30363d", linewidths=2, capstyle="round")
        self._ax.add_collection(self._borders)
        x, y = lattice.positions()
        first, second = lattice.borders
        drawn = (first < second) & (np.hypot(x[first] - x[second], y[first] - y[second]) < 1.01)
        self._pairs = first[drawn], second[drawn]
        # Two touching cells share the two corners of one that lie nearest the other's centre.
        corners, centres = outlines(lattice)[first[drawn]], np.stack([x, y], 1)[second[drawn]]
        nearest = np.argsort(np.square(corners - centres[:, None]).sum(axis=2), axis=1)[:, :2]
        self._edges = np.take_along_axis(corners, nearest[:, :, None], axis=1)

    def heat(self, values: Array, segment_of_cell: Array, palette: str) -> str:
        scaled = np.maximum(values, 0) / max(values.max(), 1e-12)
        return self._draw(mpl.colormaps[palette](0.03 + 0.85 * scaled), segment_of_cell)

    def segments(self, segment_of_cell: Array, names: dict[int, str] | None = None) -> str:
        labels = [
            self._label(patch, segment, name)
            for segment, name in (names or {}).items()
            for patch in self._patches(segment_of_cell == segment)
        ]
        url = self._draw([colour(segment) for segment in segment_of_cell], segment_of_cell)
        for label in labels:
            label.remove()
        return url

    def _draw(self, colours: Any, segment_of_cell: Array) -> str:
        first, second = self._pairs
        self._cells.set_facecolor(colours)
        self._borders.set_segments(
            list(self._edges[segment_of_cell[first] != segment_of_cell[second]])
        )
        return _url(self._figure)

    def _patches(self, inside: Array) -> list[Array]:
        """The groups of touching cells among some. Each gets a label, up to a few."""
        first, second = (
            cells[inside[self._pairs[0]] & inside[self._pairs[1]]] for cells in self._pairs
        )
        links = coo_array((np.ones(len(first)), (first, second)), (len(inside), len(inside)))
        patch_of = connected_components(links, directed=False)[1]
        patches = [np.flatnonzero(patch_of == patch) for patch in np.unique(patch_of[inside])]
        return sorted(patches, key=len, reverse=True)[:3]

    def _label(self, cells: Array, segment: int, name: str) -> Any:
        """Write a name on a patch's widest run of cells, and of those the most central."""
        (x, y), cols = self._lattice.positions(), self._lattice.cols
        runs = np.split(cells, np.flatnonzero((np.diff(cells) > 1) | (cells[1:] % cols == 0)) + 1)
        run = max(
            runs, key=lambda run: (min(len(run), cols // 3), -abs(y[run[0]] - y[cells].mean()))
        )
        lead = printable(name.partition(" + ")[0])
        width = max(int(len(run) * 50 / cols), 4)
        short = lead if len(lead) <= width else lead.rpartition("/")[2] or lead
        short = short if len(short) <= width else f"{short[: width - 1]}…"
        label = f"{segment}{' ' if len(short) + 3 <= width else chr(10)}{short}"
        style: Any = {"ha": "center", "va": "center", "size": 12.5, "parse_math": False}
        return self._ax.text(x[run].mean(), y[run[0]], label, **style)


def error_chart(timeline: Sequence[Revised], alarms: Sequence[int]) -> str:
    figure = Figure(figsize=(5.5, 2.8))
    ax = figure.add_axes((0.09, 0.18, 0.88, 0.68))
    views = [revised.page_views for revised in timeline]
    ax.plot(views, [r.quantization_error for r in timeline], "#1f6feb", label="quantization")
    ax.plot(views, [r.topographic_error for r in timeline], "#d9730d", label="topographic")
    if alarms:
        ax.vlines(alarms, 0, 1, "#c92a2a", ":", label="drift", transform=ax.get_xaxis_transform())
    ax.set(xlabel="page views", ylim=(0, None))
    ax.locator_params(nbins=5)
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False)
    return _url(figure)
