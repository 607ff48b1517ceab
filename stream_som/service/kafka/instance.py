"""What one process knows, and keeps from one connection to the next."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

from stream_som.engine.engine import Engine
from stream_som.service.kafka.clients.interface import Partition, transaction_seconds
from stream_som.service.kafka.cluster import Cluster
from stream_som.service.kafka.save_schedule import SaveSchedule
from stream_som.service.kafka.topics import Topics
from stream_som.service.status import Status
from stream_som.settings.kafka import Kafka

# At their largest, these take a few seconds under a quota of 1 MB/s.
_MAX_ROWS = 40_000
_MAX_INPUT_BYTES = 16 << 20
_LEAST_SHARE = 1 / 256


class Budget:
    """How much one transaction may hold. It shrinks when the broker is slow, as under a quota."""

    def __init__(self, kafka: Kafka) -> None:
        self._timeout, self._share = transaction_seconds(kafka), 1.0

    @property
    def rows(self) -> int:
        return int(self._share * _MAX_ROWS)

    @property
    def input_bytes(self) -> int:
        return int(self._share * _MAX_INPUT_BYTES)

    def took(self, seconds: float) -> None:
        """Aim for a transaction that takes under a third of its timeout."""
        if seconds > self._timeout / 3:
            self._scale(self._timeout / 5 / seconds)
        elif seconds < self._timeout / 8:
            self._scale(1.5)

    def _scale(self, factor: float) -> None:
        self._share = min(max(self._share * factor, _LEAST_SHARE), 1.0)


Founding = tuple[Engine, dict[Partition, int]]
"""A new deployment's engine, and where it starts in the input if not at the beginning."""


@dataclass
class Instance:
    kafka: Kafka
    topics: Topics
    key: str  # the fingerprint of the secret
    status: Status
    snapshot_seconds: float
    found: Callable[[Cluster], Founding]
    resume: Callable[[Engine], Engine]  # stored state under this instance's settings
    recovering: bool = False  # from a failure until a session has worked steadily again
    budget: Budget = field(init=False)
    saves: SaveSchedule = field(init=False)
    name: str = field(default_factory=lambda: secrets.token_hex(8))

    def __post_init__(self) -> None:
        self.budget, self.saves = Budget(self.kafka), SaveSchedule(self.snapshot_seconds)
