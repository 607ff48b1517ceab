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
PARDON_SECONDS = 86_400


@inlined
def note_miss(suspects: Array, client: int, time: int, probe: bool, limit: int) -> None:
    """Count a refused request. One for a well-known weak spot counts several times."""
    suspect = suspects[client & (SUSPECTS - 1)]
    if suspect.visitor != client or abs(time - widened(suspect.time)) > PARDON_SECONDS:
        suspect.visitor, suspect.misses = client, 0
    suspect.time = time
    suspect.misses = min(suspect.misses + (_PROBE_WEIGHT if probe else 1), limit)


@inlined
def is_scanner(suspects: Array, client: int, time: int, limit: int) -> bool:
    """Each page found cancels a miss, so a reader who meets broken links is never one."""
    suspect = suspects[client & (SUSPECTS - 1)]
    if not limit or suspect.visitor != client or abs(time - widened(suspect.time)) > PARDON_SECONDS:
        return False
    if suspect.misses < limit:
        suspect.misses = max(suspect.misses - 1, 0)
    return bool(suspect.misses >= limit)


@inlined
def note_request(record: Any, page: int, time: int, pages_per_minute: int) -> None:
    """Keep the rhythm of a visitor's requests, by which pollers and crawlers are known."""
    before = widened(record.asked_at)
    gap = max(time - before, 0)
    change = (gap - widened(record.beat_gap) + 0x8000 & 0xFFFF) - 0x8000  # the gap is stored short
    even = gap > 0 and abs(change) <= min(2 + gap // 100, 30)
    on_beat = even and page & 0xFFFF == record.beat_page
    record.beats = min(widened(record.beats) + 1, 0xFF) if on_beat else 0
    record.beat_page, record.beat_gap, record.asked_at = page & 0xFFFF, gap & 0xFFFF, time
    if time // 60 != before // 60:
        still_at_it = (
            time // 60 == before // 60 + 1 and record.views_in_minute > 2 * pages_per_minute
        )
        record.views_in_minute = pages_per_minute if still_at_it else 0


@inlined
def is_poller(record: Any, limit: int) -> bool:
    """Whether the visitor asks for one page only, at an interval too even for a person."""
    return bool(0 < limit <= record.beats)


@inlined
def is_crawler(record: Any, limit: int) -> bool:
    """Count a page. Returns whether the visitor opens them faster than anyone can read."""
    record.views_in_minute = min(widened(record.views_in_minute) + 1, 0xFFFF)
    return bool(0 < limit < record.views_in_minute)
