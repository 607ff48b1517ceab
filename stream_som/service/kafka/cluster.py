"""Everything outside the loop's transactions: topics, offsets, and reading stored records."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Self

import numpy as np

from stream_som.errors import RunError
from stream_som.service.kafka.clients import library
from stream_som.service.kafka.clients.failures import Interrupted, Result, within
from stream_som.service.kafka.clients.interface import (
    EARLIEST,
    LATEST,
    REQUEST_SECONDS,
    Batch,
    Brokers,
    Mark,
    Partition,
    Reader,
    Shape,
    transaction_seconds,
)
from stream_som.settings.kafka import Kafka

_POLL_SECONDS = 0.02
_FETCH_WAIT_MS = 10  # the next reading waits for the last one's empty fetch


class Unreachable(Interrupted):
    """No broker answered a new client."""


class Cluster:
    """Each call ends in a bounded time. `Admin` describes those that are passed straight on."""

    def __init__(self, kafka: Kafka) -> None:
        self.kafka, self.library = kafka, library(kafka)
        try:
            self._admin = self.library.admin(kafka)
        except Interrupted as error:
            raise Unreachable(
                f"cannot reach Kafka at {kafka.bootstrap_servers}; check the address, and"
                f" kafka.security_protocol with its certificate and login ({error})"
            ) from None
        self._idle_readers: list[Reader] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._admin.close()
        while self._idle_readers:
            self._idle_readers.pop().close()

    def brokers(self) -> Brokers:
        return _bounded(self._admin.brokers)

    def shapes(self, topics: Sequence[str]) -> dict[str, Shape]:
        return _bounded(lambda: self._admin.shapes(topics))

    def partitions(self, topic: str) -> list[Partition]:
        """None if the topic does not exist."""
        shape = self.shapes([topic]).get(topic)
        return [(topic, number) for number in range(shape.partitions if shape else 0)]

    def topics(self) -> set[str]:
        return _bounded(self._admin.topics)

    def create(self, topic: str, shape: Shape, configs: Mapping[str, str]) -> None:
        """Returns once the topic can be used."""
        _bounded(lambda: self._admin.create(topic, shape, configs))
        deadline = time.monotonic() + REQUEST_SECONDS
        while True:
            try:
                self.end_offsets(self.partitions(topic) or [(topic, 0)])
                return
            except Interrupted:
                if time.monotonic() > deadline:
                    raise
                time.sleep(_POLL_SECONDS)

    def configs(self, topic: str) -> dict[str, str]:
        return _bounded(lambda: self._admin.configs(topic))

    def offsets_at(self, partitions: Iterable[Partition], time_ms: int) -> dict[Partition, int]:
        wanted = list(partitions)
        return _bounded(lambda: self._admin.offsets(wanted, time_ms)) if wanted else {}

    def first_offsets(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return self.offsets_at(partitions, EARLIEST)

    def end_offsets(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return self.offsets_at(partitions, LATEST)

    def first_offset(self, partition: Partition) -> int:
        return self.first_offsets([partition])[partition]

    def end_offset(self, partition: Partition) -> int:
        return self.end_offsets([partition])[partition]

    def delete_before(self, partition: Partition, offset: int) -> None:
        _bounded(lambda: self._admin.delete_before(partition, offset))

    def groups(self) -> dict[str, bool]:
        return _bounded(self._admin.groups)

    def committed(self, partitions: Sequence[Partition]) -> dict[Partition, Mark]:
        if not partitions:
            return {}
        return within(self._patience, lambda: self._admin.committed(partitions))

    def committed_topics(self) -> set[str]:
        return _bounded(self._admin.committed_topics)

    def set_committed(self, offsets: Mapping[Partition, int]) -> None:
        _bounded(lambda: self._admin.set_committed(offsets))

    def read(self, spans: Mapping[Partition, range]) -> Iterator[tuple[Partition, Batch] | None]:
        """The committed messages in some spans of offsets, with `None` after each poll."""
        if not (left := {partition: span for partition, span in spans.items() if span}):
            return
        idle = self._idle_readers
        reader = idle.pop() if idle else self.library.reader(self.kafka, _FETCH_WAIT_MS)
        try:
            yield from self._read(reader, left)
            reader.start_at({})  # or it would go on fetching
        except BaseException:
            reader.close()
            raise
        self._idle_readers.append(reader)

    def _read(
        self, reader: Reader, left: Mapping[Partition, range]
    ) -> Iterator[tuple[Partition, Batch] | None]:
        reader.start_at({partition: span.start for partition, span in left.items()})
        waited = 0.0
        while left:
            started = time.monotonic()
            fetched = reader.poll(_POLL_SECONDS)
            waited = 0.0 if fetched else waited + time.monotonic() - started
            if waited > self._patience:
                raise Interrupted(f"reading the topic {next(iter(left))[0]} has stalled")
            for partition, batches in fetched:
                for batch in batches if partition in left else ():
                    if inside := int(np.searchsorted(batch.offsets, left[partition].stop)):
                        yield partition, batch.take(slice(inside))
            left = {p: span for p, span in left.items() if reader.position(p) < span.stop}
            yield None

    def read_topic(self, topic: str) -> Iterator[tuple[Partition, Batch] | None]:
        """The same for all that a topic holds now."""
        return self.read(self.spans(self.partitions(topic)))

    def messages(self, partition: Partition, span: range) -> Iterator[tuple[bytes, bytes]]:
        """Each key and value in a span of one partition."""
        for _, batch in filter(None, self.read({partition: span})):
            yield from zip(batch.keys, batch.values, strict=True)

    def spans(self, partitions: Sequence[Partition]) -> dict[Partition, range]:
        """The offsets that the partitions hold now."""
        firsts, ends = self.first_offsets(partitions), self.end_offsets(partitions)
        return {partition: range(firsts[partition], ends[partition]) for partition in partitions}

    @property
    def _patience(self) -> float:
        """Long enough for the broker to abort a dead instance's transaction."""
        return transaction_seconds(self.kafka) + 3 * REQUEST_SECONDS


def _bounded(call: Callable[[], Result]) -> Result:
    return within(REQUEST_SECONDS + 5, call)


@contextmanager
def connected(kafka: Kafka) -> Iterator[Cluster]:
    """The cluster, for a command that reports a failure and does not try again."""
    try:
        with Cluster(kafka) as cluster:
            yield cluster
    except Interrupted as error:
        raise RunError(str(error)) from None
