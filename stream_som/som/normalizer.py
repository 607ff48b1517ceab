"""Online normalization of sparse rows, in which an absent feature is zero."""

import math

import numpy as np

from stream_som._native.arrays import Array, grown
from stream_som._native.jit import inlined, kernel
from stream_som._native.state import Stateful, require, require_range
from stream_som.som.samples import Fields, Rows

KINDS = ("rarity", "unit", "minmax")
_RARITY, _UNIT, _MINMAX = range(3)

# Columns of the statistics: in how many samples a feature is not zero, and its range in those.
PRESENT, LOW, HIGH = range(3)

_MEMORY = 100_000.0  # at this many samples, rarity counts are halved, so they follow change
_COMMON_PENALTY = 4.0  # a feature that every sample has counts a fifth as much as a rare one


class Normalizer(Stateful):
    """Scales rows in one of the `KINDS`, by what it has learned of each feature."""

    saved = ("statistics", "samples")
    resizable = ("statistics",)

    def __init__(self, kind: str, features: int = 0) -> None:
        self._kind = KINDS.index(kind)
        self.statistics = np.zeros((features, 3))
        self.samples = np.zeros(1)  # the summed importance of those learned

    def check(self) -> None:
        require(self.samples.shape == (1,), "the normalizer's samples have the wrong size")
        require_range(self.samples, 0, math.inf, "the normalizer's count of samples")
        require(np.isfinite(self.statistics), "the normalizer's statistics are out of range")

    def widen(self, features: int) -> None:
        self.statistics = grown(self.statistics, features)

    def __call__(self, rows: Rows, *, learn: bool, importance: Array | None = None) -> Rows:
        """Each row normalized, after learning from it and from none that follow."""
        weights = np.ones(rows.size) if importance is None else importance
        out = np.empty(rows.starts[-1])
        _normalize(self._kind, (self.statistics, self.samples), rows[:], weights, learn, out)
        return Rows(rows.starts, rows.features, out)


@inlined
def _learn(kind: int, statistics: Array, features: Array, values: Array, weight: float) -> None:
    for k in range(len(values)):
        known, value = statistics[features[k]], values[k]
        if value != 0.0 and kind == _MINMAX:
            known[LOW] = min(known[LOW], value) if known[PRESENT] else value
            known[HIGH] = max(known[HIGH], value) if known[PRESENT] else value
        known[PRESENT] += weight * (value != 0.0)


@kernel
def _normalize(
    kind: int, memory: Fields, batch: Fields, importance: Array, learn: bool, scaled: Array
) -> None:
    """Write each row's scaled values in `scaled`, at the places that they have in `batch`."""
    (statistics, samples), rows = memory, Rows(*batch)
    for sample in range(len(rows.starts) - 1):
        first, last = rows.starts[sample], rows.starts[sample + 1]
        features, values = rows.features[first:last], rows.values[first:last]
        out = scaled[first:last]
        if learn:
            _learn(kind, statistics, features, values, importance[sample])
            samples[0] += importance[sample]
            if kind == _RARITY and samples[0] >= _MEMORY:
                samples[0] /= 2
                for known in statistics:
                    known[PRESENT] = known[PRESENT] / 2 if known[PRESENT] > 1e-9 else 0.0
        length = 0.0
        for k in range(len(values)):
            known, value = statistics[features[k]], values[k]
            if kind == _MINMAX:
                low, high = known[LOW], known[HIGH]
                if known[PRESENT] < samples[0]:
                    low, high = min(low, 0.0), max(high, 0.0)
                value = min(max((value - low) / (high - low), 0.0), 1.0) if high > low else 0.0
            elif kind == _RARITY:
                share = (known[PRESENT] + 1.0) / (samples[0] + 1.0)
                value = math.copysign(
                    math.sqrt(abs(value) / (1.0 + _COMMON_PENALTY * share)), value
                )
            out[k] = value
            length += value * value
        if kind != _MINMAX and length > 0.0:
            scale = 1.0 / math.sqrt(length)
            for k in range(len(out)):
                out[k] *= scale
