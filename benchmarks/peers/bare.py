"""A transactional kafka-python loop that does no work. Arguments: broker, topics, out per in."""

import sys

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata

address, source, sink, share = sys.argv[1:]
common = {"bootstrap_servers": address, "metrics_enabled": False}
producer = KafkaProducer(
    **common, transactional_id=sink, compression_type="lz4", batch_size=1 << 18, linger_ms=50
)
producer.init_transactions()
consumer = KafkaConsumer(
    source,
    **common,
    group_id=sink,
    auto_offset_reset="earliest",
    enable_auto_commit=False,
    isolation_level="read_committed",
)
consumer.topics()
while True:
    polled = [consumer.poll(1000, 20_000)]
    while polled[-1] and sum(len(r) for batch in polled for r in batch.values()) < 20_000:
        polled.append(consumer.poll(10, 20_000))
    if not polled[0]:
        continue
    producer.begin_transaction()
    offsets = {}
    for partition, records in (item for batch in polled for item in batch.items()):
        for record in records[: round(len(records) * float(share))]:
            producer.send(sink, record.value[:190], record.value[:16])
        offsets[partition] = OffsetAndMetadata(records[-1].offset + 1, "", -1)
    producer.flush()
    producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
    producer.commit_transaction()
