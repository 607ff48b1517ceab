"""Log time, which must survive bad timestamps.

The clock is the median time of fixed-count blocks of lines, and never goes back.
"""

from typing import Any

import numpy as np

from stream_som._native.jit import helper, inlined

FAR_AHEAD = 180 * 86_400
_FIRST_BLOCK, _BLOCK = 31, 127

CLOCK = np.dtype([("now", "i8"), ("filled", "i8"), ("block", "i8", _BLOCK)])


@helper
def _close_block(clock: Any) -> None:
    times = clock.block[: clock.filled]
    for at in range(1, len(times)):  # an insertion sort, since logs are nearly in order
        while at and times[at - 1] > times[at]:
            times[at - 1], times[at] = times[at], times[at - 1]
            at -= 1
    median = times[len(times) // 2]
    # A leap is believed only when every line agrees, as after a long pause in the log.
    if clock.now == 0 or median <= clock.now + FAR_AHEAD or times[0] > clock.now + FAR_AHEAD:
        clock.now = max(clock.now, median)
    clock.filled = 0


@inlined
def tick(clock: Any, time: int) -> bool:
    """Take a line's time into account. Returns whether it is believable."""
    clock.block[clock.filled] = time
    clock.filled += 1
    if clock.filled == (_BLOCK if clock.now else _FIRST_BLOCK):
        _close_block(clock)
    return bool(clock.now == 0 or time <= clock.now + FAR_AHEAD)
