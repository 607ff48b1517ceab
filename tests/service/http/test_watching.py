"""Metrics, dashboards and alerts, against real Prometheus."""

import json
import random
import re
import shutil
import subprocess
from functools import partial
from urllib.parse import urlencode

import yaml

from devtools import prometheus
from devtools.broker import free_port
from tests.service.harness import get
from tests.service.lookup.asking import replica_of
from tests.support import ROOT, eventually, site_lines

BOARDS = [json.loads(file.read_text()) for file in (ROOT / "deploy/grafana/dashboards").iterdir()]
PANELS = [panel for board in BOARDS for panel in board["panels"]]


def ask(port, expression):
    for variable, value in {
        "$job": "stream-som",
        "$replicas": "stream-som-lookup",
        "$__rate_interval": "1m",
        "$__range": "1h",
    }.items():
        expression = expression.replace(variable, value)
    status, body = get(port, "/api/v1/query?" + urlencode({"query": expression}))
    assert status in (200, 503), f"{expression}: {body}"
    return (
        [r for r in json.loads(body)["data"]["result"] if r["value"][1] != "NaN"]
        if status == 200
        else []
    )


def test_every_query_runs_with_two_instances_and_across_a_failover(deployment, need, tmp_path):
    need("prometheus", "promtool", "node", "npm")
    deployment.model |= {"goals.sale": "/checkout", "map.rows": 12, "map.cols": 11}
    deployment.create_input(partitions=2)
    services, port, lines = (
        [deployment.serve().ready() for _ in range(2)],
        free_port(),
        site_lines(12_000),
    )
    # On Kafka there is no file, so that panel is tried on another source.
    queries = [
        t["expr"].replace('source="file"', 'source="input"') for p in PANELS for t in p["targets"]
    ]
    alerts = [
        rule["expr"] for rule in yaml.safe_load(prometheus.RULES.read_text())["groups"][0]["rules"]
    ]
    with (
        replica_of(deployment.address, deployment.output) as replica,
        prometheus.scraping(tmp_path, port, [s.port for s in services], [replica.port]),
    ):
        eventually(lambda: len(ask(port, "stream_som_ready")) == 2)
        for half in (lines[:6000], lines[6000:]):
            deployment.send(half)
            eventually(lambda: sum(service.metric("lines_total") for service in services) >= 6000)
            (owner,) = eventually(
                lambda: [service for service in services if service.metric("map_owner")]
            )
            for _, text in (owner.get("/metrics"), get(replica.port, "/metrics")):
                subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
            get(replica.port, "/segment")
            deployment.settled()
            assert_panels_have_data(port, queries, deployment.state().figures.visitors)
            if len(services) == 2:
                assert_grids_are_in_order(port, deployment.state(), tmp_path)
                services.remove(owner)
                owner.stop()
                eventually(
                    lambda: ask(
                        port, f'stream_som_map_owner{{instance=~".*:{services[0].port}"}} == 1'
                    )
                )
        for expression in alerts:
            ask(port, expression)
        for name in set(re.findall(r"(?:stream_som|process)_\w+", " ".join(queries + alerts))):
            assert ask(port, name), name


def assert_panels_have_data(port, queries, visitors):
    for expression in queries:
        eventually(partial(ask, port, expression), 20)
    total = "sum(max by (segment) (stream_som_segment_visitors))"
    eventually(lambda: [int(r["value"][1]) for r in ask(port, total)] == [visitors], 20)


def assert_grids_are_in_order(port, engine, folder):
    for file in (ROOT / "tests/deploy/grafana").glob("*.*"):
        shutil.copy(file, folder)
    subprocess.run(
        ["npm", "install", "--silent", "--no-audit", "--ignore-scripts", "--prefer-offline"],
        cwd=folder,
        check=True,
    )
    expected = {
        "Hits": engine.figures.cell_hits,
        "U-matrix": engine.figures.u_matrix,
        "Segments on the map": engine.figures.segment_of_cell,
    }
    for panel in (panel for panel in PANELS if panel["type"] == "table"):
        result = ask(port, panel["targets"][0]["expr"])
        random.Random(0).shuffle(result)
        request = json.dumps({"transformations": panel["transformations"], "result": result})
        header, *rows = json.loads(
            subprocess.check_output(["node", "transform.cjs"], input=request, text=True, cwd=folder)
        )
        assert header == ["row\\col", *(f"{col:02}" for col in range(11))]
        assert [row[1:] for row in rows] == expected.pop(panel["title"]).reshape(12, 11).tolist()
    assert not expected
