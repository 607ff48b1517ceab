"""The work that every instance shares: input messages to views messages."""

import json
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import to_text
from stream_som._native.scan import NEWLINE
from stream_som.logs.parser import Block
from stream_som.logs.requests import LINE, MAX_LINE_BYTES, Skip
from stream_som.service.journal import InputWarnings
from stream_som.service.kafka.clients.interface import Batch, Outgoing, Partition
from stream_som.service.kafka.erasures import ErasureList
from stream_som.service.kafka.topics import Topics
from stream_som.service.kafka.views_messages import ViewsMessage, pack_views
from stream_som.service.start import Start
from stream_som.service.status import Status
from stream_som.traffic.checkup import Checkup
from stream_som.traffic.front import Judged
from stream_som.traffic.views import Kind, Views

_MAX_LEAD_SECONDS = 3600  # of log time
_BACKLOG = 1000  # messages
_SILENCE_SECONDS = 2.0
_LETTER_BYTES = 400  # what a dead letter costs a transaction, beside its line
_MAX_LETTERS = 10_000  # for one input message, which cannot be split between transactions
_ESCAPED_BYTES = 6  # the most that JSON makes of one character


class _Input:
    """Batches as one block of lines. A message holds one line or several."""

    def __init__(self, batches: Mapping[Partition, Batch]) -> None:
        self._batches = batches
        parts, ends = zip(*map(_as_lines, batches.values()), strict=True)
        self.block = Block(b"".join(parts))
        self.batch_ends = np.cumsum(list(map(len, parts)))
        starts = (0, *self.batch_ends)
        self._ends = np.concatenate([own + at for own, at in zip(ends, starts, strict=False)])

    def origins(self, places: Array) -> tuple[Array, Array]:
        """The partition and offset of the message at each place in the block."""
        batches, numbers = self._batches.values(), np.searchsorted(self._ends, places, "right")
        partitions = np.repeat([p for _, p in self._batches], [len(b.values) for b in batches])
        return partitions[numbers], np.concatenate([batch.offsets for batch in batches])[numbers]


def _as_lines(batch: Batch) -> tuple[bytes, Array]:
    """The messages with one newline after each, and where each ends."""
    lines, ends = b"\n".join([*batch.values, b""]), np.cumsum(batch.sizes + 1)
    has_own = (batch.sizes > 0) & (np.frombuffer(lines, np.uint8)[ends - 2] == NEWLINE)
    if has_own.any():
        lines = b"\n".join([*[value.removesuffix(b"\n") for value in batch.values], b""])
    return lines, ends - np.cumsum(has_own)


class _DeadLetters:
    """One for each line that could not be read, however many requests it holds."""

    def __init__(self, lines: _Input, topic: str, max_bytes: int) -> None:
        self.values: list[bytes] = []
        self._lines, self._topic, self._last_start = lines, topic, -1
        self._longest = min(MAX_LINE_BYTES, max_bytes // _ESCAPED_BYTES - _LETTER_BYTES)
        self._counts: Counter[tuple[int, int]] = Counter()  # by partition and offset

    def add(self, part: Judged) -> None:
        rows = np.flatnonzero(np.isin(part.skip, (Skip.UNREADABLE, Skip.TOO_LONG)))
        if not len(rows):
            return
        spans = part.requests.spans[rows, LINE]
        origins = np.transpose(self._lines.origins(spans[:, 0])).tolist()
        for row, (start, end), (partition, offset) in zip(
            rows, spans.tolist(), origins, strict=True
        ):
            if start == self._last_start or self._counts[partition, offset] == _MAX_LETTERS:
                continue
            self._last_start = start
            self._counts[partition, offset] += 1
            letter = {
                "reason": Skip(part.skip[row]).name.lower(),
                "topic": self._topic,
                "partition": partition,
                "offset": offset,
                "line": to_text(part.block.data[start : min(end, start + self._longest)]),
            }
            self.values.append(json.dumps(letter).encode())


class FrontTask:
    def __init__(self, start: Start, topics: Topics, status: Status) -> None:
        self._start, self._topics, self._status = start, topics, status
        self._max_bytes = start.settings.kafka.max_message_bytes
        self._checkup = Checkup(start.front, endless=True)
        self._warnings = InputWarnings(self._checkup)
        self._reached: dict[Partition, float] = {}  # log time
        self._heard: dict[Partition, float] = {}  # wall time

    def weigh(self, batch: Batch) -> Array:
        """What each input message may cost a transaction, in bytes."""
        if not self._topics.dead_letters:
            return batch.sizes
        lines = np.array([value.count(b"\n") + 1 for value in batch.values])
        return np.asarray(batch.sizes + _LETTER_BYTES * lines)

    def assigned(self, partitions: Sequence[Partition]) -> None:
        self._reached, self._heard = {}, dict.fromkeys(partitions, time.monotonic())

    def process(self, batches: Mapping[Partition, Batch], erasures: ErasureList) -> list[Outgoing]:
        self._start.front.refresh_categories()
        lines = _Input(batches)
        views, places, letters = self._read(lines)
        bounds = np.searchsorted(places, lines.batch_ends[:-1])
        for partition, times in zip(batches, np.split(views.events["time"], bounds), strict=True):
            self._heard[partition] = time.monotonic()
            if len(times):
                self._reached[partition] = float(np.median(times[-31:]))
        erasures.refresh()
        if any(erasures.reaches(p, batch.offsets[0]) for (_, p), batch in batches.items()):
            origins, ids = lines.origins(places), (views.visitors, views.cookies, views.pseudonyms)
            views = _without(views, np.any([erasures.erased_since(i, *origins) for i in ids], 0))
        if len(batches) > 1:  # one visitor's lines may be spread over partitions
            views = views.take(np.argsort(views.events["time"], kind="stable"))

        offsets = {self._topics.input: {p: batch.next_offset for (_, p), batch in batches.items()}}
        message = ViewsMessage(views, min(batch.sent_at for batch in batches.values()), offsets)
        packed = list(pack_views(message, self._start.fingerprint, self._max_bytes))
        messages = [Outgoing(self._topics.views[0], packed, partition=0)]
        return [*messages, Outgoing(self._topics.dead_letters, letters)] if letters else messages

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

    def _read(self, lines: _Input) -> tuple[Views, Array, list[bytes]]:
        """The views, the place of each in the block, and the dead letters."""
        views, places = [Views.erasures([])], [np.zeros(0, np.int32)]
        letters = _DeadLetters(lines, self._topics.input, self._max_bytes)
        for part in self._start.front.read(lines.block):  # each is large, so none is kept
            if len(part.rows):
                views.append(part.views.take(np.arange(len(part.rows))))  # a copy of just these
                places.append(part.requests.spans[part.rows, LINE, 0])
            else:
                views[0].skipped[:] += part.views.skipped
            self._checkup.observe(part)
            if self._topics.dead_letters:
                letters.add(part)
        self._warnings.review()
        self._status.input_warnings = self._warnings.current
        return Views.concat(views), np.concatenate(places), letters.values


def _without(views: Views, erased: Array) -> Views:
    skipped = views.skipped.copy()
    skipped[Skip.OPTED_OUT] += np.count_nonzero(views.events["kind"][erased] == Kind.VIEW)
    return views.take(np.flatnonzero(~erased))._replace(skipped=skipped)
