"""Segment ids outlive the model and the version that issued them."""

import itertools

import pytest

from stream_som.service.kafka.cluster import Cluster
from stream_som.storage import snapshot
from tests.service.harness import segments_of, table_of
from tests.support import ROOT, eventually, site_lines

# Release 0.1.0 read 3,500 lines and stopped, then read 2,500 more and was killed.
STORED = ROOT / "tests/stored/format-1-deployment.som"
CASES = {
    "after a clean stop": ("second", [], "first", 3500),
    "with views still queued": ("second", ["second"], "first", 3500),
    "after a kill": ("second", ["second"], "second", 6000),
    "after a kill before the first snapshot": ("first", ["first", "second"], "second", 6000),
}


def records(stored, name):
    part, ends = stored[name], itertools.accumulate(stored[name]["sizes"], initial=0)
    values = (part["values"][start:end].tobytes() for start, end in itertools.pairwise(ends))
    return list(zip(part["keys"], values, strict=True))


@pytest.mark.parametrize("case", CASES)
def test_an_upgrade_keeps_the_ids_and_the_visitors_segments(deployment, case):
    (saved, queued, published, lines), stored = CASES[case], snapshot.load(STORED)
    *chunks, (key, manifest) = records(stored, f"{saved} snapshot")
    views = [record for name in queued for record in records(stored, f"{name} views")]
    deployment.create_input()
    deployment.restore_topics(
        {
            "state": [*chunks, (key, manifest.replace(b"OUTPUT", deployment.output.encode()))],
            "views": views,
            "out": records(stored, f"{published} table"),
            "out-segments": records(stored, f"{published} catalogue"),
        }
    )
    with Cluster(deployment.kafka()) as cluster:
        mark = len(views) if published == "second" else 0
        cluster.set_committed({(f"{deployment.group}-views", 0): mark})
    before, listed = segments_of(deployment.table()), deployment.catalogue()
    unread = 2500 if queued and not mark else 0
    with deployment.in_process() as status:
        eventually(lambda: status.owns_map and status.lines.sum() == unread)

    state, after = deployment.state(), deployment.catalogue()

    def today(table):
        """As an application sees it, by following the successors of retired segments."""
        while any(after[id_]["status"] == "retired" for id_ in table.values()):
            table = {visitor: after[id_].get("successor", id_) for visitor, id_ in table.items()}
        return table

    assert state.figures.lines.sum() == lines + unread
    assert deployment.live_ids() == state.figures.names.keys()
    assert today(segments_of(deployment.table())) == segments_of(table_of(state))
    if not unread:
        assert segments_of(deployment.table()) == today(before)
    for id_ in listed.keys() & deployment.live_ids():
        assert words(listed[id_]["name"]) & words(after[id_]["name"])
    if saved == "second" and not unread:
        assert deployment.live_ids() >= {int(id_) for id_ in stored["first catalogue"]["keys"]}


def words(name):
    return set(name.split(" + "))


def test_a_deployment_without_the_old_model_inherits_its_ids(deployment):
    deployment.model["map.warmup"] = 1500
    deployment.serve_all(site_lines(8000)).stop()
    before, heir = deployment.catalogue(), deployment.successor()
    heir.serve("--start-at", "latest").ready().kill()
    heir.serve_all(site_lines(8000, seed=7)).stop()
    after, live = heir.catalogue(), heir.state().figures.names
    assert heir.live_ids() - {0} == live.keys() - {0}
    heirs = {
        id_: id_ if id_ in live else after[id_]["successor"]
        for id_, entry in before.items()
        if id_ and entry["status"] == "live"
    }
    assert len(heirs) > 2
    assert sum(successor > 0 for successor in heirs.values()) > len(heirs) / 2
    for id_, successor in heirs.items():
        assert not successor or words(before[id_]["name"]) & words(live[successor])
