"""The one loop that every instance runs, and its one way to recover."""

import gc
import logging
import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import closing

from kafka.errors import KafkaError

from stream_som.errors import UserError
from stream_som.service.journal import note
from stream_som.service.kafka import failures
from stream_som.service.kafka.back_task import BackTask
from stream_som.service.kafka.client import (
    REQUEST_SECONDS,
    Batch,
    Interrupted,
    Member,
    Outgoing,
    Partition,
    library,
    within,
)
from stream_som.service.kafka.cluster import Cluster, MissingRecords
from stream_som.service.kafka.front_task import FrontTask
from stream_som.service.kafka.offsets import Positions, recover_expired
from stream_som.service.kafka.store import Store
from stream_som.service.kafka.topics import Topics
from stream_som.service.start import Start
from stream_som.service.status import Status

_GATHER_SECONDS = 0.1  # lets a trickle form batches, at the cost of this much delay at each half
_CHECK_SECONDS = 5.0
_JOIN_SECONDS = 150.0  # beyond the time that the group waits for a busy member
_MAX_BACKOFF_SECONDS = 10.0


def serve(start: Start, status: Status) -> None:
    """Run until asked to stop. After any failure, drop the clients and the state, and restore."""
    kafka = start.settings.kafka
    topics, client = Topics.of(kafka), library(kafka)
    topics.check_names()
    front = FrontTask(start, topics)
    # A new producer under the same id aborts whatever the old one left open.
    transactional_id = f"{kafka.group}-{secrets.token_hex(8)}"
    reached, backoff = False, 0.25
    while not status.stopping.is_set():
        started = time.monotonic()
        try:
            with Cluster(kafka) as cluster:
                reached = True
                _prepare(start, topics, cluster)
                subscribed = [topics.input, topics.views[0]]
                with closing(client.member(kafka, subscribed, transactional_id)) as member:
                    try:
                        _Session(start, topics, cluster, member, front, status).run()
                    except MissingRecords:  # if they are truly lost, `_prepare` says so next
                        raise Interrupted("records were deleted behind a newer snapshot") from None
                    finally:
                        status.waiting_for, status.lag = "reconnecting to Kafka", {}
                        status.own(None)
        except (Interrupted, KafkaError, client.error, OSError) as error:
            if fatal := failures.fatal(error, kafka, reached=reached):
                raise fatal from None
            backoff = (
                0.25 if time.monotonic() > started + 60 else min(2 * backoff, _MAX_BACKOFF_SECONDS)
            )
            status.waiting_for = failures.describe(error)
            status.events["recoveries"] += 1
            note("recovering", f"{status.waiting_for}; trying again", logging.WARNING)
            status.beat()
            status.stopping.wait(backoff)


def _prepare(start: Start, topics: Topics, cluster: Cluster) -> None:
    topics.prepare(cluster)
    # Check before joining, or this instance's views would poison the others' topic.
    store = Store(cluster, topics)
    store.check_whole()
    if manifest := store.manifest():
        if manifest["key"] != start.fingerprint:
            raise UserError(
                "this --group runs under another key; set STREAM_SOM_SECRET to that key"
            )
        recover_expired(cluster, store, topics)


class _Session:
    """The life of one consumer and producer."""

    def __init__(
        self,
        start: Start,
        topics: Topics,
        cluster: Cluster,
        member: Member,
        front: FrontTask,
        status: Status,
    ) -> None:
        self._start, self._topics, self._cluster = start, topics, cluster
        self._member, self._front, self._status = member, front, status
        self._positions = Positions(cluster, topics, status)
        self._back: BackTask | None = None
        self._assignment, self._polled_at = -1, 0.0
        self._paused: set[Partition] = set()

    def run(self) -> None:
        status, check_at = self._status, time.monotonic() + _CHECK_SECONDS
        status.waiting_for, stable_at = "joining the group", time.monotonic()
        while not status.stopping.is_set():
            status.beat()
            batches = self._poll()
            number, partitions = self._member.assignment
            stable_at = stable_at if partitions is None else time.monotonic()
            if (
                time.monotonic()
                > stable_at + _JOIN_SECONDS + self._start.settings.kafka.session_seconds
            ):
                raise Interrupted("joining the group has taken too long")
            if partitions is None:
                status.waiting_for = "joining the group"
            elif number != self._assignment:  # what was just polled may predate it, so read again
                self._assignment = number
                self._adopt(partitions)
            else:
                self._work(batches)
                self._steer(partitions)
            if time.monotonic() > check_at:  # an idle client would not notice that Kafka is gone
                self._topics.check(self._cluster)
                check_at = time.monotonic() + _CHECK_SECONDS
        if self._back and self._member.assignment.number == self._assignment:
            self._back.stop()

    def _poll(self) -> dict[Partition, Batch]:
        """Input gathers while the last batch is worked on, so that time counts towards the wait."""
        wait = max(self._polled_at + _GATHER_SECONDS - time.monotonic(), 0.0)
        batches = self._member.poll(0.0 if self._back and self._back.busy else wait)
        self._polled_at = time.monotonic()
        return batches

    def _adopt(self, partitions: Sequence[Partition]) -> None:
        views = self._topics.views
        offsets = self._positions.start(partitions)
        self._member.start_at(offsets)
        self._member.set_paused(partitions, False)
        self._paused = set()
        self._front.assigned([partition for partition in partitions if partition != views])
        # The state is still good if no one else has moved the offset.
        if self._back and self._back.ready and offsets.get(views) == self._back.offset:
            self._back.rewind()
        else:
            self._back = None
            self._status.own(None)
            gc.collect()  # a failed session is a cycle, and may hold gigabytes of old state
            if views in offsets:
                self._back = BackTask(
                    self._start,
                    self._topics,
                    self._cluster,
                    self._status,
                    self._commit_views,
                    offsets[views],
                )
        note("assigned", "joined the group", partitions=[f"{t}/{p}" for t, p in partitions])

    def _work(self, batches: dict[Partition, Batch]) -> None:
        back, views = self._back, self._topics.views
        for partition, batch in batches.items():
            self._positions.advance(partition, batch.offsets)
        if back and views in batches:
            back.accept(batches.pop(views))
        assigned = back.step() if back else None
        out = self._front.process(batches) if batches else []
        offsets = {partition: batch.offsets[-1] + 1 for partition, batch in batches.items()}
        if back and assigned is not None:
            self._commit(out + assigned, {**offsets, views: back.offset})
            back.committed()
        elif offsets:
            self._commit(out, offsets)
        self._status.waiting_for = "restoring the map" if back and not back.ready else ""

    def _steer(self, partitions: Sequence[Partition]) -> None:
        views, lags = self._topics.views, {p: self._member.lag(p) for p in partitions}
        paused = self._front.running_ahead(lags.__getitem__)
        if self._back and self._back.full:
            paused.add(views)
        for changed, pause in ((paused - self._paused, True), (self._paused - paused, False)):
            if changed:
                self._member.set_paused(sorted(changed), pause)
        self._paused = paused
        behind = {"views": lags.pop(views) + self._back.queued} if self._back else {}
        self._status.lag = {"input": sum(lags.values()), **behind}

    def _commit_views(self, out: Sequence[Outgoing], offset: int) -> None:
        self._commit(out, {self._topics.views: offset})

    def _commit(self, out: Sequence[Outgoing], offsets: Mapping[Partition, int]) -> None:
        count = sum(len(messages.values) for messages in out)
        within(2 * REQUEST_SECONDS + count / 10_000, lambda: self._member.commit(out, offsets))
        self._status.events["commits"] += 1
        self._status.beat()
