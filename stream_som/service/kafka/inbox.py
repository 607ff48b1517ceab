"""Messages that have been fetched and not yet worked on."""

from collections import deque
from collections.abc import Callable, Collection, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som.service.kafka.clients.interface import Batch, Fetched, Partition

Weigh = Callable[[Batch], Array]
"""What each message of a batch costs."""


def _sizes(batch: Batch) -> Array:
    return batch.sizes


class _Queue(NamedTuple):
    ready: deque[Batch]  # never empty
    packed: deque[Iterator[Batch]]


class Inbox:
    """Hands out a bounded weight at a time, however large the messages or the fetch."""

    def __init__(self) -> None:
        self._queues: dict[Partition, _Queue] = {}

    @property
    def partitions(self) -> set[Partition]:
        """Those with messages waiting."""
        return set(self._queues)

    def next_offset(self, partition: Partition) -> int | None:
        queue = self._queues.get(partition)
        return int(queue.ready[0].offsets[0]) if queue else None

    def add(self, fetched: Fetched) -> None:
        for partition, batches in fetched:
            self._queues.setdefault(partition, _Queue(deque(), deque())).packed.append(batches)
            self._refill(partition)

    def take_one(self, partition: Partition) -> Batch | None:
        return self._take(partition, 0, _sizes)[0] if partition in self._queues else None

    def take(
        self, partitions: Collection[Partition], limit: int, weigh: Weigh = _sizes
    ) -> dict[Partition, Batch]:
        """A fair share of `limit` from each partition. A message is never split."""
        waiting = [partition for partition in self._queues if partition in partitions]
        taken = {}
        for left in range(len(waiting), 0, -1):
            if limit > 0:
                partition = waiting[-left]
                taken[partition], weight = self._take(partition, limit // left, weigh)
                limit -= weight
        return taken

    def _take(self, partition: Partition, limit: int, weigh: Weigh) -> tuple[Batch, int]:
        """At least one message. The partition then waits behind the others."""
        queue = self._queues[partition] = self._queues.pop(partition)
        parts: list[Batch] = []
        total = 0
        while queue.ready and (not parts or total < limit):
            batch = queue.ready.popleft()
            # An empty message has a weight too, or there would be no bound on their number.
            sums = total + np.cumsum(weigh(batch) + 1)
            count = min(int(np.searchsorted(sums, limit)) + 1, len(sums))
            if count < len(sums):
                queue.ready.appendleft(batch.take(slice(count, None)))
                batch = batch.take(slice(count))
            parts.append(batch)
            total = int(sums[count - 1])
            self._refill(partition)
        return _joined(parts), total

    def _refill(self, partition: Partition) -> None:
        ready, packed = self._queues[partition]
        while packed and not ready:
            if batch := next(packed[0], None):
                ready.append(batch)
            else:
                packed.popleft()
        if not ready:
            del self._queues[partition]


def _joined(parts: list[Batch]) -> Batch:
    if len(parts) == 1:
        return parts[0]
    offsets, sizes, values, _, times = zip(*parts, strict=True)
    return Batch(np.concatenate(offsets), np.concatenate(sizes), [*chain(*values)], [], times[0])
