"""Cuts the map into patches, and tells which segment each patch is.

A cell stands for the pages that lead to it. Three groupings of the cells compete at each revision:
the one in force, that one with its best split, and a fresh one by Ward's method. The one with the
least squared error wins, after a price for each id that it would retire.

Group 0 is `general`. Its centre is drawn to the site's mean, so it never becomes an audience.
"""

from typing import NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som.engine import tuning
from stream_som.engine.ward import merge_costs, squared_distances, ward

GENERAL = 0
"""The group, slot and id of the visitors who have shown no interest yet."""

NEW = -1
"""In place of a slot, for a group that is none of the segments in force."""

_SETTLING_ROUNDS = 4
_WARD_CELLS = 400  # the busiest. Any others join the nearest group.


class Cells(NamedTuple):
    points: Array  # the mean vector of the pages that lead to each cell
    futures: Array  # the topics that are read after those pages, as shares
    weights: Array  # their share of the views


class InForce(NamedTuple):
    """The live segments, `general` first."""

    groups: Array  # for each cell, its segment's place in this order
    origins: Array  # the vector that each segment was founded on
    pinned: Array


class Rules(NamedTuple):
    most: int
    min_share: float
    apart: float  # how far two groups' futures must lie apart, against the variance of all


class Grouping(NamedTuple):
    groups: Array  # of each cell
    centres: Array
    continues: Array  # for each group, its place among the segments in force, or `NEW`


def likeness(first: Array, second: Array, mean: Array) -> Array:
    """For each two vectors, how alike they depart from the mean: a cosine."""
    first, second = (rows - mean for rows in (first, second))
    lengths = [np.sqrt(np.einsum("gk,gk->g", rows, rows)) + 1e-9 for rows in (first, second)]
    return np.asarray(np.einsum("gk,hk->gh", first, second) / np.outer(*lengths))


