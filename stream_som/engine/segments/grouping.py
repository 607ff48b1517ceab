"""Cuts the map into patches, and tells which segment each patch is.

A cell stands for the pages that lead to it. Several groupings of the cells compete:
the one in force, one drawn back to the segments' origins, a fresh one by Ward's method, and the
best of those with a group split off. The least squared error wins, after a price for each id that
would be retired or issued.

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
    awake: Array  # whether it has had its share of the views within the last week


class Rules(NamedTuple):
    most: int
    sure_of: int  # a young model's further segments must each gain much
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


def nearest_groups(points: Array, centres: Array) -> Array:
    """Each point's nearest centre, except that each centre gets at least one point."""
    distances = squared_distances(points, centres)
    groups = distances.argmin(axis=1)
    for empty in np.flatnonzero(np.bincount(groups, minlength=len(centres)) == 0):
        spare = np.bincount(groups)[groups] > 1
        groups[np.where(spare, distances[:, empty], np.inf).argmin()] = empty
    return np.asarray(groups)


def _is_bland(sums: Array, weights: Array) -> bool:
    """Whether group 0 lies among the others, and not off by itself as an audience does."""
    others, share = sums[1:].sum(axis=0), weights[1:].sum() + 1e-12
    spread = (np.square(sums[1:]).sum(axis=1) / (weights[1:] + 1e-12)).sum() / share
    spread -= np.square(others / share).sum()
    return bool(
        np.square(sums[0] / (weights[0] + 1e-12) - others / share).sum() < tuning.BLAND * spread
    )


