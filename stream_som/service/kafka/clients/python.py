"""kafka-python behind the batch interface."""

import contextlib
import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from kafka import (
    ConsumerRebalanceListener,
    KafkaConsumer,
    KafkaProducer,
    TopicPartition,
    errors,
)
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor

from stream_som.service.kafka.clients import python_patches as patches
from stream_som.service.kafka.clients import record_batches
from stream_som.service.kafka.clients.failures import (
    Interrupted,
    close_quietly,
)
from stream_som.service.kafka.clients.interface import (
    REQUEST_SECONDS,
    Assignment,
    Batch,
    Fetched,
    Library,
    Mark,
    Outgoing,
    Partition,
    transaction_seconds,
)
from stream_som.service.kafka.clients.python_admin import Admin
from stream_som.service.kafka.clients.python_connection import (
    READING,
    as_offsets,
    connect,
    failure,
    translated,
)
from stream_som.service.kafka.clients.record_batches import Fields
from stream_som.settings.kafka import Kafka

_FETCH_BYTES = 16 << 20  # they stay compressed until they are worked on
_ENOUGH_BYTES = 2 << 20  # a poll that has this much waits for no more
_ALL_BATCHES = 1 << 30


class _Producer:
    def __init__(self, kafka: Kafka, **fixed: Any) -> None:
        self._batch_bytes = kafka.max_message_bytes // 2
        self.client = connect(
            KafkaProducer,
            kafka,
            {"acks": -1, "enable_idempotence": True, **fixed},
            compression_type="lz4",
            max_request_size=kafka.max_message_bytes,
            linger_ms=0,  # a batch is whole when it is queued
            retry_backoff_ms=10,
            max_block_ms=2 * REQUEST_SECONDS * 1000,
        )

    def send(self, messages: Sequence[Outgoing]) -> None:
        futures = [future for some in messages if some.values for future in self._queue(some)]
        # A refused batch fails only in its future, and the transaction would still commit.
        for future in futures:
            future.wait()
            topic = future.topic_partition.topic
            if not future.is_done:  # the client is trying it in halves, which cannot be watched
                raise failure(errors.MessageSizeTooLargeError(), topic)
            if error_of_record := future.value[-1]:
                raise failure(error_of_record(0), topic)

    def _queue(self, messages: Outgoing) -> Iterator[Any]:
        topic, values, given_keys, partition = messages
        keys: Sequence[bytes | None] = given_keys or [None] * len(values)
        fields = Fields.of(keys), Fields.of(values)
        with translated(topic):
            count = len(self.client.partitions_for(topic))
            if partition is None and given_keys:
                places = record_batches.partitions_of(fields[0], count)
            else:
                places = np.full(len(values), partition or 0)
            for number in np.unique(places).tolist():
                own, due = TopicPartition(topic, number), np.flatnonzero(places == number)
                for rows, rest in record_batches.packed(*fields, due, self._batch_bytes):
                    first = keys[rows[0]], values[rows[0]]
                    yield patches.send_whole_batch(self.client, own, first, rest, len(rows))

    def close(self) -> None:
        close_quietly(self._close)

    def _close(self) -> None:
        with contextlib.suppress(errors.KafkaTimeoutError):
            self.client.close(timeout=0)
        patches.stop_sender(self.client)


