"""The map as a scikit-learn estimator. It needs the `sklearn` extra."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.metrics import euclidean_distances
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from stream_som._native.arrays import Array
from stream_som.som import estimator
from stream_som.som.samples import checked_csr
from stream_som.som.schedules import Scheduler

__all__ = ["SOM"]


class SOM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A self-organizing map, with the methods of `sklearn.cluster.MiniBatchKMeans`.

    It is no `ClusterMixin`, which promises labels without gaps: a cell may win no sample.

    Parameters
    ----------
    rows, cols, lattice, wrap, winner, neighbourhood, cutoff, start, rate, radius
        As for `stream_som.SOM`.
    epochs
        How many times `fit` goes through the samples, each time in a new order.
    random_state
        Seeds the start and that order.

    Attributes
    ----------
    cluster_centers_
        The weights, as (cells, features). A cell is numbered `row * cols + col`.
    labels_
        The cell of each sample of the latest `fit` or `partial_fit`.
    map_
        The trained `stream_som.SOM`, which has the U-matrix, the errors and the plots.

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [9, 9], [9, 8]]
    >>> som = SOM(rows=1, cols=2, start="pca", epochs=100, random_state=0).fit(X)
    >>> som.predict([[1, 1], [8, 8]]).tolist(), som.transform(X).shape
    ([0, 1], (4, 2))
    """

    def __init__(
        self,
        rows: int = 10,
        cols: int = 10,
        *,
        lattice: str = "rectangular",
        wrap: bool = False,
        winner: str = "euclidean",
        neighbourhood: str = "mending",
        cutoff: float = 3.0,
        start: str = "samples",
        rate: float | Scheduler | None = None,
        radius: float | Scheduler | None = None,
        epochs: int = 10,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.rows = rows
        self.cols = cols
        self.lattice = lattice
        self.wrap = wrap
        self.winner = winner
        self.neighbourhood = neighbourhood
        self.cutoff = cutoff
        self.start = start
        self.rate = rate
        self.radius = radius
        self.epochs = epochs
        self.random_state = random_state

    def fit(self, X: Any, y: object = None) -> Self:
        """Train a new map."""
        X = self._validated(X, reset=True)
        self.map_ = self._new_map().fit(X, self.epochs)
        self.labels_ = self.map_.predict_many(X)
        return self

    def partial_fit(self, X: Any, y: object = None) -> Self:
        """Learn each sample once, in order. How a stream is cut into calls changes nothing."""
        new = not self.__sklearn_is_fitted__()
        X = self._validated(X, reset=new)
        trained = self._new_map() if new else self.map_
        trained.learn_many(X)
        self.map_, self.labels_ = trained, trained.predict_many(X)
        return self

    def fit_predict(self, X: Any, y: object = None) -> Array:
        """Train a new map, and return the cell of each sample."""
        return np.asarray(self.fit(X).labels_)

    def predict(self, X: Any) -> Array:
        """The cell of each sample."""
        X = self._validated(X)
        return np.asarray(self.map_.predict_many(X))

    def transform(self, X: Any) -> Array:
        """The distance from each sample to each cell, as (samples, cells)."""
        return np.asarray(euclidean_distances(self._validated(X), self.cluster_centers_))

    def score(self, X: Any, y: object = None) -> float:
        """Minus the mean distance from each sample to its cell, so that higher is better."""
        X = self._validated(X)
        return -self.map_.quantization_error(X)

    @property
    def cluster_centers_(self) -> Array:
        return np.concatenate(self.map_.weights)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "map_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _new_map(self) -> estimator.SOM:
        arguments = self.get_params(deep=False)
        del arguments["epochs"]
        seed = arguments.pop("random_state")
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(np.iinfo(np.int32).max)
        return estimator.SOM(**arguments, seed=int(seed))

    def _validated(self, X: Any, *, reset: bool = False) -> Any:
        if not reset:
            check_is_fitted(self)
        if hasattr(X, "tocsr"):
            X = checked_csr(X)
        return validate_data(self, X, accept_sparse="csr", reset=reset)
