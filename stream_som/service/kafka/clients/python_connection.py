"""How a kafka-python client is made, and what its errors mean."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from kafka import (
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)
from kafka.net.sasl.oauth import AbstractTokenProvider

from stream_som.errors import UserError
from stream_som.service.kafka.clients import python_patches as patches
from stream_som.service.kafka.clients.failures import (
    OffsetGone,
    classified,
)
from stream_som.service.kafka.clients.interface import (
    REQUEST_SECONDS,
    Mark,
    Partition,
)
from stream_som.service.kafka.clients.login import Token, login, pass_through
from stream_som.settings.kafka import Kafka

READING = {"enable_auto_commit": False, "isolation_level": "read_committed"}
_CLASSES = (KafkaAdminClient, KafkaConsumer, KafkaProducer)


def failure(error: BaseException, topic: str = "") -> Exception:
    cause = next((arg for arg in error.args if isinstance(arg, errors.KafkaError)), error)
    if isinstance(cause, errors.OffsetOutOfRangeError):
        return OffsetGone("an offset is out of range")
    if not isinstance(cause, errors.BrokerResponseError):
        return classified(None, str(cause) or repr(cause))
    if isinstance(cause, errors.TopicAuthorizationFailedError):
        named = (" and ".join(sorted(arg)) for arg in cause.args if isinstance(arg, set))
        topic = next(named, topic)
    reason = " ".join(str(arg) for arg in cause.args if arg) or cause.description
    return classified(cause.errno, reason or cause.message, topic)


@contextlib.contextmanager
def translated(topic: str = "") -> Iterator[None]:
    try:
        yield
    except (errors.KafkaError, OSError) as error:
        raise failure(error, topic) from None


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, current: Callable[[], Token], extensions: Mapping[str, str]) -> None:
        self._current, self._extensions = current, extensions

    def token(self) -> str:
        return self._current().value

    def extensions(self) -> Mapping[str, str]:
        return self._extensions


@translated()
def connect(kind: Any, kafka: Kafka, fixed: Mapping[str, Any], **tunable: Any) -> Any:
    """A client. A user's pass-through settings may replace `tunable` ones, but not `fixed` ones."""
    passed = {key.replace(".", "_"): value for key, value in pass_through(kafka).items()}
    for key in passed:
        if not any(key in known.DEFAULT_CONFIG for known in _CLASSES):
            raise UserError(f"kafka.client: kafka-python has no setting {key!r}")
    mechanism, password, token, key_password = login(kafka)
    config = {
        "bootstrap_servers": [server.strip() for server in kafka.bootstrap_servers.split(",")],
        "client_id": "stream-som",
        "request_timeout_ms": REQUEST_SECONDS * 1000,
        "bootstrap_timeout_ms": REQUEST_SECONDS * 1000,
        "reconnect_backoff_max_ms": 2000,
        "kafka_client": patches.Network,
        "metrics_enabled": False,
        "security_protocol": kafka.security_protocol,
        "ssl_cafile": kafka.ca_file or None,
        "ssl_certfile": kafka.cert_file or None,
        "ssl_keyfile": kafka.key_file or None,
        "ssl_password": key_password or None,
        "sasl_mechanism": mechanism or None,
        "sasl_plain_username": kafka.username,
        "sasl_plain_password": password,
        "sasl_oauth_token_provider": token and _Tokens(token, kafka.oauth_extensions),
        **tunable,
        **passed,
        **fixed,
    }
    patches.CONNECTION_LOG.cause = None
    try:
        return kind(**{key: value for key, value in config.items() if key in kind.DEFAULT_CONFIG})
    except errors.KafkaTimeoutError as error:
        raise failure(patches.CONNECTION_LOG.cause or error) from None
    except (errors.KafkaConfigurationError, ValueError, TypeError) as error:
        raise UserError(f"bad Kafka setting: {error}") from None


def as_offsets(marks: Mapping[Partition, Mark]) -> dict[Any, Any]:
    return {TopicPartition(*p): OffsetAndMetadata(*mark, -1) for p, mark in marks.items()}
