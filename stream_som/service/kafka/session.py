"""The life of one consumer and producer: poll, work, commit, and follow the group's changes."""

import gc
import math
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from stream_som.service.journal import note
from stream_som.service.kafka.claims import Claim
from stream_som.service.kafka.clients.failures import Interrupted, within
from stream_som.service.kafka.clients.interface import (
    REQUEST_SECONDS,
    Batch,
    Mark,
    Outgoing,
    Partition,
    transaction_seconds,
)
from stream_som.service.kafka.cluster import Cluster
from stream_som.service.kafka.erasures import ErasureList
from stream_som.service.kafka.front_task import FrontTask
from stream_som.service.kafka.inbox import Inbox
from stream_som.service.kafka.instance import Instance
from stream_som.service.kafka.offsets import Positions
from stream_som.service.kafka.owner import Owner, Phase
from stream_som.service.kafka.store import Store

_GATHER_SECONDS = 0.1  # lets a trickle form batches, at the cost of this much delay at each half
_POLL_SECONDS = 1.0  # the longest between polls while the inbox has work
_CHECK_SECONDS = 5.0
_STEADY_SECONDS = 1.0  # of work with no failure, after which an instance has recovered
_JOIN_SECONDS = 150.0  # beyond the time that the group waits for a busy member


class Session:
    """Without a front, it reads no input and can only own the map."""

    def __init__(
        self, instance: Instance, cluster: Cluster, claim: Claim, front: FrontTask | None
    ) -> None:
        self._instance, self._topics, self._status = instance, instance.topics, instance.status
        self._cluster, self._claim, self._front = cluster, claim, front
        self._views = self._topics.views
        self._positions = Positions(cluster, self._topics, self._status)
        self._erasures = ErasureList(cluster, self._topics)
        self._inbox = Inbox()
        # The two halves' kernels run side by side. One lasting thread keeps to one heap.
        self._parser = ThreadPoolExecutor(1)
        self._owner: Owner | None = None
        self._assignment = -1
        self._claimed = False  # whether the manifest has this instance's topics and key
        self._readable: set[Partition] = set()  # the input partitions that may be read now
        self._paused: set[Partition] = set()
        self._polled_at, self._took_messages = -math.inf, False
        self._steady_at = math.inf
        subscribed = [self._views[0], *([self._topics.input] if front else [])]
        # A new producer under the same id aborts whatever the old one left open.
        transactional_id = f"{self._topics.group}-{instance.name}"
        self._member = cluster.library.member(instance.kafka, subscribed, transactional_id)

    def close(self) -> None:
        self._parser.shutdown()
        self._drop_owner()
        self._status.waiting_for, self._status.lag = "reconnecting to Kafka", {}
        self._member.close()

    def run(self, until_views_offset: float = math.inf) -> None:
        """Until asked to stop, or until the owner's mark reaches an offset."""
        status, check_at = self._status, time.monotonic() + _CHECK_SECONDS
        status.waiting_for, stable_at = "joining the group", time.monotonic()
        session_seconds = self._instance.kafka.session_seconds
        while not self._has_stopped(until_views_offset):
            if not self._instance.recovering:
                status.beat()
            self._poll()
            number, partitions = self._member.assignment
            if partitions is None:
                status.waiting_for = "joining the group"
                # An owner that is stopping waits too, as it must when all are stopped together.
                patience = _CHECK_SECONDS if status.stopping.is_set() else _JOIN_SECONDS
                if time.monotonic() > stable_at + session_seconds + patience:
                    raise Interrupted("joining the group has taken too long")
                continue
            stable_at = time.monotonic()
            if self._became_claimed() or number != self._assignment:
                self._assignment = number
                self._adopt(partitions)
            else:
                self._work()
                self._steer(partitions)
            if time.monotonic() > check_at:  # an idle client would not notice that Kafka is gone
                if self._front:
                    self._topics.check(self._cluster)
                check_at = time.monotonic() + _CHECK_SECONDS

    def _has_stopped(self, until_views_offset: float) -> bool:
        owner, stopping = self._owner, self._status.stopping
        if owner and owner.phase is Phase.SERVING and owner.mark.offset >= until_views_offset:
            stopping.set()
        if not self._front and not owner and self._assignment >= 0:
            stopping.set()  # the map is another's
        if owner and stopping.is_set():
            owner.stop()
            return owner.phase is Phase.STOPPED
        return stopping.is_set()

    def _poll(self) -> None:
        """Input gathers while the last batch is worked on, so that time counts towards the wait."""
        now, waiting = time.monotonic(), self._inbox.partitions
        working = self._took_messages and bool(waiting)
        if working and now < self._polled_at + _POLL_SECONDS:
            return
        if self._member.assignment.number == self._assignment:
            assigned = set(self._member.assignment.partitions or ())
            self._pause(waiting | (assigned - self._readable - {self._views}))
        busy = working or (self._owner and self._owner.busy)
        wait = 0.0 if busy else max(self._polled_at + _GATHER_SECONDS - now, 0.0)
        self._inbox.add(self._member.poll(wait))
        self._polled_at = time.monotonic()

    def _pause(self, paused: set[Partition]) -> None:
        for changed, pause in ((paused - self._paused, True), (self._paused - paused, False)):
            if changed:
                self._member.set_paused(sorted(changed), pause)
        self._paused = paused

    def _became_claimed(self) -> bool:
        """No input is read until a manifest agrees with this instance. Of two sites that start
        together in one group, only one can commit the first, and the other is then refused."""
        owner = self._owner
        if self._claimed or (owner and owner.phase in (Phase.RESTORING, Phase.CLAIMING)):
            return False
        manifest = Store(self._cluster, self._topics).manifest()
        self._claimed = manifest is not None and self._claim.is_settled(manifest)
        return self._claimed

    def _adopt(self, partitions: Sequence[Partition]) -> None:
        """Read from the committed offsets. What has been polled may predate them."""
        marks = self._positions.start(partitions)
        self._member.start_at({partition: mark.offset for partition, mark in marks.items()})
        self._member.set_paused(partitions, False)
        self._inbox, self._paused, self._readable = Inbox(), set(), set()
        if self._front:
            self._front.assigned([p for p in partitions if p != self._views])
        mark = marks.get(self._views)
        # The state is still good if no one else has committed since.
        if not (self._owner and self._owner.mark == mark):
            self._drop_owner()
            gc.collect()  # an old owner is a cycle, and may hold gigabytes
            if mark:
                self._owner = Owner(
                    self._instance, self._cluster, self._claim, mark, self._next_views
                )
        self._steer(partitions)
        note("assigned", "joined the group", partitions=[f"{t}/{p}" for t, p in partitions])

    def _drop_owner(self) -> None:
        if self._owner:
            self._owner.close()
        self._owner = None
        self._status.own(None)

    def _next_views(self) -> Batch | None:
        if batch := self._inbox.take_one(self._views):
            self._positions.advance(self._views, batch.offsets)
            self._took_messages = True
        return batch

    def _work(self) -> None:
        owner, self._took_messages = self._owner, False
        batches = self._take_input()
        marks = {partition: Mark(batch.next_offset) for partition, batch in batches.items()}
        parsing = self._parser.submit(self._parse, batches) if batches else None
        transaction = owner.step() if owner else None
        messages = parsing.result() if parsing else []
        if owner and transaction:
            first = {p: Mark(offset) for p, offset in (transaction.input_offsets or {}).items()}
            self._commit(
                messages + transaction.messages, {**marks, **first, self._views: owner.mark}
            )
            owner.committed()
        elif marks:
            self._commit(messages, marks)
        self._report(owner.phase if owner else Phase.SERVING)

    def _parse(self, batches: Mapping[Partition, Batch]) -> list[Outgoing]:
        assert self._front
        return self._front.process(batches, self._erasures)

    def _report(self, phase: Phase) -> None:
        """Restoring is no progress after a failure, which may come again at the same point."""
        now, waiting = time.monotonic(), "" if self._claimed else "waiting for the first owner"
        self._status.waiting_for = waiting if phase is Phase.SERVING else phase.value
        if phase not in (Phase.MENDING, Phase.SERVING):
            self._steady_at = math.inf
        self._steady_at = min(self._steady_at, now + _STEADY_SECONDS)
        self._instance.recovering &= now < self._steady_at

    def _take_input(self) -> dict[Partition, Batch]:
        if not self._front or self._status.stopping.is_set():
            return {}
        limit = self._instance.budget.input_bytes
        batches = self._inbox.take(self._readable, limit, self._front.weigh)
        for partition, batch in batches.items():
            self._positions.advance(partition, batch.offsets)
            self._took_messages = True
        return batches

    def _steer(self, partitions: Sequence[Partition]) -> None:
        lags = {partition: self._lag(partition) for partition in partitions}
        if self._front and self._claimed:
            ahead = self._front.running_ahead(lags.__getitem__)
            self._readable = set(partitions) - ahead - {self._views}
        behind = {"views": lags.pop(self._views)} if self._owner else {}
        self._status.lag = {"input": sum(lags.values()), **behind}

    def _lag(self, partition: Partition) -> int:
        first = self._inbox.next_offset(partition)
        waiting = 0 if first is None else self._member.position(partition) - first
        return self._member.lag(partition) + waiting

    def _commit(self, messages: Sequence[Outgoing], marks: Mapping[Partition, Mark]) -> None:
        budget, started = self._instance.budget, time.monotonic()
        patience = transaction_seconds(self._instance.kafka) + 2 * REQUEST_SECONDS
        try:
            within(patience, lambda: self._member.commit(messages, marks))
        finally:  # a transaction that has timed out has also taken too long
            budget.took(time.monotonic() - started)
        self._status.events["commits"] += 1
