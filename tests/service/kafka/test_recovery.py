"""Going on from an export, or under another secret or other settings."""

import json
import time
from datetime import UTC, datetime

import pytest

from stream_som import Segmenter
from stream_som.errors import UserError
from stream_som.service.kafka.export import export
from stream_som.storage import snapshot
from tests.service.harness import as_published, table_of
from tests.support import QUICK, eventually, site_lines


def test_a_restored_export_counts_each_line_once(deployment, tmp_path):
    lines = site_lines(6000)
    service = deployment.serve_all(lines[:2000], library="confluent")
    path = deployment.export(tmp_path / "s.som")
    deployment.send(lines[2000:4000])
    service.counted(4000)
    service.kill()
    deployment.send(lines[4000:])
    heir = deployment.successor()
    heir.serve("--from", path).counted(4000)
    whole = Segmenter(QUICK)
    whole.process(lines)
    restored = heir.state().figures
    assert restored.lines.tolist() == whole.engine.figures.lines.tolist()
    assert heir.table().keys() == table_of(whole.engine).keys()
    assert {row["segment"] for row in heir.table().values()} <= heir.catalogue().keys()


def test_an_export_does_not_split_a_batch_of_input(deployment, monkeypatch):
    """The owner stops after the first of a batch's several views messages."""
    monkeypatch.setattr("stream_som.service.kafka.owner._VIEWS_PER_ROW", 1e-9)
    monkeypatch.setattr("stream_som.service.kafka.owner.Owner.committed", stop_after_a_message)
    deployment.send(["\n".join(site_lines(4000, pages_only=True))])
    with deployment.in_process(settings={"kafka.max_message_bytes": 100_000}) as status:
        eventually(status.stopping.is_set)
    assert deployment.read(f"{deployment.group}-views")
    assert export(deployment.kafka())["sources"] == {deployment.input: {0: 1}}
    assert deployment.state().figures.lines.sum() == 4000


def stop_after_a_message(owner):
    if owner.mark.offset:
        owner._status.stopping.set()


def test_an_export_from_another_cluster_needs_a_time_to_start_at(deployment, library, tmp_path):
    lines = site_lines(3000)
    deployment.send(lines[:1000])
    with deployment.in_process() as status:
        eventually(lambda: status.lines.sum() == 1000)
    snapshot.save(path := tmp_path / "s.som", export(deployment.kafka()) | {"cluster": "other"})
    deployment.send(lines[1000:2500])
    time.sleep(0.01)
    chosen = {"kafka.start_at": datetime.now(UTC).isoformat(), "kafka.library": library}
    deployment.send(lines[2500:])
    heir = deployment.successor()
    with pytest.raises(UserError, match="another cluster"), heir.in_process(path) as status:
        eventually(status.stopping.is_set)
    with heir.in_process(path, chosen) as status:
        eventually(lambda: status.lines.sum() == 500)
    assert heir.state().figures.lines.sum() == 1500


def test_changing_the_secret_keeps_the_segments_and_leaves_no_old_rows(deployment, tmp_path):
    """The steps of docs/kafka.md, with a kill among them."""
    lines = site_lines(9000)
    deployment.serve_all(lines[:6000]).stop()
    old_rows, old_ids = deployment.table(), deployment.live_ids()
    arguments = ("--from", deployment.export(tmp_path / "s.som"), "--drop-visitors")
    heir = deployment.successor()
    first = heir.serve(*arguments, STREAM_SOM_SECRET="the new key")
    eventually(lambda: first.logged("saved"))
    first.kill()
    service = heir.serve(*arguments, STREAM_SOM_SECRET="the new key").ready()
    assert (heir.table(), heir.live_ids()) == ({}, old_ids)
    heir.send(lines[6000:])
    service.counted(3000)
    heir.settled()
    pseudonyms = {visitor for visitor in old_rows if len(visitor) == 16}
    assert len(pseudonyms) > 50
    assert not heir.table().keys() & pseudonyms
    assert heir.table().keys() == table_of(heir.state()).keys()
    assert {row["segment"] for row in heir.table().values()} & old_ids > {0}


def test_steering_and_an_exclusion_publish_the_affected_once_through_a_kill(deployment, tmp_path):
    lines, before = site_lines(8000), Segmenter(QUICK)
    expected = before.process(lines)
    hidden, kept, merged, purged = [s for s in before.summary()["segments"] if s["id"]][:4]
    section = purged["top_sections"][0]["name"]
    changes = {
        "segments.hide": [hidden["id"]],
        "segments.merge": [[kept["id"], merged["id"]]],
        "pages.exclude": section,
    }
    before.save(tmp_path / "s.som")
    republished = Segmenter.load(tmp_path / "s.som", changes).process("")
    assert len(republished) > hidden["visitors"] + merged["visitors"]

    deployment.serve_all(lines).stop()
    first = deployment.serve(library="confluent", settings=changes)
    while not first.logged("saved"):  # the new settings are saved, and their rows are about to go
        assert first.process.poll() is None, first.log
    first.kill()
    deployment.serve(settings=changes)
    eventually(lambda: deployment.published() == as_published(expected + republished), 30)
    assert not {hidden["id"], merged["id"]} & deployment.live_ids()
    live = [entry for entry in deployment.catalogue().values() if entry["status"] == "live"]
    assert f'{section}"' not in json.dumps([live, deployment.table()])
