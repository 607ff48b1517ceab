"""Asks a look-up port, and starts replicas."""

import http.client
import os
import subprocess
from contextlib import closing, contextmanager

from devtools.broker import free_port
from tests.service.harness import get
from tests.support import COMMAND, eventually


def segment_of(port, path="/segment", source="127.0.0.1", **headers):
    """The three headers of the answer, which must be 200."""
    connection = http.client.HTTPConnection("127.0.0.1", port, 30, (source, 0))
    with closing(connection):
        connection.request(
            "GET", path, headers={k.replace("_", "-"): v for k, v in headers.items()}
        )
        reply = connection.getresponse()
    assert reply.status == 200
    return tuple(reply.headers[f"X-{name}"] for name in ("Segment", "Segment-Name", "Interests"))


@contextmanager
def replica_of(address, topic, *arguments, ready=True, **variables):
    """Yields the process, with its `port`."""
    port = free_port()
    command = [*COMMAND, "lookup", "--bootstrap-servers", address, "--output-topic", topic]
    command += ["--port", str(port), *arguments]
    with subprocess.Popen(command, env=os.environ | variables) as process:
        try:
            process.port = port
            wanted = "/readyz" if ready else "/healthz"
            eventually(lambda: process.poll() is not None or get(port, wanted)[0] == 200, 180)
            assert process.poll() is None
            yield process
        finally:
            process.kill()
