"""A deployment's topics: their names, their settings, and the checks on them."""

import logging
import re
from collections.abc import Mapping
from typing import NamedTuple

from stream_som.errors import RunError, UserError
from stream_som.service.journal import note
from stream_som.service.kafka.clients.failures import Denied, Interrupted, Refused
from stream_som.service.kafka.clients.interface import BROKER_DEFAULT, Partition, Shape
from stream_som.service.kafka.cluster import Cluster
from stream_som.settings.kafka import Kafka

_SAFE_REPLICAS = 3
_HOUR_MS = 3_600_000

# A quiet week must not erase the model. The service deletes records itself, behind snapshots.
_KEPT = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_COMPACTED = {"cleanup.policy": "compact"}
# A broker frees its disk a file at a time, so these bound how long an erased id stays there.
_SHORT_FILES = {"segment.bytes": str(64 << 20), "segment.ms": str(4 * _HOUR_MS)}
_COMPACTED_DAILY = {"max.compaction.lag.ms": str(24 * _HOUR_MS)}


class Plan(NamedTuple):
    """How the service makes a topic."""

    partitions: int
    needed: Mapping[str, str]  # without these settings it would lose data
    advised: Mapping[str, str]


class MissingInput(Interrupted):
    """The input topic is not there yet, so there is nothing to do."""


class Topics(NamedTuple):
    group: str
    input: str
    output: str
    dead_letters: str = ""

    @classmethod
    def of(cls, kafka: Kafka) -> "Topics":
        return cls(kafka.group, kafka.input_topic, kafka.output_topic, kafka.dead_letter_topic)

    @property
    def views(self) -> Partition:
        return f"{self.group}-views", 0

    @property
    def state(self) -> Partition:
        return f"{self.group}-state", 0

    @property
    def segments(self) -> str:
        return f"{self.output}-segments"

    @property
    def erasures(self) -> Partition:
        """Named after the input, since it must outlive the group and the output."""
        return f"{self.input}-erasures", 0

    @property
    def plans(self) -> list[tuple[str, Plan]]:
        return [
            (self.views[0], Plan(1, _KEPT, _SHORT_FILES)),
            (self.state[0], Plan(1, _KEPT, _SHORT_FILES)),
            (self.output, Plan(BROKER_DEFAULT, _COMPACTED, _COMPACTED_DAILY)),
            (self.segments, Plan(1, _COMPACTED, _COMPACTED_DAILY)),
            (self.erasures[0], Plan(1, _COMPACTED, {})),
            *([(self.dead_letters, Plan(1, {}, {}))] if self.dead_letters else []),
        ]

    def check_names(self) -> None:
        names = [self.input, *(name for name, _ in self.plans)]
        for name in names:
            check_name(name)
            if names.count(name) > 1:
                raise UserError(
                    f"the topic {name} is given two jobs; use a different name for each"
                )

    def prepare(self, cluster: Cluster) -> None:
        """Create what is missing, and refuse settings that would lose data."""
        shapes = cluster.shapes([name for name, _ in self.plans])
        # Views and state are one whole. Making a lost one anew would hide the loss.
        for (lost, _), other in ((self.views, self.state), (self.state, self.views)):
            used = lost not in shapes and other[0] in shapes and cluster.end_offset(other)
            if used and not cluster.shapes([lost]):
                raise deleted(lost)
        for name, plan in self.plans:
            if name not in shapes:
                create(cluster, name, plan)
        wanted = _replicas(cluster)
        for name, _ in (self.views, self.state):
            if name in shapes and shapes[name].replicas < wanted:
                message = f"the topic {name} holds the model, but has under {wanted} replicas"
                note("few_replicas", message, logging.WARNING)

    def check(self, cluster: Cluster) -> None:
        shapes = cluster.shapes([self.input, *(name for name, _ in self.plans)])
        for name, _ in (self.views, self.state):
            if name in shapes and shapes[name].partitions != 1:
                raise UserError(f"the topic {name} must have one partition; use another --group")
        for name, plan in self.plans:
            if name not in shapes:
                raise Interrupted(f"the topic {name} does not exist yet")
            if plan.needed:
                _check_configs(cluster, name, plan.needed)
        if self.input not in shapes:
            raise MissingInput(f"the topic {self.input} does not exist yet")


def deleted(topic: str) -> RunError:
    return RunError(
        f"the topic {topic} has been deleted, so the model cannot be restored;"
        " start a new --group, warm --from an exported snapshot"
    )


def check_name(topic: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic) or not topic.strip("."):
        raise UserError(f"{topic!r} is not a Kafka name; use letters, digits, '.', '_' and '-'")


def create(cluster: Cluster, name: str, plan: Plan) -> None:
    replicas, configs = _replicas(cluster), {**plan.needed, **plan.advised}
    if replicas >= _SAFE_REPLICAS:  # or a write could be acknowledged by one broker alone
        configs["min.insync.replicas"] = "2"
    try:
        cluster.create(name, Shape(plan.partitions, replicas), configs)
    except Refused as refusal:
        options = [f"--partitions {plan.partitions}"] * (plan.partitions > 0)
        options += [f"--config {key}={value}" for key, value in plan.needed.items()]
        cause = f"Kafka denied creating the topic {name}" if type(refusal) is Denied else refusal
        raise Refused(
            f"{cause}; have it made with: kafka-topics.sh"
            f" --bootstrap-server HOST:PORT --create --topic {name} {' '.join(options)}"
        ) from None


def _replicas(cluster: Cluster) -> int:
    """A broker's own default is one copy, however many brokers there are."""
    if chosen := cluster.kafka.replication_factor:
        return chosen
    return _SAFE_REPLICAS if cluster.brokers().size >= _SAFE_REPLICAS else BROKER_DEFAULT


def _check_configs(cluster: Cluster, name: str, needed: Mapping[str, str]) -> None:
    try:
        actual = cluster.configs(name)
    except Denied:
        raise Denied(f"the settings of the topic {name}") from None
    if wrong := [f"{key}={value}" for key, value in needed.items() if actual.get(key) != value]:
        raise UserError(
            f"the topic {name} would lose data; mend it with: kafka-configs.sh"
            f" --bootstrap-server HOST:PORT --alter --topic {name} --add-config {','.join(wrong)}"
        )
