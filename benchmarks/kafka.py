"""The service on a real broker, which shares this machine's cores with it."""

import itertools
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import confluent_kafka as ck
import numpy as np
from kafka import TopicPartition

from benchmarks.harness import COMMAND, SCRATCH, Row, best, generated, rates, timed
from benchmarks.scale import distinct
from devtools.broker import Broker, running
from tests.service.harness import Deployment, Service
from tests.support import eventually

LINES = 3_000_000
VISITORS = 5_000_000
STEADY_RATE = 50_000  # lines a second, which the sender can keep up beside the service
LIBRARIES = ("kafka-python", "confluent")


class Bench:
    def __init__(self, address: str, folder: Path, stack: ExitStack) -> None:
        self.address, self._folder, self._stack = address, folder, stack

    def deployment(self, lines: list[bytes] | None = None, source: str = "") -> Deployment:
        """With default settings, and with some input waiting or that of another."""
        made = Deployment(self.address, self._launch)
        made.model, made.settings = {}, {}
        made.create_input()
        made.input = source or made.input
        self.send(made.input, lines or [])
        return made

    def _launch(self, *arguments: object) -> Service:
        service = Service(self._folder / f"{time.monotonic()}.log", arguments, {})
        self._stack.callback(service.kill)
        return service

    def send(self, topic: str, lines: list[bytes]) -> None:
        config = {"compression.type": "lz4", "linger.ms": 50, "queue.buffering.max.messages": 0}
        producer = ck.Producer({"bootstrap.servers": self.address, **config})
        for line in lines:
            producer.produce(topic, line, line.partition(b" ")[0])
        producer.flush()

    def quix_rate(self, source: str, lines: int) -> float:
        sink, folder = self.deployment(), self._folder / f"quix-{time.monotonic()}"
        arguments = [self.address, source, sink.output, folder]
        command = [sys.executable, "-m", "benchmarks.peers.quix", *arguments]
        with subprocess.Popen(command) as peer, sink.admin() as admin:

            def committed() -> int:
                offsets = admin.list_group_offsets(sink.output)[sink.output]
                return getattr(offsets.get(TopicPartition(source, 0)), "offset", 0)

            try:
                rate = steady_rate(committed, lines)
            finally:
                peer.kill()
        assert len(sink.read(sink.output)) > lines / 20
        return rate


def steady_rate(progress: Callable[[], float], total: int) -> float:
    """From a tenth of the way to the end, which leaves out starting and joining."""
    first = eventually(lambda: (done := progress()) > total / 10 and done, 600)
    started = time.monotonic()
    last = eventually(lambda: (done := progress()) >= total and done, 600)
    return (last - first) / (time.monotonic() - started)


def serve_rate(bench: Bench, source: str, library: str, on: str) -> tuple[float, float]:
    """Lines a second, and assignments for each line."""
    deployment = bench.deployment(source=source)
    service = deployment.serve(library=library, settings={"publish.on": on})
    counter = "\nstream_som_lines_total "

    def counted() -> float:
        time.sleep(0.1)
        return float(service.get("/metrics")[1].partition(counter)[2].partition("\n")[0] or 0)

    rate, share = steady_rate(counted, LINES), service.metric("assignments_total") / LINES
    service.counted(LINES)
    deployment.remove()
    return rate, share


