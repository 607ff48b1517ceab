"""Erases visitors from a deployment, whether or not it is running."""

import time
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial

from stream_som.errors import RunError, UserError
from stream_som.service.kafka import erasures
from stream_som.service.kafka.claims import Claim, input_topics
from stream_som.service.kafka.clients.failures import Interrupted, within
from stream_som.service.kafka.clients.interface import REQUEST_SECONDS, Outgoing
from stream_som.service.kafka.cluster import Cluster, connected
from stream_som.service.kafka.instance import Founding, Instance
from stream_som.service.kafka.offsets import recover_expired
from stream_som.service.kafka.session import Session
from stream_som.service.kafka.store import Store
from stream_som.service.kafka.topics import Topics, check_name
from stream_som.service.kafka.views_messages import ViewsMessage, pack_views
from stream_som.service.status import Status
from stream_som.settings.kafka import Kafka
from stream_som.settings.serve import Serve
from stream_som.traffic.views import Views

_IDS_AT_ONCE = 5000
_LOOK_SECONDS = 0.25
_PATIENCE_SECONDS = 1800


def forget(kafka: Kafka, visitors: Sequence[bytes]) -> None:
    """Returns once the tombstones are committed, and the views and state topics lack the ids.

    The erasure is a message in the views topic, so it has its place among the lines and survives
    a crash. If no instance is running, this process holds the map for long enough to apply it.
    """
    check_name(kafka.group)
    with connected(kafka) as cluster:
        topics, key = _deployment(cluster)
        topics.prepare(cluster)
        sent = _send(cluster, topics, key, visitors)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(Interrupted), Cluster(kafka) as cluster:
            while time.monotonic() < deadline:
                # The views topic is trimmed last, behind a snapshot that has all applied.
                if not (waiting := _waiting_erasures(cluster, topics, key, sent)):
                    return
                if not cluster.groups().get(kafka.group):
                    _hold_the_map(cluster, topics, key, max(waiting))
                time.sleep(_LOOK_SECONDS)
        time.sleep(_LOOK_SECONDS)
    raise RunError(
        "the erasure is recorded, but the service has not yet saved a snapshot with it applied;"
        " look at the service's log"
    )


def _deployment(cluster: Cluster) -> tuple[Topics, str]:
    group = cluster.kafka.group
    unnamed = Topics(group, "", "")
    manifest = Store(cluster, unnamed).required_manifest()
    inputs = input_topics(cluster, unnamed, manifest)
    if not manifest.input_topic and (len(inputs) != 1 or cluster.groups().get(group)):
        raise UserError(f"upgrade the instances of the group {group} first, and start one")
    return Topics(group, inputs.pop(), manifest.output_topic), manifest.key


def _send(cluster: Cluster, topics: Topics, key: str, visitors: Sequence[bytes]) -> range:
    """Returns a span of the views topic that holds the erasures."""
    kafka = cluster.kafka
    parts = [visitors[at : at + _IDS_AT_ONCE] for at in range(0, len(visitors), _IDS_AT_ONCE)]
    with closing(cluster.library.producer(kafka)) as producer:

        def send(messages: Outgoing) -> None:
            within(6 * REQUEST_SECONDS, partial(producer.send, [messages]))

        for part in parts:
            send(erasures.entries(cluster, topics, part))
        if cluster.groups().get(kafka.group):  # let its fronts learn to drop the earlier lines
            time.sleep(2 * erasures.REFRESH_SECONDS)
        before = cluster.end_offset(topics.views)
        for part in parts:
            message = ViewsMessage(Views.erasures(part), time.time(), {})
            send(Outgoing(topics.views[0], list(pack_views(message, key, kafka.max_message_bytes))))
    return range(before, cluster.end_offset(topics.views))


def _waiting_erasures(cluster: Cluster, topics: Topics, key: str, sent: range) -> list[int]:
    """The offset after each erasure that is still in the views topic."""
    span = range(max(sent.start, cluster.first_offset(topics.views)), sent.stop)
    messages = filter(None, Store(cluster, topics).views(span, key))
    return [next_offset for next_offset, message in messages if message.is_erasure]


def _hold_the_map(cluster: Cluster, topics: Topics, key: str, until_offset: int) -> None:
    """Be the owner, under the stored settings, up to an offset of the views topic."""
    store, defaults = Store(cluster, topics), Serve()

    def never_found(_: Cluster) -> Founding:
        raise store.lost()

    status, seconds = Status(defaults.stall_seconds), defaults.snapshot_seconds
    instance = Instance(cluster.kafka, topics, key, status, seconds, never_found, lambda same: same)
    recover_expired(cluster, topics, store.required_manifest())
    with closing(Session(instance, cluster, Claim(cluster, topics, key), None)) as session:
        session.run(until_offset)
