"""The service with no broker: it follows a file, and keeps its state in a folder.

After a crash it goes on from the last snapshot, and must compute the same rows again, since some
have been written. So whatever the log alone does not decide is saved at once: a turn to another
file, an erasure, and a new category file.
"""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from stream_som.engine import checkpoint
from stream_som.engine.engine import Outcome
from stream_som.errors import UserError
from stream_som.logs.parser import Block
from stream_som.output.assignments import Forgotten, as_frame, json_lines
from stream_som.service.follow.appender import Appender
from stream_som.service.follow.bookmark import Hooks, gists_of
from stream_som.service.follow.folder import Folder, Progress
from stream_som.service.follow.scrub import scrub
from stream_som.service.follow.tail import Place, Tail
from stream_som.service.journal import InputWarnings, note
from stream_som.service.start import Start
from stream_som.service.status import Status
from stream_som.traffic.checkup import Checkup
from stream_som.traffic.views import Views

_IDLE_SECONDS = 0.2  # lets lines gather, since batches are cheaper
_LOCK_SECONDS = 1.0
_BUSY_BYTES = 1 << 20  # a batch this large gains nothing by waiting
_SAVING_SHARE = 0.05  # of the time, at most, goes on the saves that late lines need


class Follower:
    def __init__(self, start: Start, path: Path, folder: Path, status: Status) -> None:
        self._start, self._status, self._settings = start, status, start.settings.serve
        self._path, self._folder = path.absolute(), Folder(folder)
        self._checkup = Checkup(start.front, endless=True)
        self._warnings = InputWarnings(self._checkup)
        self._look_back_at = 0.0
        self._returned: set[bytes] = set()  # erased visitors, whom older lines have brought back

    def run(self) -> None:
        """Follow the log until asked to stop."""
        # While a request waits, it may be `stream-som forget` that holds the folder.
        while self._folder.requests() and not self._folder.acquire(_LOCK_SECONDS):
            if self._status.stopping.is_set():
                return
        if not self._folder.acquire(_LOCK_SECONDS):
            raise UserError(
                f"{self._folder.path} is in use by another service; stop that one first"
            )
        try:
            self.open()
            note("ready", "following the log")
            while not self._status.stopping.is_set():
                if self.step():
                    self._status.stopping.wait(_IDLE_SECONDS)
            self.close()
        finally:
            self._folder.release()

    def open(self) -> None:
        """Take up the work where the snapshot left it. The caller holds the folder."""
        start, saved = self._start, self._folder.load()
        progress = saved.progress if saved else None
        being_rotated = progress and Path(progress.log).name == self._path.name
        if not self._path.exists() and not being_rotated:
            raise UserError(f"{self._path}: no such file")
        if saved:
            self._engine = start.resumed(checkpoint.restore(saved.state, start.fingerprint))
        else:
            self._engine = start.new_engine()
        place = progress.input if progress else Place()
        gists = partial(gists_of, start.front.parser)
        self._tail = Tail(self._path, place, Hooks(gists, self._report_gap, self._status.beat))
        self._output = Appender(self._folder.path, progress.output if progress else None)
        self._erase_again = progress.erase_again if progress else ()
        if progress and progress.categories is not None and start.settings.sections.categories:
            start.front.use_categories(progress.categories)
        self._status.own(self._engine)
        self._process(Views.erasures([]))  # changed settings may have visitors to publish again
        self._save()
        self._status.waiting_for = ""

    def close(self) -> None:
        if self._status.unsaved_lines:
            self._save()
        self._tail.close()
        self._output.close()

    def step(self) -> bool:
        """Do one batch of work. Returns whether there is little enough left to wait for more."""
        status, tail = self._status, self._tail
        status.beat()
        if self._output.caught_up and self._start.front.refresh_categories():
            self._save()
            note("categories_changed", "applying the changed category file")
        # Taken before the read, so that each line that was logged before a request goes first.
        requests = self._folder.requests()
        started, blocks = time.monotonic(), tail.read()
        for block in blocks:
            self._read(block)
            status.delay.observe(time.monotonic() - started)
        self._warnings.review()
        status.input_warnings, status.lag = self._warnings.current, {"file": tail.behind}

        look_back = bool(requests) or time.monotonic() > self._look_back_at
        if tail.at_end and tail.turn(look_back=look_back):
            self._save()
            return False
        if tail.caught_up and (requests or self._erase_again):
            self._erase(requests)
        if 0 < self._settings.rotate_bytes <= self._output.length and self._output.caught_up:
            self._save()
            self._output.rotate()
            self._save()
        due = status.snapshot_time + self._settings.snapshot_seconds
        if status.unsaved_lines and time.time() > due:
            self._save()
        return tail.at_end and sum(len(block.data) for block in blocks) < _BUSY_BYTES

    def _read(self, block: Block) -> None:
        for judged in self._start.front.read(block):
            if self._erase_again:
                visitors = judged.views.visitors
                erased = visitors.take(np.isin(visitors.hashes(), self._erase_again))
                self._returned.update(erased.lines().splitlines())
            self._process(judged.views)
            self._status.events["commits"] += 1
            self._checkup.observe(judged)

    def _process(self, views: Views) -> Outcome:
        with self._status.holding():
            outcome = self._engine.process(views)
        for batch in outcome.assigned:
            self._output.write(json_lines(as_frame([batch], self._engine.settings.map.cols)))
        self._status.committed(self._engine, outcome.published)
        return outcome

    def _erase(self, requests: dict[Path, list[bytes]]) -> None:
        visitors = sorted(self._returned.union(*requests.values()))
        outcome = self._process(Views.erasures(visitors))
        self._save()
        place = self._output.secure()
        self._output.close()
        scrub_outputs(self._folder, visitors, outcome, self._status)
        self._output = Appender(self._folder.path, place)
        if self._erase_again or self._output.length != place.length:
            self._erase_again, self._returned = (), set()
            self._save()
        for request in requests:
            request.unlink()
        note("erased", "erased the visitors that were asked for", visitors=len(visitors))

    def _save(self) -> None:
        started = time.monotonic()
        progress = Progress(
            log=str(self._path),
            input=self._tail.place,
            output=self._output.secure(),
            categories=self._start.front.page_rules.categories_text,
            erase_again=self._erase_again,
        )
        size = self._folder.save(self._engine, self._start.fingerprint, progress)
        self._status.saved(size, time.time())
        self._look_back_at = started + (time.monotonic() - started) / _SAVING_SHARE

    def _report_gap(self) -> None:
        self._status.events["input_gaps"] += 1
        message = "a file of the log is gone, so its unread lines, if any, are lost"
        note("input_gap", message, logging.ERROR)


def scrub_outputs(
    folder: Folder, visitors: Sequence[bytes], erasure: Outcome, status: Status
) -> None:
    """The engine may have known the visitors by other ids too, and the outcome has those."""
    known_as = (batch.visitors for batch in erasure.published if isinstance(batch, Forgotten))
    ids = {*visitors, *(id_ for texts in known_as for id_ in texts.lines().splitlines())}
    for output in folder.outputs():
        with suppress(FileNotFoundError):  # rotated outputs are the user's to delete
            scrub(output, ids, status.beat)
