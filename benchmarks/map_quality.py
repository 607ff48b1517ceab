"""The map's two errors beside MiniSom's. The clickstreams must lie in ../shared/data/sites."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from minisom import MiniSom
from sklearn import datasets

from benchmarks.harness import Row
from stream_som import SOM, Exponential

SITES = Path(__file__).parents[2] / "shared/data/sites"
SEEDS, EPOCHS = range(5), 10

Errors = list[list[float]]
"""The quantization and the topographic error: ours, and then MiniSom's."""


def visit_vectors(site: Path) -> tuple[np.ndarray, np.ndarray]:
    """The square roots of each visitor's shares by category: four fifths, and a fifth held out."""
    views = pl.read_parquet(site, columns=["visitor", "category"]).drop_nulls()
    visitors, categories = views.select(pl.all().rank("dense") - 1).to_numpy().T
    counts = np.zeros((visitors.max() + 1, categories.max() + 1))
    np.add.at(counts, (visitors, categories), 1)
    vectors = np.random.default_rng(0).permutation(np.sqrt(counts / counts.sum(1, keepdims=True)))
    return vectors[len(vectors) // 5 :], vectors[: len(vectors) // 5]


def one_pass(train: np.ndarray, test: np.ndarray, seed: int) -> Errors:
    """On samples held out, after one pass at the defaults."""
    ours, peer = SOM(seed=seed), MiniSom(10, 10, train.shape[1], random_seed=seed)
    ours.learn_many(train)
    peer.train(train, len(train))
    return [[som.quantization_error(test), som.topographic_error(test)] for som in (ours, peer)]


def ten_epochs(X: np.ndarray, seed: int, last_radius: float | None = None) -> Errors:
    """On a fixed set, starting from its samples. MiniSom's radius ends at a third of its first."""
    radius = last_radius and Exponential(10 / 3, last_radius, 4000)
    ours = SOM(radius=radius, seed=seed).fit(X, EPOCHS)
    peer = MiniSom(10, 10, X.shape[1], sigma=3 * (last_radius or 1 / 3), random_seed=seed)
    peer.random_weights_init(X)
    peer.train(X, EPOCHS * len(X), random_order=True)
    return [[som.quantization_error(X), som.topographic_error(X)] for som in (ours, peer)]


def _rows(data: str, runs: list[Errors]) -> Iterator[Row]:
    names = ("quantization", "topographic")
    for name, ours, peer in zip(names, *np.mean(runs, axis=0), strict=True):
        yield f"{data}: {name} error", f"{ours:.3f}", f"MiniSom {peer:.3f}", ours / peer


def run() -> Iterator[Row]:
    for site in ("portal", "nasa", "shop", "wiki", "news"):
        if (path := SITES / f"{site}.parquet").exists():
            vectors = visit_vectors(path)
            yield from _rows(site, [one_pass(*vectors, seed) for seed in SEEDS])
    for name in ("digits", "iris", "wine"):
        X = getattr(datasets, f"load_{name}")().data
        yield from _rows(name, [ten_epochs(X, seed) for seed in SEEDS])
    X = datasets.load_digits().data
    yield from _rows("digits, last radius 1", [ten_epochs(X, seed, 1.0) for seed in SEEDS])
