"""Every place where this package reaches inside kafka-python, which is pinned for that reason.

Each has a test that fails once the library no longer needs it.
"""

import itertools
import logging
from collections.abc import Callable, Iterator
from typing import Any

from kafka import errors
from kafka.consumer.fetcher import Fetcher
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.net.compat import KafkaNetClient
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport
from kafka.producer.producer_batch import ProducerBatch
from kafka.producer.transaction_manager import InitProducerIdHandler
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from kafka.record.memory_records import MemoryRecordsBuilder

from stream_som.service.kafka.clients.record_batches import Records


class FirstCause(logging.Handler):
    """A failed first connection raises only a time-out. Why it failed is in the client's log."""

    cause: Exception | None = None

    def emit(self, record: logging.LogRecord) -> None:
        for argument in record.args or ():
            if isinstance(argument, Exception) and record.name.startswith("kafka.net"):
                refusal = (
                    isinstance(argument, errors.BrokerResponseError) and not argument.retriable
                )
                self.cause = argument if refusal else self.cause or argument


CONNECTION_LOG = FirstCause()
logging.getLogger("kafka").addHandler(CONNECTION_LOG)
# The rest of that log repeats what is raised, and can hold the contents of messages.
logging.getLogger("kafka").propagate = False


class Network(KafkaNetClient):  # type: ignore[misc]
    """The client drops this option, and would make a deleted topic anew by asking after it."""

    def __init__(self, *args: Any, **config: Any) -> None:
        super().__init__(*args, **config)
        self.cluster.config["allow_auto_create_topics"] = False


def _answer_first(receive: Callable[[Any], tuple[bytes, Any]]) -> Callable[[Any], Any]:
    """The client drops an answer that arrives with the hang-up, as a refused login's often does."""

    def patched(transport: Any) -> tuple[bytes, Any]:
        data, error = receive(transport)
        return data, None if data else error  # the next read meets the hang-up again

    patched.__wrapped__ = receive  # type: ignore[attr-defined]
    return patched


def _keeping_type(handle: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    """The client turns a refused transaction timeout into an error with no type."""

    def patched(handler: Any, response: Any) -> None:
        if response.error_code == errors.InvalidTransactionTimeoutError.errno:
            handler.fatal_error(errors.InvalidTransactionTimeoutError())
        else:
            handle(handler, response)

    patched.__wrapped__ = handle  # type: ignore[attr-defined]
    return patched


for _transport in (KafkaTCPTransport, KafkaSSLTransport):
    _transport._sock_recv = _answer_first(_transport._sock_recv)
InitProducerIdHandler.handle_response = _keeping_type(InitProducerIdHandler.handle_response)


class RoundRobin(RoundRobinPartitionAssignor):  # type: ignore[misc]
    """The client's own crashes if members have different topics, as `forget` and `serve` do."""

    @classmethod
    def assign(cls, cluster: Any, members: Any) -> dict[str, Any]:
        wanted = {member.member_id: member.metadata.topics for member in members}
        given: dict[str, dict[str, list[int]]] = {name: {} for name in wanted}
        turns = itertools.cycle(sorted(wanted))
        for topic in sorted(set().union(*wanted.values())):
            for number in sorted(cluster.partitions_for_topic(topic) or ()):
                taker = next(name for name in turns if topic in wanted[name])
                given[taker].setdefault(topic, []).append(number)
        return {
            name: ConsumerProtocolAssignment(cls.version, list(own.items()), b"")
            for name, own in given.items()
        }


def keep_joining(consumer: Any) -> None:
    """If new metadata causes a join and a poll times out during it, the client forgets that it
    is joining, and waits for ever with no partitions."""
    consumer._coordinator.request_rejoin()


def stop_sender(producer: Any) -> None:
    """`close` gives up before it stops the sender's thread, if a send is pending."""
    producer._sender.force_close()


class WholeBatch:
    """A batch of records that passes through the consumer as the value of one record."""

    def __init__(self, batch: Any) -> None:
        self._batch, self._size = batch, batch.size_in_bytes

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __len__(self) -> int:
        return int(self._size)

    def __iter__(self) -> Iterator[Any]:
        yield DefaultRecord(self._size, self._batch.last_offset, 0, 0, None, self, [])

    def unpacked(self) -> Records:
        batch = self.__dict__.pop("_batch")  # it would keep its unpacked bytes
        batch._maybe_uncompress()
        time_ms = batch.max_timestamp if batch.timestamp_type else batch.first_timestamp
        data = bytes(memoryview(batch._buffer)[batch._pos :])
        return Records(data, batch.records_count, batch.base_offset, time_ms / 1000)


class _WholeBatches:
    def __init__(self, records: Any) -> None:
        self._records = records

    def next_batch(self) -> Any:
        batch = self._records.next_batch()
        whole = isinstance(batch, DefaultRecordBatch) and not batch.is_control_batch
        return WholeBatch(batch) if whole else batch


class _PartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    def _unpack_records(self, partition: Any, records: Any, *rest: Any) -> Any:
        return super()._unpack_records(partition, _WholeBatches(records), *rest)


def poll_whole_batches(consumer: Any) -> None:
    """The client unpacks all that it has fetched, slowly, into an object for each record.

    After this, it still checks each batch, skips aborted ones and keeps its position.
    """
    consumer._fetcher.PartitionRecords = _PartitionRecords


def send_whole_batch(
    producer: Any, partition: Any, first: tuple[bytes | None, bytes | None], rest: bytes, total: int
) -> Any:
    """Queue a key and value, and the packed records after them. Returns one future for all.

    `send` takes one record at a time, and makes a future for each.
    """
    queues = producer._accumulator
    records = MemoryRecordsBuilder(2, queues.config["compression_attrs"], 0)
    batch = ProducerBatch(partition, records)
    batch.try_append(None, *first, [])
    records._builder._buffer += rest
    records._builder._num_records = records._next_offset = total
    records._builder._last_offset = total - 1
    if producer._transaction_manager.is_transactional():
        producer._transaction_manager.maybe_add_partition_to_transaction(partition)
    with queues._tp_lock(partition):
        queues._incomplete.add(batch)
        queues._batches[partition].append(batch)
    producer._sender.wakeup()
    return batch.produce_future
