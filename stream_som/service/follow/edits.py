"""Finds where to go on in a copy of a log that has been edited, as by `sed -i`.

An edit removes lines or changes them, and leaves their order and their times. So:

1. Look for the landmarks, which are the first line and the last few hundred that were read.
2. If no line before the last one found has moved, and the lines after it have the times of the
   remaining landmarks, then they are those landmarks, changed. Go on after them.
3. Otherwise the remaining landmarks were removed. Go on at the first line that is not older.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

from stream_som.logs.lines import LineCutter
from stream_som.service.follow.bookmark import Bookmark, Landmark, LineTimes, checksum, is_request
from stream_som.service.follow.log_file import content_of
from stream_som.service.follow.rotations import Listed

_BATCH_BYTES = 256 << 10
_DISORDER_SECONDS = 300  # some servers date a line by the start of its request


class Resumption(NamedTuple):
    bookmark: Bookmark
    complete: bool  # if not, the copy ends among old lines, and may still be being written


class _Line(NamedTuple):
    number: int
    text: bytes
    end: int
    header: str


_START = _Line(0, b"", 0, "")


def resume_in(listed: Listed, old: Bookmark, times: LineTimes) -> Resumption | None:
    """Where the unread lines start in a file, or None if it is no copy of the old one."""
    begins = next((time for line, time in _timed(listed, times) if is_request(line.text)), None)
    if begins is None or not old.recent:
        return None
    earliest = old.first.time - _DISORDER_SECONDS if old.first else 0
    if begins and not earliest <= begins <= max(mark.time for mark in old.recent):
        return None

    last, mark, found = _last_landmark(listed, old)
    remaining = [later for later in old.recent if not mark or later.number > mark.number]
    # A new file may well repeat a line of the last second, so one match alone proves nothing.
    reaches_back = 0 < begins < old.recent[0].time
    is_copy = found > 0 and (reaches_back or 2 * found >= min(last.number, len(old.recent)))
    if is_copy and not remaining:
        return _after(last)
    has_pattern = reaches_back or len({later.time for later in remaining}) > 1
    in_place = remaining and (not mark or mark.number == last.number) and (is_copy or has_pattern)
    if in_place and (changed := _same_times(listed, remaining, times)):
        return _after(changed)
    if not is_copy:
        return None
    for line, time in _timed(listed, times, after=last.number):
        if time >= remaining[0].time:
            return _after(last)
        last = line
    return _after(last, complete=False)


def _after(line: _Line, complete: bool = True) -> Resumption:
    return Resumption(Bookmark(offset=line.end, lines=line.number, header=line.header), complete)


def _last_landmark(listed: Listed, old: Bookmark) -> tuple[_Line, Landmark | None, int]:
    """The last line that is a landmark, that landmark, and how many were found."""
    wanted: dict[int, deque[Landmark]] = defaultdict(deque)
    for mark in dict.fromkeys(filter(None, [old.first, *old.recent])):
        wanted[mark.checksum].append(mark)
    last, reached, found = _START, None, 0
    for line in _lines(listed):
        if marks := wanted.get(checksum(line.text)):
            last, reached, found = line, marks.popleft(), found + 1
    return last, reached, found


def _same_times(listed: Listed, marks: list[Landmark], times: LineTimes) -> _Line | None:
    """The line with the last mark's number, if each mark's line has its time."""
    wanted = {mark.number: mark.time for mark in marks}
    for line, time in _timed(listed, times, after=marks[0].number - 1):
        if wanted.get(line.number, time) != time:
            break
        if line.number == marks[-1].number:
            return line
    return None


def _timed(listed: Listed, times: LineTimes, after: int = 0) -> Iterator[tuple[_Line, int]]:
    for batch in _batches(listed):
        if lines := [line for line in batch if line.number > after]:
            yield from zip(lines, times([x.text for x in lines], lines[0].header), strict=True)


def _lines(listed: Listed) -> Iterator[_Line]:
    return (line for batch in _batches(listed) for line in batch)


def _batches(listed: Listed) -> Iterator[list[_Line]]:
    """The whole lines of a file. Those of a batch have one header."""
    cutter, number, fed = LineCutter(), 0, 0
    with content_of(listed) as content:
        while data := content.read(_BATCH_BYTES):
            blocks, fed = list(cutter.feed(data)), fed + len(data)
            # Counted back from the end, since the cutter shortens an overlong first line.
            end = fed - cutter.held - sum(len(block.data) for block in blocks)
            for block in blocks:
                batch = []
                for text in block.data.split(b"\n")[:-1]:
                    number, end = number + 1, end + len(text) + 1
                    batch.append(_Line(number, text, end, block.header))
                yield batch
