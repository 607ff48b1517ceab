"""What the service does, on a real broker."""

import json
import os
import signal
import subprocess
import time

import jsonschema
import pytest
from kafka import OffsetSpec, TopicPartition
from kafka.admin import ConfigResource
from kafka.partitioner.default import murmur2

from devtools import web_servers
from devtools.broker import free_port
from stream_som import Segmenter
from stream_som.storage import snapshot
from tests.service.harness import as_published, table_of
from tests.support import (
    QUICK,
    ROOT,
    eventually,
    json_lines,
    line,
    refusal,
    run,
    set_options,
    site_lines,
    write_log,
)
from tests.traffic.test_identity import recipe


def offsets(deployment, suffix):
    partition = TopicPartition(f"{deployment.group}-{suffix}", 0)
    with deployment.admin() as admin:
        return [
            admin.list_partition_offsets({partition: end})[partition].offset
            for end in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
        ]


def test_feed_then_serve_gives_exactly_what_replay_gives(deployment, library, tmp_path):
    log, servers = (
        write_log(tmp_path / "a.log", site_lines(20_000)),
        ["--bootstrap-servers", deployment.address],
    )
    run("replay", log, "--no-report", "--out", tmp_path, *set_options(QUICK))
    run("feed", log, *servers, "--topic", deployment.input, "--set", f"kafka.library={library}")
    service = deployment.serve(library=library)
    service.counted(20_000)
    run("export", *servers, "--group", deployment.group, "--out", tmp_path / "exported.som")
    service.stop()

    replayed = json_lines((tmp_path / "assignments.jsonl").read_text())
    assert [
        json.loads(message.value()) for message in deployment.read(deployment.output)
    ] == replayed
    assert (
        run("report", tmp_path / "exported.som").stdout
        == run("report", tmp_path / "snapshot.som").stdout
    )
    listed = deployment.catalogue()
    for entry in listed.values():
        jsonschema.validate(entry, json.loads((ROOT / "docs/schemas/segment.json").read_text()))
    for segment in json.loads((tmp_path / "summary.json").read_text())["segments"]:
        assert listed[segment["id"]] == {**segment, "status": "live"}
    assert {row["segment"] for row in replayed} <= listed.keys()
    assert {json.loads(text)["level"] for text in service.log.splitlines()} == {"info"}


def test_a_deployment_switches_clients_and_keys_stay_put(deployment):
    lines = site_lines(9000)
    for third, library in enumerate(["kafka-python", "confluent", "kafka-python"]):
        deployment.send(lines[third * 3000 :][:3000])
        service = deployment.serve(library=library)
        service.counted(3000)
        service.stop()
    assert deployment.published() == as_published(Segmenter(QUICK).process(lines))
    assert all(
        m.partition() == (murmur2(m.key()) & 0x7FFFFFFF) % 3
        for m in deployment.read(deployment.output)
    )


def test_codecs_poison_dead_letters_and_tombstones(deployment, library):
    deployment.model["profiles.max_visitors"] = 50
    deployment.create_input(partitions=2)
    service = deployment.serve(
        "--dead-letter-topic", f"{deployment.group}-dead", library=library
    ).ready()
    lines = site_lines(5000, pages_only=True)
    with deployment.watching_views():
        deployment.send(
            [None, b"", b"\xff\x00 junk", b"x" * 900_000, f"{lines[0]}\r\nmore junk\n"],
            partition=1,
            lines=6,
        )
        for fifth, codec in enumerate(["none", "gzip", "snappy", "lz4", "zstd"]):
            deployment.send(lines[fifth * 1000 :][:1000], codec=codec)
        service.counted(5006)
    deployment.assert_exactly_once()
    assert (
        sum(history[-1] is not None for history in deployment.published().values())
        == service.metric("visitors")
        <= 50
    )
    letters = [
        json.loads(message.value()) for message in deployment.read(f"{deployment.group}-dead")
    ]
    assert [(d["reason"], d["partition"], d["offset"]) for d in letters] == [
        ("unreadable", 1, 2),
        ("too_long", 1, 3),
        ("unreadable", 1, 4),
    ]


def test_a_warm_start_publishes_the_table_and_goes_on(deployment, tmp_path):
    lines, segmenter = site_lines(6000), Segmenter(QUICK)
    table = {row["visitor"]: None for row in segmenter.process(lines[:3000])}
    segmenter.save(tmp_path / "warm.som")
    expected = [*map(segmenter.assignment, table), *segmenter.process(lines[3000:])]
    deployment.model = {}
    for part in (lines[3000:4000], lines[4000:]):  # the second start must ignore the snapshot
        deployment.send(part)
        service = deployment.serve("--from", tmp_path / "warm.som")
        service.counted(len(part))
        service.stop()
    assert deployment.published() == as_published(expected)


