"""Works out whose a line is, so that one person is one visitor.

A line has up to three ids: a login, a cookie and a pseudonym, from best to least.

- A profile moves to a better id that appears beside its own. A pseudonym's moves only to a cookie
  that is new, since a request without a known cookie came from someone else.
- The id beside a login is linked to it, so later lines that are logged out count for the login.
  A second login on that id ends the link for good.
- A login or cookie that a crowd of devices uses is no id, and the line's next one serves.
"""

from typing import Any, NamedTuple

from stream_som._native.jit import helper, inlined
from stream_som._native.scan import widened
from stream_som.engine.visitors.clock import DAY
from stream_som.engine.visitors.ids import (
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
from stream_som.engine.visitors.rows import Results, Rows
from stream_som.engine.visitors.table import Role, Shared, TableArrays
from stream_som.traffic.views import IdKind, Kind


class Who(NamedTuple):
    """A line's visitor."""

    id: Id  # the best one that is no crowd's
    kind: int
    device: Id  # the next best
    row: int  # under the id, or linked to it
    key: int  # the hash of that row's id
    earlier: int  # the row of the same person under a lesser id
    is_linked: bool


@inlined
def identify(rows: Rows, row: int, best: Id, table: TableArrays, results: Results) -> Who:
    """Whose a row is. This changes no profile, but forgets an id that proves to be a crowd's."""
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
        return Who(best, kind, device, link, key_of_row(table, link), NOBODY, True)
    earlier = NOBODY
    if is_given(device) and link == NOBODY:
        earlier = earlier_self(table, own, is_login, cookie, pseudonym)
    return Who(best, kind, device, own, best.key, earlier, False)


@inlined
def settle_identity(
    who: Who, row: int, time: int, table: TableArrays, results: Results, out: Any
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


@helper
def dismiss(rows: Rows, row: int, best: Id, table: TableArrays, results: Results) -> None:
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
