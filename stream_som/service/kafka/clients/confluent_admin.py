"""confluent-kafka's side of topics, offsets and groups."""

import collections
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import confluent_kafka as ck
from confluent_kafka import admin

from stream_som.service.kafka.clients.confluent_connection import (
    connect,
    failure,
    translated,
)
from stream_som.service.kafka.clients.failures import (
    Interrupted,
)
from stream_som.service.kafka.clients.interface import (
    EARLIEST,
    LATEST,
    REQUEST_SECONDS,
    Brokers,
    Mark,
    Partition,
    Shape,
    transaction_seconds,
)
from stream_som.settings.kafka import Kafka

_TIMELY = {"request_timeout": REQUEST_SECONDS}


class Admin:
    def __init__(self, kafka: Kafka) -> None:
        self._kafka = kafka
        self._problems: collections.deque[Any] = collections.deque(maxlen=16)
        self._client = connect(admin.AdminClient, kafka, {}, {"error_cb": self._problems.append})
        self.brokers()

    def _result(self, future: Any, topic: str = "") -> Any:
        """A failed connection shows only as a time-out. Why it failed comes by a callback."""
        self._problems.clear()
        while True:
            self._client.poll(0)
            problems = [p for p in self._problems if p.code() != ck.KafkaError._ALL_BROKERS_DOWN]
            for problem in problems:
                if problem.code() == ck.KafkaError._AUTHENTICATION:
                    raise failure(problem)
            try:
                return future.result(0.1)
            except TimeoutError:
                continue
            except ck.KafkaException as error:
                timed_out = error.args[0].code() == ck.KafkaError._TIMED_OUT
                cause = problems[0] if timed_out and problems else error.args[0]
                raise failure(cause, topic) from None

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
            if not self._has_failed(future, ck.KafkaError.UNKNOWN_TOPIC_OR_PART):
                partitions = self._result(future, name).partitions
                shapes[name] = Shape(len(partitions), len(partitions[0].replicas))
        return shapes

    @translated()
    def topics(self) -> set[str]:
        return set(self._client.list_topics(timeout=REQUEST_SECONDS).topics)

    def create(self, topic: str, shape: Shape, configs: Mapping[str, str]) -> None:
        wanted = admin.NewTopic(topic, *shape, config=dict(configs))  # type: ignore[attr-defined]
        future = self._client.create_topics([wanted], **_TIMELY)[topic]
        if not self._has_failed(future, ck.KafkaError.TOPIC_ALREADY_EXISTS):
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
        found = {
            (p.topic, p.partition): self._result(f, p.topic).offset for p, f in futures.items()
        }
        if ck.OFFSET_INVALID in found.values():  # with no error, if the broker dies meanwhile
            raise Interrupted("Kafka gave no answer about a topic's offsets")
        return found

    def delete_before(self, partition: Partition, offset: int) -> None:
        asked = [ck.TopicPartition(*partition, offset)]
        self._only(self._client.delete_records(asked, **_TIMELY), partition[0])

    def groups(self) -> dict[str, bool]:
        listed = self._result(self._client.list_consumer_groups(**_TIMELY))
        states = ck.ConsumerGroupState
        if listed.errors and not listed.valid:
            raise failure(listed.errors[0])
        idle = (states.EMPTY, states.DEAD, states.UNKNOWN)
        return {group.group_id: group.state not in idle for group in listed.valid}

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
            if failed.error.code() != ck.KafkaError.UNSTABLE_OFFSET_COMMIT:
                raise failure(failed.error, failed.topic)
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
                raise failure(own.error, own.topic)

    def close(self) -> None:
        """The client closes when it is dropped."""
