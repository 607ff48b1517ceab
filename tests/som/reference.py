"""The map as a textbook gives it: dense, slow and plain."""

import itertools

import numpy as np


def lattice_gaps(rows, cols, hexagonal, wrap):
    """For each pair of cells: the squared distance, and the larger of the gaps across and down."""
    height = 0.75 if hexagonal else 1.0
    places = [(col + hexagonal * (row % 2) / 2, row) for row in range(rows) for col in range(cols)]
    squared, ring = np.zeros((2, len(places), len(places)))
    for (i, a), (j, b) in itertools.product(enumerate(places), repeat=2):
        across, down = abs(a[0] - b[0]), abs(a[1] - b[1])
        if wrap:
            across, down = min(across, cols - across), min(down, rows - down)
        squared[i, j], ring[i, j] = across**2 + height * down**2, max(across, down)
    return squared, ring


def influence(kind, squared, ring, radius, cutoff):
    bell = np.exp(-squared / (2 * radius**2)) * (squared <= max(cutoff * radius, 1) ** 2)
    return {
        "gaussian": bell,
        "mending": bell,
        "mexican_hat": bell * (1 - squared / radius**2),
        "square": ring <= radius,
        "circle": squared <= radius**2,
        "winner": squared == 0,
    }[kind]


def train(som, weights, samples, rate, radius):
    """The weights that `som`'s arguments should lead to. `rate` and `radius` take the step."""
    squared, ring = lattice_gaps(som.rows, som.cols, som.lattice == "hexagonal", som.wrap)
    dot, longest = som.winner == "dot", 0.0
    weights = weights / np.linalg.norm(weights, axis=1, keepdims=True) if dot else weights
    for t, x in enumerate(samples):
        winner = np.argmax(weights @ x) if dot else np.argmin(np.square(weights - x).sum(axis=1))
        pull = rate(t) * influence(
            som.neighbourhood, squared[winner], ring[winner], radius(t), som.cutoff
        )
        if som.neighbourhood == "mending" and t % 2 == 0 and radius(t) < 1:
            distances = np.square(weights - x).sum(axis=1)
            ranking = np.argsort(distances)[1:]
            clearness = min(distances[ranking[0]] / distances[winner] / 2, 16)
            pull[winner] = min(rate(t) * clearness, max(rate(t), 0.5))
            if ring[winner, ranking[0]] > 1:
                pull[ranking[ring[winner, ranking] <= 1][0]] = min(2 * rate(t), 0.5)
                pull[ranking[0]] = -min(rate(t), 0.25)
        moved = weights + pull[:, None] * (x - weights)
        lengths, longest = np.linalg.norm(moved, axis=1), max(longest, np.linalg.norm(x))
        if dot:
            weights = moved / lengths[:, None]
        else:
            weights = np.where(((pull < 0) & (lengths > 2 * longest))[:, None], weights, moved)
    return weights
