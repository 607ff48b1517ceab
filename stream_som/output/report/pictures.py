"""The geometry of the report's pictures. The templates turn it into SVG."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som.som.lattice import Lattice

_GENERAL, RETIRED = "#d9dce1", "#9aa1aa"
_COLOURS = (
    "#8ecae6", "#ffb86b", "#9bd99b", "#f6a5b5", "#c7b3ec", "#f3df7a", "#7fd8cb", "#d9b99b",
    "#a9bdf5", "#f79b84", "#cde38a", "#e9aee0", "#b5cfc4", "#fad4a8", "#bfe6f2", "#cfc88f",
)  # fmt: skip

_LINES_ACROSS = 34  # the map's longer side, in heights of its labels
_LETTER_WIDTH = 0.56  # of the height, on average
_LABELLED_PATCHES = 3  # of one segment
_MOST_BARS = 120  # beyond this many days, a bar stands for several


def colours(live: Iterable[int]) -> dict[int, str]:
    """A colour for each segment. It follows from the id, unless an older segment has that one."""
    chosen = {0: _GENERAL}
    for segment in sorted(set(live) - {0}):
        own = (segment - 1) % len(_COLOURS)
        free = (c for c in _COLOURS[own:] + _COLOURS[:own] if c not in chosen.values())
        chosen[segment] = next(free, _COLOURS[own])
    return chosen


class Label(NamedTuple):
    segment: int
    text: str
    x: float
    y: float


class Sheet:
    """The outlines of a lattice's cells, in units of one cell."""

    def __init__(self, lattice: Lattice) -> None:
        self.lattice = lattice
        corners, self._centres = lattice.outlines(), np.stack(lattice.positions(), axis=1)
        self.centres = self._centres.round(2).tolist()
        self.outlines = [f"{_path(cell)}Z" for cell in corners]
        corner, size = corners.min(axis=(0, 1)), np.ptp(corners, axis=(0, 1))
        self.view_box = " ".join(f"{value:.2f}" for value in (*corner - 0.05, *size + 0.1))
        self.font_size = round(min(float(size.max()) / _LINES_ACROSS, 0.9), 3)
        first, second = lattice.borders
        gaps = np.linalg.norm(self._centres[first] - self._centres[second], axis=1)
        drawn = (first < second) & (gaps < 1.01)  # not the borders that wrap around
        self._pairs = first, second = first[drawn], second[drawn]
        # Two touching cells share the two corners of one that lie nearest the other's centre.
        away = np.square(corners[first] - self._centres[second][:, None]).sum(axis=2)
        self._edges = np.take_along_axis(corners[first], away.argsort(axis=1)[:, :2, None], axis=1)

    def areas(self, group_of_cell: Array) -> dict[int, str]:
        """One SVG path for each group of cells."""
        return {
            int(group): "".join(self.outlines[c] for c in np.flatnonzero(group_of_cell == group))
            for group in np.unique(group_of_cell)
        }

    def shades(self, values: Array, steps: int = 10) -> dict[float, str]:
        """One SVG path for each opacity, from none at the least value to full at the greatest."""
        scaled = (values - values.min()) / (np.ptp(values) or 1)
        return {step / steps: path for step, path in self.areas(np.rint(scaled * steps)).items()}

    def borders(self, segment_of_cell: Array) -> str:
        """An SVG path of the lines between segments."""
        first, second = self._pairs
        return "".join(map(_path, self._edges[segment_of_cell[first] != segment_of_cell[second]]))

    def labels(self, segment_of_cell: Array, names: dict[int, str]) -> Iterator[Label]:
        """A label on each of a segment's largest patches."""
        patch_of_cell = self._patches(segment_of_cell)
        for segment, name in names.items():
            patches, sizes = np.unique(
                patch_of_cell[segment_of_cell == segment], return_counts=True
            )
            for patch in patches[np.argsort(-sizes, kind="stable")][:_LABELLED_PATCHES]:
                yield self._label(np.flatnonzero(patch_of_cell == patch), segment, name)

    def _patches(self, segment_of_cell: Array) -> Array:
        """For each cell, the lowest cell that it can reach without leaving its segment."""
        joined = segment_of_cell[self._pairs[0]] == segment_of_cell[self._pairs[1]]
        first, second = (cells[joined] for cells in self._pairs)
        lowest = np.arange(self.lattice.cells)
        while (lowest[first] != lowest[second]).any():
            np.minimum.at(lowest, first, lowest[second])
            np.minimum.at(lowest, second, lowest[first])
        return lowest

    def _label(self, cells: Array, segment: int, name: str) -> Label:
        """As much of the name as fits on a patch's widest, and then most central, run of cells."""
        (x, y), cols = self._centres.T, self.lattice.cols
        runs = np.split(cells, np.flatnonzero((np.diff(cells) > 1) | (cells[1:] % cols == 0)) + 1)
        middle = y[cells].mean()
        run = max(runs, key=lambda run: (min(len(run), cols // 3), -abs(y[run[0]] - middle)))
        room = int(len(run) / (self.font_size * _LETTER_WIDTH)) - len(f"{segment} ") - 1
        lead = name.partition(" + ")[0]
        short = lead if len(lead) <= room else lead.rstrip("/").rpartition("/")[2]
        if len(short) > room:
            short = f"{short[: room - 1]}…" if room > 3 else ""
        return Label(segment, short, round(x[run].mean(), 2), round(y[run[0]], 2))


class Bar(NamedTuple):
    day: str
    visitors: float


def daily_bars(points: Sequence[dict[str, Any]], days: Sequence[str]) -> list[Bar]:
    """A segment's visitors on each day from the first of `days` to the last, with none left out.

    >>> daily_bars([{"day": "2026-03-03", "visitors": 4}], ["2026-03-02", "2026-03-03"])
    [Bar(day='2026-03-02', visitors=0.0), Bar(day='2026-03-03', visitors=4.0)]
    """
    first, last = date.fromisoformat(days[0]), date.fromisoformat(days[-1])
    length = (last - first).days + 1
    step = -(-length // _MOST_BARS)
    visitors = np.zeros(length)
    for point in points:
        visitors[(date.fromisoformat(point["day"]) - first).days] = point["visitors"]
    return [
        Bar(str(first + timedelta(start)), float(visitors[start : start + step].mean()))
        for start in range(0, length, step)
    ]


def line(points: Sequence[dict[str, Any]], x: str, y: str) -> str:
    """An SVG path in a box of 100 by 100, from the first `x` to the last and up to the top `y`."""
    across, up = (np.array([point[key] for point in points], float) for key in (x, y))
    across = (across - across[0]) / (np.ptp(across) or 1)
    return _path(100 * np.stack([across, 1 - up / (up.max() or 1)], axis=1))


def _path(points: Array) -> str:
    return "M" + " ".join(f"{x:g},{y:g}" for x, y in points.round(2).tolist())
