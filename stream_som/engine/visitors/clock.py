"""Log time, which must survive wrong dates with no wall clock to ask.

A line is *near* if it is within a few days of the clock. The clock follows the median of each
block of near lines. Any other line is *astray*: its date may be wrong, or the site may have paused,
or the clock itself may be wrong. Lines that are astray on one side gather support, which near lines
take away eight times as fast. With enough support, the clock leaps to them, forward or back.
"""

from enum import IntEnum
from typing import Any

import numpy as np

from stream_som._native.jit import helper, inlined

HOUR, DAY = 3600, 86_400

FAR_AHEAD = 360 * DAY
"""A line this far ahead is skipped until the clock has leapt to it. A wrong year is further."""

_OLDEST_BACKFILL = 3 * 365 * DAY  # a clock that falls further was wrong, and will not return
_BEFORE_THE_WEB = 631_152_000  # 1990. A machine that has lost its time writes 1970.
_BLOCK, _FIRST_BLOCK, _ASTRAY_BLOCK = 127, 31, 16
_NEAR_LINE_WEIGHT = 8
_PROOFS = ((2000, 0), (384, 240), (32, 7 * DAY))
"""So many lines astray, over so many seconds of their own time, make the clock leap."""
_YOUTH = 4  # a young clock leaps after this many times the lines that it rests on

CLOCK = np.dtype(
    [
        ("now", "i8"),
        ("latest", "i8"),  # the time of the last near line
        ("lines", "i8"),  # the near lines that nothing has spoken against
        ("filled", "i8"),
        ("block", "i8", _BLOCK),  # times of near lines
        ("former", "i8"),  # the time that a backfill has drawn the clock back from, or zero
        ("side", "i8"),  # 1 if the lines astray are ahead, and -1 if they are behind
        ("support", "i8"),
        ("astray_since", "i8"),
        ("astray_visitor", "i8"),  # the key of the last one
        ("astray_lines", "i8"),
        ("astray", "i8", _ASTRAY_BLOCK),  # their latest times
    ]
)


class Date(IntEnum):
    """What the clock makes of a line's time."""

    BELIEVED = 0
    DOUBTED = 1  # ahead of the clock. The line counts, but its time may have to be taken back.
    REFUSED = 2


def nearness(lifetime: int) -> int:
    """How many seconds from the clock a line is near. It is small beside a visitor's lifetime."""
    return min(max(lifetime // 10, HOUR), 3 * DAY)


@inlined
def horizon(clock: Any, near: int) -> int:
    """The latest time that the clock believes."""
    return int(max(clock.now, clock.latest, clock.former) + near)


@inlined
def doubts_are_open(clock: Any) -> bool:
    """Whether lines ahead of the clock may yet turn out to be right."""
    return bool(clock.support > 0 and clock.side > 0)


@inlined
def tick(clock: Any, time: int, visitor: int, near: int) -> int:
    """Take a line's time into account, and return its `Date`."""
    if not clock.lines or clock.now < _BEFORE_THE_WEB <= time:
        _leap(clock, time)
        clock.lines = 0
    if clock.now - near <= time <= max(clock.now, clock.latest) + near:
        _follow(clock, time)
        return Date.BELIEVED.value
    if time >= _BEFORE_THE_WEB or clock.now < _BEFORE_THE_WEB:
        _weigh(clock, time, visitor)
    if time <= horizon(clock, near):
        return Date.BELIEVED.value
    far = time > horizon(clock, FAR_AHEAD) and clock.lines > _FIRST_BLOCK
    return Date.REFUSED.value if far else Date.DOUBTED.value


@inlined
def _follow(clock: Any, time: int) -> None:
    clock.latest, clock.block[clock.filled] = time, time
    clock.filled += 1
    clock.support = max(clock.support - _NEAR_LINE_WEIGHT, 0)
    clock.lines += clock.support == 0
    if clock.filled == _BLOCK or clock.lines == _FIRST_BLOCK:
        median = _median(clock.block[: clock.filled])
        # Lines are a little out of order, so only a real step back is followed.
        clock.now = median if median < clock.now - HOUR else max(clock.now, median)
        clock.filled = 0


@helper
def _weigh(clock: Any, time: int, visitor: int) -> None:
    """Count a line that is astray, and leap if it completes a proof."""
    side = 1 if time > clock.now else -1
    if clock.support and side != clock.side:
        clock.support -= 1
        return
    if not clock.support:
        clock.side, clock.astray_since, clock.astray_lines = side, time, 0
    elif visitor == clock.astray_visitor and time > clock.now + FAR_AHEAD:
        return  # one client does not prove that years have passed
    clock.astray[clock.astray_lines % _ASTRAY_BLOCK], clock.astray_visitor = time, visitor
    clock.astray_lines += 1
    clock.support += 1
    if clock.astray_lines % _ASTRAY_BLOCK:
        return
    median = _median(clock.astray)
    proved = clock.lines <= _FIRST_BLOCK and clock.support >= _YOUTH * clock.lines
    for lines, seconds in _PROOFS:
        proved = proved or (clock.support >= lines and abs(median - clock.astray_since) >= seconds)
    if proved:
        backfill = 0 < clock.now - median < _OLDEST_BACKFILL and clock.lines > _FIRST_BLOCK
        clock.former = max(clock.former, clock.now if backfill else 0)
        clock.lines += clock.support
        _leap(clock, median)


@inlined
def _leap(clock: Any, time: int) -> None:
    clock.now = clock.latest = time
    clock.filled = clock.support = 0


@helper
def _median(times: Any) -> int:
    """Sorts in place, by insertion, since logs are nearly in order."""
    for end in range(1, len(times)):
        at = end
        while at and times[at - 1] > times[at]:
            times[at - 1], times[at] = times[at], times[at - 1]
            at -= 1
    return int(times[len(times) // 2])
