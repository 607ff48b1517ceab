"""Picks the wanted keys out of one JSON object, without building it.

A general JSON parser would refuse nginx's `\\xNN` escapes, and would build every value.
"""

from enum import IntEnum
from typing import Any

from stream_som._native.arrays import Array
from stream_som._native.jit import helper, inlined
from stream_som._native.scan import (
    BACKSLASH,
    COLON,
    COMMA,
    QUOTE,
    SPACE,
    find,
    is_letter,
    peek,
    widened,
)
from stream_som.logs.fields import MESSAGE, NO_FIELD, PAIRS, REQUEST, STATUS
from stream_som.logs.kernels.escapes import closing_quote
from stream_som.logs.kernels.names import as_object, hash_of, look_up, read_name
from stream_som.logs.kernels.spans import logged, offer
from stream_som.logs.requests import PATH

MAX_DEPTH = 8
"""Objects nested deeper are passed over."""

BRACE, UNBRACE, OPEN, CLOSE = b"{}[]"
_N = ord("n")
_KEY = hash_of("key")
_VALUES = tuple(map(hash_of, ("stringValue", "intValue", "doubleValue")))


class Match(IntEnum):
    """How an attempt to read a record ends."""

    FAILED = 0
    WHOLE = 1
    LIST = 2  # it stopped at the first item of a list of records


@inlined
def past_space(text: Array, at: int, end: int) -> int:
    while 0 <= peek(text, at, end) <= SPACE:
        at += 1
    return at


@helper
def opens_list(text: Array, at: int, end: int) -> bool:
    """Whether a list of objects or strings starts here."""
    item = peek(text, past_space(text, at + 1, end), end)
    return peek(text, at, end) == OPEN and (item in (BRACE, QUOTE))


@helper
def past_nested(text: Array, at: int, end: int) -> tuple[int, int, int]:
    """From inside an array or object: its end, and the range of its own last string."""
    depth, start, stop = 1, at, at
    while at < end and depth:
        byte = peek(text, at, end)
        if byte == QUOTE:
            close = closing_quote(text, at + 1, end)
            if depth == 1:
                start, stop = at + 1, close
            at = close
        elif byte in (OPEN, BRACE):
            depth += 1
        elif byte in (CLOSE, UNBRACE):
            depth -= 1
        at += 1
    return at, start, stop


@inlined
def _past_scalar(text: Array, at: int, end: int) -> int:
    """A quote ends one too, or the start of a second line could pass for a number."""
    while peek(text, at, end) > SPACE and peek(text, at, end) not in (COMMA, UNBRACE, QUOTE, BRACE):
        at += 1
    return at


@inlined
def _offer_value(text: Array, start: int, end: int, entry: Any, fields: Array) -> None:
    # A status such as "ok" or "info" is not an HTTP status.
    is_word = entry.meaning == STATUS and is_letter(peek(text, start, end))
    if entry.hash and entry.meaning != NO_FIELD and not is_word:
        offer(text, fields[entry.meaning], start, end, widened(entry.rank), widened(entry.form))


@helper
def _read_pairs(text: Array, at: int, end: int, keys: Array, fields: Array) -> None:
    """Read `{"key": "status", "value": {"intValue": "200"}}` as `"status": "200"`, at any depth."""
    name = 0
    while True:
        key, at = read_name(text, find(text, QUOTE, at, end) + 1, end, QUOTE, 0)
        start = past_space(text, past_space(text, at + 1, end) + 1, end)
        if start >= end:
            return
        stop = at = _past_scalar(text, start, end)
        if text[start] == QUOTE:
            start, stop = start + 1, closing_quote(text, start + 1, end)
            at = stop + 1
        if key == _KEY:
            name = read_name(text, start, stop, QUOTE, 0)[0]
        elif key in _VALUES:
            _offer_value(text, start, stop, look_up(keys, name), fields)


@helper
def match_json(
    text: Array, at: int, end: int, keys: Array, fields: Array, parents: Array
) -> tuple[int, int]:
    """Fill `fields` from the object that starts at `at`. Returns a `Match`, and where it stopped.

    `parents` is room for the hash of each object's key, down to `MAX_DEPTH`.
    """
    depth, parents[0] = 0, 0
    at += 1
    while True:
        at = past_space(text, at, end)
        byte = peek(text, at, end)
        if byte in (COMMA, UNBRACE):
            at, depth = at + 1, depth - (byte == UNBRACE)
            if depth < 0:
                return Match.WHOLE.value, at
            continue
        if byte != QUOTE:
            return Match.FAILED.value, min(at, end)
        key, close = read_name(text, at + 1, end, QUOTE, parents[depth])
        if text[close - 1] == BACKSLASH:
            close = closing_quote(text, at + 1, end)
        at = past_space(text, close + 1, end)
        if peek(text, at, end) != COLON:
            return Match.FAILED.value, min(at, end)
        start = stop = at = past_space(text, at + 1, end)
        byte = peek(text, at, end)
        entry = look_up(keys, as_object(key) if byte == BRACE else key)
        if byte == QUOTE:
            start, stop = at + 1, closing_quote(text, at + 1, end)
            at = stop + 1
        elif byte == BRACE and depth + 1 < MAX_DEPTH:
            at, depth = at + 1, depth + 1
            parents[depth] = key
            if entry.meaning == NO_FIELD:  # a wrapper, so `message: {type}` is not `message_type`
                parents[depth] = as_object(key)
                continue
        elif byte in (OPEN, BRACE):
            is_request = logged(fields[PATH]) or logged(fields[REQUEST])
            if entry.meaning == MESSAGE and not (depth or is_request) and opens_list(text, at, end):
                return Match.LIST.value, at + 1
            inside = at + 1
            at, start, stop = past_nested(text, inside, end)
            if entry.meaning == PAIRS:
                _read_pairs(text, inside, min(at, end), keys, fields)
        else:
            stop = at = _past_scalar(text, at, end)
            if byte == _N:  # null
                continue
        _offer_value(text, start, stop, entry, fields)
