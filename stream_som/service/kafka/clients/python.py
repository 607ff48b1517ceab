"""kafka-python behind the batch interface."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from kafka import (
    ConsumerRebalanceListener,
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)
from kafka.admin import ConfigResource
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from kafka.net.sasl.oauth import AbstractTokenProvider

from stream_som.errors import UserError
from stream_som.service.kafka.clients import python_patches as patches
from stream_som.service.kafka.clients import record_batches
from stream_som.service.kafka.clients.failures import (
    Denied,
    Interrupted,
    OffsetGone,
    classified,
    close_quietly,
)
from stream_som.service.kafka.clients.interface import (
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
from stream_som.service.kafka.clients.record_batches import Fields
from stream_som.settings.kafka import Kafka

_CLASSES = (KafkaAdminClient, KafkaConsumer, KafkaProducer)
_FETCH_BYTES = 16 << 20  # they stay compressed until they are worked on
_ENOUGH_BYTES = 2 << 20  # a poll that has this much waits for no more
_ALL_BATCHES = 1 << 30


def _failure(error: BaseException, topic: str = "") -> Exception:
    cause = next((arg for arg in error.args if isinstance(arg, errors.KafkaError)), error)
    if isinstance(cause, errors.OffsetOutOfRangeError):
        return OffsetGone("an offset is out of range")
    if not isinstance(cause, errors.BrokerResponseError):
        return classified(None, str(cause) or repr(cause))
    if isinstance(cause, errors.TopicAuthorizationFailedError):
        named = (" and ".join(sorted(arg)) for arg in cause.args if isinstance(arg, set))
        topic = next(named, topic)
    reason = " ".join(str(arg) for arg in cause.args if arg) or cause.description
    return classified(cause.errno, reason or cause.message, topic)


@contextlib.contextmanager
def _translated(topic: str = "") -> Iterator[None]:
    try:
        yield
    except (errors.KafkaError, OSError) as error:
        raise _failure(error, topic) from None


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, current: Callable[[], Token], extensions: Mapping[str, str]) -> None:
        self._current, self._extensions = current, extensions

    def token(self) -> str:
        return self._current().value

    def extensions(self) -> Mapping[str, str]:
        return self._extensions


@_translated()
def _connect(kind: Any, kafka: Kafka, fixed: Mapping[str, Any], **tunable: Any) -> Any:
    """A client. A user's pass-through settings may replace `tunable` ones, but not `fixed` ones."""
    passed = {key.replace(".", "_"): value for key, value in pass_through(kafka).items()}
    for key in passed:
        if not any(key in known.DEFAULT_CONFIG for known in _CLASSES):
            raise UserError(f"kafka.client: kafka-python has no setting {key!r}")
    mechanism, password, token, key_password = login(kafka)
    config = {
        "bootstrap_servers": [server.strip() for server in kafka.bootstrap_servers.split(",")],
        "client_id": "stream-som",
        "request_timeout_ms": REQUEST_SECONDS * 1000,
        "bootstrap_timeout_ms": REQUEST_SECONDS * 1000,
        "reconnect_backoff_max_ms": 2000,
        "kafka_client": patches.Network,
        "metrics_enabled": False,
        "security_protocol": kafka.security_protocol,
        "ssl_cafile": kafka.ca_file or None,
        "ssl_certfile": kafka.cert_file or None,
        "ssl_keyfile": kafka.key_file or None,
        "ssl_password": key_password or None,
        "sasl_mechanism": mechanism or None,
        "sasl_plain_username": kafka.username,
        "sasl_plain_password": password,
        "sasl_oauth_token_provider": token and _Tokens(token, kafka.oauth_extensions),
        **tunable,
        **passed,
        **fixed,
    }
    patches.CONNECTION_LOG.cause = None
    try:
        return kind(**{key: value for key, value in config.items() if key in kind.DEFAULT_CONFIG})
    except errors.KafkaTimeoutError as error:
        raise _failure(patches.CONNECTION_LOG.cause or error) from None
    except (errors.KafkaConfigurationError, ValueError, TypeError) as error:
        raise UserError(f"bad Kafka setting: {error}") from None


