"""The lasting list of erased visitors, which holds a digest of each id and never the id.

The input topic may still hold an erased visitor's lines, and an old export their profile. Each
entry says where the input ended at the erasure, so that neither can bring the visitor back.
"""

import hashlib
import math
import time
from collections.abc import Sequence

import msgspec
import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts, to_text
from stream_som.service.kafka.clients.interface import Outgoing
from stream_som.service.kafka.cluster import Cluster
from stream_som.service.kafka.topics import Topics

REFRESH_SECONDS = 1.0
"""An instance that has input to read knows of every entry older than this."""

_Ends = dict[int, int]  # for each partition of the input


def _digest(visitor: bytes) -> bytes:
    """Of the id as it is published, since that is how an erasure names it."""
    return (
        hashlib.sha256(f"stream-som erasure\n{to_text(visitor)}".encode()).hexdigest()[:32].encode()
    )


def entries(cluster: Cluster, topics: Topics, visitors: Sequence[bytes]) -> Outgoing:
    ends = cluster.end_offsets(cluster.partitions(topics.input))
    value = msgspec.json.encode({number: end for (_, number), end in ends.items()})
    return Outgoing(topics.erasures[0], [value] * len(visitors), list(map(_digest, visitors)), 0)


class ErasureList:
    def __init__(self, cluster: Cluster, topics: Topics) -> None:
        self._cluster, self._partition = cluster, topics.erasures
        self._ends: dict[bytes, _Ends] = {}  # by digest
        self._latest_ends: _Ends = {}
        self._offset, self._read_at = 0, -math.inf

    def refresh(self) -> None:
        if (now := time.monotonic()) < self._read_at + REFRESH_SECONDS:
            return
        held = self._cluster.spans([self._partition])[self._partition]
        decoded: dict[bytes, _Ends] = {}  # one erasure of many visitors shares its value
        span = range(max(held.start, self._offset), held.stop)
        for digest, value in self._cluster.messages(self._partition, span):
            if value not in decoded:
                decoded[value] = msgspec.json.decode(value, type=_Ends)
                self._latest_ends |= decoded[value]
            self._ends[digest] = decoded[value]
        self._offset, self._read_at = held.stop, now

    def reaches(self, partition: int, offset: int) -> bool:
        """Whether anyone was erased after this input message was written."""
        return offset < self._latest_ends.get(partition, 0)

    def erased_since(self, visitors: Texts, partitions: Array, offsets: Array) -> Array:
        """For each line, whether its visitor was erased after its message was written."""
        ids = visitors.lines().split(b"\n")[:-1]
        ends = {visitor: self._ends.get(_digest(visitor), {}) for visitor in set(ids)}
        lines = zip(ids, partitions.tolist(), offsets.tolist(), strict=True)
        return np.array([offset < ends[visitor].get(p, 0) for visitor, p, offset in lines], bool)

    def among(self, visitors: Texts) -> list[bytes]:
        """Those of some visitors who have ever been erased."""
        ids = visitors.lines().split(b"\n")[:-1] if self._ends else []
        return [visitor for visitor in ids if _digest(visitor) in self._ends]
