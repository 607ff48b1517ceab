"""Apache Kafka on loopback, from its Maven artifacts. `python -m devtools.broker` runs one."""

import argparse
import contextlib
import hashlib
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from filelock import FileLock
from kafka import KafkaAdminClient
from kafka.errors import KafkaError

_POM = Path(__file__).with_name("pom.xml")
_CACHE = Path(__file__).parent.parent / ".cache"
_PROTOCOLS = "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL"
_CLUSTER_ID = "c3RyZWFtLXNvbS1sb2NhbA"


def available() -> bool:
    return bool(shutil.which("java") and shutil.which("mvn"))


def free_port() -> int:
    """A port left in TIME_WAIT, so that a server can take it and the system gives it to no one."""
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()),
    ):
        server.accept()[0].close()
        return server.getsockname()[1]


def jars() -> Path:
    folder = _CACHE / f"kafka-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:8]}"
    _CACHE.mkdir(exist_ok=True)
    with FileLock(_CACHE / "kafka.lock"):
        if not folder.exists():
            draft = folder.with_suffix(".draft")
            goal = ["dependency:copy-dependencies", "-DincludeScope=runtime"]
            command = ["mvn", "-q", "-B", "-f", _POM, *goal, f"-DoutputDirectory={draft}"]
            subprocess.run(command, check=True)
            draft.rename(folder)
    return folder


class Broker:
    """One node, which is both broker and controller. It loads plug-ins from its folder."""

    def __init__(
        self,
        folder: Path,
        port: int = 0,
        settings: Mapping[str, object] | None = None,
        *,
        node: int = 1,
        controller_ports: Sequence[int] = (),
        format_options: Sequence[str] = (),
        java_options: Sequence[str] = (),
    ) -> None:
        self.folder, self.port = folder, port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        controllers = list(controller_ports) or [free_port()]
        copies, settings = len(controllers), dict(settings or {})
        listeners = f"PLAINTEXT://{self.address}{settings.pop('more.listeners', '')}"
        properties = {
            "process.roles": "broker,controller",
            "node.id": node,
            "listeners": f"{listeners},CONTROLLER://127.0.0.1:{controllers[node - 1]}",
            "advertised.listeners": listeners,
            "controller.listener.names": "CONTROLLER",
            "listener.security.protocol.map": _PROTOCOLS,
            "controller.quorum.voters": ",".join(
                f"{n}@127.0.0.1:{p}" for n, p in enumerate(controllers, 1)
            ),
            "log.dirs": folder / "data",
            "default.replication.factor": copies,
            "min.insync.replicas": copies // 2 + 1,
            "offsets.topic.replication.factor": copies,
            "offsets.topic.num.partitions": copies,
            "transaction.state.log.replication.factor": copies,
            "transaction.state.log.min.isr": copies // 2 + 1,
            "transaction.state.log.num.partitions": copies,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            **settings,
        }
        folder.mkdir(parents=True, exist_ok=True)
        self._file, self._log = folder / "server.properties", folder / "server.log"
        self._file.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        self._java = [
            "java",
            "-Xmx1g",
            "-XX:+UseSerialGC",
            *java_options,
            "-cp",
            f"{jars()}/*:{folder}",
        ]
        self._format = ["format", "-g", "-t", _CLUSTER_ID, "-c", self._file, *format_options]
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        with self._log.open("ab") as log:
            if not self._process:  # a restart finds the folder formatted
                command = [*self._java, "kafka.tools.StorageTool", *self._format]
                subprocess.run(command, stdout=log, stderr=log, check=True)
            command = [*self._java, "kafka.Kafka", self._file]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)

    def wait(self) -> None:
        deadline = time.monotonic() + 120
        while self._process and self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(KafkaError, OSError):
                socket.create_connection(("127.0.0.1", self.port)).close()
                with contextlib.closing(KafkaAdminClient(bootstrap_servers=self.address)) as admin:
                    if admin.describe_cluster()["brokers"]:
                        return
            time.sleep(0.2)
        raise RuntimeError(f"Kafka did not start:\n{self._log.read_text()[-3000:]}")

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()


@contextlib.contextmanager
def running(*brokers: Broker) -> Iterator[Broker]:
    try:
        for broker in brokers:
            broker.start()
        for broker in brokers:
            broker.wait()
        yield brokers[0]
    finally:
        for broker in brokers:
            broker.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    if not available():
        raise SystemExit("Kafka needs Java 17 or later and Maven on the PATH")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory() as folder,
        running(Broker(Path(folder), port)) as broker,
    ):
        print(
            f"Kafka is ready on {broker.address}. Ctrl-C stops it and drops its data.", flush=True
        )
        signal.pause()


if __name__ == "__main__":
    main()
