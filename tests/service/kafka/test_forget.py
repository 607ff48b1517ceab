"""An erasure gives a tombstone, leaves no trace of the id, and cannot be undone."""

import signal
import threading

import pytest
import zstandard

from stream_som.errors import UserError
from tests.service.harness import table_of
from tests.support import eventually, line, site_lines

JANE = "jane-0c1f7e"


def lines_with_jane(seed=1):
    hers = [line(f"/news/{seed}-{n}.html", at=n, user=JANE) for n in range(3)]
    return [*hers[:1], *site_lines(1500, seed=seed), *hers[1:]]


def stored_bytes(deployment):
    """All that the internal topics hold, with the snapshots unpacked."""
    suffixes = ("views", "state", "in-erasures")
    found = {}
    for message in (m for s in suffixes for m in deployment.read(f"{deployment.group}-{s}")):
        found[message.key() or b""] = found.get(message.key() or b"", b"") + message.value()
    for key, value in found.items():
        if value.startswith(b"STREAMSOM"):
            found[key] = zstandard.ZstdDecompressor().decompressobj().decompress(value[14:])
    return b"".join([*found, *found.values()])


def assert_erased(deployment):
    assert deployment.published()[JANE][-1] is None
    assert JANE.encode() not in stored_bytes(deployment)
    assert deployment.table().keys() == table_of(deployment.state()).keys() != set()


def test_from_a_running_deployment_and_from_an_older_export(deployment, tmp_path):
    deployment.serve_all(lines_with_jane()).stop()
    path = deployment.export(tmp_path / "s.som")
    service = deployment.serve_all(lines_with_jane(2))
    assert stored_bytes(deployment).count(JANE.encode()) >= 2  # in a snapshot, and in views
    deployment.command("forget", JANE, "nobody")
    assert_erased(deployment)
    service.kill()

    heir = deployment.successor()
    heir.serve("--from", path).counted(1503)
    assert JANE not in heir.table()
    assert JANE.encode() not in stored_bytes(heir)


def test_from_a_deployment_that_is_killed_meanwhile_and_has_a_backlog(deployment, library):
    service = deployment.serve_all(lines_with_jane(), library=library)
    service.process.send_signal(signal.SIGSTOP)
    deployment.send(lines_with_jane(2))
    threading.Timer(1, service.kill).start()
    deployment.forget(JANE, library=library)
    assert_erased(deployment)

    service = deployment.serve(library=library)
    service.counted(1503)
    assert service.metric("skipped_lines_total", reason="opted_out") == 3
    assert_erased(deployment)
    deployment.send([line("/news/back.html", at=99, user=JANE)])
    assert eventually(lambda: deployment.table().get(JANE))["views"] == 1


def test_an_unknown_group_is_refused(deployment):
    with pytest.raises(UserError, match="has no saved state"):
        deployment.forget(JANE)
