"""Walks through a block's lines and the envelopes in them, and writes a row for each record.

A record is a text line or a JSON object. It may be an envelope, whose message is again some
lines, so the walk keeps a stack of frames: one for the block, and one for each open message.
A JSON list of records needs no frame. The walk only counts the lists that it is inside, and
passes over their ends as it meets them. So each byte is read once for each envelope around it.

The frames outlast a call, so that one line may fill several batches of rows.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.jit import helper, inlined, kernel
from stream_som._native.scan import BACKSLASH, COMMA, NEWLINE, QUOTE, SPACE, find, peek
from stream_som.logs.fields import MESSAGE
from stream_som.logs.grammar import Grammar
from stream_som.logs.kernels.escapes import closing_quote, unescape
from stream_som.logs.kernels.match_json import (
    BRACE,
    CLOSE,
    MAX_DEPTH,
    OPEN,
    Match,
    match_json,
    opens_list,
    past_nested,
    past_space,
)
from stream_som.logs.kernels.match_text import match_template
from stream_som.logs.kernels.settle import is_request, settle
from stream_som.logs.kernels.spans import FIELD_COUNT, SPAN, Span, bounds, clear, filled, put
from stream_som.logs.requests import FIELDS, LINE, MAX_BATCH_BYTES, MAX_LINE_BYTES, TIME, Skip
from stream_som.logs.templates import Kind

MAX_ENVELOPES = 4
FINISHED = -1
"""The depth of the stack once the whole block is read."""

_NO_OUTER = -1  # in place of the depth of the envelope in `Walk.outer`
_HASH = ord("#")
_MARK_1, _MARK_2, _MARK_3 = "\N{BYTE ORDER MARK}".encode()
_SCHEMA_HEADER_BYTES = 5  # Confluent's: a zero, then the id of a schema
_KEPT_FIELDS = len(FIELDS)
_NO_REQUEST = (Skip.BLANK.value, Skip.COMMENT.value, Skip.UNREADABLE.value, Skip.TOO_LONG.value)

FRAME = np.dtype(
    [
        ("end", "i8"),  # of its text
        ("next_line", "i8"),
        ("line_start", "i8"),  # the line that is being read, as it is written
        ("line_end", "i8"),
        ("at", "i8"),  # what is left of that line, without the blanks around it
        ("stop", "i8"),
        ("open_lists", "i4"),
        ("bare_list", "?"),  # the outermost open list is not inside an object
        ("has_rows", "?"),  # the line has given a row
    ],
    align=True,
)


class Walk(NamedTuple):
    """The state of a walk through one block."""

    frames: Array
    fields: Array  # of the record that is being read
    outer: Array  # of an envelope that is a request in itself, in case its message is not one
    parents: Array  # for `match_json`

    @classmethod
    def through(cls, text: Array) -> "Walk":
        frames = np.zeros(MAX_ENVELOPES + 1, FRAME)
        frames[0][0] = len(text)
        spans = np.empty(FIELD_COUNT, SPAN), np.empty(FIELD_COUNT, SPAN)
        return cls(frames, *spans, np.empty(MAX_DEPTH, np.int64))


@inlined
def _begin_line(text: Array, frame: Any) -> None:
    at = frame.line_start = frame.next_line
    end = frame.end
    # The id in the header may hold any byte, even a newline.
    has_header = peek(text, at, end) == 0 and peek(text, at + 1, end) == 0
    if has_header and peek(text, at + _SCHEMA_HEADER_BYTES, end) == BRACE:
        at += _SCHEMA_HEADER_BYTES
    stop = frame.line_end = find(text, NEWLINE, at, end)
    frame.next_line = stop + 1
    if (
        stop - at >= 3
        and text[at] == _MARK_1
        and text[at + 1] == _MARK_2
        and text[at + 2] == _MARK_3
    ):
        at += 3
    at = past_space(text, at, stop)
    while stop > at and peek(text, stop - 1, stop) <= SPACE:
        stop -= 1
    frame.at, frame.stop = at, stop
    frame.open_lists, frame.bare_list, frame.has_rows = 0, False, False


@helper
def _go_to_next_record(text: Array, at: int, frame: Any) -> None:
    """Pass over commas, the ends of lists, and the rest of the objects that hold those lists."""
    while True:
        at = past_space(text, at, frame.stop)
        byte = peek(text, at, frame.stop)
        if byte == COMMA:
            at += 1
        elif byte == CLOSE and frame.open_lists:
            frame.open_lists -= 1
            in_object = frame.open_lists or not frame.bare_list
            at = past_nested(text, at + 1, frame.stop)[0] if in_object else at + 1
        else:
            frame.at = at
            return


@inlined
def _match_text(text: Array, frame: Any, grammar: Grammar, fields: Array) -> tuple[int, int, bool]:
    """Try each template. Returns a `Match`, how far it got, and whether the format has escapes."""
    furthest = frame.at
    for first in grammar.templates.firsts:
        kind = grammar.templates.steps[first].kind
        start, end = frame.at, frame.stop
        if kind == Kind.TAB_CELL.value:  # the blanks around the line may be empty cells
            start, end = frame.line_start, frame.line_end
        matched, reached = match_template(text, start, end, grammar.templates, first, fields)
        if matched:
            return Match.WHOLE.value, end, kind != Kind.CELL.value and kind != Kind.TAB_CELL.value
        furthest = max(furthest, reached)
        if reached > start:
            clear(fields)
    return Match.FAILED.value, furthest, False


@inlined
def _match_json(text: Array, frame: Any, keys: Array, walk: Walk) -> tuple[int, int]:
    """Read an object, a string or the start of a list. Returns what `match_json` does."""
    at, first = frame.at, peek(text, frame.at, frame.stop)
    if first == BRACE:
        return match_json(text, at, frame.stop, keys, walk.fields, walk.parents)
    if first == QUOTE:
        close = closing_quote(text, at + 1, frame.stop)
        if close == frame.stop - 1 or (frame.open_lists and close < frame.stop):
            put(walk.fields[MESSAGE], at + 1, close)
            return Match.WHOLE.value, close + 1
    elif first == OPEN and not frame.open_lists and opens_list(text, at, frame.stop):
        frame.bare_list = True
        return Match.LIST.value, at + 1
    return Match.FAILED.value, at


@inlined
def _match_record(
    text: Array, frame: Any, grammar: Grammar, walk: Walk
) -> tuple[int, int, bool, bool]:
    """Fill `walk.fields` from the frame's next record, and move past it.

    Returns a `Match`, how far it got, whether the record is JSON, and whether it may have escapes.
    """
    start, escapes = frame.at, True
    match, reached = _match_json(text, frame, grammar.keys, walk)
    is_json = reached > start
    if not is_json and frame.stop - start <= MAX_LINE_BYTES:
        match, reached, escapes = _match_text(text, frame, grammar, walk.fields)
    if is_json and match != Match.FAILED.value:
        frame.open_lists += match == Match.LIST.value
        _go_to_next_record(text, reached, frame)
    else:
        frame.at = frame.stop
    return match, reached, is_json, escapes


@inlined
def _open_message(text: Array, message: Span, is_json: bool, outer: Any, inner: Any) -> None:
    """Set up the frame of a message. In text it keeps its last blanks, which may be empty cells."""
    start, end = bounds(message)
    inner.end = unescape(text, start, end, True) if is_json else outer.line_end
    inner.next_line, inner.at = start, inner.stop


@helper
def _copy(source: Array, target: Array) -> None:
    for field in range(FIELD_COUNT):
        target[field] = source[field]


@inlined
def _write_row(fields: Array, line: Any, spans: Array, row: int) -> None:
    put(fields[LINE], line.line_start, line.line_end)
    for field in range(_KEPT_FIELDS):
        spans[row, field, 0], spans[row, field, 1] = fields[field].start, fields[field].end


@kernel
def read_records(
    text: Array, grammar: Grammar, walk: Walk, depth: int, spans: Array, facts: Array
) -> tuple[int, int]:
    """Fill `spans` and the zeroed `facts`, until they are full or the text ends.

    `depth` is the top of the stack: 0 at first. Returns the count of rows, and the new depth.
    """
    fields, line = walk.fields, walk.frames[0]
    row, outer_depth = 0, _NO_OUTER
    while depth != FINISHED and row < len(facts):
        frame = walk.frames[depth]
        if frame.at >= frame.stop:
            if frame.next_line >= frame.end:
                depth -= 1
                continue
            _begin_line(text, frame)
        clear(fields)
        start, reached, skip, escapes = frame.at, frame.at, Skip.UNREADABLE.value, True
        if frame.line_end - frame.line_start > MAX_BATCH_BYTES:
            skip, frame.at = Skip.TOO_LONG.value, frame.stop
        elif start == frame.stop:
            skip = Skip.BLANK.value
        elif text[start] == _HASH:
            skip, frame.at = Skip.COMMENT.value, frame.stop
        else:
            match, reached, is_json, escapes = _match_record(text, frame, grammar, walk)
            if match == Match.LIST.value:
                continue
            whole = match == Match.WHOLE.value
            if whole and filled(fields[MESSAGE]) and depth < MAX_ENVELOPES:
                # A request in the message wins, since its time is the request's own.
                if is_request(fields):
                    _copy(fields, walk.outer)
                    outer_depth = depth
                depth += 1
                _open_message(text, fields[MESSAGE], is_json, frame, walk.frames[depth])
                continue
            if (reached if whole else frame.stop) - start > MAX_LINE_BYTES:
                skip = Skip.TOO_LONG.value
            elif whole and is_request(fields):
                skip = Skip.NONE.value
                escapes = escapes and find(text, BACKSLASH, start, reached) < reached

        if skip != Skip.NONE.value and outer_depth != _NO_OUTER:
            _copy(walk.outer, fields)
            skip, depth, escapes = Skip.NONE.value, outer_depth, True
        fact = facts[row]
        if skip == Skip.NONE.value:
            skip = settle(text, fields, grammar, escapes, fact)
            reached = max(bounds(fields[TIME])[0], start)
        if skip in _NO_REQUEST:
            clear(fields)
            fact.time, fact.failure_column = 0, reached - line.line_start + 1
        fact.skip, fact.shares_line = skip, line.has_rows
        _write_row(fields, line, spans, row)
        row, outer_depth, line.has_rows = row + 1, _NO_OUTER, True
    return row, depth
