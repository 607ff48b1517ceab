"""Joins the long lines that Docker or a CRI runtime has written in pieces.

The pieces of one line come in order within a stream, but a line of the other stream may come
between them. The joined line takes the place of its last piece, and each earlier piece becomes a
blank line, so that the count of lines and of bytes stays the same.
"""

import re
from typing import NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.jit import kernel
from stream_som._native.scan import DASH, NEWLINE, SPACE, find, peek
from stream_som.logs.requests import MAX_LINE_BYTES

_DOCKER_PIECE_BYTES = 16 << 10
_PATIENCE_BYTES = 2 * MAX_LINE_BYTES  # after so much with no last piece, pieces stay as they are
_PARTIAL = ord("P")
_CRI = re.compile(rb"(\S+ (?P<stream>stdout|stderr) (?P<tag>[PF]) ?)(?P<text>.*)")
_DOCKER = re.compile(rb'\{"log":"(?P<text>.*)","stream":"(?P<stream>stdout|stderr)".*')


class _Piece(NamedTuple):
    stream: bytes
    start: int  # of its text, in its line
    end: int
    is_last: bool


def join_pieces(lines: bytes) -> tuple[bytes, bytes]:
    """The lines that are ready, and those that must wait for a last piece."""
    text, ready, done = np.frombuffer(lines, np.uint8), [], 0
    while (start := _next_candidate(text, done)) < len(lines):
        ready.append(lines[done:start])
        joined = _join_run(lines, start)
        if joined is None:
            return b"".join(ready), lines[start:]
        ready.append(joined)
        done = start + len(joined)
    return b"".join([*ready, lines[done:]]), b""


def _join_run(lines: bytes, start: int) -> bytes | None:
    """The lines from `start` until no line is unfinished, or None if they end before that."""
    unfinished: dict[bytes, bytes] = {}
    run, at = [], start
    while at < len(lines):
        line = lines[at : lines.index(b"\n", at)]
        at += len(line) + 1
        if at - start > _PATIENCE_BYTES:
            return lines[start : lines.index(b"\n", start) + 1]
        if (piece := _as_piece(line)) and piece.is_last:
            line = line[: piece.start] + unfinished.pop(piece.stream, b"") + line[piece.start :]
        elif piece:
            text = line[piece.start : piece.end]
            unfinished[piece.stream] = unfinished.get(piece.stream, b"") + text
            line = b" " * (len(line) - len(text))
        run.append(line)
        if not unfinished:
            return b"\n".join([*run, b""])
    return None


def _as_piece(line: bytes) -> _Piece | None:
    if found := _CRI.match(line.removesuffix(b"\r")):
        return _Piece(found["stream"], *found.span("text"), found["tag"] == b"F")
    if found := _DOCKER.match(line):
        # Shippers write this shape too, without the newline, so only a full piece counts as one.
        is_last = len(found["text"]) < _DOCKER_PIECE_BYTES or found["text"].endswith(rb"\n")
        return _Piece(found["stream"], *found.span("text"), is_last)
    return None


@kernel
def _next_candidate(text: Array, at: int) -> int:
    """Where the next line starts that may be a first piece, or the end of the text."""
    while at < len(text):
        end = find(text, NEWLINE, at, len(text))
        if end - at >= _DOCKER_PIECE_BYTES:
            break
        if peek(text, at + 4, end) == DASH:  # a year, and perhaps then ` stdout P `
            tag = find(text, SPACE, at, end) + 8
            if peek(text, tag, end) == _PARTIAL and text[tag - 1] == SPACE:
                break
        at = end + 1
    return at
