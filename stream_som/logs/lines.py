"""Cuts a stream of bytes into blocks of whole lines."""

from collections.abc import Iterator

from stream_som._native.column import to_text
from stream_som.logs.parser import Block
from stream_som.logs.pieces import join_pieces
from stream_som.logs.requests import MAX_BATCH_BYTES

_HEADER = b"#Fields:"
_MAX_HEADER_BYTES = 8192


class LineCutter:
    """Holds back an unfinished line, and remembers the W3C header in force.

    A line is unfinished until its newline comes, and if it is in pieces, until the last of them.
    """

    def __init__(self, header: str = "") -> None:
        self.header = header
        self._pieces = b""  # whole lines of the input, from a first piece on
        self._start_of_line = b""
        self._line_bytes = 0  # more than are kept, if the line is overlong

    @property
    def held(self) -> int:
        """How many of the last bytes fed are not passed on yet."""
        return len(self._pieces) + self._line_bytes

    def feed(self, data: bytes) -> Iterator[Block]:
        ready, cut = b"", data.rfind(b"\n") + 1
        if cut:
            whole = b"".join([self._pieces, self._start_of_line, memoryview(data)[:cut]])
            ready, self._pieces = join_pieces(whole)
            self._start_of_line, self._line_bytes = b"", 0
        # Of an overlong line, keep just enough for the parser to see that it is one.
        self._start_of_line += data[cut : cut + MAX_BATCH_BYTES + 1 - len(self._start_of_line)]
        self._line_bytes += len(data) - cut
        if ready:
            yield from self._by_header(ready)

    def finish(self) -> Iterator[Block]:
        """What is still held when a file ends."""
        yield from self.feed(b"\n" if self._line_bytes else b"")
        pieces, self._pieces = self._pieces, b""
        if pieces:
            yield from self._by_header(pieces)

    def _by_header(self, data: bytes) -> Iterator[Block]:
        start = 0
        at = data.find(b"#")  # a search for one byte is several times faster
        while at >= 0 and (at := data.find(_HEADER, at)) >= 0:
            end = data.index(b"\n", at)
            line_start = data.rfind(b"\n", max(at - 4, 0), at) + 1
            if at - line_start <= 3 and data[line_start:at] in (b"", b"\xef\xbb\xbf"):
                header = to_text(data[at : min(end, at + _MAX_HEADER_BYTES)]).strip()
                if header != self.header and line_start > start:
                    yield Block(data[start:line_start], self.header)
                    start = line_start
                self.header = header
            at = end
        yield Block(data[start:], self.header)
