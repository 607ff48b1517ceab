"""No transaction grows with the state, memory is bounded, and a failure stalls nothing unseen."""

import itertools
import threading

import numpy as np
import polars as pl
import pytest

from stream_som import Segmenter
from stream_som.logs.parser import Block
from stream_som.service.kafka import instance
from stream_som.service.kafka.clients import confluent
from stream_som.service.kafka.clients.failures import Interrupted
from stream_som.service.kafka.tables import follow_tables
from tests.support import QUICK, START, eventually, line, site_lines

MODEL = QUICK | {"profiles.forget_days": 1, "profiles.max_visitors": 20_000_000}


def crowd(count, first=0, at=0):
    """One page view each from some new visitors, within an hour."""
    n = pl.int_range(first, first + count)
    stamp = pl.from_epoch(START + at + n % 10**7 // 3000).dt.strftime("%d/%b/%Y:%H:%M:%S")
    template = '- - u{} [{} +0000] "GET /{}/{} HTTP/1.1" 200 1'
    topic = pl.lit(pl.Series(["cars", "food", "golf", "maps"])).gather(n % 4)
    return pl.select(pl.format(template, n.hash(1), stamp, topic, n % 97)).to_series().to_list()


def saved_crowd(path, visitors, settings=None):
    segmenter = Segmenter(MODEL | (settings or {}))
    for first in range(0, visitors, 100_000):
        block = Block("\n".join([*crowd(min(100_000, visitors - first), first), ""]).encode())
        for judged in segmenter.front.read(block):
            segmenter.engine.process(judged.views)
    assert segmenter.engine.figures.visitors == visitors
    segmenter.save(path)
    return path


def days_later():
    return crowd(2500, first=10**7, at=3 * 86_400)


def key_hashes(deployment):
    """Of the output topic's assignments, and of its tombstones."""
    kafka, found = deployment.kafka(library="confluent"), ([], [])
    for rows in follow_tables(kafka, [deployment.output], threading.Event()):
        hashes = np.fromiter(map(hash, rows.keys), np.int64)
        is_tombstone = np.array([value is None for value in rows.values], bool)
        found[0].append(hashes[~is_tombstone])
        found[1].append(hashes[is_tombstone])
        if rows.caught_up:
            break
    return [np.concatenate(parts) for parts in found]


def assert_each_came_and_went_once(deployment, visitors):
    assigned, forgotten = key_hashes(deployment)
    assert len(assigned) == len(np.unique(assigned)) == visitors + 2500
    assert len(forgotten) == len(np.unique(forgotten)) == visitors
    assert np.isin(forgotten, assigned).all()


def test_a_large_outcome_goes_out_once_in_small_transactions_that_fail(
    deployment, tmp_path, monkeypatch
):
    commit, numbers, sizes, debts = confluent._Member.commit, itertools.count(), [], []

    def unreliable(member, messages, marks):
        """Every fourth one fails, by turns before and after it has taken effect."""
        number = next(numbers)
        if number % 8 != 3:
            commit(member, messages, marks)
        sizes.append(sum(len(m.values) for m in messages if m.topic == deployment.output))
        if number % 4 == 3:
            debts.extend(mark.note for mark in marks.values() if mark.note)
            raise Interrupted("as planned")

    monkeypatch.setattr(confluent._Member, "commit", unreliable)
    monkeypatch.setattr(instance, "_MAX_ROWS", 700)
    monkeypatch.setattr("stream_som.service.kafka.loop._LAST_BACKOFF_SECONDS", 0.01)
    deployment.model = {}
    deployment.send(days_later())
    with deployment.in_process(saved_crowd(tmp_path / "s.som", 4000)) as status:
        eventually(lambda: len(deployment.read(deployment.output)) >= 10_500 and status.owns_map)
    assert max(sizes) <= 700
    assert sum(not note.startswith("owed=0") for note in debts) >= 2
    assert_each_came_and_went_once(deployment, 4000)


@pytest.mark.long
@pytest.mark.timeout(3600)
def test_ten_million_visitors_expire_together_with_a_kill_in_the_middle(
    deployment, library, tmp_path
):
    deployment.model, deployment.settings = {}, {}
    warm = ("--from", saved_crowd(tmp_path / "s.som", 10_000_000, {"map.revise_every": 20_000}))
    deployment.create_input()
    service = deployment.serve(*warm, library="confluent")
    eventually(lambda: service.metric("map_owner"), 1200)
    service.stop()
    deployment.send(days_later())
    service = deployment.serve(*warm, library=library)
    eventually(
        lambda: service.metric("evictions_total") and service.metric("commits_total") > 50, 600
    )
    service.kill()
    service = deployment.serve(*warm, library=library)
    eventually(lambda: service.metric("map_owner"), 1800)
    service.stop()
    assert not service.logged("recovering")
    assert_each_came_and_went_once(deployment, 10_000_000)


def saves_under_a_quota(deployment, library, warm, bytes_a_second):
    """Returns the seconds that a save took, and how many lines were counted meanwhile."""
    deployment.model, deployment.settings = {}, {"serve.snapshot_seconds": 1}
    deployment.create_input()
    service = deployment.serve("--from", warm, library="confluent")
    eventually(lambda: service.metric("map_owner"), 1200)
    service.stop()
    deployment.limit_rate(bytes_a_second)
    service = deployment.serve("--from", warm, library=library).ready()
    while not service.logged("saved"):
        deployment.send(crowd(20, first=10**7 + deployment.sent))
        service.counted(deployment.sent)
    assert not service.logged("recovering") + service.logged("save_failed")
    service.kill()
    assert (
        deployment.state().figures.visitors
        == Segmenter.load(warm).summary()["visitors"] + deployment.sent
    )
    return float(service.log.rpartition('"seconds": ')[2].partition("}")[0]), deployment.sent


def test_the_output_goes_on_during_a_save_that_outlasts_a_transaction(deployment, tmp_path):
    warm = saved_crowd(tmp_path / "s.som", 150_000)
    rate = warm.stat().st_size // 17  # the broker allows ten seconds' worth at once
    seconds, lines = saves_under_a_quota(deployment, "kafka-python", warm, rate)
    assert seconds > 5
    assert lines > 40


@pytest.mark.long
@pytest.mark.timeout(3600)
def test_ten_million_visitors_are_saved_at_a_megabyte_a_second(deployment, library, tmp_path):
    warm = saved_crowd(tmp_path / "s.som", 10_000_000, {"map.revise_every": 20_000})
    seconds, lines = saves_under_a_quota(deployment, library, warm, 1_000_000)
    print(f"{warm.stat().st_size:,} bytes took {seconds} s, with {lines:,} lines counted meanwhile")
    assert seconds > warm.stat().st_size / 1e6 - 15


def test_a_save_that_fails_does_not_stop_the_output(deployment, library):
    lines, state = site_lines(4000), f"{deployment.group}-state"
    deployment.create_input()
    settings = {"serve.snapshot_seconds": 0.1, "kafka.library": library}
    with deployment.in_process(settings=settings) as status:
        eventually(lambda: status.owns_map)
        deployment.configure(state, {"max.message.bytes": "1000"})
        deployment.send(lines[:2000])
        eventually(lambda: status.events["save_failures"])
        deployment.send(lines[2000:])
        eventually(lambda: status.lines.sum() == 4000)
        assert status.unsaved_lines
        deployment.configure(state, {"max.message.bytes": "1000000"})
        eventually(lambda: not status.unsaved_lines)
        assert not status.events["recoveries"]


def test_a_service_that_fails_at_the_same_point_each_time_is_unhealthy(deployment, monkeypatch):
    commit, broken = confluent._Member.commit, threading.Event()

    def failing(member, messages, marks):
        if broken.is_set() and any(m.topic == deployment.output for m in messages):
            raise Interrupted("as planned")
        commit(member, messages, marks)

    monkeypatch.setattr(confluent._Member, "commit", failing)
    monkeypatch.setattr("stream_som.service.kafka.loop._LAST_BACKOFF_SECONDS", 0.01)
    broken.set()
    deployment.send(site_lines(2000))
    with deployment.in_process(settings={"serve.stall_seconds": 3}) as status:
        eventually(lambda: status.events["recoveries"] > 2 and status.unhealthy, 30)
        broken.clear()
        eventually(lambda: status.lines.sum() == 2000 and not status.unhealthy)


def test_a_permanent_refusal_ends_the_service_with_the_brokers_reason(new_deployment, library):
    small, many, slow = (new_deployment() for _ in range(3))
    for deployment in (small, many, slow):
        deployment.send(site_lines(2000))
    small.configure(small.output, {"max.message.bytes": "100"})
    too_long = {"kafka.session_seconds": 900}
    refused = {
        "MESSAGE_TOO_LARGE": small.serve(library=library),
        "only 1 broker": many.serve(library=library, settings={"kafka.replication_factor": 3}),
        "INVALID_TRANSACTION_TIMEOUT": slow.serve(library=library, settings=too_long),
    }
    for reason, service in refused.items():
        assert reason in service.failure(1)


def test_small_messages_for_a_broker_that_takes_no_larger(deployment, library):
    deployment.send(crowd(30_000))
    deployment.restore_topics({})
    for suffix in ("views", "state", "out"):
        deployment.configure(f"{deployment.group}-{suffix}", {"max.message.bytes": "100000"})
    limits = {"kafka.max_message_bytes": 100_000, "kafka.library": library}
    with deployment.in_process(settings=limits) as status:
        eventually(lambda: status.lines.sum() == 30_000)
    assert status.snapshot_bytes > 300_000
    assert not status.events["save_failures"]


def test_memory_is_bounded_on_a_backlog_of_large_messages(deployment, library):
    deployment.create_input(partitions=16)
    text = "\n".join([line("/site.css", agent="x" * 900)] * 20 + site_lines(2200))
    deployment.send([text] * 480, codec="zstd")
    deployment.send(["\n" * 900_000] * 16, codec="zstd")
    service = deployment.serve(library=library)
    service.counted(480 * 2220 + 16 * 900_000)
    assert service.peak_megabytes < 650
