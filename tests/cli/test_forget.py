"""`stream-som forget`, on a snapshot and on a running follow service."""

import json

import pytest

from devtools.broker import free_port
from stream_som import Segmenter
from stream_som.cli.forget import forget
from stream_som.errors import UserError
from tests.service.follow.test_forget import ID, holders, reading
from tests.service.harness import Service, get
from tests.support import QUICK, run, set_options, write_log


def test_a_snapshot_with_ids_from_a_spreadsheet_and_no_key(tmp_path, monkeypatch):
    segmenter, path = Segmenter(QUICK), tmp_path / "model.som"
    segmenter.process(reading(0, 500))
    segmenter.save(path)
    assert holders(tmp_path) == ["model.som"]
    with monkeypatch.context() as without:
        without.delenv("STREAM_SOM_SECRET")
        run("forget", "user7", "-", "--snapshot", path, input=f"\ufeff{ID.decode()}\r\n\r\nuser8 ")
    assert holders(tmp_path) == []
    loaded = Segmenter.load(path)
    assert [bool(loaded.assignment(f"user{n}")) for n in (7, 8, 9)] == [False, False, True]


def test_a_running_follow_service(tmp_path):
    log, state, port = write_log(tmp_path / "log", reading(0, 500)), tmp_path / "state", free_port()
    arguments = ["--follow", log, "--state", state, "--lookup-port", port, *set_options(QUICK)]
    service = Service(tmp_path / "journal", arguments, {})
    try:
        service.counted(500)
        model = Segmenter(QUICK)
        model.process(reading(0, 500))
        assert json.loads(get(port, f"/visitors/{ID.decode()}")[1]) == model.assignment(ID.decode())
        run("forget", ID.decode(), "--state", state)
        assert (get(port, f"/visitors/{ID.decode()}")[0], holders(state)) == (404, [])
        assert service.get("/visitors/user1")[0] == 404  # not on the port that needs no token
    finally:
        service.kill()
    assert ID.decode() not in service.log


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ann"], "give one of"),
        (["ann", "--snapshot", "a", "--state", "b"], "give one of"),
        (["ann", "--group", "g"], "give --bootstrap-servers"),
        (["ann", "--snapshot", "absent.som"], "cannot read the snapshot"),
        (["", "--snapshot", "absent.som"], "a visitor id is one line"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(UserError, match=message):
        forget.main(arguments, standalone_mode=False)
