"""`stream-som lookup`, on a real broker."""

import json
import signal

from stream_som import Segmenter
from tests.service.harness import get
from tests.service.lookup.asking import replica_of
from tests.support import QUICK, eventually, run, site_lines


def test_it_follows_the_output_and_goes_on_without_the_owner(deployment):
    lines, model = site_lines(6000), Segmenter(QUICK)
    deployment.send(lines[:3000])
    latest = {row["visitor"]: row for row in model.process(lines)}
    where = deployment.address, deployment.output
    with replica_of(*where, "--set", "kafka.library=confluent", ready=False) as early:
        assert get(early.port, "/readyz")[0] == 503
        service = deployment.serve(library="confluent").ready()
        deployment.send(lines[3000:])
        deployment.settled()
        erased, *others = [visitor for visitor in latest if model.assignment(visitor)]
        eventually(lambda: get(early.port, f"/visitors/{erased}")[0] == 200)
        run("forget", erased, "--bootstrap-servers", where[0], "--group", deployment.group)
        eventually(lambda: get(early.port, f"/visitors/{erased}")[0] == 404)
        service.kill()

        with replica_of(*where) as late:
            for visitor in others:
                status, body = get(late.port, f"/visitors/{visitor}")
                assert (status, body) == get(early.port, f"/visitors/{visitor}")
                found, published = json.loads(body), latest[visitor]
                assert found.keys() == published.keys()
                assert [found[k] for k in ("time", "views")] == [
                    published["time"],
                    published["views"],
                ]
                assert found["segment"] == model.assignment(visitor)["segment"]
            assert get(late.port, f"/visitors/{erased}")[0] == 404
            late.send_signal(signal.SIGTERM)
            assert late.wait(30) == 0
