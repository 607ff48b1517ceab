"""The one instance that holds the views partition, and with it the map.

Why each line counts exactly once
---------------------------------

1. A front commits its views messages in one transaction with the input offsets that they came
   from. So each input line is in the views topic once.
2. The engine is deterministic. Its state and its output follow from a snapshot and the views
   after it, whoever computes them.
3. The owner commits output in one transaction with its *mark*: the offset of the next views
   message, and how many rows of output from before that offset it still *owes*. One message can
   give millions of rows, which go out over many transactions while the debt counts down.
4. A new owner loads the snapshot, and replays the views up to the mark. Of the replay's output it
   keeps the last rows, as many as are owed, and drops the rest, which has been published.
5. A snapshot is taken only when nothing is owed, and counts only once its manifest is committed
   with the mark. Records are deleted only behind a committed manifest.
6. Kafka refuses a transaction from a member that has lost its partitions. After any failure the
   owner is thrown away with its engine, so no one builds on work that was not committed.

Step 2 holds only for one version and one set of settings, so a change to either is saved before
any view is read under it. If another version published the output that is replayed, the two may
disagree. The visitors then keep their published segments, and the output is mended.

The phases
----------

    RESTORING --> CLAIMING --> MENDING --> SERVING --> STOPPED

Each is a generator. It yields messages to commit with the mark, and is resumed only if they were
committed. It yields `None` to let the session poll. `CLAIMING` and `MENDING` are often skipped.
"""

import logging
import re
import secrets
import time
from collections.abc import Callable, Generator
from enum import Enum
from typing import NamedTuple

import msgspec

from stream_som import __version__
from stream_som.service.journal import note
from stream_som.service.kafka import mending, output_topics
from stream_som.service.kafka.claims import Claim
from stream_som.service.kafka.clients.failures import Interrupted, Refused
from stream_som.service.kafka.clients.interface import Batch, Mark, Outgoing, Partition
from stream_som.service.kafka.cluster import Cluster
from stream_som.service.kafka.instance import Instance
from stream_som.service.kafka.manifest import Manifest
from stream_som.service.kafka.outbox import Outbox, Published
from stream_som.service.kafka.store import Store, Stored, Upload
from stream_som.service.kafka.views_messages import ViewsMessage, pack_views, unpack_views
from stream_som.traffic.views import Views

_VIEWS_PER_ROW = 3  # a transaction reads at most this many views for each row of its budget
_ROWS_PER_MESSAGE = 10  # what a views message costs even when it is empty
_UPLOAD_WAIT_SECONDS = 0.05


class Phase(Enum):
    RESTORING = "restoring the map"
    CLAIMING = "saving the map"  # as a new deployment's, or under a new version, setting or topic
    MENDING = "publishing the table"
    SERVING = "serving"
    STOPPED = "stopped"


class Transaction(NamedTuple):
    messages: list[Outgoing]
    input_offsets: dict[Partition, int] | None = None  # a new deployment's first ones


Steps = Generator[Transaction | None, None, None]


