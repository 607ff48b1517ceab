"""Sends log files to a topic, a line to a message."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts
from stream_som.logs.merge import steady, timed_lines
from stream_som.logs.parser import Block, Parser
from stream_som.logs.requests import MAX_BATCH_BYTES, MAX_LINE_BYTES
from stream_som.service.kafka import topics
from stream_som.service.kafka.clients.failures import within
from stream_som.service.kafka.clients.interface import REQUEST_SECONDS, Outgoing
from stream_som.service.kafka.cluster import connected
from stream_som.settings import Settings

_TICK_SECONDS = 0.05


def feed(blocks: Iterable[Block], settings: Settings, topic: str, speed: float | None) -> int:
    """Returns how many lines were stored. A missing topic is made, with one partition."""
    topics.check_name(topic)
    parser, pace = Parser(settings.logs, settings.identity), _Pace(speed)
    sent, header = 0, ""
    with connected(settings.kafka) as cluster:
        partitions = len(cluster.partitions(topic))
        if not partitions:
            topics.create(cluster, topic, topics.Plan(partitions := 1, {}, {}))
        with closing(cluster.library.producer(settings.kafka)) as producer:
            for block in blocks:
                if block.header != header:
                    header = block.header
                    logging.getLogger(__name__).warning("serve needs logs.format = %a", header)
                lines, times, clients = timed_lines(parser, block)
                # A client's lines share a partition, and so keep their order.
                places = clients % partitions
                for rows in pace.release(times):
                    out = [
                        Outgoing(topic, _values(lines.take(rows[places[rows] == p])), partition=p)
                        for p in np.unique(places[rows]).tolist()
                    ]
                    within(6 * REQUEST_SECONDS, partial(producer.send, out))
                    sent += len(rows)
    return sent


def _values(lines: Texts) -> list[bytes]:
    """A line that is too long to be read is cut, so that the broker takes it and it is counted.

    Only JSON can hold several requests, and so be longer than one.
    """
    is_json = np.isin(lines.data[lines.starts], tuple(b"{["))
    longest = np.where(is_json, MAX_BATCH_BYTES, MAX_LINE_BYTES)
    ends = np.minimum(lines.ends, lines.starts + longest + 1)
    return lines._replace(ends=ends).lines().split(b"\n")[:-1]


class _Pace:
    """Holds lines back until their time, at some multiple of real time."""

    def __init__(self, speed: float | None) -> None:
        self._speed = speed
        self._reached = 0
        self._origin: tuple[int, float] | None = None  # log time and wall time

    def release(self, times: Array) -> Iterator[Array]:
        if not self._speed or not (times >= 0).any():
            yield np.arange(len(times))
            return
        first = int(times[times >= 0][:3].min())
        self._origin = self._origin or (first, time.monotonic())
        times = steady(times, max(self._reached, self._origin[0]))
        due, done = self._origin[1] + (times - self._origin[0]) / self._speed, 0
        self._reached = int(times[-1])
        while done < len(due):
            if (wait := due[done] - time.monotonic()) > 0:
                time.sleep(max(wait, _TICK_SECONDS))
            ready = int(np.searchsorted(due, time.monotonic(), "right"))
            yield np.arange(done, ready)
            done = ready
