"""Ward's clustering (1963), for points with weights."""

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.jit import kernel


def squared_distances(points: Array, others: Array) -> Array:
    # `einsum` adds in the same order on every processor, and a matrix product does not.
    lengths = [np.einsum("pk,pk->p", rows, rows) for rows in (points, others)]
    products = np.einsum("pk,qk->pq", points, others)
    return np.asarray(np.maximum(lengths[0][:, None] + lengths[1] - 2 * products, 0.0))


def merge_costs(points: Array, weights: Array) -> Array:
    """How much joining each two groups would add to the weighted squared error."""
    costs = squared_distances(points, points) * weights[:, None] * weights
    costs = costs / (weights[:, None] + weights + 1e-300)
    np.fill_diagonal(costs, np.inf)
    return np.asarray(costs, np.float64)


def ward(points: Array, weights: Array, groups: int) -> Array:
    """Join the two cheapest groups until `groups` are left. They are numbered by first point.

    >>> ward(np.array([[0.0], [9.0], [1.0], [8.0]]), np.ones(4), 2).tolist()
    [0, 1, 0, 1]
    """
    labels, costs = np.arange(len(points)), merge_costs(points, weights)
    if len(points) > groups:
        _join(costs, weights.astype(np.float64), costs.argmin(axis=1), groups, labels)
    return np.unique(labels, return_inverse=True)[1]


@kernel
def _join(costs: Array, weights: Array, nearest: Array, groups: int, labels: Array) -> None:
    """Costs are kept up to date by Lance and Williams's formula. A joined group's are infinite."""
    points = len(labels)
    for _ in range(points - groups):
        kept = 0
        for point in range(points):
            if costs[point, nearest[point]] < costs[kept, nearest[kept]]:
                kept = point
        kept, gone = min(kept, nearest[kept]), max(kept, nearest[kept])
        cost, a, b = costs[kept, gone], weights[kept], weights[gone]
        for point in range(points):
            c = weights[point]
            joined = (a + c) * costs[kept, point] + (b + c) * costs[gone, point] - c * cost
            costs[kept, point] = costs[point, kept] = joined / (a + b + c)
            labels[point] = kept if labels[point] == gone else labels[point]
        for point in range(points):
            costs[gone, point] = costs[point, gone] = np.inf
        weights[kept] = a + b
        for point in range(points):
            if labels[point] == point and (point == kept or nearest[point] in (kept, gone)):
                for other in range(points):
                    if costs[point, other] < costs[point, nearest[point]]:
                        nearest[point] = other
