"""Turns the fields that a matcher found into a request, whatever format they came in."""

from typing import Any

from stream_som._native.arrays import Array
from stream_som._native.jit import helper, inlined
from stream_som._native.scan import COLON, QUOTE, SLASH, SPACE, find, is_digit, is_letter, peek
from stream_som.logs.fields import COOKIES, DATE, MESSAGE, REQUEST, REST, STATUS, TYPE, Form
from stream_som.logs.formats.words import Word
from stream_som.logs.grammar import Grammar
from stream_som.logs.kernels.clients import settle_client
from stream_som.logs.kernels.escapes import unescape
from stream_som.logs.kernels.headers import read_headers, read_labelled
from stream_som.logs.kernels.names import meanings
from stream_som.logs.kernels.spans import FIELD_COUNT, Span, bounds, filled, logged, put
from stream_som.logs.kernels.targets import find_site, split_request, split_target
from stream_som.logs.kernels.times import iso_date, read_clock, read_time
from stream_som.logs.requests import (
    BLANK_STATUS,
    CATEGORY,
    CLIENT,
    EVENT_NAME,
    FORWARDED,
    MAX_ID_BYTES,
    MAX_PATH_BYTES,
    METHOD,
    NO_STATUS,
    PATH,
    TIME,
    USER,
    VISITOR,
    Fetch,
    Skip,
)

_OPEN, _CLOSE, _ZERO, _U, _T, _C, _G, _M = b"[]0UTCGM"
_SHORTEST_TIME = 9  # an epoch in seconds


@inlined
def is_request(fields: Array) -> bool:
    """An envelope has a time and may have a path, but it has no status and no visitor."""
    who = False
    for field in (CLIENT, STATUS, USER, VISITOR, FORWARDED):
        who |= logged(fields[field])
    named = filled(fields[EVENT_NAME]) or (filled(fields[TYPE]) and not logged(fields[MESSAGE]))
    what = logged(fields[REQUEST]) or logged(fields[PATH]) or named
    return who and what and (logged(fields[TIME]) or logged(fields[DATE]))


@helper
def _holds_another_request(text: Array, rest: Span) -> bool:
    """Whether a second line has run into this one, which `] "GET /` shows."""
    at, end = bounds(rest)
    while at < end:
        at = find(text, _CLOSE, at, end) + 1
        if peek(text, at, end) == SPACE and peek(text, at + 1, end) == QUOTE:
            at += 2
            while is_letter(peek(text, at, end)):
                at += 1
            if peek(text, at, end) == SPACE and peek(text, at + 1, end) == SLASH:
                return True
    return False


@inlined
def _read_when(text: Array, fields: Array, facts: Any) -> None:
    stamp, date = fields[TIME], fields[DATE]
    start, end = bounds(stamp)
    if filled(date) and peek(text, start + 2, end) == COLON:
        time, stop, zoned = read_clock(text, start, end, iso_date(text, *bounds(date)))
    else:
        if filled(date) and end - start < _SHORTEST_TIME:  # Fluent Bit's `date` is a whole time
            start, end = bounds(date)
            put(stamp, start, end)
        if peek(text, start, end) == _OPEN:  # Apache's %t brings its brackets into JSON
            start, end = start + 1, end - 1
        time, stop, zoned = read_time(text, start, end)
    if end - stop == 4:
        zone = peek(text, end - 3, end), peek(text, end - 2, end), peek(text, end - 1, end)
        if zone == (_U, _T, _C) or zone == (_G, _M, _T):
            stop, zoned = end, True
    is_w3c = fields[PATH].form == Form.W3C.value and stamp.form != Form.LOCAL.value
    facts.zoned = zoned or is_w3c or stamp.form == Form.UTC.value
    facts.timed = time >= 0 and stop == end  # to ignore a zone such as "CET" would shift the time
    facts.time = max(time, 0)


@inlined
def _read_status(text: Array, span: Span) -> int:
    """Three digits, which a dataframe may export as 200.0."""
    start, end = bounds(span)
    status, at = 0, start
    while is_digit(peek(text, at, min(end, start + 4))):
        status, at = status * 10 + peek(text, at, end) - _ZERO, at + 1
    if at - start == 3 and status:
        return status
    return BLANK_STATUS if logged(span) else NO_STATUS


@helper
def _is_other_event(text: Array, fields: Array, words: Array) -> bool:
    """Whether a record is an event other than a page view. Its name is left in `EVENT_NAME`."""
    name, page_words = fields[EVENT_NAME], Word.PAGE_EVENT.value
    has_status = logged(fields[STATUS])
    if logged(fields[REQUEST]) or (has_status and logged(fields[METHOD])):
        name.end = name.start  # in a server's log, these keys mean other things
    elif not (filled(name) or has_status):
        put(name, *bounds(fields[TYPE]))
        page_words |= Word.PAGE_TYPE.value
    start, end = bounds(name)
    return start < end and not meanings(text, start, end, words) & page_words


@inlined
def _is_oversized(fields: Array) -> bool:
    user, visitor, path = fields[USER], fields[VISITOR], fields[PATH]
    longest_id = max(user.end - user.start, visitor.end - visitor.start)
    return bool(longest_id > MAX_ID_BYTES or path.end - path.start > MAX_PATH_BYTES)


@inlined
def settle(text: Array, fields: Array, grammar: Grammar, escaped: bool, facts: Any) -> int:
    """Cut `fields` down to their values, and fill `facts`. Returns the reason to skip the row.

    `escaped` says that the record holds backslashes, which its format uses as escapes.
    """
    if filled(fields[REST]) and _holds_another_request(text, fields[REST]):
        return Skip.UNREADABLE.value
    if escaped:
        for field in range(FIELD_COUNT):
            span = fields[field]
            if filled(span) and field != REST and field != MESSAGE:
                span.end = unescape(text, *bounds(span), False)
    _read_when(text, fields, facts)
    if not (facts.timed or grammar.has_time_format):
        return Skip.UNREADABLE.value
    facts.status = _read_status(text, fields[STATUS])

    # Sites often add the cookies after the agent, where a forwarded list may be too.
    for field in (COOKIES, FORWARDED, REST):
        if filled(fields[field]):
            read_labelled(text, fields[field], grammar.labels, fields)
    read_headers(text, fields, grammar.words, grammar.labels.consent, facts)
    settle_client(text, fields, grammar.words)
    find_site(text, fields)
    split_request(text, fields)
    if filled(fields[PATH]):
        split_target(text, fields)
    facts.oversized = _is_oversized(fields)

    start, end = bounds(fields[CATEGORY])
    if start < end and meanings(text, start, end, grammar.words) & Word.NO_CATEGORY.value:
        fields[CATEGORY].end = start
    if filled(fields[EVENT_NAME]) or filled(fields[TYPE]):
        if _is_other_event(text, fields, grammar.words):
            return Skip.EVENT.value
        if filled(fields[EVENT_NAME]) and facts.fetch == Fetch.UNKNOWN.value:
            facts.fetch = Fetch.DOCUMENT.value
    return Skip.NONE.value if filled(fields[PATH]) else Skip.BAD_REQUEST.value
