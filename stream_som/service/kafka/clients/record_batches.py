"""Unpacks Kafka's record batches in a kernel. kafka-python spends 5 µs on each record."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import byte_array
from stream_som._native.jit import helper, kernel
from stream_som.service.kafka.clients.failures import Interrupted
from stream_som.service.kafka.clients.interface import Batch

_BYTES_AT_ONCE = 1 << 20
_RECORD = np.dtype(
    [(name, "i8") for name in ("offset", "key_start", "key_end", "value_start", "value_end")]
)


class Records(NamedTuple):
    """The records of one batch of message format 2, with no header and no compression."""

    data: bytes
    total: int
    base_offset: int
    sent_at: float


class Packed(Protocol):
    def unpacked(self) -> Records: ...


def batches(packed: Iterable[Packed], start: int, with_keys: bool) -> Iterator[Batch]:
    """The messages from the offset `start` on. Little is held unpacked at any time."""
    for group in _grouped(batch.unpacked() for batch in packed):
        data = b"".join(records.data for records in group)
        totals = [records.total for records in group]
        found = np.empty(sum(totals), _RECORD)
        if _locate(byte_array(data), found) != len(data):
            raise Interrupted("Kafka sent a damaged batch of records")
        offsets = found["offset"] + np.repeat([records.base_offset for records in group], totals)
        wanted = offsets >= start  # the broker sends whole batches
        if len(found := found[wanted]):
            values = _slices(data, found["value_start"], found["value_end"])
            keys = _slices(data, found["key_start"], found["key_end"]) if with_keys else []
            yield Batch(offsets[wanted], values, keys, group[0].sent_at)


def _grouped(unpacked: Iterable[Records]) -> Iterator[list[Records]]:
    group, size = [], 0
    for records in unpacked:
        group.append(records)
        size += len(records.data)
        if size >= _BYTES_AT_ONCE:
            yield group
            group, size = [], 0
    if group:
        yield group


def _slices(data: bytes, starts: Array, ends: Array) -> list[bytes]:
    return [data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]


@helper
def _varint(data: Array, at: int) -> tuple[int, int]:
    """A zigzag-coded number, and the place after it. Past the data's end it reads as 0."""
    number = shift = 0
    while 0 <= at < len(data) and shift < 63:
        byte = int(data[at])
        number |= (byte & 0x7F) << shift
        shift += 7
        at += 1
        if byte < 0x80:
            break
    return (number >> 1) ^ -(number & 1), at


@kernel
def _locate(data: Array, found: Array) -> int:
    """Fill in each record's offset within its batch, and where its key and value lie.

    A record is: length, attributes, time, offset, key length, key, value length, value, headers.
    Returns where the last one ends, or -1 if one does not fit in its length.
    """
    end = 0
    for row in range(len(found)):
        record = found[row]
        length, at = _varint(data, end)
        end = at + length
        _, at = _varint(data, at + 1)
        record["offset"], at = _varint(data, at)
        length, at = _varint(data, at)
        record["key_start"], record["key_end"] = at, at + max(length, 0)
        length, at = _varint(data, record["key_end"])
        record["value_start"], record["value_end"] = at, at + max(length, 0)
        if not record["value_end"] < end <= len(data):
            return -1
    return end
