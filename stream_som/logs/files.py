"""Finds log files and reads them, plain or compressed."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO

from xopen import xopen

from stream_som.errors import UserError
from stream_som.logs.lines import LineCutter
from stream_som.logs.parser import Block

BLOCK_BYTES = 4 << 20
STDIN = Path("-")


def expand(paths: Sequence[Path]) -> list[Path]:
    """Each file once, with folders replaced by what they hold, less notes and hidden files."""
    files: dict[Path, Path] = {}
    for path in paths:
        if path != STDIN and not path.exists():
            raise UserError(f"{path}: no such file or folder")
        found = [path]
        if path != STDIN and path.is_dir():
            found = sorted(file for file in path.rglob("*") if _is_log(file, path))
            if not found:
                raise UserError(f"{path}: the folder holds no log files")
        for file in found:
            files.setdefault(file.resolve(), file)
    return list(files.values())


def _is_log(file: Path, folder: Path) -> bool:
    hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
    note = file.suffix == ".md" or file.stem.upper() == "README"
    return file.is_file() and not hidden and not note


def read_blocks(
    path: Path, size: int = BLOCK_BYTES, on_read: Callable[[int], object] = int
) -> Iterator[Block]:
    """The lines of a file. `on_read` is told of each step through its bytes on disk."""
    cutter = LineCutter()
    try:
        with _open_raw(path) as raw, xopen(raw, "rb", threads=0) as file:
            position = 0
            while data := file.read(size):
                if not position and b"\n" not in data and b"\r" in data.strip():
                    raise ValueError("its lines end in CR alone; save it with LF or CRLF")
                now = raw.tell() if raw.seekable() else position + len(data)
                on_read(now - position)
                position = now
                yield from cutter.feed(data)
    except Exception as error:  # the codecs share no base class for their errors
        raise UserError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from None
    yield from cutter.finish()


def is_plain(path: Path) -> bool:
    """Whether reading needs neither unpacking nor waiting."""
    with contextlib.suppress(OSError):  # `read_blocks` reports what is wrong
        if path != STDIN and path.is_file():
            with path.open("rb") as raw, xopen(raw, "rb", threads=0) as file:
                return file is raw
    return False


def _open_raw(path: Path) -> IO[bytes]:
    return open(sys.stdin.fileno(), "rb", closefd=False) if path == STDIN else path.open("rb")
