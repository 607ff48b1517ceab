"""The kernel of admission: each row in turn, through the rules that need memory."""

from typing import Any, NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts
from stream_som._native.index import hash_of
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
from stream_som.engine.visitors.keys import entry_for, first_slot, is_crowded, put
from stream_som.engine.visitors.people import (
    NOBODY,
    Id,
    earlier_self,
    id_in,
    is_crowd,
    is_given,
    key_of_row,
    link_of,
    link_to_login,
    no_id,
    quick_row_of,
    row_of,
    set_link,
    vacate,
)
from stream_som.engine.visitors.table import Role, Shared, TableArrays, Visit
from stream_som.logs.requests import Skip
from stream_som.traffic.views import Cause, IdKind, Kind

FULL_WEIGHT_VIEWS = 10
"""After this many views in a day, a visitor's k-th counts 10/k, so no one owns the model."""

PASSED = np.dtype(
    [
        ("row", "i8"),
        ("key", "i8"),  # a hash of the visitor's id
        ("person", "i8"),  # the same for all the pseudonyms of one address
        ("importance", "f8"),  # how much the view may shape the model, from 0 to 1
        ("visitor", "i4"),  # the number in the table; -1 for a stranger's goal
        ("absorbs", "i4"),  # the visitor whose profile joins this one's before the view, or -1
        ("time", "u4"),  # of the visitor's latest view
        ("views", "u4"),
        ("goals", "u1"),
        ("is_view", "?"),
        ("arrives", "?"),  # the first view of a visit
    ],
    align=True,
)
DEPARTED = np.dtype([("row", "i8"), ("visitor", "i8")])
"""A visitor who was erased, refused, or moved to a better id, and the row that did it."""
MAX_DEPARTURES_PER_ROW = 4

COUNTS = np.dtype(
    [
        ("passed", "i8"),
        ("views", "i8"),
        ("departed", "i8"),
        ("recent_is_crowded", "?"),
        ("links_are_crowded", "?"),
    ]
)
DOUBTED = np.dtype([("count", "i8"), ("visitors", "i4", 2048)])
"""The visitors whose time has come from a line that the clock doubts."""

AHEAD = 8  # rows are hashed so much earlier, to have their places fetched from memory in time
HASHES = np.dtype([("visitor", "i8"), ("page", "i8"), ("visitors_page", "i8")])
FOLDED_BYTES = 512  # of a longer page, letter case counts

_VISIT_GAP = 1800
_PROXY_VIEWS = 200  # a day. A busier visitor may be many people, whose requests only seem linked.
_SPARE_HOLES = 1024
_A, _Z = b"AZ"


class Rows(NamedTuple):
    events: Array
    visitors: Texts
    cookies: Texts
    pseudonyms: Texts
    pages: Texts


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


class Results(NamedTuple):
    verdicts: Array
    passed: Array
    departed: Array
    counts: Array  # one element


class Scratch(NamedTuple):
    hashes: Array  # of the next rows
    folded: Array  # a page in small letters


class _Page(NamedTuple):
    key: int
    for_visitor: int  # a hash of the page and the visitor together


class _Who(NamedTuple):
    """A line's visitor."""

    id: Id  # the best one that is no crowd's
    kind: int
    device: Id  # the next best
    row: int  # under the id, or linked to it
    key: int  # the hash of that row's id
    earlier: int  # the row of the same person under a lesser id
    is_linked: bool


@inlined
def too_many_holes(holes: int, rows: int) -> bool:
    return holes > rows // 16 + _SPARE_HOLES


@kernel
def id_bytes(rows: Rows) -> int:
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
    """Judge rows until a stop is reached or a table needs tending. Returns how many."""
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
            _dismiss(rows, row, best, table, results)
        counts.recent_is_crowded = is_crowded(memory.recent)
        counts.links_are_crowded = is_crowded(table.links)
    return len(rows.events)


