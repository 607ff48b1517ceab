"""The engine's one read-only view. Nothing outside the engine touches a stage."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som.output.assignments import Assigned
from stream_som.som.lattice import Lattice

if TYPE_CHECKING:
    from stream_som.engine.engine import Engine


class SegmentTotals(NamedTuple):
    """What a live segment has counted since it was born."""

    id: int
    name: str
    visitors: int  # now
    views: int
    switches: int  # visitors who came from another segment
    conversions: dict[str, int]


class Figures:
    """Each answer is a copy, which stays as it is while the engine moves on."""

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine

    @property
    def lines(self) -> Array:
        """How many lines were counted, indexed by `Skip`."""
        return self._engine.lines.copy()

    @property
    def visitors(self) -> int:
        return len(self._engine.visitors)

    @property
    def log_time(self) -> int:
        """Seconds since 1970 by the log's own clock, or 0 before it has one."""
        return self._engine.admission.now

    @property
    def learned(self) -> int:
        """Page views learned from. The warm-up ends at `map.warmup`."""
        return self._engine.learned

    @property
    def ordered(self) -> bool:
        """Whether the warm-up is over."""
        return self._engine.ordered

    @property
    def sections(self) -> int:
        return int(self._engine.model.sections.in_use.sum())

    @property
    def drift_alarms(self) -> int:
        return self._engine.alarm_count

    @property
    def errors(self) -> list[float]:
        """The quantization and topographic errors of the last revision, if there has been one."""
        return list(self._engine.errors)

    @property
    def rate(self) -> float:
        return self._engine.model.map.current("rate")

    @property
    def radius(self) -> float:
        return self._engine.model.map.current("radius")

    @property
    def lattice(self) -> Lattice:
        return self._engine.model.map.lattice

    @property
    def cell_hits(self) -> Array:
        return self._engine.ledger.hits.copy()

    @property
    def u_matrix(self) -> Array:
        return self._engine.model.map.grid.u_matrix()

    @property
    def segment_of_cell(self) -> Array:
        return self._engine.segment_of_cell

    @property
    def names(self) -> dict[int, str]:
        """The name of each live segment, by id."""
        return self._engine.model.registry.names()

    @property
    def retired(self) -> list[dict[str, Any]]:
        """The latest retired segments, each with its `id`, `name` and `successor`."""
        return [dict(entry) for entry in self._engine.model.registry.retired]

    @property
    def segments(self) -> list[SegmentTotals]:
        registry, goals = self._engine.model.registry, self._engine.settings.goals
        accounts = self._engine.ledger.accounts
        return [
            SegmentTotals(
                int(registry.ids[slot]),
                registry.name(slot),
                int(accounts[slot]["visitors"]),
                int(accounts[slot]["views"]),
                int(accounts[slot]["switches"]),
                dict(zip(goals, accounts[slot]["conversions"].tolist(), strict=False)),
            )
            for slot in registry.live
        ]

    def table(self, rows_at_once: int = 40_000) -> Iterator[Assigned]:
        """The assignment that each visitor holds now, in batches. Process no line meanwhile."""
        rows = self._engine.visitors.rows
        for first in range(0, rows, rows_at_once):
            held = self._engine.standing(np.arange(first, min(first + rows_at_once, rows)))
            if len(held.rows):
                yield held

    def assignment(self, visitor: bytes) -> Assigned | None:
        """The one row that a visitor holds now."""
        number = self._engine.visitors.ids.number_of(visitor)
        held = None if number is None else self._engine.standing(np.array([number]))
        return held if held and len(held.rows) else None
