"""Samples a second through each of the map's interfaces, on one core."""

import contextlib
import io
from collections.abc import Iterator

import numbasom
import numpy as np
import pandas as pd
import scipy.sparse
from minisom import MiniSom

from benchmarks.harness import Row, best, rates
from stream_som import SOM


def sparse(samples: int, width: int, filled: int) -> scipy.sparse.csr_matrix:
    """Unit vectors in which some features are much commoner than others, as sections are."""
    random = np.random.default_rng(5)
    columns = (random.random(samples * filled) ** 2 * width).astype(int)
    starts = np.arange(samples + 1) * filled
    matrix = scipy.sparse.csr_matrix(
        (random.random(len(columns)), columns, starts), (samples, width)
    )
    matrix.sum_duplicates()
    return matrix.multiply(1 / np.sqrt(matrix.power(2).sum(axis=1))).tocsr()


def beside_minisom(side: int, width: int, filled: int, samples: int) -> Iterator[Row]:
    X, name = sparse(samples, width, filled), f"{side}x{side}, {width} sparse features"
    dense = X[: samples // 10].toarray()
    few, frame = dense[: samples // 200], pd.DataFrame(dense)
    dicts = [{k: float(v) for k, v in enumerate(row) if v} for row in dense[:30_000]]
    som, peer = SOM(side, side, seed=0), MiniSom(side, side, width, random_seed=0)
    untrained = peer.quantization_error(few)
    learns = len(few) / best(lambda: peer.train(few, len(few)))
    predicts = len(few) / best(lambda: [peer.winner(x) for x in few])
    som.learn_many(X)
    assert max(som.quantization_error(few), peer.quantization_error(few)) < min(untrained, 1)
    for work, count, call, theirs in (
        ("`learn_many`, new map", samples, lambda: SOM(side, side).learn_many(X), learns),
        ("`learn_many`, dataframe", len(frame), lambda: som.learn_many(frame), learns),
        ("`learn_one`", len(dicts), lambda: list(map(som.learn_one, dicts)), learns),
        ("`predict_many`", samples, lambda: som.predict_many(X), predicts),
        ("`predict_one`", len(dicts), lambda: list(map(som.predict_one, dicts)), predicts),
    ):
        yield rates(f"{name}: {work}", count / best(call), "MiniSom", theirs)


def beside_numbasom(side: int, width: int, samples: int) -> Row:
    X = np.random.default_rng(5).random((samples, width))
    with contextlib.redirect_stdout(io.StringIO()):
        peer = best(lambda: numbasom.SOM((side, side)).train(X, samples // 5)) * 5
    ours = best(lambda: SOM(side, side).learn_many(X))
    return rates(
        f"{side}x{side}, {width} dense features", samples / ours, "numbasom", samples / peer
    )


def run() -> Iterator[Row]:
    yield from beside_minisom(10, 256, 5, 1_000_000)
    yield from beside_minisom(30, 1024, 8, 400_000)
    for shape in ((10, 17, 1_000_000), (10, 256, 200_000), (30, 64, 200_000)):
        yield beside_numbasom(*shape)
    X, som = sparse(1_000_000, 256, 5), SOM(seed=0)
    som.learn_many(np.ones((100, 300)))  # 44 features that are never seen again, and so decay
    seconds = [best(lambda: som.learn_many(X), 1) for _ in range(100)]
    assert np.isfinite(som.weights).all()
    yield rates(
        "after 100 million updates", 1e6 / min(seconds[-5:]), "at first", 1e6 / min(seconds[1:6])
    )
