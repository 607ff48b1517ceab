"""Matches one line against one template. It never backtracks, so its time is linear."""

from typing import Any

from stream_som._native.arrays import Array
from stream_som._native.jit import helper, inlined
from stream_som._native.scan import (
    BACKSLASH,
    COLON,
    COMMA,
    DASH,
    QUOTE,
    SLASH,
    SPACE,
    TAB,
    find,
    is_blank,
    is_digit,
    is_letter,
    peek,
)
from stream_som.logs.escapes import closing_quote, unescape_hex
from stream_som.logs.requests import AGENT, COOKIES, DATE, PATH, REFERRER
from stream_som.logs.templates import Kind, Templates
from stream_som.logs.times import iso_date, month_at, read_time

_OPEN, _CLOSE, _BRACE, _UNBRACE, _BAR, _PLUS, _HASH = b"[]{}|+#"
_NO = -1


@inlined
def _past_literal(text: Array, at: int, end: int, literals: Array, step: Any) -> int:
    for k in range(step.start, step.end):
        byte = peek(text, at, end)
        if byte != literals[k] and not (byte == TAB and literals[k] == SPACE):
            return _NO
        at += 1
    return at


@inlined
def _fits(text: Array, at: int, end: int, literals: Array, step: Any) -> bool:
    """Whether a step could start here. This is how a stray quote is told from a closing one."""
    if step.optional or (step.kind == Kind.END.value and step.start == step.end):
        return at == end or is_blank(peek(text, at, end))
    at = _past_literal(text, at, end, literals, step)
    if at == _NO:
        return False
    byte = peek(text, at, end)
    if step.kind == Kind.QUOTED.value:
        return byte == QUOTE
    return step.kind != Kind.NUMBER.value or is_digit(byte) or byte in (DASH, _PLUS)


@inlined
def _word_end(text: Array, at: int, end: int, stop: int) -> int:
    while peek(text, at, end) > SPACE and peek(text, at, end) != stop:
        at += 1
    return at


@helper
def _rare_end(text: Array, at: int, end: int, kind: int, fields: Array) -> int:
    """Where a field of an envelope, or of HAProxy, ends."""
    if kind == Kind.SYSLOG_TIME.value:
        stop = at + 15 - (peek(text, at + 8, end) == COLON)  # the day may lack its padding
        return stop if peek(text, stop - 3, end) == COLON and month_at(text, at, end) else _NO
    if kind == Kind.TAG.value:
        stop = _word_end(text, at, end, COLON)
        # A tag is a program's name, and not an address and port, or the start of some JSON.
        named = is_letter(peek(text, at, end)) or peek(text, stop + 1, end) == SPACE
        return stop + 1 if named and peek(text, stop, end) == COLON else _NO
    if kind == Kind.DATA.value:
        if peek(text, at, end) == DASH:
            return at + 1
        while peek(text, at, end) == _OPEN:
            while at < end and text[at] != _CLOSE:
                at += 1 + (text[at] == BACKSLASH)
            at += 1
        return at if at <= end else _NO
    if peek(text, at, end) == _BRACE:
        _read_captures(text, at + 1, find(text, _UNBRACE, at, end), fields)
    while peek(text, at, end) == _BRACE:
        at = find(text, _UNBRACE, at, end) + 2
    return at if at <= end else _NO


@helper
def _read_captures(text: Array, at: int, end: int, fields: Array) -> None:
    """HAProxy does not say which headers it captured, but an agent and a URL are plain to see."""
    while at < end:
        stop = find(text, _BAR, at, end)
        slash = find(text, SLASH, at, stop)
        if is_digit(peek(text, slash + 1, stop)) and is_letter(text[at]):
            decoded = unescape_hex(text, at, stop, _HASH)
            fields[AGENT, 0], fields[AGENT, 1] = at, decoded
        elif peek(text, slash + 1, stop) == SLASH:
            fields[REFERRER, 0], fields[REFERRER, 1] = at, stop
        at = stop + 1


@inlined
def _cell_end(text: Array, at: int, end: int) -> int:
    if peek(text, at, end) != QUOTE:
        return _word_end(text, at, end, SPACE)
    while peek(text, at, end) == QUOTE:  # a doubled quote continues the value
        at = find(text, QUOTE, at + 1, end) + 1
    return at if at <= end else _NO


@inlined
def match_template(
    text: Array, at: int, end: int, templates: Templates, first: int, fields: Array
) -> tuple[bool, int]:
    """Fill `fields` from a line. Returns whether it matched, and how far it got."""
    steps, literals = templates.steps, templates.literals
    for index in range(first, len(steps)):
        step = steps[index]
        start = _past_literal(text, at, end, literals, step)
        quoted = start != _NO and peek(text, start, end) == QUOTE
        if (step.optional and not quoted) or (step.kind == Kind.END.value and start != _NO):
            break
        if start == _NO:
            return False, at
        after = steps[index + 1]
        following = literals[after.start] if after.end > after.start else SPACE
        kind = step.kind
        if kind == Kind.QUOTED.value:
            stop = closing_quote(text, start + 1, end) if quoted else end
            while stop < end and not _fits(text, stop + 1, end, literals, after):
                stop = closing_quote(text, stop + 1, end)
            stop = stop + 1 if stop < end else _NO
        elif kind == Kind.NUMBER.value:
            stop = start + (peek(text, start, end) in (DASH, _PLUS))
            while is_digit(peek(text, stop, end)):
                stop += 1
            stop = stop if stop > start else _NO
        elif kind == Kind.ADDRESSES.value:
            stop = find(text, QUOTE, start + 1, end) + 1 if quoted else start
            stop = stop if quoted else _word_end(text, start, end, following)
            while start < stop < end and text[stop - 1] == COMMA and text[stop] == SPACE:
                stop = _word_end(text, stop + 1, end, following)
            stop = stop if start < stop <= end else _NO
        elif kind == Kind.WORD.value:
            joined = after.field == PATH and after.start == after.end  # as in $host$request_uri
            stop = _word_end(text, start, end, SLASH if joined else following)
            # These belong to a list of addresses, or to a syslog tag.
            if quoted or (stop > start and text[stop - 1] in (COMMA, COLON) and step.field != PATH):
                stop = _NO
        elif kind == Kind.TEXT.value:
            stop = end if after.kind == Kind.END.value and following == SPACE else start
            while stop < end and not _fits(text, stop, end, literals, after):
                stop += 1
            stop = stop if _fits(text, stop, end, literals, after) else _NO
        elif kind == Kind.TIME.value:
            time, stop, _ = read_time(text, start, end)
            stop = stop if time >= 0 else _NO
        elif kind == Kind.CELL.value:
            stop = _cell_end(text, start, end)
            if step.field == DATE and (stop - start != 10 or iso_date(text, start, stop) < 0):
                stop = _NO  # without this, any line with enough words would match
        elif kind == Kind.REST.value:
            stop = end
        else:
            stop = _rare_end(text, start, end, kind, fields)
        if stop == _NO:
            return False, start
        if step.field >= 0:
            strip = quoted and kind in (Kind.QUOTED.value, Kind.ADDRESSES.value, Kind.CELL.value)
            fields[step.field, 0], fields[step.field, 1] = start + strip, stop - strip
        at = stop
    if fields[COOKIES, 0] < 0:  # sites often add the cookies after the agent
        fields[COOKIES, 0] = fields[AGENT, 1] if fields[AGENT, 1] > fields[REFERRER, 1] else at
        fields[COOKIES, 1] = end
    return True, at
