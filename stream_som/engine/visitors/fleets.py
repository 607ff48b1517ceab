"""Finds fleets: scripted visitors who each walk the same pages, in one order and at one pace.

The first pages of visits form a tree of routes. A visit is scripted once it ends a full route as
quickly as the last few did. Each step of that route is then marked, so that a later visit is
suspected as soon as it takes a step that mostly scripts take.
"""

from typing import Any

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.jit import helper, inlined
from stream_som._native.scan import mix, widened
from stream_som.engine.visitors.keys import SHARE, count_key
from stream_som.engine.visitors.table import Visit

ROUTE = np.dtype([*SHARE, ("time", "u1"), ("alike", "u1"), ("parent", "u4")], align=True)
"""`time` is the last visit's time to come this far, and `alike` how many in a row matched it."""
ROUTES = 1 << 14  # enough for a fleet with 1% of the views, and small enough to stay in cache

TIME_UNIT = 4  # seconds. A route that takes over 255 of them is read, and not scripted.
_ENOUGH_ALIKE = 2  # so the third visit is the first to be caught
_MAX_ALIKE = 8


@inlined
def start_visit(record: Any) -> None:
    record.route, record.steps, record.route_time = 0, 0, 0
    record.visit = Visit.NO_PAUSE_YET.value


@inlined
def take_step(routes: Array, record: Any, page: int, time: int, full_route: int) -> bool:
    """Note a page view before the record's time is set to it. Returns whether it is a fleet's."""
    if record.steps >= full_route:
        return bool(record.visit == Visit.SCRIPTED.value)
    if record.steps:
        taken = max(time // TIME_UNIT - widened(record.time) // TIME_UNIT, 0)
        record.route_time = min(widened(record.route_time) + taken, 0xFF)
    parent = widened(record.route)
    record.route = mix(parent, page) & 0xFFFFFFFF
    record.steps += 1
    slot = count_key(routes, widened(record.route))
    if slot < 0:
        return False
    route = routes[slot]
    route.parent = parent
    suspected = 2 * widened(route.marked) > route.count
    if record.steps == full_route and (_keeps_pace(route, widened(record.route_time)) or suspected):
        record.visit, suspected = Visit.SCRIPTED.value, True
        _mark(routes, widened(record.route), full_route)
    return bool(suspected)


@helper
def _keeps_pace(route: Any, time: int) -> bool:
    """Whether this visit and those before it took the same time, to within a fifth."""
    before, alike = widened(route.time), widened(route.alike) if route.count > 1 else 0
    matches = route.count > 1 and time < 0xFF and abs(time - before) <= before // 5 + 1
    route.time, route.alike = time, min(alike + 1, _MAX_ALIKE) if matches else max(alike - 2, 0)
    return bool(route.alike >= _ENOUGH_ALIKE)


@helper
def _mark(routes: Array, key: int, steps: int) -> None:
    for _ in range(steps):
        route = routes[key & (ROUTES - 1)]
        if route.key != key:
            return
        route.marked = min(widened(route.marked) + 1, widened(route.count))
        key = widened(route.parent)
