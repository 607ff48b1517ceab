"""Makes sure that no offset is ever reset, or skipped over, in silence."""

import logging
from collections.abc import Sequence

import numpy as np

from stream_som._native.arrays import Array
from stream_som.service.journal import note
from stream_som.service.kafka.clients.failures import Interrupted, OffsetGone
from stream_som.service.kafka.clients.interface import Mark, Partition
from stream_som.service.kafka.cluster import Cluster
from stream_som.service.kafka.manifest import Manifest
from stream_som.service.kafka.store import Store, finish
from stream_som.service.kafka.topics import Topics, deleted
from stream_som.service.status import Status


class Positions:
    """The next offset that each partition should bring."""

    def __init__(self, cluster: Cluster, topics: Topics, status: Status) -> None:
        self._cluster, self._views, self._status = cluster, topics.views, status
        self._store = Store(cluster, topics)
        self._expected: dict[Partition, int] = {}

    def start(self, partitions: Sequence[Partition]) -> dict[Partition, Mark]:
        """Where to read from: the committed offset, or the beginning if there is none."""
        marks = self._cluster.committed(partitions)
        for partition, held in self._cluster.spans(partitions).items():
            if partition == self._views and partition not in marks and self._store.manifest():
                raise Interrupted("the group has lost its offset in the views topic")
            mark = marks.setdefault(partition, Mark(0 if partition == self._views else held.start))
            if not held.start <= mark.offset <= held.stop:
                self._report(partition, mark.offset, held.start)
                marks[partition] = Mark(held.start)
        self._expected = {partition: mark.offset for partition, mark in marks.items()}
        return marks

    def advance(self, partition: Partition, offsets: Array) -> None:
        expected, self._expected[partition] = self._expected[partition], int(offsets[-1]) + 1
        if offsets[0] == expected and offsets[-1] == expected + len(offsets) - 1:
            return
        # Transactions and compaction leave holes too, but only retention moves the first offset.
        first = self._cluster.first_offset(partition)
        wanted = np.concatenate([[expected], offsets[:-1] + 1])
        for at in np.flatnonzero((offsets < wanted) | ((offsets > wanted) & (wanted < first)))[:1]:
            self._report(partition, int(wanted[at]), int(offsets[at]))

    def _report(self, partition: Partition, wanted: int, got: int) -> None:
        topic, number = partition
        if partition == self._views:  # if they are truly lost, the next start says so
            gone = OffsetGone("views were deleted behind a newer snapshot")
            raise gone if got > wanted else deleted(topic)
        cause = (
            f"retention removed {got - wanted:,} unread messages"
            if got > wanted
            else "it was cut or made anew"
        )
        self._status.events["input_gaps"] += 1
        message = f"gap in {topic} partition {number}: {cause}; going on from offset {got}"
        note("input_gap", message, logging.ERROR, expected=wanted, found=got)


def recover_expired(cluster: Cluster, topics: Topics, manifest: Manifest) -> None:
    """Kafka drops a stopped group's offsets after a week. The state knows where they were."""
    if cluster.committed([topics.views]):
        return
    if cluster.committed(cluster.partitions(topics.input)):
        raise deleted(topics.views[0])  # expiry takes all offsets, and deletion only a topic's own
    store = Store(cluster, topics)
    stored = finish(store.load(manifest))
    queued = range(stored.views_offset, cluster.end_offset(topics.views))
    for _, message in filter(None, store.views(queued, stored.key)):
        stored.note_input(message)
    inputs = {(topics.input, p): n for p, n in stored.input_offsets.get(topics.input, {}).items()}
    cluster.set_committed({**inputs, topics.views: stored.views_offset})
    message_text = "the group's offsets had expired, and are restored from its state"
    note("offsets_restored", message_text, logging.WARNING)
