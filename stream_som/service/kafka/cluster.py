"""Everything outside the loop's transactions: topics, offsets, and reading stored state."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

from kafka import (
    KafkaAdminClient,
    KafkaConsumer,
    OffsetAndMetadata,
    OffsetSpec,
    TopicPartition,
    errors,
)
from kafka.admin import ConfigResource

from stream_som.errors import RunError
from stream_som.service.kafka.client import (
    REQUEST_SECONDS,
    Interrupted,
    Partition,
    Result,
    close_quietly,
    denied,
    within,
)
from stream_som.service.kafka.python_client import connect
from stream_som.settings.kafka import Kafka


def _bounded(call: Callable[[], Result]) -> Result:
    return within(REQUEST_SECONDS + 5, call)


class Cluster:
    """These calls are few and large, so kafka-python serves whichever client runs the loop."""

    def __init__(self, settings: Kafka) -> None:
        self._settings = settings
        self._admin = connect(KafkaAdminClient, settings, {})
        self._reader: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        close_quietly(
            self._admin.close, lambda: self._reader and self._reader.close(autocommit=False)
        )

    @property
    def _consumer(self) -> Any:
        fixed = {
            "group_id": self._settings.group,  # to ask for its offsets, without joining it
            "enable_auto_commit": False,
            "isolation_level": "read_committed",
            "auto_offset_reset": "none",
            "max_partition_fetch_bytes": 8 << 20,
            "fetch_max_wait_ms": 50,
        }
        self._reader = self._reader or connect(KafkaConsumer, self._settings, fixed)
        return self._reader

    def partition_counts(self, topics: Sequence[str]) -> dict[str, int]:
        """For those of the topics that exist."""
        counts = {}
        for topic in _bounded(lambda: self._admin.describe_topics(list(topics))):
            error = errors.for_code(topic["error_code"])
            if error is errors.TopicAuthorizationFailedError:
                raise denied(f"the topic {topic['name']}")
            if error is errors.NoError:
                counts[topic["name"]] = len(topic["partitions"])
            elif error is not errors.UnknownTopicOrPartitionError:
                raise error(topic["name"])
        return counts

    def create(self, topic: str, partitions: int, configs: Mapping[str, str]) -> None:
        """With the broker's default replication."""
        spec = {topic: {"num_partitions": partitions, "configs": dict(configs)}}
        with contextlib.suppress(errors.TopicAlreadyExistsError):  # another instance was first
            _bounded(lambda: self._admin.create_topics(spec))
        _bounded(lambda: self._admin.wait_for_topics([topic]))

    def configs(self, topic: str) -> dict[str, str]:
        resource = ConfigResource("TOPIC", topic)
        found = _bounded(lambda: self._admin.describe_configs([resource], config_filter="all"))
        return {name: config["value"] for name, config in found["topic"][topic].items()}

    def first_offset(self, partition: Partition) -> int:
        return self._offset(partition, OffsetSpec.EARLIEST)

    def end_offset(self, partition: Partition) -> int:
        """Past open transactions too."""
        return self._offset(partition, OffsetSpec.LATEST)

    def _offset(self, partition: Partition, which: Any) -> int:
        own = TopicPartition(*partition)
        return int(_bounded(lambda: self._admin.list_partition_offsets({own: which}))[own].offset)

    def committed(self, partition: Partition) -> int | None:
        """The group's offset, once no open transaction can change it."""
        consumer, seconds = self._consumer, self._settings.session_seconds + 2 * REQUEST_SECONDS
        offset: int | None = consumer.committed(
            TopicPartition(*partition), timeout_ms=seconds * 1000
        )
        return offset

    def set_committed(self, offsets: Mapping[Partition, int]) -> None:
        """Kafka allows this only while the group is empty."""
        marks = {
            TopicPartition(*p): OffsetAndMetadata(offset, "", -1) for p, offset in offsets.items()
        }
        results = _bounded(lambda: self._admin.alter_group_offsets(self._settings.group, marks))
        if any(error is not errors.NoError for error in results.values()):
            raise Interrupted("cannot put the group's offsets back while it has members")

    def delete_before(self, partition: Partition, offset: int) -> None:
        try:
            _bounded(lambda: self._admin.delete_records({TopicPartition(*partition): offset}))
        except errors.TopicAuthorizationFailedError:
            raise denied(f"delete old records of the topic {partition[0]}") from None

    def read(self, partition: Partition, start: int, end: int) -> Iterator[list[Any]]:
        """Committed records from `start` up to `end`, a poll at a time. A poll may be empty."""
        own, consumer = TopicPartition(*partition), self._consumer
        if start >= end:
            return
        consumer.assign([own])
        consumer.seek(own, start)
        moved_at = time.monotonic()
        while (position := consumer.position(own, timeout_ms=1000) or start) < end:
            if position > start:
                start, moved_at = position, time.monotonic()
            if time.monotonic() > moved_at + self._settings.session_seconds + 3 * REQUEST_SECONDS:
                raise Interrupted(f"reading {own.topic} has stalled")
            try:
                records = consumer.poll(100, 64).get(own, [])
            except errors.OffsetOutOfRangeError:
                raise MissingRecords(own.topic) from None
            yield [record for record in records if record.offset < end]

    def read_all(self, partition: Partition) -> Iterator[list[Any]]:
        return self.read(partition, self.first_offset(partition), self.end_offset(partition))


class MissingRecords(RunError):
    def __init__(self, topic: str) -> None:
        super().__init__(
            f"records that the model needs are gone from the topic {topic}, so its state cannot be"
            " rebuilt; start a new --group, warm --from an exported snapshot"
        )
