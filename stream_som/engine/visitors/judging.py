"""The kernel of admission: each row in turn, through the rules that need memory."""

from typing import Any, NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.index import has_room, hash_of
from stream_som._native.jit import helper, inlined, kernel
from stream_som._native.scan import digest, mix, peek, prefetch, widened
from stream_som.engine.visitors.background import MOMENT_SECONDS, is_automatic, note_shape
from stream_som.engine.visitors.behaviour import (
    SUSPECTS,
    is_crawler,
    is_poller,
    is_scanner,
    note_miss,
    note_request,
)
from stream_som.engine.visitors.clock import DAY, Date, doubts_are_open, horizon, tick
from stream_som.engine.visitors.fleets import start_visit, take_step
from stream_som.engine.visitors.ids import (
    NOBODY,
    Id,
    id_in,
    is_given,
    row_of,
)
from stream_som.engine.visitors.keys import entry_for, first_slot, is_crowded, put
from stream_som.engine.visitors.people import Who, dismiss, identify, settle_identity
from stream_som.engine.visitors.rows import MAX_DEPARTURES_PER_ROW, Results, Rows
from stream_som.engine.visitors.table import TableArrays, Visit
from stream_som.logs.requests import Skip
from stream_som.traffic.views import Cause, IdKind, Kind

FULL_WEIGHT_VIEWS = 10
"""After this many views in a day, a visitor's k-th counts 10/k, so no one owns the model."""

DOUBTED = np.dtype([("count", "i8"), ("visitors", "i4", 2048)])
"""The visitors whose time has come from a line that the clock doubts."""

AHEAD = 8  # rows are hashed so much earlier, to have their places fetched from memory in time
HASHES = np.dtype([("visitor", "i8"), ("page", "i8"), ("visitors_page", "i8")])
FOLDED_BYTES = 512  # of a longer page, letter case counts

_VISIT_GAP = 1800
_PROXY_VIEWS = 200  # a day. A busier visitor may be many people, whose requests only seem linked.
_ANY_SCRIPT = -1  # as a page in `Memory.recent`
_SPARE_HOLES = 1024
_A, _Z = b"AZ"


class Memory(NamedTuple):
    clock: Array  # one element
    doubted: Array  # one element
    recent: Array  # who viewed what lately
    suspects: Array
    shapes: Array
    routes: Array


class Limits(NamedTuple):
    """As in the settings, with times in seconds."""

    lifetime: int
    near: int
    repeat_seconds: int
    scanner_misses: int
    poller_beats: int
    pages_per_minute: int
    fleet_steps: int
    max_visitors: int
    use_pseudonyms: bool


class Stops(NamedTuple):
    """The kernel returns after so many page views, or when the clock leaves these times."""

    views: int
    not_before: int
    not_after: int


class Scratch(NamedTuple):
    hashes: Array  # of the next rows
    folded: Array  # a page in small letters


class _Page(NamedTuple):
    key: int
    for_visitor: int  # a hash of the page and the visitor together


@inlined
def too_many_holes(holes: int, rows: int) -> bool:
    return holes > rows // 16 + _SPARE_HOLES


@helper
def _id_bytes(rows: Rows) -> int:
    """The most bytes that the rows could add to the table's ids."""
    total = 0
    for ids in (rows.visitors, rows.cookies, rows.pseudonyms):
        for row in range(len(rows.events)):
            total += ids.ends[row] - ids.starts[row]
    return total


@kernel
def judge_rows(
    rows: Rows,
    table: TableArrays,
    memory: Memory,
    limits: Limits,
    stops: Stops,
    results: Results,
    scratch: Scratch,
) -> int:
    """Judge rows until a stop is reached or a table needs tending. Returns how many.

    If the table may lack room, nothing is done, and the result is minus the bytes to reserve.
    """
    length = _id_bytes(rows) + 1
    fits = table.ids.size[0] + len(rows.events) <= len(table.records)
    if not (fits and has_room(table.ids, len(rows.events), length)):
        return -length
    clock, counts = memory.clock[0], results.counts[0]
    for row in range(-AHEAD, len(rows.events)):
        hashes = scratch.hashes[row % AHEAD]
        key, page = hashes.visitor, _Page(hashes.page, hashes.visitors_page)
        _look_ahead(rows, row + AHEAD, table, memory, scratch)
        if row < 0:
            continue
        size, holes = table.ids.size[0], table.holes[0]
        if (
            counts.views == stops.views
            or not stops.not_before <= clock.now <= stops.not_after
            or size - holes > limits.max_visitors
            or too_many_holes(holes, size)
            or counts.recent_is_crowded
            or counts.links_are_crowded
            or counts.departed + MAX_DEPARTURES_PER_ROW > len(results.departed)
        ):
            return row
        best = Id(rows.visitors.data, rows.visitors.starts[row], rows.visitors.ends[row], key)
        event = rows.events[row]
        if event.kind in (Kind.VIEW.value, Kind.GOAL.value):
            results.verdicts[row] = _judge(
                rows, row, best, page, scratch.folded, table, memory, limits, results
            )
        elif event.kind in (Kind.MISS.value, Kind.PROBE.value):
            time, probe = widened(event.time), event.kind == Kind.PROBE.value
            note_miss(memory.suspects, best.key, time, probe, limits.scanner_misses)
        else:
            dismiss(rows, row, best, table, results)
        counts.recent_is_crowded = is_crowded(memory.recent)
        counts.links_are_crowded = is_crowded(table.links)
    return len(rows.events)


