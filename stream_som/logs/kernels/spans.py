"""Where the matchers note each field of the record that is being read."""

from typing import Any

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.jit import inlined
from stream_som._native.scan import DASH, peek, widened
from stream_som.logs.fields import ALL_FIELDS
from stream_som.logs.requests import ABSENT

SPAN = np.dtype([("start", "i4"), ("end", "i4"), ("rank", "i4"), ("form", "i4")])
"""A range of the text, the rank of the key or variable that gave it, and its `Form`."""

Span = Any
"""One record of that type."""

FIELD_COUNT = len(ALL_FIELDS)
_HAS_VALUE = 1 << 24  # added to a rank, so that any value beats an empty one


@inlined
def clear(fields: Array) -> None:
    for field in range(FIELD_COUNT):
        span = fields[field]
        span.start = span.end = span.rank = span.form = ABSENT


@inlined
def offer(text: Array, span: Span, start: int, end: int, rank: int, form: int) -> None:
    """Give a field a value, unless it has a better one. `-` is an empty value."""
    if end == start + 1 and peek(text, start, end) == DASH:
        end = start
    rank += _HAS_VALUE if end > start else 0
    if rank > span.rank:
        span.start, span.end, span.rank, span.form = start, end, rank, form


@inlined
def put(span: Span, start: int, end: int) -> None:
    span.start, span.end = start, end


@inlined
def bounds(span: Span) -> tuple[int, int]:
    return widened(span.start), widened(span.end)


@inlined
def filled(span: Span) -> bool:
    return bool(span.end > span.start)


@inlined
def logged(span: Span) -> bool:
    """Whether the format has this field, even if it is empty here."""
    return bool(span.start != ABSENT)
