"""Two sites cannot mix."""

from tests.service.harness import segments_of, table_of
from tests.support import eventually, site_lines

IMPATIENT = {"kafka.session_seconds": 1}


def test_a_second_site_or_writer_is_refused(new_deployment):
    ours, theirs = new_deployment(), new_deployment()
    theirs.send(site_lines(1000, seed=7))
    first = ours.serve_all(site_lines(1000))
    table, options = ours.published(), {"library": "confluent", "settings": IMPATIENT}
    refused = {
        "give each site its own --group": theirs.serve("--group", ours.group, **options),
        "or stop every instance": ours.serve("--output-topic", theirs.output, **options),
        f"the running group {ours.group} writes": theirs.serve(
            "--output-topic", ours.output, **options
        ),
    }
    for message, service in refused.items():
        assert message in service.failure(2)
    assert first.metric("recoveries_total") == 0
    first.stop()
    assert f"reads {ours.input}" in theirs.serve("--group", ours.group).failure(2)
    assert (ours.published(), theirs.published()) == (table, {})


def test_of_two_sites_that_start_together_in_one_group_one_is_refused(new_deployment):
    sites = [new_deployment(), new_deployment()]
    for seed, site in enumerate(sites):
        site.send(site_lines(1000 + seed, seed=seed))
    services = [site.serve("--group", sites[0].group) for site in sites]
    (loser,) = eventually(lambda: [n for n in (0, 1) if services[n].process.poll()])
    assert "its own --group" in services[loser].failure(2)
    services[1 - loser].counted(sites[1 - loser].sent)
    assert sites[loser].published() == {}


def test_the_output_is_a_true_table_for_whichever_deployment_has_it(deployment):
    deployment.send(site_lines(2000))
    with deployment.in_process() as status:
        eventually(lambda: status.lines.sum() == 2000)
    old, heir = deployment.table(), deployment.successor()
    with heir.in_process(settings={"kafka.start_at": "latest"}) as status:
        eventually(lambda: status.owns_map)
        assert deployment.table() == {}
        heir.send(site_lines(1500, seed=7))
        eventually(lambda: status.lines.sum() == 1500)
    assert segments_of(deployment.table()).keys() == table_of(heir.state()).keys() != old.keys()

    with deployment.in_process() as status:  # a change of mind
        eventually(lambda: status.lines.sum() == 1500)
    assert deployment.table().keys() == table_of(deployment.state()).keys() >= old.keys()

    deployment.output += "2"
    with deployment.in_process() as status:
        eventually(lambda: status.owns_map)
    assert deployment.table() == table_of(deployment.state())
