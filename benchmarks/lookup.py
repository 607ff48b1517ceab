"""A look-up replica: its start, its memory, and its answers on one core under `wrk`."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import confluent_kafka as ck

from benchmarks.harness import SCRATCH, Row
from devtools.broker import Broker, running
from stream_som.settings.traffic import Identity
from stream_som.traffic.identity import Pseudonyms
from tests.service.harness import get
from tests.service.lookup.asking import replica_of
from tests.service.lookup.messages import as_messages, assignment, live
from tests.support import BROWSER

VISITORS = 5_000_000
SECONDS = 10
CONNECTIONS = 16
SEGMENTS = 12

_ASKED = 100_000  # visitors, spread over the table, so that no cache holds the answers
_CONFLUENT = ("--set", "kafka.library=confluent")
# Makes each request once, so that wrk spends its time on sending them.
_SCRIPT = """
local requests, at = {}, 0
function init(arguments)
  for line in io.lines(arguments[1]) do
    local address, id = line:match("(%S+) (%S+)")
    local headers = {["X-Forwarded-For"] = address, ["User-Agent"] = arguments[3],
                     ["X-Original-URI"] = "/news/" .. #requests % 1000}
    requests[#requests + 1] = arguments[2] == "/segment" and wrk.format("GET", "/segment", headers)
                              or wrk.format("GET", "/visitors/" .. id)
  end
end
function request() at = at % #requests + 1; return requests[at] end
function done(summary, latency)
  local errors = summary.errors
  print("result", summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e3,
        errors.status + errors.read + errors.write + errors.connect + errors.timeout)
end
"""


def run(visitors: int = VISITORS, seconds: int = SECONDS) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, running(Broker(Path(folder), 0)) as broker:
        _publish(broker.address, "few", 1000)
        with replica_of(broker.address, "few", *_CONFLUENT) as replica:  # which also compiles
            empty = _metric(replica.port, "process_resident_memory_bytes")
        asked = _publish(broker.address, "many", visitors)
        started = time.monotonic()
        with replica_of(broker.address, "many", *_CONFLUENT) as replica:
            took = time.monotonic() - started
            assert _metric(replica.port, "stream_som_lookup_visitors") == visitors
            yield f"start with {visitors:,} visitors, confluent", f"{took:.0f} s", "", None
            size = _metric(replica.port, "process_resident_memory_bytes") - empty
            yield "memory for each visitor", f"{size / visitors:.0f} bytes", "", None
            *others, core = sorted(os.sched_getaffinity(0))
            for thread in Path(f"/proc/{replica.pid}/task").iterdir():
                os.sched_setaffinity(int(thread.name), [core])
            for path in ("/visitors/ID", "/segment"):
                rate, slow = _load(replica.port, path, asked, seconds, (others or [core])[0])
                result = f"{rate:,.0f}/s, 99% within {slow:.1f} ms"
                yield f"{path}, one core, {CONNECTIONS} connections", result, "", None
            assert not _metric(replica.port, 'stream_som_lookups_total{outcome="first_view"}')


def _publish(address: str, topic: str, visitors: int) -> Path:
    """Returns a file with the address and id of some of the visitors."""
    config = {"compression.type": "lz4", "linger.ms": 50, "queue.buffering.max.messages": 0}
    producer = ck.Producer({"bootstrap.servers": address, **config})
    catalogue = [live(segment, f"/section-{segment}") for segment in range(SEGMENTS)]
    for key, value in zip(*as_messages(catalogue, "id"), strict=True):
        producer.produce(f"{topic}-segments", value, key)
    pseudonyms = Pseudonyms(Identity(), os.environ["STREAM_SOM_SECRET"].encode())
    forms = [_form(segment) for segment in range(SEGMENTS)]
    asked, step = [], max(visitors // _ASKED, 1)
    for number in range(visitors):
        client = f"240.{number >> 16}.{number >> 8 & 255}.{number & 255}"
        (visitor,) = pseudonyms.pseudonyms([client.encode()], [BROWSER.encode()])
        producer.produce(topic, forms[number % SEGMENTS].replace("ID", visitor), visitor)
        if number % step == 0:
            asked.append(f"{client} {visitor}\n")
            producer.poll(0)
    assert producer.flush(120) == 0
    (SCRATCH / "asked").write_text("".join(asked))
    return SCRATCH / "asked"


def _form(segment: int) -> str:
    interests = [{"segment": (segment + n) % SEGMENTS, "weight": 0.5 / 2**n} for n in range(3)]
    return json.dumps(assignment("ID", segment, interests=interests), separators=(",", ":"))


def _metric(port: int, name: str) -> float:
    return float(re.findall(rf"^{re.escape(name)} (.+)", get(port, "/metrics")[1], re.M)[0])


def _load(port: int, path: str, asked: Path, seconds: int, core: int) -> tuple[float, float]:
    """Answers a second, and the 99th percentile in milliseconds."""
    (script := SCRATCH / "lookup.lua").write_text(_SCRIPT)
    command = ["taskset", "-c", core, "wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s"]
    command += ["-s", script, f"http://127.0.0.1:{port}", "--", asked, path, BROWSER]
    output = subprocess.check_output(list(map(str, command)), text=True)
    rate, slow, errors = map(float, output.partition("result")[2].split())
    assert not errors, output
    return rate, slow


if __name__ == "__main__":  # a smaller run: python -m benchmarks.lookup VISITORS SECONDS
    SCRATCH.mkdir(parents=True, exist_ok=True)
    for row in run(*map(int, sys.argv[1:])):
        print(*row[:2], sep=": ")
