"""How far a log file has been read, in terms that hold for a copy of it under any name."""

import hashlib
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from stream_som.logs.parser import Block, Parser

LineTimes = Callable[[Sequence[bytes], str], list[int]]
"""The time in each of some lines under a W3C header, or 0 for a line that cannot be read."""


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
    time: int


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


def line_times(parser: Parser, lines: Sequence[bytes], header: str) -> list[int]:
    batches = parser.parse(Block(b"\n".join([*lines, b""]), header))
    times = [time for batch in batches for time in (batch.facts["time"] * batch.readable).tolist()]
    if len(times) == len(lines):
        return times
    # A shipper's event may hold several lines, and then has the time of the first.
    if len(lines) == 1:
        return times[:1] or [0]
    return [line_times(parser, [line], header)[0] for line in lines]


def landmarks(lines: Sequence[bytes], number: int, header: str, times: LineTimes) -> list[Landmark]:
    """For the requests among some lines, of which the first has this number."""
    return [
        Landmark(number + place, checksum(line), time)
        for place, (line, time) in enumerate(zip(lines, times(lines, header), strict=True))
        if is_request(line)
    ]