@inlined
def _look_ahead(rows: Rows, row: int, table: TableArrays, memory: Memory, scratch: Scratch) -> None:
    if row < len(rows.events):
        visitor, pages = id_in(rows.visitors, row), rows.pages
        page, hashes = (
            _hash_page(rows, row, visitor.key, scratch.folded),
            scratch.hashes[row % AHEAD],
        )
        hashes.visitor, hashes.page, hashes.visitors_page = visitor.key, page.key, page.for_visitor
        hash_of(table.ids, visitor.text, visitor.start, visitor.end)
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

    who = _identify(rows, row, best, table, results)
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
            _settle_identity(who, row, time, table, results, out)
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
def _identify(rows: Rows, row: int, best: Id, table: TableArrays, results: Results) -> _Who:
    event = rows.events[row]
    kind, time = widened(event.id_kind), widened(event.time)
    cookie, pseudonym = id_in(rows.cookies, row), id_in(rows.pseudonyms, row)
    if link_of(table, cookie) == Shared.BY_CROWD.value:
        cookie = no_id(cookie)
    while True:
        device = cookie if is_given(cookie) else pseudonym
        own = quick_row_of(table, best, False)
        link = link_of(table, best) if own == NOBODY else NOBODY
        if own != NOBODY and is_given(device) and event.kind == Kind.VIEW.value:
            record = table.records[own]
            if time // DAY > widened(record.asked_at) // DAY:
                record.devices, record.browsers = 0, 0
            browser = cookie.key if is_given(cookie) else widened(event.browser)
            if is_crowd(record, device.key, browser):
                _depart(table, own, row, results)
                link = Shared.BY_CROWD.value
                set_link(table.links, best, link, time)
        if link != Shared.BY_CROWD.value:
            break
        kind = IdKind.COOKIE.value if is_given(cookie) else IdKind.PSEUDONYM.value
        best, pseudonym = device, pseudonym if is_given(cookie) else no_id(pseudonym)
        cookie = no_id(cookie)

    is_login = kind == IdKind.LOGIN.value
    if link >= 0 and not is_login:
        return _Who(best, kind, device, link, key_of_row(table, link), NOBODY, True)
    earlier = NOBODY
    if is_given(device) and link == NOBODY:
        earlier = earlier_self(table, own, is_login, cookie, pseudonym)
    return _Who(best, kind, device, own, best.key, earlier, False)


@inlined
def _judge_view(
    event: Any, who: _Who, page: int, table: TableArrays, memory: Memory, limits: Limits, out: Any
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
    if event.cause != Cause.UNKNOWN.value:
        return bool(in_moment and event.cause == Cause.SCRIPT.value)
    shape = widened(event.shape_key)
    if is_witness:
        time = widened(event.time)
        in_burst = in_moment and _is_repeat(memory.recent, mix(~visitor, shape), time, 1)
        note_shape(memory.shapes, shape, visitor, in_moment, in_burst)
    return is_automatic(memory.shapes, shape, in_moment)


@inlined
def _settle_identity(
    who: _Who, row: int, time: int, table: TableArrays, results: Results, out: Any
) -> None:
    """For a view that counts: move the person's earlier profile to `out.visitor`, and link ids."""
    records = table.records
    if who.earlier != NOBODY:
        if who.row == NOBODY:
            out.visitor = row_of(table, who.id, True)
        _absorb(records[out.visitor], records[who.earlier], who.row == NOBODY)
        _depart(table, who.earlier, row, results)
        out.absorbs = who.earlier
    record = records[out.visitor]
    record.role = max(widened(record.role), Role.VISITOR.value)
    if who.is_linked:
        set_link(table.links, who.id, who.row, time)
    elif who.kind == IdKind.LOGIN.value:
        record.role = Role.LOGIN.value
        link_to_login(table, who.device, widened(out.visitor), time)


@helper
def _absorb(record: Any, earlier: Any, is_new: bool) -> None:
    record.views += earlier.views
    record.time = max(record.time, earlier.time)
    if is_new:  # the visit goes on under the new id
        record.asked_at, record.views_today = earlier.asked_at, earlier.views_today
        record.route, record.route_time = earlier.route, earlier.route_time
        record.steps, record.visit = earlier.steps, earlier.visit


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


@helper
def _dismiss(rows: Rows, row: int, best: Id, table: TableArrays, results: Results) -> None:
    """Erase whoever is known by one of a row's ids, or linked to its best."""
    event = rows.events[row]
    cookie, pseudonym = id_in(rows.cookies, row), id_in(rows.pseudonyms, row)
    own = row_of(table, best, False)
    lesser = row_of(table, cookie, False), row_of(table, pseudonym, False)
    for visitor in (own, link_of(table, best), lesser[0], lesser[1]):
        if visitor >= 0 and table.records[visitor].role != Role.HOLE.value:
            # A late line from before the visitor agreed is no change of mind.
            late = event.time < table.records[visitor].time
            if event.kind == Kind.ERASURE.value or not late:
                _depart(table, visitor, row, results)


@helper
def _depart(table: TableArrays, visitor: int, row: int, results: Results) -> None:
    vacate(table, visitor)
    departure = results.departed[results.counts[0].departed]
    departure.row, departure.visitor = row, visitor
    results.counts[0].departed += 1
