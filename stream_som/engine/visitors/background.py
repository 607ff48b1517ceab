"""Tells what a page asks for by itself from what a person clicks, where no header says.

A request for a page's data is background if it comes within a moment of the page before it.
An ordinary request in that moment may be a quickly opened tab, so it takes evidence from many
visitors about requests of its shape. Either nearly all of them come in such a moment, as pixels do,
or many come several to a second, as prefetches do.
"""

from typing import Any

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.jit import helper, inlined
from stream_som._native.scan import widened
from stream_som.engine.visitors.keys import SHARE, count_key

SHAPE = np.dtype(
    [
        *SHARE,  # `marked` counts the requests that came in a moment
        ("visitors", "u1"),  # who made those
        ("last_visitor", "u2"),
        ("bursts", "f4"),  # the recent share that came in the same second as another
    ],
    align=True,
)
SHAPES = 1 << 14

MOMENT_SECONDS = 3  # logs have whole seconds, and a page takes one or two to load
_ENOUGH_VISITORS = 8
_NEARLY_ALL = 0.9  # of the pages that people choose, under a fifth come so soon
_ALL, _ENOUGH_FOR_ALL = 0.97, 64  # then a late one is background too
_MANY_BURSTS = 0.2  # three prefetches for each click give about 0.4
_BURST_MEMORY = 256  # requests


@inlined
def note_shape(shapes: Array, key: int, visitor: int, in_moment: bool, in_burst: bool) -> None:
    slot = count_key(shapes, key)
    if slot >= 0:
        _note(shapes[slot], visitor & 0xFFFF, in_moment, in_burst)


@helper
def _note(shape: Any, visitor: int, in_moment: bool, in_burst: bool) -> None:
    if shape.count == 1:
        shape.visitors, shape.bursts = 0, 0.0
    share = float(shape.bursts)
    shape.bursts = share + (int(in_burst) - share) / min(widened(shape.count), _BURST_MEMORY)
    if in_moment:
        shape.marked += 1
        if shape.last_visitor != visitor and shape.visitors < _ENOUGH_VISITORS:
            shape.visitors += 1
        shape.last_visitor = visitor


@inlined
def is_automatic(shapes: Array, key: int, in_moment: bool) -> bool:
    """Whether the evidence says that a page made an ordinary request of this shape."""
    shape = shapes[key & (SHAPES - 1)]
    if shape.key != key or shape.visitors < _ENOUGH_VISITORS:
        return False
    share = widened(shape.marked) / widened(shape.count)
    if in_moment:
        return bool(share >= _NEARLY_ALL or float(shape.bursts) >= _MANY_BURSTS)
    return bool(share >= _ALL and shape.count >= _ENOUGH_FOR_ALL)
