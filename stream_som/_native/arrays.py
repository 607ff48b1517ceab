"""Array types and growth, shared by every stage."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def grown(array: Array, length: int, used: int | None = None) -> Array:
    """`array` if it has `length` rows, else a longer copy of its `used` rows, padded with zeros.

    The padding costs no memory until it is written, and views of the old array stay valid.
    """
    if length <= len(array):
        return array
    longer = np.zeros((max(length, 2 * len(array)), *array.shape[1:]), array.dtype)
    longer[: len(array[:used])] = array[:used]
    return longer


def joined(first: Array, second: Array) -> Array:
    """Two arrays of records as one. NumPy would copy them a field at a time."""
    whole = f"V{first.itemsize}"
    return np.concatenate([first.view(whole), second.view(whole)]).view(first.dtype)
