import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stream_som.service.kafka.clients.interface import Batch
from stream_som.service.kafka.inbox import Inbox

SIZES = st.lists(st.integers(0, 50), min_size=1, max_size=20)


@given(st.lists(st.tuples(st.integers(0, 2), SIZES), max_size=8), st.integers(1, 300))
def test_every_message_comes_out_once_in_order_and_within_the_limit(fetches, limit):
    inbox, sent, taken = Inbox(), {}, {}
    for number, sizes in fetches:
        own, values = sent.setdefault(("t", number), []), [b"x" * size for size in sizes]
        batch = Batch(np.arange(len(sizes)) + len(own), np.array(sizes), values, [], 0.0)
        own += zip(batch.offsets.tolist(), values, strict=True)
        inbox.add([(("t", number), iter([batch])), (("t", 9), iter([]))])
    while batches := inbox.take(sent, limit):
        assert sum(len(value) + 1 for b in batches.values() for value in b.values) <= limit + 51
        for partition, batch in batches.items():
            taken.setdefault(partition, []).extend(zip(batch.offsets, batch.values, strict=True))
    assert taken == sent
    assert not inbox.partitions
