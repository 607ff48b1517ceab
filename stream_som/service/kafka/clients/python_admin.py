"""kafka-python's side of topics, offsets and groups."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from kafka import (
    KafkaAdminClient,
    KafkaConsumer,
    TopicPartition,
    errors,
)
from kafka.admin import ConfigResource

from stream_som.service.kafka.clients.failures import (
    Denied,
    Interrupted,
    close_quietly,
)
from stream_som.service.kafka.clients.interface import (
    REQUEST_SECONDS,
    Brokers,
    Mark,
    Partition,
    Shape,
    transaction_seconds,
)
from stream_som.service.kafka.clients.python_connection import (
    READING,
    as_offsets,
    connect,
    failure,
    translated,
)
from stream_som.settings.kafka import Kafka


class Admin:
    def __init__(self, kafka: Kafka) -> None:
        self._kafka, self._client = kafka, connect(KafkaAdminClient, kafka, {})
        self._consumer: Any = None

    @translated()
    def brokers(self) -> Brokers:
        cluster = self._client.describe_cluster()
        return Brokers(cluster["cluster_id"] or "", len(cluster["brokers"]))

    @translated()
    def shapes(self, topics: Sequence[str]) -> dict[str, Shape]:
        shapes = {}
        for topic in self._client.describe_topics(list(topics)):
            error, partitions = errors.for_code(topic["error_code"]), topic["partitions"]
            if error is errors.NoError:
                shapes[topic["name"]] = Shape(len(partitions), len(partitions[0]["replica_nodes"]))
            elif error is not errors.UnknownTopicOrPartitionError:
                raise failure(error(), topic["name"])
        return shapes

    @translated()
    def topics(self) -> set[str]:
        return set(self._client.list_topics())

    @translated()
    def create(self, topic: str, shape: Shape, configs: Mapping[str, str]) -> None:
        wanted = {"num_partitions": shape.partitions, "replication_factor": shape.replicas}
        wanted_topics = {topic: {**wanted, "configs": dict(configs)}}
        (made,) = self._client.create_topics(wanted_topics, raise_errors=False)["topics"]
        error = errors.for_code(made["error_code"])
        if error not in (errors.NoError, errors.TopicAlreadyExistsError):
            raise failure(error(made.get("error_message")), topic)

    @translated()
    def configs(self, topic: str) -> dict[str, str]:
        found = self._client.describe_configs([ConfigResource("TOPIC", topic)], config_filter="all")
        if configs := found["topic"][topic]:
            return {name: config["value"] for name, config in configs.items()}
        if self.shapes([topic]):  # the client hides why there are none
            raise Denied(f"the topic {topic}")
        raise Interrupted(f"the topic {topic} does not exist")

    @translated()
    def offsets(self, partitions: Iterable[Partition], time_ms: int) -> dict[Partition, int]:
        asked = {TopicPartition(*partition): time_ms for partition in partitions}
        found = self._client.list_partition_offsets(asked)
        return {(p.topic, p.partition): int(found[p].offset) for p in asked}

    def delete_before(self, partition: Partition, offset: int) -> None:
        with translated(partition[0]):
            self._client.delete_records({TopicPartition(*partition): offset})

    @translated()
    def groups(self) -> dict[str, bool]:
        return {
            group["group_id"]: group.get("group_state") not in ("Empty", "Dead", "", None)
            for group in self._client.list_groups()
        }

    @translated()
    def committed(self, partitions: Sequence[Partition]) -> dict[Partition, Mark]:
        # Only a consumer waits for open transactions. This one asks without joining the group.
        fixed = {**READING, "group_id": self._kafka.group}
        self._consumer = self._consumer or connect(KafkaConsumer, self._kafka, fixed)
        wait_ms = (transaction_seconds(self._kafka) + 2 * REQUEST_SECONDS) * 1000
        marks = {p: self._consumer.committed(TopicPartition(*p), True, wait_ms) for p in partitions}
        return {p: Mark(mark.offset, mark.metadata or "") for p, mark in marks.items() if mark}

    @translated()
    def committed_topics(self) -> set[str]:
        group = self._kafka.group
        return {partition.topic for partition in self._client.list_group_offsets(group)[group]}

    @translated()
    def set_committed(self, offsets: Mapping[Partition, int]) -> None:
        marks = as_offsets({partition: Mark(offset) for partition, offset in offsets.items()})
        for error in self._client.alter_group_offsets(self._kafka.group, marks).values():
            if error is not errors.NoError:
                raise error()

    def close(self) -> None:
        consumer = self._consumer
        close_quietly(self._client.close, lambda: consumer and consumer.close(autocommit=False))
