"""A deployment's state in Kafka: the last whole snapshot, and the views that came after it."""

import io
import json
import secrets
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from stream_som._native.state import State
from stream_som.engine import checkpoint
from stream_som.engine.engine import Engine
from stream_som.errors import RunError
from stream_som.service.kafka.client import Interrupted, Outgoing
from stream_som.service.kafka.cluster import Cluster, MissingRecords
from stream_som.service.kafka.messages import MAX_MESSAGE_BYTES
from stream_som.service.kafka.topics import Topics
from stream_som.service.kafka.views_messages import ViewsMessage, unpack_views
from stream_som.storage import snapshot

Steps = Iterator[None]
"""Long work, done a step at a time so that the loop can go on polling."""

_MANIFEST = b"manifest"
_CHUNKS_AT_ONCE = 16


@dataclass
class Stored:
    """A engine, and where it stands in the topics."""

    engine: Engine
    key: str
    offset: int = 0  # in the views topic
    sources: dict[str, dict[str, int]] = field(default_factory=dict)  # input offsets, by topic
    version: str = ""
    output_topic: str = ""
    saved_at: float = 0.0
    size: int = 0

    def note_sources(self, message: ViewsMessage) -> None:
        for topic, offsets in message.input_offsets.items():
            self.sources.setdefault(topic, {}).update({str(p): n for p, n in offsets.items()})


class Store:
    def __init__(self, cluster: Cluster, topics: Topics) -> None:
        self._cluster, self._topics = cluster, topics

    def save(self, stored: Stored, commit: Callable[[Sequence[Outgoing]], None]) -> Steps:
        """`commit` also commits the views offset, so a deposed owner can write nothing."""
        topics, name = self._topics, secrets.token_hex(8).encode()
        older_end = self._cluster.end_offset(topics.state)
        state = checkpoint.capture(stored.engine, stored.key, sources=stored.sources)
        pending, size = bytearray(), 0
        for piece in snapshot.encode(state):
            pending += piece
            size += len(piece)
            if len(pending) >= _CHUNKS_AT_ONCE * MAX_MESSAGE_BYTES:
                commit([self._chunks(name, pending)])
                pending.clear()
                yield
        stored.saved_at, stored.size, stored.version = time.time(), size, state["version"]
        manifest = {
            "snapshot": name.decode(),
            "bytes": size,
            "views_offset": stored.offset,
            "key": stored.key,
            "output_topic": stored.output_topic,
            "saved_at": stored.saved_at,
        }
        last = Outgoing(topics.state[0], [json.dumps(manifest).encode()], [_MANIFEST])
        commit([self._chunks(name, pending), last])
        self._cluster.delete_before(topics.state, older_end)
        self._cluster.delete_before(topics.views, stored.offset)

    def _chunks(self, name: bytes, data: bytearray) -> Outgoing:
        starts = range(0, len(data), MAX_MESSAGE_BYTES)
        values = [bytes(data[at : at + MAX_MESSAGE_BYTES]) for at in starts]
        return Outgoing(self._topics.state[0], values, [name] * len(values))

    def manifest(self) -> dict[str, Any]:
        """What describes a whole snapshot, or nothing before the first."""
        state = self._topics.state
        first, end = self._cluster.first_offset(state), self._cluster.end_offset(state)
        # The manifest is last, but for its commit marker, unless a save was cut short.
        for start in (max(first, end - 2), first):
            try:
                for records in self._cluster.read(state, start, end):
                    for record in records:
                        if record.key == _MANIFEST:
                            return dict(json.loads(record.value))
            except MissingRecords:
                raise Interrupted("the owner was saving a snapshot") from None
        return {}

    def check_whole(self) -> None:
        """Fail unless every view since the snapshot is there."""
        # In this order, an owner that saves meanwhile cannot make records seem lost.
        first, manifest = self._cluster.first_offset(self._topics.views), self.manifest()
        if first > manifest.get("views_offset", 0):
            raise MissingRecords(self._topics.views[0]) if manifest else self.lost()

    def load(self, fingerprint: str | None) -> Generator[None, None, Stored | None]:
        """The last whole snapshot, under the settings that it was saved with."""
        name, file, whole = b"", io.BytesIO(), None
        for records in self._cluster.read_all(self._topics.state):
            for record in records:
                if record.key == _MANIFEST:
                    whole, name = (json.loads(record.value), file), b""
                    continue
                if record.key != name:  # whatever came before was left unfinished
                    name, file = record.key, io.BytesIO()
                file.write(record.value or b"")
            yield
        if not whole:
            return None
        manifest, file = whole
        file.seek(0)
        state: State = snapshot.decode(file, f"in the topic {self._topics.state[0]}")
        return Stored(
            checkpoint.restore(state, fingerprint),
            state["key"],
            manifest["views_offset"],
            state["sources"],
            state["version"],
            manifest["output_topic"],
            manifest["saved_at"],
            manifest["bytes"],
        )

    def catch_up(self, stored: Stored, offset: int) -> Steps:
        """Replay the views up to `offset`. Their output was published with that offset."""
        for records in self._cluster.read(self._topics.views, stored.offset, offset):
            for record in records:
                message = unpack_views(record.value, stored.key)
                stored.engine.process(message.views)
                stored.note_sources(message)
                yield
            yield
        stored.offset = max(stored.offset, offset)

    def lost(self) -> RunError:
        return RunError(
            f"the topic {self._topics.state[0]} has lost its snapshot, so the model cannot be"
            " restored; start a new --group, warm --from an exported snapshot"
        )


def finish(steps: Generator[None, None, Any] | Steps) -> Any:
    """Do all the steps now, and return their result."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value