class Grouper:
    def __init__(self, cells: Cells, rules: Rules) -> None:
        self._cells, self._rules = cells, rules
        points, futures, weights = cells
        self.mean = np.einsum("c,ck->k", weights, points)
        self._mean_future = np.einsum("c,ck->k", weights, futures)
        spread = squared_distances(np.sqrt(futures), np.sqrt(self._mean_future)[None])[:, 0]
        self._spread = tuning.FLOOR * float((weights * spread).sum()) + 1e-4

    def regroup(self, in_force: InForce) -> Grouping:
        # A segment in force is held to half the standard, or one near the line would come and go.
        kept = self._tidy(in_force.groups, len(in_force.origins), tuning.LENIENCY, in_force.pinned)
        best, least = self._judged(kept, in_force)
        least *= 1 - tuning.CHANGE_PRICE
        for groups in (self._split(kept), self._fresh()):
            grouping, cost = self._judged(self._tidy(groups, groups.max() + 1, 1.0), in_force)
            if cost < least:
                best, least = grouping, cost
        return best

    def _means(self, groups: Array, count: int, rows: Array, mean: Array) -> tuple[Array, Array]:
        """Each group's mean of some rows, and its weight."""
        inside = (groups == np.arange(count)[:, None]) * self._cells.weights
        sums, weights = np.einsum("gc,ck->gk", inside, rows), inside.sum(axis=1)
        pulls = np.where(np.arange(count) == GENERAL, tuning.GENERAL_PULL, 1e-12)
        return (sums + np.outer(pulls, mean)) / (weights + pulls)[:, None], weights

    def centres(self, groups: Array, count: int) -> Array:
        return self._means(groups, count, self._cells.points, self.mean)[0]

    def _settled(self, groups: Array, count: int) -> Array:
        """Move cells to the nearest centre (Lloyd's method). Each group keeps at least one cell."""
        for _ in range(_SETTLING_ROUNDS):
            distances = squared_distances(self._cells.points, self.centres(groups, count))
            before, groups = groups, distances.argmin(axis=1)
            for empty in np.flatnonzero(np.bincount(groups, minlength=count) == 0):
                spare = np.bincount(groups)[groups] > 1
                groups[np.where(spare, distances[:, empty], np.inf).argmin()] = empty
            if np.array_equal(before, groups):
                break
        return groups

    def _tidy(
        self, groups: Array, count: int, strictness: float, pinned: Array | None = None
    ) -> Array:
        """Settle, and join groups until each is large enough and has a future of its own."""
        points, futures, _ = self._cells
        pinned = np.zeros(count, bool) if pinned is None else pinned
        groups = self._settled(groups, count)
        while count > 1:
            centres, weights = self._means(groups, count, points, self.mean)
            ahead = np.sqrt(self._means(groups, count, futures, self._mean_future)[0])
            small = weights < strictness * self._rules.min_share
            departures = squared_distances(ahead, np.sqrt(self._mean_future)[None]) + self._spread
            apart = squared_distances(ahead, ahead) / (departures + departures.T)
            must_go = small[:, None] | (apart < strictness * self._rules.apart)
            may_go = ~pinned & (np.arange(count) != GENERAL)
            allowed = (must_go | (count > self._rules.most)) & may_go[:, None]
            costs = np.where(allowed, merge_costs(centres, weights + 1e-9), np.inf)
            if np.isinf(costs.min()):
                break
            gone, kept = divmod(int(costs.argmin()), count)
            groups = np.where(groups == gone, kept, groups)
            groups, count, pinned = groups - (groups > gone), count - 1, np.delete(pinned, gone)
            groups = self._settled(groups, count)
        return groups

    def _busiest(self, inside: Array) -> Array:
        weights = self._cells.weights * inside
        return np.argsort(-weights, kind="stable")[: min(np.count_nonzero(weights), _WARD_CELLS)]

    def _fresh(self) -> Array:
        points, _, weights = self._cells
        busiest = self._busiest(np.ones(len(points), bool))
        # The mean is one more point, and its group is `general`.
        joined = np.concatenate([self.mean[None], points[busiest]])
        labels = ward(joined, np.append(tuning.GENERAL_PULL, weights[busiest]), self._rules.most)
        return np.asarray(labels[squared_distances(points, joined).argmin(axis=1)])

    def _split(self, groups: Array) -> Array:
        """One more group: the cells nearer to the cell that, as a centre, would gain the most."""
        points, _, weights = self._cells
        centres, busiest = self.centres(groups, groups.max() + 1), self._busiest(groups >= 0)
        errors = np.square(points - centres[groups]).sum(axis=1)
        gains = np.maximum(errors - squared_distances(points[busiest], points), 0.0)
        leaving = gains[np.einsum("bc,c->b", gains, weights).argmax()] > 0
        return np.where(leaving, len(centres), groups) if len(centres) < len(points) else groups

    def _judged(self, groups: Array, in_force: InForce) -> tuple[Grouping, float]:
        """The grouping with its segments matched, and its error with the prices added."""
        points, _, weights = self._cells
        count, live = groups.max() + 1, len(in_force.origins)
        centres = self.centres(groups, count)
        shared = np.bincount(groups * live + in_force.groups, weights, count * live)
        shared = shared.reshape(count, live)
        overlap = shared / (shared.sum(axis=0) + shared.sum(axis=1)[:, None] - shared + 1e-12)
        alike = likeness(centres, in_force.origins, self.mean)
        stays = in_force.pinned & (overlap > 0.5)
        scores = np.where((alike >= tuning.SAME_MEANING) | stays, 1 + alike + overlap, 0.0)
        scores[GENERAL], scores[:, GENERAL] = 0.0, 0.0
        continues = np.where(np.arange(count) == GENERAL, GENERAL, NEW)
        while scores.max() > 0:
            group, segment = divmod(int(scores.argmax()), live)
            continues[group], scores[group], scores[:, segment] = segment, 0.0, 0.0
        retired = np.bincount(continues[continues != NEW], minlength=live) == 0
        error = float((weights * np.square(points - centres[groups]).sum(axis=1)).sum())
        price = np.where(in_force.pinned, np.inf, tuning.RETIREMENT_PRICE)[retired].sum()
        return Grouping(groups, centres, continues), (error + 1e-9) * (1 + price)