class Owner:
    def __init__(
        self,
        instance: Instance,
        cluster: Cluster,
        claim: Claim,
        mark: Mark,
        next_views: Callable[[], Batch | None],
    ) -> None:
        self.phase, self.mark = Phase.RESTORING, mark
        self._instance, self._topics, self._status = instance, instance.topics, instance.status
        self._cluster, self._claim, self._next_views = cluster, claim, next_views
        self._store, self._outbox = Store(cluster, self._topics), Outbox()
        self._stored: Stored
        self._manifest: Manifest | None = None
        self._upload: Upload | None = None
        self._must_claim = self._must_mend = self._stopping = False
        self._input_offsets: dict[Partition, int] = {}
        self._saves = instance.saves
        self._catalogue = output_topics.Catalogue(self._topics.segments)
        self._uncounted: tuple[list[Published], list[float]] = ([], [])  # and when it was sent
        self._steps = self._run()

    @property
    def busy(self) -> bool:
        """Whether it has work that needs no new message."""
        return self.phase is not Phase.SERVING or bool(self._outbox) or self._stopping

    def step(self) -> Transaction | None:
        """Do a bounded piece of work. What comes back must be committed with `mark`."""
        transaction = next(self._steps, None)
        if transaction:
            # The stamp makes each mark unique, so it shows whether another owner has committed.
            text = f"owed={len(self._outbox)} stamp={secrets.token_hex(8)}"
            self.mark = Mark(self._stored.views_offset, text)
        return transaction

    def committed(self) -> None:
        """Count the last step's work in the metrics."""
        if self.phase is Phase.SERVING:
            (published, sent_at), self._uncounted = self._uncounted, ([], [])
            self._status.committed(self._stored.engine, published)
            for moment in sent_at:
                self._status.delay.observe(max(time.time() - moment, 0.0))

    def stop(self) -> None:
        """Head for `STOPPED`. A serving owner leaves a snapshot, so that nothing needs replay."""
        self._stopping = True
        if self.phase is not Phase.SERVING:
            self.close()

    def close(self) -> None:
        self.phase = Phase.STOPPED
        self._steps.close()
        if self._upload:
            self._upload.cancel()

    def _run(self) -> Steps:
        started = time.monotonic()
        note("restoring", "taking over the map")
        yield from self._restore()
        if self._must_claim:
            self.phase = Phase.CLAIMING
            yield from self._make_claim()
        assert self._manifest
        self._store.trim(self._manifest)  # the last owner may have died before it did
        if not self._manifest.output_mended:
            self.phase = Phase.MENDING
            yield from self._mend(self._manifest)
        self.phase = Phase.SERVING
        self._status.own(self._stored.engine)
        seconds, visitors = time.monotonic() - started, self._stored.engine.figures.visitors
        note("owner", "holding the map", seconds=round(seconds, 2), visitors=visitors)
        yield from self._serve()
        self.phase = Phase.STOPPED

    # RESTORING

    def _restore(self) -> Steps:
        manifest = self._manifest = self._store.manifest()
        if not manifest:
            if self.mark.offset:  # the first owner saves before it reads any view
                raise self._store.lost()
            yield from self._found()
            return
        same_output = self._claim.is_settled(manifest)
        stored = self._stored = yield from self._store.load(manifest)
        diverges = stored.version != __version__ and stored.views_offset < self.mark.offset
        if diverges:
            yield from self._inherit()
        counted = stored.engine.figures.lines.sum()
        self._saves.restored(manifest)
        # Learning from views that another version has published could retire its segments.
        stored.engine.frozen = diverges and stored.engine.figures.ordered
        yield from self._replay()
        stored.engine.frozen = False
        self._report_saved(manifest, counted)
        if diverges:
            yield from self._keep_published_segments(manifest.output_topic)
        self._must_mend = diverges or not same_output or self._output_was_taken(manifest)
        if self._must_mend:
            self._outbox.keep_last(0)
        while self._outbox:
            yield Transaction(self._output())
        settings, stored.engine = stored.engine.settings, self._instance.resume(stored.engine)
        self._must_claim = (
            self._must_mend
            or stored.version != __version__
            or repr(settings.of_model()) != repr(stored.engine.settings.of_model())
        )
        self._must_mend |= not manifest.output_mended

    def _found(self) -> Steps:
        engine, self._input_offsets = self._instance.found(self._cluster)
        self._stored = Stored(engine, self._instance.key, __version__)
        for (topic, number), offset in self._input_offsets.items():
            self._stored.input_offsets.setdefault(topic, {})[number] = offset
        yield from self._inherit()
        self._must_claim = self._must_mend = True

    def _inherit(self) -> Steps:
        """Applications know the ids in the catalogue's topic, whichever model issued them."""
        entries = yield from output_topics.read_catalogue(self._cluster, self._topics.segments)
        if entries:
            self._stored.engine.inherit(entries)

    def _replay(self) -> Steps:
        stored, debt = self._stored, re.match(r"owed=(\d+)", self.mark.note)
        owed = int(debt[1]) if debt else 0
        for found in self._store.views(range(stored.views_offset, self.mark.offset), stored.key):
            if found:
                self._process(*found)
                self._outbox.keep_last(owed)
            yield None
        stored.views_offset = max(stored.views_offset, self.mark.offset)

    def _keep_published_segments(self, topic: str) -> Steps:
        for published in output_topics.read_segments(self._cluster, topic):
            if published:
                self._stored.engine.hold(*published)
            yield None

    def _output_was_taken(self, manifest: Manifest) -> bool:
        """Whether, since this deployment last ran, its output was made anew or used by another."""
        ends = self._cluster.end_offsets(self._cluster.partitions(self._topics.output))
        if not any(ends.values()) and next(self._stored.engine.figures.table(), None):
            return True
        return self._claim.rival_saved_since(manifest.saved_at)

    # CLAIMING

    def _make_claim(self) -> Steps:
        """Save at once. Until that is committed, fronts wait and nothing is published."""
        upload = self._start_upload(mended=not self._must_mend)
        yield from _until_done(upload)
        upload.check()
        # New settings may have rows to publish. The engine gives those with its next message.
        nudge = ViewsMessage(Views.erasures([]), time.time(), {})
        packed = pack_views(nudge, self._stored.key, self._instance.kafka.max_message_bytes)
        views = [Outgoing(self._topics.views[0], list(packed))] if self._manifest else []
        yield Transaction([self._store.record(upload.manifest), *views], self._input_offsets)
        self._finish_upload(upload)

    # MENDING

    def _mend(self, manifest: Manifest) -> Steps:
        # Two deployments that start together both pass the first check. By now both have saved.
        if rival := self._claim.live_rival():
            raise Interrupted(rival)
        engine, budget = self._stored.engine, self._instance.budget
        yield Transaction([self._catalogue.update(engine)])
        for rows in mending.corrections(self._cluster, self._topics.output, engine, budget):
            yield rows and Transaction([rows])
        self._manifest = msgspec.structs.replace(manifest, output_mended=True)
        yield Transaction([self._store.record(self._manifest)])

    # SERVING

    def _serve(self) -> Steps:
        while not self._stopping or self._outbox:
            if self._upload and self._upload.is_done():
                yield from self._end_save(self._upload)
            elif self._upload or not self._saves.due():
                yield self._read_views()
            elif self._outbox:  # a snapshot must wait until nothing is owed
                yield Transaction(self._output())
            else:
                self._saves.attempted()
                self._start_upload(mended=True)
        if self._saves.unsaved:
            yield Transaction([self._catalogue.update(self._stored.engine)])
            if self._upload:
                self._upload.cancel()
                yield from _until_done(self._upload)
            upload = self._start_upload(mended=True)
            yield from _until_done(upload)
            yield from self._end_save(upload)

    def _read_views(self) -> Transaction | None:
        stored, rows, views = self._stored, self._instance.budget.rows, 0
        published, sent_at = self._uncounted
        while not self._stopping and len(self._outbox) < rows and views < _VIEWS_PER_ROW * rows:
            if not (batch := self._next_views()):
                break
            message = unpack_views(batch.values[0], stored.key)
            with self._status.holding():
                published += self._process(batch.next_offset, message)
            sent_at.append(message.sent_at)
            views += len(message.views.events) + _ROWS_PER_MESSAGE
            self._catalogue.touch()
        if views or self._outbox or self._catalogue.is_due(stored.engine):
            return Transaction(self._output())
        return None

    def _process(self, next_offset: int, message: ViewsMessage) -> list[Published]:
        self._stored.views_offset = next_offset
        published = self._stored.process(message).published
        self._outbox.add(published)
        self._saves.processed(message, next_offset)
        return published

    def _output(self) -> list[Outgoing]:
        """One transaction's worth of what is owed, with the segments that it names."""
        engine, taken = self._stored.engine, self._outbox.take(self._instance.budget.rows)
        messages = list(output_topics.rows(self._topics.output, taken, engine))
        if self._catalogue.is_due(engine):
            messages.append(self._catalogue.update(engine))
        return messages

    def _start_upload(self, *, mended: bool) -> Upload:
        assert not self._outbox
        note("saving", "saving a snapshot")
        self._upload = Upload(self._cluster, self._topics, self._stored, mended)
        return self._upload

    def _end_save(self, upload: Upload) -> Steps:
        """The last snapshot and the views after it are still whole, so a failure loses nothing."""
        try:
            upload.check()
            yield Transaction([self._store.record(upload.manifest)])
            self._finish_upload(upload)
        except (Interrupted, Refused) as error:
            self._upload = None
            self._status.events["save_failures"] += 1
            note("save_failed", f"cannot save a snapshot: {error}", logging.ERROR)

    def _finish_upload(self, upload: Upload) -> None:
        manifest = self._manifest = upload.manifest
        self._store.trim(manifest)
        self._upload = None
        self._saves.saved(manifest)
        self._report_saved(manifest, upload.lines)
        seconds = round(time.time() - manifest.saved_at, 2)
        note("saved", "saved a snapshot", bytes=manifest.bytes, seconds=seconds)

    def _report_saved(self, manifest: Manifest, lines: int) -> None:
        self._status.saved(manifest.bytes, manifest.saved_at)
        self._status.unsaved_lines = int(self._stored.engine.figures.lines.sum() - lines)


def _until_done(upload: Upload) -> Steps:
    while not upload.is_done(_UPLOAD_WAIT_SECONDS):
        yield None
