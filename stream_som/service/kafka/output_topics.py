"""The topics that applications read: their messages, and keeping them true to the state."""

import json
import math
import time
from collections.abc import Generator, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts, to_text
from stream_som.engine.engine import Engine
from stream_som.output import catalogue
from stream_som.output.assignments import Assigned, as_frame, json_lines
from stream_som.service.kafka.clients.interface import Batch, Outgoing, Partition
from stream_som.service.kafka.cluster import Cluster
from stream_som.service.kafka.instance import Budget
from stream_som.service.kafka.outbox import Outbox, Published

Entry = dict[str, Any]

_CATALOGUE_SECONDS = 30
_MAX_STALE_KEYS = 500_000  # held at once, at about 100 bytes each
_ASSIGNMENT = b'"visitor"'  # a row without this is not stream-som's, and is left alone


def rows(topic: str, published: Sequence[Published], engine: Engine) -> Iterator[Outgoing]:
    """Assignments and tombstones, keyed by visitor, in their order."""
    for kind, run in groupby(published, type):
        batches: list[Any] = list(run)
        keys = _keys(Texts.concat([batch.visitors for batch in batches]))
        if kind is Assigned:
            frame = as_frame(batches, engine.settings.map.cols)
            yield Outgoing(topic, json_lines(frame).split(b"\n")[:-1], keys)
        elif keys:
            yield Outgoing(topic, [None] * len(keys), keys)


def _keys(visitors: Texts) -> list[bytes]:
    return to_text(visitors.lines()).encode().split(b"\n")[:-1]


class Catalogue:
    """Decides when the segments' topic is written: at once for a new name, later for counts."""

    def __init__(self, topic: str) -> None:
        self._topic = topic
        self._names: dict[int, str] = {}
        self._retired: list[Entry] = []
        self._counts_due_at = math.inf

    def touch(self) -> None:
        """Note that the counts have changed."""
        self._counts_due_at = min(self._counts_due_at, time.monotonic() + _CATALOGUE_SECONDS)

    def is_due(self, engine: Engine) -> bool:
        renamed = engine.figures.ordered and engine.figures.names != self._names
        return renamed or time.monotonic() >= self._counts_due_at

    def update(self, engine: Engine) -> Outgoing:
        """A message for each live segment and each newly retired one, keyed by id."""
        figures, known = engine.figures, self._retired
        self._names, self._retired = figures.names if figures.ordered else {}, figures.retired
        self._counts_due_at = math.inf
        entries = [{**entry, "status": "live"} for entry in catalogue.segments(engine)]
        entries += [{**entry, "status": "retired"} for entry in self._retired if entry not in known]
        values = [json.dumps(entry, ensure_ascii=False).encode() for entry in entries]
        return Outgoing(self._topic, values, [str(entry["id"]).encode() for entry in entries])


def read_catalogue(cluster: Cluster, topic: str) -> Generator[None, None, list[Entry]]:
    latest: dict[bytes, bytes] = {}
    for found in _read(cluster, topic):
        latest |= zip(found[1].keys, found[1].values, strict=True) if found else ()
        yield
    return [json.loads(value) for key, value in latest.items() if key.isdigit() and value]


def read_segments(cluster: Cluster, topic: str) -> Iterator[tuple[Texts, Array] | None]:
    """The visitor and segment of each published assignment, oldest first, with pauses."""
    for found in _read(cluster, topic):
        pairs = zip(found[1].keys, found[1].values, strict=True) if found else ()
        held = {key: value for key, value in pairs if _ASSIGNMENT in value}
        segments = np.array([json.loads(value)["segment"] for value in held.values()])
        yield (Texts.of(b"\n".join([*held, b""])), segments) if held else None


def corrections(
    cluster: Cluster, topic: str, engine: Engine, budget: Budget
) -> Iterator[Outgoing | None]:
    """What would make the output topic equal the engine's table, with `None` as a pause.

    It sends only what differs, so after a crash it goes on where it was. Rows are compared by
    their hashes, which takes 12 bytes a visitor. The engine must stand still meanwhile.
    """
    hashed = [np.zeros(1, np.int64)]  # so that it is never empty
    for batch in engine.figures.table():
        hashed.append(_hashes(_keys(batch.visitors)))
        yield None
    held = np.concatenate(hashed)
    hashed.clear()
    held.sort()
    published = np.zeros(len(held), np.int32)  # the hash of each held visitor's last value

    def places(keys: Sequence[bytes]) -> tuple[Array, Array]:
        hashes = _hashes(keys)
        found = np.searchsorted(held, hashes, "right") - 1
        return found, held[found] == hashes

    stale: dict[tuple[int, bytes], None] = {}  # partitions and keys, in order
    for found in _read(cluster, topic):
        if found:
            number, keys, values = found[0][1], found[1].keys, found[1].values
            place, is_held = places(keys)
            published[place[is_held]] = _hashes(values)[is_held]
            for row in np.flatnonzero(~is_held).tolist():
                if _ASSIGNMENT in values[row]:
                    stale[number, keys[row]] = None
                else:
                    stale.pop((number, keys[row]), None)
        if len(stale) > _MAX_STALE_KEYS:
            yield from _tombstones(topic, stale, budget)
        yield None
    yield from _tombstones(topic, stale, budget)

    outbox = Outbox()
    for batch in engine.figures.table():
        outbox.add([batch])
        while outbox:
            for row_set in rows(topic, outbox.take(budget.rows), engine):
                texts, names = row_set.values, row_set.keys or []
                is_current = published[places(names)[0]] == _hashes(texts).astype(np.int32)
                due = np.flatnonzero(~is_current).tolist()
                yield (
                    Outgoing(topic, [texts[n] for n in due], [names[n] for n in due])
                    if due
                    else None
                )


def _tombstones(
    topic: str, stale: dict[tuple[int, bytes], None], budget: Budget
) -> Iterator[Outgoing]:
    for number, pairs in groupby(sorted(stale), lambda pair: pair[0]):
        keys, done = [key for _, key in pairs], 0
        while part := keys[done : done + budget.rows]:
            done += len(part)
            yield Outgoing(topic, [None] * len(part), part, number)
    stale.clear()


def _read(cluster: Cluster, topic: str) -> Iterator[tuple[Partition, Batch] | None]:
    return cluster.read(cluster.spans(cluster.partitions(topic)))


def _hashes(texts: Sequence[bytes | None]) -> Array:
    return np.fromiter(map(hash, texts), np.int64, len(texts))
