"""confluent-kafka behind the batch interface."""

import collections
import contextlib
import gc
import itertools
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import confluent_kafka as ck
import numpy as np
from confluent_kafka import admin

from stream_som.errors import UserError
from stream_som.service.kafka.clients.failures import (
    Code,
    Interrupted,
    OffsetGone,
    classified,
    close_quietly,
)
from stream_som.service.kafka.clients.interface import (
    EARLIEST,
    LATEST,
    REQUEST_SECONDS,
    Assignment,
    Batch,
    Brokers,
    Fetched,
    Library,
    Mark,
    Outgoing,
    Partition,
    Shape,
    transaction_seconds,
)
from stream_som.service.kafka.clients.login import Token, login, pass_through
from stream_som.settings.kafka import Kafka

_FETCH_BYTES = 1 << 20  # librdkafka unpacks a whole fetch at once, to many times its size
_POLL_BYTES = 14 << 20  # a little under what one transaction takes
_POLL_MESSAGES = 80_000
_Error = ck.KafkaError
_Message: Any = ck.Message

_SILENT = logging.getLogger("librdkafka")  # failures surface as exceptions
_SILENT.propagate = False
_SILENT.addHandler(logging.NullHandler())


def _failure(error: Any, topic: str = "") -> Exception:
    code = error.code()  # librdkafka's own are negative
    if code in (_Error._AUTO_OFFSET_RESET, _Error.OFFSET_OUT_OF_RANGE):
        return OffsetGone("an offset is out of range")
    code = Code.SASL_AUTHENTICATION_FAILED if code == _Error._AUTHENTICATION else code
    return classified(code, error.str(), topic)


@contextlib.contextmanager
def _translated(topic: str = "") -> Iterator[None]:
    try:
        yield
    except ck.KafkaException as error:
        raise _failure(error.args[0], topic) from None


def _connect(kind: Any, kafka: Kafka, tunable: dict[str, Any], fixed: dict[str, Any]) -> Any:
    """A client. A user's pass-through settings may replace `tunable` ones, but not `fixed` ones."""
    mechanism, password, token, key_password = login(kafka)
    optional = {
        "ssl.ca.location": kafka.ca_file,
        "ssl.certificate.location": kafka.cert_file,
        "ssl.key.location": kafka.key_file or kafka.cert_file,
        "ssl.key.password": key_password,
        "sasl.mechanism": mechanism,
        "sasl.username": mechanism and kafka.username,
        "sasl.password": password,
        "oauth_cb": token and partial(_as_librdkafka_wants, token, kafka.oauth_extensions),
    }
    config = {
        "bootstrap.servers": kafka.bootstrap_servers,
        "client.id": "stream-som",
        "logger": _SILENT,
        "reconnect.backoff.max.ms": 2000,
        "allow.auto.create.topics": False,
        "security.protocol": kafka.security_protocol,
        **{key: value for key, value in optional.items() if value},
        **tunable,
        **_passed(kafka),
        **fixed,
    }
    try:
        return kind(config)
    except ck.KafkaException as error:
        raise UserError(f"bad Kafka setting: {error.args[0].str()}") from None


def _as_librdkafka_wants(token: Callable[[], Token], extensions: dict[str, str], _: str) -> Any:
    return (*token(), "stream-som", extensions)


def _passed(kafka: Kafka) -> dict[str, Any]:
    """An environment variable's name cannot hold a dot, so an underscore may stand for one."""
    return {
        key if "." in key or key == "log_level" else key.replace("_", "."): value
        for key, value in pass_through(kafka).items()
    }


