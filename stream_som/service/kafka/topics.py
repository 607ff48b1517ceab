"""A deployment's topics: their names, their settings, and the checks on them."""

import re
from typing import NamedTuple

from kafka import errors

from stream_som.errors import RunError, UserError
from stream_som.service.kafka.client import Interrupted, Partition, denied
from stream_som.service.kafka.cluster import Cluster
from stream_som.settings.kafka import Kafka

# A quiet week must not erase the model. The service deletes records itself, behind snapshots.
_KEPT = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_INTERNAL = _KEPT | {"segment.bytes": str(64 << 20)}
_TABLE = {"cleanup.policy": "compact"}
_BROKER_DEFAULT = -1


class Topics(NamedTuple):
    input: str
    output: str
    segments: str
    dead_letters: str
    views: Partition
    state: Partition

    @classmethod
    def of(cls, kafka: Kafka) -> "Topics":
        views, state = (f"{kafka.group}-views", 0), (f"{kafka.group}-state", 0)
        segments = f"{kafka.output_topic}-segments"
        return cls(
            kafka.input_topic, kafka.output_topic, segments, kafka.dead_letter_topic, views, state
        )

    @property
    def own(self) -> dict[str, tuple[int, dict[str, str]]]:
        """The topics that the service creates, with their partitions and settings."""
        return {
            self.views[0]: (1, _INTERNAL),
            self.state[0]: (1, _INTERNAL),
            self.output: (_BROKER_DEFAULT, _TABLE),
            self.segments: (1, _TABLE),
            **({self.dead_letters: (1, {})} if self.dead_letters else {}),
        }

    def check_names(self) -> None:
        names = [self.input, self.views[0], self.state[0], self.output, self.segments]
        names += [self.dead_letters] * bool(self.dead_letters)
        for name in names:
            check_name(name)
            if names.count(name) > 1:
                raise UserError(
                    f"the topic {name} is given two jobs; use a different name for each"
                )

    def prepare(self, cluster: Cluster) -> None:
        """Create what is missing, and refuse settings that would lose data."""
        counts = cluster.partition_counts([self.input, *self.own])
        # Views and state are one whole. Making a lost one anew would hide the loss.
        for (lost, _), other in ((self.views, self.state), (self.state, self.views)):
            used = lost not in counts and other[0] in counts and cluster.end_offset(other)
            if used and not cluster.partition_counts([lost]):
                raise deleted(lost)
        for name, (partitions, configs) in self.own.items():
            if name not in counts:
                create(cluster, name, partitions, configs)
        self.check(cluster)

    def check(self, cluster: Cluster) -> None:
        counts = cluster.partition_counts([self.input, *self.own])
        for name, _ in (self.views, self.state):
            if counts.get(name, 1) != 1:
                raise UserError(f"the topic {name} must have one partition; use another --group")
            if name in counts:
                _check_configs(cluster, name, _KEPT)
        for name in (*self.own, self.input):
            if name not in counts:
                raise Interrupted(f"the topic {name} does not exist yet")


def deleted(topic: str) -> RunError:
    return RunError(
        f"the topic {topic} has been deleted, so the model cannot be restored;"
        " start a new --group, warm --from an exported snapshot"
    )


def check_name(topic: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic) or not topic.strip("."):
        raise UserError(f"{topic!r} is not a Kafka name; use letters, digits, '.', '_' and '-'")


def create(cluster: Cluster, name: str, partitions: int, configs: dict[str, str]) -> None:
    try:
        cluster.create(name, partitions, configs)
    except (errors.TopicAuthorizationFailedError, errors.ClusterAuthorizationFailedError):
        options = [f"--partitions {partitions}"] * (partitions > 0)
        options += [f"--config {key}={value}" for key, value in configs.items()]
        raise RunError(
            f"Kafka denied creating the topic {name}; have it made with: kafka-topics.sh"
            f" --bootstrap-server HOST:PORT --create --topic {name} {' '.join(options)}"
        ) from None


def _check_configs(cluster: Cluster, name: str, needed: dict[str, str]) -> None:
    actual = cluster.configs(name)
    if not actual:  # the client hides why, and the topic may have been deleted just now
        if cluster.partition_counts([name]):
            raise denied(f"the settings of the topic {name}")
        return
    if wrong := [f"{key}={value}" for key, value in needed.items() if actual.get(key) != value]:
        raise UserError(
            f"the topic {name} would lose the model; mend it with: kafka-configs.sh"
            f" --bootstrap-server HOST:PORT --alter --topic {name} --add-config {','.join(wrong)}"
        )
