"""Tells the Kafka failures that may pass from those that need a person."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from kafka.errors import KafkaError

from stream_som.errors import RunError, UserError
from stream_som.service.kafka.client import PASSWORD_VARIABLE, Interrupted, denied, library
from stream_som.service.kafka.cluster import Cluster
from stream_som.settings.kafka import Kafka


def describe(error: Exception) -> str:
    text = str(error)
    return text if isinstance(error, Interrupted) else f"Kafka failed: {text[:300] or repr(error)}"


def fatal(error: Exception, kafka: Kafka, *, reached: bool) -> Exception | None:
    """The error to stop with, if trying again cannot help. Both clients use Kafka's own names."""
    name = re.sub(r"[\W_]", "", f"{error!r} {error}").lower()
    if "groupauthorization" in name:
        return denied(f"the group {kafka.group}")
    if "transactionalidauthorization" in name:
        return denied(f"transactional ids that start with {kafka.group}-")
    if "authorizationfailed" in name:
        topics = re.search(r"\(\{'([\w.-]+)'", repr(error))
        return denied(f"the topic {topics[1]}" if topics else f"a topic ({describe(error)})")
    if "saslauthentication" in name:
        return UserError(f"Kafka refused the login; check kafka.username and {PASSWORD_VARIABLE}")
    if re.search(
        "messagesizetoolarge|msgsizetoolarge|invalidsessiontimeout|invalidreplication", name
    ):
        return RunError(f"the broker's limits refuse this service ({describe(error)})")
    if not reached:
        return RunError(
            f"cannot reach Kafka at {kafka.bootstrap_servers}; check the address, and"
            f" kafka.security_protocol with its certificate and login ({describe(error)})"
        )
    return None


@contextmanager
def connected(kafka: Kafka) -> Iterator[Cluster]:
    """The cluster, for a command that reports a failure and does not try again."""
    reached, client_error = False, library(kafka).error
    try:
        with Cluster(kafka) as cluster:
            reached = True
            yield cluster
    except (Interrupted, KafkaError, client_error, OSError) as error:
        raise fatal(error, kafka, reached=reached) or RunError(describe(error)) from None
