"""Keeps track of which file holds what, through renames, copies, edits and compression.

A *source* is what the server wrote to one file. It has a bookmark, and the file that holds it now,
which is known by its content and not by its name. A rotated source stays open, because the server
may still write to it. A survey brings the list of sources up to date:

1. A source whose file is still listed, and still holds what was read, keeps that file.
2. Any other is read to its end if it can be, and then looked for in a copy, exact or edited.
3. A source with no request in it yet fits many files, so it takes the oldest that can be its own.
4. Each file after that of the newest source becomes a source.
5. A source that was being read and has no file left is a gap.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from stream_som.service.follow.bookmark import Bookmark, Digest, Hooks
from stream_som.service.follow.edits import resume_in
from stream_som.service.follow.log_file import Damaged, LogFile, Moved, head_of, is_distinct
from stream_som.service.follow.rotations import Listed, list_files

_MAX_SOURCES = 32  # each holds a file open; half may be old ones, and half may wait to be read
_DELETED_SECONDS = 60.0  # holding a deleted file keeps its disk space in use


@dataclass(eq=False)
class Source:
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


class Sources:
    def __init__(
        self, path: Path, bookmarks: Sequence[Bookmark], done: tuple[Digest, ...], hooks: Hooks
    ) -> None:
        self.all = [Source(bookmark) for bookmark in bookmarks]  # oldest first
        self.done = done if bookmarks else _last_rotated_head(path)
        """The heads of some files that are done with. No file before one of them is read."""
        self._path, self._hooks = path, hooks
        self._surveyed: object = None

    def later(self, source: Source) -> list[Source]:
        return self.all[self.all.index(source) + 1 :]

    def was_left(self, source: Source) -> bool:
        """Whether it was read to its end once, and reading has gone on in a later source."""
        return any((later.file or later.bookmark).offset for later in self.later(source))

    def bookmark(self, source: Source) -> Bookmark:
        return source.file.bookmark(self._hooks.gists) if source.file else source.bookmark

    def detach(self, source: Source) -> None:
        if source.file:
            source.bookmark = self.bookmark(source)
            source.file.close()
            source.file = None

    def survey(self) -> None:
        """Bring the list up to date with the disk."""
        for source in self.all:
            if source.file and not source.file.intact:
                self.detach(source)
        files = self._list()
        # A listing made during a rotation may lack a file, so act only on one that holds twice.
        if self._outline(files) != self._surveyed and _names(files) == _names(self._list()):
            with suppress(Moved):
                self._match(files)
                self._surveyed = self._outline(files)
        self._let_go()

    def _list(self) -> list[Listed]:
        targets = (s.file.listed.target if s.file else s.bookmark.target for s in self.all)
        return list_files(self._path, [Path(target) for target in targets if target])

    def _outline(self, files: Sequence[Listed]) -> object:
        """All that a survey depends on. One that would find nothing new is not made."""
        held = self._held()
        states = [(s, s.file, not s.listed and s.file and s.file.at_end) for s in self.all]
        return [(f.path, f.inode) if f.inode in held else f for f in files], states

    def _held(self) -> set[int]:
        return {source.file.listed.inode for source in self.all if source.file}

    def _match(self, files: list[Listed]) -> None:
        inodes = {file.inode for file in files}
        for source in self.all:
            if file := source.file:
                was_listed, source.listed = source.listed, file.listed.inode in inodes
                if was_listed and not source.listed and file.unread:
                    file.at_end = False  # read the rest before looking for a copy that has it too

        def missing() -> list[Source]:
            return [source for source in self.all if _is_missing(source)]

        for source in missing():
            if source.distinct:
                self._find_copy(source, files)
        rewriting = [s for s in missing() if s.distinct and self._find_edited(s, files)]
        for source in list(self.all):
            if not source.distinct and (source.listed or _is_missing(source)):
                self._find_indistinct(source, files)
        if not rewriting:
            self._add_sources(files)
        # The newest stays even without a file, since its copy may yet appear.
        for source in self.all[:-1]:
            if not source.file and source not in rewriting:
                if not (source.replaced or self.was_left(source)):
                    self._hooks.on_gap()
                self.all.remove(source)

    def _free(self, files: Sequence[Listed]) -> list[Listed]:
        held = self._held()
        return [file for file in files if file.inode not in held]

    def _find_copy(self, source: Source, files: list[Listed]) -> None:
        bookmark = self.bookmark(source)
        newest_first = self._free(files)[::-1]
        for file in sorted(newest_first, key=lambda file: file.inode != bookmark.inode):
            if _starts_with(file, bookmark.head):
                try:
                    if self._attach(source, file, bookmark):
                        return
                except Damaged:
                    if not self.was_left(source):
                        raise

    def _find_edited(self, source: Source, files: list[Listed]) -> bool:
        """Returns whether the live file is a copy that is still being written."""
        bookmark = self.bookmark(source)
        for file in reversed(self._free(files)):
            with suppress(Damaged):
                if found := resume_in(file, bookmark, self._hooks):
                    if not found.complete and file.path == self._path.resolve():
                        return True
                    self._attach(source, file, found.bookmark)
                    break
        return False

    def _find_indistinct(self, source: Source, files: list[Listed]) -> None:
        """It takes the oldest file that fits, between the files of the sources around it."""
        bookmark, place = self.bookmark(source), self.all.index(source)
        earlier = [other for other in self.all[:place] if not other.replaced]
        start = _position(earlier[-1], files) if earlier else None
        ends = (_position(other, files) for other in self.all[place:])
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

    def _after(self, sources: list[Source], files: list[Listed]) -> list[Listed]:
        """The files after the last one that is done with, or is a copy of one of the sources."""
        heads = [*self.done, *(self.bookmark(s).head for s in sources if s.distinct)]
        live = self._path.resolve()
        rotated = [(at, file) for at, file in enumerate(files) if file.path != live]
        places = (at for at, file in reversed(rotated) if _starts_with(file, *heads))
        return files[next(places, -1) + 1 :]

    def _attach(self, source: Source, listed: Listed, start: Bookmark) -> bool:
        """Give the source this file, unless the bookmark does not fit it."""
        file = LogFile(listed, start)
        if not file.fits:
            file.close()
            return False
        old = source.file
        if old and not source.listed and not old.listed.packed:
            original = Source(source.bookmark, old, listed=False, replaced=True)
            self.all.insert(self.all.index(source), original)
        elif old:
            old.close()
        source.file, source.listed, source.final = file, True, listed.packed
        return True

    def _add_sources(self, files: list[Listed]) -> None:
        live = self._path.resolve()
        if not self.all:
            latest = max((file.modified for file in files), default=0)  # of the old ones too
            new = [file._replace(modified=latest) for file in files if file.path == live]
        elif (position := _position(newest := self.all[-1], files)) is not None:
            new = files[position + 1 :]
        elif _is_missing(newest):
            placed = [p for s in self.all if (p := _position(s, files)) is not None]
            since = self.bookmark(newest).modified
            new = [
                file
                for file in self._after(self.all, files[max(placed, default=-1) + 1 :])
                # A live file with no line yet may turn out to be a copy.
                if (is_distinct(head_of(file)) if file.path == live else file.modified > since)
            ]
        else:
            return
        for file in self._free(new)[: max(_MAX_SOURCES - len(self.all), 0)]:
            source = Source(Bookmark())
            self._attach(source, file, source.bookmark)
            self.all.append(source)

    def _let_go(self) -> None:
        """Close the old sources to which nothing more can be written."""
        sources, now = self.all, time.monotonic()
        # The newest distinct source stays, since it marks where the old rotations end.
        newest = max((place for place, s in enumerate(sources) if s.distinct), default=0)
        spare = len(sources) - _MAX_SOURCES // 2
        for place, source in enumerate(sources[: max(newest, spare)]):
            if not (file := source.file) or source.has_unread:
                continue
            moved_on = any(s.file and s.file.read_at > file.read_at for s in self.later(source))
            abandoned = moved_on and now > file.read_at + _DELETED_SECONDS and file.deleted
            if source.final or abandoned or place < spare:
                source.final = True
                if source.replaced or not file.unfinished:
                    self.detach(source)
                    sources.remove(source)
                    if source.distinct and source.listed:
                        self.done = (*self.done, source.bookmark.head)[-_MAX_SOURCES:]


def _names(files: Sequence[Listed]) -> list[tuple[Path, int]]:
    return [(file.path, file.inode) for file in files]


def _is_missing(source: Source) -> bool:
    """Whether it has no file under the log's names, and nothing left to read elsewhere."""
    return not source.replaced and (not source.file or (not source.listed and source.file.at_end))


def _position(source: Source, files: Sequence[Listed]) -> int | None:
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
