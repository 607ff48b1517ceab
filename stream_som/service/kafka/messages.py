"""The messages that applications read."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from stream_som._native.column import Texts, to_text
from stream_som.engine.engine import Engine
from stream_som.output import catalogue
from stream_som.output.assignments import Assigned, Forgotten, as_frame, json_lines
from stream_som.service.kafka.client import Outgoing

MAX_MESSAGE_BYTES = 900_000


def output(topic: str, published: Sequence[Assigned | Forgotten], cols: int) -> Iterator[Outgoing]:
    """Assignments and tombstones, keyed by visitor, in their order."""
    for kind, run in groupby(published, type):
        batches: list[Any] = list(run)
        lines = Texts.concat([batch.visitors for batch in batches]).lines()
        keys = to_text(lines).encode().split(b"\n")[:-1]
        if kind is Assigned:
            yield Outgoing(topic, json_lines(as_frame(batches, cols)).split(b"\n")[:-1], keys)
        elif keys:
            yield Outgoing(topic, [None] * len(keys), keys)


def catalogue_entries(topic: str, engine: Engine, retired: Sequence[dict[str, Any]]) -> Outgoing:
    """A message for each live segment and each of `retired`, keyed by id."""
    entries = [{**entry, "status": "live"} for entry in catalogue.segments(engine)]
    entries += [{**entry, "status": "retired"} for entry in retired]
    values = [json.dumps(entry, ensure_ascii=False).encode() for entry in entries]
    return Outgoing(topic, values, [str(entry["id"]).encode() for entry in entries])
