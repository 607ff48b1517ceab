"""A deployment's state in Kafka: the last whole snapshot, and the views that came after it.

A snapshot goes to the state topic in chunks, outside any transaction, under a name of its own.
It counts only once a manifest names it, so chunks from a failed or deposed writer do no harm.
"""

import concurrent.futures
import io
import secrets
import threading
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from stream_som.engine import checkpoint
from stream_som.engine.engine import Engine, Outcome
from stream_som.errors import RunError, UserError
from stream_som.service.kafka import manifest as manifests
from stream_som.service.kafka.clients.failures import Denied, OffsetGone, in_background, within
from stream_som.service.kafka.clients.interface import REQUEST_SECONDS, Outgoing
from stream_som.service.kafka.cluster import Cluster
from stream_som.service.kafka.manifest import Manifest
from stream_som.service.kafka.topics import Topics
from stream_som.service.kafka.views_messages import (
    InputOffsets,
    ViewsMessage,
    unpack_views,
)
from stream_som.storage import snapshot

_MANIFEST = b"manifest"
# Under a quota, the broker makes every producer wait for as long as the last chunk was worth.
_CHUNK_BYTES = 256 << 10
_CHUNK_SECONDS = 6 * REQUEST_SECONDS


@dataclass
class Stored:
    """An engine, and where it stands in the topics."""

    engine: Engine
    key: str  # the fingerprint of the secret
    version: str  # of the program that saved it
    views_offset: int = 0
    input_offsets: InputOffsets = field(default_factory=dict)

    def process(self, message: ViewsMessage) -> Outcome:
        self.note_input(message)
        return self.engine.process(message.views)

    def note_input(self, message: ViewsMessage) -> None:
        for topic, offsets in message.input_offsets.items():
            self.input_offsets.setdefault(topic, {}).update(offsets)


class MissingViews(RunError):
    def __init__(self, topic: str) -> None:
        super().__init__(
            f"records that the model needs are gone from the topic {topic}, so its state cannot be"
            " rebuilt; start a new --group, warm --from an exported snapshot"
        )


class Store:
    """A reading raises `OffsetGone` if the owner saves meanwhile, and deletes behind it."""

    def __init__(self, cluster: Cluster, topics: Topics) -> None:
        self._cluster, self._topics = cluster, topics

    def manifest(self) -> Manifest | None:
        """The latest, or nothing before the first snapshot."""
        while True:
            with suppress(OffsetGone):  # there is a newer one
                return self._last_manifest()

    def _last_manifest(self) -> Manifest | None:
        state = self._topics.state
        span, size = self._cluster.spans([state])[state], 2  # a manifest and its commit marker
        while span:
            found = [v for k, v in self._cluster.messages(state, span[-size:]) if k == _MANIFEST]
            if found:
                return manifests.decode(found[-1])
            span, size = span[:-size], min(4 * size, 64)
        return None

    def whole_manifest(self) -> Manifest | None:
        """The same, but fail unless every view since its snapshot is there."""
        # In this order, an owner that saves meanwhile cannot make records seem lost.
        first, manifest = self._cluster.first_offset(self._topics.views), self.manifest()
        if first > (manifest.views_offset if manifest else 0):
            raise MissingViews(self._topics.views[0]) if manifest else self.lost()
        return manifest

    def required_manifest(self) -> Manifest:
        """For a command that works on an existing deployment."""
        exists = self._cluster.shapes([self._topics.state[0]])
        if not (manifest := self.whole_manifest() if exists else None):
            raise UserError(f"the group {self._topics.group} has no saved state; check --group")
        return manifest

    def load(self, manifest: Manifest) -> Generator[None, None, Stored]:
        """The snapshot, under the settings that it was saved with."""
        state, name, file = self._topics.state, manifest.snapshot.encode(), io.BytesIO()
        held = self._cluster.spans([state])[state]
        span = range(max(held.start, manifest.chunks_offset), held.stop)
        for found in self._cluster.read({state: span}):
            if found:
                pairs = zip(found[1].keys, found[1].values, strict=True)
                file.writelines(value for key, value in pairs if key == name)
            yield
        if file.tell() < manifest.bytes:
            raise self.lost() if self.manifest() == manifest else OffsetGone("a newer snapshot")
        file.seek(0)
        tree = snapshot.decode(file, f"in the topic {state[0]}")
        file.close()
        with snapshot.unsound_refused():
            offsets = read_input_offsets(tree["sources"])
            engine = checkpoint.restore(tree)
            return Stored(engine, tree["key"], tree["version"], manifest.views_offset, offsets)

    def views(self, span: range, key: str) -> Iterator[tuple[int, ViewsMessage] | None]:
        """Each views message in a span, with the offset after it. `None` is a pause."""
        for found in self._cluster.read({self._topics.views: span}):
            if found:
                for offset, value in zip(found[1].offsets.tolist(), found[1].values, strict=True):
                    yield offset + 1, unpack_views(value, key)
            yield None

    def record(self, manifest: Manifest) -> Outgoing:
        """The message that makes a snapshot the current one, once it is committed."""
        return Outgoing(self._topics.state[0], [manifests.encode(manifest)], [_MANIFEST])

    def trim(self, manifest: Manifest) -> None:
        """Delete what a committed snapshot has made needless."""
        for partition, offset in (
            (self._topics.state, manifest.chunks_offset),
            (self._topics.views, manifest.views_offset),
        ):
            try:
                self._cluster.delete_before(partition, offset)
            except Denied:
                raise Denied(f"delete old records of the topic {partition[0]}") from None

    def lost(self) -> RunError:
        return RunError(
            f"the topic {self._topics.state[0]} has lost its snapshot, so the model cannot be"
            " restored; start a new --group, warm --from an exported snapshot"
        )


