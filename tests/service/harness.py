"""Runs real services, and reads back what they have committed."""

import json
import os
import secrets
import signal
import subprocess
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import confluent_kafka as ck
import msgspec
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource
from kafka.protocol.admin.client_quotas import AlterClientQuotasRequest
from prometheus_client.parser import text_string_to_metric_families

from devtools.broker import free_port
from stream_som import Segmenter
from stream_som.engine import checkpoint
from stream_som.output import catalogue
from stream_som.service.kafka import loop
from stream_som.service.kafka.cluster import Cluster
from stream_som.service.kafka.export import export
from stream_som.service.kafka.forget import forget
from stream_som.service.kafka.output_topics import rows
from stream_som.service.kafka.topics import Topics
from stream_som.service.kafka.views_messages import unpack_views
from stream_som.service.start import Start
from stream_som.service.status import Status
from stream_som.settings.kafka import Kafka
from tests.support import COMMAND, QUICK, SECRET, eventually, run, set_options


def get(port, path, **headers):
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", headers=headers)
    try:
        with urllib.request.urlopen(request, timeout=30) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


class Service:
    def __init__(self, log_file, arguments, variables):
        self.port, self._log_file = free_port(), log_file
        command = [*COMMAND, "serve", "--metrics-port", str(self.port), *map(str, arguments)]
        with log_file.open("wb") as log:
            self.process = subprocess.Popen(command, stderr=log, env=os.environ | variables)

    @property
    def log(self):
        return self._log_file.read_text()

    def get(self, path):
        assert self.process.poll() is None, self.log
        return get(self.port, path)

    def metric(self, name, **labels):
        lines = self.get("/metrics")[1].splitlines()
        own = "\n".join(text for text in lines if text.startswith(f"stream_som_{name}"))
        samples = (s for family in text_string_to_metric_families(own) for s in family.samples)
        return sum(
            s.value
            for s in samples
            if s.name == f"stream_som_{name}" and labels.items() <= s.labels.items()
        )

    def logged(self, event):
        return self.log.count(f'"event": "{event}"')

    @property
    def peak_megabytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1000

    def ready(self):
        eventually(lambda: self.get("/readyz")[0] == 200, 180)
        return self

    def counted(self, lines):
        eventually(lambda: self.metric("lines_total") >= lines)
        assert self.metric("lines_total") == lines

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    def failure(self, status):
        """The last line of a service that ends by itself."""
        assert self.process.wait(90) == status, self.log
        assert "Traceback" not in self.log
        return self.log.splitlines()[-1]


