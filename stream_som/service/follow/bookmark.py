"""How far a log file has been read, in terms that hold for a copy of it under any name."""

import hashlib
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from stream_som.logs.parser import Block, Parser
from stream_som.logs.requests import PATH


class Gist(NamedTuple):
    """What an edit of a line most likely leaves as it was. Zeros if the line cannot be read."""

    time: int
    path: int  # 16 bits of a hash, which are too few to tell the path


Gists = Callable[[Sequence[bytes], str], list[Gist]]
"""Gives the gist of each of some lines, under a W3C header."""


class Hooks(NamedTuple):
    """What following a log needs from the service."""

    gists: Gists
    on_gap: Callable[[], None]
    on_progress: Callable[[], None]  # called often during a long search


class Digest(NamedTuple):
    """Recognizes some bytes without holding them, since they hold visitors' addresses."""

    length: int
    sha256: str

    @classmethod
    def of(cls, data: bytes) -> "Digest":
        return cls(len(data), hashlib.sha256(data).hexdigest())

    def starts(self, data: bytes) -> bool:
        return self == Digest.of(data[: self.length])

    def ends(self, data: bytes) -> bool:
        return self == Digest.of(data[len(data) - self.length :])


class Landmark(NamedTuple):
    """A line that has been read, by which the place is found again in an edited copy."""

    number: int  # from 1
    checksum: int
    gist: Gist


class Bookmark(msgspec.Struct, frozen=True):
    target: str = ""  # the name under which the server wrote the file
    inode: int = 0
    modified: int = 0  # the file's time when it was last read, in nanoseconds
    offset: int = 0  # where the first unread line starts
    lines: int = 0  # before the offset
    header: str = ""  # the W3C header in force
    head: Digest = Digest.of(b"")  # the first bytes of the file
    tail: Digest = Digest.of(b"")  # the bytes just before the offset
    distinct: bool = False  # the head holds a request; one that holds none fits many files
    first: Landmark | None = None
    recent: tuple[Landmark, ...] = ()


def is_request(line: bytes) -> bool:
    """Whether a line tells its file from others, as a header or a blank line does not."""
    return line.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] not in (b"", b"#")


def checksum(line: bytes) -> int:
    return zlib.crc32(line.rstrip(b"\r\n"))


def gists_of(parser: Parser, lines: Sequence[bytes], header: str) -> list[Gist]:
    gists: list[Gist] = []
    for batch in parser.parse(Block(b"\n".join([*lines, b""]), header)):
        times, paths = batch.facts["time"], batch.column(PATH).hashes() & 0xFFFF
        gists += map(Gist, (times * batch.readable).tolist(), (paths * batch.readable).tolist())
    if len(gists) == len(lines):
        return gists
    # A shipper's event may hold several requests, and then the first stands for it.
    if len(lines) == 1:
        return gists[:1] or [Gist(0, 0)]
    return [gists_of(parser, [line], header)[0] for line in lines]


def landmarks(lines: Sequence[bytes], number: int, header: str, gists: Gists) -> list[Landmark]:
    """For the requests among some lines, of which the first has this number."""
    return [
        Landmark(number + place, checksum(line), gist)
        for place, (line, gist) in enumerate(zip(lines, gists(lines, header), strict=True))
        if is_request(line)
    ]
