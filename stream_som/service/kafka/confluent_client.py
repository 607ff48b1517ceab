"""confluent-kafka behind the batch interface."""

import itertools
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import confluent_kafka as ck

from stream_som.errors import UserError
from stream_som.secret import from_environment
from stream_som.service.kafka.client import (
    MAX_FETCH_BYTES,
    MAX_POLL_MESSAGES,
    PASSWORD_VARIABLE,
    REQUEST_SECONDS,
    Assignment,
    Batch,
    Library,
    Outgoing,
    Partition,
    close_quietly,
    denied,
    pass_through,
)
from stream_som.settings.kafka import Kafka

_SILENT = logging.getLogger("librdkafka")  # failures surface as exceptions
_SILENT.propagate = False
_SILENT.addHandler(logging.NullHandler())


def _connect(kind: Any, settings: Kafka, tunable: dict[str, Any], fixed: dict[str, Any]) -> Any:
    files = {"ca": settings.ca_file, "certificate": settings.cert_file, "key": settings.key_file}
    config = {
        "bootstrap.servers": settings.bootstrap_servers,
        "client.id": "stream-som",
        "logger": _SILENT,
        "reconnect.backoff.max.ms": 2000,
        "allow.auto.create.topics": False,
        "security.protocol": settings.security_protocol,
        **{f"ssl.{name}.location": path for name, path in files.items() if path},
        **tunable,
    }
    if settings.security_protocol.startswith("SASL"):
        config["sasl.mechanism"] = settings.sasl_mechanism
        config["sasl.username"] = settings.username
        config["sasl.password"] = from_environment(PASSWORD_VARIABLE)
    passed = {key.replace("_", "."): value for key, value in pass_through(settings).items()}
    try:
        return kind(config | passed | fixed)
    except ck.KafkaException as error:
        raise UserError(f"bad Kafka setting: {error.args[0].str()}") from None


class _Producer:
    def __init__(self, settings: Kafka, fixed: dict[str, Any] | None = None) -> None:
        self._failures: list[tuple[Any, str]] = []
        self.client = _connect(
            ck.Producer,
            settings,
            {"compression.type": "lz4", "linger.ms": 50, "retry.backoff.ms": 10},
            {
                "enable.idempotence": True,
                "partitioner": "murmur2_random",  # as kafka-python and Java place keys
                "queue.buffering.max.messages": 0,  # no limit, since each batch is flushed
                "delivery.report.only.error": True,
                "on_delivery": lambda error, message: self._failures.append(
                    (error, message.topic())
                ),
                **(fixed or {}),
            },
        )

    def send(self, messages: Sequence[Outgoing]) -> None:
        produce = self.client.produce
        try:
            for topic, values, keys, partition in messages:
                place = -1 if partition is None else partition
                for value, key in zip(values, keys or itertools.repeat(None), strict=False):
                    produce(topic, value, key, place)
        except ck.KafkaException as error:
            self._failures.append((error.args[0], topic))
        self.client.flush()
        if not self._failures:
            return
        failure, topic = self._failures[0]
        if failure.code() == ck.KafkaError._PURGE_QUEUE:  # the transaction itself has failed
            topic = " or ".join(dict.fromkeys(failed for _, failed in self._failures))
            try:
                self.client.begin_transaction()
            except ck.KafkaException as reason:
                failure = reason.args[0]
        if failure.code() == ck.KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise denied(f"the topic {topic}")
        raise ck.KafkaException(failure)

    def close(self) -> None:
        close_quietly(self.client.purge)


class _Member:
    def __init__(self, settings: Kafka, topics: Sequence[str], transactional_id: str) -> None:
        session_ms = int(settings.session_seconds * 1000)
        self.assignment = Assignment(0, None)
        self._group: Any = None
        self._started, self._room = False, 100
        self._producer = _Producer(
            settings,
            {"transactional.id": transactional_id, "transaction.timeout.ms": max(session_ms, 5000)},
        )
        self._consumer = _connect(
            ck.Consumer,
            settings,
            {
                "session.timeout.ms": session_ms,
                "heartbeat.interval.ms": min(session_ms // 5, 1000),
                "max.poll.interval.ms": max(120_000, 2 * session_ms),
                "topic.metadata.refresh.interval.ms": 30_000,
                "fetch.max.bytes": MAX_FETCH_BYTES,
                "fetch.queue.backoff.ms": 10,
            },
            {
                "group.id": settings.group,
                "enable.auto.commit": False,
                "isolation.level": "read_committed",
                "auto.offset.reset": "earliest",  # a jump shows in the offsets, and is reported
                "partition.assignment.strategy": "roundrobin",
            },
        )
        self._consumer.subscribe(list(topics), on_assign=self._assigned, on_revoke=self._revoked)

    def _revoked(self, *_: Any) -> None:
        self.assignment = Assignment(self.assignment.number + 1, None)

    def _assigned(self, consumer: Any, partitions: Any) -> None:
        self._group = consumer.consumer_group_metadata()
        own = sorted((p.topic, p.partition) for p in partitions)
        self.assignment = Assignment(self.assignment.number + 1, own)

    def poll(self, seconds: float) -> dict[Partition, Batch]:
        if not self._started:
            self._producer.client.init_transactions(2 * REQUEST_SECONDS)
            self._started = True
        batches: dict[Partition, Batch] = {}
        size = 0
        messages = self._consumer.consume(self._room, seconds)
        for error in filter(None, map(ck.Message.error, messages)):
            raise ck.KafkaException(error)
        places = zip(
            map(ck.Message.topic, messages), map(ck.Message.partition, messages), strict=True
        )
        at = 0
        for place, run in itertools.groupby(places):
            new = messages[at : at + len(list(run))]
            at += len(new)
            batch = batches.setdefault(place, Batch([], [], new[0].timestamp()[1] / 1000))  # type: ignore[arg-type]
            batch.offsets.extend(map(ck.Message.offset, new))  # type: ignore[arg-type]
            batch.values.extend([value or b"" for value in map(ck.Message.value, new)])
            size += len(new) * len(batch.values[-1])
        if messages:  # the client limits a poll by count only
            self._room = int(
                min(max(len(messages) * MAX_FETCH_BYTES / (size + 1), 16), 2 * MAX_POLL_MESSAGES)
            )
        return batches

    def start_at(self, offsets: Mapping[Partition, int]) -> None:
        partitions = [ck.TopicPartition(*p, offset) for p, offset in offsets.items()]
        self._consumer.assign(partitions)
        self._consumer.resume(partitions)

    def set_paused(self, partitions: Sequence[Partition], paused: bool) -> None:
        change = self._consumer.pause if paused else self._consumer.resume
        change([ck.TopicPartition(*partition) for partition in partitions])

    def lag(self, partition: Partition) -> int:
        own = ck.TopicPartition(*partition)
        end = self._consumer.get_watermark_offsets(own, cached=True)[1]
        position = self._consumer.position([own])[0].offset
        return 0 if position < 0 else int(max(end - position, 0))

    def commit(self, messages: Sequence[Outgoing], offsets: Mapping[Partition, int]) -> None:
        client = self._producer.client
        client.begin_transaction()
        self._producer.send(messages)
        marks = [ck.TopicPartition(*partition, offset) for partition, offset in offsets.items()]
        client.send_offsets_to_transaction(marks, self._group, 2 * REQUEST_SECONDS)
        client.commit_transaction(2 * REQUEST_SECONDS)

    def close(self) -> None:
        close_quietly(self._consumer.close)
        self._producer.close()


LIBRARY = Library(_Producer, _Member, ck.KafkaException)
