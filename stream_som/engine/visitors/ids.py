"""A line's ids: finding their rows, linking them, and telling when a crowd shares one."""

from typing import Any, NamedTuple

from stream_som._native.arrays import Array
from stream_som._native.column import Texts
from stream_som._native.index import hash_of, number, unlist
from stream_som._native.jit import helper, inlined
from stream_som._native.scan import digest, widened
from stream_som.engine.visitors.keys import entry_for, put
from stream_som.engine.visitors.table import Role, Shared, TableArrays

NOBODY = -1

# A day's devices set bits among 16, and their browsers among 8. One person with three browsers on
# a dozen networks stays under both limits.
_CROWD_DEVICES = 15  # about 38 of them
_CROWD_DEVICES_BY_BROWSERS = 40


class Id(NamedTuple):
    """A range of text, which is empty if the line has no such id."""

    text: Array
    start: int
    end: int
    key: int  # its hash


@inlined
def id_in(column: Texts, row: int) -> Id:
    start, end = column.starts[row], column.ends[row]
    return Id(column.data, start, end, digest(column.data, start, end, 0) if end > start else 0)


@inlined
def no_id(like: Id) -> Id:
    return Id(like.text, like.start, like.start, like.key & 0)


@inlined
def is_given(id_: Id) -> bool:
    return id_.end > id_.start


@inlined
def quick_row_of(table: TableArrays, id_: Id, adding: bool) -> int:
    """The row under an id, or `NOBODY`. This is for the one search that every line needs."""
    if not is_given(id_):
        return NOBODY
    hashed = hash_of(table.ids, id_.text, id_.start, id_.end)
    return number(table.ids, hashed, id_.text, id_.start, id_.end, adding)


@helper
def row_of(table: TableArrays, id_: Id, adding: bool) -> int:
    return quick_row_of(table, id_, adding)


@inlined
def key_of_row(table: TableArrays, row: int) -> int:
    return digest(table.ids.data, table.ids.starts[row], table.ids.starts[row + 1] - 1, 0)


@inlined
def link_of(table: TableArrays, id_: Id) -> int:
    """The row of the login that an id is linked to, or how it is `Shared`, or `NOBODY`."""
    if not (table.links[-1].key and is_given(id_)):
        return NOBODY
    entry = entry_for(table.links, id_.key)
    if not entry.key or (entry.value >= 0 and table.records[entry.value].role == Role.HOLE.value):
        return NOBODY
    return widened(entry.value)


@helper
def set_link(links: Array, id_: Id, value: int, time: int) -> None:
    entry = entry_for(links, id_.key)
    put(links, entry, id_.key, max(time, widened(entry.time)), value)


@inlined
def earlier_self(table: TableArrays, row: int, is_login: bool, cookie: Id, pseudonym: Id) -> int:
    """The row whose profile should move to a line's best id, whose own row may be `NOBODY`."""
    found, new_cookie = NOBODY, row == NOBODY
    if is_login:
        link = link_of(table, cookie)
        if link != NOBODY:
            return NOBODY
        found, new_cookie = row_of(table, cookie, False), True
    if found == NOBODY and new_cookie and link_of(table, pseudonym) == NOBODY:
        found = row_of(table, pseudonym, False)
    movable = found not in (NOBODY, row) and table.records[found].role != Role.LOGIN.value
    return found if movable else NOBODY


@inlined
def link_to_login(table: TableArrays, device: Id, row: int, time: int) -> None:
    link = link_of(table, device)
    if is_given(device) and link != Shared.BY_CROWD.value:
        set_link(
            table.links, device, row if link in (NOBODY, row) else Shared.BY_LOGINS.value, time
        )


@inlined
def is_crowd(record: Any, device: int, browser: int) -> bool:
    """Note a device that uses a visitor's id. Returns whether there are too many for one person.

    A cookie is not judged by addresses alone, since a phone may change its own all day.
    """
    devices = widened(record.devices) | 1 << (device >> 8 & 15)
    browsers = widened(record.browsers) | 1 << (browser & 7)
    if devices == record.devices and browsers == record.browsers:
        return False
    record.devices, record.browsers = devices, browsers
    many = record.role == Role.LOGIN.value and _bits(devices) >= _CROWD_DEVICES
    return bool(many or _bits(devices) * _bits(browsers) >= _CROWD_DEVICES_BY_BROWSERS)


@helper
def _bits(mask: int) -> int:
    count = 0
    while mask:
        mask, count = mask & (mask - 1), count + 1
    return count


@helper
def vacate(table: TableArrays, row: int) -> None:
    """Make a row a hole that no id or link leads to. Its contents stay until they are erased."""
    unlist(table.ids, row)
    table.records[row].role = Role.HOLE.value
    table.holes[0] += 1
