import os
from types import SimpleNamespace

import pytest

from devtools.broker import Broker, running
from tests.service.harness import Deployment, Service

# Kafka's defaults would only make every takeover and restart slower.
PROMPT = {
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "broker.heartbeat.interval.ms": 250,
    "broker.session.timeout.ms": 3000,
    "transaction.max.timeout.ms": 600_000,  # so that a test can ask for more
}


@pytest.fixture(scope="session")
def new_broker(need, tmp_path_factory):
    need("java", "mvn")

    def make(settings=None, **options):
        quick_start = ["-XX:TieredStopAtLevel=1"]
        folder = tmp_path_factory.mktemp("kafka")
        return Broker(folder, 0, PROMPT | (settings or {}), java_options=quick_start, **options)

    return make


@pytest.fixture(scope="session")
def broker(new_broker):
    """Set TEST_BROKER_PORT to use one that `make kafka` keeps running."""
    if port := os.environ.get("TEST_BROKER_PORT"):
        yield SimpleNamespace(address=f"127.0.0.1:{port}")
        return
    with running(new_broker()) as started:
        yield started


@pytest.fixture
def launch(tmp_path):
    """Starts `serve` with some arguments, and ends it after the test."""
    started = []

    def start(*arguments, **variables):
        started.append(Service(tmp_path / f"service-{len(started)}.log", arguments, variables))
        return started[-1]

    yield start
    for service in started:
        service.kill()
    for service in started[-4:]:
        print(*service.log.splitlines()[-12:], "", sep="\n")


@pytest.fixture(params=["kafka-python", "confluent"])
def library(request):
    return request.param


@pytest.fixture
def new_deployment(broker, launch):
    made = []
    yield lambda: made.append(Deployment(broker.address, launch)) or made[-1]
    for deployment in made:
        deployment.remove()


@pytest.fixture
def deployment(new_deployment):
    return new_deployment()
