"""Makes the output topic equal the engine's table, by sending only what differs.

So after a crash it goes on where it was. Rows are compared by their hashes, which takes 12 bytes
a visitor. Long work yields `None` now and then, as a pause.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from stream_som._native.arrays import Array
from stream_som.engine.engine import Engine
from stream_som.service.kafka.clients.interface import Batch, Outgoing
from stream_som.service.kafka.cluster import Cluster
from stream_som.service.kafka.instance import Budget
from stream_som.service.kafka.outbox import Outbox
from stream_som.service.kafka.output_topics import ASSIGNMENT, keys_of, rows

_MAX_STALE_KEYS = 500_000  # held at once, at about 100 bytes each


def corrections(
    cluster: Cluster, topic: str, engine: Engine, budget: Budget
) -> Iterator[Outgoing | None]:
    """Tombstones, and then assignments. The engine must stand still meanwhile."""
    key_hashes = []
    for batch in engine.figures.table():
        key_hashes.append(_hashes(keys_of(batch.visitors)))
        yield None
    comparison = _Comparison(topic, key_hashes)
    key_hashes.clear()

    for found in cluster.read_topic(topic):
        if found:
            (_, partition), messages = found
            comparison.note_published(partition, messages)
        yield from comparison.tombstones(budget) if comparison.is_full else [None]
    yield from comparison.tombstones(budget)

    outbox = Outbox()
    for batch in engine.figures.table():
        outbox.add([batch])
        while outbox:
            yield from map(comparison.unpublished, rows(topic, outbox.take(budget.rows), engine))


class _Comparison:
    def __init__(self, topic: str, key_hashes: Sequence[Array]) -> None:
        self._topic = topic
        self._held = np.concatenate([[0], *key_hashes])  # never empty, so every search is in range
        self._held.sort()
        self._last_values = np.zeros(len(self._held), np.int32)  # hashed, for each held visitor
        self._stale: set[tuple[int, bytes]] = set()  # the partition and key of each other row

    @property
    def is_full(self) -> bool:
        return len(self._stale) > _MAX_STALE_KEYS

    def note_published(self, partition: int, batch: Batch) -> None:
        places, is_held = self._find(batch.keys)
        self._last_values[places[is_held]] = _hashes(batch.values)[is_held]
        for row in np.flatnonzero(~is_held).tolist():
            change = self._stale.add if ASSIGNMENT in batch.values[row] else self._stale.discard
            change((partition, batch.keys[row]))

    def tombstones(self, budget: Budget) -> Iterator[Outgoing]:
        for partition, pairs in groupby(sorted(self._stale), lambda pair: pair[0]):
            keys, done = [key for _, key in pairs], 0
            while part := keys[done : done + budget.rows]:
                done += len(part)
                yield Outgoing(self._topic, [None] * len(part), part, partition)
        self._stale.clear()

    def unpublished(self, wanted: Outgoing) -> Outgoing | None:
        """Those of some assignments that are not their visitor's last row."""
        values, keys = wanted.values, wanted.keys or []
        differs = self._last_values[self._find(keys)[0]] != _hashes(values).astype(np.int32)
        if not (due := np.flatnonzero(differs).tolist()):
            return None
        return Outgoing(self._topic, [values[row] for row in due], [keys[row] for row in due])

    def _find(self, keys: Sequence[bytes]) -> tuple[Array, Array]:
        hashes = _hashes(keys)
        places = np.searchsorted(self._held, hashes, "right") - 1
        return places, self._held[places] == hashes


def _hashes(texts: Sequence[bytes | None]) -> Array:
    return np.fromiter(map(hash, texts), np.int64, len(texts))
