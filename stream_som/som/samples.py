"""Dicts, dataframes and matrices as sparse rows, with their values checked."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.jit import kernel

LARGEST = 1e100  # squares of sums of these still fit a float
_CHUNK_VALUES = 1 << 16

Fields = tuple[Array, ...]
"""The fields of a named group of arrays, as a plain tuple.

Numba takes half a microsecond to recognize a named tuple, a sixth of a one-sample call.
"""


class Rows(NamedTuple):
    """Samples in compressed sparse row form."""

    starts: Array  # int64, one more than there are samples
    features: Array  # uint32
    values: Array  # float64

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    def part(self, first: int, last: int) -> "Rows":
        """The samples from `first` up to `last`, not copied."""
        return Rows(self.starts[first : last + 1], self.features, self.values)

    def take(self, samples: Array) -> "Rows":
        """A copy of the samples at these positions."""
        lengths = np.diff(self.starts)[samples]
        starts = np.concatenate([[0], np.cumsum(lengths)])
        source = np.repeat(self.starts[samples] - starts[:-1], lengths) + np.arange(starts[-1])
        return Rows(starts, self.features[source], self.values[source])

    def as_matrix(self, width: int) -> Any:
        """A SciPy sparse matrix of these samples."""
        from scipy.sparse import csr_array

        return csr_array((self.values, self.features, self.starts), (self.size, width))


def refuse(name: Hashable, value: object) -> ValueError:
    return ValueError(
        f"feature {name!r} is {value!r}; values must be finite numbers within ±{LARGEST:g}"
    )


def check_sample(x: Mapping[Any, Any]) -> None:
    if type(x) is not dict and not isinstance(x, Mapping):  # the first test is much the quicker
        raise TypeError(f"a sample must be a dict of features, not {type(x).__name__}")
    for name, value in x.items():
        try:
            if not math.fabs(value) <= LARGEST:
                raise refuse(name, value)
        except (TypeError, OverflowError):
            raise refuse(name, value) from None


class Table:
    """A checked batch: a dataframe, an array, a SciPy sparse matrix or a list of dicts.

    Columns of an array are named by `known` if it has as many names, else 0, 1, 2 and so on.
    """

    def __init__(self, X: Any, known: Sequence[Hashable] = ()) -> None:
        self.frame: nw.DataFrame[Any] | None = None
        self._sparse: Rows | None = None
        names: Sequence[Hashable] | None = None
        if hasattr(X, "tocsr"):
            self._sparse = _from_scipy(X)
        elif isinstance(X, list | tuple) and (not X or isinstance(X[0], Mapping)):
            names, self._sparse = _from_dicts(X)
        elif nw.dependencies.is_into_dataframe(X):
            self.frame = nw.from_native(X, eager_only=True)
            names, self._dense = self.frame.columns, _from_frame(self.frame)
        else:
            X = self._dense = _from_array(X)
        if names is None:
            width = X.shape[1]
            if len(known) != width and not all(isinstance(name, Integral) for name in known):
                raise ValueError(f"X has {width} unnamed columns for {len(known)} named features")
            names = known if len(known) == width else range(width)
        self.names = list(names)
        self.size = self._sparse.size if self._sparse else len(self._dense)
        self._check()

    def _check(self) -> None:
        values = self._sparse.values if self._sparse else self._dense
        largest = np.float64(LARGEST)  # a Python float would become infinite beside a float32
        if not values.size or (values.min() >= -largest and values.max() <= largest):
            return
        where = tuple(np.argwhere(~(np.abs(values) <= largest))[0])
        column = self._sparse.features[where] if self._sparse else where[1]
        raise refuse(self.names[column], float(values[where]))

    def column(self, name: str, values: Any) -> Any:
        """A value for each sample: a series with the index of a dataframe, else an array."""
        if self.frame is None:
            return np.asarray(values)
        series = nw.new_series(name, values, backend=self.frame.implementation)
        return self.frame.with_columns(series)[name].to_native()

    def whole(self, feature_of_column: Array) -> Rows:
        """All the samples, without their zeros."""
        if not self.size:
            return Rows(np.zeros(1, np.int64), np.empty(0, np.uint32), np.empty(0))
        return next(self.chunks(feature_of_column, self.size))

    def chunks(self, feature_of_column: Array, step: int = 0) -> Iterator[Rows]:
        """The samples without their zeros, a cache-sized piece at a time."""
        if self._sparse:
            starts, columns, values = self._sparse
            if not np.array_equal(feature_of_column, np.arange(len(self.names))):
                columns = feature_of_column[columns]
            yield Rows(starts, columns, values)
            return
        step = step or max(1, _CHUNK_VALUES // max(1, len(self.names)))
        for first in range(0, self.size, step):
            dense = np.ascontiguousarray(self._dense[first : first + step], np.float64).view()
            dense.flags.writeable = False  # one compiled signature, whoever owns the memory
            rows = Rows(
                np.zeros(len(dense) + 1, np.int64),
                np.empty(dense.size, np.uint32),
                np.empty(dense.size),
            )
            _compress(dense, feature_of_column, rows)
            yield rows


def checked_csr(matrix: Any) -> Any:
    """A SciPy sparse matrix in compressed rows, refused if an index is out of range."""
    if matrix.ndim != 2:
        raise ValueError(f"X must have a row for each sample, not the shape {matrix.shape}")
    try:
        return _index_checked(matrix if matrix.format == "csr" else _index_checked(matrix).tocsr())
    except ValueError as error:
        raise ValueError(f"X is a malformed sparse matrix: {error}") from None


def _from_scipy(matrix: Any) -> Rows:
    matrix = checked_csr(matrix)
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    values = np.require(_numbers(matrix.data), np.float64, ["C", "W"])
    return Rows(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), values)


def _index_checked(matrix: Any) -> Any:
    """The same matrix. SciPy checks indices only on request, and its conversions trust them."""
    if matrix.format == "coo":
        return type(matrix)((matrix.data, matrix.coords), shape=matrix.shape)
    if hasattr(matrix, "indptr"):
        matrix = type(matrix)((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
        matrix.check_format(full_check=True)
        if matrix.nnz == 0 and matrix.indptr.any():  # SciPy looks no further in an empty matrix
            raise ValueError("indptr must be a non-decreasing sequence")
    return matrix


def _from_dicts(samples: Sequence[Mapping[Any, Any]]) -> tuple[list[Hashable], Rows]:
    column_of: dict[Hashable, int] = {}
    starts, columns, values = [0], [], []
    for x in samples:
        check_sample(x)
        for name, value in x.items():
            column = column_of.setdefault(name, len(column_of))
            if value:
                columns.append(column)
                values.append(value)
        starts.append(len(values))
    rows = Rows(np.array(starts), np.array(columns, np.uint32), np.array(values, np.float64))
    return list(column_of), rows


def _from_frame(frame: nw.DataFrame[Any]) -> Array:
    array: Array = frame.to_numpy()
    if array.dtype.kind in "biuf":
        return array
    for name, dtype in frame.schema.items():
        if not (dtype.is_numeric() or dtype == nw.Boolean):
            raise ValueError(f"feature {name!r} holds {dtype} values, not numbers")
    return frame.select(nw.all().cast(nw.Float64)).to_numpy()


def _from_array(X: Any) -> Array:
    array = _numbers(np.asarray(X))
    if array.ndim != 2:
        raise ValueError(f"X must have a row for each sample, not the shape {array.shape}")
    return array


def _numbers(array: Array) -> Array:
    if array.dtype.kind not in "biuf":
        raise ValueError(f"X holds text or other values that are not real numbers ({array.dtype})")
    return array


@kernel
def _compress(dense: Array, feature_of: Array, rows: Rows) -> None:
    """Fill `rows`, which has room for every value, with those that are not zero."""
    starts, features, out = rows
    size = 0
    for sample in range(len(dense)):
        for column in range(dense.shape[1]):
            features[size], out[size] = feature_of[column], dense[sample, column]
            size += dense[sample, column] != 0.0
        starts[sample + 1] = size
