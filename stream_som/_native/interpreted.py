"""Runs a kernel as plain Python, with the arithmetic that it has when compiled.

Numba widens every integer to 64 bits before it calculates, lets those wrap around, and reaches
a record's fields as attributes. NumPy does none of this by itself, so under `NUMBA_DISABLE_JIT=1`
a kernel gets views of its arrays that do.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np


def interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        named = {name: _for_kernel(value) for name, value in keywords.items()}
        with np.errstate(all="ignore"):
            return _for_python(function(*map(_for_kernel, arguments), **named))

    return call


class _Array(np.ndarray[Any, Any]):
    def __getitem__(self, index: Any) -> Any:
        return _for_kernel(super().__getitem__(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, _for_storing(value, self.dtype))

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))


class _Record:
    _fields: np.void

    def __init__(self, fields: np.void) -> None:
        vars(self)["_fields"] = fields

    def __getitem__(self, name: str) -> Any:
        return _for_kernel(self._fields[name])

    def __setitem__(self, name: str, value: Any) -> None:
        self._fields[name] = _for_storing(value, self._fields.dtype[name])

    __getattr__, __setattr__ = __getitem__, __setitem__

    def __repr__(self) -> str:
        return repr(self._fields)


def _for_kernel(value: Any) -> Any:
    if isinstance(value, bool | np.uint64):
        return value
    if isinstance(value, int | np.integer):
        return np.int64(value)
    if isinstance(value, float):
        return np.float64(value)
    if isinstance(value, np.ndarray):
        return value.view(_Array)
    if isinstance(value, np.void):
        return _Record(value)
    return _each(_for_kernel, value) if isinstance(value, tuple) else value


def _for_storing(value: Any, dtype: np.dtype[Any]) -> Any:
    """A number that is too wide for its place loses its high bits."""
    return value._fields if isinstance(value, _Record) else np.asarray(value).astype(dtype.base)


def _for_python(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return _each(_for_python, value) if isinstance(value, tuple) else value


def _each(convert: Callable[[Any], Any], values: tuple[Any, ...]) -> tuple[Any, ...]:
    """A tuple of the same class, named or not, with each value converted."""
    return tuple.__new__(type(values), map(convert, values))
