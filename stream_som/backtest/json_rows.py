"""Writes columns as JSON lines, straight from the bytes that they point into.

Turning each column into a Polars series first takes several times as long as parsing the log.
"""

import codecs
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts
from stream_som._native.jit import helper, inlined, kernel
from stream_som._native.scan import BACKSLASH, QUOTE, SPACE, copy

_NULL = np.frombuffer(b"null", np.uint8).copy()
_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8).copy()
_ZERO, _U = b"0u"
_LONGEST_ESCAPE = len(r"\u0000")
_LONGEST_NUMBER = 20


class _Table(NamedTuple):
    keys: Texts  # what comes before each value, and at the end of a row
    is_number: Array  # for each column
    places: Array  # of each column, in `numbers` or in `texts`
    numbers: tuple[Array, ...]
    texts: tuple[Texts, ...]


def _as_escapes(error: UnicodeError) -> tuple[str, int]:
    """What `to_text` makes of bytes that are not UTF-8, with its backslashes escaped for JSON."""
    text, end = codecs.backslashreplace_errors(error)
    return str(text).replace("\\", "\\\\"), end


codecs.register_error("json_backslashreplace", _as_escapes)


def json_rows(columns: Mapping[str, Texts | Array]) -> bytes:
    r"""An object for each row. An empty text is null, and so is a number below 1.

    >>> json_rows({"n": np.array([7, 0]), "text": Texts.of(b'say "hi"\n\n')}).splitlines()
    [b'{"n":7,"text":"say \\"hi\\""}', b'{"n":null,"text":null}']
    """
    texts = tuple(column for column in columns.values() if isinstance(column, Texts))
    numbers = tuple(c.astype(np.int64) for c in columns.values() if not isinstance(c, Texts))
    is_number = np.array([not isinstance(column, Texts) for column in columns.values()])
    places = np.where(is_number, np.cumsum(is_number), np.cumsum(~is_number)) - 1
    keys = Texts.of(("{" + ",".join(f'"{name}":\n' for name in columns) + "}\n").encode())
    keys.ends[-1] += 1  # the row's newline
    # Room that is never written costs no memory.
    text_bytes = sum(int(column.ends.sum() - column.starts.sum()) for column in texts)
    row_bytes = len(keys.data) + _LONGEST_NUMBER * len(columns)
    out = np.empty(_LONGEST_ESCAPE * text_bytes + row_bytes * len(numbers[0]), np.uint8)
    lines = out[: _write_rows(_Table(keys, is_number, places, numbers, texts), out)].tobytes()
    return lines if lines.isascii() else lines.decode(errors="json_backslashreplace").encode()


@inlined
def _write_number(number: int, out: Array, at: int) -> int:
    end, rest = at, number
    while rest:
        end, rest = end + 1, rest // 10
    for place in range(end - 1, at - 1, -1):
        out[place], number = _ZERO + number % 10, number // 10
    return end


@helper
def _write_escaped(value: Array, out: Array, at: int) -> int:
    for byte in value:
        if byte < SPACE:
            out[at], out[at + 1], out[at + 2], out[at + 3] = BACKSLASH, _U, _ZERO, _ZERO
            out[at + 4], out[at + 5] = _HEX_DIGITS[byte >> 4], _HEX_DIGITS[byte & 15]
            at += _LONGEST_ESCAPE
        else:
            out[at] = BACKSLASH
            at += byte in (QUOTE, BACKSLASH)
            out[at] = byte
            at += 1
    return at


@inlined
def _write_text(value: Array, out: Array, at: int) -> int:
    needs_escapes = False
    for place in range(len(value)):  # with no early exit, this loop takes many bytes a step
        byte = value[place]
        needs_escapes |= (byte < SPACE) | (byte == QUOTE) | (byte == BACKSLASH)
    out[at] = QUOTE
    if needs_escapes:
        at = _write_escaped(value, out, at + 1)
    else:
        at = copy(value, 0, len(value), out, at + 1)
    out[at] = QUOTE
    return at + 1


@kernel
def _write_rows(table: _Table, out: Array) -> int:
    """Returns how many bytes of `out` are written."""
    keys, at, last = table.keys, 0, len(table.places)
    for row in range(len(table.numbers[0])):
        for column in range(last):
            at = value_start = copy(keys.data, keys.starts[column], keys.ends[column], out, at)
            if table.is_number[column]:
                at = _write_number(max(table.numbers[table.places[column]][row], 0), out, at)
            else:
                texts = table.texts[table.places[column]]
                if texts.ends[row] > texts.starts[row]:
                    at = _write_text(texts.data[texts.starts[row] : texts.ends[row]], out, at)
            if at == value_start:
                at = copy(_NULL, 0, len(_NULL), out, at)
        at = copy(keys.data, keys.starts[last], keys.ends[last], out, at)
    return at
