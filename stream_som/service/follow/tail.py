"""Reads each line of a growing log once, in an order that a restart repeats.

`read` stays with one source, and only `turn` moves to another. If the place is saved after each
turn, then the lines since the last save come again in the same order after a crash.
"""

from pathlib import Path

import msgspec

from stream_som.logs.parser import Block
from stream_som.service.follow.bookmark import Bookmark, Digest, Hooks
from stream_som.service.follow.log_file import Damaged, LogFile
from stream_som.service.follow.sources import Source, Sources


class Place(msgspec.Struct, frozen=True):
    """What a snapshot keeps of the tail."""

    bookmarks: tuple[Bookmark, ...] = ()  # oldest first
    current: int = 0
    done: tuple[Digest, ...] = ()  # as in `Sources`

    def __post_init__(self) -> None:
        if not 0 <= self.current < max(len(self.bookmarks), 1):
            raise ValueError("the current bookmark is not among the bookmarks")


class Tail:
    def __init__(self, path: Path, place: Place, hooks: Hooks) -> None:
        self._sources, self._gists = Sources(path, place.bookmarks, place.done, hooks), hooks.gists
        self._turn_put_off = False
        saved = self._sources.all[place.current :][:1]
        self._sources.survey()
        self._current = next(iter(saved or self._sources.all), None)

    @property
    def place(self) -> Place:
        kept = [source for source in self._sources.all if not source.replaced]
        current = kept.index(self._current) if self._current in kept else 0
        return Place(tuple(map(self._sources.bookmark, kept)), current, self._sources.done)

    @property
    def behind(self) -> int:
        """Bytes on the disk that are still to be read."""
        return sum(source.file.unread for source in self._sources.all if source.file)

    @property
    def at_end(self) -> bool:
        """Whether the last read reached the end of the current source."""
        file = self._current and self._current.file
        return not file or file.at_end

    def read(self) -> list[Block]:
        """The next whole lines of the current source."""
        self._sources.survey()
        source = self._current
        if not (source and (file := source.file)):
            return []
        try:
            blocks = file.read()
        except Damaged:
            if not self._sources.was_left(source):
                raise
            blocks = None
        if blocks is None:
            self._sources.detach(source)
            return []
        if file.at_end and file.unfinished and self._has_ended(source, file):
            blocks += file.finish()
        return blocks

    def turn(self, *, look_back: bool = True) -> bool:
        """At the end of a source, move to the oldest other one that has lines, if there is one."""
        self._sources.survey()
        current, sources = self._current, self._sources.all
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
        others = (source for source in self._sources.all if source is not self._current)
        return self.at_end and not any(source.has_unread for source in others)

    def close(self) -> None:
        for source in self._sources.all:
            self._sources.detach(source)

    def _has_ended(self, source: Source, file: LogFile) -> bool:
        """Whether to take the unfinished line as it is, and not to wait for the rest of it."""
        if source.final:
            return True
        moved_on = (
            any(later.distinct for later in self._sources.later(source)) and not source.replaced
        )
        return moved_on and self._gists([file.unfinished], file.header)[0].time > 0