class _Admin:
    def __init__(self, kafka: Kafka) -> None:
        self._kafka, self._client = kafka, _connect(KafkaAdminClient, kafka, {})
        self._consumer: Any = None

    @_translated()
    def brokers(self) -> Brokers:
        cluster = self._client.describe_cluster()
        return Brokers(cluster["cluster_id"] or "", len(cluster["brokers"]))

    @_translated()
    def shapes(self, topics: Sequence[str]) -> dict[str, Shape]:
        shapes = {}
        for topic in self._client.describe_topics(list(topics)):
            error, partitions = errors.for_code(topic["error_code"]), topic["partitions"]
            if error is errors.NoError:
                shapes[topic["name"]] = Shape(len(partitions), len(partitions[0]["replica_nodes"]))
            elif error is not errors.UnknownTopicOrPartitionError:
                raise _failure(error(), topic["name"])
        return shapes

    @_translated()
    def topics(self) -> set[str]:
        return set(self._client.list_topics())

    @_translated()
    def create(self, topic: str, shape: Shape, configs: Mapping[str, str]) -> None:
        wanted = {"num_partitions": shape.partitions, "replication_factor": shape.replicas}
        wanted_topics = {topic: {**wanted, "configs": dict(configs)}}
        (made,) = self._client.create_topics(wanted_topics, raise_errors=False)["topics"]
        error = errors.for_code(made["error_code"])
        if error not in (errors.NoError, errors.TopicAlreadyExistsError):
            raise _failure(error(made.get("error_message")), topic)

    @_translated()
    def configs(self, topic: str) -> dict[str, str]:
        found = self._client.describe_configs([ConfigResource("TOPIC", topic)], config_filter="all")
        if configs := found["topic"][topic]:
            return {name: config["value"] for name, config in configs.items()}
        if self.shapes([topic]):  # the client hides why there are none
            raise Denied(f"the topic {topic}")
        raise Interrupted(f"the topic {topic} does not exist")

    @_translated()
    def offsets(self, partitions: Iterable[Partition], time_ms: int) -> dict[Partition, int]:
        asked = {TopicPartition(*partition): time_ms for partition in partitions}
        found = self._client.list_partition_offsets(asked)
        return {(p.topic, p.partition): int(found[p].offset) for p in asked}

    def delete_before(self, partition: Partition, offset: int) -> None:
        with _translated(partition[0]):
            self._client.delete_records({TopicPartition(*partition): offset})

    @_translated()
    def groups(self) -> dict[str, bool]:
        return {
            group["group_id"]: group.get("group_state") not in ("Empty", "Dead", "", None)
            for group in self._client.list_groups()
        }

    @_translated()
    def committed(self, partitions: Sequence[Partition]) -> dict[Partition, Mark]:
        # Only a consumer waits for open transactions. This one asks without joining the group.
        fixed = {**_READING, "group_id": self._kafka.group}
        self._consumer = self._consumer or _connect(KafkaConsumer, self._kafka, fixed)
        wait_ms = (transaction_seconds(self._kafka) + 2 * REQUEST_SECONDS) * 1000
        marks = {p: self._consumer.committed(TopicPartition(*p), True, wait_ms) for p in partitions}
        return {p: Mark(mark.offset, mark.metadata or "") for p, mark in marks.items() if mark}

    @_translated()
    def committed_topics(self) -> set[str]:
        group = self._kafka.group
        return {partition.topic for partition in self._client.list_group_offsets(group)[group]}

    @_translated()
    def set_committed(self, offsets: Mapping[Partition, int]) -> None:
        marks = _as_offsets({partition: Mark(offset) for partition, offset in offsets.items()})
        for error in self._client.alter_group_offsets(self._kafka.group, marks).values():
            if error is not errors.NoError:
                raise error()

    def close(self) -> None:
        consumer = self._consumer
        close_quietly(self._client.close, lambda: consumer and consumer.close(autocommit=False))


def _as_offsets(marks: Mapping[Partition, Mark]) -> dict[Any, Any]:
    return {TopicPartition(*p): OffsetAndMetadata(*mark, -1) for p, mark in marks.items()}


class _Producer:
    def __init__(self, kafka: Kafka, **fixed: Any) -> None:
        self._batch_bytes = kafka.max_message_bytes // 2
        self.client = _connect(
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
                raise _failure(errors.MessageSizeTooLargeError(), topic)
            if error_of_record := future.value[-1]:
                raise _failure(error_of_record(0), topic)

    def _queue(self, messages: Outgoing) -> Iterator[Any]:
        topic, values, given_keys, partition = messages
        keys: Sequence[bytes | None] = given_keys or [None] * len(values)
        fields = Fields.of(keys), Fields.of(values)
        with _translated(topic):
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


_READING = {"enable_auto_commit": False, "isolation_level": "read_committed"}


class _Consumer:
    """What a reader and a member have in common."""

    def __init__(self, kafka: Kafka, fixed: Mapping[str, Any], **tunable: Any) -> None:
        sizes = {"fetch_max_bytes": _FETCH_BYTES, "max_partition_fetch_bytes": _FETCH_BYTES // 4}
        self._client = _connect(KafkaConsumer, kafka, {**_READING, **fixed}, **sizes, **tunable)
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
                with _translated():
                    yield from record_batches.batches(
                        (r.value for r in run), start, self._with_keys
                    )
            else:  # in the message formats from before Kafka 0.11
                old = list(run)
                keys = [record.key or b"" for record in old] if self._with_keys else []
                offsets, values = [r.offset for r in old], [r.value or b"" for r in old]
                sizes = np.array([len(value) for value in values])
                yield Batch(np.array(offsets), sizes, values, keys, (old[0].timestamp or 0) / 1000)

    @_translated()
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

    @_translated()
    def start_at(self, offsets: Mapping[Partition, int]) -> None:
        self._client.assign([TopicPartition(*partition) for partition in offsets])
        self._seek(offsets)

    @_translated()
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
                    RoundRobinPartitionAssignor,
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

    @_translated()
    def start_at(self, offsets: Mapping[Partition, int]) -> None:
        self._seek(offsets)

    @_translated()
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

    @_translated()
    def set_paused(self, partitions: Sequence[Partition], paused: bool) -> None:
        change = self._client.pause if paused else self._client.resume
        change(*(TopicPartition(*partition) for partition in partitions))

    @_translated()
    def commit(self, messages: Sequence[Outgoing], marks: Mapping[Partition, Mark]) -> None:
        if self._group is None or self._group.generation_id < 0:
            raise Interrupted("this instance is no longer in the group")
        client = self._producer.client
        client.begin_transaction()
        self._producer.send(messages)
        client.send_offsets_to_transaction(_as_offsets(marks), self._group)
        client.commit_transaction()

    def close(self) -> None:
        close_quietly(super().close, self._producer.close)


LIBRARY = Library(_Admin, _Producer, _Reader, _Member)