class Deployment:
    def __init__(self, address, launch):
        self.address, self._launch = address, launch
        self.group = f"g{secrets.token_hex(4)}"
        self.input, self.output = f"{self.group}-in", f"{self.group}-out"
        self.model, self.sent, self._partitions = dict(QUICK), 0, 0
        self.settings = {"kafka.session_seconds": 2}
        self.brokers_may_die = False
        self._views, self._services = {}, []

    def kafka(self, **changes):
        names = {"group": self.group, "input_topic": self.input, "output_topic": self.output}
        return Kafka(bootstrap_servers=self.address, session_seconds=2, **(names | changes))

    def successor(self):
        """Another group on the same input and output."""
        other = Deployment(self.address, self._launch)
        other.input, other.output, other._partitions = self.input, self.output, self._partitions
        other.model, other.sent = dict(self.model), self.sent
        return other

    def remove(self):
        for service in self._services:
            service.kill()
        with self.admin() as admin:
            if own := [name for name in admin.list_topics() if name.startswith(self.group)]:
                admin.delete_topics(own, raise_errors=False)

    @contextmanager
    def admin(self):
        with closing(KafkaAdminClient(bootstrap_servers=self.address.split(","))) as admin:
            yield admin

    def create_input(self, partitions=1, replicas=1):
        self._partitions = partitions
        with self.admin() as admin:
            log = {"num_partitions": partitions, "replication_factor": replicas}
            table = log | {"num_partitions": 3, "configs": {"cleanup.policy": "compact"}}
            admin.create_topics({self.input: log, self.output: table})
            admin.wait_for_topics([self.input, self.output])

    def send(self, values, partition=None, codec="none", lines=None):
        if not self._partitions:
            self.create_input()
        failures = []
        config = {
            "bootstrap.servers": self.address,
            "compression.type": codec,
            # Idempotence takes half a second to set up, and matters only if a broker dies.
            "enable.idempotence": self.brokers_may_die,
            "max.in.flight": 1,
            "queue.buffering.max.messages": 0,
            "reconnect.backoff.max.ms": 100,
            "log_level": 0,
        }
        producer = ck.Producer(config | {"on_delivery": lambda error, _: failures.append(error)})
        for n, value in enumerate(values):
            producer.produce(
                self.input, value, str(n), n % self._partitions if partition is None else partition
            )
        assert producer.flush(120) == 0
        assert not any(failures)
        self.sent += len(values) if lines is None else lines

    def restore_topics(self, records):
        """Fill the internal topics with stored records, as if the snapshot were just saved."""
        with Cluster(self.kafka()) as cluster:
            Topics.of(self.kafka()).prepare(cluster)
        producer = ck.Producer({"bootstrap.servers": self.address, "partitioner": "murmur2_random"})
        for suffix, pairs in records.items():
            for key, value in pairs:
                producer.produce(f"{self.group}-{suffix}", value, key)
        assert producer.flush(30) == 0

    def serve(self, *arguments, library="kafka-python", settings=None, **variables):
        chosen = self.model | self.settings | {"kafka.library": library} | (settings or {})
        topics = ["--input-topic", self.input, "--output-topic", self.output, "--group", self.group]
        words = ["--bootstrap-servers", self.address, *topics, *set_options(chosen), *arguments]
        self._services.append(self._launch(*words, **variables))
        return self._services[-1]

    def serve_all(self, lines, *arguments, **options):
        """A service that has counted some new lines."""
        self.send(lines)
        service = self.serve(*arguments, **options)
        service.counted(len(lines))
        return service

    def command(self, *words, **options):
        return run(*words, "--bootstrap-servers", self.address, "--group", self.group, **options)

    def export(self, path):
        self.command("export", "--out", path)
        return path

    def forget(self, *visitors, **changes):
        kafka = self.kafka(input_topic="", output_topic="", **changes)
        forget(kafka, [visitor.encode() for visitor in visitors])

    @contextmanager
    def in_process(self, warm=None, settings=None):
        """The service on a thread, where a test can reach it. Yields its status."""
        kafka = msgspec.structs.asdict(self.kafka(library="confluent"))
        given = {"kafka": kafka} | self.model | (settings or {})
        start = Start(given, SECRET.encode(), warm, False)
        status = Status(start.settings.serve.stall_seconds)
        with ThreadPoolExecutor() as pool:
            running = pool.submit(loop.serve, start, status)
            running.add_done_callback(lambda _: status.stopping.set())
            try:
                yield status
            finally:
                status.stopping.set()
                running.result()

    def limit_rate(self, bytes_a_second):
        """A quota on all that the service writes."""
        self.settings["kafka.client.client_id"] = self.group
        entry = AlterClientQuotasRequest.EntryData
        quota = entry(
            entity=[entry.EntityData(entity_type="client-id", entity_name=self.group)],
            ops=[entry.OpData(key="producer_byte_rate", value=bytes_a_second, remove=False)],
        )
        request = AlterClientQuotasRequest(entries=[quota], validate_only=False)
        with self.admin() as admin:

            async def send():
                return await admin._manager.send(request)

            assert admin._manager.run(send).entries[0].error_code == 0

    def configure(self, topic, configs):
        with self.admin() as admin:
            admin.alter_configs([ConfigResource("TOPIC", topic, configs)])

    def _consumer(self, topic):
        config = {
            "bootstrap.servers": self.address,
            "group.id": "tests",
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
        }
        prompt = {"fetch.wait.max.ms": 20, "reconnect.backoff.max.ms": 100, "log_level": 0}
        consumer = ck.Consumer(config | prompt | {"enable.partition.eof": True})
        partitions = consumer.list_topics(topic, 30).topics[topic].partitions
        consumer.assign([ck.TopicPartition(topic, p, ck.OFFSET_BEGINNING) for p in partitions])
        return consumer, set(partitions)

    def read(self, topic):
        consumer, unfinished = self._consumer(topic)
        messages = []
        with closing(consumer):
            while unfinished:
                for message in consumer.consume(10_000, 0.02):
                    if not message.error():
                        messages.append(message)
                    elif message.error().code() == ck.KafkaError._PARTITION_EOF:
                        unfinished.discard(message.partition())
        return messages

    def published(self):
        """Each visitor's messages, in order."""
        return by_visitor((message.key(), message.value()) for message in self.read(self.output))

    def table(self):
        """What is left of the output topic once it is compacted."""
        return {visitor: past[-1] for visitor, past in self.published().items() if past[-1]}

    def catalogue(self):
        return {int(m.key()): json.loads(m.value()) for m in self.read(f"{self.output}-segments")}

    def live_ids(self):
        return {id_ for id_, entry in self.catalogue().items() if entry["status"] == "live"}

    def state(self):
        return checkpoint.restore(export(self.kafka(library="confluent")))

    def settled(self):
        """Wait until the committed state has counted every line, and check that it is no more."""
        eventually(lambda: self.state().figures.lines.sum() >= self.sent, 180)
        assert self.state().figures.lines.sum() == self.sent

    @contextmanager
    def watching_views(self):
        """Keep the views topic's messages, which the service deletes behind its snapshots."""
        consumer, done = self._consumer(f"{self.group}-views")[0], threading.Event()

        def watch():
            while not done.is_set():
                self._views |= {
                    m.offset(): m.value() for m in consumer.consume(100, 0.02) if not m.error()
                }

        thread = threading.Thread(target=watch)
        thread.start()
        try:
            yield
            eventually(lambda: self._replay_views()[0].figures.lines.sum() >= self.sent, 20)
        finally:
            done.set()
            thread.join()
            consumer.close()

    def latest_visitors(self):
        """A few from the last views message that has been watched."""
        if not self._views:
            return []
        views = unpack_views(self._views[max(self._views.copy())], Segmenter().fingerprint).views
        return views.visitors.lines().decode().splitlines()[:3]

    def _replay_views(self):
        segmenter, pairs = Segmenter(self.model), []
        for _, value in sorted(self._views.copy().items()):
            outcome = segmenter.engine.process(unpack_views(value, segmenter.fingerprint).views)
            for out in rows("", outcome.published, segmenter.engine):
                pairs += zip(out.keys, out.values, strict=True)
        return segmenter.engine, by_visitor(pairs)

    def assert_exactly_once(self):
        engine, expected = self._replay_views()
        assert engine.figures.lines.sum() == self.sent
        assert catalogue.summary(self.state()) == catalogue.summary(engine)
        # The output's commit marker may trail that of the offsets by a moment.
        eventually(lambda: self.published() == expected != {}, 30)


def by_visitor(pairs):
    history = {}
    for key, value in pairs:
        history.setdefault(key.decode(), []).append(value and json.loads(value))
    return history


def segments_of(table):
    return {visitor: row["segment"] for visitor, row in table.items()}


def table_of(engine):
    sent = (out for batch in engine.figures.table() for out in rows("", [batch], engine))
    return {k.decode(): json.loads(v) for o in sent for k, v in zip(o.keys, o.values, strict=True)}


def as_published(assignments):
    return by_visitor((row["visitor"].encode(), json.dumps(row)) for row in assignments)
