"""The messages of the views topic, and those that applications read."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_som._native.column import Texts, to_text
from stream_som.engine.engine import Engine
from stream_som.errors import RunError, UserError
from stream_som.logs.requests import Skip
from stream_som.output import catalogue
from stream_som.output.assignments import Assigned, Forgotten, as_frame, json_lines
from stream_som.service.kafka.client import Outgoing
from stream_som.traffic.views import EVENT, Views

VIEWS_FORMAT = 1
MAX_MESSAGE_BYTES = 900_000


class _Packed(msgspec.Struct):
    format: int
    key: str
    sent_at: float
    sources: dict[str, dict[int, int]]
    skipped: list[int]
    events: bytes
    visitors: bytes
    pages: bytes
    sites: bytes


class _Version(msgspec.Struct):
    format: int


class ViewsMessage(NamedTuple):
    views: Views
    sent_at: float  # of the oldest input message in it
    sources: dict[str, dict[int, int]]  # the input offsets that it leads up to


def pack_views(message: ViewsMessage, fingerprint: str) -> Iterator[bytes]:
    views, sent_at, sources = message
    texts = [column.lines() for column in (views.visitors, views.pages, views.sites)]
    if sum(map(len, texts)) + views.events.nbytes > MAX_MESSAGE_BYTES:
        half = len(views.events) // 2
        for rows in (slice(half), slice(half, None)):
            yield from pack_views(message._replace(views=views.take(rows)), fingerprint)
        return
    counts = views.skipped.tolist()
    yield msgspec.msgpack.encode(
        _Packed(VIEWS_FORMAT, fingerprint, sent_at, sources, counts, views.events.tobytes(), *texts)
    )


def unpack_views(value: bytes, fingerprint: str) -> ViewsMessage:
    try:
        if (version := msgspec.msgpack.decode(value, type=_Version).format) != VIEWS_FORMAT:
            raise RunError(f"the views topic holds format {version}; upgrade this instance")
        packed = msgspec.msgpack.decode(value, type=_Packed)
        events = np.frombuffer(bytearray(packed.events), EVENT)
        visitors, pages, sites = map(Texts.of, (packed.visitors, packed.pages, packed.sites))
        sizes = {len(column.starts) for column in (visitors, pages, sites)}
        if sizes != {len(events)} or len(packed.skipped) != len(Skip):
            raise ValueError
    except (msgspec.DecodeError, ValueError):
        raise RunError("the views topic holds a message that stream-som did not write") from None
    if packed.key != fingerprint:
        raise UserError("the views topic was written under another key; check STREAM_SOM_SECRET")
    views = Views(events, visitors, pages, sites, np.array(packed.skipped))
    return ViewsMessage(views, packed.sent_at, packed.sources)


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
