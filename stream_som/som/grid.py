"""A map over numbered features: its arrays, and the calls into the kernel."""

import math

import numpy as np

from stream_som._native.arrays import Array, grown
from stream_som._native.state import Stateful, require, require_range
from stream_som.som import kernel
from stream_som.som.kernel import NEIGHBOURHOODS, NORM, RULES, SCALE, UNTRAINED
from stream_som.som.lattice import Lattice
from stream_som.som.samples import Rows
from stream_som.som.schedules import GIVEN, Decay, Scheduler

MAX_WEIGHTS = 1 << 28  # 2 GiB
LARGEST_VALUE = {"rate": 1.0, "radius": 1e9}

MATCH = np.dtype([("cell", "i4"), ("runner_up", "i4"), ("distance", "f8")])
"""While learning, only some samples get a runner-up, at least every 16th. The others have -1."""

_NOTHING_GIVEN = np.empty((3, 0))


class Grid(Stateful):
    """The cells of a map. `SOM` and the pipeline both learn through this class."""

    saved = ("stored", "kept", "rules")
    resizable = ("stored",)

    def __init__(
        self,
        lattice: Lattice,
        *,
        rate: Scheduler,
        radius: Scheduler,
        neighbourhood: str = "gaussian",
        cutoff: float = 3.0,
        unit: bool = False,
        seeded: bool = True,
        seed: int = 0,
    ) -> None:
        self.lattice = lattice
        self.stored = np.zeros((0, lattice.cells))
        self._cells = np.zeros((kernel.MOVED + 1, lattice.cells))
        self._cells[[SCALE, UNTRAINED]] = 1.0
        self._offsets = lattice.offsets(by="ring" if neighbourhood == "square" else "squared")
        self._influence = np.empty(self._offsets.shape[1])
        strides = [n for n in range(1, lattice.cells + 1) if math.gcd(n, lattice.cells) == 1]
        self.rules = np.zeros(1, RULES)
        for name, value in {
            "rows": lattice.rows,
            "cols": lattice.cols,
            "wrap": lattice.wrap,
            "unit": unit,
            "neighbourhood": NEIGHBOURHOODS.index(neighbourhood),
            "cutoff": cutoff,
            "seeds": lattice.cells * seeded,
            "stride": np.random.default_rng(seed).choice(strides),
        }.items():
            self.rules[name] = value
        self.schedule(rate, radius)

    @property
    def kept(self) -> Array:
        """The rows of the cell table that are state."""
        return self._cells[: UNTRAINED + 1]

    @kept.setter
    def kept(self, rows: Array) -> None:
        self._cells[: UNTRAINED + 1] = rows

    def check(self) -> None:
        require(self.rules.shape == (1,), "the map's rules have the wrong size")
        rules, lattice = self.rules[0], self.lattice
        shape = rules["rows"], rules["cols"], rules["wrap"]
        require(shape == (lattice.rows, lattice.cols, lattice.wrap), "the map has another lattice")
        require_range(rules["neighbourhood"], 0, len(NEIGHBOURHOODS), "the map's neighbourhood")
        require_range([rules["seeds"], rules["stride"]], 0, lattice.cells + 1, "the map's start")
        require(0 <= rules["origin"] <= rules["steps"] < 1 << 62, "the map's age is out of range")
        foreign = [name for _, name, _ in self._foreign]
        for name in ("rate", "radius"):
            require_range(rules[name], 0, math.inf, f"the map's {name}")
            require((rules[name][0] == GIVEN) == (name in foreign), f"the map has another {name}")
        finite = np.isfinite(self.stored).all() and np.isfinite(self.kept).all()
        require(finite and self._cells[SCALE].min() > 0, "the map's weights are out of range")

    @property
    def steps(self) -> int:
        return int(self.rules["steps"][0])

    @property
    def seeds_left(self) -> int:
        """How many more samples will be copied into cells before learning starts."""
        return max(int(self.rules["seeds"][0]) - self.steps, 0)

    def schedule(self, rate: Scheduler, radius: Scheduler) -> None:
        """Follow these schedules, from their start."""
        self.rules["origin"] = self.steps
        self._foreign = []
        for row, name, scheduler in (
            (kernel.RATE, "rate", rate),
            (kernel.RADIUS, "radius", radius),
        ):
            if isinstance(scheduler, Decay):
                self.rules[name] = scheduler.plan
            else:
                self.rules[name] = GIVEN
                self._foreign.append((row, name, scheduler))

    def widen(self, features: int) -> None:
        """Make room for this many features. New ones weigh nothing."""
        if features * self.lattice.cells > MAX_WEIGHTS:
            raise ValueError(
                f"{features:,} features on {self.lattice.cells:,} cells "
                f"are over the limit of {MAX_WEIGHTS:,} weights"
            )
        self.stored = grown(self.stored, features)

    def weights(self, features: int, first: int = 0) -> Array:
        """A copy of the true weights, as (cells, features)."""
        return np.asarray((self.stored[first:features] * self._cells[SCALE]).T)

    def set_weights(self, weights: Array) -> None:
        """Replace the weights, given as (cells, features)."""
        self.stored[:] = 0.0
        self.stored[: weights.shape[1]] = weights.T
        self._cells[SCALE] = 1.0
        self._cells[NORM] = np.square(self.stored).sum(axis=0)
        self._rescale()

    def start_features(self, features: Array, draws: Array) -> None:
        """Give unused features their random start, faded as if it had been there all along."""
        weights = draws * self._cells[UNTRAINED]
        self.stored[features] = weights / self._cells[SCALE]
        self._cells[NORM] += np.square(weights).sum(axis=0)
        self._rescale()

    def _rescale(self) -> None:
        if self.rules["unit"][0]:
            alive = self._cells[NORM] > 0
            self._cells[SCALE, alive] /= np.sqrt(self._cells[NORM, alive])
            self._cells[NORM, alive] = 1.0

    def learn(self, rows: Rows, importance: Array | None = None) -> Array:
        """Learn each row in turn, and return where it fell just before."""
        matches = np.empty(rows.size, MATCH)
        plain = importance is None and not self._foreign
        given = _NOTHING_GIVEN if plain else self._given(len(matches), importance)
        sheet = self.stored, self._cells, self.rules, self._offsets, self._influence
        kernel.learn(sheet, rows[:], given, matches)
        return matches

    def _given(self, samples: int, importance: Array | None) -> Array:
        given = np.ones((3, samples))
        if importance is not None:
            given[kernel.IMPORTANCE] = importance
        first = self.steps - int(self.rules["origin"][0])
        for row, name, scheduler in self._foreign:
            given[row] = [scheduler.get(t) for t in range(first, first + samples)]
            valid = (given[row] >= 0) & (given[row] <= LARGEST_VALUE[name])
            if not valid.all():
                raise ValueError(f"the {name} scheduler gave {given[row][~valid][0]}: out of range")
        return given

    def match(self, rows: Rows, *, ranked: bool = False) -> Array:
        """Where each row falls, with its runner-up if `ranked`. Nothing is learned."""
        matches = np.empty(rows.size, MATCH)
        # Scratch space of its own lets threads predict at the same time.
        kernel.match(self.stored, self._cells.copy(), rows[:], ranked, matches)
        return matches

    def torn(self, matches: Array) -> Array:
        """For each match that has a runner-up, whether it lies away from the winner."""
        ranked = np.flatnonzero(matches["runner_up"] >= 0)
        return ~self.lattice.touch(matches["cell"][ranked], matches["runner_up"][ranked])

    def u_matrix(self) -> Array:
        """Each cell's mean distance to the cells that share an edge with it."""
        cell, other = self.lattice.borders
        squared = np.zeros(len(cell))
        for stored in self.stored:
            weights = stored * self._cells[SCALE]
            squared += np.square(weights[cell] - weights[other])
        total = np.bincount(cell, np.sqrt(squared), self.lattice.cells)
        return np.asarray(total / np.maximum(np.bincount(cell, None, self.lattice.cells), 1))
