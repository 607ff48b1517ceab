"""The normalizers as River transformers. An absent key counts as zero."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, ClassVar

import narwhals.stable.v2 as nw
import numpy as np
from river import base

from stream_som._native.arrays import Array
from stream_som.som.normalizer import LOW, Normalizer
from stream_som.som.samples import Rows, Table, check_sample

_UNSEEN = 0  # the feature that stands in for any name not learned yet


class _Scaler(base.Transformer):
    _kind: ClassVar[str]

    def __init__(self) -> None:
        self._normalizer = Normalizer(self._kind, 1)
        self._features: dict[Hashable, int] = {}

    def learn_one(self, x: Mapping[Any, Any]) -> None:
        check_sample(x)
        self._normalizer(_row(self._numbers(x, add=True), x), learn=True)

    def transform_one(self, x: Mapping[Any, Any]) -> dict[Any, float]:
        check_sample(x)
        x = {**x, **{name: 0.0 for name in self._lifted() if name not in x}}
        scaled = self._normalizer(_row(self._numbers(x, add=False), x), learn=False)
        return dict(zip(x, scaled.values.tolist(), strict=True))

    def learn_many(self, X: Any) -> None:
        """Learn each row of a dataframe, array or sparse matrix."""
        table = Table(X, list(self._features))
        for rows in table.chunks(self._numbers(table.names, add=True)):
            self._normalizer(rows, learn=True)

    def transform_many(self, X: Any) -> Any:
        """The same kind of table as `X`. A sparse one fills up if zero scales above zero."""
        if isinstance(X, list) and all(isinstance(x, Mapping) for x in X):
            return [self.transform_one(x) for x in X]
        table, lifted = Table(X, list(self._features)), self._lifted()
        names = table.names + [name for name in lifted if name not in table.names]
        rows = table.whole(np.arange(len(table.names), dtype=np.uint32))
        rows = _with_zeros(rows, len(names)) if lifted else rows
        starts, columns = rows.starts, rows.features[: rows.starts[-1]]
        features = self._numbers(names, add=False)[columns]
        values = self._normalizer(Rows(starts, features, rows.values), learn=False).values
        if hasattr(X, "tocsr"):
            return type(X.tocsr())((values, columns, starts), shape=(table.size, len(names)))
        dense = _dense(Rows(starts, columns, values), len(names))
        if table.frame is None:
            return dense
        backend = table.frame.implementation
        scaled = (nw.new_series(n, dense[:, k], backend=backend) for k, n in enumerate(names))  # type: ignore[arg-type]
        return table.frame.with_columns(*scaled).to_native()

    def _lifted(self) -> list[Hashable]:
        """The features whose zero does not scale to zero."""
        negative = self._normalizer.statistics[:, LOW] < 0
        return [n for n, f in self._features.items() if negative[f]] if negative.any() else []

    def _numbers(self, names: Iterable[Hashable], *, add: bool) -> Array:
        known = self._features
        if not add:
            return np.array([known.get(name, _UNSEEN) for name in names], np.uint32)
        numbers = np.array([known.setdefault(name, len(known) + 1) for name in names], np.uint32)
        self._normalizer.widen(len(known) + 1)
        return numbers


def _row(features: Array, x: Mapping[Any, Any]) -> Rows:
    return Rows(np.array((0, len(x))), features, np.fromiter(x.values(), np.float64, len(x)))


def _dense(rows: Rows, width: int) -> Array:
    dense, size = np.zeros((rows.size, width)), rows.starts[-1]
    samples = np.repeat(np.arange(rows.size), np.diff(rows.starts))
    dense[samples, rows.features[:size]] = rows.values[:size]
    return dense


def _with_zeros(rows: Rows, width: int) -> Rows:
    columns = np.tile(np.arange(width, dtype=np.uint32), rows.size)
    return Rows(np.arange(rows.size + 1) * width, columns, _dense(rows, width).ravel())


class MinMaxScaler(_Scaler):
    """Scales each feature to [0, 1], by the range seen so far.

    Examples
    --------
    >>> scaler = MinMaxScaler()
    >>> scaler.learn_one({"news": 4})
    >>> scaler.learn_one({"sports": 1})
    >>> scaler.transform_one({"news": 1, "sports": 1})
    {'news': 0.25, 'sports': 1.0}
    """

    _kind = "minmax"


class UnitScaler(_Scaler):
    """Scales each sample to unit length.

    Examples
    --------
    >>> UnitScaler().transform_one({"news": 0, "sports": 4})
    {'news': 0.0, 'sports': 1.0}
    """

    _kind = "unit"


class RarityScaler(_Scaler):
    """The pipeline's default: square roots of counts, less for common features, at unit length.

    A count is first divided by `1 + 4p`, where `p` is the recent share of samples that have the
    feature. So a page that everyone views counts a fifth as much as a rare one.

    Examples
    --------
    >>> scaler = RarityScaler()
    >>> for topic in ("news", "sports", "arts") * 100:
    ...     scaler.learn_one({"home": 1, topic: 1})
    >>> {name: round(v, 2) for name, v in scaler.transform_one({"home": 1, "arts": 1}).items()}
    {'home': 0.56, 'arts': 0.83}
    """

    _kind = "rarity"