class Grouper:
    def __init__(self, cells: Cells, rules: Rules) -> None:
        self._cells, self._rules = cells, rules
        points, futures, weights = cells
        self.mean = np.einsum("c,ck->k", weights, points)
        self._variance = float((weights * np.square(points - self.mean).sum(axis=1)).sum()) + 1e-4
        self._mean_future = np.einsum("c,ck->k", weights, futures)
        spread = squared_distances(np.sqrt(futures), np.sqrt(self._mean_future)[None])[:, 0]
        self._spread = tuning.APART_FLOOR * float((weights * spread).sum()) + tuning.APART_NOISE

    def regroup(self, in_force: InForce) -> Grouping:
        live, pinned = len(in_force.origins), in_force.pinned
        origins = np.concatenate([self.centres(in_force.groups, 1), in_force.origins[1:]])
        # Segments in force are held to a lower standard, or one near the line would come and go.
        candidates = [
            self._tidy(in_force.groups, live, ~in_force.awake, pinned),
            self._tidy(self._fresh(min(max(self._rules.sure_of, live), self._rules.most)), 0, True),
        ]
        judged = [self._judged(groups, in_force) for groups in candidates]
        if NEW in judged[0][0].continues:
            judged.append(self._judged(nearest_groups(self._cells.points, origins), in_force))
        best, least = self._grown(*min(judged, key=lambda pair: pair[1]), in_force)
        # A segment that few read just now costs only its cells, so it need not be retired.
        shares = np.bincount(in_force.groups, self._cells.weights, live)
        resting = in_force.awake & (shares < self._rules.min_share)
        resting[best.continues[best.continues != NEW]] = False
        if resting.any() and len(best.centres) + resting.sum() <= self._rules.most:
            kept = np.where(
                resting[in_force.groups], len(best.centres) + in_force.groups, best.groups
            )
            spare = np.where(np.bincount(kept)[kept] > 1, self._cells.weights, np.inf)
            kept[spare.argmin()] = GENERAL  # which may have lost its only cell
            grouping, cost = self._judged(np.unique(kept, return_inverse=True)[1], in_force)
            return grouping if cost < least else best
        return best

    def _grown(self, best: Grouping, least: float, in_force: InForce) -> tuple[Grouping, float]:
        """Split off one group after another, while that pays."""
        while True:
            grouping, cost = self._judged(self._with_split(best), in_force)
            if cost >= least:
                return best, least
            best, least = grouping, cost

    def _means(self, groups: Array, count: int, rows: Array, mean: Array) -> tuple[Array, Array]:
        """Each group's mean of some rows, and its weight."""
        inside = (groups == np.arange(count)[:, None]) * self._cells.weights
        sums, weights = np.einsum("gc,ck->gk", inside, rows), inside.sum(axis=1)
        pulls = np.full(count, 1e-12)
        pulls[GENERAL] = tuning.GENERAL_PULL if _is_bland(sums, weights) else 1e3
        return (sums + np.outer(pulls, mean)) / (weights + pulls)[:, None], weights

    def centres(self, groups: Array, count: int) -> Array:
        return self._means(groups, count, self._cells.points, self.mean)[0]

    def _settled(self, groups: Array, count: int) -> Array:
        """Move cells to the nearest centre, again and again (Lloyd's method)."""
        for _ in range(_SETTLING_ROUNDS):
            before, groups = groups, nearest_groups(self._cells.points, self.centres(groups, count))
            if np.array_equal(before, groups):
                break
        return groups

    def _tidy(
        self, groups: Array, count: int, is_strict: Array | bool, pinned: Array | None = None
    ) -> Array:
        """Settle, and join groups until each is large enough and has a future of its own."""
        points, futures, _ = self._cells
        count = max(count, groups.max() + 1)
        pinned = np.zeros(count, bool) if pinned is None else pinned
        strict = np.full(count, is_strict)
        groups = self._settled(groups, count)
        while count > 1:
            centres, weights = self._means(groups, count, points, self.mean)
            ahead = np.sqrt(self._means(groups, count, futures, self._mean_future)[0])
            small = strict & (weights < self._rules.min_share)
            departures = squared_distances(ahead, np.sqrt(self._mean_future)[None]) + self._spread
            apart = squared_distances(ahead, ahead) / (departures + departures.T)
            must_go = small[:, None] | (
                apart < np.where(strict, 1.0, tuning.LENIENCY)[:, None] * self._rules.apart
            )
            may_go = ~pinned & (np.arange(count) != GENERAL)
            allowed = (must_go | (count > self._rules.most)) & may_go[:, None]
            costs = np.where(allowed, merge_costs(centres, weights + 1e-9), np.inf)
            if np.isinf(costs.min()):
                break
            gone, kept = divmod(int(costs.argmin()), count)
            groups = np.where(groups == gone, kept, groups)
            groups, count = groups - (groups > gone), count - 1
            pinned, strict = np.delete(pinned, gone), np.delete(strict, gone)
            groups = self._settled(groups, count)
        return groups

    def _busiest(self) -> Array:
        weights = self._cells.weights
        return np.argsort(-weights, kind="stable")[: min(np.count_nonzero(weights), _WARD_CELLS)]

    def _fresh(self, count: int) -> Array:
        points, _, weights = self._cells
        busiest = self._busiest()
        # The mean is one more point, and its group is `general`.
        joined = np.concatenate([self.mean[None], points[busiest]])
        labels = ward(joined, np.append(tuning.GENERAL_PULL, weights[busiest]), count)
        return np.asarray(labels[squared_distances(points, joined).argmin(axis=1)])

    def _with_split(self, grouping: Grouping) -> Array:
        """One more group: the cells nearer to the cell that, as a centre, would gain the most."""
        (points, _, weights), (groups, centres, continues) = self._cells, grouping
        errors = np.square(points - centres[groups]).sum(axis=1)
        gains = np.maximum(errors - squared_distances(points[self._busiest()], points), 0.0)
        leaving = gains[np.einsum("bc,c->b", gains, weights).argmax()] > 0
        if len(centres) == len(points):
            return groups
        is_strict = np.append(continues, NEW) == NEW
        return self._tidy(np.where(leaving, len(centres), groups), len(centres) + 1, is_strict)

    def _judged(self, groups: Array, in_force: InForce) -> tuple[Grouping, float]:
        """The grouping with its segments matched, and its error with the prices added."""
        points, _, weights = self._cells
        count, live = groups.max() + 1, len(in_force.origins)
        centres = self.centres(groups, count)
        shared = np.bincount(groups * live + in_force.groups, weights, count * live)
        shared = shared.reshape(count, live)
        overlap = shared / (shared.sum(axis=0) + shared.sum(axis=1)[:, None] - shared + 1e-12)
        alike = likeness(centres, in_force.origins, self.mean)
        stays = squared_distances(centres, in_force.origins) < tuning.SAME_MEANING * self._variance
        stays |= in_force.pinned & (alike == alike.max(axis=0))
        scores = np.where((alike >= tuning.SAME_MEANING) | stays, 2 + alike + 2 * overlap, 0.0)
        scores[GENERAL], scores[:, GENERAL] = 0.0, 0.0
        continues = np.where(np.arange(count) == GENERAL, GENERAL, NEW)
        while scores.max() > 0:
            group, segment = divmod(int(scores.argmax()), live)
            continues[group], scores[group], scores[:, segment] = segment, 0.0, 0.0
        retired = np.bincount(continues[continues != NEW], minlength=live) == 0
        error = float((weights * np.square(points - centres[groups]).sum(axis=1)).sum())
        price = np.where(in_force.pinned, np.inf, tuning.RETIREMENT_PRICE)[retired].sum()
        price += tuning.ISSUE_PRICE * np.count_nonzero(continues == NEW)
        price += tuning.DOUBT_PRICE * max(count - max(self._rules.sure_of, live), 0)
        price += tuning.ISSUE_PRICE * float(weights[continues[groups] != in_force.groups].sum())
        return Grouping(groups, centres, continues), error / self._variance + price
