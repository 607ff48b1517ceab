"""A start for a map on the plane in which its samples vary most (Kohonen's linear start)."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from stream_som._native.arrays import Array
from stream_som.som.lattice import Lattice

_AXES = 2


def principal_plane(samples: Any, lattice: Lattice) -> Array:
    """Weights, as (cells, features), with the mean and the spread of a dense or sparse matrix.

    The longer side of the lattice lies along the first principal component.

    >>> principal_plane(np.array([[0.0, 5.0], [2.0, 5.0]]), Lattice(1, 2)).round(6).tolist()
    [[0.0, 5.0], [2.0, 5.0]]
    """
    mean = np.asarray(samples.mean(axis=0))
    places = np.array(sorted(lattice.positions(), key=np.ptp, reverse=True))
    places -= places.mean(axis=1, keepdims=True)
    spread = places.std(axis=1, keepdims=True)
    places = np.divide(places, spread, out=places, where=spread > 0)
    return np.asarray(mean + places.T @ _components(samples, mean))


def _components(samples: Any, mean: Array) -> Array:
    """The first two principal components, each as long as the samples' deviation along it."""
    count, width = samples.shape
    variance = float((samples * samples).sum() / count - mean @ mean)
    if variance <= 0:
        return np.zeros((_AXES, width))

    # The covariance is never formed, so a wide sparse matrix stays cheap. The solver needs more
    # dimensions than answers, and full rank: padding and adding the identity move no direction.
    def times(vector: Array) -> Array:
        along = samples @ vector[:width] - mean @ vector[:width]
        covariance = (samples.T @ along - mean * along.sum()) / count
        return np.asarray(vector + np.pad(covariance / variance, (0, _AXES)))

    size = width + _AXES
    first_guess = np.random.default_rng(0).random(size)
    values, vectors = eigsh(LinearOperator((size, size), times, dtype=float), _AXES, v0=first_guess)
    values, vectors = values[::-1], vectors.T[::-1, :width]
    signs = np.sign(vectors[np.arange(_AXES), np.abs(vectors).argmax(axis=1)])
    return np.asarray(vectors * (signs * np.sqrt(np.maximum(values - 1, 0) * variance))[:, None])