class _Admin:
    def __init__(self, kafka: Kafka) -> None:
        self._kafka = kafka
        self._problems: collections.deque[Any] = collections.deque(maxlen=16)
        self._client = _connect(admin.AdminClient, kafka, {}, {"error_cb": self._problems.append})
        self.brokers()

    def _result(self, future: Any, topic: str = "") -> Any:
        """A failed connection shows only as a time-out. Why it failed comes by a callback."""
        self._problems.clear()
        while True:
            self._client.poll(0)
            problems = [p for p in self._problems if p.code() != _Error._ALL_BROKERS_DOWN]
            for problem in problems:
                if problem.code() == _Error._AUTHENTICATION:
                    raise _failure(problem)
            try:
                return future.result(0.1)
            except TimeoutError:
                continue
            except ck.KafkaException as error:
                timed_out = error.args[0].code() == _Error._TIMED_OUT
                raise _failure(
                    problems[0] if timed_out and problems else error.args[0], topic
                ) from None

    def _only(self, futures: Mapping[Any, Any], topic: str = "") -> Any:
        (future,) = futures.values()
        return self._result(future, topic)

    def _has_failed(self, future: Any, code: int) -> bool:
        error = future.exception()
        return isinstance(error, ck.KafkaException) and error.args[0].code() == code

    def brokers(self) -> Brokers:
        cluster = self._result(self._client.describe_cluster(**_TIMELY))
        return Brokers(cluster.cluster_id or "", len(cluster.nodes))

    def shapes(self, topics: Sequence[str]) -> dict[str, Shape]:
        shapes = {}
        names = ck.TopicCollection(list(topics))
        for name, future in self._client.describe_topics(names, **_TIMELY).items():
            if not self._has_failed(future, _Error.UNKNOWN_TOPIC_OR_PART):
                partitions = self._result(future, name).partitions
                shapes[name] = Shape(len(partitions), len(partitions[0].replicas))
        return shapes

    @_translated()
    def topics(self) -> set[str]:
        return set(self._client.list_topics(timeout=REQUEST_SECONDS).topics)

    def create(self, topic: str, shape: Shape, configs: Mapping[str, str]) -> None:
        wanted = admin.NewTopic(topic, *shape, config=dict(configs))  # type: ignore[attr-defined]
        future = self._client.create_topics([wanted], **_TIMELY)[topic]
        if not self._has_failed(future, _Error.TOPIC_ALREADY_EXISTS):
            self._result(future, topic)

    def configs(self, topic: str) -> dict[str, str]:
        resource = admin.ConfigResource("TOPIC", topic)  # type: ignore[attr-defined]
        found = self._only(self._client.describe_configs([resource], **_TIMELY), topic)
        return {name: entry.value for name, entry in found.items()}

    def offsets(self, partitions: Iterable[Partition], time_ms: int) -> dict[Partition, int]:
        specs: Any = admin.OffsetSpec  # type: ignore[attr-defined]
        ends = {EARLIEST: specs.earliest(), LATEST: specs.latest()}
        spec = ends.get(time_ms) or specs.for_timestamp(time_ms)
        asked = {ck.TopicPartition(*partition): spec for partition in partitions}
        level = ck.IsolationLevel.READ_UNCOMMITTED
        futures = self._client.list_offsets(asked, isolation_level=level, **_TIMELY)
        return {
            (own.topic, own.partition): self._result(future, own.topic).offset
            for own, future in futures.items()
        }

    def delete_before(self, partition: Partition, offset: int) -> None:
        asked = [ck.TopicPartition(*partition, offset)]
        self._only(self._client.delete_records(asked, **_TIMELY), partition[0])

    def groups(self) -> dict[str, bool]:
        states = ck.ConsumerGroupState
        return {
            group.group_id: group.state not in (states.EMPTY, states.DEAD, states.UNKNOWN)
            for group in self._result(self._client.list_consumer_groups(**_TIMELY)).valid
        }

    def committed(self, partitions: Sequence[Partition]) -> dict[Partition, Mark]:
        deadline = time.monotonic() + transaction_seconds(self._kafka) + 2 * REQUEST_SECONDS
        while time.monotonic() < deadline:
            found = self._group_offsets([ck.TopicPartition(*p) for p in partitions], stable=True)
            failed = next((own for own in found if own.error), None)
            if failed is None:
                return {
                    (own.topic, own.partition): Mark(own.offset, own.metadata or "")
                    for own in found
                    if own.offset >= 0
                }
            if failed.error.code() != _Error.UNSTABLE_OFFSET_COMMIT:
                raise _failure(failed.error, failed.topic)
            time.sleep(0.02)
        raise Interrupted("an open transaction holds the group's offsets")

    def committed_topics(self) -> set[str]:
        return {own.topic for own in self._group_offsets(None, stable=False)}

    def _group_offsets(self, partitions: Any, *, stable: bool) -> Any:
        asked = [ck.ConsumerGroupTopicPartitions(self._kafka.group, partitions)]
        futures = self._client.list_consumer_group_offsets(asked, require_stable=stable, **_TIMELY)
        return self._only(futures).topic_partitions or []

    def set_committed(self, offsets: Mapping[Partition, int]) -> None:
        marks = [ck.TopicPartition(*partition, offset) for partition, offset in offsets.items()]
        asked = [ck.ConsumerGroupTopicPartitions(self._kafka.group, marks)]
        answer = self._only(self._client.alter_consumer_group_offsets(asked, **_TIMELY))
        for own in answer.topic_partitions:
            if own.error:
                raise _failure(own.error, own.topic)

    def close(self) -> None:
        """The client closes when it is dropped."""


_TIMELY = {"request_timeout": REQUEST_SECONDS}