class Upload:
    """A snapshot that is taken at once, and sent while the engine moves on."""

    def __init__(self, cluster: Cluster, topics: Topics, stored: Stored, mended: bool) -> None:
        tree = checkpoint.capture(stored.engine, stored.key, sources=stored.input_offsets)
        size = min(_CHUNK_BYTES, cluster.kafka.max_message_bytes // 2)
        self._chunks = deque(_cut(snapshot.encode(tree), size))
        self._cancelled = threading.Event()
        self.manifest = Manifest(
            snapshot=secrets.token_hex(8),
            bytes=sum(map(len, self._chunks)),
            chunks_offset=cluster.end_offset(topics.state),
            views_offset=stored.views_offset,
            saved_at=time.time(),
            key=stored.key,
            input_topic=topics.input,
            output_topic=topics.output,
            output_mended=mended,
        )
        self.lines = int(stored.engine.figures.lines.sum())
        self._sent = in_background(lambda: self._send(cluster, topics.state[0]))

    def is_done(self, wait_seconds: float = 0.0) -> bool:
        return bool(concurrent.futures.wait([self._sent], wait_seconds).done)

    def check(self) -> None:
        """Raise whatever stopped it."""
        self._sent.result()

    def cancel(self) -> None:
        self._cancelled.set()

    def _send(self, cluster: Cluster, topic: str) -> None:
        name = self.manifest.snapshot.encode()
        with closing(cluster.library.producer(cluster.kafka)) as producer:
            while self._chunks and not self._cancelled.is_set():
                chunk = Outgoing(topic, [self._chunks.popleft()], [name])
                within(_CHUNK_SECONDS, partial(producer.send, [chunk]))


def _cut(pieces: Iterable[bytes], size: int) -> Iterator[bytes]:
    pending = bytearray()
    for piece in pieces:
        pending += piece
        while len(pending) > size:
            yield bytes(pending[:size])
            del pending[:size]
    yield bytes(pending)


def read_input_offsets(stored: dict[str, dict[str, int]]) -> InputOffsets:
    """JSON has made the partitions' numbers into text."""
    return {topic: {int(p): int(n) for p, n in stored[topic].items()} for topic in stored}


def finish(steps: Generator[None, None, Any]) -> Any:
    """Do all the steps now, and return their result."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value
