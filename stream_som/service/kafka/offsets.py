"""Makes sure that no offset is ever reset, or skipped over, in silence."""

import logging
from collections.abc import Sequence

import numpy as np

from stream_som.service.journal import note
from stream_som.service.kafka.client import Interrupted, Partition
from stream_som.service.kafka.cluster import Cluster, MissingRecords
from stream_som.service.kafka.store import Store, finish
from stream_som.service.kafka.topics import Topics, deleted
from stream_som.service.kafka.views_messages import unpack_views
from stream_som.service.status import Status


class Positions:
    """The next offset that each partition should bring."""

    def __init__(self, cluster: Cluster, topics: Topics, status: Status) -> None:
        self._cluster, self._views, self._status = cluster, topics.views, status
        self._store = Store(cluster, topics)
        self._expected: dict[Partition, int] = {}

    def start(self, partitions: Sequence[Partition]) -> dict[Partition, int]:
        """Where to read from: the committed offset, or the beginning for a new deployment."""
        self._expected = {}
        for partition in partitions:
            offset, first = (
                self._cluster.committed(partition),
                self._cluster.first_offset(partition),
            )
            if offset is None and partition == self._views and self._store.manifest():
                raise Interrupted("the group has lost its offset in the views topic")
            if offset is None:
                offset = 0 if partition == self._views else first
            if not first <= offset <= self._cluster.end_offset(partition):
                self._report(partition, offset, first)
                offset = first
            self._expected[partition] = offset
        return dict(self._expected)

    def advance(self, partition: Partition, offsets: list[int]) -> None:
        expected, self._expected[partition] = self._expected[partition], offsets[-1] + 1
        if offsets[0] == expected and offsets[-1] == expected + len(offsets) - 1:
            return
        # Transactions and compaction leave holes too, but only retention moves the first offset.
        first, got = self._cluster.first_offset(partition), np.array(offsets)
        wanted = np.concatenate([[expected], got[:-1] + 1])
        for at in np.flatnonzero((got < wanted) | ((got > wanted) & (wanted < first)))[:1]:
            self._report(partition, int(wanted[at]), int(got[at]))

    def _report(self, partition: Partition, wanted: int, got: int) -> None:
        topic, number = partition
        if partition == self._views:
            raise MissingRecords(topic) if got > wanted else deleted(topic)
        cause = (
            f"retention removed {got - wanted:,} unread messages"
            if got > wanted
            else "it was cut or made anew"
        )
        self._status.events["input_gaps"] += 1
        message = f"gap in {topic} partition {number}: {cause}; going on from offset {got}"
        note("input_gap", message, logging.ERROR, expected=wanted, found=got)


def recover_expired(cluster: Cluster, store: Store, topics: Topics) -> None:
    """Kafka drops a stopped group's offsets after a week. The state knows where they were."""
    if cluster.committed(topics.views) is not None:
        return
    partitions = range(cluster.partition_counts([topics.input]).get(topics.input, 0))
    if any(cluster.committed((topics.input, p)) is not None for p in partitions):
        raise deleted(topics.views[0])  # expiry takes all offsets, and deletion only a topic's own
    stored = finish(store.load(None))
    for records in cluster.read(topics.views, stored.offset, cluster.end_offset(topics.views)):
        for record in records:
            stored.note_sources(unpack_views(record.value, stored.key))
    inputs = {(topics.input, int(p)): n for p, n in stored.sources.get(topics.input, {}).items()}
    cluster.set_committed({**inputs, topics.views: stored.offset})
    message = "the group's offsets had expired, and are restored from its state"
    note("offsets_restored", message, logging.WARNING)
