"""Nothing is lost or repeated, whatever dies. `make chaos` runs the long set."""

import random
import signal
import threading
import time
from contextlib import contextmanager

import pytest

from devtools.broker import free_port, running
from tests.service.harness import Deployment
from tests.support import eventually, site_lines


@contextmanager
def under_load(deployment):
    """Sends lines all the while. At the end, checks that each was counted exactly once."""
    lines, done, failures = site_lines(400_000), threading.Event(), []

    def send():
        try:
            while not done.wait(0.2):
                deployment.send(lines[deployment.sent % len(lines) :][:200])
        except Exception as error:
            failures.append(error)

    sender = threading.Thread(target=send)
    with deployment.watching_views():
        sender.start()
        try:
            yield
        finally:
            done.set()
            sender.join()
        assert not failures
        deployment.settled()
    deployment.assert_exactly_once()


def owner_of(*services):
    return eventually(
        lambda: next(
            (s for s in services if s.metric("map_owner") and s.metric("lines_total")), None
        )
    )


def makes_progress(service):
    before = service.metric("lines_total")
    eventually(lambda: service.metric("lines_total") > before + 1000, 150)


def kill_repeatedly(deployment, library, kills):
    """Returns how many kills fell in a restore, and how many in a snapshot."""
    chance, inside = random.Random(kills), {"restoring": 0, "saving": 0}
    deployment.model["profiles.max_visitors"] = 300
    deployment.settings |= {"serve.snapshot_seconds": 1.5, "kafka.session_seconds": 2}
    deployment.create_input(partitions=3)
    service = deployment.serve(library=library).ready()
    with under_load(deployment):
        for number in range(kills):
            moment = ["assigned", "restoring", "saving", "owner"][(number + 2) % 4]
            while f'"event": "{moment}"' not in service.log:
                assert service.process.poll() is None, service.log
                time.sleep(0.002)
            time.sleep(chance.uniform(0, 0.02 if moment in inside else 2))
            service.kill()
            for event in inside:
                inside[event] += f'"event": "{event}"' in service.log.splitlines()[-1]
            service = deployment.serve(library=library)
    return inside


def test_kills(deployment, library):
    assert sum(kill_repeatedly(deployment, library, 4).values()) >= 1


@pytest.mark.long
@pytest.mark.timeout(3600)
def test_a_hundred_kills(deployment, library):
    inside = kill_repeatedly(deployment, library, 100)
    print(f"\n{library}: 100 kills, {inside}, {deployment.sent:,} lines, each counted once")
    assert min(inside.values()) >= 10


def test_a_frozen_instance_wakes_and_changes_nothing(deployment, library):
    deployment.settings["serve.snapshot_seconds"] = 2
    deployment.create_input(partitions=2)
    services = [deployment.serve(library=library).ready() for _ in range(2)]
    with under_load(deployment):
        frozen = owner_of(*services)
        frozen.process.send_signal(signal.SIGSTOP)
        makes_progress(heir := owner_of(*(s for s in services if s is not frozen)))
        eventually(lambda: heir.log.count('"saved"') > 1)  # so the next views to fetch are gone
        frozen.process.send_signal(signal.SIGCONT)
        eventually(
            lambda: sum(s.metric("map_owner") for s in services) == 1 and frozen.metric("ready")
        )
        makes_progress(owner_of(*services))


def test_from_one_instance_to_three_and_back(deployment, library):
    deployment.create_input(partitions=4)
    services = [deployment.serve(library=library).ready()]
    with under_load(deployment):
        services += [
            deployment.serve(library=name).ready() for name in ("kafka-python", "confluent")
        ]
        eventually(lambda: all(service.metric("commits_total") > 3 for service in services))
        eventually(lambda: sum(service.metric("map_owner") for service in services) == 1)
        while len(services) > 1:
            services.remove(leaving := owner_of(*services))
            leaving.stop()
        makes_progress(services[0])


def test_the_broker_is_killed_and_restarted(new_broker, launch):
    with running(new_broker()) as broker:
        deployment = Deployment(broker.address, launch)
        deployment.create_input(partitions=2)
        services = [
            deployment.serve(library=name).ready() for name in ("kafka-python", "confluent")
        ]
        with under_load(deployment):
            makes_progress(owner_of(*services))
            broker.kill()
            eventually(lambda: all(service.get("/readyz")[0] == 503 for service in services))
            assert [service.get("/healthz")[0] for service in services] == [200, 200]
            broker.start()
            eventually(lambda: all(service.metric("recoveries_total") for service in services))
            makes_progress(owner_of(*(service.ready() for service in services)))


def test_one_of_three_brokers_is_killed(new_broker, launch):
    ports = [free_port() for _ in range(3)]
    brokers = [new_broker(node=node, controller_ports=ports) for node in (1, 2, 3)]
    with running(*brokers):
        deployment = Deployment(",".join(broker.address for broker in brokers), launch)
        deployment.settings = {}
        deployment.create_input(partitions=3)
        services = [
            deployment.serve(library=name).ready() for name in ("kafka-python", "confluent")
        ]
        with under_load(deployment):
            makes_progress(owner_of(*services))
            with deployment.admin() as admin:
                (topic,) = admin.describe_topics([f"{deployment.group}-views"])
            brokers[topic["partitions"][0]["leader_id"] - 1].kill()
            counted = sum(service.metric("lines_total") for service in services)
            eventually(lambda: sum(s.metric("lines_total") for s in services) > counted + 5000, 200)
