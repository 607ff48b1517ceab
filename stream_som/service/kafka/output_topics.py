"""The topics that applications read."""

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
from stream_som.service.kafka.clients.interface import Outgoing
from stream_som.service.kafka.cluster import Cluster
from stream_som.service.kafka.outbox import Published

Entry = dict[str, Any]

_CATALOGUE_SECONDS = 30
ASSIGNMENT = b'"visitor"'  # a row without this is not stream-som's, and is left alone


def rows(topic: str, published: Sequence[Published], engine: Engine) -> Iterator[Outgoing]:
    """Assignments and tombstones, keyed by visitor, in their order."""
    for kind, run in groupby(published, type):
        batches: list[Any] = list(run)
        keys = keys_of(Texts.concat([batch.visitors for batch in batches]))
        if kind is Assigned:
            frame = as_frame(batches, engine.settings.map.cols)
            yield Outgoing(topic, json_lines(frame).split(b"\n")[:-1], keys)
        elif keys:
            yield Outgoing(topic, [None] * len(keys), keys)


def keys_of(visitors: Texts) -> list[bytes]:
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
    for found in cluster.read_topic(topic):
        latest |= zip(found[1].keys, found[1].values, strict=True) if found else ()
        yield
    return [json.loads(value) for key, value in latest.items() if key.isdigit() and value]


def read_segments(cluster: Cluster, topic: str) -> Iterator[tuple[Texts, Array] | None]:
    """The visitor and segment of each published assignment, oldest first, with pauses."""
    for found in cluster.read_topic(topic):
        pairs = zip(found[1].keys, found[1].values, strict=True) if found else ()
        held = {key: value for key, value in pairs if ASSIGNMENT in value}
        segments = np.array([json.loads(value)["segment"] for value in held.values()])
        yield (Texts.of(b"\n".join([*held, b""])), segments) if held else None
