"""Set-up for the tests and for the examples in docstrings."""

import os
import shutil
from collections.abc import Callable

import pytest
from hypothesis import HealthCheck, settings

from tests.support import SECRET

os.environ["STREAM_SOM_SECRET"] = SECRET
os.environ["MPLBACKEND"] = "agg"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def need() -> Callable[..., str]:
    """Finds programs. Without them a test is skipped, except in CI, where it fails."""

    def find(*programs: str) -> str:
        path = f"{os.environ['PATH']}:/usr/sbin"
        found = [shutil.which(program, path=path) for program in programs]
        if not all(found):
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop(f"these tests need {' and '.join(programs)}")
        return str(found[0])

    return find


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reasons = [report.longrepr[2] for report in terminalreporter.stats.get("skipped", [])]
    for reason in sorted(set(reasons)):
        terminalreporter.line(f"{reason} ({reasons.count(reason)} skipped)")
