"""Reads several logs as one, in time order."""

import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts, byte_array
from stream_som._native.threads import prefetched
from stream_som.errors import UserError
from stream_som.logs.failure import explain_failure
from stream_som.logs.files import BLOCK_BYTES, expand, is_plain, read_blocks
from stream_som.logs.parser import Block, Parser
from stream_som.logs.requests import CLIENT, LINE, USER, VISITOR, Skip
from stream_som.logs.sorting import is_shuffled, sorted_runs
from stream_som.logs.tables import TableRows
from stream_som.settings import Settings

_PEEK_BYTES = 1 << 16
_MERGE_BYTES = 1 << 20
_NEVER = np.iinfo(np.int64).max


def timed_lines(parser: Parser, block: Block) -> tuple[Texts, Array, Array]:
    """The lines of a block as they were written, their times or -1, and hashes of their senders.

    A line that holds several requests goes by the first. Its sender is the client, or else an id.
    """
    parts = []
    for batch in parser.parse(block):
        rows = np.flatnonzero(~batch.facts["shares_line"])
        filled = batch.lengths(CLIENT, rows) > 0, batch.lengths(VISITOR, rows) > 0
        senders = batch.column(np.select(filled, [CLIENT, VISITOR], USER), rows).hashes()
        times = np.where(batch.readable, batch.facts["time"], -1)[rows]
        parts.append((batch.spans[rows, LINE].astype(np.int64), times, senders))
    spans, times, senders = map(np.concatenate, zip(*parts, strict=True))
    return Texts(byte_array(block.data), spans[:, 0].copy(), spans[:, 1].copy()), times, senders


def steady(times: Array, reached: int) -> Array:
    """Times that never go back, and that one or two lines from the future cannot push on."""
    known = np.flatnonzero(times >= 0)
    ahead = np.append(times[known], [_NEVER, _NEVER])
    result = np.full(len(times), reached)
    result[known] = np.maximum(np.minimum.reduce([ahead[:-2], ahead[1:-1], ahead[2:]]), reached)
    return np.maximum.accumulate(result)


class _Cursor:
    """A file, and its lines that are read but not yet passed on."""

    def __init__(
        self, blocks: Iterator[Block], start: int, parser: Parser, shuffled: bool = False
    ) -> None:
        self.blocks, self._parser, self.shuffled = blocks, parser, shuffled
        self.reached, self.header = start, ""
        self.lines, self.times = Texts.of(b""), np.empty(0, np.int64)

    def refill(self) -> bool:
        if not len(self.times) and (block := next(self.blocks, None)):
            self.lines, times, _ = timed_lines(self._parser, block)
            self.times, self.header = steady(times, self.reached), block.header
            self.reached = int(self.times[-1])
        return bool(len(self.times))

    def take_before(self, time: int) -> tuple[Texts, Array]:
        cut = int(np.searchsorted(self.times, time))
        taken = self.lines.take(slice(cut)), self.times[:cut]
        self.lines, self.times = self.lines.take(slice(cut, None)), self.times[cut:]
        return taken


class LogSet:
    """Rotated files follow one another, and the files of several servers interleave."""

    def __init__(self, paths: Sequence[Path], settings: Settings) -> None:
        self._parser = Parser(settings.logs, settings.identity)
        self.files = expand(paths)
        self.warnings: list[str] = []

    @property
    def size(self) -> int | None:
        """Bytes on disk, unless a pipe makes that unknown."""
        known = all(file.is_file() for file in self.files)
        return sum(file.stat().st_size for file in self.files) if known else None

    def blocks(self, on_read: Callable[[int], object] = int) -> Iterator[Block]:
        """Read on a thread, unless it has little to do and would only take a stage's core."""
        if len(self.files) == 1:
            blocks = self._alone(self.files[0], on_read)
            crowded = (os.cpu_count() or 1) <= 2
            return blocks if crowded and is_plain(self.files[0]) else prefetched(blocks)
        # When times tie, access.log.2 is older than access.log.1, and that than access.log.
        files = sorted(self.files, key=_rotation, reverse=True)
        cursors = [cursor for file in files if (cursor := self._open(file, on_read))]
        if not cursors:
            raise UserError(self.warnings[0] if self.warnings else "no readable line: empty input")
        shuffled = (block for cursor in cursors if cursor.shuffled for block in cursor.blocks)
        cursors = [cursor for cursor in cursors if not cursor.shuffled] + self._sorted(shuffled)
        return prefetched(_merge(cursors))

    def _alone(self, file: Path, on_read: Callable[[int], object]) -> Iterator[Block]:
        blocks = read_blocks(file, BLOCK_BYTES, on_read, self._parser)
        if first := next(blocks, None):
            blocks = itertools.chain([first], blocks)
            yield from _merge(self._sorted(blocks)) if self._is_shuffled(first) else blocks

    def _is_shuffled(self, first: Block) -> bool:
        """Only a table may be. A log's order is the truth, even where its times are wrong."""
        return isinstance(first, TableRows) and is_shuffled(timed_lines(self._parser, first)[1])

    def _sorted(self, blocks: Iterator[Block]) -> list[_Cursor]:
        runs = sorted_runs(timed_lines(self._parser, block)[:2] for block in blocks)
        return [_Cursor(run.blocks, run.start, self._parser) for run in runs]

    def _open(self, file: Path, on_read: Callable[[int], object]) -> _Cursor | None:
        """Find when a file starts. It is then closed until its turn, unless it is a pipe."""
        whole = read_blocks(file, _MERGE_BYTES, on_read, self._parser)
        if file.is_file():
            head = read_blocks(file, _PEEK_BYTES, parser=self._parser)
        else:
            whole, head = itertools.tee(whole)
        failure = ""
        for block in head:
            times = timed_lines(self._parser, block)[1]
            if (times >= 0).any():
                start = int(times[times >= 0][:3].min())
                return _Cursor(whole, start, self._parser, self._is_shuffled(block))
            for requests in self._parser.parse(block):
                if not failure and (requests.facts["skip"] == Skip.UNREADABLE).any():
                    failure = explain_failure(block, requests, 0)
        if failure:
            self.warnings.append(f"{file} has no readable line, and is left out: {failure}")
        return None


def _rotation(file: Path) -> int:
    found = re.search(r"\.(\d{1,4})(\.[a-z]\w*)?$", file.name)
    return int(found[1]) if found else 0


def _merge(cursors: list[_Cursor]) -> Iterator[Block]:
    """Lines by time, then by file. Only files that overlap in time are open together."""
    cursors = sorted(cursors, key=lambda cursor: cursor.reached)
    active: list[_Cursor] = []
    while (active := [cursor for cursor in active if cursor.refill()]) or cursors:
        if cursors and all(cursors[0].reached <= cursor.reached for cursor in active):
            active.append(cursors.pop(0))
            continue
        first = min(active, key=lambda cursor: cursor.reached)
        parts = [
            cursor.take_before(first.reached + (rank <= active.index(first)))
            for rank, cursor in enumerate(active)
        ]
        lines = Texts.concat([texts for texts, _ in parts])
        order = np.argsort(np.concatenate([times for _, times in parts]), kind="stable")
        headers = [cursor.header for cursor in active]
        kinds = np.repeat([headers.index(h) for h in headers], [len(t) for _, t in parts])
        for run in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
            yield Block(lines.take(run).lines(), headers[kinds[run[0]]])
