"""Where a new deployment starts: with which engine, and at which input offsets."""

import logging
from datetime import UTC, datetime

from stream_som.errors import UserError
from stream_som.service.journal import note
from stream_som.service.kafka.clients.interface import EARLIEST, LATEST, Partition
from stream_som.service.kafka.cluster import Cluster
from stream_som.service.kafka.erasures import ErasureList
from stream_som.service.kafka.instance import Founding
from stream_som.service.kafka.store import read_input_offsets
from stream_som.service.kafka.topics import Topics
from stream_som.service.start import Start
from stream_som.storage import snapshot
from stream_som.traffic.views import Views


def start_time_ms(start_at: str) -> int | None:
    """`kafka.start_at` as Kafka takes it.

    >>> start_time_ms("2026-03-01T09:30:00+01:00"), start_time_ms("2026-03-01")
    (1772353800000, 1772323200000)
    """
    named = {"": None, "earliest": EARLIEST, "latest": LATEST}
    if start_at in named:
        return named[start_at]
    try:
        moment = datetime.fromisoformat(start_at)
    except ValueError:
        raise UserError(
            f"kafka.start_at is {start_at!r}; give earliest, latest, or a time such as"
            " 2026-03-01T09:30:00Z"
        ) from None
    return max(int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000), 0)


def found(start: Start, topics: Topics, cluster: Cluster) -> Founding:
    offsets = _chosen_offsets(cluster, topics) or _exported_offsets(start, cluster, topics)
    engine, erasures = start.new_engine(), ErasureList(cluster, topics)
    erasures.refresh()
    held = engine.figures.ids()
    if erased := [visitor for visitors in held for visitor in erasures.among(visitors)]:
        engine.process(Views.erasures(erased))  # mending the output gives them their tombstones
    return engine, offsets


def _chosen_offsets(cluster: Cluster, topics: Topics) -> dict[Partition, int]:
    if (time_ms := start_time_ms(cluster.kafka.start_at)) is None:
        return {}
    ends = cluster.end_offsets(cluster.partitions(topics.input))
    at_time = cluster.offsets_at(ends, time_ms)
    return {p: offset if offset >= 0 else ends[p] for p, offset in at_time.items()}


def _exported_offsets(start: Start, cluster: Cluster, topics: Topics) -> dict[Partition, int]:
    if not start.warm:
        return {}
    tree = snapshot.load(start.warm)
    with snapshot.unsound_refused():
        offsets = read_input_offsets(tree.get("sources", {})).get(topics.input)
    firsts = cluster.first_offsets(cluster.partitions(topics.input))
    if offsets is None:
        message = (
            f"{start.warm} holds no offsets of the topic {topics.input}, so all of that is read;"
            " if the snapshot has counted some of it, give --start-at"
        )
        note("no_offsets", message, logging.WARNING)
        return {}
    if tree.get("cluster") != cluster.brokers().cluster_id:
        raise UserError(
            f"{start.warm} was exported from another cluster, whose offsets mean nothing here;"
            " give --start-at, with earliest if none of this cluster's lines has been counted"
        )
    return {partition: offsets.get(partition[1], first) for partition, first in firsts.items()}
