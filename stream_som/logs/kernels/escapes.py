"""Undoes the escapes of servers and of JSON, in place."""

from stream_som._native.arrays import Array
from stream_som._native.jit import helper, inlined
from stream_som._native.scan import (
    BACKSLASH,
    NEWLINE,
    QUOTE,
    SLASH,
    SPACE,
    TAB,
    find,
    is_digit,
    peek,
)

_X, _U, _T, _N, _R, _B, _F, _V = b"xutnrbfv"


@inlined
def closing_quote(text: Array, start: int, end: int) -> int:
    """The first quote from `start` that no backslash escapes, or `end`."""
    at = find(text, QUOTE, start, end)
    while at < end:
        before = at
        while before > start and text[before - 1] == BACKSLASH:
            before -= 1
        if (at - before) & 1 == 0:
            break
        at = find(text, QUOTE, at + 1, end)
    return at


@helper
def _hex(text: Array, at: int, end: int, digits: int) -> int:
    """The value of some hexadecimal digits, or -1."""
    value = 0
    for k in range(digits):
        byte = peek(text, at + k, end)
        if not (is_digit(byte) or 97 <= byte | 32 <= 102):
            return -1
        value = value * 16 + (byte - 48 if is_digit(byte) else (byte | 32) - 87)
    return value


@inlined
def _put(text: Array, out: int, byte: int) -> int:
    # No field may hold a newline, and none needs the other control characters.
    text[out] = SPACE if byte < SPACE and byte != TAB else byte
    return out + 1


@helper
def _put_character(text: Array, out: int, code: int) -> int:
    """Write a code point as UTF-8."""
    if code < 0x80:
        return _put(text, out, code)
    more = 1 + (code >= 0x800) + (code >= 0x10000)
    text[out] = (0xFF80 >> more) & 0xFF | code >> 6 * more
    for k in range(1, more + 1):
        text[out + k] = 0x80 | code >> 6 * (more - k) & 0x3F
    return out + more + 1


@helper
def unescape(text: Array, start: int, end: int, keep_lines: bool) -> int:
    r"""Undo `\"`, `\\`, `\n`, `\xNN` and `\uNNNN`. Returns the new end.

    A newline becomes a space, unless `keep_lines` is set.
    """
    out = at = find(text, BACKSLASH, start, end)
    while at < end:
        byte = peek(text, at, end)
        if byte != BACKSLASH:
            text[out] = byte
            out, at = out + 1, at + 1
            continue
        kind = peek(text, at + 1, end)
        code = _hex(text, at + 2, end, 2 if kind == _X else 4) if kind in (_X, _U) else -1
        if kind in (QUOTE, BACKSLASH, SLASH):
            out, at = _put(text, out, kind), at + 2
        elif kind == _N and keep_lines:
            text[out] = NEWLINE
            out, at = out + 1, at + 2
        elif kind in (_T, _N, _R, _B, _F, _V):
            out, at = _put(text, out, TAB if kind == _T else SPACE), at + 2
        elif kind == _X and code >= 0:
            out, at = _put(text, out, code), at + 4
        elif code >= 0:
            at += 6
            low = _hex(text, at + 2, end, 4)
            if code >> 10 == 0x36 and low >> 10 == 0x37:  # a surrogate pair
                code, at = 0x10000 + (code - 0xD800 << 10) + low - 0xDC00, at + 6
            out = _put_character(text, out, code)
        else:
            out, at = _put(text, out, byte), at + 1
    return out


@helper
def unescape_hex(text: Array, start: int, end: int, mark: int) -> int:
    """Undo `%NN`, or HAProxy's `#NN`. Returns the new end."""
    out = at = find(text, mark, start, end)
    while at < end:
        byte = peek(text, at, end)
        code = _hex(text, at + 1, end, 2) if byte == mark else -1
        out, at = _put(text, out, byte if code < 0 else code), at + (1 if code < 0 else 3)
    return out
