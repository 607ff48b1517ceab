"""confluent-kafka behind the batch interface."""

import collections
import contextlib
import gc
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import confluent_kafka as ck
import numpy as np

from stream_som.service.kafka.clients.confluent_admin import Admin
from stream_som.service.kafka.clients.confluent_connection import (
    connect,
    failure,
    passed_settings,
    translated,
)
from stream_som.service.kafka.clients.failures import (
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
from stream_som.settings.kafka import Kafka

_FETCH_BYTES = 1 << 20  # librdkafka unpacks a whole fetch at once, to many times its size
_POLL_BYTES = 14 << 20  # a little under what one transaction takes
_POLL_MESSAGES = 80_000
_Message: Any = ck.Message


class _Producer:
    def __init__(self, kafka: Kafka, fixed: dict[str, Any] | None = None) -> None:
        failures: list[tuple[Any, str]] = []
        self._failures, self._transactional = failures, bool(fixed)
        self.client = connect(
            ck.Producer,
            kafka,
            {
                "compression.type": "lz4",
                "linger.ms": 50,  # `flush` ends the wait
                "retry.backoff.ms": 10,
                "message.max.bytes": kafka.max_message_bytes,
            },
            {
                "enable.idempotence": True,
                "partitioner": "murmur2_random",  # as kafka-python and Java place keys
                "queue.buffering.max.messages": 0,  # no limit, since each batch is flushed
                "delivery.report.only.error": True,
                "on_delivery": lambda error, message: failures.append((error, message.topic())),
                **(fixed or {}),
            },
        )

    def send(self, messages: Sequence[Outgoing]) -> None:
        same = itertools.repeat
        try:
            for topic, values, keys, partition in messages:
                place = same(-1 if partition is None else partition)
                sending = map(self.client.produce, same(topic), values, keys or same(None), place)
                collections.deque(sending, 0)
        except ck.KafkaException as error:
            self._failures.append((error.args[0], topic))
        with translated():
            self.client.flush()
        if not self._failures:
            return
        first, topic = self._failures[0]
        if self._transactional and first.code() in (
            ck.KafkaError._PURGE_QUEUE,
            ck.KafkaError._STATE,
        ):
            # The transaction itself has failed, and says why when it is next used.
            with translated(" or ".join(dict.fromkeys(name for _, name in self._failures))):
                self.client.begin_transaction()
        raise failure(first, topic)

    def close(self) -> None:
        close_quietly(self.client.purge)


class _Consumer:
    """What a reader and a member have in common."""

    _with_keys = False
    _harmless: tuple[int, ...] = ()

    def __init__(self, kafka: Kafka, tunable: dict[str, Any], fixed: dict[str, Any]) -> None:
        sizes = {
            "fetch.max.bytes": max(
                _FETCH_BYTES, passed_settings(kafka).get("message.max.bytes", 0)
            ),
            "queued.max.messages.kbytes": 2 * _POLL_BYTES >> 10,
            "fetch.queue.backoff.ms": 5,
        }
        reading = {
            "group.id": kafka.group,
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": False,
            "isolation.level": "read_committed",
        }
        self._client = connect(ck.Consumer, kafka, sizes | tunable, reading | fixed)
        self._starts: dict[Partition, int] = {}
        self._room = 16  # the client limits a poll by its count of messages only

    @translated()
    def start_at(self, offsets: Mapping[Partition, int]) -> None:
        self._starts = dict(offsets)
        partitions = [ck.TopicPartition(*p, offset) for p, offset in offsets.items()]
        self._client.assign(partitions)
        self._client.resume(partitions)

    def _batches(self, messages: list[Any]) -> Fetched:
        if any(map(_Message.error, messages)):
            for failed in filter(_Message.error, messages):
                if failed.error().code() not in self._harmless:
                    raise failure(failed.error(), failed.topic() or "")
            messages = [message for message in messages if not message.error()]
        if not messages:
            return []
        offsets = np.fromiter(map(_Message.offset, messages), np.int64, len(messages))
        values = _never_none(list(map(_Message.value, messages)))
        keys = _never_none(list(map(_Message.key, messages))) if self._with_keys else []
        sizes = np.fromiter(map(len, values), np.int64, len(values))
        fit = len(values) * _POLL_BYTES // (int(sizes.sum()) + 1)
        wanted = self._room * (8 if len(values) >= self._room else 1)  # only a full poll needs more
        self._room = min(max(fit, 16), wanted, _POLL_MESSAGES)
        fetched: Fetched = []
        for start, end in _runs(messages):
            first, rows = messages[start], slice(start, end)
            sent_at = first.timestamp()[1] / 1000
            batch = Batch(offsets[rows], sizes[rows], values[rows], keys[rows], sent_at)
            fetched.append(((first.topic(), first.partition()), iter([batch])))
        return fetched

    @translated()
    def position(self, partition: Partition) -> int:
        position: int = self._client.position([ck.TopicPartition(*partition)])[0].offset
        return position if position >= 0 else self._starts.get(partition, 0)

    @translated()
    def lag(self, partition: Partition) -> int:
        end: int = self._client.get_watermark_offsets(ck.TopicPartition(*partition), cached=True)[1]
        return max(end - self.position(partition), 0)

    def close(self) -> None:
        close_quietly(self._client.close)


@contextlib.contextmanager
def _no_collection() -> Iterator[None]:
    """A poll's messages would set off collections of the whole heap, which cost more than it."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _never_none(fields: list[Any]) -> list[bytes]:
    return fields if all(fields) else [field or b"" for field in fields]


def _runs(messages: list[Any]) -> Iterator[tuple[int, int]]:
    """Where each run of one partition's messages starts and ends."""
    starts = set()
    for field in (_Message.topic, _Message.partition):
        lengths = (len(list(run)) for _, run in itertools.groupby(map(field, messages)))
        starts |= {0, *itertools.accumulate(lengths)}
    return itertools.pairwise(sorted(starts))


class _Reader(_Consumer):
    _with_keys = True
    # librdkafka wants a group's name and looks for its coordinator, though a reader never joins.
    _harmless = (ck.KafkaError.GROUP_AUTHORIZATION_FAILED,)

    def __init__(self, kafka: Kafka, wait_ms: int) -> None:
        super().__init__(kafka, {"fetch.wait.max.ms": wait_ms}, {"auto.offset.reset": "error"})

    @translated()
    def start_at(self, offsets: Mapping[Partition, int]) -> None:
        super().start_at(offsets)
        for topic in {topic for topic, _ in offsets}:  # or it would look within a second
            self._client.list_topics(topic, REQUEST_SECONDS)

    @translated()
    def poll(self, seconds: float) -> Fetched:
        first = self._client.consume(1, seconds)  # asked for more, it would wait for them
        with _no_collection():
            return self._batches(first + self._client.consume(self._room, 0))


class _Member(_Consumer):
    def __init__(self, kafka: Kafka, topics: Sequence[str], transactional_id: str) -> None:
        session_ms = int(kafka.session_seconds * 1000)
        self.assignment = Assignment(0, None)
        self._group: Any = None
        self._started = False
        timeout_ms = int(transaction_seconds(kafka) * 1000)
        self._producer = _Producer(
            kafka, {"transactional.id": transactional_id, "transaction.timeout.ms": timeout_ms}
        )
        super().__init__(
            kafka,
            {
                "session.timeout.ms": session_ms,
                "heartbeat.interval.ms": min(session_ms // 5, 1000),
                "max.poll.interval.ms": max(120_000, 2 * session_ms),
                "topic.metadata.refresh.interval.ms": 30_000,
            },
            {
                "auto.offset.reset": "earliest",  # a jump shows in the offsets, and is reported
                "partition.assignment.strategy": "roundrobin",
            },
        )
        self._client.subscribe(list(topics), on_assign=self._assigned, on_revoke=self._revoked)

    def _revoked(self, *_: Any) -> None:
        self.assignment = Assignment(self.assignment.number + 1, None)

    def _assigned(self, consumer: Any, partitions: Any) -> None:
        self._group = consumer.consumer_group_metadata()
        own = sorted((p.topic, p.partition) for p in partitions)
        self.assignment = Assignment(self.assignment.number + 1, own)

    @translated()
    def poll(self, seconds: float) -> Fetched:
        if not self._started:
            self._producer.client.init_transactions(2 * REQUEST_SECONDS)
            self._started = True
        self._producer.client.poll(0)  # an idle producer renews its token here
        with _no_collection():
            return self._batches(self._client.consume(self._room, seconds))

    @translated()
    def set_paused(self, partitions: Sequence[Partition], paused: bool) -> None:
        change = self._client.pause if paused else self._client.resume
        change([ck.TopicPartition(*partition) for partition in partitions])

    @translated()
    def commit(self, messages: Sequence[Outgoing], marks: Mapping[Partition, Mark]) -> None:
        client = self._producer.client
        client.begin_transaction()
        self._producer.send(messages)
        offsets = [ck.TopicPartition(*partition, *mark) for partition, mark in marks.items()]
        client.send_offsets_to_transaction(offsets, self._group, 2 * REQUEST_SECONDS)
        client.commit_transaction(2 * REQUEST_SECONDS)

    def close(self) -> None:
        close_quietly(super().close, self._producer.close)


LIBRARY = Library(Admin, _Producer, _Reader, _Member)
