"""The map of profiles, whose cells belong to segments.

A vector has a feature for each section, and one more for each segment, which holds the length of
that segment's sections. So visitors who read different pages of one theme still lie close.
"""

import math

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.jit import kernel
from stream_som._native.state import Stateful
from stream_som.engine.segments.registry import SLOTS
from stream_som.engine.topics.sections import Remap
from stream_som.settings.model import Map
from stream_som.som.grid import Grid
from stream_som.som.lattice import Lattice
from stream_som.som.samples import Rows
from stream_som.som.schedules import Exponential, decayed

_ORDERING_SAMPLES_PER_CELL = 200
_BOOST_SAMPLES_PER_CELL = 40
_HARDLY = 0.5  # of the weight of the visitor's main theme
_THEME_PART = 0.5  # of a vector's squared length


class AudienceMap(Stateful):
    saved = ("grid", "slot_of_cell", "home_of_slot")

    def __init__(self, settings: Map, sections: int) -> None:
        self._settings, self._sections = settings, sections
        self.lattice = Lattice(
            settings.rows, settings.cols, settings.lattice == "hexagonal", settings.wrap
        )
        self._ordering = _ORDERING_SAMPLES_PER_CELL * self.lattice.cells
        rate, radius = self._falling(0.5, self.lattice.ordering_radius, self._ordering)
        self.grid = Grid(self.lattice, rate=rate, radius=radius, seed=settings.seed)
        self.grid.widen(sections + SLOTS)
        self.slot_of_cell = np.zeros(self.lattice.cells, np.int64)
        self.home_of_slot = np.full(SLOTS, -1)  # each segment's most typical cell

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

    def vectors(self, profiles: Rows, slot_of_section: Array) -> Rows:
        size = 2 * profiles.starts[-1]
        rows = Rows(np.zeros_like(profiles.starts), np.empty(size, np.uint32), np.empty(size))
        _add_themes(*profiles, slot_of_section, np.zeros(SLOTS), *rows)
        return rows

    def place(self, vectors: Rows, importance: Array | None = None) -> Array:
        """Where each vector falls. With an `importance` for each, the map learns them too."""
        grid = self.grid
        matches = grid.match(vectors) if importance is None else grid.learn(vectors, importance)
        _send_home(*vectors, self._sections, self.slot_of_cell, self.home_of_slot, matches)
        return matches

    def order(self, vectors: Rows, importance: Array) -> None:
        """The ordering phase: the warm-up's vectors, drawn again and again in random order."""
        random = np.random.default_rng(self._settings.seed)
        draws = random.choice(vectors.size, self._ordering, p=importance / importance.sum())
        for part in np.array_split(draws, len(draws) // 10_000 + 1):
            self.grid.learn(vectors.take(part))

    def boost(self) -> None:
        """Loosen the map for a while, so that it can follow a change."""
        samples = _BOOST_SAMPLES_PER_CELL * self.lattice.cells
        self.grid.schedule(*self._falling(5 * self._settings.rate_floor, 1.0, samples))

    def rest(self) -> None:
        """Go to the floors now."""
        self.grid.schedule(*self._falling(0.0, 0.0, 1))

    def section_weights(self) -> Array:
        """As (sections, cells)."""
        return self.grid.weights(self._sections).T

    def remap(self, remap: Remap | None, old_slots: Array, new_slots: Array) -> None:
        """Carry the weights over a change of sections or of their segments."""
        weights = self.grid.weights(self._sections + SLOTS).T
        sections, themes = np.abs(weights[: self._sections]) + 1e-9, weights[self._sections :]
        # A theme's squared weight in a cell is shared among its sections, and follows them.
        parts = sections / _sum_by(old_slots, sections)[old_slots] * np.square(themes[old_slots])
        if remap:
            parts = remap.applied(parts)
            weights[: self._sections] = np.sqrt(remap.applied(np.square(sections)))
        weights[self._sections :] = np.sqrt(_sum_by(new_slots, parts))
        self.grid.set_weights(weights.T)

    def relabel(self, live: Array) -> None:
        """Give each cell to the segment that weighs most in it. A near tie changes nothing."""
        themes = self.grid.weights(self._sections + SLOTS, self._sections).T
        themes[self.slot_of_cell, np.arange(self.lattice.cells)] *= 1.05
        self.slot_of_cell = live[themes[live].argmax(axis=0)]
        self.home_of_slot[:] = -1
        own = self.slot_of_cell == live[:, None]
        housed, homes = own.any(axis=1), np.where(own, themes[live], -np.inf).argmax(axis=1)
        self.home_of_slot[live[housed]] = homes[housed]
        for slot in live[~housed]:  # it takes the most doubtful of the cells that are no home
            doubt = themes[slot] - themes[live].max(axis=0)
            doubt[self.home_of_slot[self.home_of_slot >= 0]] = -np.inf
            if np.isfinite(doubt[home := doubt.argmax()]):
                self.home_of_slot[slot], self.slot_of_cell[home] = home, slot


def _sum_by(slots: Array, rows: Array) -> Array:
    sums = np.zeros((SLOTS, rows.shape[1]))
    np.add.at(sums, slots, rows)
    return sums


@kernel
def _send_home(
    starts: Array,
    features: Array,
    values: Array,
    sections: int,
    slot_of_cell: Array,
    home_of_slot: Array,
    matches: Array,
) -> None:
    """Keep visitors out of a segment that they hardly read.

    The nearest cell can be in one when the map has no place for their interest yet.
    """
    for sample in range(len(matches)):
        slot, read, most, favourite = slot_of_cell[matches[sample].cell], 0.0, 0.0, 0
        for k in range(starts[sample + 1] - 1, starts[sample] - 1, -1):
            if features[k] < sections:
                break
            read = values[k] if features[k] == sections + slot else read
            if values[k] >= most:
                most, favourite = values[k], features[k] - sections
        if read < _HARDLY * most and home_of_slot[favourite] >= 0:
            matches[sample].cell, matches[sample].runner_up = home_of_slot[favourite], -1


@kernel
def _add_themes(
    starts: Array,
    sections: Array,
    values: Array,
    slot_of_section: Array,
    sums: Array,
    out_starts: Array,
    out_features: Array,
    out_values: Array,
) -> None:
    at = 0
    for sample in range(len(starts) - 1):
        for k in range(starts[sample], starts[sample + 1]):
            out_features[at], out_values[at] = sections[k], values[k] * math.sqrt(1 - _THEME_PART)
            sums[slot_of_section[sections[k]]] += values[k] * values[k]
            at += 1
        for k in range(starts[sample], starts[sample + 1]):
            slot = slot_of_section[sections[k]]
            out_features[at] = len(slot_of_section) + slot
            out_values[at] = math.sqrt(sums[slot] * _THEME_PART)
            at += sums[slot] > 0.0
            sums[slot] = 0.0
        out_starts[sample + 1] = at
