"""The thin batch interface that both client libraries stand behind.

No library's own exception crosses it. A call raises `Interrupted` if trying again may help, and
`RunError` or `UserError` if it cannot.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from stream_som._native.arrays import Array
from stream_som.settings.kafka import Kafka

Partition = tuple[str, int]

REQUEST_SECONDS = 10
BROKER_DEFAULT = -1
"""As a count of partitions or replicas."""

EARLIEST, LATEST = -2, -1
"""The Kafka protocol's names for a partition's two ends, in place of a time."""


class Batch(NamedTuple):
    """One or more messages of a partition, in order. A missing key or value is empty."""

    offsets: Array
    sizes: Array  # of the values
    values: list[bytes]
    keys: list[bytes]  # none at all from a `Member`, which has no use for them
    sent_at: float  # the first one's timestamp, in seconds

    @property
    def next_offset(self) -> int:
        return int(self.offsets[-1]) + 1

    def take(self, rows: slice) -> "Batch":
        offsets, sizes, values, keys, sent_at = self
        return Batch(offsets[rows], sizes[rows], values[rows], keys[rows], sent_at)


Fetched = list[tuple[Partition, Iterator[Batch]]]
"""What a poll brings. A library that can leaves it compressed until it is iterated."""


class Outgoing(NamedTuple):
    topic: str
    values: Sequence[bytes | None]
    keys: Sequence[bytes] | None = None
    partition: int | None = None


class Mark(NamedTuple):
    """A committed offset, and the text that Kafka keeps with it."""

    offset: int
    note: str = ""


class Assignment(NamedTuple):
    number: int  # rises whenever the group takes partitions away or gives them
    partitions: list[Partition] | None  # None until the group is stable


class Shape(NamedTuple):
    partitions: int
    replicas: int


class Brokers(NamedTuple):
    cluster_id: str
    size: int


class Admin(Protocol):
    def brokers(self) -> Brokers: ...

    def shapes(self, topics: Sequence[str]) -> dict[str, Shape]:
        """For those of the topics that exist."""

    def topics(self) -> set[str]:
        """All that this login may see."""

    def create(self, topic: str, shape: Shape, configs: Mapping[str, str]) -> None:
        """It is no failure if the topic exists."""

    def configs(self, topic: str) -> dict[str, str]: ...

    def offsets(self, partitions: Iterable[Partition], time_ms: int) -> dict[Partition, int]:
        """The first offset at or after a time, or -1. `LATEST` is past open transactions too."""

    def delete_before(self, partition: Partition, offset: int) -> None: ...

    def groups(self) -> dict[str, bool]:
        """The groups that this login may see, and whether each has members."""

    def committed(self, partitions: Sequence[Partition]) -> dict[Partition, Mark]:
        """Those that the group has, once no open transaction can change them."""

    def committed_topics(self) -> set[str]: ...

    def set_committed(self, offsets: Mapping[Partition, int]) -> None:
        """Kafka allows this only while the group has no members."""

    def close(self) -> None: ...


class Producer(Protocol):
    def send(self, messages: Sequence[Outgoing]) -> None:
        """Return only when every message is stored. This is what bounds memory."""

    def close(self) -> None: ...


class Reader(Protocol):
    """A consumer of committed messages. An offset that is gone raises `OffsetGone`."""

    def start_at(self, offsets: Mapping[Partition, int]) -> None: ...

    def poll(self, seconds: float) -> Fetched: ...

    def position(self, partition: Partition) -> int:
        """The offset after all that has been polled, with transactions' markers."""

    def lag(self, partition: Partition) -> int: ...

    def close(self) -> None: ...


class Member(Reader, Protocol):
    """One consumer in the group, and one transactional producer. It skips offsets that are gone."""

    assignment: Assignment

    def set_paused(self, partitions: Sequence[Partition], paused: bool) -> None: ...

    def commit(self, messages: Sequence[Outgoing], marks: Mapping[Partition, Mark]) -> None:
        """One transaction. It fails unless this member still holds its assignment."""


class Library(NamedTuple):
    admin: Callable[[Kafka], Admin]
    producer: Callable[[Kafka], Producer]
    reader: Callable[[Kafka, int], Reader]  # and the milliseconds that an empty fetch may wait
    member: Callable[[Kafka, Sequence[str], str], Member]


def transaction_seconds(kafka: Kafka) -> float:
    """A dead owner's open transaction delays the next owner, so it lasts as long as a session."""
    return max(kafka.session_seconds, 5.0)
