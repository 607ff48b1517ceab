"""Reads the timestamps of access logs: the common log's, ISO 8601, and epochs."""

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.jit import helper, inlined
from stream_som._native.scan import COLON, COMMA, DASH, DOT, SLASH, SPACE, TAB, is_digit, peek

_PLUS, _T, _Z, _E, _ZERO = b"+TZe0"
_MONTHS = np.array(
    [int.from_bytes(name) for name in b"jan feb mar apr may jun jul aug sep oct nov dec".split()]
)
_MONTH_DAYS = np.array([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_DAYS_BEFORE = np.cumsum(_MONTH_DAYS) - _MONTH_DAYS
_BAD = -(1 << 40)  # stays negative through any sum or product below


@inlined
def _two_digits(text: Array, at: int, end: int) -> int:
    tens, ones = peek(text, at, end), peek(text, at + 1, end)
    return (tens - _ZERO) * 10 + ones - _ZERO if is_digit(tens) and is_digit(ones) else _BAD


@inlined
def month_at(text: Array, at: int, end: int) -> int:
    """The number of an English month's abbreviation, or 0."""
    word = peek(text, at, end) << 16 | peek(text, at + 1, end) << 8 | peek(text, at + 2, end)
    month = 0
    for k in range(12):
        month += (k + 1) * (word | 0x202020 == _MONTHS[k])
    return month


@inlined
def _midnight(text: Array, year_at: int, end: int, month: int, day: int) -> int:
    """When a day starts. Its year is read at `year_at`."""
    year = _two_digits(text, year_at, end) * 100 + _two_digits(text, year_at + 2, end)
    if year < 1970 or not 1 <= month <= 12:
        return _BAD
    past = np.uint32(year - 1)
    leap = year & 3 == 0 and (year % 100 != 0 or year % 400 == 0)
    if not 1 <= day <= _MONTH_DAYS[month - 1] + (leap and month == 2):
        return _BAD
    days = past * 365 + past // 4 - past // 100 + past // 400 - 719_162
    return int(days + _DAYS_BEFORE[month - 1] + (leap and month > 2) + day - 1) * 86_400


@helper
def iso_date(text: Array, at: int, end: int) -> int:
    """The start of a `2026-03-01` day, or a negative number."""
    dash = peek(text, at + 4, end)
    if (dash != DASH and dash != SLASH) or peek(text, at + 7, end) != dash:
        return _BAD
    return _midnight(text, at, end, _two_digits(text, at + 5, end), _two_digits(text, at + 8, end))


@helper
def read_clock(text: Array, at: int, end: int, midnight: int) -> tuple[int, int, bool]:
    """Read `09:30:12[.345][ +0330]`. Returns what `read_time` does."""
    hour, minute, second = (
        _two_digits(text, at, end),
        _two_digits(text, at + 3, end),
        _two_digits(text, at + 6, end),
    )
    if hour > 23 or minute > 59 or second > 60 or peek(text, at + 2, end) != COLON:
        return _BAD, at, False
    time = midnight + hour * 3600 + minute * 60 + second
    at += 8
    if peek(text, at, end) in (DOT, COMMA) and is_digit(peek(text, at + 1, end)):
        at += 1
        while is_digit(peek(text, at, end)):
            at += 1
    if peek(text, at, end) == _Z:
        return time, at + 1, True
    zone = at + (peek(text, at, end) == SPACE)
    sign, hours = peek(text, zone, end), _two_digits(text, zone + 1, end)
    if (sign != _PLUS and sign != DASH) or hours < 0:
        return time, at, False
    at = zone + 3 + (peek(text, zone + 3, end) == COLON)
    minutes = _two_digits(text, at, end)
    if hours > 14 or minutes > 59:
        return _BAD, at, False
    offset = hours * 3600 + max(minutes, 0) * 60
    return time - offset if sign == _PLUS else time + offset, at + 2 * (minutes >= 0), True


@helper
def _read_epoch(text: Array, at: int, end: int) -> tuple[int, int, bool]:
    """Seconds have 9 or 10 digits. Each finer unit adds three."""
    seconds, figures, whole, exponent = 0, 0, -1, 0
    while is_digit(peek(text, at, end)) or (whole < 0 and peek(text, at, end) == DOT):
        if text[at] == DOT:
            whole = figures
        else:
            seconds = seconds * 10 + text[at] - _ZERO if figures < 10 else seconds
            figures += 1
        at += 1
    if whole == 1 and peek(text, at, end) | 32 == _E:  # as Go writes floats: 1.7e+09
        at += 1 + (peek(text, at + 1, end) == _PLUS)
        while is_digit(peek(text, at, end)) and exponent < 100:
            exponent = exponent * 10 + text[at] - _ZERO
            at += 1
    size = (figures if whole < 0 else whole) + exponent
    if not 9 <= size <= 19 or size % 3 == 2:
        return _BAD, at, False
    for _ in range(figures, 10):
        seconds *= 10
    return seconds if size % 3 == 1 else seconds // 10, at, True


@helper
def read_time(text: Array, at: int, end: int) -> tuple[int, int, bool]:
    """Seconds since 1970 (negative if this is no time), its end, and whether it has a zone."""
    if peek(text, at + 2, end) == SLASH and peek(text, at + 11, end) in (COLON, SPACE):
        day = _midnight(text, at + 7, end, month_at(text, at + 3, end), _two_digits(text, at, end))
        return read_clock(text, at + 12, end, day)
    day = iso_date(text, at, end)
    if day >= 0 and peek(text, at + 10, end) in (_T, SPACE, TAB):
        return read_clock(text, at + 11, end, day)
    return _read_epoch(text, at, end)
