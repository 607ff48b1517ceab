"""Keeps two sites apart: a group has one input topic, and an output topic has one live group."""

import time
from collections.abc import Callable, Iterable

from stream_som.errors import RunError, UserError
from stream_som.service.kafka.cluster import Cluster
from stream_som.service.kafka.manifest import Manifest
from stream_som.service.kafka.store import Store
from stream_som.service.kafka.topics import Topics

_EXPIRY_SECONDS = 3  # beyond its session, until the broker has dropped a killed member
_LOOK_SECONDS = 0.5


class Claim:
    """An instance's right to take part in a deployment. It is checked before joining the group,
    since a stranger's views would poison the others', and again at each manifest."""

    def __init__(self, cluster: Cluster, topics: Topics, key: str) -> None:
        self._cluster, self._topics, self._key = cluster, topics, key
        self._outputs = {topics.output}

    def check(self) -> None:
        """Refuse a group or an output topic that is another's."""
        topics = self._topics
        exists = self._cluster.shapes([topics.state[0]])
        if manifest := exists and Store(self._cluster, topics).manifest():
            self._outputs.add(manifest.output_topic)  # a stopped deployment may change it
            if not self.is_settled(manifest):
                self._outlast(lambda: self._moving_while_live(manifest))
        self._outlast(self.live_rival)

    def is_settled(self, manifest: Manifest) -> bool:
        """Whether a manifest has this instance's topics. Raises if it is another site's."""
        topics = self._topics
        inputs = input_topics(self._cluster, topics, manifest)
        if (inputs and topics.input not in inputs) or manifest.output_topic not in self._outputs:
            raise UserError(
                f"the group {topics.group} belongs to a deployment that reads"
                f" {' and '.join(sorted(inputs)) or 'its input'} and writes"
                f" {manifest.output_topic}; give each site its own --group"
            )
        if manifest.key != self._key:
            raise UserError(
                "this --group runs under another key; set STREAM_SOM_SECRET to that key"
            )
        return manifest.output_topic == topics.output

    def live_rival(self) -> str:
        """Why the output topic is not free, if another running deployment writes to it."""
        running = [group for group, has_members in self._cluster.groups().items() if has_members]
        for rival in filter(self._shares_output, self._deployments(running)):
            return (
                f"the running group {rival.group} writes to the topic {rival.output};"
                " stop it first, or give another --output-topic"
            )
        return ""

    def rival_saved_since(self, moment: float) -> bool:
        """Whether another deployment has had the output topic since then."""
        others = self._deployments(self._cluster.groups())
        later = self._cluster.offsets_at([other.state for other in others], int(moment * 1000))
        return any(later[other.state] >= 0 and self._shares_output(other) for other in others)

    def _deployments(self, groups: Iterable[str]) -> list[Topics]:
        """Those of some other groups that look like deployments, as far as this login may see."""
        others = [self._topics._replace(group=g) for g in groups if g != self._topics.group]
        existing = self._cluster.topics() if others else set()
        return [other for other in others if {other.views[0], other.state[0]} <= existing]

    def _shares_output(self, other: Topics) -> bool:
        try:
            manifest = Store(self._cluster, other).manifest()
        except RunError:  # this login may not read it, or it is not stream-som's
            return False
        return manifest is not None and manifest.output_topic == self._topics.output

    def _moving_while_live(self, manifest: Manifest) -> str:
        group, latest = self._topics.group, Store(self._cluster, self._topics).manifest()
        if self.is_settled(latest or manifest) or not self._cluster.groups().get(group):
            return ""
        return (
            f"the group {group} is running with the output topic {manifest.output_topic}; give"
            " each site its own --group, or stop every instance before changing the topic"
        )

    def _outlast(self, obstacle: Callable[[], str]) -> None:
        """A killed instance stays in its group for a session, and is no reason to refuse."""
        deadline = time.monotonic() + self._cluster.kafka.session_seconds + _EXPIRY_SECONDS
        while reason := obstacle():
            if time.monotonic() > deadline:
                raise UserError(reason)
            time.sleep(_LOOK_SECONDS)


def input_topics(cluster: Cluster, topics: Topics, manifest: Manifest) -> set[str]:
    """A manifest of format 1 does not name the input, but the group's offsets do."""
    if manifest.input_topic:
        return {manifest.input_topic}
    return cluster.committed_topics() - {topics.views[0]}
