"""The map as a River clusterer."""

import math
import reprlib
import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from numbers import Integral, Real
from os import PathLike
from typing import Any, Self

import numpy as np
from river import base

from stream_som._native.arrays import Array
from stream_som.som.grid import LARGEST_VALUE, MATCH, Grid
from stream_som.som.kernel import NEIGHBOURHOODS
from stream_som.som.lattice import Lattice
from stream_som.som.samples import Rows, Table, check_sample
from stream_som.som.schedules import Decay, Exponential, Linear, Scheduler

_RANDOM_RANGES = {"uniform": (0.0, 1.0), "small": (-0.01, 0.01)}
_CHOICES = {
    "lattice": ("rectangular", "hexagonal"),
    "wrap": (False, True),
    "winner": ("euclidean", "dot"),
    "neighbourhood": NEIGHBOURHOODS,
    "start": ("samples", "pca", *_RANDOM_RANGES),
}

# The default schedules, in samples a cell. A short `fit` hurries them, but no more than this.
_RATE_SPAN, _SHORTEST_RATE_SPAN = 150, 30
_RADIUS_SPAN, _SHORTEST_RADIUS_SPAN = 40, 5
_ORDERING_SHARE = 0.4  # of a short `fit`, the part over which the radius falls


class SOM(base.Clusterer):
    """A self-organizing map that learns for ever, from features that may appear at any time.

    Parameters
    ----------
    rows
        Rows of the lattice. A cell is numbered `row * cols + col`.
    cols
        Columns of the lattice. One row or one column makes a string.
    lattice
        `"rectangular"` or `"hexagonal"`.
    wrap
        Whether opposite edges join.
    winner
        `"euclidean"` for the nearest cell, or `"dot"` for the greatest dot product, with weights
        kept at unit length.
    neighbourhood
        `"gaussian"`, `"square"`, `"circle"`, `"mexican_hat"`, `"winner"`, or `"mending"`: a
        Gaussian that, once its radius is under 1, also works on the two best cells. It fits the
        samples more tightly, and keeps the map in order while it does.
    cutoff
        Gaussian and Mexican hat neighbourhoods end this many radii from the winner, though
        never before its nearest neighbours. `math.inf` moves every cell.
    start
        `"samples"` copies the first samples into the cells. `"pca"` spreads the cells over the
        plane in which those samples vary most, or in which the set given to `fit` does.
        `"uniform"` draws from [0, 1] and `"small"` from [-0.01, 0.01].
    rate
        A number, an `Exponential`, `Linear` or `Stepped` decay, or a River scheduler. By default
        it falls from 0.5 to 0.01 over 150 samples a cell.
    radius
        The same, in cells. By default it falls from a third of the longer side to 0.35,
        over 40 samples a cell. A `fit` that is too short for the defaults hurries them.
    seed
        Seeds the start, and the order of samples in `fit`.

    Examples
    --------
    >>> som = SOM(rows=1, cols=2, seed=0)
    >>> for _ in range(100):
    ...     som.learn_one({"news": 1.0})
    ...     som.learn_one({"sports": 1.0})
    >>> som.predict_one({"news": 0.9}) != som.predict_one({"sports": 0.8, "weather": 0.1})
    True
    >>> som.feature_names, som.weights.shape
    (['news', 'sports'], (1, 2, 2))
    """

    def __init__(
        self,
        rows: int = 10,
        cols: int = 10,
        lattice: str = "rectangular",
        wrap: bool = False,
        winner: str = "euclidean",
        neighbourhood: str = "mending",
        cutoff: float = 3.0,
        start: str = "samples",
        rate: float | Scheduler | None = None,
        radius: float | Scheduler | None = None,
        seed: int | None = None,
    ) -> None:
        self.rows = rows
        self.cols = cols
        self.lattice = lattice
        self.wrap = wrap
        self.winner = winner
        self.neighbourhood = neighbourhood
        self.cutoff = cutoff
        self.start = start
        self.rate = rate
        self.radius = radius
        self.seed = seed
        self._check_arguments()
        sheet = Lattice(rows, cols, lattice == "hexagonal", wrap)
        self._entropy = int(np.random.default_rng(seed).integers(1 << 62))
        self._grid = Grid(
            sheet,
            **self._schedules(sheet),
            neighbourhood=neighbourhood,
            cutoff=cutoff,
            unit=winner == "dot",
            seeded=start not in _RANDOM_RANGES,
            seed=self._entropy,
        )
        self._grid.widen(1)
        self._features: dict[Hashable, int] = {}
        # A random start is drawn at a feature's first non-zero, so zero and absent are the same.
        self._unstarted: dict[int, Hashable] = {}

    def _check_arguments(self) -> None:
        for name, options in _CHOICES.items():
            if getattr(self, name) not in options:
                raise ValueError(f"{name} must be one of {options}, not {getattr(self, name)!r}")
        if not isinstance(self.cutoff, Real) or not self.cutoff > 0:
            raise ValueError(f"cutoff must be a number above 0, not {self.cutoff!r}")
        if self.seed is not None and not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise ValueError(f"seed must be a whole number, 0 or more, not {self.seed!r}")

    def _schedules(self, lattice: Lattice, samples: float = math.inf) -> dict[str, Any]:
        """The rate and the radius, for a training of so many samples."""
        cells = lattice.cells
        rate_span = np.clip(samples / cells, _SHORTEST_RATE_SPAN, _RATE_SPAN)
        radius_span = np.clip(
            _ORDERING_SHARE * samples / cells, _SHORTEST_RADIUS_SPAN, _RADIUS_SPAN
        )
        rate = Exponential(0.5, 0.01, round(rate_span * cells))
        radius = Exponential(lattice.ordering_radius, 0.35, round(radius_span * cells))
        return {
            "rate": rate if self.rate is None else _scheduler("rate", self.rate),
            "radius": radius if self.radius is None else _scheduler("radius", self.radius),
        }

    def learn_one(self, x: Mapping[Any, Any]) -> None:
        check_sample(x)
        if not x.keys() <= self._features.keys():
            self._register(x)
        self._learn(self._row(x))

    def predict_one(self, x: Mapping[Any, Any]) -> int:
        check_sample(x)
        # An unknown feature is equally far from every cell, so it cannot change the winner.
        known = x if x.keys() <= self._features.keys() else self._known(x)
        return int(self._grid.match(self._row(known)).item(0)[0])

    def learn_many(self, X: Any) -> None:
        """Learn each row of `X` in turn, exactly as `learn_one` would."""
        table = Table(X, self.feature_names)
        for rows in table.chunks(self._register(table.names)):
            self._learn(rows)

    def predict_many(self, X: Any) -> Any:
        """The cell of each row: a series for a dataframe, else an array."""
        table = Table(X, self.feature_names)
        return table.column("cell", self._match(table)["cell"].astype(np.int64))

    def fit(
        self,
        X: Any,
        epochs: int = 10,
        *,
        tolerance: float | None = None,
        shuffle: bool = True,
        callback: Callable[[int, Array], object] | None = None,
    ) -> Self:
        """Learn a fixed set `epochs` times, or until no weight moves by `tolerance` in an epoch.

        After each epoch, `callback` gets its number, from 1, and the weights.
        """
        if not isinstance(epochs, Integral) or epochs < 1:
            raise ValueError(f"epochs must be a whole number, 1 or more, not {epochs!r}")
        if tolerance is not None and not (isinstance(tolerance, Real) and tolerance > 0):
            raise ValueError(f"tolerance must be a number above 0, not {tolerance!r}")
        table = Table(X, self.feature_names)
        samples = table.whole(self._register(table.names))
        epochs = int(epochs)
        if table.size and not self._grid.steps:
            self._prepare(samples, epochs)
        order = np.random.default_rng([self._entropy, self._grid.steps])
        for epoch in range(1, epochs + 1):
            before = self.weights
            self._learn(samples.take(order.permutation(table.size)) if shuffle else samples)
            if callback:
                callback(epoch, self.weights)
            if tolerance and np.abs(self.weights - before).max(initial=0.0) < tolerance:
                break
        return self

    @property
    def feature_names(self) -> list[Any]:
        """The features learned so far, in order of first appearance."""
        return list(self._features)

    @property
    def weights(self) -> Array:
        """A copy of the weights, as (rows, cols, features)."""
        width = len(self._features)
        return self._grid.weights(width).reshape(self.rows, self.cols, width)

    @property
    def centers(self) -> dict[int, dict[Any, float]]:
        """The weights as `{cell: {feature: weight}}`."""
        weights = self._grid.weights(len(self._features)).tolist()
        return {
            cell: dict(zip(self._features, row, strict=True)) for cell, row in enumerate(weights)
        }

    def set_weights(self, weights: Any, feature_names: Sequence[Hashable] | None = None) -> None:
        """Start from given weights, shaped (rows, cols, features) or (cells, features)."""
        array, cells = np.asarray(weights), self._grid.lattice.cells
        if array.shape[:-1] not in ((self.rows, self.cols), (cells,)):
            raise ValueError(f"weights of shape {array.shape} do not fit {self.rows}x{self.cols}")
        array = array.reshape(cells, -1)
        names = Table(
            array, self.feature_names if feature_names is None else list(feature_names)
        ).names
        if len(set(names)) != array.shape[1]:
            raise ValueError("feature_names must not repeat")
        self._grid.widen(len(names) + 1)
        self._features = {name: feature for feature, name in enumerate(names)}
        self._unstarted = {}
        self._start_from(array)

    def quantization_error(self, X: Any) -> float:
        """The mean distance from each sample to its cell."""
        return float(self._match(Table(X, self.feature_names))["distance"].mean())

    def topographic_error(self, X: Any) -> float:
        """The share of samples whose two best cells do not touch, diagonals included."""
        return float(self._grid.torn(self._match(Table(X, self.feature_names), ranked=True)).mean())

    def hits(self, X: Any) -> Array:
        """How many samples each cell wins, as (rows, cols)."""
        cells = self._match(Table(X, self.feature_names))["cell"]
        return np.bincount(cells, minlength=self._grid.lattice.cells).reshape(self.rows, self.cols)

    def samples_by_cell(self, X: Any) -> dict[int, Array]:
        """For every cell, the positions in `X` of the samples that it wins, nearest first."""
        matches = self._match(Table(X, self.feature_names))
        order = np.lexsort((matches["distance"], matches["cell"]))
        firsts = np.searchsorted(matches["cell"][order], np.arange(1, self._grid.lattice.cells))
        return dict(enumerate(np.split(order, firsts)))

    def u_matrix(self) -> Array:
        """Each cell's mean distance to the cells that share an edge with it, as (rows, cols)."""
        return self._grid.u_matrix().reshape(self.rows, self.cols)

    def component_plane(self, feature: Hashable) -> Array:
        """One feature's weight in each cell, as (rows, cols)."""
        if feature not in self._features:
            raise ValueError(f"the map has not seen the feature {feature!r}")
        return self.weights[:, :, self._features[feature]]

    def plot(self, values: Any = None, *, title: str = "", ax: Any = None) -> Any:
        """Draw a value for each cell, by default the U-matrix. Returns Matplotlib axes."""
        from stream_som.som.plots import heat_map

        shown = self.u_matrix() if values is None else values
        return heat_map(self._grid.lattice, shown, title=title, ax=ax)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the map in the snapshot format."""
        from stream_som.som.storage import save_map

        save_map(self, path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "SOM":
        """Read a map that `save` wrote."""
        from stream_som.som.storage import load_map

        return load_map(path)

    def _register(self, names: Iterable[Hashable]) -> Array:
        """The number of each feature, adding the new ones."""
        new = [name for name in names if name not in self._features]
        self._grid.widen(len(self._features) + len(new) + 1)  # one spare, for `_match`
        for name in new:
            if self.start in _RANDOM_RANGES:
                self._unstarted[len(self._features)] = name
            self._features[name] = len(self._features)
        return np.array([self._features[name] for name in names], np.uint32)

    def _known(self, x: Mapping[Any, Any]) -> Mapping[Any, Any]:
        return {name: value for name, value in x.items() if name in self._features}

    def _row(self, x: Mapping[Any, Any]) -> Rows:
        if not all(x.values()):
            x = {name: value for name, value in x.items() if value}
        size = len(x)
        features = np.fromiter(map(self._features.__getitem__, x), np.uint32, size)
        return Rows(np.array((0, size)), features, np.fromiter(x.values(), np.float64, size))

    def _prepare(self, samples: Rows, epochs: int) -> None:
        """Suit a new map's schedules and start to the whole set that it is about to learn."""
        lattice = self._grid.lattice
        self._grid.schedule(**self._schedules(lattice, epochs * samples.size))
        if self.start == "pca" and self._grid.seeds_left:
            self._start_on_plane(samples.as_matrix(len(self._features)))

    def _start_on_plane(self, samples: Any) -> None:
        from stream_som.som.pca import principal_plane

        self._start_from(principal_plane(samples, self._grid.lattice))

    def _start_from(self, weights: Array) -> None:
        self._grid.set_weights(weights)
        self._grid.rules["seeds"] = 0

    def _learn(self, rows: Rows) -> None:
        if self.start == "pca" and 0 < (seeds := self._grid.seeds_left) <= rows.size:
            self._grid.learn(rows.part(0, seeds))
            self._start_on_plane(self._grid.weights(len(self._features)))
            rows = rows.part(seeds, rows.size)
        if self._unstarted:
            used, places = np.unique(rows.features[: rows.starts[-1]], return_index=True)
            new = np.isin(used, list(self._unstarted))
            first_rows = np.searchsorted(rows.starts, places[new], "right") - 1
            done = 0
            for row in np.unique(first_rows):
                self._grid.learn(rows.part(done, row))
                self._start(used[new][first_rows == row])
                done = row
            rows = rows.part(done, rows.size)
        self._grid.learn(rows)

    def _start(self, features: Array) -> None:
        # Seeding by name makes the start independent of the order in which features come.
        names = [zlib.crc32(str(self._unstarted.pop(feature)).encode()) for feature in features]
        generators = [np.random.default_rng([self._entropy, name]) for name in names]
        low, high = _RANDOM_RANGES[self.start]
        draws = [generator.uniform(low, high, self._grid.lattice.cells) for generator in generators]
        self._grid.start_features(features, np.array(draws))

    def _match(self, table: Table, *, ranked: bool = False) -> Array:
        known = self._features
        if table.frame is not None and known and known.keys().isdisjoint(table.names):
            raise ValueError(
                f"X has none of the map's features: its columns are {reprlib.repr(table.names)}, "
                f"and the map knows {reprlib.repr(self.feature_names)}"
            )
        # Unknown features share one spare feature, which weighs nothing in any cell.
        spare = len(self._features)
        features = np.array([self._features.get(name, spare) for name in table.names], np.uint32)
        matches = [self._grid.match(rows, ranked=ranked) for rows in table.chunks(features)]
        return np.concatenate([np.empty(0, MATCH), *matches])


def _scheduler(name: str, value: object) -> Scheduler:
    if isinstance(value, Real) and 0 <= float(value) < math.inf:
        value = Linear(float(value), float(value), 1)
    if not isinstance(value, Scheduler) or isinstance(value, Mapping):
        raise ValueError(f"{name} must be a number, 0 or more, or a scheduler, not {value!r}")
    first = value.start if isinstance(value, Decay) else value.get(0)
    if not 0 <= first <= (most := LARGEST_VALUE[name]):
        raise ValueError(f"{name} must be between 0 and {most:g}, not {first}")
    return value
