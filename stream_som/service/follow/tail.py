"""Follows a log file through rotations, knowing each file by its first bytes and not its name."""

import hashlib
import math
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from xopen import xopen

from stream_som.errors import RunError
from stream_som.logs.files import BLOCK_BYTES
from stream_som.logs.lines import LineCutter
from stream_som.logs.parser import Block

_HEAD_BYTES = 4096
_GRACE_SECONDS = 5.0  # for a server's last writes to a file that has just been renamed
_PACKED = (".gz", ".bz2", ".xz", ".zst")


def _digest(head: bytes) -> str:
    return hashlib.sha256(head).hexdigest()


def _open(path: Path) -> IO[bytes]:
    return xopen(path, "rb", threads=0) if path.suffix in _PACKED else path.open("rb")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the codecs share no base class for their errors
        raise RunError(f"cannot read {path}: {error}; mend or remove that file") from None


def _head(path: Path) -> bytes:
    with _reading(path), suppress(FileNotFoundError), _open(path) as file:
        return file.read(_HEAD_BYTES)
    return b""  # it was rotated again just now


class Tail:
    def __init__(
        self, path: Path, place: dict[str, Any] | None, on_gap: Callable[[], None]
    ) -> None:
        self._path, self._name, self._on_gap = path, path, on_gap
        start = {"head": "", "head_bytes": 0, "offset": 0, "header": "", "since": time.time()}
        self._place: dict[str, Any] = dict(place or start)
        self._cutter = LineCutter()
        self._opened = ExitStack()
        self._file: IO[bytes] | None = None
        self._plain = True
        self._leave_at = math.inf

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
        with _reading(self._name):
            data = self._file.read(BLOCK_BYTES)
        if self._plain:
            head = os.pread(self._file.fileno(), _HEAD_BYTES, 0)
            if not self._is_own(head):  # copied and truncated; the rest is in the copy
                self._close()
                return []
            self._place.update(head=_digest(head), head_bytes=len(head))
        if data:
            held, self._leave_at = self._cutter.held, math.inf
            blocks = list(self._cutter.feed(data))
            self._place["offset"] += held + len(data) - self._cutter.held
            self._place.update(header=self._cutter.header, since=time.time())
            return blocks
        cutter = self._cutter
        return list(cutter.finish()) if self._advance() else None

    def _is_own(self, head: bytes) -> bool:
        return bool(_digest(head[: self._place["head_bytes"]]) == self._place["head"])

    def _family(self) -> list[Path]:
        """The live file, then its rotated forms, newest first."""
        name, stem, suffix = map(re.escape, (self._path.name, self._path.stem, self._path.suffix))
        packed = "|".join(map(re.escape, ("", *_PACKED)))
        date = r"(?P<mark>\d{4}-?\d\d-?\d\d[\dT._:-]*?)"
        schemes = (
            rf"{name}\.(?P<mark>\d{{1,4}})",
            f"{name}[._-]{date}",
            f"{stem}[._-]{date}{suffix}",
        )
        files, groups = sorted(self._path.parent.iterdir(), reverse=True), []
        for scheme in schemes:
            found = ((re.fullmatch(f"{scheme}({packed})", file.name), file) for file in files)
            # A plain file comes after its unfinished .gz, and so replaces it.
            if marks := {match["mark"]: file for match, file in found if match}:
                counted = scheme == schemes[0]
                order = sorted(marks, key=int) if counted else sorted(marks, reverse=True)
                groups.append([marks[mark] for mark in order])
        if len(groups) > 1:  # the site has changed its scheme
            groups.sort(key=lambda group: -group[0].stat().st_mtime)
        return [self._path, *(file for group in groups for file in group)]

    def _split_family(self) -> tuple[list[Path], Path | None]:
        """The files after the one being read, oldest first, and that one if it still exists."""
        newer: list[Path] = []
        for file in self._family():
            head = _head(file)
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
        self._leave_at = (
            min(self._leave_at, time.monotonic() + _GRACE_SECONDS) if newer else math.inf
        )
        just_renamed = self._file and self._plain and len(newer) == 1
        if not newer or (just_renamed and time.monotonic() < self._leave_at):
            return False
        self._leave_at = math.inf
        if self._place["head"] and not self._file:
            self._on_gap()
        head = _head(newer[0])
        self._place.update(head=_digest(head), head_bytes=len(head), offset=0, header="")
        self._use(newer[0])
        return True

    def _use(self, path: Path) -> None:
        self._close()
        self._file, self._plain = (
            self._opened.enter_context(_open(path)),
            path.suffix not in _PACKED,
        )
        self._name = path
        with _reading(path):
            self._file.seek(self._place["offset"])
        self._cutter = LineCutter(self._place["header"])

    def _close(self) -> None:
        self._opened.close()
        self._file = None
