"""The deployment files, checked as far as they can be without running them."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib

import yaml

from deploy.grafana.generate import dashboards
from stream_som import __version__
from stream_som.cli.main import cli
from stream_som.settings import Settings
from tests.support import ROOT

DEPLOY = ROOT / "deploy"


def assert_is_a_command(words):
    cli.commands[words[0]].make_context(words[0], list(words[1:]))


def test_the_committed_dashboards_are_the_generated_ones():
    assert {
        file.name: file.read_text() for file in (DEPLOY / "grafana/dashboards").iterdir()
    } == dashboards()
    for board in map(json.loads, dashboards().values()):
        assert board["templating"]["list"][0]["type"] == "datasource"
        assert [link.get("placement") for link in board["links"]] == [None]  # not in a menu
        for panel in board["panels"]:
            assert panel["type"] != "timeseries" or panel["options"]["legend"]["showLegend"]
            assert panel["type"] in ("stat", "timeseries", "table", "bargauge")
            assert panel["description"]
            assert panel["fieldConfig"]["defaults"]["unit"]
            assert panel["datasource"]["uid"] == "${datasource}"
            assert panel["gridPos"]["x"] + panel["gridPos"]["w"] <= 24


def test_each_alert_fires_and_stays_quiet_and_has_a_runbook_entry(need):
    cases = ROOT / "tests/deploy/alerts.test.yml"
    subprocess.run([need("promtool"), "test", "rules", cases], check=True)
    subprocess.run(
        [need("promtool"), "check", "config", DEPLOY / "prometheus/prometheus.yml"], check=True
    )
    runbook = (ROOT / "docs/operations.md").read_text().lower()
    for rule in yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"][0][
        "rules"
    ]:
        assert f'"{rule["alert"]}"' in cases.read_text()
        assert (
            f"### {rule['annotations']['runbook'].partition('#')[2].replace('-', ' ')}\n" in runbook
        )


def test_the_compose_file(need, tmp_path):
    command = [need("docker-compose"), "-f", DEPLOY / "compose.yml", "config"]
    secrets = {"STREAM_SOM_SECRET": "a", "GRAFANA_PASSWORD": "b"}
    for missing in secrets:
        assert subprocess.run(
            command, env=os.environ | secrets | {missing: ""}, capture_output=True
        ).returncode
    services = yaml.safe_load(subprocess.check_output(command, env=os.environ | secrets))[
        "services"
    ]
    assert {
        port["host_ip"] for service in services.values() for port in service.get("ports", ())
    } == {"127.0.0.1"}
    for name in ("stream-som", "lookup", "feeder"):
        assert_is_a_command(services[name]["command"])
    binds = [
        v["source"]
        for service in services.values()
        for v in service["volumes"]
        if v["type"] == "bind"
    ]
    assert all(map(os.path.exists, binds))

    assert services["feeder"]["healthcheck"] == {"disable": True}
    entry = [
        word.replace("/tmp", str(tmp_path)).replace("$$", "$").replace("stream-som", "echo")
        for word in services["feeder"]["entrypoint"]
    ]
    starts = [subprocess.check_output([*entry, "feed", "/logs"]) for _ in range(2)]
    assert starts == [b"feed /logs\n", b""]


def test_the_kubernetes_manifests():
    objects = {
        o["kind"]: o for o in yaml.safe_load_all((DEPLOY / "kubernetes/stream-som.yml").read_text())
    }
    assert not {"data", "stringData"} & objects["Secret"].keys()
    settings = Settings().changed(tomllib.loads(objects["ConfigMap"]["data"]["settings.toml"]))
    (container,) = objects["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert container["ports"][0]["containerPort"] == settings.serve.metrics_port
    assert_is_a_command(container["args"])

    replicas, *services = yaml.safe_load_all((DEPLOY / "kubernetes/lookup.yml").read_text())
    pod = replicas["spec"]["template"]
    (replica,) = pod["spec"]["containers"]
    assert_is_a_command(replica["args"])
    assert replica["image"] == container["image"] == f"stream-som:{__version__}"
    ports = {word.partition("=")[2] for word in replica["args"] if "port=" in word}
    assert {str(service["spec"]["ports"][0]["port"]) for service in services} == ports
    assert [service["spec"]["selector"] for service in services] == [pod["metadata"]["labels"]] * 2


def test_the_systemd_unit(need, tmp_path):
    unit = (DEPLOY / "systemd/stream-som.service").read_text()
    program, *arguments = shlex.split(re.search("ExecStart=(.*)", unit)[1])
    assert_is_a_command(arguments)
    (tmp_path / "a.service").write_text(unit.replace(program, sys.executable))
    done = subprocess.run(
        [need("systemd-analyze"), "verify", tmp_path / "a.service"], capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert "DynamicUser" not in unit  # which hides the output from applications
    assert "%d" not in unit  # which needs systemd 251


def test_the_shippers():
    filebeat, fluent = (
        yaml.safe_load((DEPLOY / f"shippers/{name}.yml").read_text())
        for name in ("filebeat", "fluent-bit")
    )
    vector = tomllib.loads((DEPLOY / "shippers/vector.toml").read_text())
    topics = (
        filebeat["output.kafka"]["topic"],
        fluent["pipeline"]["outputs"][0]["topics"],
        vector["sinks"]["kafka"]["topic"],
    )
    assert set(topics) == {"access-log"}
    assert filebeat["output.kafka"]["version"] >= "2.1.0"  # the least that Kafka 4 speaks
    assert fluent["pipeline"]["inputs"][0]["skip_long_lines"] == "on"
