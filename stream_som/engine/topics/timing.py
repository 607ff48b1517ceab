"""Tells sections with different readers from sections that were read at different times.

Last week's stories and today's share few visitors, even when one audience reads both.
"""

from typing import NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.state import Stateful


class Present(NamedTuple):
    views: Array  # by section, between the last two revisions
    weights: Array  # turn counts of pairs into what they would be, had traffic always been so


class Timing(Stateful):
    saved = ("views", "chances")

    def __init__(self, sections: int) -> None:
        self.views = np.zeros(sections)  # since the last revision
        self.chances = np.zeros((sections, sections))  # the pairs to expect of a single audience

    def revise(self, fade: float) -> Array:
        """End a period, and return its views."""
        views, self.views = self.views, np.zeros_like(self.views)
        used = np.flatnonzero(views).max(initial=0) + 1
        self.chances[:used, :used] += _by_chance(views[:used])
        self.chances *= fade
        return views

    def present(self, views: Array) -> Present:
        now = _by_chance(views)
        return Present(views, now / (now.sum() + 1e-9) * self.chances.sum() / (self.chances + 1e-9))


def _by_chance(views: Array) -> Array:
    return np.asarray(np.outer(views, views) / (views.sum() + 1e-9))
