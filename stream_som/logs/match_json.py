"""Picks the wanted keys out of one JSON object, without building it.

A general JSON parser would refuse nginx's `\\xNN` escapes, and would build every value.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import byte_array
from stream_som._native.jit import helper, inlined
from stream_som._native.scan import COLON, COMMA, QUOTE, SPACE, digest, digest_of, peek
from stream_som.errors import UserError
from stream_som.logs.escapes import closing_quote
from stream_som.logs.requests import FIELDS

MAX_DEPTH = 8
"""Objects nested deeper are passed over."""

KEY = np.dtype([("hash", "i8"), ("field", "i4"), ("rank", "i4")])
_SLOTS = 4096
_UNRANKED = 1 << 30
_BRACE, _UNBRACE, _OPEN, _CLOSE, _N = b"{}[]n"


def key_table(keys: Sequence[tuple[str, str]]) -> Array:
    """A hash table of (dotted key, field) pairs. An earlier pair outranks a later one."""
    table = np.zeros(_SLOTS, KEY)
    for rank, (dotted, field) in enumerate(keys):
        for path in _nestings(dotted):
            key = 0
            for name in path:
                key = digest_of(byte_array(name.encode()), key)
            slot = key % _SLOTS
            while table["hash"][slot]:
                slot = (slot + 1) % _SLOTS
            table[slot] = key, FIELDS.index(field), rank
    return table


def _nestings(dotted: str) -> Iterator[list[str]]:
    """Each dot is either nesting or part of a name."""
    first, *rest = dotted.split(".")
    if len(rest) >= MAX_DEPTH - 2:
        raise UserError(f"the JSON key {dotted!r} has more than {MAX_DEPTH - 2} parts")
    for joints in itertools.product("\n.", repeat=len(rest)):
        yield (first + "".join(map(str.__add__, joints, rest))).split("\n")


@inlined
def _offer(keys: Array, key: int, start: int, end: int, fields: Array, ranks: Array) -> None:
    slot = key & (_SLOTS - 1)
    while keys[slot].hash and keys[slot].hash != key:
        slot = (slot + 1) & (_SLOTS - 1)
    entry = keys[slot]
    # An empty value shows that the field is logged, but any real one beats it.
    rank = entry.rank + (_UNRANKED // 2 if start == end else 0)
    if entry.hash and rank < ranks[entry.field]:
        ranks[entry.field] = rank
        fields[entry.field, 0], fields[entry.field, 1] = start, end


@inlined
def _past_space(text: Array, at: int, end: int) -> int:
    while 0 <= peek(text, at, end) <= SPACE:
        at += 1
    return at


@helper
def _past_nested(text: Array, at: int, end: int) -> tuple[int, int, int]:
    """The end of an array or object, and the range of the last string directly inside it."""
    depth, start, stop = 0, at, at
    while at < end:
        byte = text[at]
        if byte == QUOTE:
            close = closing_quote(text, at + 1, end)
            if depth == 1:
                start, stop = at + 1, close
            at = close
        depth += int(byte in (_OPEN, _BRACE)) - int(byte in (_CLOSE, _UNBRACE))
        at += 1
        if depth == 0:
            break
    return at, start, stop


@helper
def match_json(
    text: Array, at: int, end: int, keys: Array, fields: Array, scratch: Array
) -> tuple[bool, int]:
    """Fill `fields` from an object. Returns whether it is whole, and how far it got."""
    parents, ranks = scratch[:MAX_DEPTH], scratch[MAX_DEPTH:]
    for field in range(len(ranks)):
        ranks[field] = _UNRANKED
    depth, parents[0] = 0, 0
    at += 1
    while True:
        at = _past_space(text, at, end)
        byte = peek(text, at, end)
        if byte in (COMMA, _UNBRACE):
            at, depth = at + 1, depth - (byte == _UNBRACE)
            if depth < 0:  # a second object on the line must not vanish unseen
                return _past_space(text, at + (peek(text, at, end) == COMMA), end) == end, at
            continue
        if byte != QUOTE:
            return False, at
        close = closing_quote(text, at + 1, end)
        key = digest(text, at + 1, close, parents[depth])
        at = _past_space(text, close + 1, end)
        if peek(text, at, end) != COLON:
            return False, min(at, end)
        start = stop = at = _past_space(text, at + 1, end)
        byte = peek(text, at, end)
        if byte == QUOTE:
            start, stop = at + 1, closing_quote(text, at + 1, end)
            at = stop + 1
        elif byte == _BRACE and depth + 1 < MAX_DEPTH:
            at, depth = at + 1, depth + 1
            parents[depth] = key
            key = digest(text, at, at, key)
        elif byte in (_OPEN, _BRACE):
            at, start, stop = _past_nested(text, at, end)
        else:
            while peek(text, at, end) > SPACE and text[at] not in (COMMA, _UNBRACE):
                at += 1
            if byte == _N:  # null
                continue
            stop = at
        _offer(keys, key, start, stop, fields, ranks)
