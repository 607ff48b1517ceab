"""Prometheus on loopback, with the project's own alert rules."""

import contextlib
import json
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from devtools.web_servers import wait_for_port

RULES = Path(__file__).parent.parent / "deploy/prometheus/alerts.yml"


@contextlib.contextmanager
def scraping(
    folder: Path, port: int, target_ports: Sequence[int], lookup_ports: Sequence[int] = ()
) -> Iterator[None]:
    jobs = [
        {"job_name": job, "static_configs": [{"targets": [f"127.0.0.1:{at}" for at in ports]}]}
        for job, ports in (("stream-som", target_ports), ("stream-som-lookup", lookup_ports))
    ]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "5s"},
        "rule_files": [str(RULES)],
        "scrape_configs": jobs,
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    command = [
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=metrics",
        "--log.level=error",
    ]
    with subprocess.Popen(
        [*command, f"--web.listen-address=127.0.0.1:{port}"], cwd=folder
    ) as server:
        try:
            wait_for_port(port)
            yield
        finally:
            server.kill()