@inlined
def _look_ahead(rows: Rows, row: int, table: TableArrays, memory: Memory, scratch: Scratch) -> None:
    if row < len(rows.events):
        visitor, pages = id_in(rows.visitors, row), rows.pages
        page = _hash_page(rows, row, visitor.key, scratch.folded)
        hashes = scratch.hashes[row % AHEAD]
        hashes.visitor, hashes.page, hashes.visitors_page = visitor.key, page.key, page.for_visitor
        hash_of(table.ids, visitor.text, visitor.start, visitor.end)  # which fetches its slot
        prefetch(memory.suspects, visitor.key & (SUSPECTS - 1))
        prefetch(memory.recent, first_slot(memory.recent, page.for_visitor))
        prefetch(pages.data, pages.starts[min(row + AHEAD, len(pages.starts) - 1)])


@inlined
def _hash_page(rows: Rows, row: int, visitor: int, folded: Array) -> _Page:
    """The hashes ignore the case of ASCII letters."""
    text, start, end = rows.pages.data, rows.pages.starts[row], rows.pages.ends[row]
    if rows.events[row].has_capitals and end - start <= len(folded):
        for at in range(end - start):
            byte = peek(text, start + at, end)
            folded[np.uint32(at)] = byte | 32 if _A <= byte <= _Z else byte
        text, start, end = folded, 0, end - start
    return _Page(digest(text, start, end, 0), digest(text, start, end, visitor))


@inlined
def _judge(
    rows: Rows,
    row: int,
    best: Id,
    page: _Page,
    folded: Array,
    table: TableArrays,
    memory: Memory,
    limits: Limits,
    results: Results,
) -> int:
    """Judge a view or a goal, add it to `results.passed` if it counts, and return its `Skip`."""
    event, clock = rows.events[row], memory.clock[0]
    time = widened(event.time)
    date = tick(clock, time, best.key, limits.near)
    if memory.doubted[0].count and not doubts_are_open(clock):
        _take_back_times(memory.doubted[0], table.records, clock, limits.near)
    if date == Date.REFUSED.value:
        return Skip.FUTURE.value

    who = identify(rows, row, best, table, results)
    if not is_given(who.id):
        return Skip.NO_VISITOR.value
    if who.kind == IdKind.PSEUDONYM.value and not limits.use_pseudonyms:
        return Skip.OPTED_OUT.value
    # Anyone can put a name on a request, so a scanner is known by its device.
    client = who.device if who.kind == IdKind.LOGIN.value and is_given(who.device) else who.id
    if is_scanner(memory.suspects, client.key, time, limits.scanner_misses):
        return Skip.SCANNER.value

    out = results.passed[results.counts[0].passed]
    out.row, out.key, out.absorbs = row, who.key, NOBODY
    out.visitor = who.row if who.row != NOBODY else who.earlier
    verdict = Skip.NONE.value
    if event.kind == Kind.VIEW.value:
        if who.key != best.key:
            page = _hash_page(rows, row, who.key, folded)
        verdict = _judge_view(event, who, page.for_visitor, table, memory, limits, out)
        # A goal may be a pixel, but not a link that was only prefetched.
        if verdict and (verdict != Skip.BACKGROUND.value or event.cause == Cause.SCRIPT.value):
            return verdict
        if not verdict:
            settle_identity(who, row, time, table, results, out)
            _count_view(event, page.key, table.records[out.visitor], memory.routes, limits, out)
            by_address = who.kind == IdKind.PSEUDONYM.value and not who.is_linked
            out.person = mix(1, widened(event.network)) if by_address else who.key
            results.counts[0].views += 1
        if date == Date.DOUBTED.value and out.is_view:
            doubted = memory.doubted[0]
            doubted.visitors[doubted.count % len(doubted.visitors)] = out.visitor
            doubted.count += 1
    # A purchase is often a POST, then a redirect to the same page, then a reload.
    goals = widened(event.goals)
    if goals and not _is_repeat(memory.recent, mix(who.key, goals), time, limits.repeat_seconds):
        out.goals = goals
    if out.is_view or out.goals:
        results.counts[0].passed += 1
    return verdict


