"""Runs one stage on a thread of its own. Kernels and Polars release the interpreter's lock."""

import queue
import threading
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def prefetched(items: Iterable[Item], ahead: int = 2) -> Iterator[Item]:
    """The same items in the same order, made a few ahead of their use."""
    ready: queue.Queue[tuple[Item] | BaseException | None] = queue.Queue(ahead)

    def produce() -> None:
        try:
            for item in items:
                ready.put((item,))
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    # A daemon, so that Ctrl-C does not wait for a read from a quiet pipe.
    threading.Thread(target=produce, daemon=True).start()
    while True:
        try:
            entry = ready.get(timeout=0.2)  # with Polars loaded, Ctrl-C cannot break a wait
        except queue.Empty:
            continue
        if entry is None:
            return
        if isinstance(entry, BaseException):
            raise entry
        yield entry[0]
