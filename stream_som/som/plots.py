"""Pictures of a lattice, drawn with Matplotlib."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from stream_som._native.arrays import Array
from stream_som.som.lattice import Lattice


def outlines(lattice: Lattice) -> Array:
    """The corners of each cell, as (cells, corners, 2)."""
    sides = 6 if lattice.hexagonal else 4
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    corners = np.stack([np.cos(angles), np.sin(angles)], axis=1) * 0.5 / np.cos(np.pi / sides)
    return np.asarray(np.stack(lattice.positions(), axis=1)[:, None] + corners)


def draw_cells(ax: Axes, lattice: Lattice, **style: Any) -> PolyCollection:
    """Draw every cell, with row 0 at the top."""
    corners = outlines(lattice)
    cells = PolyCollection(list(corners), **style)
    ax.add_collection(cells)
    (left, top), (right, bottom) = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
    ax.set(xlim=(left - 0.05, right + 0.05), ylim=(bottom + 0.05, top - 0.05), aspect="equal")
    ax.set_axis_off()
    return cells


def heat_map(lattice: Lattice, values: Any, *, title: str = "", ax: Axes | None = None) -> Axes:
    """Colour each cell by its value, with a scale beside the map."""
    if np.size(values) != lattice.cells:
        raise ValueError(f"values has {np.size(values)} entries for {lattice.cells} cells")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots()[1]
    cells = draw_cells(ax, lattice, array=np.ravel(values), cmap="viridis", edgecolors="face")
    ax.figure.colorbar(cells, ax=ax, shrink=0.8)
    ax.set_title(title, parse_math=False)
    return ax
