"""What the engine keeps for each visitor, and the changes that touch many visitors at once."""

from collections.abc import Iterator

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts
from stream_som._native.jit import kernel
from stream_som._native.state import require, require_range
from stream_som.engine import tuning
from stream_som.engine.model import Model
from stream_som.engine.segments.counts import HELD, Counts
from stream_som.engine.segments.grouping import GENERAL
from stream_som.engine.segments.registry import SLOTS
from stream_som.engine.segments.segments import Retirement
from stream_som.engine.topics.learner import HISTORY
from stream_som.engine.topics.nodes import PAGE_REF
from stream_som.engine.viewing import PROFILE, Visitors
from stream_som.engine.visitors.table import VisitorTable
from stream_som.output.assignments import ASSIGNMENT, INTERESTS, Assigned, Forgotten

ROWS_AT_ONCE = 40_000

_DRAWS_PER_VISITOR = 8  # many rows hold a visitor with one view, or one not seen this week


def new_table() -> VisitorTable:
    table = VisitorTable()
    table.add_column("history", PAGE_REF, (HISTORY,))
    table.add_column("profile", PROFILE)
    table.add_column("held", HELD)
    return table


class Roster:
    def __init__(self, table: VisitorTable, model: Model, counts: Counts) -> None:
        self.table, self._model, self._counts = table, model, counts
        self._registry = model.segments.registry

    @property
    def visitors(self) -> Visitors:
        return Visitors(self.table.columns["history"], self.table.columns["profile"])

    @property
    def held(self) -> Array:
        return self.table.columns["held"]

    def check(self) -> None:
        held, registry = self.table.column("held"), self._registry
        patches = self.table.column("profile")["patch"]
        require_range(self.table.column("history")["slot"], 0, SLOTS, "a view's segment")
        require_range(patches, 0, SLOTS + 1, "a visitor's patch")
        require(
            np.append(0, registry.ids)[np.flatnonzero(np.bincount(patches))] >= 0, "a patch is gone"
        )
        require_range(held["segment"], 0, len(registry.heirs) + 1, "a visitor's segment")
        require_range(held["interests"], 0, SLOTS, "a visitor's interest")
        require_range(held["cell"], 0, self._model.map.lattice.cells, "a visitor's cell")
        readings, nodes = self._model.segments.readings, len(self._model.topics.nodes.used)
        for views in (
            self.table.column("history"),
            self._model.sample,
            readings.recent,
            readings.founding,
        ):
            require_range(views["node"], 0, nodes, "a view's page")

    def parts(self, size: int = ROWS_AT_ONCE) -> Iterator[Array]:
        rows = self.table.rows
        return (np.arange(first, min(first + size, rows)) for first in range(0, rows, size))

    def lately_seen(
        self, most: int, now: int, random: np.random.Generator, newest: int = 0
    ) -> Array:
        """The histories of some visitors, if possible ones of this week who took a second step."""
        table, draws = self.table, _DRAWS_PER_VISITOR * most
        rows = (
            random.permutation(table.rows)
            if table.rows <= draws
            else random.integers(table.rows, size=draws)
        )
        if 0 < newest < table.rows:  # these come first, whatever the draw
            latest = np.sort(np.argsort(table.live["time"], kind="stable")[-newest:])
            rows = np.concatenate([latest, rows[~np.isin(rows, latest)]])
        views = table.records["views"][rows]
        wanted = (
            views > 0,
            self.visitors.profiles["teaches"][rows],
            table.records["time"][rows] >= max(now - tuning.MEMORY_DAYS * 86_400, 0),
            self.visitors.histories["node"][rows, 1] > 0,
        )
        chosen = np.ones(len(rows), bool)
        for condition in wanted:
            chosen = chosen & condition if (chosen & condition).any() else chosen
        return self.histories(rows[chosen][:most])

    def histories(self, rows: Array) -> Array:
        whole = self.visitors.histories.view(f"V{HISTORY * PAGE_REF.itemsize}")  # copies faster
        return np.asarray(whole.take(rows, axis=0).view(PAGE_REF))

    def assigned(self, rows: Array) -> Assigned:
        """The assignments that some visitors hold. A retired segment gives way to its heir."""
        rows, registry = rows[self.held["segment"][rows] > 0], self._registry
        held, records, out = (
            self.held[rows],
            self.table.records[rows],
            np.zeros(len(rows), ASSIGNMENT),
        )
        found = self._model.interests(self.histories(rows))
        out["time"], out["views"] = records["time"], records["views"]
        out["cell"], out["distance"] = held["cell"], held["distance"]
        out["segment"] = registry.ids[registry.heirs[held["segment"] - 1]]
        out["interests"], out["percents"] = registry.ids[found["interests"]], found["percents"]
        return Assigned(self.table.ids.texts(rows), out, registry.names)

    def forgotten(self, rows: Array) -> Forgotten:
        """Take some visitors out of the counts, and return the tombstones that they need."""
        self._counts.count_holders(self.held[rows], self._registry, -1, for_goals=False)
        return Forgotten(Texts.concat([self.table.ids.texts(rows[self.held["segment"][rows] > 0])]))

    def retire(self, retired: list[Retirement]) -> None:
        """Hand over everything that names a retired slot, since the slot will be used again."""
        if not retired:
            return
        heirs, live_bits = np.arange(SLOTS), -1
        for slot, successor in retired:
            self._counts.retire(slot, successor)
            heirs[heirs == slot], live_bits = successor, live_bits & ~(1 << slot)
        self._model.hand_over(heirs)
        rows = self.table.rows
        _hand_over(
            self.visitors.histories[:rows], self.visitors.profiles, self.held, heirs, live_bits
        )

    def move(self, rows: Array, slots: Array) -> None:
        """Have some visitors hold other segments, with no view of theirs to cause it."""
        registry, held = self._registry, self.held
        self._counts.count_holders(held[rows], registry, -1, for_goals=True)
        held["segment"][rows] = registry.ids[slots] + 1
        self._counts.count_holders(held[rows], registry, 1, for_goals=True)

    def hold(self, visitors: Texts, ids: Array) -> None:
        registry, known = self._registry, self.table.ids.number_of
        wanted = {
            known(visitor): id_
            for visitor, id_ in zip(visitors.lines().split(b"\n"), ids.tolist(), strict=False)
            if 0 <= id_ < len(registry.heirs)
        }
        wanted.pop(None, None)
        rows, slots = np.array(list(wanted), np.int64), registry.heirs[list(wanted.values())]
        self.move(rows, registry.shown[slots])
        self.visitors.profiles["patch"][rows] = slots + 1

    def steer(self) -> None:
        """Move the visitors whom merging or hiding now shows elsewhere, and mark them stale."""
        registry, held = self._registry, self.held
        for part in self.parts():
            rows = part[held["segment"][part] > 0]
            shown = registry.shown[self.visitors.profiles["patch"][rows] - 1]
            moves = shown != registry.heirs[held["segment"][rows] - 1]
            interests = held["interests"][rows]
            self.move(rows[moves], shown[moves])
            renamed = (registry.shown[interests] != interests).any(axis=1)
            held["is_stale"][rows[moves | renamed]] = True
            held["cell"][rows[moves & (shown == GENERAL)]] = self._general_cell

    def purge(self, pages: Array, slots: list[int]) -> None:
        """Take pages out of every history, and mark their readers and some slots' holders stale.

        Views of evicted pages go too, if they led to one of the slots.
        """
        nodes = self._model.topics.nodes
        for part in self.parts():
            histories = self.histories(part)
            alive = nodes.alive(histories)
            gone = np.isin(alive, pages) | ((alive == 0) & np.isin(histories["slot"], slots))
            histories[gone] = 0
            order = np.argsort(histories["node"] == 0, axis=1, kind="stable")
            changed = gone.any(axis=1) | np.isin(self.visitors.profiles["patch"][part] - 1, slots)
            changed |= np.isin(self.held["interests"][part], slots).any(axis=1)
            self.visitors.histories[part[changed]] = np.take_along_axis(histories, order, 1)[
                changed
            ]
            self.held["is_stale"][part[changed]] = True

    def place_stale(self) -> None:
        """Place the stale visitors afresh, as if they had never held a segment."""
        for part in self.parts():
            rows = part[self.held["is_stale"][part] & (self.held["segment"][part] > 0)]
            histories, patches = self.histories(rows), np.zeros(len(rows), np.uint8)
            placed = self._model.place(histories, patches)
            blank = histories["node"][:, 0] == 0  # all that they read is gone
            patches[blank], placed["slot"][blank] = GENERAL + 1, GENERAL
            placed["cell"][blank] = self._general_cell
            self.visitors.profiles["patch"][rows] = patches
            for name in ("cell", "distance"):
                self.held[name][rows] = placed[name]
            self.move(rows, placed["slot"])

    @property
    def _general_cell(self) -> int:
        return int(np.argmax(self._model.map.slot_of_cell == GENERAL))

    def republish(self) -> Iterator[Assigned]:
        """The assignments of the stale visitors, who then are no longer stale."""
        for part in self.parts():
            rows = part[self.held["is_stale"][part]]
            found = self._model.interests(self.histories(rows))
            for name in ("interests", "percents"):
                self.held[name][rows] = found[name]
            self.held["is_stale"][rows] = False
            if len((assigned := self.assigned(rows)).rows):
                yield assigned


@kernel
def _hand_over(
    histories: Array, profiles: Array, held: Array, heirs: Array, live_bits: int
) -> None:
    for row in range(len(histories)):
        for ref in histories[row]:
            ref.slot = heirs[ref.slot]
        for k in range(INTERESTS):
            held[row].interests[k] = heirs[held[row].interests[k]]
        if profiles[row].patch:
            profiles[row].patch = heirs[profiles[row].patch - 1] + 1
        held[row].held_today &= live_bits
