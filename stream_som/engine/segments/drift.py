"""Watches how well the map fits, and tells when it has become worse."""

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.state import Stateful

_BLOCK = 15
_WINDOW_BLOCKS = 400
_MIN_RISE = 1.08
# Longer histories lie further from any cell, and a young deployment's histories are still
# growing. So an error is compared only with those of histories about as long.
_BAND_OF_DEPTH = np.searchsorted([1, 2, 3, 5, 8, 13], np.arange(256), side="right")
_BANDS = _BAND_OF_DEPTH.max() + 1


class DriftWatch(Stateful):
    saved = ("window",)

    def __init__(self) -> None:
        self.window = np.zeros((0, 2, _BANDS))  # for each block of views: errors, and counts

    def reset(self) -> None:
        self.window = self.window[:0]

    def rise(self, distances: Array, depths: Array) -> float | None:
        """Take in one revision's views. If the error has risen, return by what factor."""
        count = min(max(len(distances) // _BLOCK, 1), _WINDOW_BLOCKS // 8)
        bins = np.arange(len(distances)) * count // len(distances) * _BANDS + _BAND_OF_DEPTH[depths]
        sums = [np.bincount(bins, w, count * _BANDS).reshape(count, -1) for w in (distances, None)]
        past, self.window = self.window, np.concatenate([self.window, np.stack(sums, axis=1)])
        errors, counts = past.sum(axis=0)
        known = counts >= _BLOCK
        usual = np.where(known, errors, 0.0) / np.maximum(counts, 1)
        expected = np.einsum("wb,b->w", self.window[:, 1], usual)
        ratios = (np.einsum("wb,b->w", self.window[:, 0], known) + 1) / (expected + 1)
        self.window = self.window[-_WINDOW_BLOCKS:]
        rise = float(ratios[-count:].mean())
        # ADWIN fires on a fall too, and on a change too small to matter.
        if rise < _MIN_RISE or not _adwin_fires(ratios, count):
            return None
        self.reset()
        return rise


def _adwin_fires(ratios: Array, last: int) -> bool:
    """A fresh detector reads the window, so that a snapshot needs none of its insides."""
    from river.drift import ADWIN  # its package takes half a second to load, and is seldom needed

    detector, fired = ADWIN(clock=1), []
    for ratio in ratios:
        detector.update(100 * ratio)  # in percent, where its bound rests on the variance
        fired.append(detector.drift_detected)
    return any(fired[-last:])
