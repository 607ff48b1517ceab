"""The messages of the views topic, which carry page views from every instance to the owner.

Columns, event fields and skip counts are packed by name. One that a message lacks is read as
empty, so adding one needs no migration.
"""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from stream_som._native.column import Texts
from stream_som.errors import RunError, UserError
from stream_som.logs.requests import Skip
from stream_som.storage.migrations import format_1
from stream_som.storage.migrations.format_1_visitors import split_pages
from stream_som.traffic.views import EVENT, Views

VIEWS_FORMAT = 2

InputOffsets = dict[str, dict[int, int]]
"""For each input topic and partition, the offset of the next message to read."""

_COLUMNS = tuple(name for name, kind in Views.__annotations__.items() if kind is Texts)
_ENVELOPE_BYTES = 12 << 10  # room for names, counts and offsets


class ViewsMessage(NamedTuple):
    views: Views
    sent_at: float  # of the oldest input message in it
    input_offsets: InputOffsets  # where the input goes on after it

    @property
    def is_erasure(self) -> bool:
        """Only an erasure has rows that come from no input."""
        return not self.input_offsets and len(self.views.events) > 0


class _Version(msgspec.Struct):
    format: int


class _Packed(msgspec.Struct):
    format: int
    key: str
    sent_at: float
    input_offsets: InputOffsets
    rows: int
    skipped: dict[str, int]
    events: dict[str, tuple[str, bytes]]  # each field's dtype and values
    columns: dict[str, bytes]  # a line for each row; left out if every row is empty


def pack_views(message: ViewsMessage, fingerprint: str, max_bytes: int) -> Iterator[bytes]:
    """One message, or several if it would be larger than `max_bytes`."""
    views, rows = message.views, len(message.views.events)
    columns = {name: getattr(views, name).lines() for name in _COLUMNS}
    size = sum(map(len, columns.values())) + views.events.nbytes + _ENVELOPE_BYTES
    if size > max_bytes and rows > 1:
        for half in (slice(rows // 2), slice(rows // 2, None)):
            yield from pack_views(message._replace(views=views.take(half)), fingerprint, max_bytes)
        return
    packed = _Packed(
        VIEWS_FORMAT,
        fingerprint,
        message.sent_at,
        message.input_offsets,
        rows,
        {skip.name.lower(): int(views.skipped[skip]) for skip in Skip if views.skipped[skip]},
        {name: (EVENT[name].str, views.events[name].tobytes()) for name in EVENT.names or ()},
        {name: lines for name, lines in columns.items() if len(lines) > rows},
    )
    yield msgspec.msgpack.encode(packed)


def unpack_views(value: bytes, fingerprint: str) -> ViewsMessage:
    try:
        packed = _decoded(value)
        views = _as_views(packed)
    except (msgspec.DecodeError, ValueError, TypeError):
        raise RunError("the views topic holds a message that stream-som did not write") from None
    if packed.key != fingerprint:
        raise UserError("the views topic was written under another key; check STREAM_SOM_SECRET")
    return ViewsMessage(views, packed.sent_at, packed.input_offsets)


def _decoded(value: bytes) -> _Packed:
    version = msgspec.msgpack.decode(value, type=_Version).format
    if version == 1:
        return _from_format_1(msgspec.msgpack.decode(value, type=_Format1))
    if version != VIEWS_FORMAT:
        raise _too_new(f"format {version}")
    return msgspec.msgpack.decode(value, type=_Packed)


def _as_views(packed: _Packed) -> Views:
    known = {*_COLUMNS, *(EVENT.names or ()), *(skip.name.lower() for skip in Skip)}
    if unknown := {*packed.columns, *packed.events, *packed.skipped} - known:
        raise _too_new(", ".join(sorted(unknown)))
    events = np.zeros(packed.rows, EVENT)
    for name, (dtype, values) in packed.events.items():
        events[name] = np.frombuffer(values, dtype).reshape(packed.rows)
    columns = {name: Texts.of(packed.columns.get(name, b"\n" * packed.rows)) for name in _COLUMNS}
    if any(len(column.starts) != packed.rows for column in columns.values()):
        raise ValueError("a column has the wrong length")
    skipped = np.zeros(len(Skip), np.int64)
    for name, count in packed.skipped.items():
        skipped[Skip[name.upper()]] = count
    return Views(events=events, skipped=skipped, **columns)


def _too_new(what: str) -> RunError:
    return RunError(f"the views topic holds {what}, from a later version; upgrade this instance")


class _Format1(msgspec.Struct):
    key: str
    sent_at: float
    sources: InputOffsets
    skipped: list[int]
    events: bytes
    visitors: bytes
    pages: bytes
    sites: bytes


_FORMAT_1_EVENT = np.dtype([("time", "<u4"), ("kind", "u1"), ("goals", "u1")])


def _from_format_1(old: _Format1) -> _Packed:
    events = np.frombuffer(old.events, _FORMAT_1_EVENT)
    return _Packed(
        VIEWS_FORMAT,
        old.key,
        old.sent_at,
        old.sources,
        len(events),
        {name: n for name, n in zip(format_1.SKIP_REASONS, old.skipped, strict=True) if n},
        {n: (events.dtype[n].str, events[n].tobytes()) for n in _FORMAT_1_EVENT.names or ()},
        {"visitors": old.visitors, "sites": old.sites, **split_pages(old.pages)},
    )
