"""Cuts a line's matched fields down to their values, whatever format they came in."""

from typing import Any

from stream_som._native.arrays import Array
from stream_som._native.jit import helper, inlined
from stream_som._native.scan import (
    BACKSLASH,
    COLON,
    COMMA,
    DASH,
    DOT,
    QUOTE,
    SLASH,
    SPACE,
    find,
    is_digit,
    is_letter,
    peek,
    same,
)
from stream_som.logs.escapes import unescape, unescape_w3c
from stream_som.logs.headers import read_headers
from stream_som.logs.requests import (
    ABSENT,
    AGENT,
    CLIENT,
    COOKIES,
    DATE,
    FORWARDED,
    HOST,
    METHOD,
    PATH,
    QUERY,
    REFERRER,
    REQUEST,
    SITE,
    STATUS,
    TIME,
    USER,
    VISITOR,
    Skip,
)
from stream_som.logs.times import iso_date, read_clock, read_time

_QUESTION, _HASH, _STAR, _H, _SEMICOLON, _EQUALS, _PLUS, _CLOSE, _AT = b"?#*H;=+]@"
_ENCODED_SPACE, _UTC, _GMT, _MS = map(tuple, (b"%20", b"UTC", b"GMT", b"ms"))
_ESCAPED = (USER, VISITOR, REFERRER, AGENT, REQUEST, PATH, QUERY, TIME)
_DASHED = (CLIENT, FORWARDED, USER, VISITOR, HOST, METHOD, PATH, QUERY, REFERRER, AGENT)


@inlined
def _set(fields: Array, field: int, start: int, end: int) -> None:
    fields[field, 0], fields[field, 1] = start, end


@inlined
def _filled(fields: Array, field: int) -> bool:
    return bool(fields[field, 1] > fields[field, 0])


@inlined
def _authority(text: Array, start: int, end: int) -> tuple[int, int]:
    """The range of the host in a URL. It is empty, at `start`, if this is no URL."""
    at = start
    while is_letter(peek(text, at, end)) or peek(text, at, end) == DASH:
        at += 1
    if peek(text, at, end) != COLON or peek(text, at + 2, end) != SLASH:
        return start, start
    start = at = at + 3
    while at < end and text[at] not in (SLASH, _QUESTION, _HASH):
        at += 1
        start = at if text[at - 1] == _AT else start  # a password is no part of the host
    return start, at


@inlined
def _split_request(text: Array, fields: Array) -> bool:
    """Find the method and target in `GET /page HTTP/1.1`. The protocol may be missing."""
    start, end = fields[REQUEST, 0], fields[REQUEST, 1]
    if peek(text, start, end) == SLASH and _filled(fields, METHOD):  # Logstash's "request"
        _set(fields, PATH, start, end)
        return True
    at = start
    while is_letter(peek(text, at, end)):
        at += 1
    if at == start or peek(text, at, end) != SPACE:
        return False
    target = at
    while peek(text, target, end) == SPACE:
        target += 1
    for length in (9, 7):  # " HTTP/1.1" and " HTTP/2"
        cut = end - length
        if cut >= target and (text[cut], text[cut + 1], text[cut + 5]) == (SPACE, _H, SLASH):
            end = cut
            break
    while end > target and text[end - 1] == SPACE:
        end -= 1
    if peek(text, target, end) not in (SLASH, _STAR) and _authority(text, target, end)[1] == target:
        return False
    _set(fields, METHOD, start, at)
    _set(fields, PATH, target, end)
    return True


@inlined
def _split_target(text: Array, fields: Array) -> None:
    start, end = fields[PATH, 0], fields[PATH, 1]
    host, path = _authority(text, start, end)
    if path > host and not _filled(fields, HOST):
        _set(fields, HOST, host, path)
    query = find(text, _QUESTION, path, end)
    if query < end:
        _set(fields, QUERY, query + 1, end)
    # `http://host` asks for the root, so borrow the slash before the host.
    if path == query and path > start:
        path = find(text, SLASH, start, end)
        query = path + 1
    _set(fields, PATH, path, query)


@inlined
def _drop_port(text: Array, fields: Array) -> None:
    """Cut `1.2.3.4:80` and `[::1]:80`, so that each connection is not a new client."""
    start, end = fields[CLIENT, 0], fields[CLIENT, 1]
    colon = end - 1
    while colon > start and is_digit(text[colon]):
        colon -= 1
    if start < colon < end - 1 and text[colon] == COLON:
        five_digits = end - colon == 6  # too long for IPv6, to which HAProxy adds no brackets
        if five_digits or text[colon - 1] == _CLOSE or find(text, COLON, start, end) == colon:
            fields[CLIENT, 1] = colon


