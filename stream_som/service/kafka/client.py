"""The thin batch interface that both Kafka clients stand behind."""

import concurrent.futures
import contextlib
import json
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from stream_som.errors import RunError, UserError
from stream_som.settings.kafka import Kafka

Result = TypeVar("Result")
Partition = tuple[str, int]

MAX_POLL_MESSAGES = 20_000
MAX_FETCH_BYTES = 16 << 20
REQUEST_SECONDS = 10
PASSWORD_VARIABLE = "STREAM_SOM_KAFKA_PASSWORD"


class Interrupted(Exception):
    """A failure that may pass. The one cure is to drop the clients and the state, and restore."""


class Batch(NamedTuple):
    """Messages from one partition, in order."""

    offsets: list[int]
    values: list[bytes]  # empty for a message with no value
    sent_at: float  # the first one's timestamp, in seconds


class Outgoing(NamedTuple):
    topic: str
    values: Sequence[bytes | None]
    keys: Sequence[bytes] | None = None
    partition: int | None = None


class Assignment(NamedTuple):
    number: int  # rises whenever the group takes partitions away or gives them
    partitions: list[Partition] | None  # None until the group is stable


class Producer(Protocol):
    def send(self, messages: Sequence[Outgoing]) -> None:
        """Return only when every message is stored. This is what bounds memory."""

    def close(self) -> None: ...


class Member(Protocol):
    """One consumer in the group, and one transactional producer."""

    assignment: Assignment

    def poll(self, seconds: float) -> dict[Partition, Batch]: ...

    def start_at(self, offsets: Mapping[Partition, int]) -> None: ...

    def set_paused(self, partitions: Sequence[Partition], paused: bool) -> None: ...

    def lag(self, partition: Partition) -> int: ...

    def commit(self, messages: Sequence[Outgoing], offsets: Mapping[Partition, int]) -> None:
        """One transaction. It fails unless this member still holds its assignment."""

    def close(self) -> None: ...


class Library(NamedTuple):
    producer: Callable[[Kafka], Producer]
    member: Callable[[Kafka, Sequence[str], str], Member]
    error: type[Exception]


def library(settings: Kafka) -> Library:
    if settings.library == "kafka-python":
        from stream_som.service.kafka.python_client import LIBRARY

        return LIBRARY
    try:
        from stream_som.service.kafka import confluent_client
    except ImportError:
        raise UserError(
            "kafka.library is confluent, so install stream-som's confluent extra"
        ) from None
    return confluent_client.LIBRARY


def pass_through(settings: Kafka) -> dict[str, Any]:
    """`kafka.client`, with numbers and booleans that came as text read as such."""
    passed: dict[str, Any] = dict(settings.client)
    for key, value in passed.items():
        if (
            isinstance(value, str)
            and re.fullmatch(r"-?\d+|true|false", value)
            and "passw" not in key
        ):
            passed[key] = json.loads(value)
    return passed


def denied(what: str) -> RunError:
    return RunError(f"Kafka denied access to {what}; grant the rights in docs/kafka.md")


def within(seconds: float, call: Callable[[], Result]) -> Result:
    """Some client calls block for ever once the broker is gone. Leave those behind."""
    future: concurrent.futures.Future[Result] = concurrent.futures.Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    if not concurrent.futures.wait([future], seconds).done:
        raise Interrupted(f"Kafka gave no answer in {seconds:.0f} s")
    return future.result()


def close_quietly(*closers: Callable[[], object]) -> None:
    """A client that cannot close has already failed, and that failure is the one to report."""
    for close in closers:
        with contextlib.suppress(Exception):
            within(3, close)
