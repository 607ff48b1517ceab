"""One open log file, plain or compressed, and the lines that it has not given yet."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

from xopen import xopen

from stream_som.errors import RunError
from stream_som.logs.files import BLOCK_BYTES
from stream_som.logs.lines import LineCutter
from stream_som.logs.parser import Block
from stream_som.service.follow.bookmark import Bookmark, Digest, Gists, is_request, landmarks
from stream_som.service.follow.rotations import Listed

HEAD_BYTES = 4096

_TAIL_BYTES = 4096
_RECENT_BYTES = 64 << 10  # a few hundred lines, so that an edit is likely to leave some


class Moved(Exception):
    """A file was renamed or deleted just after its folder was listed."""


class Damaged(RunError):
    """A file cannot be opened or unpacked."""


@contextmanager
def _reading(listed: Listed) -> Iterator[None]:
    try:
        yield
    except (Moved, Damaged):
        raise
    except FileNotFoundError:
        raise Moved from None
    except Exception as error:  # the codecs share no base class for their errors
        reason = getattr(error, "strerror", None) or error
        raise Damaged(f"cannot read {listed.path}: {reason}; mend or remove that file") from None


def _open(listed: Listed, stack: ExitStack) -> tuple[IO[bytes], IO[bytes]]:
    """The file as it is on the disk, and its content."""
    raw = stack.enter_context(listed.path.open("rb"))
    if os.fstat(raw.fileno()).st_ino != listed.inode:
        raise Moved
    return raw, stack.enter_context(xopen(raw, "rb", threads=0)) if listed.packed else raw


@contextmanager
def content_of(listed: Listed) -> Iterator[IO[bytes]]:
    with _reading(listed), ExitStack() as stack:
        yield _open(listed, stack)[1]


def head_of(listed: Listed) -> bytes:
    with content_of(listed) as content:
        return content.read(HEAD_BYTES)


def is_distinct(head: bytes) -> bool:
    """Whether a file's first bytes tell it from others."""
    return len(head) == HEAD_BYTES or any(map(is_request, head.split(b"\n")[:-1]))


class LogFile:
    """Stays open, so it can be read to its end after the file is renamed or deleted."""

    def __init__(self, listed: Listed, start: Bookmark) -> None:
        self.listed, self.offset, self._lines = listed, start.offset, start.lines
        self.read_at = time.monotonic()
        self._modified, self._head = listed.modified, head_of(listed)
        self._cutter = LineCutter(start.header)
        with _reading(listed), ExitStack() as stack:
            self._raw, self._content = _open(listed, stack)
            wanted = min(start.offset, _RECENT_BYTES)
            self._content.seek(start.offset - wanted)
            self._recent = self._content.read(wanted)  # ends with the unfinished line
            self._opened = stack.pop_all()
        self.fits = len(self._recent) == wanted and start.tail.ends(self._recent)
        """Whether the bookmark's last lines are where it says."""
        self.at_end = not (listed.packed or self.unread)

    def close(self) -> None:
        self._opened.close()

    @property
    def distinct(self) -> bool:
        return is_distinct(self._head)

    @property
    def deleted(self) -> bool:
        return os.fstat(self._raw.fileno()).st_nlink == 0

    @property
    def unread(self) -> int:
        """Bytes on the disk that are still to be read."""
        return max(os.fstat(self._raw.fileno()).st_size - self._raw.tell(), 0)

    @property
    def intact(self) -> bool:
        """Whether the file still holds what was read from it."""
        if self.listed.packed:
            return True
        last, handle = self._recent[-_TAIL_BYTES:], self._raw.fileno()
        end = self.offset + self._cutter.held
        return (
            os.pread(handle, len(self._head), 0) == self._head
            and os.pread(handle, len(last), end - len(last)) == last
        )

    def read(self) -> list[Block] | None:
        """The next whole lines, or None if the file has been cut or written over."""
        with _reading(self.listed):
            data = self._content.read(BLOCK_BYTES)
            head = self._head if self.listed.packed else os.pread(self._raw.fileno(), HEAD_BYTES, 0)
            modified = os.fstat(self._raw.fileno()).st_mtime_ns
        if not self.intact:  # checked last, since it may have happened during the read
            return None
        self.at_end = len(data) < BLOCK_BYTES
        if not data:
            return []
        held, blocks = self._cutter.held, list(self._cutter.feed(data))
        self.offset += held + len(data) - self._cutter.held
        self._lines += data.count(b"\n")
        self._recent = (self._recent + data[-_RECENT_BYTES:])[-_RECENT_BYTES:]
        self._head, self._modified, self.read_at = head, modified, time.monotonic()
        return blocks

    @property
    def unfinished(self) -> bytes:
        """The last line, if it has no line end yet."""
        return self._recent[-self._cutter.held :] if self._cutter.held else b""

    @property
    def header(self) -> str:
        return self._cutter.header

    def finish(self) -> list[Block]:
        """Give up waiting for the end of the unfinished line."""
        self.offset += self._cutter.held
        return list(self._cutter.finish())

    def bookmark(self, gists: Gists) -> Bookmark:
        done = self._recent[: len(self._recent) - len(self.unfinished)]
        recent = done.split(b"\n")[len(done) < self.offset : -1]
        lines = self._lines - self.unfinished.count(b"\n")  # Docker cuts a long line in several
        first = self._head.split(b"\n")[:-1]
        return Bookmark(
            target=str(self.listed.target),
            inode=self.listed.inode,
            modified=self._modified,
            offset=self.offset,
            lines=lines,
            header=self.header,
            head=Digest.of(self._head),
            tail=Digest.of(done[-_TAIL_BYTES:]),
            distinct=self.distinct,
            first=next(iter(landmarks(first, 1, self.header, gists)), None),
            recent=tuple(landmarks(recent, lines - len(recent) + 1, self.header, gists)),
        )
