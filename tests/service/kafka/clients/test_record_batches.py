import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka.partitioner.default import murmur2
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder

from stream_som.service.kafka.clients.failures import Interrupted
from stream_som.service.kafka.clients.python_patches import WholeBatch
from stream_som.service.kafka.clients.record_batches import Fields, batches, packed, partitions_of

FIELD = st.none() | st.binary(max_size=200)
HEADERS = st.lists(st.tuples(st.text(max_size=3), FIELD), max_size=2)
RECORDS = st.lists(st.tuples(st.integers(1, 300), FIELD, FIELD, HEADERS), min_size=1, max_size=9)


def built(records, codec, base=0):
    builder, offset = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 1 << 20), -1
    for gap, key, value, headers in records:  # compaction leaves gaps
        builder.append(offset := offset + gap, 1_700_000_000_000 - gap, key, value, headers)
    return base.to_bytes(8) + builder.build()[8:]


@given(st.lists(st.tuples(RECORDS, st.integers(0, 4)), min_size=1, max_size=3), st.integers(0, 400))
def test_records_are_read_as_kafka_python_reads_them(drawn, start):
    raw = [built(records, codec, 10_000 * n) for n, (records, codec) in enumerate(drawn)]
    theirs = [(r.offset, r.key or b"", r.value or b"") for b in raw for r in DefaultRecordBatch(b)]
    found = batches((WholeBatch(DefaultRecordBatch(b)) for b in raw), start, with_keys=True)
    ours = [row for b in found for row in zip(b.offsets.tolist(), b.keys, b.values, strict=True)]
    assert ours == [row for row in theirs if row[0] >= start]


@pytest.mark.parametrize("cut", [1, 5, 12])
def test_a_batch_that_is_cut_short_is_refused(cut):
    raw = built([(1, b"key", b"value", [])] * 2, 0)[:-cut]
    with pytest.raises(Interrupted, match="damaged"):
        list(batches([WholeBatch(DefaultRecordBatch(raw))], 0, with_keys=True))


@given(st.lists(st.tuples(FIELD, FIELD), min_size=1, max_size=80), st.integers(1, 9000))
def test_records_are_packed_as_kafka_python_packs_them(pairs, max_bytes):
    keys, values = map(Fields.of, zip(*pairs, strict=True))
    seen = []
    for rows, rest in packed(keys, values, np.arange(len(pairs)), max_bytes):
        builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 1 << 20)
        sizes = [builder.append(n, 0, *pairs[row], []).size for n, row in enumerate(rows)]
        assert builder.build()[builder.header_size_in_bytes() + sizes[0] :] == rest
        assert len(rows) == 1 or sum(sizes) <= max_bytes
        seen += rows.tolist()
    assert seen == list(range(len(pairs)))


@given(st.lists(st.binary(max_size=40), min_size=1), st.integers(1, 1 << 31))
def test_keys_are_placed_as_kafka_python_places_them(keys, count):
    expected = [(murmur2(key) & 0x7FFFFFFF) % count for key in keys]
    assert partitions_of(Fields.of(keys), count).tolist() == expected
