"""Cuts a stream of bytes into blocks of whole lines."""

from collections.abc import Iterator

from stream_som._native.column import to_text
from stream_som.logs.parser import Block
from stream_som.logs.requests import MAX_LINE_BYTES

_HEADER = b"#Fields:"
_MAX_HEADER_BYTES = 8192


class LineCutter:
    """Holds back an unfinished line, and remembers the W3C header in force."""

    def __init__(self, header: str = "") -> None:
        self.header = header
        self.held = 0
        """How many of the bytes fed belong to the unfinished line."""
        self._start_of_line = b""

    def feed(self, data: bytes) -> Iterator[Block]:
        cut = data.rfind(b"\n") + 1
        if cut:
            whole = b"".join([self._start_of_line, memoryview(data)[:cut]])
            self._start_of_line, self.held = b"", 0
        # Of an overlong line, keep just enough for the parser to see that it is one.
        self._start_of_line += data[cut : cut + MAX_LINE_BYTES + 1 - len(self._start_of_line)]
        self.held += len(data) - cut
        if cut:
            yield from self._by_header(whole)

    def finish(self) -> Iterator[Block]:
        """The last line of a file that has no last newline."""
        return self.feed(b"\n" if self.held else b"")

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
