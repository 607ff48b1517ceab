"""Reads whole compacted topics and then follows them, with no consumer group."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from stream_som.errors import RunError
from stream_som.service.kafka.clients.failures import Interrupted, OffsetGone
from stream_som.service.kafka.clients.interface import Partition
from stream_som.service.kafka.cluster import Cluster, Unreachable
from stream_som.service.kafka.topics import check_name
from stream_som.settings.kafka import Kafka

_POLL_SECONDS = 0.25
_CHECK_SECONDS = 5.0  # an idle consumer would not notice that Kafka or a topic is gone
_RETRY_SECONDS = 0.5


class Rows(NamedTuple):
    """Some messages of one topic, or none. Those of one key come in their order."""

    topic: str
    keys: list[bytes]
    values: list[bytes | None]  # `None` is a tombstone
    caught_up: bool  # all that the topics held at the start has been handed out
    problem: str = ""  # why nothing can be read at present
    starts_over: bool = False  # drop all earlier rows: they are about to be read again
    lag: int = 0


def follow_tables(kafka: Kafka, topics: Sequence[str], stopping: threading.Event) -> Iterator[Rows]:
    """Yields a few times a second even when idle. After a failure it goes on where it was."""
    for topic in topics:
        check_name(topic)
    follower, reached = _Follower(topics, stopping), False
    while not stopping.is_set():
        try:
            with Cluster(kafka) as cluster:
                reached = True
                yield from follower.follow(cluster)
        except OffsetGone:
            follower = _Follower(topics, stopping)
            yield Rows("", [], [], caught_up=False, starts_over=True)
        except Interrupted as error:
            if isinstance(error, Unreachable) and not reached:
                raise RunError(str(error)) from None
            yield Rows("", [], [], follower.caught_up, str(error))
            stopping.wait(_RETRY_SECONDS)


class _Follower:
    def __init__(self, topics: Sequence[str], stopping: threading.Event) -> None:
        self._topics, self._stopping = topics, stopping
        self._positions: dict[Partition, int] = {}
        self._unread: dict[Partition, int] | None = None  # the ends at the start, until reached

    @property
    def caught_up(self) -> bool:
        return self._unread == {}

    def follow(self, cluster: Cluster) -> Iterator[Rows]:
        with closing(cluster.library.reader(cluster.kafka, int(_POLL_SECONDS * 1000))) as reader:
            assigned, check_at, lag = 0, 0.0, 0
            while not self._stopping.is_set():
                if time.monotonic() > check_at:
                    self._check(cluster)
                    check_at = time.monotonic() + _CHECK_SECONDS
                if assigned != len(self._positions):
                    assigned = len(self._positions)
                    reader.start_at(self._positions)
                for partition, batches in reader.poll(_POLL_SECONDS):
                    for batch in batches:
                        values = [value or None for value in batch.values]
                        self._positions[partition] = batch.next_offset
                        yield Rows(partition[0], batch.keys, values, self.caught_up, lag=lag)
                self._positions = {p: reader.position(p) for p in self._positions}
                unread = (self._unread or {}).items()
                self._unread = {p: end for p, end in unread if self._positions[p] < end}
                lag = sum(map(reader.lag, self._positions))
                yield Rows("", [], [], self.caught_up, lag=lag)

    def _check(self, cluster: Cluster) -> None:
        """Take on new partitions, and notice a topic that has been cut or made anew."""
        partitions = []
        for topic in self._topics:
            if not (own := cluster.partitions(topic)):
                if any(self._positions.values()):
                    raise OffsetGone(f"the topic {topic} has been deleted")
                raise Interrupted(f"the topic {topic} does not exist yet")
            partitions += own
        spans = cluster.spans(partitions)
        if any(p not in spans or at > spans[p].stop for p, at in self._positions.items()):
            raise OffsetGone("a topic has been made anew")
        self._positions = {p: self._positions.get(p, span.start) for p, span in spans.items()}
        if self._unread is None:
            self._unread = {partition: span.stop for partition, span in spans.items()}
