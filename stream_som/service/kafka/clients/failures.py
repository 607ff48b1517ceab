"""Tells the failures that may pass from those that need a person, by Kafka's own error codes."""

import concurrent.futures
import threading
from collections.abc import Callable
from enum import IntEnum
from typing import TypeVar

from stream_som.errors import RunError, UserError

Result = TypeVar("Result")


class Interrupted(Exception):
    """A failure that may pass. The one cure is to drop the clients and the state, and restore."""


class OffsetGone(Interrupted):
    """A reader's offset is no longer in its partition."""


class Refused(RunError):
    """Kafka has said no, and would again."""


class Denied(Refused):
    def __init__(self, what: str) -> None:
        super().__init__(f"Kafka denied access to {what}; grant the rights in docs/kafka.md")


class Code(IntEnum):
    """The errors of the Kafka protocol that trying again does not cure."""

    MESSAGE_TOO_LARGE = 10
    INVALID_TOPIC = 17
    RECORD_LIST_TOO_LARGE = 18
    INVALID_REQUIRED_ACKS = 21
    INCONSISTENT_GROUP_PROTOCOL = 23
    INVALID_GROUP_ID = 24
    INVALID_SESSION_TIMEOUT = 26
    TOPIC_AUTHORIZATION_FAILED = 29
    GROUP_AUTHORIZATION_FAILED = 30
    CLUSTER_AUTHORIZATION_FAILED = 31
    INVALID_TIMESTAMP = 32
    UNSUPPORTED_SASL_MECHANISM = 33
    UNSUPPORTED_VERSION = 35
    INVALID_PARTITIONS = 37
    INVALID_REPLICATION_FACTOR = 38
    INVALID_REPLICA_ASSIGNMENT = 39
    INVALID_CONFIG = 40
    INVALID_REQUEST = 42
    UNSUPPORTED_FOR_MESSAGE_FORMAT = 43
    POLICY_VIOLATION = 44
    INVALID_TRANSACTION_TIMEOUT = 50
    TRANSACTIONAL_ID_AUTHORIZATION_FAILED = 53
    SASL_AUTHENTICATION_FAILED = 58
    UNSUPPORTED_COMPRESSION_TYPE = 76
    GROUP_MAX_SIZE_REACHED = 81
    INVALID_RECORD = 87


_DENIED = {
    Code.GROUP_AUTHORIZATION_FAILED: "the group that --group names",
    Code.CLUSTER_AUTHORIZATION_FAILED: "the cluster",
    Code.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: "transactional ids that start with GROUP-",
}
_SETTING_TO_CHECK = {
    Code.MESSAGE_TOO_LARGE: "kafka.max_message_bytes",
    Code.RECORD_LIST_TOO_LARGE: "kafka.max_message_bytes",
    Code.INCONSISTENT_GROUP_PROTOCOL: "--group",
    Code.INVALID_SESSION_TIMEOUT: "kafka.session_seconds",
    Code.INVALID_TRANSACTION_TIMEOUT: "kafka.session_seconds",
    Code.INVALID_REPLICATION_FACTOR: "kafka.replication_factor",
}
_MAX_REASON = 400  # characters


def classified(code: int | None, reason: str, topic: str = "") -> Exception:
    """What to raise for a client's error. `code` is None if no broker gave it."""
    reason = " ".join(reason.split())[:_MAX_REASON]
    if code not in tuple(Code):
        return Interrupted(f"Kafka failed: {reason}")
    known = Code(code)
    if known is Code.TOPIC_AUTHORIZATION_FAILED:
        return Denied(f"the topic {topic}" if topic else f"a topic ({reason})")
    if known in _DENIED:
        return Denied(_DENIED[known])
    if known in (Code.SASL_AUTHENTICATION_FAILED, Code.UNSUPPORTED_SASL_MECHANISM):
        return UserError(
            f"Kafka refused the login ({reason}); check kafka.sasl_mechanism, kafka.username and"
            " the password or token"
        )
    advice = f"; check {_SETTING_TO_CHECK[known]}" if known in _SETTING_TO_CHECK else ""
    subject = f"a request for the topic {topic}" if topic else "this service"
    return Refused(f"Kafka refused {subject}: {known.name} ({reason}){advice}")


def in_background(call: Callable[[], Result]) -> concurrent.futures.Future[Result]:
    """On a thread that does not keep the process alive."""
    future: concurrent.futures.Future[Result] = concurrent.futures.Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def within(seconds: float, call: Callable[[], Result]) -> Result:
    """Some client calls block for ever once the broker is gone. Leave those behind."""
    future = in_background(call)
    if not concurrent.futures.wait([future], seconds).done:
        raise Interrupted(f"Kafka gave no answer in {seconds:.0f} s")
    return future.result()


def close_quietly(*closers: Callable[[], object]) -> None:
    """A client that cannot close has already failed, and that failure is the one to report."""
    concurrent.futures.wait([in_background(close) for close in closers], 3)
