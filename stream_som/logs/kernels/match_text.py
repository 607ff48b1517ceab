"""Matches one line against one template. It never backtracks, so its time is linear.

The rules are strict where a line that was cut short and run into the next could otherwise pass
for one request, with part of the second line as its user or its path.
"""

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
    TAB,
    find,
    is_blank,
    is_digit,
    is_letter,
    peek,
    widened,
)
from stream_som.logs.fields import DATE, NO_FIELD, REQUEST, REST, STATUS, Form
from stream_som.logs.kernels.escapes import closing_quote, unescape_hex
from stream_som.logs.kernels.shapes import has_address
from stream_som.logs.kernels.spans import offer, put
from stream_som.logs.kernels.times import month_at, read_time
from stream_som.logs.requests import AGENT, CLIENT, FORWARDED, PATH, REFERRER, TIME, USER
from stream_som.logs.templates import Kind, Templates

_OPEN, _CLOSE, _BRACE, _UNBRACE, _BAR, _PLUS, _HASH, _SEMICOLON, _EQUALS, _STAR = b"[]{}|+#;=*"
_NO = -1
"""In place of where something ends, if it is not there."""


@inlined
def _past_literal(text: Array, at: int, end: int, literals: Array, step: Any) -> int:
    for k in range(step.start, step.end):
        byte, wanted = peek(text, at, end), peek(literals, k, k + 1)
        if byte != wanted and not (byte == TAB and wanted == SPACE):
            return _NO
        at += 1
    return at


@inlined
def _at_blank(text: Array, at: int, end: int) -> bool:
    return peek(text, at, end) <= SPACE


@inlined
def _needs_quotes(kind: int) -> bool:
    return kind == Kind.QUOTED.value or kind == Kind.QUOTED_VALUE.value


@inlined
def _fits(text: Array, at: int, end: int, literals: Array, step: Any) -> bool:
    """Whether a step could start here. This is how a stray quote is told from a closing one."""
    if step.optional or (step.kind == Kind.END.value and step.start == step.end):
        return _at_blank(text, at, end)
    at = _past_literal(text, at, end, literals, step)
    if at == _NO:
        return False
    byte = peek(text, at, end)
    if step.kind == Kind.NUMBER.value:
        return is_digit(byte) or byte in (DASH, _PLUS)
    return byte == QUOTE or not _needs_quotes(step.kind)


@inlined
def _word_end(text: Array, at: int, end: int, stop: int) -> int:
    while peek(text, at, end) > SPACE and peek(text, at, end) != stop:
        at += 1
    return at


@inlined
def _quoted_end(text: Array, start: int, end: int, literals: Array, step: Any, after: Any) -> int:
    """Old servers leave a quote in a value unescaped, but a second line brings quotes too.

    So the match ends at a quote that opens a value, or at a request with a quote and an address.
    """
    close, strays = start, 0
    while True:
        close = closing_quote(text, close + 1, end)
        if close < end and _fits(text, close + 1, end, literals, after):
            torn = strays and step.field == REQUEST and has_address(text, start, close)
            return _NO if torn else close + 1
        if close >= end or peek(text, close - 1, end) in (SPACE, _BRACE):
            return _NO
        strays += 1


@inlined
def _text_end(text: Array, start: int, end: int, literals: Array, after: Any) -> int:
    if after.kind == Kind.END.value and after.start == after.end:
        return end
    for at in range(start, end + 1):
        if _fits(text, at, end, literals, after):
            # The space in `a, b` or `a; b` is inside a list.
            listing = at > start and (text[at - 1] == COMMA or text[at - 1] == _SEMICOLON)
            if not (listing and peek(text, at, end) == SPACE):
                return at
    return _NO


@helper
def _is_login(text: Array, start: int, end: int) -> bool:
    """A login may be several words, but not several fields."""
    if find(text, SPACE, start, end) == end:
        return True
    for at in range(start, end):
        byte = peek(text, at, end)
        alone = _at_blank(text, at + 1, end) and (at == start or text[at - 1] == SPACE)
        if byte in (QUOTE, _OPEN) or (byte == DASH and alone):
            return False
    return not has_address(text, start, end)


