"""Kafka, the feeder, the service, a look-up replica and Prometheus, on loopback with no Docker."""

import argparse
import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from devtools import broker, prometheus

_LOGS = Path(__file__).parent.parent / "replay_logs"
_PORTS = {"kafka": 9092, "metrics": 9108, "lookup": 9109, "prometheus": 9090}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in _PORTS.items():
        parser.add_argument(f"--{name}-port", type=int, default=default)
    ports = parser.parse_args()
    if not (broker.available() and shutil.which("prometheus")):
        raise SystemExit("the stack needs Java 17 or later, Maven and prometheus on the PATH")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ.setdefault("STREAM_SOM_SECRET", secrets.token_hex(32))
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kafka = stack.enter_context(broker.running(broker.Broker(folder, ports.kafka_port)))
        stack.enter_context(
            prometheus.scraping(
                folder, ports.prometheus_port, [ports.metrics_port], [ports.lookup_port]
            )
        )
        topics = ["--input-topic", "access-log", "--output-topic", "assignments"]
        for arguments in (
            ["feed", str(_LOGS), "--topic", "access-log", "--speed", "100"],
            ["lookup", "--output-topic", "assignments", f"--port={ports.lookup_port}"],
            [
                "serve",
                *topics,
                f"--metrics-port={ports.metrics_port}",
                "--set=goals.purchase=/checkout/thanks",
            ],
        ):
            command = [
                sys.executable,
                "-m",
                "stream_som",
                *arguments,
                "--bootstrap-servers",
                kafka.address,
            ]
            process = stack.enter_context(subprocess.Popen(command))
            stack.callback(process.kill)
        print(
            f"Live map:   http://127.0.0.1:{ports.metrics_port}/\n"
            f"Look-ups:   http://127.0.0.1:{ports.lookup_port}/segments\n"
            f"Prometheus: http://127.0.0.1:{ports.prometheus_port}/\n"
            f"Kafka:      {kafka.address}, topic assignments\n"
            "Ctrl-C stops everything and drops its data.",
            flush=True,
        )
        sys.exit(process.wait())


if __name__ == "__main__":
    main()
