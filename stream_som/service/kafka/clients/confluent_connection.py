"""How a confluent-kafka client is made, and what its errors mean."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import confluent_kafka as ck

from stream_som.errors import UserError
from stream_som.service.kafka.clients.failures import (
    Code,
    OffsetGone,
    classified,
)
from stream_som.service.kafka.clients.login import Token, login, pass_through
from stream_som.settings.kafka import Kafka

_SILENT = logging.getLogger("librdkafka")  # failures surface as exceptions
_SILENT.propagate = False
_SILENT.addHandler(logging.NullHandler())


def failure(error: Any, topic: str = "") -> Exception:
    code = error.code()  # librdkafka's own are negative
    if code in (ck.KafkaError._AUTO_OFFSET_RESET, ck.KafkaError.OFFSET_OUT_OF_RANGE):
        return OffsetGone("an offset is out of range")
    code = Code.SASL_AUTHENTICATION_FAILED if code == ck.KafkaError._AUTHENTICATION else code
    return classified(code, error.str(), topic)


@contextlib.contextmanager
def translated(topic: str = "") -> Iterator[None]:
    try:
        yield
    except ck.KafkaException as error:
        raise failure(error.args[0], topic) from None


def connect(kind: Any, kafka: Kafka, tunable: dict[str, Any], fixed: dict[str, Any]) -> Any:
    """A client. A user's pass-through settings may replace `tunable` ones, but not `fixed` ones."""
    mechanism, password, token, key_password = login(kafka)
    optional = {
        "ssl.ca.location": kafka.ca_file,
        "ssl.certificate.location": kafka.cert_file,
        "ssl.key.location": kafka.key_file or kafka.cert_file,
        "ssl.key.password": key_password,
        "sasl.mechanism": mechanism,
        "sasl.username": mechanism and kafka.username,
        "sasl.password": password,
        "oauth_cb": token and partial(_as_librdkafka_wants, token, kafka.oauth_extensions),
    }
    config = {
        "bootstrap.servers": kafka.bootstrap_servers,
        "client.id": "stream-som",
        "logger": _SILENT,
        "reconnect.backoff.max.ms": 2000,
        "allow.auto.create.topics": False,
        "security.protocol": kafka.security_protocol,
        **{key: value for key, value in optional.items() if value},
        **tunable,
        **passed_settings(kafka),
        **fixed,
    }
    try:
        return kind(config)
    except ck.KafkaException as error:
        raise UserError(f"bad Kafka setting: {error.args[0].str()}") from None


def _as_librdkafka_wants(token: Callable[[], Token], extensions: dict[str, str], _: str) -> Any:
    return (*token(), "stream-som", extensions)


def passed_settings(kafka: Kafka) -> dict[str, Any]:
    """An environment variable's name cannot hold a dot, so an underscore may stand for one."""
    return {
        key if "." in key or key == "log_level" else key.replace("_", "."): value
        for key, value in pass_through(kafka).items()
    }
