"""Finds log files and reads them: plain or compressed, lines or tables."""

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO

from xopen import xopen

from stream_som.errors import UserError
from stream_som.logs import tables
from stream_som.logs.lines import LineCutter
from stream_som.logs.parser import Block, Parser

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
    path: Path,
    size: int = BLOCK_BYTES,
    on_read: Callable[[int], object] = int,
    parser: Parser | None = None,
) -> Iterator[Block]:
    """The lines of a file. `on_read` is told of each step through its bytes on disk.

    Given a parser, which knows the names of columns, a table's rows come as JSON lines.
    """
    try:
        chunks = _chunks(path, size, on_read)
        head = next(chunks, b"")
        chunks = itertools.chain([head], chunks)
        if parser and head.startswith(tables.PARQUET_MAGIC):
            yield from _parquet_rows(path, chunks, len(head), on_read)
        elif parser and (header := tables.find_header(head, parser)):
            yield from tables.csv_rows(chunks, header)
        else:
            cutter = LineCutter()
            for data in chunks:
                yield from cutter.feed(data)
            yield from cutter.finish()
    except Exception as error:  # the codecs share no base class for their errors
        reason = str(getattr(error, "strerror", 0) or error).partition("\n")[0]
        raise UserError(f"cannot read {path}: {reason}") from None


def _chunks(path: Path, size: int, on_read: Callable[[int], object]) -> Iterator[bytes]:
    with _open_raw(path) as raw, xopen(raw, "rb", threads=0) as file:
        position = 0
        while data := file.read(size):
            if not position and b"\n" not in data and b"\r" in data.strip() and b"\0" not in data:
                raise ValueError("its lines end in CR alone; save it with LF or CRLF")
            now = raw.tell() if raw.seekable() else position + len(data)
            on_read(now - position)
            position = now
            yield data


def _parquet_rows(
    path: Path, chunks: Iterator[bytes], bytes_read: int, on_read: Callable[[int], object]
) -> Iterator[Block]:
    """Parquet is read from its end, so a pipe's or a packed file's must be held whole."""
    in_place = is_plain(path)
    unread = path.stat().st_size - bytes_read if in_place else 0
    for rows, share in tables.parquet_rows(path if in_place else b"".join(chunks)):
        on_read(int(unread * share))
        yield rows


def is_plain(path: Path) -> bool:
    """Whether reading needs neither unpacking nor waiting."""
    with contextlib.suppress(OSError):  # `read_blocks` reports what is wrong
        if path != STDIN and path.is_file():
            with path.open("rb") as raw, xopen(raw, "rb", threads=0) as file:
                return file is raw
    return False


def _open_raw(path: Path) -> IO[bytes]:
    return open(sys.stdin.fileno(), "rb", closefd=False) if path == STDIN else path.open("rb")
