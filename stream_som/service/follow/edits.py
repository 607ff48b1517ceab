"""Finds where to go on in a copy of a log that has been edited, as by `sed -i`.

An edit removes lines or changes them, and leaves their order and their times. So:

1. Look for the landmarks, which are the first line and the last few hundred that were read. Look
   by their bytes, or by their gists if the edit has changed most lines.
2. If the lines after the last one found match the remaining landmarks one for one, then they are
   those landmarks, changed. Go on after them.
3. Otherwise the remaining landmarks were removed. Go on at the first line that is not older.

Where the evidence is too weak to tell, a line is read twice rather than lost.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from stream_som.logs.lines import LineCutter
from stream_som.service.follow.bookmark import Bookmark, Gist, Hooks, Landmark, checksum, is_request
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


class _Found(NamedTuple):
    """The last line that is a landmark, that landmark's old number, and how many were found."""

    line: _Line = _Line(0, b"", 0, "")
    old_number: int = 0
    landmarks: int = 0


def resume_in(listed: Listed, old: Bookmark, hooks: Hooks) -> Resumption | None:
    """Where the unread lines start in a file, or None if it is no copy of the old one."""
    begins = next((gist for _, gist in _requests(listed, hooks)), None)
    if not (begins and old.recent):
        return _after(_Found().line) if old.first and begins == old.first.gist else None
    earliest = old.first.gist.time - _DISORDER_SECONDS if old.first else 0
    latest = max(mark.gist.time for mark in old.recent)
    if begins.time and not earliest <= begins.time <= latest:
        return None

    found = _search(listed, old, hooks, by_gist=begins.time < latest)
    remaining = [mark for mark in old.recent if mark.number > found.old_number]
    # A new file may well repeat a line of the last second, so one match alone proves nothing.
    reaches_back = 0 < begins.time < old.recent[0].gist.time
    most = 2 * found.landmarks >= min(found.line.number, len(old.recent))
    is_copy = found.landmarks > 0 and (reaches_back or most)
    if remaining and (changed := _changed(listed, found, remaining, hooks, is_copy)):
        return _after(changed)
    if not is_copy:
        return None
    last = found.line
    for line, gist in _requests(listed, hooks, after=last.number) if remaining else ():
        if gist.time >= remaining[0].gist.time:
            return _after(last)
        last = line
    return _after(last, complete=not remaining)


def _after(line: _Line, complete: bool = True) -> Resumption:
    return Resumption(Bookmark(offset=line.end, lines=line.number, header=line.header), complete)


def _search(listed: Listed, old: Bookmark, hooks: Hooks, *, by_gist: bool) -> _Found:
    marks = list(dict.fromkeys(filter(None, [old.first, *old.recent])))
    lines = ((line, checksum(line.text)) for batch in _batches(listed, hooks) for line in batch)
    exact = _last_match(lines, [(mark.number, mark.checksum) for mark in marks])
    if not by_gist or 2 * exact.landmarks >= len(marks):
        return exact
    dated = [(mark.number, mark.gist) for mark in marks if mark.gist.time]
    alike = _last_match(_requests(listed, hooks), dated)
    # One visitor's line may have the gist of another's, so a few more matches prove nothing.
    return alike if alike.landmarks > max(2 * exact.landmarks, len(marks) // 4, 1) else exact


def _last_match(
    lines: Iterable[tuple[_Line, object]], marks: Iterable[tuple[int, object]]
) -> _Found:
    wanted: dict[object, deque[int]] = defaultdict(deque)
    for number, key in marks:
        wanted[key].append(number)
    found = _Found()
    for line, key in lines:
        if numbers := wanted.get(key):
            found = _Found(line, numbers.popleft(), found.landmarks + 1)
    return found


def _changed(
    listed: Listed, found: _Found, marks: list[Landmark], hooks: Hooks, is_copy: bool
) -> _Line | None:
    """The line that the last of some landmarks has become, if they all are there, changed."""
    removed = found.old_number - found.line.number
    lines = list(islice(_requests(listed, hooks, marks[0].number - removed - 1), len(marks)))
    old, new = [mark.gist for mark in marks], [gist for _, gist in lines]
    times = [gist.time for gist in old]
    # Unread lines may have the last second's time, but not the times of several seconds.
    same_times = times == [gist.time for gist in new] and len(set(times)) > 1
    return lines[-1][0] if same_times or (is_copy and old == new) else None


def _requests(listed: Listed, hooks: Hooks, after: int = 0) -> Iterator[tuple[_Line, Gist]]:
    for batch in _batches(listed, hooks):
        if lines := [line for line in batch if line.number > after and is_request(line.text)]:
            yield from zip(
                lines, hooks.gists([x.text for x in lines], lines[0].header), strict=True
            )


def _batches(listed: Listed, hooks: Hooks) -> Iterator[list[_Line]]:
    """The whole lines of a file. Those of a batch have one header."""
    cutter, number, fed = LineCutter(), 0, 0
    with content_of(listed) as content:
        while data := content.read(_BATCH_BYTES):
            hooks.on_progress()
            blocks, fed = list(cutter.feed(data)), fed + len(data)
            # Counted back from the end, since the cutter shortens an overlong first line.
            end = fed - cutter.held - sum(len(block.data) for block in blocks)
            for block in blocks:
                batch = []
                for text in block.data.split(b"\n")[:-1]:
                    number, end = number + 1, end + len(text) + 1
                    batch.append(_Line(number, text, end, block.header))
                yield batch