class _Consumer:
    """What a reader and a member have in common."""

    def __init__(self, kafka: Kafka, fixed: Mapping[str, Any], **tunable: Any) -> None:
        sizes = {"fetch_max_bytes": _FETCH_BYTES, "max_partition_fetch_bytes": _FETCH_BYTES // 4}
        self._client = connect(KafkaConsumer, kafka, {**READING, **fixed}, **sizes, **tunable)
        self._with_keys = fixed["group_id"] is None
        self._next: dict[Partition, int] = {}  # a batch may begin before it
        patches.poll_whole_batches(self._client)

    def _seek(self, offsets: Mapping[Partition, int]) -> None:
        self._next = dict(offsets)
        for partition, offset in offsets.items():
            self._client.seek(TopicPartition(*partition), offset)

    def _fetch(self, seconds: float) -> tuple[Fetched, int]:
        """What has arrived, and its size."""
        fetched: Fetched = []
        size = 0
        for own, records in self._client.poll(seconds * 1000, _ALL_BATCHES).items():
            partition, start = (own.topic, own.partition), self._next.get(own, 0)
            # After a jump back, the client reads from where it has jumped to.
            start = start if start <= records[0].offset else 0
            self._next[partition] = records[-1].offset + 1
            fetched.append((partition, self._unpacked(records, start)))
            size += sum(record.serialized_value_size for record in records)
        return fetched, size

    def _unpacked(self, records: list[Any], start: int) -> Iterator[Batch]:
        for kind, run in itertools.groupby(records, lambda record: type(record.value)):
            if kind is patches.WholeBatch:
                with translated():
                    yield from record_batches.batches(
                        (r.value for r in run), start, self._with_keys
                    )
            else:  # in the message formats from before Kafka 0.11
                old = list(run)
                keys = [record.key or b"" for record in old] if self._with_keys else []
                offsets, values = [r.offset for r in old], [r.value or b"" for r in old]
                sizes = np.array([len(value) for value in values])
                yield Batch(np.array(offsets), sizes, values, keys, (old[0].timestamp or 0) / 1000)

    @translated()
    def position(self, partition: Partition) -> int:
        position = self._client.position(TopicPartition(*partition), timeout_ms=50)
        return int(self._next.get(partition, 0) if position is None else position)

    def lag(self, partition: Partition) -> int:
        end = self._client.highwater(TopicPartition(*partition))
        return max((end or 0) - self.position(partition), 0)

    def close(self) -> None:
        close_quietly(lambda: self._client.close(autocommit=False, timeout_ms=2000))


class _Reader(_Consumer):
    def __init__(self, kafka: Kafka, wait_ms: int) -> None:
        fixed = {"group_id": None, "auto_offset_reset": "none"}
        super().__init__(kafka, fixed, fetch_max_wait_ms=wait_ms)

    @translated()
    def start_at(self, offsets: Mapping[Partition, int]) -> None:
        self._client.assign([TopicPartition(*partition) for partition in offsets])
        self._seek(offsets)

    @translated()
    def poll(self, seconds: float) -> Fetched:
        return self._fetch(seconds)[0]


class _Member(_Consumer, ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, kafka: Kafka, topics: Sequence[str], transactional_id: str) -> None:
        session_ms = int(kafka.session_seconds * 1000)
        self.assignment = Assignment(0, None)
        self._group: Any = None
        self._started = False
        super().__init__(
            kafka,
            {
                "group_id": kafka.group,
                "auto_offset_reset": "earliest",  # a jump shows in the offsets, and is reported
                # Eager, so that each generation calls back. librdkafka shares only round-robin.
                "partition_assignment_strategy": (
                    StickyPartitionAssignor,
                    patches.RoundRobin,
                ),
            },
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(session_ms // 5, 1000),
            request_timeout_ms=session_ms + REQUEST_SECONDS * 1000,
            connections_max_idle_ms=session_ms + 540_000,  # it must outlast a request
            max_poll_interval_ms=max(120_000, 2 * session_ms),
            metadata_max_age_ms=30_000,
        )
        try:
            self._producer = _Producer(
                kafka,
                transactional_id=transactional_id,
                transaction_timeout_ms=int(transaction_seconds(kafka) * 1000),
            )
        except BaseException:
            super().close()
            raise
        self._client.subscribe(list(topics), listener=self)

    # These two run on the client's I/O thread, so they only take notes.
    def on_partitions_revoked(self, _: Any) -> None:
        self.assignment = Assignment(self.assignment.number + 1, None)
        patches.keep_joining(self._client)

    def on_partitions_assigned(self, assigned: Any) -> None:
        # Asked for later, the metadata of an expelled member is blank, and would not be fenced.
        self._group = self._client.group_metadata()
        self.assignment = Assignment(self.assignment.number + 1, sorted(map(tuple, assigned)))

    @translated()
    def start_at(self, offsets: Mapping[Partition, int]) -> None:
        self._seek(offsets)

    @translated()
    def poll(self, seconds: float) -> Fetched:
        if not self._started:
            self._producer.client.init_transactions()
            self._client.topics()  # without metadata, a first join assigns nothing
            self._started = True
        deadline = time.monotonic() + seconds
        fetched, size = self._fetch(seconds)
        while fetched and size < _ENOUGH_BYTES and (wait := deadline - time.monotonic()) > 0:
            more, more_size = self._fetch(wait)
            fetched, size = fetched + more, size + more_size
        # A join that ends between polls is thrown away, so keep polling until it has ended.
        while self.assignment.partitions is None and time.monotonic() < deadline + REQUEST_SECONDS:
            self._client.poll(1000, 1)
        return fetched

    @translated()
    def set_paused(self, partitions: Sequence[Partition], paused: bool) -> None:
        change = self._client.pause if paused else self._client.resume
        change(*(TopicPartition(*partition) for partition in partitions))

    @translated()
    def commit(self, messages: Sequence[Outgoing], marks: Mapping[Partition, Mark]) -> None:
        if self._group is None or self._group.generation_id < 0:
            raise Interrupted("this instance is no longer in the group")
        client = self._producer.client
        client.begin_transaction()
        self._producer.send(messages)
        client.send_offsets_to_transaction(as_offsets(marks), self._group)
        client.commit_transaction()

    def close(self) -> None:
        close_quietly(super().close, self._producer.close)


LIBRARY = Library(Admin, _Producer, _Reader, _Member)
