"""The work that every instance shares: input messages to views messages."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import to_text
from stream_som.logs.parser import Block
from stream_som.logs.requests import LINE, MAX_LINE_BYTES, Skip
from stream_som.service.journal import InputWarnings
from stream_som.service.kafka.client import Batch, Outgoing, Partition
from stream_som.service.kafka.messages import MAX_MESSAGE_BYTES
from stream_som.service.kafka.topics import Topics
from stream_som.service.kafka.views_messages import ViewsMessage, pack_views
from stream_som.service.start import Start
from stream_som.traffic.checkup import Checkup
from stream_som.traffic.front import Judged
from stream_som.traffic.views import Views

_MAX_LEAD_SECONDS = 3600  # of log time
_BACKLOG = 1000  # messages
_SILENCE_SECONDS = 2.0


class FrontTask:
    def __init__(self, start: Start, topics: Topics) -> None:
        self._start, self._topics = start, topics
        self._checkup = Checkup(start.front)
        self._warnings = InputWarnings(self._checkup)
        self._reached: dict[Partition, float] = {}  # log time
        self._heard: dict[Partition, float] = {}  # wall time

    def assigned(self, partitions: Sequence[Partition]) -> None:
        self._reached, self._heard = {}, dict.fromkeys(partitions, time.monotonic())

    def process(self, batches: Mapping[Partition, Batch]) -> list[Outgoing]:
        parts = [_as_lines(batch.values) for batch in batches.values()]
        block = Block(b"".join(parts))
        judged = list(self._start.front.read(block))
        views = Views.concat([part.views for part in judged])
        places = np.concatenate([part.requests.spans[part.rows, LINE, 0] for part in judged])
        bounds = np.searchsorted(places, np.cumsum(list(map(len, parts)))[:-1])
        for partition, times in zip(batches, np.split(views.events["time"], bounds), strict=True):
            self._heard[partition] = time.monotonic()
            if len(times):
                self._reached[partition] = float(np.median(times[-31:]))
        if len(batches) > 1:  # one visitor's lines may be spread over partitions
            views = views.take(np.argsort(views.events["time"], kind="stable"))
        for part in judged:
            self._checkup.observe(part)
        self._warnings.review()

        sources = {
            self._topics.input: {p: batch.offsets[-1] + 1 for (_, p), batch in batches.items()}
        }
        message = ViewsMessage(views, min(batch.sent_at for batch in batches.values()), sources)
        packed = list(pack_views(message, self._start.fingerprint, MAX_MESSAGE_BYTES))
        messages = [Outgoing(self._topics.views[0], packed, partition=0)]
        if self._topics.dead_letters and (letters := list(_dead_letters(batches, judged))):
            messages.append(Outgoing(self._topics.dead_letters, letters))
        return messages

    def running_ahead(self, lag: Callable[[Partition], int]) -> set[Partition]:
        """The partitions that should wait for others in a backlog. A silent one holds up none."""
        recent = time.monotonic() - _SILENCE_SECONDS
        behind = [
            self._reached.get(partition, 0.0)
            for partition, heard in self._heard.items()
            if heard > recent and lag(partition) > _BACKLOG
        ]
        limit = min(behind, default=np.inf) + _MAX_LEAD_SECONDS
        ahead = {partition for partition, reached in self._reached.items() if reached > limit}
        self._heard |= dict.fromkeys(ahead, time.monotonic())  # silent only because it waits
        return ahead


def _as_lines(values: Sequence[bytes]) -> bytes:
    """A message holds one line or several, with or without a last newline."""
    return b"\n".join([*(value.removesuffix(b"\n") for value in values), b""])


def _dead_letters(batches: Mapping[Partition, Batch], judged: Sequence[Judged]) -> Iterator[bytes]:
    ends: Array | None = None
    for part in judged:
        for row in np.flatnonzero(np.isin(part.skip, (Skip.UNREADABLE, Skip.TOO_LONG))):
            if ends is None:
                sources = [(*p, offset) for p, batch in batches.items() for offset in batch.offsets]
                values = (value for batch in batches.values() for value in batch.values)
                ends = np.cumsum([len(value.removesuffix(b"\n")) + 1 for value in values])
            start, end = part.requests.spans[row, LINE]
            topic, partition, offset = sources[int(np.searchsorted(ends, start, "right"))]
            letter = {
                "reason": Skip(part.skip[row]).name.lower(),
                "topic": topic,
                "partition": partition,
                "offset": offset,
                "line": to_text(part.block.data[start : min(end, start + MAX_LINE_BYTES)]),
            }
            yield json.dumps(letter).encode()
