"""kafka-python behind the batch interface."""

import contextlib
import itertools
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kafka import (
    ConsumerRebalanceListener,
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from kafka.net.compat import KafkaNetClient
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport

from stream_som.errors import UserError
from stream_som.secret import from_environment
from stream_som.service.kafka.client import (
    MAX_FETCH_BYTES,
    MAX_POLL_MESSAGES,
    PASSWORD_VARIABLE,
    REQUEST_SECONDS,
    Assignment,
    Batch,
    Interrupted,
    Library,
    Outgoing,
    Partition,
    close_quietly,
    denied,
    pass_through,
)
from stream_som.settings.kafka import Kafka

_CLASSES = (KafkaAdminClient, KafkaConsumer, KafkaProducer)


class _FirstCause(logging.Handler):
    """A failed first connection raises only a time-out. Why it failed is in the client's log."""

    cause: Exception | None = None

    def emit(self, record: logging.LogRecord) -> None:
        for argument in record.args or ():
            if isinstance(argument, Exception) and record.name.startswith("kafka.net"):
                refused = isinstance(argument, errors.SaslAuthenticationFailedError)
                self.cause = argument if refused else self.cause or argument


# The rest of that log repeats what is raised, and can hold the contents of messages.
_LOG = _FirstCause()
logging.getLogger("kafka").addHandler(_LOG)
logging.getLogger("kafka").propagate = False


class _Network(KafkaNetClient):  # type: ignore[misc]
    """The client drops this option, and would make a deleted topic anew by asking after it."""

    def __init__(self, *args: Any, **config: Any) -> None:
        super().__init__(*args, **config)
        self.cluster.config["allow_auto_create_topics"] = False


def _answer_first(receive: Callable[[Any], tuple[bytes, Any]]) -> Callable[[Any], Any]:
    """The client drops an answer that arrives with the hang-up, as a refused login's often does."""

    def patched(transport: Any) -> tuple[bytes, Any]:
        data, error = receive(transport)
        return data, None if data else error  # the next read meets the hang-up again

    return patched


for _transport in (KafkaTCPTransport, KafkaSSLTransport):
    _transport._sock_recv = _answer_first(_transport._sock_recv)


def connect(kind: Any, settings: Kafka, fixed: Mapping[str, Any], **tunable: Any) -> Any:
    """A client. A user's pass-through settings may replace `tunable` ones, but not `fixed` ones."""
    passed = {key.replace(".", "_"): value for key, value in pass_through(settings).items()}
    for key in passed if settings.library == "kafka-python" else ():
        if not any(key in known.DEFAULT_CONFIG for known in _CLASSES):
            raise UserError(f"kafka.client: kafka-python has no setting {key!r}")
    config = {
        "bootstrap_servers": [server.strip() for server in settings.bootstrap_servers.split(",")],
        "client_id": "stream-som",
        "request_timeout_ms": REQUEST_SECONDS * 1000,
        "bootstrap_timeout_ms": REQUEST_SECONDS * 1000,
        "reconnect_backoff_max_ms": 2000,
        "kafka_client": _Network,
        "metrics_enabled": False,
        "security_protocol": settings.security_protocol,
        "ssl_cafile": settings.ca_file or None,
        "ssl_certfile": settings.cert_file or None,
        "ssl_keyfile": settings.key_file or None,
        **tunable,
    }
    if settings.security_protocol.startswith("SASL"):
        config["sasl_mechanism"] = settings.sasl_mechanism
        config["sasl_plain_username"] = settings.username
        config["sasl_plain_password"] = from_environment(PASSWORD_VARIABLE)
    config |= {**passed, **fixed}
    _LOG.cause = None
    try:
        return kind(**{key: value for key, value in config.items() if key in kind.DEFAULT_CONFIG})
    except errors.KafkaTimeoutError as error:
        raise _LOG.cause or error from None
    except (errors.KafkaConfigurationError, ValueError, TypeError) as error:
        raise UserError(f"bad Kafka setting: {error}") from None


class _Producer:
    def __init__(self, settings: Kafka, **fixed: Any) -> None:
        self.client = connect(
            KafkaProducer,
            settings,
            {"acks": -1, "enable_idempotence": True, **fixed},
            compression_type="lz4",
            batch_size=1 << 18,
            linger_ms=50,  # `flush` ends the wait
            retry_backoff_ms=10,
            max_block_ms=2 * REQUEST_SECONDS * 1000,
        )

    def send(self, messages: Sequence[Outgoing]) -> None:
        send = self.client.send
        sent = [
            (
                topic,
                [
                    send(topic, v, k, None, partition)
                    for v, k in zip(values, keys or itertools.repeat(None), strict=False)
                ],
            )
            for topic, values, keys, partition in messages
        ]
        self.client.flush()
        # A refused send fails only in its future, and the transaction would still commit.
        for topic, futures in sent:
            for future in futures:
                if isinstance(future.exception, errors.TopicAuthorizationFailedError):
                    raise denied(f"the topic {topic}")
                if not future.succeeded():
                    raise future.exception or Interrupted(f"a message to {topic} was not stored")

    def close(self) -> None:
        close_quietly(self._close)

    def _close(self) -> None:
        with contextlib.suppress(errors.KafkaTimeoutError):
            self.client.close(timeout=0)
        self.client._sender.force_close()  # `close` gives up before this if a send is pending


class _Member(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, settings: Kafka, topics: Sequence[str], transactional_id: str) -> None:
        session_ms = int(settings.session_seconds * 1000)
        self.assignment = Assignment(0, None)
        self._group: Any = None
        self._consumer = connect(
            KafkaConsumer,
            settings,
            {
                "group_id": settings.group,
                "enable_auto_commit": False,
                "isolation_level": "read_committed",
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
            max_poll_interval_ms=max(120_000, 2 * session_ms),
            metadata_max_age_ms=30_000,
            fetch_max_bytes=MAX_FETCH_BYTES,
        )
        try:
            self._producer = _Producer(
                settings,
                transactional_id=transactional_id,
                transaction_timeout_ms=max(session_ms, 5000),
            )
        except BaseException:
            close_quietly(self._consumer.close)
            raise
        self._started = False
        self._consumer.subscribe(list(topics), listener=self)

    # These two run on the client's I/O thread, so they only take notes.
    def on_partitions_revoked(self, _: Any) -> None:
        self.assignment = Assignment(self.assignment.number + 1, None)
        # If new metadata caused this join and a poll times out during it, the client forgets that
        # it is joining, and waits for ever with no partitions.
        self._consumer._coordinator.request_rejoin()

    def on_partitions_assigned(self, assigned: Any) -> None:
        # Asked for later, the metadata of an expelled member is blank, and would not be fenced.
        self._group = self._consumer.group_metadata()
        self.assignment = Assignment(self.assignment.number + 1, sorted(map(tuple, assigned)))

    def poll(self, seconds: float) -> dict[Partition, Batch]:
        if not self._started:
            self._producer.client.init_transactions()
            self._consumer.topics()  # without metadata, a first join assigns nothing
            self._started = True
        deadline, room = time.monotonic() + seconds, MAX_POLL_MESSAGES
        size = 0
        records: defaultdict[Partition, list[Any]] = defaultdict(list)
        while room > 0 and size < MAX_FETCH_BYTES:
            wait = max(deadline - time.monotonic(), 0.0)
            polled = self._consumer.poll(wait * 1000, room)
            for partition, new in polled.items():
                records[partition] += new
                room, size = room - len(new), size + len(new) * new[0].serialized_value_size
            if not (polled and wait):
                break
        # A join that ends between polls is thrown away, so keep polling until it has ended.
        while self.assignment.partitions is None and time.monotonic() < deadline + REQUEST_SECONDS:
            self._consumer.poll(1000, 1)
        return {
            partition: Batch(
                [r.offset for r in new], [r.value or b"" for r in new], new[0].timestamp / 1000
            )
            for partition, new in records.items()
        }

    def start_at(self, offsets: Mapping[Partition, int]) -> None:
        for partition, offset in offsets.items():
            self._consumer.seek(TopicPartition(*partition), offset)

    def set_paused(self, partitions: Sequence[Partition], paused: bool) -> None:
        change = self._consumer.pause if paused else self._consumer.resume
        change(*(TopicPartition(*partition) for partition in partitions))

    def lag(self, partition: Partition) -> int:
        own = TopicPartition(*partition)
        end, position = self._consumer.highwater(own), self._consumer.position(own, timeout_ms=50)
        return 0 if end is None or position is None else int(max(end - position, 0))

    def commit(self, messages: Sequence[Outgoing], offsets: Mapping[Partition, int]) -> None:
        if self._group is None or self._group.generation_id < 0:
            raise Interrupted("this instance is no longer in the group")
        client = self._producer.client
        client.begin_transaction()
        self._producer.send(messages)
        marks = {
            TopicPartition(*p): OffsetAndMetadata(offset, "", -1) for p, offset in offsets.items()
        }
        client.send_offsets_to_transaction(marks, self._group)
        client.commit_transaction()

    def close(self) -> None:
        close_quietly(lambda: self._consumer.close(autocommit=False, timeout_ms=2000))
        self._producer.close()


LIBRARY = Library(_Producer, _Member, errors.KafkaError)
