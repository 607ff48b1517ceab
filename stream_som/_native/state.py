"""How a stage hands over its state, and takes it back."""

from typing import Annotated, Any, ClassVar, TypeAlias

import msgspec
import numpy as np

from stream_som._native.arrays import Array

State: TypeAlias = dict[str, Any]
"""A tree whose leaves are arrays and JSON values."""

Time: TypeAlias = Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)]


class UnsoundState(ValueError):
    """Stored state that does not hold together. Kernels check no bounds, so none may see it."""


def require(holds: Any, fault: str) -> None:
    """Refuse the state unless a condition, or every one in an array, holds."""
    if not np.all(holds):
        raise UnsoundState(fault)


def require_range(values: Any, low: float, high: float, name: str) -> None:
    """Refuse the state unless each value is at least `low` and under `high`."""
    values = np.asarray(values)
    require(
        not values.size or (values.min() >= low and values.max() < high), f"{name} is out of range"
    )


def require_times(values: Any, name: str) -> None:
    """Refuse the state unless each value is a log time, in seconds since 1970."""
    require_range(values, 0, 1 << 32, name)


def require_counts(values: Any, name: str) -> None:
    """Refuse the state unless each value is a count that no sum can make overflow."""
    require_range(values, 0, 1 << 53, name)


def require_type(value: Any, kind: Any, name: str) -> None:
    """Refuse the state unless a JSON value is of a type, such as `list[dict[str, int]]`."""
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise UnsoundState(f"{name}: {error}") from None


def in_layout(stored: Any, dtype: np.dtype[Any], name: str) -> Array:
    """A stored array in today's layout.

    Records load by field name, so fields can be added, dropped and moved. A new one starts at zero.

    >>> old = np.array([(7, 1)], [("views", "u2"), ("gone", "u1")])
    >>> in_layout(old, np.dtype([("new", "u1"), ("views", "u4")]), "records").tolist()
    [(0, 7)]
    """
    require(isinstance(stored, np.ndarray) and stored.ndim, f"{name} is not an array")
    if stored.dtype == dtype:
        return np.asarray(stored)
    require(bool(dtype.names and stored.dtype.names), f"{name} has the wrong type")
    records = np.zeros(stored.shape, dtype)
    for field in set(dtype.names or ()).intersection(stored.dtype.names):
        old, new = stored[field], records[field]
        fits = old.shape == new.shape and np.can_cast(old.dtype, new.dtype)
        require(fits, f"{name}.{field} has the wrong type")
        new[...] = old
    return records


class Stateful:
    """A stage whose whole memory is the attributes named in `saved`.

    A stored array must be as long as a new stage's, unless that one is empty or its name is in
    `resizable`. A migration stores `None` for a part that starts as in a new stage.
    """

    saved: ClassVar[tuple[str, ...]] = ()
    resizable: ClassVar[tuple[str, ...]] = ()

    def state(self) -> State:
        """The live arrays, not copies: write them out before the stage moves on."""
        values = {name: getattr(self, name) for name in self.saved}
        return {
            name: value.state() if isinstance(value, Stateful) else value
            for name, value in values.items()
        }

    def restore(self, state: State) -> None:
        for name in self.saved:
            require(isinstance(state, dict) and name in state, f"{name} is missing")
            fresh, stored = getattr(self, name), state[name]
            if stored is None:
                continue
            if isinstance(fresh, Stateful):
                fresh.restore(stored)
                continue
            if isinstance(fresh, np.ndarray):
                stored = in_layout(stored, fresh.dtype, name)
                first = int(name in self.resizable or not len(fresh))  # the first axis to compare
                require(stored.shape[first:] == fresh.shape[first:], f"{name} has the wrong size")
            else:
                require(type(stored) is type(fresh), f"{name} has the wrong type")
            setattr(self, name, stored)
        self.check()

    def check(self) -> None:
        """After a restore, `require` whatever kernels take on trust: lengths and index ranges."""