@inlined
def _drop_unless_addresses(text: Array, fields: Array) -> None:
    """The field after the agent may be a request's id, which would make each line a new client."""
    marks = 0
    for at in range(fields[FORWARDED, 0], fields[FORWARDED, 1]):
        marks += 2 * (text[at] == DOT) + 3 * (text[at] == COLON)
    if marks < 6:
        fields[FORWARDED, 1] = fields[FORWARDED, 0]


@helper
def _find_cookie(text: Array, fields: Array, name: Array) -> None:
    start, end = fields[COOKIES, 0], fields[COOKIES, 1]
    equals = find(text, _EQUALS, start, end)
    while equals < end:
        at = equals - len(name)
        begins = at == start or (at > start and text[at - 1] in (SPACE, QUOTE, _SEMICOLON, _PLUS))
        encoded = at - 3 >= start and (text[at - 3], text[at - 2], text[at - 1]) == _ENCODED_SPACE
        if (begins or encoded) and same(text, at, name, 0, len(name)):
            stop = at = equals + 1
            while stop < end and text[stop] not in (_SEMICOLON, SPACE, QUOTE, COMMA, BACKSLASH):
                stop += 1
            _set(fields, VISITOR, at, stop)
            return
        equals = find(text, _EQUALS, equals + 1, end)


@inlined
def _read_facts(text: Array, fields: Array, facts: Any) -> bool:
    start, end = fields[TIME, 0], fields[TIME, 1]
    if _filled(fields, DATE):
        midnight = iso_date(text, fields[DATE, 0], fields[DATE, 1])
        time, stop, zoned = read_clock(text, start, end, midnight)
        zoned = True  # W3C times are UTC
    else:
        time, stop, zoned = read_time(text, start, end)
    facts.time, facts.zoned = time, zoned
    if end - stop == 4 and (text[end - 3], text[end - 2], text[end - 1]) in (_UTC, _GMT):
        stop, facts.zoned = end, True
    if time < 0 or stop < end:  # ignoring a zone such as "CET" would shift the time unseen
        return False
    status = 0 if fields[STATUS, 0] == ABSENT else -1
    start, end = fields[STATUS, 0], fields[STATUS, 1]
    if end - start == 3 or peek(text, start + 3, end) == DOT:  # a dataframe exports 200.0
        for at in range(start, start + 3):
            if not is_digit(text[at]):
                return False
            status = max(status, 0) * 10 + text[at] - 48
        status = status if status else -1
    facts.status = status
    return True


@helper
def settle(text: Array, fields: Array, facts: Any, cookie: Array, escaped: bool, w3c: bool) -> int:
    """Finish a matched line, and return the reason to skip it."""
    if escaped and not w3c:
        for field in _ESCAPED:
            fields[field, 1] = unescape(text, fields[field, 0], fields[field, 1])
    if not _read_facts(text, fields, facts):
        return Skip.UNREADABLE.value
    if w3c and find(text, SPACE, fields[AGENT, 0], fields[AGENT, 1]) == fields[AGENT, 1]:
        fields[AGENT, 1] = unescape_w3c(text, fields[AGENT, 0], fields[AGENT, 1])
    if len(cookie) and not _filled(fields, VISITOR):
        _find_cookie(text, fields, cookie)
    for field in _DASHED:
        start = fields[field, 0]
        if fields[field, 1] == start + 1 and text[start] == DASH:
            fields[field, 1] = start
    if fields[USER, 1] == fields[USER, 0] + 2 and text[fields[USER, 0]] == QUOTE:
        fields[USER, 1] = fields[USER, 0]  # Apache's "" for an empty name
    # By default Traefik logs no header, and writes "-" for each. Its lines end in a duration.
    rest = fields[COOKIES, 1]
    if not _filled(fields, AGENT) and rest > 2 and (text[rest - 2], text[rest - 1]) == _MS:
        _set(fields, AGENT, ABSENT, ABSENT)
    read_headers(text, fields, facts)
    _drop_port(text, fields)
    _drop_unless_addresses(text, fields)
    site, stop = _authority(text, fields[REFERRER, 0], fields[REFERRER, 1])
    _set(fields, SITE, site, stop)
    if not (_split_request(text, fields) or _filled(fields, PATH)):
        return Skip.BAD_REQUEST.value
    _split_target(text, fields)
    return Skip.NONE.value
