"""Tells what a piece of text is by its shape, where no format says."""

from stream_som._native.arrays import Array
from stream_som._native.jit import helper, inlined
from stream_som._native.scan import COLON, DOT, SLASH, find, is_digit, is_letter, peek

_A, _F, _Z = b"afz"


@inlined
def _is_hex_digit(byte: int) -> bool:
    return is_digit(byte) or _A <= byte | 32 <= _F


@helper
def has_address(text: Array, start: int, end: int) -> bool:
    """Whether an IPv4 or IPv6 address is anywhere in a range, even run into other text."""
    digits = dots = colons = before = 0
    shortened = False  # as by the `::` of IPv6
    for at in range(start, end):
        byte = peek(text, at, end)
        if is_digit(byte):
            if dots == 3:
                return True
            digits += 1
        else:
            dots = (dots + 1 if digits <= 3 else 1) if byte == DOT and digits else 0
            digits = 0
        if byte == COLON:
            colons, shortened = colons + 1, shortened or before == COLON
            if colons == 7 or (shortened and colons >= 3):
                return True
        elif not _is_hex_digit(byte):
            colons, shortened = 0, False
        before = byte
    return False


@helper
def starts_an_agent(text: Array, start: int, end: int) -> bool:
    """Whether a range starts like `Mozilla/5.0` or `curl/8.5`, and unlike `HTTP/1.1` or `web/1`."""
    slash = find(text, SLASH, start, end)
    named = is_letter(peek(text, start, end)) and _A <= peek(text, slash - 1, end) <= _Z
    dotted = peek(text, slash + 2, end) == DOT or peek(text, slash + 3, end) == DOT
    return named and dotted and is_digit(peek(text, slash + 1, end))