@inlined
def _addresses_end(text: Array, start: int, end: int, stop_byte: int) -> int:
    stop = _word_end(text, start, end, stop_byte)
    while start < stop < end and text[stop - 1] == COMMA and text[stop] == SPACE:
        stop = _word_end(text, stop + 1, end, stop_byte)
    return stop


@inlined
def _cell_end(text: Array, at: int, end: int) -> int:
    if peek(text, at, end) != QUOTE:
        return _word_end(text, at, end, SPACE)
    while peek(text, at, end) == QUOTE:  # a doubled quote continues the value
        at = find(text, QUOTE, at + 1, end) + 1
    return at


@inlined
def _suits(text: Array, start: int, end: int, step: Any) -> bool:
    """Whether a cell looks like its field. Else any line with enough words would match."""
    first = peek(text, start, end)
    if step.field == DATE:
        return peek(text, start + 4, end) in (DASH, SLASH)
    if step.field == TIME:
        return is_digit(first)
    if first == DASH or start >= end:
        return True
    if step.field == STATUS:
        return is_digit(first) and find(text, DOT, start, end) == end
    if step.field == PATH and step.form != Form.NO_SLASH.value:
        return first in (SLASH, _STAR) or is_letter(first)
    return True


@inlined
def _tab_end(text: Array, at: int, end: int, more: int) -> int:
    """The end of a cell and some more. Most are empty, and need no search."""
    at -= 1
    for _ in range(more + 1):
        if at == end:
            return _NO
        at = at + 1 if peek(text, at + 1, end) == TAB else find(text, TAB, at + 1, end)
    return at


@helper
def _read_captures(text: Array, at: int, end: int, fields: Array) -> None:
    """HAProxy does not say which headers it captured, but these three are plain to see."""
    while at < end:
        stop = find(text, _BAR, at, end)
        slash = find(text, SLASH, at, stop)
        if slash == stop and has_address(text, at, stop):
            # An address with a port is a Host header, and one with an `=` is in a cookie.
            colon, comma = find(text, COLON, at, stop), find(text, COMMA, at, stop)
            has_port = find(text, DOT, at, stop) < colon < comma
            if not has_port and find(text, _EQUALS, at, stop) == stop:
                offer(text, fields[FORWARDED], at, stop, 0, Form.PLAIN.value)
        elif peek(text, slash + 1, stop) == SLASH:
            put(fields[REFERRER], at, stop)
        elif is_digit(peek(text, slash + 1, stop)) and is_letter(peek(text, at, stop)):
            offer(text, fields[AGENT], at, unescape_hex(text, at, stop, _HASH), 0, Form.PLAIN.value)
        at = stop + 1


@helper
def _rare_end(text: Array, at: int, end: int, step: Any, fields: Array) -> int:
    """Where a value ends, for the kinds that the usual formats lack."""
    kind = step.kind
    if kind == Kind.SYSLOG_TIME.value:
        stop = at + 15 - (peek(text, at + 8, end) == COLON)  # the day may lack its padding
        return stop if peek(text, stop - 3, end) == COLON and month_at(text, at, end) else _NO
    if kind == Kind.TAG.value:
        stop = _word_end(text, at, end, COLON)
        # A tag is a program's name, and not an address and port, or the start of some JSON.
        named = is_letter(peek(text, at, end)) or peek(text, stop + 1, end) == SPACE
        return stop + 1 if named and peek(text, stop, end) == COLON else _NO
    if kind == Kind.STRUCTURED_DATA.value:
        if peek(text, at, end) == DASH:
            return at + 1
        while peek(text, at, end) == _OPEN:
            while at < end and text[at] != _CLOSE:
                at += 1 + (text[at] == BACKSLASH)
            at += 1
    elif kind == Kind.CAPTURES.value:
        if peek(text, at, end) == _BRACE:
            _read_captures(text, at + 1, find(text, _UNBRACE, at, end), fields)
        while peek(text, at, end) == _BRACE:
            at = find(text, _UNBRACE, at, end) + 2
    elif kind == Kind.ALL_BUT_WORDS.value:
        words = 0
        while words < step.words and end > at:
            end -= 1
            words += text[end] == SPACE and text[end - 1] != COMMA
        return end
    else:  # padding is no words, and each word may have padding before it
        for word in range(step.words or 1):
            while is_blank(peek(text, at, end)):
                at += 1
            if word < step.words:
                at = _word_end(text, at, end, step.stop if word == step.words - 1 else SPACE)
    return at


