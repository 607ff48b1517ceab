"""Follows a log through renames, copies, edits and compression, and reads each line once.

A *source* is what the server wrote to one file. It has a bookmark, and the file that holds it now,
which is known by its content and not by its name. A rotated source stays open, because the server
may still write to it. Before each read, `_survey` brings the list of sources up to date:

1. A source whose file is still listed, and still holds what was read, keeps that file.
2. Any other is read to its end if it can be, and then looked for in a copy, exact or edited.
3. A source with no request in it yet fits many files, so it takes the oldest that can be its own.
4. Each file after that of the newest source becomes a source.

`read` stays with one source, and only `turn` moves to another. If the place is saved after each
turn, then the lines since the last save come again in the same order after a crash.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from stream_som.logs.parser import Block
from stream_som.service.follow.bookmark import Bookmark, Digest, Gists
from stream_som.service.follow.edits import resume_in
from stream_som.service.follow.log_file import Damaged, LogFile, Moved, head_of, is_distinct
from stream_som.service.follow.rotations import Listed, list_files

_MAX_SOURCES = 32  # each holds a file open
_DELETED_SECONDS = 60.0  # holding a deleted file keeps its disk space in use


class Place(msgspec.Struct, frozen=True):
    """What a snapshot keeps of the tail."""

    bookmarks: tuple[Bookmark, ...] = ()  # oldest first
    current: int = 0
    done: tuple[Digest, ...] = ()  # the heads of some old files; no file before them is read

    def __post_init__(self) -> None:
        if not 0 <= self.current < max(len(self.bookmarks), 1):
            raise ValueError("the current bookmark is not among the bookmarks")


@dataclass(eq=False)
class _Source:
    bookmark: Bookmark  # out of date while there is a file
    file: LogFile | None = None
    listed: bool = True  # its file is under one of the log's names
    replaced: bool = False  # a copy has taken over, but the server may still write to the original
    final: bool = False  # nothing more will be written

    @property
    def distinct(self) -> bool:
        return (self.file or self.bookmark).distinct

    @property
    def has_unread(self) -> bool:
        file = self.file
        if not file:
            return False
        grown = file.unread and not file.listed.packed
        return bool(not file.at_end or grown or (self.final and file.unfinished))


class Tail:
    def __init__(self, path: Path, place: Place, gists: Gists, on_gap: Callable[[], None]) -> None:
        self._path, self._gists, self._on_gap = path, gists, on_gap
        self._sources = [_Source(bookmark) for bookmark in place.bookmarks]
        self._current = self._sources[place.current] if self._sources else None
        self._done = place.done if self._sources else _last_rotated_head(path)
        self._surveyed: object = None
        self._turn_put_off = False
        self._survey()

    @property
    def place(self) -> Place:
        kept = [source for source in self._sources if not source.replaced]
        current = kept.index(self._current) if self._current in kept else 0
        return Place(tuple(map(self._bookmark, kept)), current, self._done)

    @property
    def behind(self) -> int:
        """Bytes on the disk that are still to be read."""
        return sum(source.file.unread for source in self._sources if source.file)

    @property
    def at_end(self) -> bool:
        """Whether the last read reached the end of the current source."""
        file = self._current and self._current.file
        return not file or file.at_end

    def read(self) -> list[Block]:
        """The next whole lines of the current source."""
        self._survey()
        source = self._current
        if not (source and (file := source.file)):
            return []
        try:
            blocks = file.read()
        except Damaged:
            if not self._was_left(source):
                raise
            blocks = None
        if blocks is None:
            self._detach(source)
            return []
        if file.at_end and file.unfinished and self._has_ended(source, file):
            blocks += file.finish()
        return blocks

    def turn(self, *, look_back: bool = True) -> bool:
        """At the end of a source, move to the oldest other one that has lines, if there is one."""
        self._survey()
        current, sources = self._current, self._sources
        first = sources.index(current) if current in sources and not look_back else 0
        waiting = [s for s in sources[first:] if s is not current and s.has_unread]
        # Lines that came just before a rotation go first, but a busy source may not keep the turn.
        self._turn_put_off = bool(
            waiting and current and current.has_unread and not self._turn_put_off
        )
        if not waiting or self._turn_put_off:
            return False
        self._current = waiting[0]
        return True

    @property
    def caught_up(self) -> bool:
        """Whether every source has been read to what was its end at the last read."""
        others = (source for source in self._sources if source is not self._current)
        return self.at_end and not any(source.has_unread for source in others)

    def close(self) -> None:
        for source in self._sources:
            self._detach(source)

    def _later(self, source: _Source) -> list[_Source]:
        return self._sources[self._sources.index(source) + 1 :]

    def _was_left(self, source: _Source) -> bool:
        """Whether it was read to its end once, and reading has gone on in a later source."""
        return any((later.file or later.bookmark).offset for later in self._later(source))

    def _has_ended(self, source: _Source, file: LogFile) -> bool:
        """Whether to take the unfinished line as it is, and not to wait for the rest of it."""
        if source.final:
            return True
        moved_on = any(later.distinct for later in self._later(source)) and not source.replaced
        return moved_on and self._gists([file.unfinished], file.header)[0].time > 0

    def _bookmark(self, source: _Source) -> Bookmark:
        return source.file.bookmark(self._gists) if source.file else source.bookmark

    def _detach(self, source: _Source) -> None:
        if source.file:
            source.bookmark = self._bookmark(source)
            source.file.close()
            source.file = None

    def _survey(self) -> None:
        for source in self._sources:
            if source.file and not source.file.intact:
                self._detach(source)
        files = self._list()
        # A listing made during a rotation may lack a file, so act only on one that holds twice.
        if self._outline(files) != self._surveyed and _names(files) == _names(self._list()):
            with suppress(Moved):
                self._match(files)
                self._surveyed = self._outline(files)
        self._let_go()

    def _list(self) -> list[Listed]:
        targets = (s.file.listed.target if s.file else s.bookmark.target for s in self._sources)
        return list_files(self._path, [Path(target) for target in targets if target])

    def _outline(self, files: Sequence[Listed]) -> object:
        """All that a survey depends on. One that would find nothing new is not made."""
        held = self._held()
        states = [(s, s.file, not s.listed and s.file and s.file.at_end) for s in self._sources]
        return [(f.path, f.inode) if f.inode in held else f for f in files], states

    def _held(self) -> set[int]:
        return {source.file.listed.inode for source in self._sources if source.file}

    def _match(self, files: list[Listed]) -> None:
        inodes = {file.inode for file in files}
        for source in self._sources:
            if file := source.file:
                # A file that has just gone may have been written to since it was last read.
                file.at_end &= file.listed.inode in inodes or not (source.listed and file.unread)
                source.listed = file.listed.inode in inodes

        def missing() -> list[_Source]:
            return [source for source in self._sources if _is_missing(source)]

        for source in missing():
            if source.distinct:
                self._find_copy(source, files)
        rewriting = [s for s in missing() if s.distinct and self._find_edited(s, files)]
        for source in list(self._sources):
            if not source.distinct and (source.listed or _is_missing(source)):
                self._find_blank(source, files)
        if not rewriting:
            self._add_sources(files)
        for source in self._sources[:-1]:
            if not source.file and source not in rewriting:
                if not (source.replaced or self._was_left(source)):
                    self._on_gap()
                self._sources.remove(source)

    def _free(self, files: Sequence[Listed]) -> list[Listed]:
        held = self._held()
        return [file for file in files if file.inode not in held]

    def _find_copy(self, source: _Source, files: list[Listed]) -> None:
        bookmark = self._bookmark(source)
        newest_first = self._free(files)[::-1]
        for file in sorted(newest_first, key=lambda file: file.inode != bookmark.inode):
            if _starts_with(file, bookmark.head):
                try:
                    if self._attach(source, file, bookmark):
                        return
                except Damaged:
                    if not self._was_left(source):
                        raise

    def _find_edited(self, source: _Source, files: list[Listed]) -> bool:
        """Returns whether the live file is a copy that is still being written."""
        bookmark = self._bookmark(source)
        for file in reversed(self._free(files)):
            with suppress(Damaged):
                if found := resume_in(file, bookmark, self._gists):
                    if not found.complete and file.path == self._path.resolve():
                        return True
                    self._attach(source, file, found.bookmark)
                    break
        return False

    def _find_blank(self, source: _Source, files: list[Listed]) -> None:
        bookmark, place = self._bookmark(source), self._sources.index(source)
        earlier = [other for other in self._sources[:place] if not other.replaced]
        start = _position(earlier[-1], files) if earlier else None
        ends = (_position(other, files) for other in self._sources[place:])
        end = min((end for end in ends if end is not None), default=len(files))
        window = self._after(earlier, self._free(files[0 if start is None else start + 1 : end]))
        if start is None:  # no source marks where the old rotations end
            live = self._path.resolve()
            window = [
                file
                for file in window
                if file.modified > bookmark.modified
                or file.inode == bookmark.inode
                or file.path == live
            ]
        own = _position(source, files)
        for file in window:
            head = head_of(file)
            if own is not None and head_of(files[own]).startswith(head):
                continue  # a copy, and the original has not been cut yet
            if bookmark.head.starts(head) and self._attach(source, file, bookmark):
                return

    def _after(self, sources: list[_Source], files: list[Listed]) -> list[Listed]:
        """The files after the last one that is done with, or is a copy of one of the sources."""
        heads = [*self._done, *(self._bookmark(s).head for s in sources if s.distinct)]
        live = self._path.resolve()
        rotated = [(at, file) for at, file in enumerate(files) if file.path != live]
        places = (at for at, file in reversed(rotated) if _starts_with(file, *heads))
        return files[next(places, -1) + 1 :]

    def _attach(self, source: _Source, listed: Listed, start: Bookmark) -> bool:
        file = LogFile(listed, start)
        if not file.fits:
            file.close()
            return False
        old = source.file
        if old and not source.listed and not old.listed.packed:
            original = _Source(source.bookmark, old, listed=False, replaced=True)
            self._sources.insert(self._sources.index(source), original)
        elif old:
            old.close()
        source.file, source.listed, source.final = file, True, listed.packed
        return True

    def _add_sources(self, files: list[Listed]) -> None:
        live = self._path.resolve()
        if not self._sources:
            latest = max((file.modified for file in files), default=0)  # of the old ones too
            new = [file._replace(modified=latest) for file in files if file.path == live]
        elif (position := _position(newest := self._sources[-1], files)) is not None:
            new = files[position + 1 :]
        elif _is_missing(newest):
            placed = [p for s in self._sources if (p := _position(s, files)) is not None]
            since = self._bookmark(newest).modified
            new = [
                file
                for file in self._after(self._sources, files[max(placed, default=-1) + 1 :])
                # A live file with no line yet may turn out to be a copy.
                if (is_distinct(head_of(file)) if file.path == live else file.modified > since)
            ]
        else:
            return
        for file in self._free(new)[: max(_MAX_SOURCES - len(self._sources), 0)]:
            source = _Source(Bookmark())
            self._attach(source, file, source.bookmark)
            self._sources.append(source)
            self._current = self._current or source

    def _let_go(self) -> None:
        """Close the old sources to which nothing more can be written."""
        sources, now = self._sources, time.monotonic()
        # The newest distinct source stays, since it marks where the old rotations end.
        newest = max((place for place, s in enumerate(sources) if s.distinct), default=0)
        spare = len(sources) - _MAX_SOURCES // 2
        for place, source in enumerate(sources[: max(newest, spare)]):
            if not (file := source.file) or source.has_unread:
                continue
            moved_on = any(s.file and s.file.read_at > file.read_at for s in self._later(source))
            abandoned = moved_on and now > file.read_at + _DELETED_SECONDS and file.deleted
            if source.final or abandoned or place < spare:
                source.final = True
                if source.replaced or not file.unfinished:
                    self._detach(source)
                    sources.remove(source)
                    if source.distinct and source.listed:
                        self._done = (*self._done, source.bookmark.head)[-_MAX_SOURCES:]


def _names(files: Sequence[Listed]) -> list[tuple[Path, int]]:
    return [(file.path, file.inode) for file in files]


def _is_missing(source: _Source) -> bool:
    """Whether it has no file under the log's names, and nothing left to read elsewhere."""
    return not source.replaced and (not source.file or (not source.listed and source.file.at_end))


def _position(source: _Source, files: Sequence[Listed]) -> int | None:
    inode = source.file and source.file.listed.inode
    return next((place for place, file in enumerate(files) if file.inode == inode), None)


def _starts_with(file: Listed, *heads: Digest) -> bool:
    """A damaged file holds nothing, so that an old one does not stop the service."""
    try:
        found = head_of(file)
    except Damaged:
        return False
    return any(head.starts(found) for head in heads)


def _last_rotated_head(path: Path) -> tuple[Digest, ...]:
    for file in reversed(list_files(path, [])[:-1]):
        with suppress(Damaged, Moved):
            if is_distinct(head := head_of(file)):
                return (Digest.of(head),)
    return ()
