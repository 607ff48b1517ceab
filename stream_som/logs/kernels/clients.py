"""Tidies the fields that tell who made a request: addresses, ids and the agent."""

from stream_som._native.arrays import Array
from stream_som._native.jit import helper, inlined
from stream_som._native.scan import (
    COLON,
    DOT,
    PERCENT,
    QUOTE,
    SLASH,
    SPACE,
    find,
    is_digit,
    peek,
)
from stream_som.logs.fields import AUTH, IDENT, REST, SHIPPER, SOME_HOST, STATUS, Form
from stream_som.logs.formats.words import Word
from stream_som.logs.kernels.escapes import unescape_hex
from stream_som.logs.kernels.names import meanings
from stream_som.logs.kernels.shapes import has_address, starts_an_agent
from stream_som.logs.kernels.spans import Span, bounds, filled, logged, put
from stream_som.logs.requests import AGENT, CLIENT, FORWARDED, HOST, USER, VISITOR

_CLOSE, _QUESTION, _PLUS, _EQUALS, _E, _Y, _J, _ZERO, _HASH = b"]?+=eyJ0#"


@helper
def _place_vague_keys(text: Array, fields: Array) -> None:
    """Decide what the JSON keys `host` and `auth` hold, by the keys around them."""
    start, end = bounds(fields[SOME_HOST])
    has_client = logged(fields[CLIENT]) or logged(fields[FORWARDED])
    if start < end and not has_client and logged(fields[STATUS]) and has_address(text, start, end):
        put(fields[CLIENT], start, end)  # as Fluent Bit and Vector parse Apache's log
    elif start < end and not (filled(fields[HOST]) or logged(fields[SHIPPER])):
        put(fields[HOST], start, end)
    if logged(fields[IDENT]) and not filled(fields[USER]):
        put(fields[USER], *bounds(fields[AUTH]))


@helper
def _settle_id(text: Array, span: Span, words: Array) -> None:
    """Ids are published, so a placeholder, an address, a query or a credential must not be one."""
    start, end = bounds(span)
    whole = start
    while is_digit(peek(text, whole, end)):
        whole += 1
    if start < whole == end - 2 and text[whole] == DOT and text[end - 1] == _ZERO:
        span.end = end = whole  # a dataframe exports user 42 as 42.0, once any user is missing
    space = find(text, SPACE, start, end)
    is_web_token = (
        text[start] == _E
        and peek(text, start + 1, end) == _Y
        and peek(text, start + 2, end) == _J
        and find(text, DOT, start, end) < end
    )
    if (
        is_web_token
        or meanings(text, start, end, words) & Word.NO_ID.value
        or (space < end and meanings(text, start, space, words) & Word.CREDENTIAL.value)
        or (text[start] == QUOTE and end - start == 2)  # Apache's "" for an empty name
        or find(text, _EQUALS, find(text, _QUESTION, start, end), end) < end
        or has_address(text, start, end)
    ):
        span.end = start


@inlined
def _drop_port(text: Array, client: Span) -> None:
    """Cut `1.2.3.4:80` and `[::1]:80`, so that each connection is not a new client."""
    start, end = bounds(client)
    colon = end - 1
    while colon > start and is_digit(peek(text, colon, end)):
        colon -= 1
    if start < colon < end - 1 and text[colon] == COLON:
        # Five digits are too many for a part of an IPv6 address.
        surely = client.form == Form.WITH_PORT.value or end - colon == 6
        if surely or text[colon - 1] == _CLOSE or find(text, COLON, start, end) == colon:
            client.end = colon


@helper
def _drop_unless_addresses(text: Array, forwarded: Span) -> None:
    """The field after the agent may be a request's id, which would make each line a new client."""
    dots = colons = 0
    for at in range(forwarded.start, forwarded.end):
        dots, colons = dots + (text[at] == DOT), colons + (text[at] == COLON)
    if dots < 3 and colons < 2:
        forwarded.end = forwarded.start


@helper
def _find_agent(text: Array, fields: Array) -> None:
    """A site may log the agent where no template expects it, or without quotes."""
    start, end = bounds(fields[REST])
    word = start
    for at in range(start, end):
        byte = peek(text, at, end)
        if byte <= SPACE or byte in (QUOTE, _EQUALS):
            word = at + 1
        elif byte == SLASH and word <= at:
            if starts_an_agent(text, word, end):
                stop = find(text, QUOTE, word, end)
                put(fields[AGENT], word, unescape_hex(text, word, stop, _HASH))  # HAProxy's escapes
                return
            word = end  # until the next word


@helper
def _restore_spaces(text: Array, agent: Span) -> None:
    """IIS writes `+` for a space, Akamai `%20`, and CloudFront `%20` or `%2520`."""
    start, end = bounds(agent)
    if find(text, PERCENT, start, end) < end:
        agent.end = unescape_hex(text, start, unescape_hex(text, start, end, PERCENT), PERCENT)
    else:
        for at in range(start, end):
            text[at] = SPACE if text[at] == _PLUS else text[at]


@inlined
def settle_client(text: Array, fields: Array, words: Array) -> None:
    if filled(fields[SOME_HOST]) or filled(fields[AUTH]):
        _place_vague_keys(text, fields)
    for field in (USER, VISITOR):
        if filled(fields[field]):
            _settle_id(text, fields[field], words)
    _drop_port(text, fields[CLIENT])
    if filled(fields[FORWARDED]):
        _drop_unless_addresses(text, fields[FORWARDED])
    if filled(fields[REST]) and not logged(fields[AGENT]):
        _find_agent(text, fields)
    start, end = bounds(fields[AGENT])
    if start < end and find(text, SPACE, start, end) == end:
        _restore_spaces(text, fields[AGENT])
