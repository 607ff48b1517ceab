"""An erasure in a follow folder comes after the lines logged before it, and leaves no id."""

import os
import shutil
import threading
from collections import Counter

import pytest
import zstandard

from stream_som import Segmenter
from stream_som.errors import UserError
from stream_som.service.follow.folder import Folder
from stream_som.service.follow.follower import Follower
from stream_som.service.follow.forget import forget
from stream_som.service.follow.scrub import scrub
from stream_som.service.status import Status
from stream_som.traffic.views import Views
from tests.service.follow.logs import Log
from tests.service.follow.running import caught_up, follower, rows_in
from tests.support import QUICK, ROOT, as_bytes, eventually, json_lines, line

ID = b"erasable-person"


def reading(first, last):
    """Sixty people read on three subjects, and one of them is `ID`."""
    subjects = ("sport", "food", "travel")
    return [
        line(
            f"/{subjects[(n % 60 + n // 400) % 3]}/{n * n % 997}",
            at=7 * n + n * n % 5,
            client=f"203.0.113.{n % 60}",
            user=f"user{n % 60}" if n % 60 else ID.decode(),
        )
        for n in range(first, last)
    ]


def holders(folder, visitor=ID):
    """The files that hold the id, compressed or not."""

    def content(file):
        data = file.read_bytes()
        packed = data[data.find(zstandard.FRAME_HEADER) :] if file.suffix == ".som" else None
        return zstandard.ZstdDecompressor().decompressobj().decompress(packed) if packed else data

    return sorted(file.name for file in folder.iterdir() if visitor in content(file))


def expected(before, after):
    segmenter = Segmenter(QUICK)
    rows = [row for row in segmenter.process(before) if row["visitor"] != ID.decode()]
    segmenter.engine.process(Views.erasures([ID]))
    return rows + segmenter.process(after)


@pytest.fixture
def log(tmp_path):
    made = Log(tmp_path)
    made.write(as_bytes(reading(0, 500)))
    return made


@pytest.mark.parametrize("ending", ["stopped", "killed"])
def test_lines_logged_before_the_erasure_cannot_bring_the_visitor_back(log, tmp_path, ending):
    state = tmp_path / "state"
    running = caught_up(follower(log, state, {"serve.rotate_bytes": 5000}))
    log.write(as_bytes(reading(500, 900)))
    caught_up(running)
    assert len(holders(state)) >= 2
    if ending == "stopped":
        running.close()
    log.rotate()
    log.write(as_bytes(reading(900, 1200)))

    forget(state, [ID, b"nobody"])
    assert holders(state) == []
    log.write(as_bytes(reading(1200, 1500)))
    caught_up(follower(log, state))
    assert rows_in(state) == expected(reading(0, 1200), reading(1200, 1500))


def test_a_running_service_erases_and_a_kill_does_not_undo_it(log, tmp_path):
    state = tmp_path / "state"
    running, held = caught_up(follower(log, state)), Folder(state)
    assert held.acquire()
    log.write(as_bytes(reading(500, 900)))
    asking = threading.Thread(target=forget, args=(state, [ID]))
    asking.start()
    eventually(held.requests)
    caught_up(running)
    asking.join()
    held.release()
    assert holders(state) == []
    log.write(as_bytes(reading(900, 1200)))
    caught_up(running)
    caught_up(follower(log, state))
    assert rows_in(state) == expected(reading(0, 900), reading(900, 1200))


def test_without_the_key_it_is_done_at_once_and_again_at_the_next_start(log, tmp_path, monkeypatch):
    state = tmp_path / "state"
    caught_up(follower(log, state)).close()
    log.write(as_bytes(reading(500, 900)))
    monkeypatch.setenv("STREAM_SOM_SECRET", "not the service's")
    forget(state, [ID])
    assert holders(state) == []
    running = caught_up(follower(log, state))
    assert (running.status.lines.sum(), holders(state)) == (400, [])
    log.write(as_bytes(reading(900, 1000)))
    caught_up(running).close()
    assert "snapshot.som" in holders(state)


def test_a_service_that_starts_during_an_erasure_waits_for_it(log, tmp_path, monkeypatch):
    monkeypatch.setattr("stream_som.service.follow.follower._LOCK_SECONDS", 0.01)
    state, status = tmp_path / "state", Status()
    start, erasing = caught_up(follower(log, state)).start, Folder(state)
    assert erasing.acquire()
    request = erasing.ask_to_forget([ID])
    service = threading.Thread(target=Follower(start, log.path, state, status).run)
    service.start()
    service.join(0.2)
    assert service.is_alive()
    erasing.release()
    eventually(lambda: not request.exists())
    status.stopping.set()
    service.join()
    assert holders(state) == []


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write in another user's folder")
def test_root_leaves_the_files_to_the_service_s_user(log, tmp_path):
    state = tmp_path / "state"
    caught_up(follower(log, state)).close()
    os.chown(state, 4242, 4242)
    forget(state, [ID])
    assert Counter(file.stat().st_uid for file in state.iterdir()).keys() == {4242}


def test_a_folder_with_no_sound_state_is_refused_and_keeps_no_id(tmp_path):
    with pytest.raises(UserError, match="holds no snapshot"):
        forget(tmp_path, [ID])
    (tmp_path / "snapshot.som").write_bytes(b"junk")
    with pytest.raises(UserError, match="not a stream-som snapshot"):
        forget(tmp_path, [ID])
    assert list(tmp_path.glob("*.ids")) == []


@pytest.mark.parametrize("order", ["abab", "baba", "aa", "bb", "aab", "baa"])
def test_scrubbing_keeps_the_other_rows_and_the_file_s_length(tmp_path, order):
    rows = {"a": '{"visitor":"é\\"\\\\xe9","views":1}\n', "b": '{"visitor":"é","views":1}\n'}
    file = tmp_path / "assignments.jsonl"
    file.write_text("".join(map(rows.get, order)))
    size = file.stat().st_size
    scrub(file, ['é"'.encode() + b"\xe9"], lambda: None)
    assert json_lines(file.read_text()) == json_lines(rows["b"] * order.count("b"))
    assert file.stat().st_size == size * ("b" in order)


def test_a_folder_from_the_first_release(tmp_path):
    shutil.copytree(ROOT / "tests/stored/format-1-follow", tmp_path, dirs_exist_ok=True)
    state = tmp_path / "state"
    forget(state, [b"u54"])
    assert holders(state, b"u54") == [] != holders(state, b"u30")
    running = caught_up(follower(Log(tmp_path), state, {"sections.max": 64}))
    assert (running.status.lines.sum(), holders(state, b'"u54"')) == (200, [])
    with running.status.holding() as engine:
        assert engine.figures.assignment(b"u54") is None


def test_an_id_that_is_not_utf8_is_erased_as_it_was_published(log, tmp_path):
    state, name = tmp_path / "state", ID + b"\xe9"
    log.path.write_bytes(log.path.read_bytes().replace(ID, name))
    caught_up(follower(log, state)).close()
    (published,) = {row["visitor"] for row in rows_in(state) if ID.decode() in row["visitor"]}
    forget(state, [published.encode()])
    assert holders(state) == []
