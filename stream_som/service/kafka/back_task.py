"""The work of the one instance that owns the views partition, and with it the map."""

import json
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from typing import Any

import numpy as np

from stream_som import __version__
from stream_som.engine.segments.registry import GENERAL
from stream_som.output.assignments import Assigned, Forgotten
from stream_som.service.journal import note
from stream_som.service.kafka import messages
from stream_som.service.kafka.client import Batch, Outgoing
from stream_som.service.kafka.cluster import Cluster
from stream_som.service.kafka.store import Steps, Store, Stored, finish
from stream_som.service.kafka.topics import Topics
from stream_som.service.kafka.views_messages import unpack_views
from stream_som.service.start import Start
from stream_som.service.status import Status

_ROWS_AT_ONCE = 40_000
_QUEUE_BYTES = 32 << 20
_CATALOGUE_SECONDS = 30
_MAX_UNSAVED_LINES = 50_000_000  # bounds the views topic, and the replay after a kill

Commit = Callable[[Sequence[Outgoing], int], None]
"""Commits messages together with an offset of the views topic."""


class BackTask:
    def __init__(
        self,
        start: Start,
        topics: Topics,
        cluster: Cluster,
        status: Status,
        commit: Commit,
        offset: int,
    ) -> None:
        self._start, self._topics, self._cluster, self._status = start, topics, cluster, status
        self._store, self._commit_at = Store(cluster, topics), commit
        self.offset = offset  # as committed
        self._queue: deque[tuple[int, bytes]] = deque()
        self._stored: Stored | None = None
        self._job: Steps | None = self._take_over()
        self._catalogue_names: dict[int, str] = {}
        self._catalogue_due = np.inf
        self._retired: list[dict[str, Any]] = []
        self._uncommitted: tuple[list[Assigned | Forgotten], list[float]] = ([], [])

    @property
    def ready(self) -> bool:
        return self._stored is not None

    @property
    def busy(self) -> bool:
        return bool(self._job or self._queue)

    @property
    def full(self) -> bool:
        return sum(len(value) for _, value in self._queue) > _QUEUE_BYTES

    @property
    def queued(self) -> int:
        return len(self._queue)

    def accept(self, batch: Batch) -> None:
        self._queue.extend(zip(batch.offsets, batch.values, strict=True))

    def rewind(self) -> None:
        """After a rebalance, the consumer reads again from the committed offset."""
        self._queue.clear()

    def step(self) -> list[Outgoing] | None:
        """Do some work. Messages that come back must be committed with `offset`."""
        if self._job:
            if next(self._job, "done"):
                self._job = None
            return None
        assert self._stored
        status, due = (
            self._status,
            self._stored.saved_at + self._start.settings.serve.snapshot_seconds,
        )
        if status.unsaved_lines > (0 if time.time() > due else _MAX_UNSAVED_LINES):
            self._job = self._save(self._stored)
            return None
        if not self._queue and time.monotonic() < self._catalogue_due:
            return None
        return self._process(self._stored)

    def _process(self, stored: Stored) -> list[Outgoing]:
        published, sent_at = self._uncommitted = [], []
        rows, engine = 0, stored.engine
        while self._queue and rows < _ROWS_AT_ONCE:
            offset, value = self._queue.popleft()
            message = unpack_views(value, stored.key)
            with self._status.holding():
                published += engine.process(message.views).published
            stored.note_sources(message)
            stored.offset = self.offset = offset + 1
            sent_at.append(message.sent_at)
            rows += len(message.views.events) + 10
            self._catalogue_due = min(self._catalogue_due, time.monotonic() + _CATALOGUE_SECONDS)
        out = list(messages.output(self._topics.output, published, engine.settings.map.cols))
        changed = engine.ordered and engine.model.registry.names() != self._catalogue_names
        if changed or time.monotonic() >= self._catalogue_due:
            out.append(self._catalogue(stored))
        return out

    def committed(self) -> None:
        assert self._stored
        published, sent_at = self._uncommitted
        self._status.committed(self._stored.engine, published)
        for moment in sent_at:
            self._status.delay.observe(max(time.time() - moment, 0.0))

    def stop(self) -> None:
        """Leave a snapshot, so that the next owner has nothing to replay."""
        if self._job and self._stored:
            finish(self._job)
        elif self._stored and self._status.unsaved_lines:
            self._commit([self._catalogue(self._stored)])
            finish(self._save(self._stored))

    def _commit(self, out: Sequence[Outgoing]) -> None:
        self._commit_at(out, self.offset)

    def _catalogue(self, stored: Stored) -> Outgoing:
        registry = stored.engine.model.registry
        retired = [entry for entry in registry.retired if entry not in self._retired]
        self._retired, self._catalogue_due = list(registry.retired), np.inf
        self._catalogue_names = registry.names() if stored.engine.ordered else {}
        return messages.catalogue_entries(self._topics.segments, stored.engine, retired)

    def _save(self, stored: Stored) -> Steps:
        started = time.monotonic()
        note("saving", "saving a snapshot")
        yield from self._store.save(stored, self._commit)
        self._status.saved(stored.size, stored.saved_at)
        seconds = round(time.monotonic() - started, 2)
        note("saved", "saved a snapshot", bytes=stored.size, seconds=seconds)

    def _take_over(self) -> Steps:
        started, start = time.monotonic(), self._start
        note("restoring", "taking over the map")
        stored = yield from self._store.load(start.fingerprint)
        if not stored and self.offset:  # the first owner saves before it reads any view
            raise self._store.lost()
        stored = stored or Stored(start.new_engine(), start.fingerprint)
        before, lines = stored.engine, stored.engine.lines.sum()
        # Another version would not replay to what was published, so it publishes anew.
        diverges = stored.version != __version__ and (
            stored.offset < self.offset or not stored.size
        )
        listed = (yield from self._listed_segments()) if diverges else {}
        before.model.registry.skip_ids(max(listed, default=0))
        yield from self._store.catch_up(stored, self.offset)
        self._status.saved(stored.size, stored.saved_at)
        self._status.unsaved_lines = int(before.lines.sum() - lines)
        stored.engine = start.resumed(before)
        republish = diverges or stored.output_topic != self._topics.output
        if republish:
            yield from self._republish(stored, listed)
        # Views are replayed under their snapshot's settings, so new ones need a new snapshot.
        changed = repr(before.settings.of_model()) != repr(start.settings.of_model())
        if republish or changed or stored.version != __version__:
            yield from self._save(stored)
        self._stored = stored
        self._status.own(stored.engine)
        seconds, visitors = round(time.monotonic() - started, 2), len(stored.engine.visitors)
        note("owner", "holding the map", seconds=seconds, visitors=visitors)

    def _listed_segments(self) -> Generator[None, None, dict[int, dict[str, Any]]]:
        """The catalogue as its topic has it."""
        listed: dict[int, dict[str, Any]] = {}
        for records in self._cluster.read_all((self._topics.segments, 0)):
            listed |= {
                int(record.key): json.loads(record.value) for record in records if record.value
            }
            yield
        return listed

    def _republish(self, stored: Stored, listed: dict[int, dict[str, Any]]) -> Steps:
        """Make the output topics hold what the state does."""
        engine, registry = stored.engine, stored.engine.model.registry
        known = {*registry.names(), *(entry["id"] for entry in registry.retired)}
        registry.retired += [
            {"id": id_, "name": entry["name"], "successor": GENERAL}
            for id_, entry in listed.items()
            if id_ not in known and entry["status"] == "live"
        ]
        self._commit([self._catalogue(stored)])
        for first in range(0, len(engine.visitors), _ROWS_AT_ONCE):
            held = engine.standing(
                np.arange(first, min(first + _ROWS_AT_ONCE, len(engine.visitors)))
            )
            if len(held.rows):
                self._commit(
                    list(messages.output(self._topics.output, [held], engine.settings.map.cols))
                )
            yield
        stored.output_topic = self._topics.output
