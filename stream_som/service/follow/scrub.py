"""Takes visitors' rows out of an output file, and leaves every other row at its place.

A program that tails the file keeps an offset, and would read a rewritten file again. So a row is
written over with spaces, which join a neighbouring row, and each line is still one JSON object.
"""

import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from stream_som._native.column import to_text

_VISITOR = re.compile(rb'\{"visitor":("[^"\\]*(?:\\.[^"\\]*)*")')
_BATCH_BYTES = 4 << 20


def scrub(path: Path, visitors: Iterable[bytes], on_progress: Callable[[], None]) -> None:
    quoted = {json.dumps(to_text(visitor), ensure_ascii=False).encode() for visitor in visitors}
    with path.open("r+b") as file:
        handle, offset, kept_until = file.fileno(), 0, 0
        while lines := file.readlines(_BATCH_BYTES):
            on_progress()
            batch = b"".join(lines)
            if quoted.isdisjoint(_VISITOR.findall(batch)) and batch.endswith(b"\n"):
                offset = kept_until = offset + len(batch)
                continue
            for line in lines:
                visitor = _VISITOR.search(line)
                if visitor and visitor[1] not in quoted and line.endswith(b"\n"):
                    kept_until = offset + len(line)
                else:
                    os.pwrite(handle, b" " * len(line), offset)
                offset += len(line)
        if not kept_until:
            file.truncate(0)
        elif kept_until < offset:  # no row follows the spaces, so they join the row before
            os.pwrite(handle, b"\n", offset - 1)
            os.pwrite(handle, b" ", kept_until - 1)
        os.fsync(handle)