def delays(bench: Bench, library: str, lines: list[bytes], rate: float) -> Iterator[Row]:
    """Sends at a steady rate, with a new visitor each 50 ms whose assignment is watched for."""
    deployment = bench.deployment(lines[:20_000])
    service = deployment.serve(library=library)
    service.counted(20_000)
    config = {"bootstrap.servers": bench.address}
    producer, sent, waits = (
        ck.Producer(config | {"compression.type": "lz4", "linger.ms": 20}),
        {},
        [],
    )
    consumer = ck.Consumer(config | {"group.id": "probe", "fetch.wait.max.ms": 10})
    consumer.assign(
        [ck.TopicPartition(deployment.output, p, ck.OFFSET_BEGINNING) for p in range(3)]
    )
    step, ticks = int(rate / 20), min(200, (len(lines) - 20_000) // int(rate / 20))

    def watch() -> None:
        while len(waits) < ticks:
            keys = set(map(ck.Message.key, consumer.consume(20_000, 0.02)))
            waits.extend(time.monotonic() - sent[key] for key in keys.intersection(list(sent)))

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    started, scrapes = time.monotonic(), []
    for tick in range(ticks):
        time.sleep(max(started + tick / 20 - time.monotonic(), 0))
        batch, probe = lines[20_000 + tick * step :][:step], b"probe%d" % tick
        stamp = max(batch[:3], key=len).partition(b"[")[2][:26]
        sent[probe] = started + tick / 20
        producer.produce(
            deployment.input, b'- - %b [%b] "GET /cars/1 HTTP/1.1" 200 1' % (probe, stamp)
        )
        for line in batch:
            producer.produce(deployment.input, line)
        producer.poll(0)
        if tick % 40 == 0:
            threading.Thread(
                target=lambda: scrapes.append(best(lambda: service.get("/metrics"), 1))
            ).start()
    producer.flush()
    watcher.join(60)
    assert len(waits) == ticks
    consumer.close()
    middle, worst = np.percentile(waits, [50, 99])
    work = f"{library} at {rate:,.0f} lines/s"
    yield f"{work}: median and 99th percentile delay", f"{middle:.2f} s, {worst:.2f} s", "", None
    yield f"{work}: median scrape", f"{np.median(scrapes) * 1000:.0f} ms", "", None
    before = cpu_seconds(service)
    time.sleep(5)
    yield f"{library}: CPU when idle", f"{(cpu_seconds(service) - before) * 20:.1f}%", "", None
    service.kill()


def cpu_seconds(service: Service) -> float:
    return float(service.get("/metrics")[1].partition("\nprocess_cpu_seconds_total ")[2].split()[0])


def ceilings(bench: Bench, library: str, source: list[bytes]) -> Iterator[Row]:
    """Two instances, of which one has only the input and one only the views."""
    deployment = bench.deployment()
    pair = [deployment.serve(library=library).ready() for _ in range(2)]
    eventually(lambda: all(s.log.rpartition('"partitions"')[2].count("/0") == 1 for s in pair))
    eventually(lambda: sum(s.metric("map_owner") for s in pair) == 1)
    front, back = sorted(pair, key=lambda service: service.metric("map_owner"))
    before = cpu_seconds(front), cpu_seconds(back)
    bench.send(deployment.input, source)
    eventually(lambda: time.sleep(1) or back.metric("lines_total") == len(source), 600)
    messages = len(source) / (cpu_seconds(front) - before[0])
    views = back.metric("page_views_total") / (cpu_seconds(back) - before[1])
    yield f"{library}: one front, messages a CPU second", f"{messages:,.0f}", "", None
    yield f"{library}: the back, page views a CPU second", f"{views:,.0f}", "", None
    for service in pair:
        service.kill()


def takeovers(bench: Bench) -> Iterator[Row]:
    out = SCRATCH / "takeover"
    timed(*COMMAND, "replay", distinct("visitors", VISITORS), "--no-report", "--out", out)
    deployment = bench.deployment()
    started = time.monotonic()
    owner = deployment.serve("--from", out / "snapshot.som", library="confluent")
    visitors = eventually(lambda: owner.metric("visitors"), 600)
    work = f"{visitors:,.0f} visitors"
    yield f"{work}: a warm start, with the table published", since(started), "", None
    yield f"{work}: snapshot", f"{owner.metric('snapshot_bytes') / 1e6:.0f} MB", "", None
    for how, end in (("a clean stop", Service.stop), ("a kill", Service.kill)):
        services = [owner, deployment.serve().ready()]
        time.sleep(3)
        (owner,) = eventually(lambda both=services: [s for s in both if s.metric("visitors")])
        (heir,) = (service for service in services if service is not owner)
        deployment.send([b"junk"])  # so that there is something to save or replay
        eventually(lambda held=owner: held.metric("unsaved_lines"))
        started = time.monotonic()
        end(owner)
        eventually(lambda next_=heir: next_.metric("visitors") == visitors)
        yield f"{work}: takeover after {how}", since(started), "", None
        assert not owner.logged("recovering") + heir.logged("recovering")
        owner = heir
    started = time.monotonic()
    deployment.forget("someone")
    yield f"{work}: `forget`", since(started), "", None
    yield f"{work}: the owner's peak memory", f"{owner.peak_megabytes:,.0f} MB", "", None


def since(started: float) -> str:
    return f"{time.monotonic() - started:.1f} s"


def run() -> Iterator[Row]:
    lines = generated("mixed.log", LINES).read_bytes().splitlines()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        bench = Bench(stack.enter_context(running(Broker(folder))).address, folder, stack)
        source = bench.deployment(lines).input
        serve_rate(bench, source, "kafka-python", "cell")  # warms the broker and the kernels up
        quix = bench.quix_rate(source, LINES // 4)
        for on, name in itertools.product(("cell", "segment"), LIBRARIES):
            rate, share = max(serve_rate(bench, source, name, on) for _ in range(2))
            work = f"`serve` with {name}, publishing on {on} ({share:.1%} of lines)"
            yield rates(work, rate, "Quix Streams", quix)
        for name in LIBRARIES:
            yield from delays(bench, name, lines, STEADY_RATE)
            yield from ceilings(bench, name, lines[: LINES // 2])
            where = ["--bootstrap-servers", bench.address, "--topic", name]
            log, library = generated("mixed.log", LINES // 3), f"kafka.library={name}"
            seconds = timed(*COMMAND, "feed", log, *where, "--set", library).seconds
            yield f"{name}: `feed`, lines", f"{LINES // 3 / seconds:,.0f}/s", "", None
        yield from takeovers(bench)
