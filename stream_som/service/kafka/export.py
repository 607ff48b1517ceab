"""Reads a deployment's committed state, whether or not it is running."""

from contextlib import suppress

from stream_som._native.state import State
from stream_som.engine import checkpoint
from stream_som.service.kafka.clients.failures import OffsetGone
from stream_som.service.kafka.cluster import Cluster, connected
from stream_som.service.kafka.store import Store, Stored, finish
from stream_som.service.kafka.topics import Topics, check_name
from stream_som.service.kafka.views_messages import ViewsMessage
from stream_som.settings.kafka import Kafka

_ATTEMPTS = 5


def export(kafka: Kafka) -> State:
    """A snapshot that also says which input it has counted."""
    check_name(kafka.group)
    with connected(kafka) as cluster:
        for _ in range(_ATTEMPTS - 1):
            with suppress(OffsetGone):  # the owner has saved meanwhile, and deleted behind it
                return _read(cluster)
        return _read(cluster)


def _read(cluster: Cluster) -> State:
    topics = Topics.of(cluster.kafka)
    store = Store(cluster, topics)
    stored: Stored = finish(store.load(store.required_manifest()))
    mark = cluster.committed([topics.views]).get(topics.views)
    queued = range(stored.views_offset, cluster.end_offset(topics.views))
    for next_offset, message in filter(None, store.views(queued, stored.key)):
        if (mark and next_offset <= mark.offset) or _belongs(message, stored):
            stored.process(message)
    extras = {"sources": stored.input_offsets, "cluster": cluster.brokers().cluster_id}
    return checkpoint.capture(stored.engine, stored.key, **extras)


def _belongs(message: ViewsMessage, stored: Stored) -> bool:
    """Whether a message past the mark would be missed by a deployment that starts from here.

    That one reads the input again from the stored offsets, which gives it all but two kinds: an
    erasure, and the later parts of a batch of input that was too large for one message.
    """
    return all(
        offsets.items() <= stored.input_offsets.get(topic, {}).items()
        for topic, offsets in message.input_offsets.items()
    )
