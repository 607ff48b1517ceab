"""Nothing is lost or repeated, whatever dies. `make chaos` runs the long set."""

import itertools
import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from devtools.broker import free_port, running
from stream_som.errors import RunError
from stream_som.service.kafka.cluster import Cluster
from tests.service.harness import Deployment
from tests.support import eventually, site_lines

LIBRARIES = ("kafka-python", "confluent")


@contextmanager
def under_load(deployment, lines=40_000, erasing=False):
    """Sends lines all the while. At the end, checks that each was counted exactly once."""
    deployment.brokers_may_die = True
    supply, done, erased = itertools.cycle(site_lines(lines)), threading.Event(), []

    def send():
        while not done.wait(0.2):
            deployment.send(list(itertools.islice(supply, 100)))

    def erase():
        while erasing and not done.wait(1):
            with suppress(RunError):  # while the broker is away
                if visitors := deployment.latest_visitors():
                    deployment.forget(*visitors, library="confluent")
                    erased.extend(visitors)

    with deployment.watching_views(), ThreadPoolExecutor() as pool:
        helpers = [pool.submit(send), pool.submit(erase)]
        try:
            yield erased
        finally:
            done.set()
        for helper in helpers:
            helper.result()
        deployment.settled()
    deployment.assert_exactly_once()


def owner_of(*services):
    return eventually(lambda: next((s for s in services if s.metric("map_owner")), None), 150)


def makes_progress(*services):
    def counted():
        return sum(service.metric("lines_total") for service in services)

    before = counted()
    eventually(lambda: counted() > before, 150)


class Faults:
    """Two instances, one with each client library, and what can befall them."""

    def __init__(self, deployment, broker):
        self._deployment, self._broker, self._chance = deployment, broker, random.Random(1)
        self.services = [deployment.serve(library=name).ready() for name in LIBRARIES]
        self.kills_during = Counter()

    def kill(self):
        self._kill(self._chance.choice([owner_of(*self.services), *self.services]))

    def kill_in_a_save(self):
        self._kill_at("saving")

    def kill_in_a_restore(self):
        self._replace(owner := owner_of(*self.services))
        owner.process.terminate()
        self._kill_at("restoring")

    def freeze(self):
        """For less than a session, or until the other has taken over and saved."""
        frozen = owner_of(*self.services)
        (other,) = (service for service in self.services if service is not frozen)
        saves = other.logged("saved")
        frozen.process.send_signal(signal.SIGSTOP)
        if self._chance.random() < 0.5:
            eventually(lambda: other.logged("saved") > saves)
        else:
            time.sleep(self._chance.uniform(0, 2))
        frozen.process.send_signal(signal.SIGCONT)

    def rebalance(self):
        leaving = self._chance.choice(self.services)
        new = self._replace(leaving)
        eventually(lambda: new.logged("assigned"))
        leaving.stop()

    def restart_the_broker(self):
        for service in self.services:  # one that cannot reach Kafka at its start gives up
            eventually(lambda service=service: service.logged("assigned"))
        self._broker.kill()
        self._broker.start()
        self._broker.wait()

    def _replace(self, service):
        place = self.services.index(service)
        self.services[place] = self._deployment.serve(library=LIBRARIES[place])
        return self.services[place]

    def _kill(self, service):
        service.kill()
        last = service.log.rpartition('"event": "')[2].partition('"')[0]
        self.kills_during[last] += 1
        self._replace(service)

    def _kill_at(self, event):
        before = {service: service.logged(event) for service in self.services}
        deadline = time.monotonic() + 90
        while not (found := [s for s in self.services if s.logged(event) > before[s]]):
            assert time.monotonic() < deadline
            time.sleep(0.005)
        time.sleep(self._chance.uniform(0, 0.02))
        self._kill(found[0])


def survive(names, broker, launch, lines):
    deployment = Deployment(broker.address, launch)
    deployment.model["profiles.max_visitors"] = 300
    deployment.settings |= {"serve.snapshot_seconds": 1, "kafka.session_seconds": 1.5}
    deployment.create_input(partitions=3)
    faults, done = Faults(deployment, broker), Counter()
    with under_load(deployment, lines, erasing=True) as erased:
        for name in names:
            makes_progress(*faults.services)
            getattr(faults, name)()
            done[name] += 1
        eventually(lambda: erased)
    print(f"\n{done.total()} faults {dict(done)}; last events of the killed")
    print(f"{dict(faults.kills_during)}; {deployment.sent:,} lines; {len(erased)} erasures")


KINDS = {
    "kill": 20,
    "kill_in_a_save": 20,
    "kill_in_a_restore": 15,
    "freeze": 20,
    "rebalance": 20,
    "restart_the_broker": 5,
}


def test_one_fault_of_each_kind(new_broker, launch):
    with running(new_broker()) as broker:
        survive(list(KINDS), broker, launch, 40_000)


@pytest.mark.long
@pytest.mark.timeout(4 * 3600)
def test_mixed_faults(new_broker, launch):
    """FAULTS sets how many there are, and FAULT_MINUTES a time after which no more begin."""
    count = int(os.environ.get("FAULTS", 300))
    deadline = time.monotonic() + 60 * float(os.environ.get("FAULT_MINUTES", "inf"))
    names = random.Random(count).choices(list(KINDS), list(KINDS.values()), k=count)
    with running(new_broker()) as broker:
        in_time = (name for name in names if time.monotonic() < deadline)
        survive(in_time, broker, launch, 1_000_000)


def test_a_frozen_instance_wakes_and_changes_nothing(deployment, library):
    deployment.settings["serve.snapshot_seconds"] = 0.5
    deployment.create_input(partitions=2)
    services = [deployment.serve(library=library) for _ in range(2)]
    for service in services:
        service.ready()
    with under_load(deployment):
        makes_progress(frozen := owner_of(*services))
        frozen.process.send_signal(signal.SIGSTOP)
        heir = owner_of(*(s for s in services if s is not frozen))
        eventually(lambda: heir.logged("saved") > 1)  # so the next views to fetch are gone
        frozen.process.send_signal(signal.SIGCONT)
        eventually(
            lambda: sum(s.metric("map_owner") for s in services) == 1 and frozen.metric("ready")
        )
        eventually(lambda: deployment.sent > 1000)  # enough for the warm-up
        makes_progress(*services)


@pytest.mark.long
def test_the_model_has_three_replicas_and_outlives_one_of_three_brokers(new_broker, launch):
    ports = [free_port() for _ in range(3)]
    as_shipped = {"default.replication.factor": 1}
    brokers = [new_broker(as_shipped, node=node, controller_ports=ports) for node in (1, 2, 3)]
    with running(*brokers):
        deployment = Deployment(",".join(broker.address for broker in brokers), launch)
        deployment.settings = {"kafka.session_seconds": 5}
        deployment.create_input(partitions=3, replicas=3)
        services = [deployment.serve(library=name) for name in LIBRARIES]
        for service in services:
            service.ready()
        with Cluster(deployment.kafka()) as cluster:
            shapes = cluster.shapes([f"{deployment.group}-{name}" for name in ("views", "state")])
        assert [shape.replicas for shape in shapes.values()] == [3, 3]
        with under_load(deployment):
            makes_progress(*services)
            with deployment.admin() as admin:
                (topic,) = admin.describe_topics([f"{deployment.group}-views"])
            brokers[topic["partitions"][0]["leader_id"] - 1].kill()
            counted = deployment.sent + 1500
            eventually(lambda: deployment.sent > counted)
            makes_progress(*services)
