"""The engine's one read-only view. Nothing outside the engine touches a stage."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts
from stream_som.engine.description import Description
from stream_som.engine.roster import ROWS_AT_ONCE
from stream_som.output.assignments import Assigned, moment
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


def _dated(entry: dict[str, Any]) -> dict[str, Any]:
    shown = {key: value for key, value in entry.items() if key not in ("sections", "time")}
    return shown | ({"time": moment(entry["time"])} if "time" in entry else {})


class Figures:
    """Each answer is a copy, which stays as it is while the engine moves on."""

    def __init__(self, engine: "Engine") -> None:
        self._engine, self._map = engine, engine.model.map
        self._registry = engine.model.segments.registry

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
    def period(self) -> tuple[int, int]:
        """The times of the first and the latest page view, or zeros."""
        return self._engine.first_time, self._engine.last_time

    @property
    def learned(self) -> int:
        """Page views learned from. The warm-up ends at `map.warmup`."""
        return self._engine.learned

    @property
    def known_views(self) -> int:
        """Page views whose visitor already had an assignment."""
        return self._engine.counts.known_views

    @property
    def ordered(self) -> bool:
        """Whether the warm-up is over."""
        return self._engine.ordered

    @property
    def sections(self) -> int:
        return len(self.describe().first_view_segments)

    @property
    def drift_alarms(self) -> int:
        return self._engine.alarm_count

    @property
    def drift(self) -> list[dict[str, Any]]:
        """The latest alarms."""
        return [_dated(alarm) for alarm in self._engine.alarms]

    @property
    def errors(self) -> list[float]:
        """The quantization and topographic errors of the last revision, if there has been one."""
        return list(self._engine.errors)

    @property
    def rate(self) -> float:
        return self._map.current("rate")

    @property
    def radius(self) -> float:
        return self._map.current("radius")

    @property
    def lattice(self) -> Lattice:
        return self._map.lattice

    @property
    def cell_hits(self) -> Array:
        return self._engine.counts.hits.copy()

    @property
    def cell_visitors(self) -> Array:
        """How many assigned visitors each cell holds now."""
        held = self._engine.visitors.column("held")
        return np.bincount(held["cell"][held["segment"] > 0], minlength=self.lattice.cells)

    @property
    def cell_pages(self) -> list[list[dict[str, Any]]]:
        return self.describe().cell_pages()

    def planes(self, count: int) -> dict[str, Array]:
        return self.describe().planes(count)

    @property
    def u_matrix(self) -> Array:
        return self._map.grid.u_matrix()

    @property
    def segment_of_cell(self) -> Array:
        return np.asarray(self._registry.ids[self._registry.shown[self._map.slot_of_cell]])

    @property
    def names(self) -> dict[int, str]:
        """The name of each live segment, by id."""
        return dict(self._registry.names)

    @property
    def idle_labels(self) -> list[str]:
        """The keys of `segments.labels` that name no segment."""
        labels = self._engine.settings.segments.labels
        return [key for key in labels if key not in self._registry.labelled]

    @property
    def retired(self) -> list[dict[str, Any]]:
        """The latest retired segments, and merged and hidden ones, each with its `successor`."""
        return [_dated(entry) for entry in self._registry.retired + self._registry.steered_away()]

    @property
    def segments(self) -> list[SegmentTotals]:
        accounts, goals = self._engine.counts.accounts, self._engine.settings.goals
        visitors, views, switches = (
            accounts[name].tolist() for name in ("visitors", "views", "switches")
        )
        return [
            SegmentTotals(
                id_,
                name,
                visitors[slot],
                views[slot],
                switches[slot],
                dict(zip(goals, accounts["conversions"][slot].tolist(), strict=False)),
            )
            for id_, name in self._registry.names.items()
            for slot in [self._registry.heirs[id_]]
        ]

    def describe(self) -> Description:
        engine = self._engine
        return Description(engine.model, engine.counts, engine.settings, self.log_time)

    def ids(self, rows_at_once: int = ROWS_AT_ONCE) -> Iterator[Texts]:
        """Every visitor held, assigned or not, in batches."""
        table = self._engine.visitors
        for part in self._engine.roster.parts(rows_at_once):
            yield table.ids.texts(part[table.records["role"][part] > 0])

    def table(self, rows_at_once: int = ROWS_AT_ONCE) -> Iterator[Assigned]:
        """The assignment that each visitor holds now, in batches. Process no line meanwhile."""
        roster = self._engine.roster
        return (held for held in map(roster.assigned, roster.parts(rows_at_once)) if len(held.rows))

    def assignment(self, visitor: bytes, *, follow_links: bool = False) -> Assigned | None:
        """The one row that a visitor holds now, or with `follow_links` that their login does."""
        number = self._engine.visitors.ids.number_of(visitor)
        if number is None and follow_links:
            number = self._engine.visitors.linked_row(visitor)
        held = None if number is None else self._engine.roster.assigned(np.array([number]))
        return held if held and len(held.rows) else None
