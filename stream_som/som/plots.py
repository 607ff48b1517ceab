"""Pictures of a lattice, drawn with Matplotlib."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from stream_som.som.lattice import Lattice


def heat_map(lattice: Lattice, values: Any, *, title: str = "", ax: Axes | None = None) -> Axes:
    """Colour each cell by its value, with row 0 at the top and a scale beside the map."""
    if np.size(values) != lattice.cells:
        raise ValueError(f"values has {np.size(values)} entries for {lattice.cells} cells")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots()[1]
    corners = lattice.outlines()
    cells = PolyCollection(list(corners), array=np.ravel(values), cmap="viridis", edgecolors="face")
    ax.add_collection(cells)
    (left, top), (right, bottom) = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
    ax.set(xlim=(left - 0.05, right + 0.05), ylim=(bottom + 0.05, top - 0.05), aspect="equal")
    ax.set_axis_off()
    ax.figure.colorbar(cells, ax=ax, shrink=0.8)
    ax.set_title(title, parse_math=False)
    return ax
