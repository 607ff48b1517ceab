"""How the rate and the radius fall to their floors, counted in samples."""

import math
from numbers import Real
from typing import ClassVar, Protocol, runtime_checkable

from river import base

from stream_som._native.jit import kernel

EXPONENTIAL, LINEAR, STEPPED, GIVEN = range(4)


@runtime_checkable
class Scheduler(Protocol):
    """What every River scheduler offers."""

    def get(self, t: int) -> float: ...


@kernel
def decayed(shape: float, start: float, floor: float, span: float, drop: float, t: int) -> float:
    if shape == STEPPED:
        return max(floor, start - drop * (t // span))
    if t >= span:
        return floor
    if shape == LINEAR:
        return start + (floor - start) * t / span
    return float(start * (floor / start) ** (t / span))


class Decay(base.Base):
    """A value that falls from `start` and then rests on `floor` for ever."""

    shape: ClassVar[int]
    drop = 0.0

    def __init__(self, start: float, floor: float, samples: int) -> None:
        for name, value in (("start", start), ("floor", floor), ("samples", samples)):
            if not isinstance(value, Real) or not 0 <= value < math.inf:
                raise ValueError(f"{name} must be a finite number, 0 or more, not {value!r}")
        if floor > start:
            raise ValueError(f"floor ({floor}) must not be above start ({start})")
        if samples < 1:
            raise ValueError(f"samples must be 1 or more, not {samples!r}")
        self.start = start
        self.floor = floor
        self.samples = samples

    @property
    def plan(self) -> tuple[float, float, float, float, float]:
        """The arguments of `decayed`."""
        start, floor, samples = float(self.start), float(self.floor), float(self.samples)
        return float(self.shape), start, floor, samples, self.drop

    def get(self, t: int) -> float:
        """The value after `t` samples."""
        return decayed(*self.plan, t)


class Exponential(Decay):
    """Falls by a constant factor, and reaches `floor` after `samples` samples.

    >>> [round(Exponential(1.0, 0.01, samples=100).get(t), 3) for t in (0, 50, 100, 999)]
    [1.0, 0.1, 0.01, 0.01]
    """

    shape = EXPONENTIAL

    def __init__(self, start: float, floor: float, samples: int) -> None:
        super().__init__(start, floor, samples)
        if floor == 0:
            raise ValueError("floor must be above 0: an exponential decay never reaches 0")


class Linear(Decay):
    """Falls in a straight line, and reaches `floor` after `samples` samples.

    >>> [Linear(1.0, 0.5, samples=100).get(t) for t in (0, 50, 100, 999)]
    [1.0, 0.75, 0.5, 0.5]
    """

    shape = LINEAR


class Stepped(Decay):
    """Falls by `drop` after every `samples` samples, down to `floor`.

    >>> [Stepped(3, 1, samples=100, drop=1).get(t) for t in (0, 99, 100, 999)]
    [3.0, 3.0, 2.0, 1.0]
    """

    shape = STEPPED

    def __init__(self, start: float, floor: float, samples: int, drop: float = 1.0) -> None:
        super().__init__(start, floor, samples)
        if not isinstance(drop, Real) or not 0 < drop < math.inf:
            raise ValueError(f"drop must be a finite number above 0, not {drop!r}")
        self.drop = float(drop)
