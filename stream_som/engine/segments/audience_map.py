"""The self-organizing map of visitors' vectors, and the patch that each cell belongs to."""

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.state import Stateful, require, require_range
from stream_som.engine import tuning
from stream_som.engine.segments.grouping import Cells
from stream_som.engine.segments.registry import SLOTS
from stream_som.engine.topics.learner import TOPICS
from stream_som.settings.model import Map
from stream_som.som.grid import Grid
from stream_som.som.lattice import Lattice
from stream_som.som.samples import Rows
from stream_som.som.schedules import Exponential, decayed

_ORDERING_SAMPLES_PER_CELL = 200
_LOOSE_SAMPLES_PER_CELL = 40
_WEIGHTS_WORTH = 2.0  # pages. A cell that fewer lead to stands near its weights.
_SAMPLES_AT_ONCE = 10_000


def _rows(vectors: Array) -> Rows:
    features = np.tile(np.arange(TOPICS, dtype=np.uint32), len(vectors))
    return Rows(np.arange(len(vectors) + 1) * TOPICS, features, vectors.ravel().astype(np.float64))


def sums_by(groups: Array, count: int, rows: Array) -> Array:
    """The sum of the rows in each group."""
    width = rows.shape[1]
    places = (groups[:, None] * width + np.arange(width)).ravel()
    return np.bincount(places, rows.ravel(), count * width).reshape(count, width)


class AudienceMap(Stateful):
    saved = ("grid", "slot_of_cell", "page_sums", "lately")

    def __init__(self, settings: Map) -> None:
        self._settings = settings
        self.lattice = Lattice(
            settings.rows, settings.cols, settings.lattice == "hexagonal", settings.wrap
        )
        self._ordering = _ORDERING_SAMPLES_PER_CELL * self.lattice.cells
        rate, radius = self._falling(0.5, self.lattice.ordering_radius, self._ordering)
        self.grid = Grid(self.lattice, rate=rate, radius=radius, seed=settings.seed)
        self.grid.widen(TOPICS)
        self.slot_of_cell = np.zeros(self.lattice.cells, np.int64)
        # Of the pages that lead to each cell, fading: their vectors, their outlooks, their number.
        self.page_sums = np.zeros((self.lattice.cells, 2 * TOPICS + 1))
        self.lately = np.zeros(self.lattice.cells)  # their number among the latest views only

    def check(self) -> None:
        require(len(self.grid.stored) >= TOPICS, "the map has too few features")
        require_range(self.slot_of_cell, 0, SLOTS, "a cell's segment")

    def _falling(self, rate: float, radius: float, samples: int) -> tuple[Exponential, Exponential]:
        rate_floor, radius_floor = self._settings.rate_floor, self._settings.radius_floor
        return (
            Exponential(max(rate, rate_floor), rate_floor, samples),
            Exponential(max(radius, radius_floor), radius_floor, samples),
        )

    def current(self, name: str) -> float:
        """The `rate` or `radius` now."""
        rules = self.grid.rules[0]
        shape, start, floor, span, drop = rules[name].tolist()
        return decayed(shape, start, floor, span, drop, int(rules["steps"] - rules["origin"]))

    @property
    def weights(self) -> Array:
        """As (cells, topics)."""
        return self.grid.weights(TOPICS)

    def nearest(self, vectors: Array) -> Array:
        return self.grid.match(_rows(vectors))["cell"]

    def learn(self, vectors: Array) -> Array:
        """Learn each vector in turn, and return where it fell."""
        return self.grid.learn(_rows(vectors))

    def order(self, vectors: Array, random: np.random.Generator) -> None:
        """The ordering phase: a few vectors, drawn again and again in random order."""
        self._learn_draws(vectors, self._ordering, random)

    def carry_over(self, cells: Array, vectors: Array, random: np.random.Generator) -> None:
        """When the topics change, move each cell to the new vectors of those who were in it."""
        counts = np.bincount(cells, minlength=self.lattice.cells)[:, None]
        sums = sums_by(cells, self.lattice.cells, vectors)
        patches = sums_by(self.slot_of_cell, SLOTS, np.hstack([sums, counts]))[self.slot_of_cell]
        usual = (patches[:, :-1] + vectors.mean(axis=0)) / (patches[:, -1:] + 1)
        self.grid.set_weights((sums + usual) / (counts + 1))
        samples = 2 * _LOOSE_SAMPLES_PER_CELL * self.lattice.cells
        self.grid.schedule(*self._falling(0.2, 1.2, samples))
        self._learn_draws(vectors, samples, random)
        self.page_sums[:] = self.lately[:] = 0.0

    def _learn_draws(self, vectors: Array, samples: int, random: np.random.Generator) -> None:
        for first in range(0, samples, _SAMPLES_AT_ONCE):
            self.learn(
                vectors[random.integers(len(vectors), size=min(samples - first, _SAMPLES_AT_ONCE))]
            )

    def loosen(self) -> None:
        """Raise the rate and the radius for a while, so that the map can follow a change."""
        samples = _LOOSE_SAMPLES_PER_CELL * self.lattice.cells
        self.grid.schedule(*self._falling(5 * self._settings.rate_floor, 1.0, samples))

    def rest(self) -> None:
        """Go to the floors now."""
        self.grid.schedule(*self._falling(0.0, 0.0, 1))

    def count_pages(self, vectors: Array, outlooks: Array, latest: int) -> Array:
        """Note and return the cells that some viewed pages lead to, the `latest` first."""
        cells, rows = (
            self.nearest(vectors),
            np.hstack([vectors, outlooks, np.ones((len(vectors), 1))]),
        )
        self.page_sums *= tuning.MAP_MEMORY / (tuning.MAP_MEMORY + len(vectors))
        self.page_sums += sums_by(cells, self.lattice.cells, rows)
        self.lately *= tuning.SAMPLE / (tuning.SAMPLE + latest)
        self.lately += np.bincount(cells[:latest], minlength=self.lattice.cells)
        return cells

    def cells(self, moves: Array, habit: float) -> Cells:
        """The cells as the grouping sees them. One that no page leads to stands at its weights."""
        vectors, outlooks, counts = np.split(self.page_sums, [TOPICS, 2 * TOPICS], axis=1)
        points = (vectors + _WEIGHTS_WORTH * self.weights) / (counts + _WEIGHTS_WORTH)
        futures = (outlooks + 1e-6 / TOPICS) / (counts + 1e-6)
        futures += habit * (np.einsum("ck,kj->cj", futures, moves) - futures)
        # An audience counts as soon as it is here, and for as long as it is remembered.
        weights = (
            np.maximum(
                counts[:, 0] / (counts.sum() + 1),
                self.lately / (self.lately.sum() + tuning.SAMPLE / 2),
            )
            + 1e-9
        )
        return Cells(points, futures, weights / weights.sum())
