"""The service with no broker: it follows a file, and keeps its state in a folder."""

import logging
import time
from pathlib import Path

from filelock import FileLock, Timeout

from stream_som.engine import checkpoint
from stream_som.errors import UserError
from stream_som.logs.parser import Block
from stream_som.output.assignments import as_frame, json_lines
from stream_som.service.follow.appender import Appender
from stream_som.service.follow.tail import Tail
from stream_som.service.journal import InputWarnings, note
from stream_som.service.start import Start
from stream_som.service.status import Status
from stream_som.storage import snapshot
from stream_som.traffic.checkup import Checkup

_IDLE_SECONDS = 0.2


class Follower:
    def __init__(self, start: Start, path: Path, folder: Path, status: Status) -> None:
        self._start, self._status, self._settings = start, status, start.settings.serve
        self._lock = FileLock(folder / "lock")
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise UserError(f"{folder} is in use by another service; stop that one first") from None
        self._snapshot = folder / "snapshot.som"
        for draft in folder.glob(".snapshot.som.*.draft"):  # left by a kill
            draft.unlink()
        state = snapshot.load(self._snapshot) if self._snapshot.exists() else {}
        if state and "input" not in state:
            raise UserError(
                f"{self._snapshot} is from a replay; give it to --from, with a new --state"
            )
        self._name = path.name
        if not path.exists() and state.get("name") != path.name:  # else it is being rotated
            raise UserError(f"{path}: no such file")
        stored = checkpoint.restore(state, start.fingerprint) if state else None
        self._engine = start.resumed(stored) if stored else start.new_engine()
        self._tail = Tail(path, state.get("input"), self._report_gap)
        self._output = Appender(folder, state.get("output"))
        self._checkup = Checkup(start.front)
        self._warnings = InputWarnings(self._checkup)

    def run(self) -> None:
        status = self._status
        self._save()
        status.own(self._engine)
        status.waiting_for = ""
        note("ready", "following the log")
        while not status.stopping.is_set():
            status.beat()
            started, blocks = time.monotonic(), self._tail.read()
            status.lag = {"file": self._tail.behind}
            for block in blocks or ():
                self._process(block)
                status.delay.observe(time.monotonic() - started)
            if 0 < self._settings.rotate_bytes <= self._output.length and self._output.caught_up:
                self._save()
                self._output.rotate()
                self._save()
            if (
                status.unsaved_lines
                and time.time() > status.snapshot_time + self._settings.snapshot_seconds
            ):
                self._save()
            if not status.lag["file"]:  # let lines gather, since batches are cheaper
                status.stopping.wait(
                    0 if blocks and len(blocks[0].data) > 1 << 20 else _IDLE_SECONDS
                )
        self._save()

    def _process(self, block: Block) -> None:
        for judged in self._start.front.read(block):
            with self._status.holding():
                outcome = self._engine.process(judged.views)
            if outcome.assigned:
                frame = as_frame(outcome.assigned, self._engine.settings.map.cols)
                self._output.write(json_lines(frame))
            self._status.committed(self._engine, outcome.published)
            self._status.events["commits"] += 1
            self._checkup.observe(judged)
        self._warnings.review()

    def _save(self) -> None:
        places = {"input": self._tail.place, "output": self._output.secure(), "name": self._name}
        snapshot.save(
            self._snapshot, checkpoint.capture(self._engine, self._start.fingerprint, **places)
        )
        self._status.saved(self._snapshot.stat().st_size, time.time())

    def _report_gap(self) -> None:
        self._status.events["input_gaps"] += 1
        message = "the file being read is gone, so its unread lines, if any, are lost"
        note("input_gap", message, logging.ERROR)
