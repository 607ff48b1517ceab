"""The one parsing path: each line alone, through its envelopes, to its fields."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import polars as pl

from stream_som._native.arrays import Array
from stream_som._native.column import byte_array
from stream_som._native.jit import inlined, kernel
from stream_som._native.scan import BACKSLASH, NEWLINE, SPACE, find, peek
from stream_som.errors import UserError
from stream_som.logs import templates
from stream_som.logs.escapes import unescape
from stream_som.logs.fields import settle
from stream_som.logs.formats import JSON_KEYS, TEMPLATES
from stream_som.logs.match_json import MAX_DEPTH, key_table, match_json
from stream_som.logs.match_text import match_template
from stream_som.logs.requests import (
    ABSENT,
    CLIENT,
    FACTS,
    FIELDS,
    LAST_TIME,
    LINE,
    MAX_ID_BYTES,
    MAX_LINE_BYTES,
    MAX_PATH_BYTES,
    MESSAGE,
    PATH,
    REQUEST,
    STATUS,
    TIME,
    USER,
    VISITOR,
    Requests,
    Skip,
)
from stream_som.logs.templates import Kind, Templates
from stream_som.settings.logs import Logs
from stream_som.settings.traffic import Identity, Privacy

MAX_ENVELOPES = 4
_BATCH_LINES = 1 << 15
_BRACE, _HASH = b"{#"
_BYTE_ORDER_MARK = (0xEF, 0xBB, 0xBF)
_JSON_PAIR = re.compile(r'"([^"]+)"\s*:\s*"?\$\{?(\w+)')


class Block(NamedTuple):
    """Whole lines, each with its newline, and the W3C `#Fields` line that describes them."""

    data: bytes
    header: str = ""


class Parser:
    def __init__(self, logs: Logs, identity: Identity, privacy: Privacy | None = None) -> None:
        self._identity = identity
        self._zone = _checked_zone(logs.timezone)
        self._cookie = byte_array(identity.cookie.encode())
        self._steps = [templates.steps_of(template) for template in TEMPLATES.values()]
        keys: list[tuple[str, str]] = [(key, field) for field, key in logs.fields.items()]
        if identity.field:
            keys.insert(0, (identity.field, "visitor"))
        if identity.cookie:
            keys += [
                (f"{prefix}{identity.cookie}", "visitor") for prefix in ("cookie_", "Cookies.")
            ]
        self._use_format(logs.format.strip(), keys)
        keys += [(key, field) for field, names in JSON_KEYS.items() for key in names.split()]
        self._keys = key_table(keys)
        self._header, self._templates = "", templates.pack(self._steps)

    def _use_format(self, pasted: str, keys: list[tuple[str, str]]) -> None:
        if pasted.lower().startswith("#fields:"):
            self._steps.insert(0, templates.w3c_steps(pasted, self._identity))
        elif pasted and pasted not in ("auto", "common", "combined", "json"):
            text = templates.as_nginx(templates.pasted_text(pasted))
            if text.startswith("{") and (pairs := _JSON_PAIR.findall(text.replace("[$", "$"))):
                fields = templates.variable_fields(self._identity)
                keys += [(key, fields[name]) for key, name in pairs if name in fields]
            else:
                self._steps.insert(0, templates.custom_steps(text, self._identity))

    def parse(self, block: Block) -> Iterator[Requests]:
        """The block's lines, in batches of bounded size."""
        if block.header != self._header:
            w3c = [templates.w3c_steps(block.header, self._identity)] if block.header else []
            self._header, self._templates = block.header, templates.pack(w3c + self._steps)
        text = byte_array(block.data)
        scratch = np.empty(MAX_DEPTH + len(FIELDS), np.int64)
        done = 0
        while done < len(text):
            room = min(_BATCH_LINES, len(text) - done)
            spans = np.empty((room + 1, len(FIELDS), 2), np.int32)  # the last row is scratch
            facts = np.zeros(room, FACTS)
            lines, done = _parse_lines(
                text, done, self._templates, self._keys, self._cookie, scratch, spans, facts
            )
            yield Requests(text, spans[:lines], self._localized(facts[:lines]))

    def _localized(self, facts: Array) -> Array:
        if self._zone != "UTC":
            naive = np.flatnonzero(~facts["zoned"] & (facts["time"] < LAST_TIME))
            local = pl.Series(facts["time"][naive] * 1000).cast(pl.Datetime("ms"))
            zoned = local.dt.replace_time_zone(
                self._zone, ambiguous="earliest", non_existent="null"
            )
            seconds = zoned.dt.epoch("s").fill_null(strategy="forward").fill_null(0)
            facts["time"][naive] = np.maximum(seconds.to_numpy(), 0)
        return facts


