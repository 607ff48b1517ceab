"""A visitor's profile: their latest views, counted by section, with older ones fading."""

import functools
import math

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.jit import inlined, kernel
from stream_som._native.scan import prefetch
from stream_som._native.state import Stateful
from stream_som.engine.visitors.table import HISTORY
from stream_som.som.samples import Rows

FADES = np.array([0.6, 0.7, 0.8, 0.9])
"""On some sites the last page says most, and on others the habit does. The stream picks."""

_POWERS = FADES[:, None] ** np.arange(HISTORY)
_TRIAL_EVERY = 4
_SELF_PAIRING = 0.05


class Interests(Stateful):
    """Builds profiles, and learns which sections share their readers."""

    saved = ("fade", "fits", "pairs")

    def __init__(self, sections: int, fade: float | None) -> None:
        self._fixed = fade
        self.fade = float(FADES[2])
        self.fits = np.zeros(len(FADES))  # how well each fade has predicted the next section
        self.pairs = np.zeros((sections, sections))  # [viewed, in the same visitor's past]

    def record(
        self, histories: Array, views: Array, sections: Array, weights: Array, *, learn: bool
    ) -> tuple[Rows, Array]:
        """Add each view to its visitor's history. Returns the profile and its depth after each."""
        rows, depths = _room(len(views)), np.empty(len(views), np.uint8)
        pairs = self.pairs if learn else self.pairs[:0]
        scratch = np.zeros(len(weights))
        # fmt: off
        _record(histories, views, sections, weights, self._powers, pairs, self.fits, scratch,
                *rows, depths)
        # fmt: on
        return rows, depths

    def profiles(self, histories: Array, weights: Array) -> Rows:
        rows = _room(len(histories))
        _profiles(histories, weights, self._powers, np.zeros(len(weights)), *rows)
        return rows

    def revise(self, fade: float) -> None:
        current, best = int(np.argmin(np.abs(FADES - self.fade))), int(np.argmax(self.fits))
        if self.fits[best] > self.fits[current] + 5.0:  # clear evidence, in nats
            self.fade = float(FADES[best])
        self.fits *= fade
        self.pairs *= fade

    @property
    def _powers(self) -> Array:
        return _powers_of(self._fixed or self.fade)


@functools.cache
def _powers_of(fade: float) -> Array:
    return np.cumprod([1.0] + [fade] * (HISTORY - 1))


def _room(samples: int) -> Rows:
    size = samples * HISTORY
    return Rows(np.zeros(samples + 1, np.int64), np.empty(size, np.uint32), np.empty(size))


@inlined
def _profile(
    history: Array,
    weights: Array,
    powers: Array,
    sums: Array,
    features: Array,
    values: Array,
    at: int,
) -> int:
    """Write one profile at `at`, and return where it ends."""
    first = at
    for lag in range(HISTORY):
        if history[lag] == 0 or powers[lag] < 1e-3:
            break
        section = np.uint32(history[lag] - 1)
        features[at] = section
        at += sums[section] == 0.0
        sums[section] += powers[lag]
    for k in range(first, at):
        values[k] = sums[features[k]] * weights[features[k]]
        sums[features[k]] = 0.0
    return at


@inlined
def _try_fades(history: Array, depth: int, section: int, importance: float, fits: Array) -> None:
    for k in range(len(FADES)):
        hit = total = 0.0
        for lag in range(depth):
            hit += _POWERS[k, lag] * (history[lag] == section + 1)
            total += _POWERS[k, lag]
        fits[k] += importance * math.log(hit / total + 0.02)


@kernel
def _record(
    histories: Array,
    views: Array,
    sections: Array,
    weights: Array,
    powers: Array,
    pairs: Array,
    fits: Array,
    sums: Array,
    starts: Array,
    features: Array,
    values: Array,
    depths: Array,
) -> None:
    for index in range(len(views)):
        view, section = views[index], sections[index]
        history = histories[view.visitor]
        prefetch(histories, views[min(index + 8, len(views) - 1)].visitor)
        depth = 0
        for lag in range(HISTORY):
            depth += history[lag] != 0
        if len(pairs):
            row, part = pairs[section], view.importance / depth
            for lag in range(depth):
                row[np.uint32(history[lag] - 1)] += part
            if depth == 0:  # keeps sections apart on a site where few visitors view two pages
                row[section] += _SELF_PAIRING
            elif depth > 1 and (view.key + view.views) % _TRIAL_EVERY == 0:
                _try_fades(history, depth, section, view.importance, fits)
        for lag in range(HISTORY - 1, 0, -1):
            history[lag] = history[lag - 1]
        history[0], depths[index] = section + 1, depth
        starts[index + 1] = _profile(
            history, weights, powers, sums, features, values, starts[index]
        )


@kernel
def _profiles(
    histories: Array,
    weights: Array,
    powers: Array,
    sums: Array,
    starts: Array,
    features: Array,
    values: Array,
) -> None:
    for k in range(len(histories)):
        starts[k + 1] = _profile(histories[k], weights, powers, sums, features, values, starts[k])