class _Producer:
    def __init__(self, kafka: Kafka, fixed: dict[str, Any] | None = None) -> None:
        failures: list[tuple[Any, str]] = []
        self._failures, self._transactional = failures, bool(fixed)
        self.client = _connect(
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
        with _translated():
            self.client.flush()
        if not self._failures:
            return
        failure, topic = self._failures[0]
        if self._transactional and failure.code() in (_Error._PURGE_QUEUE, _Error._STATE):
            # The transaction itself has failed, and says why when it is next used.
            with _translated(" or ".join(dict.fromkeys(name for _, name in self._failures))):
                self.client.begin_transaction()
        raise _failure(failure, topic)

    def close(self) -> None:
        close_quietly(self.client.purge)


class _Consumer:
    """What a reader and a member have in common."""

    _with_keys = False
    _harmless: tuple[int, ...] = ()

    def __init__(self, kafka: Kafka, tunable: dict[str, Any], fixed: dict[str, Any]) -> None:
        sizes = {
            "fetch.max.bytes": max(_FETCH_BYTES, _passed(kafka).get("message.max.bytes", 0)),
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
        self._client = _connect(ck.Consumer, kafka, sizes | tunable, reading | fixed)
        self._starts: dict[Partition, int] = {}
        self._room = 16  # the client limits a poll by its count of messages only

    @_translated()
    def start_at(self, offsets: Mapping[Partition, int]) -> None:
        self._starts = dict(offsets)
        partitions = [ck.TopicPartition(*p, offset) for p, offset in offsets.items()]
        self._client.assign(partitions)
        self._client.resume(partitions)

    def _batches(self, messages: list[Any]) -> Fetched:
        if any(map(_Message.error, messages)):
            for failed in filter(_Message.error, messages):
                if failed.error().code() not in self._harmless:
                    raise _failure(failed.error(), failed.topic() or "")
            messages = [message for message in messages if not message.error()]
        if not messages:
            return []
        offsets = np.fromiter(map(_Message.offset, messages), np.int64, len(messages))
        values = _never_none(list(map(_Message.value, messages)))
        keys = _never_none(list(map(_Message.key, messages))) if self._with_keys else []
        sizes = np.fromiter(map(len, values), np.int64, len(values))
        fit = len(values) * _POLL_BYTES // (int(sizes.sum()) + 1)
        self._room = min(max(fit, 16), 8 * self._room, _POLL_MESSAGES)
        fetched: Fetched = []
        for start, end in _runs(messages):
            first, rows = messages[start], slice(start, end)
            sent_at = first.timestamp()[1] / 1000
            batch = Batch(offsets[rows], sizes[rows], values[rows], keys[rows], sent_at)
            fetched.append(((first.topic(), first.partition()), iter([batch])))
        return fetched

    @_translated()
    def position(self, partition: Partition) -> int:
        position: int = self._client.position([ck.TopicPartition(*partition)])[0].offset
        return position if position >= 0 else self._starts.get(partition, 0)

    @_translated()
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
    _harmless = (_Error.GROUP_AUTHORIZATION_FAILED,)

    def __init__(self, kafka: Kafka, wait_ms: int) -> None:
        super().__init__(kafka, {"fetch.wait.max.ms": wait_ms}, {"auto.offset.reset": "error"})

    @_translated()
    def start_at(self, offsets: Mapping[Partition, int]) -> None:
        super().start_at(offsets)
        for topic in {topic for topic, _ in offsets}:  # or it would look within a second
            self._client.list_topics(topic, REQUEST_SECONDS)

    @_translated()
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

    @_translated()
    def poll(self, seconds: float) -> Fetched:
        if not self._started:
            self._producer.client.init_transactions(2 * REQUEST_SECONDS)
            self._started = True
        self._producer.client.poll(0)  # an idle producer renews its token here
        with _no_collection():
            return self._batches(self._client.consume(self._room, seconds))

    @_translated()
    def set_paused(self, partitions: Sequence[Partition], paused: bool) -> None:
        change = self._client.pause if paused else self._client.resume
        change([ck.TopicPartition(*partition) for partition in partitions])

    @_translated()
    def commit(self, messages: Sequence[Outgoing], marks: Mapping[Partition, Mark]) -> None:
        client = self._producer.client
        client.begin_transaction()
        self._producer.send(messages)
        offsets = [ck.TopicPartition(*partition, *mark) for partition, mark in marks.items()]
        client.send_offsets_to_transaction(offsets, self._group, 2 * REQUEST_SECONDS)
        client.commit_transaction(2 * REQUEST_SECONDS)

    def close(self) -> None:
        close_quietly(super().close, self._producer.close)


LIBRARY = Library(_Admin, _Producer, _Reader, _Member)