@inlined
def _value_end(
    text: Array, start: int, end: int, templates: Templates, index: int, fields: Array
) -> int:
    """Where the value of the step at `index` ends."""
    step, after = templates.steps[index], templates.steps[index + 1]
    kind, first, stop_byte = step.kind, peek(text, start, end), widened(step.stop)
    if _needs_quotes(kind):
        if first != QUOTE:
            return _NO
        stop = _quoted_end(text, start, end, templates.literals, step, after)
        blank = stop - start <= 2 + (peek(text, start + 1, end) == DASH)
        return _NO if blank and kind == Kind.QUOTED_VALUE.value else stop
    if kind == Kind.NUMBER.value:
        stop = start + (first in (DASH, _PLUS))
        while is_digit(peek(text, stop, end)):
            stop += 1
        return stop if stop > start else _NO
    if kind == Kind.ADDRESSES.value:
        if first == QUOTE:
            return find(text, QUOTE, start + 1, end) + 1
        stop = _addresses_end(text, start, end, stop_byte)
        return stop if stop > start or step.field != CLIENT else _NO
    if kind == Kind.TEXT.value:
        stop = _text_end(text, start, end, templates.literals, after)
        doubtful = step.field == USER and stop > start + 1
        return _NO if doubtful and not _is_login(text, start, stop) else stop
    if kind == Kind.TIME.value:
        # The common log's time is plain to see, and is checked later when it is read.
        if stop_byte == _CLOSE and peek(text, start + 2, end) == SLASH:
            return find(text, _CLOSE, start, end)
        time, stop, _ = read_time(text, start, end)
        return stop if time >= 0 else _NO
    if kind == Kind.WORD.value:
        stop = _word_end(text, start, end, stop_byte)
        last = peek(text, stop - 1, end) if stop > start and step.field != PATH else SPACE
        # These belong to JSON, to a list of addresses, or to a syslog tag.
        return _NO if first in (QUOTE, _BRACE) or last in (COMMA, COLON) else stop
    if kind == Kind.CELL.value or kind == Kind.TAB_CELL.value:
        is_w3c = kind == Kind.CELL.value
        stop = _cell_end(text, start, end) if is_w3c else _tab_end(text, start, end, step.words)
        return stop if _suits(text, start + (first == QUOTE), stop, step) else _NO
    return end if kind == Kind.REST.value else _rare_end(text, start, end, step, fields)


@inlined
def match_template(
    text: Array, at: int, end: int, templates: Templates, first: int, fields: Array
) -> tuple[bool, int]:
    """Fill `fields` from a line, by the template whose first step is `first`.

    Returns whether it matched, and how far it got.
    """
    for index in range(first, len(templates.steps)):
        step = templates.steps[index]
        kind = step.kind
        start = _past_literal(text, at, end, templates.literals, step)
        quoted = start != _NO and peek(text, start, end) == QUOTE
        if step.optional and kind == Kind.QUOTED.value and not quoted:
            if not _at_blank(text, at, end):
                return False, at
            break
        if step.optional and at == end:
            start = at
        if start == _NO or (kind == Kind.END_OF_LINE.value and start < end):
            return False, at
        if kind == Kind.END.value or kind == Kind.END_OF_LINE.value:
            at = start
            break
        at = _value_end(text, start, end, templates, index, fields)
        if at == _NO or at > end:
            return False, start
        if step.field != NO_FIELD:
            may_be_quoted = kind == Kind.ADDRESSES.value or kind == Kind.CELL.value
            strip = quoted and (_needs_quotes(kind) or may_be_quoted)
            rank, form = widened(step.rank), widened(step.form)
            offer(text, fields[step.field], start + strip, at - strip, rank, form)
    put(fields[REST], at, end)
    return True, at
