import pytest

from devtools.broker import Broker, running
from tests.service.harness import Deployment, Service


@pytest.fixture(scope="session")
def new_broker(need, tmp_path_factory):
    need("java", "mvn")
    return lambda *args, **options: Broker(tmp_path_factory.mktemp("kafka"), *args, **options)


@pytest.fixture(scope="session")
def broker(new_broker):
    # The default of ten seconds would only make every takeover slower.
    settings = {"transaction.abort.timed.out.transaction.cleanup.interval.ms": 500}
    with running(new_broker(0, settings)) as started:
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
def deployment(broker, launch):
    return Deployment(broker.address, launch)
