"""What every instance runs, and its one way to recover."""

import logging
import random
import time
from contextlib import closing
from functools import partial

from stream_som.errors import RunError
from stream_som.service.journal import note
from stream_som.service.kafka import founding
from stream_som.service.kafka.claims import Claim
from stream_som.service.kafka.clients.failures import Interrupted
from stream_som.service.kafka.cluster import Cluster
from stream_som.service.kafka.front_task import FrontTask
from stream_som.service.kafka.instance import Instance
from stream_som.service.kafka.offsets import recover_expired
from stream_som.service.kafka.session import Session
from stream_som.service.kafka.store import Store
from stream_som.service.kafka.topics import MissingInput, Topics
from stream_som.service.start import Start
from stream_som.service.status import Status

_FIRST_BACKOFF_SECONDS, _LAST_BACKOFF_SECONDS = 0.25, 10.0
_STEADY_SECONDS = 60  # a session that lasted this long starts the back-off afresh


def serve(start: Start, status: Status) -> None:
    """Run until asked to stop. After any failure, drop the clients and the state, and restore."""
    kafka, topics = start.settings.kafka, Topics.of(start.settings.kafka)
    topics.check_names()
    founding.start_time_ms(kafka.start_at)
    found, seconds = partial(founding.found, start, topics), start.settings.serve.snapshot_seconds
    instance = Instance(kafka, topics, start.fingerprint, status, seconds, found, start.resumed)
    front = FrontTask(start, topics, status)
    reached, backoff = False, _FIRST_BACKOFF_SECONDS
    while not status.stopping.is_set():
        started = time.monotonic()
        try:
            with Cluster(kafka) as cluster:
                reached = True
                claim = _prepare(instance, cluster)
                with closing(Session(instance, cluster, claim, front)) as session:
                    session.run()
        except Interrupted as error:
            if not reached:
                raise RunError(str(error)) from None
            status.waiting_for = str(error)
            instance.recovering = not isinstance(error, MissingInput)
            if not instance.recovering:
                status.beat()
            status.events["recoveries"] += 1
            note("recovering", f"{error}; trying again", logging.WARNING)
            steady = time.monotonic() > started + _STEADY_SECONDS
            backoff = _FIRST_BACKOFF_SECONDS if steady else min(2 * backoff, _LAST_BACKOFF_SECONDS)
            status.stopping.wait(backoff * random.uniform(0.5, 1))  # so that two fall out of step


def _prepare(instance: Instance, cluster: Cluster) -> Claim:
    topics = instance.topics
    claim = Claim(cluster, topics, instance.key)
    claim.check()
    topics.prepare(cluster)
    topics.check(cluster)
    if manifest := Store(cluster, topics).whole_manifest():
        recover_expired(cluster, topics, manifest)
    return claim
