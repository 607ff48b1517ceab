"""Kafka's records, unpacked and packed in kernels.

kafka-python spends about 5 µs to read a record and 20 µs to write one. A record is: length,
attributes, time, offset, key length, key, value length, value, headers.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import byte_array
from stream_som._native.jit import helper, kernel
from stream_som._native.scan import copy
from stream_som.service.kafka.clients.failures import Interrupted
from stream_som.service.kafka.clients.interface import Batch

_BYTES_AT_ONCE = 1 << 20
_RECORD_OVERHEAD = 25  # at most: four numbers of five bytes, three of one, and two lengths of -1
_MURMUR_SEED, _MURMUR_FACTOR, _LOW_32 = 0x9747B28C, 0x5BD1E995, 0xFFFFFFFF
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


def batches(fetched: Iterable[Packed], start: int, with_keys: bool) -> Iterator[Batch]:
    """The messages from the offset `start` on. Little is held unpacked at any time."""
    for group in _grouped(batch.unpacked() for batch in fetched):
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
            sizes = found["value_end"] - found["value_start"]
            yield Batch(offsets[wanted], sizes, values, keys, group[0].sent_at)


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


class Fields(NamedTuple):
    """The keys or the values of some messages."""

    data: Array
    starts: Array
    lengths: Array  # -1 for `None`, as in a record

    @classmethod
    def of(cls, fields: Sequence[bytes | None]) -> "Fields":
        lengths = np.array([-1 if field is None else len(field) for field in fields], np.int64)
        sizes = np.maximum(lengths, 0)
        return cls(byte_array(b"".join(filter(None, fields))), np.cumsum(sizes) - sizes, lengths)


def partitions_of(keys: Fields, count: int) -> Array:
    """As Java's client places keys."""
    hashes = np.empty(len(keys.starts), np.int64)
    _murmur2(keys, hashes)
    return (hashes & 0x7FFFFFFF) % count


def packed(
    keys: Fields, values: Fields, rows: Array, max_bytes: int
) -> Iterator[tuple[Array, bytes]]:
    """Some rows in batches. With each come its records after the first, which the client adds."""
    ends = np.cumsum(keys.lengths[rows] + values.lengths[rows] + _RECORD_OVERHEAD)
    done = filled = 0
    while done < len(rows):
        end = max(int(np.searchsorted(ends, filled + max_bytes, "right")), done + 1)
        out = np.empty(ends[end - 1] - ends[done], np.uint8)
        yield rows[done:end], out[: _write(keys, values, rows[done:end], out)].tobytes()
        done, filled = end, ends[end - 1]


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


@helper
def _put_varint(number: int, out: Array, at: int) -> int:
    rest = (number << 1) ^ (number >> 63)
    while rest >= 0x80:
        out[at] = rest & 0x7F | 0x80
        rest >>= 7
        at += 1
    out[at] = rest
    return at + 1


@helper
def _varint_bytes(number: int) -> int:
    size = 1
    while number >> (7 * size - 1) > 0:
        size += 1
    return size


@helper
def _put_field(fields: Fields, row: int, out: Array, at: int) -> int:
    start, length = int(fields.starts[row]), int(fields.lengths[row])
    return copy(fields.data, start, start + max(length, 0), out, _put_varint(length, out, at))


@kernel
def _write(keys: Fields, values: Fields, rows: Array, out: Array) -> int:
    """Write each row but the first as a record with the batch's time. Returns the size."""
    at = 0
    for offset in range(1, len(rows)):
        row, length = rows[offset], 3 + _varint_bytes(offset)
        for size in (int(keys.lengths[row]), int(values.lengths[row])):
            length += _varint_bytes(size) + max(size, 0)
        at = _put_varint(length, out, at)
        out[at] = out[at + 1] = 0
        at = _put_field(keys, row, out, _put_varint(offset, out, at + 2))
        at = _put_field(values, row, out, at)
        out[at] = 0
        at += 1
    return at


@kernel
def _murmur2(keys: Fields, hashes: Array) -> None:
    for row in range(len(hashes)):
        start, length = int(keys.starts[row]), max(int(keys.lengths[row]), 0)
        state = _MURMUR_SEED ^ length
        for at in range(0, length, 4):
            word = 0
            for byte in range(min(4, length - at)):
                word |= int(keys.data[start + at + byte]) << (8 * byte)
            if length - at >= 4:
                word = word * _MURMUR_FACTOR & _LOW_32
                word = (word ^ word >> 24) * _MURMUR_FACTOR & _LOW_32
                state = state * _MURMUR_FACTOR & _LOW_32 ^ word
            else:
                state = (state ^ word) * _MURMUR_FACTOR & _LOW_32
        state = (state ^ state >> 13) * _MURMUR_FACTOR & _LOW_32
        hashes[row] = state ^ state >> 15
