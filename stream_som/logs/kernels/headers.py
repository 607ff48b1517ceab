"""Reads cookies, and the headers that say why a request was made or that its visitor objects."""

from typing import Any

from stream_som._native.arrays import Array
from stream_som._native.jit import helper, inlined
from stream_som._native.scan import (
    BACKSLASH,
    COMMA,
    PERCENT,
    QUOTE,
    SLASH,
    SPACE,
    find,
    peek,
    same,
    widened,
)
from stream_som.logs.fields import CONSENT, CONTENT_TYPE, DESTINATION, DNT, GPC, PURPOSE, Form
from stream_som.logs.formats.words import Word
from stream_som.logs.grammar import Labels
from stream_som.logs.kernels.names import meanings
from stream_som.logs.kernels.spans import Span, bounds, filled, offer
from stream_som.logs.requests import Content, Fetch

_EQUALS, _SEMICOLON, _PLUS, _TWO, _ZERO = b"=;+20"


@inlined
def _ends_value(byte: int) -> bool:
    return byte <= SPACE or byte in (_SEMICOLON, QUOTE, BACKSLASH)


@inlined
def _starts_name(text: Array, start: int, at: int) -> bool:
    """Whether a cookie's name may start at `at`. The space before it may be encoded."""
    if at == start or _ends_value(peek(text, at - 1, at)) or text[at - 1] == _PLUS:
        return True
    encoded = at - start >= 3 and text[at - 2] == _TWO and text[at - 1] == _ZERO
    return encoded and (text[at - 3] == PERCENT or (at - start >= 5 and text[at - 5] == PERCENT))


@helper
def read_labelled(text: Array, span: Span, labels: Labels, fields: Array) -> None:
    """Fill the fields whose labels are in a span as `name=value`, as cookies are."""
    start, end = bounds(span)
    equals = find(text, _EQUALS, start, end)
    while equals < end:
        for label in labels.entries:
            name, length = widened(label.start), label.end - label.start
            at = equals - length
            if (
                at >= start
                and text[at] == labels.names[name]
                and same(text, at, labels.names, name, length)
                and _starts_name(text, start, at)
            ):
                value = equals + 1
                while peek(text, value, end) == BACKSLASH or peek(text, value, end) == QUOTE:
                    value += 1
                stop = value
                while not _ends_value(peek(text, stop, end)):
                    if text[stop] == COMMA and label.field != CONSENT:  # which may list purposes
                        break
                    stop += 1
                offer(text, fields[label.field], value, stop, widened(label.rank), Form.PLAIN.value)
        equals = find(text, _EQUALS, equals + 1, end)


@helper
def _means(text: Array, span: Span, words: Array, word: int) -> bool:
    start, end = bounds(span)
    return start < end and meanings(text, start, end, words) & word != 0


@helper
def _read_headers(text: Array, fields: Array, words: Array, consent: Array, facts: Any) -> None:
    yes = Word.YES.value
    facts.objects = _means(text, fields[GPC], words, yes) or _means(text, fields[DNT], words, yes)
    start, end = bounds(fields[CONSENT])
    facts.consents = 0 < end - start == len(consent) and same(text, start, consent, 0, end - start)

    if _means(text, fields[PURPOSE], words, Word.SPECULATIVE.value):
        facts.fetch = Fetch.SPECULATIVE.value
    elif _means(text, fields[DESTINATION], words, Word.DOCUMENT.value):
        facts.fetch = Fetch.DOCUMENT.value
    elif _means(text, fields[DESTINATION], words, Word.SCRIPTED.value):
        facts.fetch = Fetch.SCRIPTED.value
    elif filled(fields[DESTINATION]):
        facts.fetch = Fetch.EMBEDDED.value

    start, end = bounds(fields[CONTENT_TYPE])
    if _means(text, fields[CONTENT_TYPE], words, Word.HTML.value):
        facts.content = Content.HTML.value
    elif _means(text, fields[CONTENT_TYPE], words, Word.DATA.value):
        facts.content = Content.DATA.value
    elif find(text, SLASH, start, end) < end:  # an event's `content_type` may be "article"
        facts.content = Content.OTHER.value


@inlined
def read_headers(text: Array, fields: Array, words: Array, consent: Array, facts: Any) -> None:
    """Set the facts that headers give. Most formats have none of them."""
    present = False
    for field in (PURPOSE, DESTINATION, CONTENT_TYPE, GPC, DNT, CONSENT):
        present |= filled(fields[field])
    if present:
        _read_headers(text, fields, words, consent, facts)