@inlined
def _judge_view(
    event: Any, who: Who, page: int, table: TableArrays, memory: Memory, limits: Limits, out: Any
) -> int:
    """The reason to skip a view by `out.visitor`. A stranger who passes is given a row."""
    time, is_new = widened(event.time), out.visitor == NOBODY
    in_moment, is_witness = False, True
    if not is_new:
        record = table.records[out.visitor]
        if time + limits.near < record.time and record.time > horizon(memory.clock[0], limits.near):
            record.time = time  # it came from a wrong date
        if time + max(limits.lifetime, limits.near) < record.time:
            return Skip.STALE.value
        in_moment = abs(time - widened(record.asked_at)) <= MOMENT_SECONDS
        # Quick requests are no evidence if the visitor makes no others, or may be many people.
        is_witness = record.views_today < _PROXY_VIEWS and not (
            in_moment and record.visit == Visit.NO_PAUSE_YET.value
        )
    if _is_background(event, who.key, in_moment, is_witness, memory):
        return Skip.BACKGROUND.value
    if is_new:
        out.visitor = row_of(table, who.id, True)
    record = table.records[out.visitor]
    note_request(record, page, time, limits.pages_per_minute)
    if is_poller(record, limits.poller_beats):
        return Skip.POLLER.value
    if _is_repeat(memory.recent, page, time, limits.repeat_seconds) and not is_new:
        return Skip.REPEAT.value
    if is_crawler(record, limits.pages_per_minute):
        return Skip.CRAWLER.value
    return Skip.NONE.value


@inlined
def _is_background(
    event: Any, visitor: int, in_moment: bool, is_witness: bool, memory: Memory
) -> bool:
    if event.cause == Cause.CLICK.value:
        return False
    time, shape = widened(event.time), widened(event.shape_key)
    if event.cause == Cause.SCRIPT.value:  # a slow page's requests outlast the moment
        key = mix(visitor, _ANY_SCRIPT)
        last = entry_for(memory.recent, key)
        follows_another = last.key != 0 and abs(time - widened(last.time)) <= 1
        put(memory.recent, last, key, time, 0)
        return bool(in_moment or follows_another)
    if is_witness:
        in_burst = in_moment and _is_repeat(memory.recent, mix(~visitor, shape), time, 1)
        note_shape(memory.shapes, shape, visitor, in_moment, in_burst)
    return is_automatic(memory.shapes, shape, in_moment)


@inlined
def _count_view(
    event: Any, page: int, record: Any, routes: Array, limits: Limits, out: Any
) -> None:
    time, before = widened(event.time), widened(record.time)
    if time // DAY > before // DAY:
        record.views_today = 0
    out.arrives = time > before + _VISIT_GAP
    if out.arrives:
        start_visit(record)
    elif time > before + MOMENT_SECONDS and record.visit == Visit.NO_PAUSE_YET.value:
        record.visit = Visit.HAS_PAUSED.value
    scripted = take_step(routes, record, page, time, limits.fleet_steps)
    record.time = max(before, time)
    record.views += 1
    record.views_today = min(widened(record.views_today) + 1, 0xFFFF)
    out.time, out.views, out.is_view = record.time, record.views, True
    out.importance = 0.0 if scripted else min(1.0, FULL_WEIGHT_VIEWS / widened(record.views_today))


@inlined
def _is_repeat(recent: Array, key: int, time: int, window: int) -> bool:
    """Whether the key was counted within the window. If not, it is counted now."""
    entry = entry_for(recent, key)
    if entry.key and abs(time - widened(entry.time)) < window:
        return True
    put(recent, entry, key, time, 0)
    return False


@helper
def _take_back_times(doubted: Any, records: Array, clock: Any, near: int) -> None:
    """The doubts are settled. Give the clock's time to the visitors who are still ahead of it."""
    for visitor in doubted.visitors[: min(doubted.count, len(doubted.visitors))]:
        if 0 <= visitor < len(records) and records[visitor].time > horizon(clock, near):
            records[visitor].time = records[visitor].asked_at = clock.latest
    doubted.count = 0
