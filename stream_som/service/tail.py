"""Follows a log file through rotations, knowing each file by its first bytes and not its name."""

import hashlib
import os
import re
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from xopen import xopen

from stream_som.logs.files import BLOCK_BYTES
from stream_som.logs.lines import LineCutter
from stream_som.logs.parser import Block

_HEAD_BYTES = 4096
_GRACE_SECONDS = 1.0  # for a server's last writes to a file that has just been renamed
_PACKED = (".gz", ".bz2", ".xz", ".zst")


def _digest(head: bytes) -> str:
    return hashlib.sha256(head).hexdigest()


def _open(path: Path) -> IO[bytes]:
    return xopen(path, "rb", threads=0) if path.suffix in _PACKED else path.open("rb")


def _head(path: Path, size: int) -> bytes:
    try:
        with _open(path) as file:
            return file.read(size)
    except FileNotFoundError:  # rotated again just now
        return b""


class Tail:
    def __init__(
        self, path: Path, place: dict[str, Any] | None, on_gap: Callable[[], None]
    ) -> None:
        self._path, self._on_gap = path, on_gap
        start = {"head": "", "head_bytes": 0, "offset": 0, "header": "", "since": time.time()}
        self._place: dict[str, Any] = dict(place or start)
        self._cutter = LineCutter()
        self._opened = ExitStack()
        self._file: IO[bytes] | None = None
        self._plain = True
        self._last_read = 0.0

    @property
    def place(self) -> dict[str, Any]:
        """Where the first line that has not been passed on starts."""
        return dict(self._place)

    @property
    def behind(self) -> int:
        """Bytes left in the file being read."""
        if not (self._file and self._plain):
            return 0
        return max(os.fstat(self._file.fileno()).st_size - self._file.tell(), 0)

    def read(self) -> list[Block] | None:
        """The next whole lines, or None when there is nothing new."""
        if not self._file and not self._find_own():
            return [] if self._advance() else None
        assert self._file
        data = self._file.read(BLOCK_BYTES)
        if self._plain:
            head = os.pread(self._file.fileno(), _HEAD_BYTES, 0)
            if not self._is_own(head):  # copied and truncated; the rest is in the copy
                self._close()
                return []
            self._place.update(head=_digest(head), head_bytes=len(head))
        if data:
            held, self._last_read = self._cutter.held, time.monotonic()
            blocks = list(self._cutter.feed(data))
            self._place["offset"] += held + len(data) - self._cutter.held
            self._place.update(header=self._cutter.header, since=time.time())
            return blocks
        cutter = self._cutter
        if time.monotonic() > self._last_read + _GRACE_SECONDS * self._plain and self._advance():
            return list(cutter.finish())
        return None

    def _is_own(self, head: bytes) -> bool:
        return bool(_digest(head[: self._place["head_bytes"]]) == self._place["head"])

    def _family(self) -> list[Path]:
        """The live file, then its rotated forms, newest first."""
        name, stem, suffix = map(re.escape, (self._path.name, self._path.stem, self._path.suffix))
        rotated = re.compile(
            rf"(?:{name}[._-](\d[\w.:-]*?)|{stem}[._-](\d[\w.:-]*?){suffix})(\.[a-z]\w+)?"
        )
        marks: dict[str, Path] = {}
        for file in sorted(self._path.parent.iterdir()):  # a plain file beats its unfinished .gz
            if (found := rotated.fullmatch(file.name)) and found[3] in (None, *_PACKED):
                marks.setdefault(found[1] or found[2], file)
        counted = sorted((m for m in marks if m.isdigit() and len(m) <= 4), key=int)
        dated = sorted(marks.keys() - counted, reverse=True)
        return [self._path, *(marks[mark] for mark in counted + dated)]

    def _split_family(self) -> tuple[list[Path], Path | None]:
        """The files after the one being read, oldest first, and that one if it still exists."""
        newer: list[Path] = []
        for file in self._family():
            head = _head(file, _HEAD_BYTES)
            if self._is_own(head):
                return newer, file
            if head:
                newer.insert(0, file)
        since = self._place["since"]
        return [f for f in newer if f == self._path or f.stat().st_mtime > since], None

    def _find_own(self) -> bool:
        own = self._split_family()[1] if self._place["head"] else None
        if own:
            self._use(own)
        return bool(own)

    def _advance(self) -> bool:
        """Go on to the next file, if it has been started."""
        newer = self._split_family()[0]
        if not newer:
            return False
        if self._place["head"] and not self._file:
            self._on_gap()
        head = _head(newer[0], _HEAD_BYTES)
        self._place.update(head=_digest(head), head_bytes=len(head), offset=0, header="")
        self._use(newer[0])
        return True

    def _use(self, path: Path) -> None:
        self._close()
        self._file, self._plain = (
            self._opened.enter_context(_open(path)),
            path.suffix not in _PACKED,
        )
        self._file.seek(self._place["offset"])
        self._cutter = LineCutter(self._place["header"])

    def _close(self) -> None:
        self._opened.close()
        self._file = None
