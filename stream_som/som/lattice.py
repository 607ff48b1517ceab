"""Where the cells sit, and how far apart they are."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from stream_som._native.arrays import Array

MAX_CELLS = 1 << 16
# A move to another cell, with its squared length, and the larger of its steps across and down.
OFFSET = np.dtype([("rows", "i4"), ("cols", "i4"), ("squared", "f8"), ("ring", "f8")])


@dataclass(frozen=True)
class Lattice:
    """A sheet of cells one unit apart. On a hexagonal one, odd rows sit half a unit right."""

    rows: int
    cols: int
    hexagonal: bool = False
    wrap: bool = False

    def __post_init__(self) -> None:
        for name, size in (("rows", self.rows), ("cols", self.cols)):
            if isinstance(size, bool) or not isinstance(size, int | np.integer) or size < 1:
                raise ValueError(f"{name} must be a whole number, 1 or more, not {size!r}")
            object.__setattr__(self, name, int(size))  # a narrow NumPy integer would overflow
        if self.cells > MAX_CELLS:
            raise ValueError(f"rows x cols is {self.cells:,}, over the limit of {MAX_CELLS:,}")
        if self.hexagonal and self.wrap and self.rows > 1 and self.rows % 2:
            raise ValueError(f"rows must be even to wrap a hexagonal lattice, not {self.rows}")

    @property
    def cells(self) -> int:
        return self.rows * self.cols

    @property
    def ordering_radius(self) -> float:
        """A neighbourhood wide enough to untangle the whole sheet."""
        return max(self.rows / 3, self.cols / 3, 1.0)

    @property
    def row_height(self) -> float:
        return math.sqrt(0.75) if self.hexagonal else 1.0

    def positions(self) -> tuple[Array, Array]:
        """The x and y of each cell."""
        row, col = np.divmod(np.arange(self.cells), self.cols)
        return col + self.hexagonal * (row % 2) / 2, row * self.row_height

    def outlines(self) -> Array:
        """The corners of each cell, as (cells, corners, 2)."""
        sides = 6 if self.hexagonal else 4
        angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
        corners = np.stack([np.cos(angles), np.sin(angles)], axis=1) * 0.5 / np.cos(np.pi / sides)
        return np.asarray(np.stack(self.positions(), axis=1)[:, None] + corners)

    def offsets(self, by: str) -> Array:
        """Every move from a cell of an even row, and of an odd row, nearest first."""
        spans = [np.arange(0 if self.wrap else 1 - size, size) for size in (self.rows, self.cols)]
        rows, cols = (grid.ravel() for grid in np.meshgrid(*spans, indexing="ij"))
        table = np.empty((2, len(rows)), OFFSET)
        for parity, moves in enumerate(table):
            across, down = self._gaps(np.array(parity), rows, cols)
            moves["rows"], moves["cols"] = rows, cols
            moves["squared"] = across**2 + down**2 * (0.75 if self.hexagonal else 1.0)
            moves["ring"] = np.maximum(across, down)
            moves[:] = moves[np.argsort(moves[by], kind="stable")]
        return table

    def touch(self, first: Array, second: Array) -> Array:
        """Whether each pair of cells is adjacent, diagonals included."""
        (row, col), (other_row, other_col) = divmod(first, self.cols), divmod(second, self.cols)
        return np.asarray(np.maximum(*self._gaps(row, other_row - row, other_col - col)) <= 1)

    @functools.cached_property
    def borders(self) -> tuple[Array, Array]:
        """Every ordered pair of cells that share an edge."""
        cell = np.repeat(np.arange(self.cells), 9)
        row, col = np.divmod(cell, self.cols)
        rows, cols = np.tile(np.mgrid[-1:2, -1:2].reshape(2, 9), self.cells)
        across, down = self._gaps(row, rows, cols)
        row, col = row + rows, col + cols
        inside = self.wrap | ((row >= 0) & (row < self.rows) & (col >= 0) & (col < self.cols))
        other = row % self.rows * self.cols + col % self.cols
        keep = inside & (other != cell) & (np.hypot(across, down * self.row_height) < 1.01)
        first, second = np.unique(np.stack([cell[keep], other[keep]]), axis=1)
        return first, second

    def _gaps(self, row: Array, rows: Array, cols: Array) -> tuple[Array, Array]:
        """The distance across, in cells, and down, in rows, of a move that starts in `row`."""
        across = np.abs(cols + self.hexagonal * ((row + rows) % 2 - row % 2) / 2)
        down = np.abs(rows)
        if self.wrap:
            return np.minimum(across, abs(self.cols - across)), np.minimum(down, self.rows - down)
        return across, down
