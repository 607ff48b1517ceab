"""Each test shows kafka-python's own behaviour, and fails once a patch is no longer needed."""

import socket
import time
from contextlib import closing, suppress
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport
from kafka.producer.transaction_manager import InitProducerIdHandler

from devtools.broker import free_port
from stream_som.service.kafka.clients import python_patches as patches
from tests.support import eventually


@pytest.mark.parametrize("transport", [KafkaTCPTransport, KafkaSSLTransport])
def test_an_answer_that_comes_with_a_hang_up_is_still_reported_as_an_error(transport):
    def receive(method):
        near, far = socket.socketpair()
        with near:
            with far:
                far.send(b"answer")
            return method(SimpleNamespace(_sock=near))

    assert receive(transport._sock_recv.__wrapped__)[1] is not None
    assert receive(transport._sock_recv) == (b"answer", None)


def test_a_refused_transaction_timeout_still_loses_its_type():
    def raised(method):
        handler = Mock()
        method(handler, SimpleNamespace(error_code=errors.InvalidTransactionTimeoutError.errno))
        return type(handler.fatal_error.call_args.args[0])

    assert raised(InitProducerIdHandler.handle_response.__wrapped__) is errors.KafkaError
    assert raised(InitProducerIdHandler.handle_response) is errors.InvalidTransactionTimeoutError


def test_a_failed_first_connection_still_hides_its_cause():
    patches.CONNECTION_LOG.cause = None
    with pytest.raises(errors.KafkaTimeoutError) as failure:
        KafkaConsumer(bootstrap_servers=f"127.0.0.1:{free_port()}", bootstrap_timeout_ms=200)
    assert "refused" not in str(failure.value).lower()
    assert "refused" in str(patches.CONNECTION_LOG.cause).lower()


def test_the_option_against_making_topics_is_still_dropped(broker):
    def allows(**config):
        config |= {"bootstrap_servers": broker.address, "allow_auto_create_topics": False}
        with closing(KafkaConsumer(**config)) as consumer:
            return consumer._client.cluster.config["allow_auto_create_topics"]

    assert allows()
    assert not allows(kafka_client=patches.Network)


def test_closing_with_a_send_pending_still_leaves_the_sender_running(deployment):
    deployment.create_input()
    producer = KafkaProducer(bootstrap_servers=deployment.address)
    producer._accumulator.muted.add(TopicPartition(deployment.input, 0))  # as if the broker hung
    producer.send(deployment.input, b"pending")
    with suppress(errors.KafkaTimeoutError):
        producer.close(timeout=0)
    assert producer._sender._running
    patches.stop_sender(producer)
    eventually(lambda: not producer._sender.is_alive())


def test_a_join_that_new_metadata_began_is_still_forgotten(deployment):
    class Slow(ConsumerRebalanceListener):
        def on_partitions_revoked(self, revoked):
            time.sleep(0.1 * bool(revoked))  # so that the poll times out during the join

        def on_partitions_assigned(self, assigned):
            pass

    deployment.create_input()
    config = {"bootstrap_servers": deployment.address, "group_id": deployment.group}
    with closing(KafkaConsumer(**config, enable_auto_commit=False)) as consumer:
        consumer.topics()
        consumer.subscribe([deployment.input], listener=Slow())
        eventually(lambda: consumer.poll(500) or consumer.assignment())
        with deployment.admin() as admin:
            admin.create_partitions({deployment.input: 2})
        joining = consumer._coordinator
        eventually(lambda: consumer.topics() and joining.need_rejoin())
        consumer.poll(50)
        eventually(lambda: joining.rejoining and not joining.need_rejoin(), 10)
        patches.keep_joining(consumer)
        eventually(lambda: consumer.poll(500) or len(consumer.assignment()) == 2)


def test_a_poll_still_unpacks_every_record(deployment):
    def polled(patch):
        with closing(KafkaConsumer(bootstrap_servers=deployment.address)) as consumer:
            patch(consumer)
            consumer.assign([own := TopicPartition(deployment.input, 0)])
            consumer.seek(own, 0)
            return eventually(lambda: consumer.poll(500, 10_000))[own]

    deployment.send([b"x" * 1000] * 500, codec="zstd")
    assert sum(len(record.value) for record in polled(lambda _: None)) == 500_000
    assert sum(len(record.value) for record in polled(patches.poll_whole_batches)) < 50_000


def test_the_producer_still_has_no_way_to_send_many_records_at_once():
    sending = {name for name in dir(KafkaProducer) if name.startswith(("send", "produce"))}
    assert sending == {"send", "send_offsets_to_transaction"}


def test_round_robin_still_crashes_on_members_with_different_topics():
    def assigned(assignor, first_topics):
        members = [
            Mock(member_id=name, group_instance_id=None, metadata=Mock(topics=topics))
            for name, topics in (("a", first_topics), ("b", ["in", "views"]))
        ]
        cluster = Mock(partitions_for_topic={"in": {0, 1, 2}, "views": {0}}.get)
        return {name: own.partitions() for name, own in assignor.assign(cluster, members).items()}

    with pytest.raises(KeyError):
        assigned(RoundRobinPartitionAssignor, ["views"])
    assert assigned(patches.RoundRobin, ["views"]) == {
        "a": [("views", 0)],
        "b": [("in", 0), ("in", 1), ("in", 2)],
    }
    same = ["in", "views"]
    assert assigned(patches.RoundRobin, same) == assigned(RoundRobinPartitionAssignor, same)
