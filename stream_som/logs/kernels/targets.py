"""Cuts a request line or a URL into its method, host, path and query."""

from stream_som._native.arrays import Array
from stream_som._native.jit import helper, inlined
from stream_som._native.scan import (
    COLON,
    DASH,
    DOT,
    PERCENT,
    SLASH,
    SPACE,
    find,
    is_letter,
    peek,
    widened,
)
from stream_som.logs.fields import REQUEST, Form
from stream_som.logs.kernels.escapes import unescape_hex
from stream_som.logs.kernels.shapes import has_address
from stream_som.logs.kernels.spans import bounds, filled, put
from stream_som.logs.requests import HOST, METHOD, PATH, QUERY, REFERRER, SITE

_QUESTION, _HASH, _STAR, _H, _AT = b"?#*H@"


@inlined
def _scheme_end(text: Array, at: int, end: int) -> int:
    while is_letter(peek(text, at, end)) or peek(text, at, end) == DASH:
        at += 1
    return at


@helper
def _authority(text: Array, start: int, end: int) -> tuple[int, int]:
    """The range of the host in a URL. It is empty, at `start`, if this is no URL."""
    at = _scheme_end(text, start, end)
    if peek(text, at, end) != COLON or peek(text, at + 2, end) != SLASH:
        return start, start
    start = at = at + 3
    while at < end and peek(text, at, end) not in (SLASH, _QUESTION, _HASH):
        at += 1
        start = at if text[at - 1] == _AT else start  # a password is no part of the host
    return start, at


@helper
def _host_range(text: Array, start: int, end: int, form: int) -> tuple[int, int]:
    """The host in a target that does not start with a slash, as `_authority` gives it."""
    host, stop = _authority(text, start, end)
    if stop > start:
        return host, stop
    slash = find(text, SLASH, start, end)
    if slash >= find(text, _QUESTION, start, end):
        return start, start
    # `example.com/a` has a host, but `news/a` and `v1.2/a` do not.
    name_end = last_part = find(text, COLON, start, slash)
    while last_part > start and is_letter(peek(text, last_part - 1, end)):
        last_part -= 1
    named = start < last_part < name_end - 1 and text[last_part - 1] == DOT
    is_host = form == Form.HOST_FIRST.value or named or has_address(text, start, slash)
    return start, slash if is_host else start


@inlined
def find_site(text: Array, fields: Array) -> None:
    """The referrer's host. Akamai percent-encodes the whole URL."""
    referrer = fields[REFERRER]
    start, end = bounds(referrer)
    if start < end:
        if peek(text, _scheme_end(text, start, end), end) == PERCENT:
            referrer.end = end = unescape_hex(text, start, end, PERCENT)
        start, end = _authority(text, start, end)
    put(fields[SITE], start, end)


@inlined
def split_request(text: Array, fields: Array) -> None:
    """Find the method and target in `GET /page HTTP/1.1`. The protocol may be missing."""
    start, end = bounds(fields[REQUEST])
    if peek(text, start, end) == SLASH and filled(fields[METHOD]):  # Logstash's "request"
        put(fields[PATH], start, end)
        return
    target = method_end = _scheme_end(text, start, end)
    while peek(text, target, end) == SPACE:
        target += 1
    if not start < method_end < target:
        return
    for length in (9, 7):  # " HTTP/1.1" and " HTTP/2"
        cut = end - length
        if cut >= target and text[cut] == SPACE and text[cut + 1] == _H and text[cut + 5] == SLASH:
            end = cut
            break
    while end > target and text[end - 1] == SPACE:
        end -= 1
    first = peek(text, target, end)
    if first in (SLASH, _STAR) or _host_range(text, target, end, Form.PLAIN.value)[1] > target:
        put(fields[METHOD], start, method_end)
        put(fields[PATH], target, end)


@inlined
def split_target(text: Array, fields: Array) -> None:
    """Leave only the path in `PATH`, which must not be empty."""
    target = fields[PATH]
    start, end = bounds(target)
    path = start
    if text[start] != SLASH:
        if target.form == Form.NO_SLASH.value and start:
            path = start = start - 1  # over the quote or blank before the value
            text[path] = SLASH
        else:
            host, path = _host_range(text, start, end, widened(target.form))
            if path > host and not filled(fields[HOST]):
                put(fields[HOST], host, path)
    query = find(text, _QUESTION, path, end)
    if query < end:
        put(fields[QUERY], query + 1, end)
    # `http://host` asks for the root, so borrow the slash before the host.
    if path == query and path > start:
        path = find(text, SLASH, start, end)
        query = path + 1
    put(target, path, query)
