"""Bots that look like browsers, known by what they do. Reading a lot is not one of the signs."""

from typing import Any

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.jit import inlined
from stream_som._native.scan import widened

SUSPECT = np.dtype([("visitor", "i8"), ("time", "u4"), ("misses", "i4")])
SUSPECTS = 1 << 14
"""Scanners have a small table of their own, since most never view a page."""

_PROBE_WEIGHT = 4
_PARDON_SECONDS = 86_400


@inlined
def note_miss(suspects: Array, visitor: int, time: int, probe: bool, limit: int) -> None:
    """Count a refused request. One for a well-known weak spot counts several times."""
    suspect = suspects[visitor & (SUSPECTS - 1)]
    if suspect.visitor != visitor or time > suspect.time + _PARDON_SECONDS:
        suspect.visitor, suspect.misses = visitor, 0
    suspect.time = time
    suspect.misses = min(suspect.misses + (_PROBE_WEIGHT if probe else 1), limit)


@inlined
def is_scanner(suspects: Array, visitor: int, time: int, limit: int) -> bool:
    """Each page found cancels a miss, so a reader who meets broken links is never one."""
    suspect = suspects[visitor & (SUSPECTS - 1)]
    if limit == 0 or suspect.visitor != visitor or time > suspect.time + _PARDON_SECONDS:
        return False
    if suspect.misses < limit:
        suspect.misses = max(suspect.misses - 1, 0)
    return bool(suspect.misses >= limit)


@inlined
def is_poller(record: Any, page: int, time: int, limit: int) -> bool:
    """Whether the visitor asks for one page only, at an interval too even for a person."""
    page &= 0xFFFFFFFF
    gap = max(time - widened(record.beat_time), 0)
    even = gap > 0 and abs(gap - widened(record.beat_gap)) <= min(2 + gap // 100, 30)
    record.beats = min(record.beats + 1, 255) if even and page == record.beat_page else 0
    record.beat_page, record.beat_time, record.beat_gap = page, time, gap
    return bool(0 < limit <= record.beats)


@inlined
def is_crawler(record: Any, time: int, limit: int) -> bool:
    """Whether the visitor opens different pages faster than anyone can read."""
    minute = time // 60 & 0xFFFF
    if minute != record.minute:
        still_at_it = minute == record.minute + 1 and record.views_in_minute > 2 * limit
        record.minute, record.views_in_minute = minute, limit if still_at_it else 0
    record.views_in_minute = min(record.views_in_minute + 1, 0xFFFF)
    return bool(0 < limit < record.views_in_minute)
