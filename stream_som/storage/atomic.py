"""Files that are replaced whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

FILE_MODE, FOLDER_MODE = 0o640, 0o750
"""Outputs hold visitors' ids, so only the owner and the owner's group may read them."""


def private_opener(path: str, flags: int) -> int:
    """For `open(..., opener=)`. A file that it makes is closed to other users from the start."""
    return os.open(path, flags, FILE_MODE)


@contextmanager
def replacing(*paths: Path) -> Iterator[list[BinaryIO]]:
    """Open a draft of each path. All drafts reach the disk before the first takes its place."""
    drafts = [path.with_name(f".{path.name}.{secrets.token_hex(4)}.draft") for path in paths]
    try:
        with ExitStack() as stack:
            files: list[BinaryIO] = [
                stack.enter_context(open(draft, "xb", opener=private_opener)) for draft in drafts
            ]
            yield files
            for file in files:
                file.flush()
                os.fsync(file.fileno())
        for draft, path in zip(drafts, paths, strict=True):
            draft.replace(path)
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)
