"""Reads a deployment's committed state, whether or not it is running."""

from contextlib import suppress

from stream_som._native.state import State
from stream_som.engine import checkpoint
from stream_som.errors import UserError
from stream_som.service.kafka.cluster import Cluster, MissingRecords
from stream_som.service.kafka.failures import connected
from stream_som.service.kafka.store import Store, finish
from stream_som.service.kafka.topics import Topics, check_name
from stream_som.settings.kafka import Kafka


def export(kafka: Kafka) -> State:
    check_name(kafka.group)
    with connected(kafka) as cluster:
        for _ in range(3):
            with suppress(MissingRecords):  # the owner has saved meanwhile, and deleted behind it
                return _read(cluster, kafka)
        return _read(cluster, kafka)


def _read(cluster: Cluster, kafka: Kafka) -> State:
    topics = Topics.of(kafka)
    store = Store(cluster, topics)
    stored = cluster.partition_counts([topics.state[0]]) and finish(store.load(None))
    if not stored:
        raise UserError(f"the group {kafka.group} has no saved state; check --group")
    finish(store.catch_up(stored, cluster.committed(topics.views) or 0))
    return checkpoint.capture(stored.engine, stored.key)
