"""32 floats as one value, so that kernels can write arithmetic on whole vectors.

A `Lanes` value lives in the processor's vector registers. Each operation rounds to 32 bits, in a
fixed order, so every processor gives the same answer. The class here says what the operations
mean, and runs under `NUMBA_DISABLE_JIT=1`. The rest of the file tells Numba how to compile them.

>>> row = np.arange(WIDTH, dtype=np.float32)
>>> store(row, root(load(row) * load(row)) + 1)
>>> total(load(row))
528.0
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from stream_som._native.arrays import Array

WIDTH = 32


class Lanes:
    __array_ufunc__ = None  # a NumPy number on the left must not take over

    def __init__(self, values: Any) -> None:
        values = values.values if isinstance(values, Lanes) else values
        self.values: Array = np.full(WIDTH, np.asarray(values), np.float32)

    def __add__(self, other: "Lanes | float") -> "Lanes":
        return Lanes(self.values + Lanes(other).values)

    def __sub__(self, other: "Lanes | float") -> "Lanes":
        return Lanes(self.values - Lanes(other).values)

    def __mul__(self, other: "Lanes | float") -> "Lanes":
        return Lanes(self.values * Lanes(other).values)

    def __truediv__(self, other: "Lanes | float") -> "Lanes":
        return Lanes(self.values / Lanes(other).values)


def load(row: Array) -> Lanes:
    """A contiguous row of 32 float32 values."""
    return Lanes(row)


def store(row: Array, lanes: Lanes) -> None:
    row[:] = lanes.values


def filled(value: float) -> Lanes:
    return Lanes(value)


def root(lanes: Lanes) -> Lanes:
    return Lanes(np.sqrt(lanes.values))


def clipped(lanes: Lanes, low: float, high: float) -> Lanes:
    return Lanes(np.clip(lanes.values, np.float32(low), np.float32(high)))


def total(lanes: Lanes) -> float:
    """The sum, found by adding one half to the other again and again."""
    values = lanes.values
    while len(values) > 1:
        values = np.add(*np.split(values, 2))
    return float(values[0])


class _LanesType(types.Type):  # type: ignore[misc]
    """What Numba takes `Lanes` for."""


_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _shuffled(builder: Any, vector: Any, places: Any) -> Any:
    mask = ir.VectorType(ir.IntType(32), len(places))(list(places))
    return builder.shuffle_vector(vector, vector, mask)


def _operand(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """A number in every lane, the address of a row, or lanes as they are."""
    if isinstance(kind, types.Array):
        data = context.make_array(kind)(context, builder, value).data
        return builder.bitcast(data, _VECTOR.as_pointer())
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_VECTOR(ir.Undefined), number, cgutils.int32_t(0))
    return _shuffled(builder, first, [0] * WIDTH)


def _compile(function: Any, result: Any, generate: Callable[..., Any], *kinds: Any) -> None:
    def fits(given: Any, kind: Any) -> bool:
        if kind is types.Array:
            return bool(given == types.float32[::1])
        return isinstance(given, kind)

    def typer(*given: Any) -> Any:
        return result if all(map(fits, given, kinds)) else None

    typers = (lambda a: typer(a), lambda a, b: typer(a, b), lambda a, b, c: typer(a, b, c))
    type_callable(function)(lambda _: typers[len(kinds) - 1])

    @lower_builtin(function, *kinds)  # type: ignore[untyped-decorator]
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        value = generate(builder, *(_operand(context, builder, *pair) for pair in pairs))
        return context.get_dummy_value() if result == types.none else value


def _root(builder: Any, vector: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR])
    sqrt = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f32")
    return builder.call(sqrt, [vector])


def _clip(builder: Any, vector: Any, low: Any, high: Any) -> Any:
    vector = builder.select(builder.fcmp_ordered(">", vector, low), vector, low)
    return builder.select(builder.fcmp_ordered("<", vector, high), vector, high)


def _total(builder: Any, vector: Any) -> Any:
    while half := vector.type.count // 2:
        halves = (_shuffled(builder, vector, range(at, at + half)) for at in (0, half))
        vector = builder.fadd(*halves)
    return builder.fpext(builder.extract_element(vector, cgutils.int32_t(0)), ir.DoubleType())


_L, _ROW, _NUMBER = _LanesType, types.Array, types.Number
_compile(load, _LANES, lambda builder, row: builder.load(row, align=4), _ROW)
_compile(store, types.none, lambda builder, row, lanes: builder.store(lanes, row, 4), _ROW, _L)
_compile(filled, _LANES, lambda _, lanes: lanes, _NUMBER)
_compile(root, _LANES, _root, _L)
_compile(clipped, _LANES, _clip, _L, _NUMBER, _NUMBER)
_compile(total, types.float64, _total, _L)
for _operator, _instruction in (
    (operator.add, ir.IRBuilder.fadd),
    (operator.sub, ir.IRBuilder.fsub),
    (operator.mul, ir.IRBuilder.fmul),
    (operator.truediv, ir.IRBuilder.fdiv),
):
    for _other in (_L, _NUMBER):
        _compile(_operator, _LANES, _instruction, _L, _other)