def _checked_zone(name: str) -> str:
    try:
        return name if name == "UTC" else ZoneInfo(name).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UserError(f"logs.timezone: {name!r} is not a zone such as Europe/Paris") from None


def failure_column(requests: Requests, row: int) -> int:
    """How far into an unreadable line the best-fitting format got, from 1."""
    return int(requests.facts["time"][row]) + 1


@inlined
def _clear(fields: Array) -> None:
    for field in range(LINE + 1, len(FIELDS)):
        fields[field, 0] = fields[field, 1] = ABSENT


@inlined
def _copy(source: Array, target: Array) -> None:
    for field in range(LINE + 1, len(FIELDS)):
        target[field, 0], target[field, 1] = source[field, 0], source[field, 1]


@inlined
def _is_request(fields: Array) -> bool:
    """An envelope has a time and may have a path, but it has no status and no visitor."""
    who = max(fields[CLIENT, 0], fields[USER, 0], fields[VISITOR, 0], fields[STATUS, 0])
    return bool(min(fields[TIME, 0], max(fields[PATH, 0], fields[REQUEST, 0]), who) != ABSENT)


@inlined
def _is_oversized(fields: Array) -> bool:
    own_id = max(fields[USER, 1] - fields[USER, 0], fields[VISITOR, 1] - fields[VISITOR, 0])
    return bool(own_id > MAX_ID_BYTES or fields[PATH, 1] - fields[PATH, 0] > MAX_PATH_BYTES)


@inlined
def _trimmed(text: Array, start: int, end: int) -> tuple[int, int]:
    if end - start >= 3 and (text[start], text[start + 1], text[start + 2]) == _BYTE_ORDER_MARK:
        start += 3
    while 0 <= peek(text, start, end) <= SPACE:
        start += 1
    while end > start and text[end - 1] <= SPACE:
        end -= 1
    return start, end


@inlined
def _read_line(
    text: Array,
    known: Templates,
    keys: Array,
    cookie: Array,
    scratch: Array,
    fields: Array,
    outer: Array,
    facts: Any,
) -> int:
    start, end = _trimmed(text, fields[LINE, 0], fields[LINE, 1])
    if start == end:
        return Skip.BLANK.value
    if text[start] == _HASH:
        return Skip.COMMENT.value
    escaped = find(text, BACKSLASH, start, end) < end
    furthest, outer_is_request = start, False
    for _ in range(MAX_ENVELOPES + 1):
        matched = w3c = False
        json = peek(text, start, end) == _BRACE
        if json:
            matched, reached = match_json(text, start, end, keys, fields, scratch)
            furthest = max(furthest, reached)
        else:
            for first in known.firsts:
                matched, reached = match_template(text, start, end, known, first, fields)
                w3c = known.steps[first].kind == Kind.CELL.value
                if matched:
                    break
                furthest = max(furthest, reached)
                _clear(fields)
        if not matched:
            break
        start, end = fields[MESSAGE, 0], fields[MESSAGE, 1]
        if start == end:
            if not _is_request(fields):
                break
            skip = settle(text, fields, facts, cookie, escaped, w3c)
            if skip != Skip.UNREADABLE.value:
                return skip
            furthest = max(fields[TIME, 0], fields[LINE, 0])
            break
        # A message inside wins, since its time is the request's own.
        if json and _is_request(fields):
            outer_is_request = True
            _copy(fields, outer)
        start, end = _trimmed(text, start, unescape(text, start, end) if json else end)
        furthest = start
        _clear(fields)
    if outer_is_request:
        _copy(outer, fields)
        skip = settle(text, fields, facts, cookie, escaped, False)
        if skip != Skip.UNREADABLE.value:
            return skip
    _clear(fields)
    facts.time, facts.status, facts.zoned = furthest - fields[LINE, 0], 0, True
    return Skip.UNREADABLE.value


@kernel
def _parse_lines(
    text: Array,
    at: int,
    known: Templates,
    keys: Array,
    cookie: Array,
    scratch: Array,
    spans: Array,
    facts: Array,
) -> tuple[int, int]:
    """Parse until the text or the room ends. Returns the count of lines, and where they end."""
    row = 0
    while at < len(text) and row < len(facts):
        end = find(text, NEWLINE, at, len(text))
        fields = spans[row]
        _clear(fields)
        fields[LINE, 0], fields[LINE, 1] = at, end
        if end - at > MAX_LINE_BYTES:
            facts[row].skip = Skip.TOO_LONG.value
        else:
            facts[row].skip = _read_line(
                text, known, keys, cookie, scratch, fields, spans[len(facts)], facts[row]
            )
            facts[row].oversized = _is_oversized(fields)
        at, row = end + 1, row + 1
    return row, at