def test_changed_settings_are_applied_or_refused_and_a_wrong_key_is_refused(deployment, tmp_path):
    lines, changes = site_lines(6000), {"profiles.fade": 0.3}
    deployment.send(lines[:3000])
    first = deployment.serve()
    first.counted(3000)
    first.kill()  # so that the views must be replayed, under the old settings
    deployment.send(lines[3000:])
    assert "another key" in deployment.serve(STREAM_SOM_SECRET="wrong").failure(2)
    assert "map.rows is 9" in deployment.serve(settings={"map.rows": 9}).failure(2)
    second = deployment.serve(settings=changes)
    second.counted(3000)
    assert "applying changed settings: profiles.fade" in second.log

    before = Segmenter(QUICK)
    rows = before.process(lines[:3000])
    before.save(tmp_path / "s.som")
    assert deployment.published() == as_published(
        rows + Segmenter.load(tmp_path / "s.som", changes).process(lines[3000:])
    )


def test_a_backlog_far_apart_and_a_line_years_ahead_forget_no_one(deployment, library):
    deployment.model["profiles.forget_days"] = 2
    deployment.create_input(partitions=2)
    for partition, start in enumerate([0, 36 * 3600]):
        lines = [
            line(f"/{'ab'[n % 2]}/{n}", at=start + n // 10, user=f"u{partition}-{n % 5000}")
            for n in range(60_000)
        ]
        deployment.send([*lines[:9000], line(at=10**8), *lines[9000:]], partition)
    service = deployment.serve(library=library)
    service.counted(120_002)
    assert (service.metric("visitors"), service.metric("evictions_total")) == (10_000, 0)
    assert service.metric("skipped_lines_total", reason="future") == 2


def test_a_gap_in_the_input_is_reported(deployment, library):
    lines = site_lines(3000)
    deployment.send(lines[:1000])
    first = deployment.serve(library=library)
    first.counted(1000)
    first.stop()
    deployment.send(lines[1000:])
    with deployment.admin() as admin:
        admin.delete_records({TopicPartition(deployment.input, 0): 2500})
    second = deployment.serve(library=library)
    second.counted(500)
    assert second.metric("input_gaps_total") == 1
    assert "retention removed 1,500 unread messages" in second.log


def test_expired_offsets_are_restored_from_the_state(deployment, library):
    lines = site_lines(4000)
    for half in (lines[:2000], lines[2000:]):
        service = deployment.serve_all(half, library=library)
        service.stop()
        with deployment.admin() as admin:
            admin.delete_groups([deployment.group])
    assert "offsets had expired" in service.log
    assert deployment.published() == as_published(Segmenter(QUICK).process(lines))


@pytest.mark.parametrize("topic", ["state", "views"])
def test_a_deleted_topic_stops_the_service(deployment, topic):
    deployment.send(site_lines(1000))
    service = deployment.serve()
    service.counted(1000)
    with deployment.admin() as admin:
        admin.delete_topics([f"{deployment.group}-{topic}"])
    for instance in (service, deployment.serve()):
        assert f"{deployment.group}-{topic} has been deleted" in instance.failure(1)


@pytest.mark.parametrize(
    ("topic", "cause"), [("state", "has lost its snapshot"), ("views", "are gone from the topic")]
)
def test_an_emptied_topic_stops_the_service(deployment, topic, cause):
    deployment.serve_all(site_lines(1000)).kill()
    with deployment.admin() as admin:
        admin.delete_records({TopicPartition(f"{deployment.group}-{topic}", 0): -1})
    assert cause in deployment.serve().failure(1)


def test_topics_are_made_right_and_checked(deployment):
    service = deployment.serve()
    eventually(lambda: "does not exist yet" in service.get("/readyz")[1])
    service.stop()
    with deployment.admin() as admin:
        configs = admin.describe_configs([ConfigResource("TOPIC", deployment.output)])
    assert configs["topic"][deployment.output]["cleanup.policy"]["value"] == "compact"
    deployment.configure(deployment.output, {"cleanup.policy": "delete"})
    assert f"{deployment.output} --add-config cleanup.policy=compact" in deployment.serve().failure(
        2
    )
    deployment.configure(f"{deployment.group}-views", {"retention.ms": "1000"})
    assert "--add-config retention.ms=-1" in deployment.serve().failure(2)


def test_internal_topics_stay_bounded_and_an_idle_service_writes_nothing(deployment):
    deployment.create_input()
    service, lines = (
        deployment.serve(settings={"serve.snapshot_seconds": 0.2}).ready(),
        site_lines(3000),
    )
    for third in range(3):
        deployment.send(lines[third * 1000 :][:1000])
        service.counted(third * 1000 + 1000)
        eventually(lambda: service.metric("unsaved_lines") == 0)
    *chunks, last = [record.key() for record in deployment.read(f"{deployment.group}-state")]
    assert (len(set(chunks)), last) == (1, b"manifest")
    assert deployment.read(f"{deployment.group}-views") == []
    before = (
        offsets(deployment, "state"),
        offsets(deployment, "views"),
        service.metric("commits_total"),
    )
    time.sleep(1)
    assert (
        offsets(deployment, "state"),
        offsets(deployment, "views"),
        service.metric("commits_total"),
    ) == before
    assert service.metric("consumer_lag") == 0


def test_stored_topics_of_format_1_open(deployment, tmp_path):
    stored = json.loads((ROOT / "tests/stored/format-1.json").read_text())
    topics = snapshot.load(ROOT / "tests/stored/format-1-topics.som")
    deployment.create_input()
    deployment.restore_topics(
        {
            name: [(key, value.tobytes()) for key, value in records]
            for name, records in topics.items()
        }
    )
    deployment.model = stored["settings"]
    deployment.serve().counted(len(stored["lines"]))
    table = deployment.table()
    assert table.keys() >= {row["visitor"] for row in stored["assignments"]}
    assert table.keys() == table_of(deployment.state()).keys()


def test_an_unreachable_broker_gets_one_line(tmp_path):
    servers = [
        "--bootstrap-servers",
        f"127.0.0.1:{free_port()}",
        "--set",
        "kafka.client.bootstrap_timeout_ms=500",
    ]
    for command in (
        ["serve", "--input-topic", "a", "--output-topic", "b", "--metrics-port", 0],
        ["feed", write_log(tmp_path / "a.log", [line()]), "--topic", "a"],
        ["export", "--out", tmp_path / "s.som"],
    ):
        assert f"cannot reach Kafka at {servers[1]}" in refusal(*command, *servers, status=1)


def test_feed_keeps_pace(deployment, tmp_path):
    log = write_log(tmp_path / "a.log", [line(at=at) for at in (0, 0, 0, 100, 100, 100)])
    run(
        "feed",
        log,
        "--bootstrap-servers",
        deployment.address,
        "--topic",
        deployment.input,
        "--speed",
        100,
    )
    sent = [message.timestamp()[1] for message in deployment.read(deployment.input)]
    assert len(sent) == 6
    assert sent[3] - sent[0] > 500


def test_nginx_through_rsyslog(deployment, need, tmp_path):
    rsyslogd, port = need("rsyslogd", "nginx"), free_port()
    config = (ROOT / "deploy/shippers/rsyslog.conf").read_text()
    for old, new in {
        "5514": port,
        "localhost:9092": deployment.address,
        "access-log": deployment.input,
        "/var/spool/rsyslog": tmp_path,
    }.items():
        config = config.replace(old, str(new))
    (tmp_path / "rsyslog.conf").write_text(config)
    deployment.create_input()
    service = deployment.serve(settings={"map.warmup": 12}).ready()
    visits = [
        (f"127.0.0.{n}", web_servers.FIREFOX, "GET", path)
        for n in range(2, 10)
        for path in ("/news/a.html", "/site.css", "/sport/b.html")
    ]
    with subprocess.Popen(
        [rsyslogd, "-n", "-f", tmp_path / "rsyslog.conf", "-iNONE"], env=os.environ
    ) as rsyslog:
        try:
            eventually(lambda: f":{port:04X} " in open("/proc/net/udp").read())  # noqa: PTH123, SIM115
            with web_servers.serving("nginx", f"syslog:server=127.0.0.1:{port}") as site:
                web_servers.make_visits(site, visits)
            service.counted(24)
        finally:
            rsyslog.kill()
    assert service.metric("page_views_total") == 16
    assert deployment.published().keys() == {
        recipe(address, agent) for address, agent, _, _ in visits
    }


def test_instances_that_are_stopped_together_leave_nothing_to_replay(deployment):
    deployment.create_input(partitions=2)
    services = [deployment.serve(library="confluent") for _ in range(2)]
    for service in services:
        service.ready()
    deployment.send(site_lines(2000))
    (owner,) = eventually(lambda: [s for s in services if s.metric("lines_total") == 2000])
    owner.process.send_signal(signal.SIGSTOP)  # so that it meets the rebalance as it stops
    next(service for service in services if service is not owner).stop()
    owner.process.terminate()
    owner.process.send_signal(signal.SIGCONT)
    assert owner.process.wait(60) == 0
    assert deployment.read(f"{deployment.group}-views") == []


def test_a_start_time_that_is_none_is_refused():
    words = [
        "--bootstrap-servers",
        f"127.0.0.1:{free_port()}",
        "--input-topic",
        "a",
        "--output-topic",
        "b",
    ]
    assert "give earliest, latest" in refusal(
        "serve", *words, "--metrics-port", 0, "--start-at", "soon"
    )
