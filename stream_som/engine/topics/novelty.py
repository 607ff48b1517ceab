"""Notices a new audience: visitors who read almost nothing but what is new to the site.

Topics that are all taken leave no room for one, so the topics must then be fitted again. A news
site always has such visitors, and only a jump in their share counts.
"""

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.state import Stateful
from stream_som.engine import tuning
from stream_som.engine.topics.nodes import Nodes

_PAGES, _NEW_PAGES = 4, 3  # of a visitor's last pages, so many must be new


def are_new(nodes: Nodes, which: Array, age: int) -> Array:
    """Whether some nodes are new to the site, in a model of this age."""
    since = (age - nodes.records["born"][which].astype(np.int64)) % (1 << 32)
    return np.asarray((since < min(tuning.NEW_VIEWS, age // 2)) & (which > 0))


class Novelty(Stateful):
    saved = ("counts", "usual")

    def __init__(self) -> None:
        # Sampled views of late: those among new pages, among new folders or words, and all.
        self.counts = np.zeros(3)
        self.usual = np.zeros(2)  # the first two as shares, over a long time

    def has_jumped(self, steps: Array, nodes: Nodes, age: int, views: int) -> bool:
        """Take in the sample of the latest `views`, and tell whether the share has jumped."""
        pages = nodes.alive(steps[:, :_PAGES])
        parts = nodes.parts(pages[pages.all(axis=1)].ravel())
        is_new = are_new(nodes, parts, age)
        # A word of one rare page is as new as the page, and no more of a sign.
        shared = nodes.records["lessons"][parts[:, 1:]] >= tuning.YOUNG_VIEWS
        signs = np.stack([is_new[:, 0], (is_new[:, 1:] & shared).any(axis=1)])
        among = (signs.reshape(2, -1, _PAGES).sum(axis=2) >= _NEW_PAGES).sum(axis=1)
        self.counts *= max(1 - 2 * views / tuning.NEW_VIEWS, 0.0)
        self.counts += [*among, len(parts) / _PAGES]
        shares = self.counts[:2] / (self.counts[2] + 100)  # a few views prove nothing
        jumped = shares > tuning.NEW_JUMP * self.usual + tuning.NEW_SHARE
        self.usual += (shares - self.usual) * min(views / min(age, tuning.USUAL_VIEWS), 1.0)
        self.usual[:] = np.where(jumped, shares, self.usual)
        return bool(jumped.any())
