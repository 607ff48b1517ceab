"""Runs one stage on a thread of its own. Kernels and Polars release the interpreter's lock."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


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


def delegated(
    work: Callable[[Item], Result], items: Iterable[Item], ahead: int = 4
) -> Iterator[tuple[Item, Result]]:
    """Each item with its result, in order. This thread makes the items, and another works."""
    pending: deque[tuple[Item, Future[Result]]] = deque()
    with ThreadPoolExecutor(1) as worker:
        for item in items:
            pending.append((item, worker.submit(work, item)))
            while pending and (len(pending) > ahead or pending[0][1].done()):
                first, result = pending.popleft()
                yield first, result.result()
        yield from ((item, result.result()) for item, result in pending)
