"""Following a file through kills and rotations gives exactly what a replay does."""

import random
import shutil
import time

from stream_som import Segmenter
from stream_som.service.follow.appender import Appender
from tests.service.follow.logs import Log
from tests.service.follow.running import caught_up, follower, rows_in
from tests.support import (
    QUICK,
    ROOT,
    as_bytes,
    eventually,
    json_lines,
    line,
    set_options,
    site_lines,
)


def test_work_done_again_is_not_written_again(tmp_path):
    output = Appender(tmp_path, None)
    output.write(b"a\n")
    place = output.secure()
    output.write(b"b\nc\nhalf")
    again = Appender(tmp_path, place)
    again.write(b"b\n")
    assert (tmp_path / "assignments.jsonl").read_bytes() == b"a\nb\nc\nhalf"
    again.write(b"c\nd\n")
    assert (tmp_path / "assignments.jsonl").read_bytes() == b"a\nb\nc\nd\n"


def test_a_deleted_output_file_is_made_again(tmp_path):
    output = Appender(tmp_path, None)
    output.write(b"a\n")
    (tmp_path / "assignments.jsonl").unlink()
    output.write(b"b\n")
    assert (tmp_path / "assignments.jsonl").read_bytes() == b"b\n"


def test_late_lines_keep_their_turn_after_a_crash(tmp_path):
    log, state, lines = Log(tmp_path), tmp_path / "state", site_lines(4000)
    log.write(as_bytes(lines[:1000]))
    caught_up(follower(log, state))
    with log.path.open("ab", buffering=0) as old:
        log.rotate()
        for first, write in ((1000, log.write), (2000, old.write), (3000, log.write)):
            write(as_bytes(lines[first:][:1000]))
            caught_up(follower(log, state))  # each is dropped unsaved, as by a kill
    assert rows_in(state) == Segmenter(QUICK).process(lines)


def test_files_with_ids_are_closed_to_other_users(tmp_path):
    log, state = Log(tmp_path), tmp_path / "state"
    log.write(as_bytes(site_lines(2000)))
    caught_up(follower(log, state, {"serve.rotate_bytes": 100})).close()
    assert len(list(state.glob("assignments*"))) == 2
    assert [path for path in (state, *state.iterdir()) if path.stat().st_mode & 0o007] == []


def test_a_folder_from_the_first_release_goes_on(tmp_path):
    """It had read 500 of the 700 lines that are now in the rotated file."""
    shutil.copytree(ROOT / "tests/stored/format-1-follow", tmp_path, dirs_exist_ok=True)
    log, state = Log(tmp_path), tmp_path / "state"
    log.write(as_bytes([line(f"/food/{n}", at=5000 + n * n, user="u9") for n in range(10)]))
    before = rows_in(state)
    running = caught_up(follower(log, state, {"sections.max": 64}))
    with running.status.holding() as engine:
        assert (engine.figures.lines.sum(), running.status.lines.sum()) == (710, 210)
        assert engine.figures.visitors == 60
    assert running.status.events["input_gaps"] == 0
    assert rows_in(state)[: len(before)] == before != rows_in(state)
    assert [path for path in (state, *state.iterdir()) if path.stat().st_mode & 0o007] == []


def test_through_kills_and_rotations(tmp_path, launch):
    log, state, lines, chance = (
        Log(tmp_path),
        tmp_path / "state",
        site_lines(24_000),
        random.Random(0),
    )
    settings = set_options(QUICK | {"serve.snapshot_seconds": 0.5, "serve.rotate_bytes": 100_000})
    arguments = ["--follow", log.path, "--state", state, *settings]
    service = launch(*arguments).ready()
    assert "in use by another service" in launch(*arguments).failure(2)
    for part in range(24):
        log.write(as_bytes(lines[part * 1000 :][:1000]))
        time.sleep(chance.uniform(0, 0.3))
        if part % 6 == 3:
            service.kill()
        if part % 2:
            log.rotate("rename")
        if part % 6 == 5:
            service = launch(*arguments).ready()

    def written():
        return "".join(
            file.read_text() for file in sorted(state.glob("assignments*.jsonl"), key=str)
        )

    expected = Segmenter(QUICK).process(lines)
    eventually(lambda: written().count("\n") >= len(expected))
    assert service.metric("input_gaps_total") == 0
    service.stop()
    assert json_lines(written()) == expected
    assert len(list(state.glob("assignments-*"))) >= 1
    assert "another key" in launch(*arguments, STREAM_SOM_SECRET="wrong").failure(2)


def test_a_changed_category_file_applies_at_once_and_at_the_same_line_after_a_kill(tmp_path):
    log, state, table = Log(tmp_path), tmp_path / "state", tmp_path / "categories.csv"
    settings, lines = {"sections.categories": str(table)}, site_lines(6000)
    table.write_text("path,category\n/football/*,Ball games\n")
    log.write(as_bytes(lines[:2000]))
    running = caught_up(follower(log, state, settings))
    table.write_text("path,category\n/football/*,Kicking\n/markets/*,Money\n")
    log.write(as_bytes(lines[2000:]))
    caught_up(running)
    written = rows_in(state)
    assert "Kicking" in running.start.front.page_rules.categories_text
    table.write_text("path,category\n/football/*,Soccer\n")
    again = caught_up(caught_up(follower(log, state, settings)))
    assert rows_in(state) == written
    assert "Soccer" in again.start.front.page_rules.categories_text


def test_changing_the_secret_keeps_the_segments_and_no_visitor(tmp_path):
    log, lines = Log(tmp_path), site_lines(6000)
    log.write(as_bytes(lines[:5000]))
    old = caught_up(follower(log, tmp_path / "old"))
    log.rotate()
    old.close()
    log.write(as_bytes(lines[5000:]))
    new = follower(log, tmp_path / "new", secret="another", warm=tmp_path / "old/snapshot.som")
    with old.status.holding() as before, new.status.holding() as after:
        assert (after.figures.names, after.figures.visitors) == (before.figures.names, 0)
    assert caught_up(new).status.lines.sum() == 1000
    assert rows_in(tmp_path / "new")
