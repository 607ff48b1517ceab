"""Puts a table that is in no time order into sorted runs, which can then be merged.

A database exports rows in any order, or by user. The runs wait in a temporary file that has no
name and that only this process can read, so memory does not grow with the table.
"""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts
from stream_som.errors import UserError
from stream_som.logs.lines import LineCutter
from stream_som.logs.parser import Block

_RUN_BYTES = 64 << 20
_READ_BYTES = 256 << 10  # for each run at a time

# A table that was written as things happened has few rows this far behind an earlier one.
_LATE_SECONDS, _LATE_SHARE = 3600, 0.1


class Run(NamedTuple):
    start: int  # the time of its first readable line
    blocks: Iterator[Block]


class _Store:
    """A temporary file that lasts as long as any run in it."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)


def is_shuffled(times: Array) -> bool:
    """Whether the first rows of a table are in no time order. Unreadable ones have a time of -1."""
    known = times[times >= 0]
    late = np.maximum.accumulate(known) - known > _LATE_SECONDS
    return bool(late.sum() > _LATE_SHARE * len(known))


def sorted_runs(parts: Iterable[tuple[Texts, Array]]) -> list[Run]:
    """From lines and their times. Lines with the same time keep their order."""
    runs, store = [], None
    try:
        for lines, times in _gathered(parts):
            store = store or _Store()
            offset = store.file.tell()
            store.file.write(lines.take(np.argsort(times, kind="stable")).lines())
            start = times[times >= 0].min(initial=times.max())
            runs.append(Run(int(start), _read(store, offset, store.file.tell())))
            store.file.flush()
    except OSError as error:
        raise UserError(
            f"cannot sort the table in {tempfile.gettempdir()}: {error.strerror};"
            " set TMPDIR, or sort it by time first"
        ) from None
    return runs


def _gathered(parts: Iterable[tuple[Texts, Array]]) -> Iterator[tuple[Texts, Array]]:
    """The same lines, in parts as large as a run."""
    remaining = iter(parts)
    for first in remaining:
        group, size = [first], len(first[0].data)
        while size < _RUN_BYTES and (part := next(remaining, None)):
            group.append(part)
            size += len(part[0].data)
        lines, times = zip(*group, strict=True)
        yield Texts.concat(lines), np.concatenate(times)


def _read(store: _Store, start: int, end: int) -> Iterator[Block]:
    cutter = LineCutter()
    for at in range(start, end, _READ_BYTES):
        yield from cutter.feed(os.pread(store.file.fileno(), min(_READ_BYTES, end - at), at))
