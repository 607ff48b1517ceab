"""What each segment reads now, and what it read at its birth."""

import functools
from typing import NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.state import Stateful, require_range
from stream_som.engine.segments.registry import SLOTS
from stream_som.engine.topics.nodes import MAX_NODES, NO_NODE, PAGE_REF, Kind, Nodes

RECENT_VIEWS = 2048
FOUNDING_VIEWS = 256


class Readings(Stateful):
    """Each segment keeps its own latest views, so one that is asleep forgets nothing."""

    saved = ("recent", "recent_count", "founding", "founding_count", "traffic")

    def __init__(self) -> None:
        self.recent = np.zeros((SLOTS, RECENT_VIEWS), PAGE_REF)  # a ring
        self.recent_count = np.zeros(SLOTS, np.int64)
        self.founding = np.zeros((SLOTS, FOUNDING_VIEWS), PAGE_REF)  # pages that led to it
        self.founding_count = np.zeros(SLOTS, np.int64)
        self.traffic = np.zeros(SLOTS)  # views, fading

    @property
    def arrays(self) -> tuple[Array, Array, Array, Array, Array]:
        return self.recent, self.recent_count, self.founding, self.founding_count, self.traffic

    def check(self) -> None:
        require_range(self.recent_count, 0, 1 << 62, "a count of recent views")
        require_range(self.founding_count, 0, FOUNDING_VIEWS + 1, "a count of founding views")

    def found(self, slot: int, views: Array) -> None:
        """Take these views for what the segment means."""
        views = views[:FOUNDING_VIEWS]
        self.founding[slot], self.founding_count[slot] = 0, len(views)
        self.founding[slot, : len(views)] = views

    def start(self, slot: int, views: Array) -> None:
        """Take these views for what the segment reads."""
        views = views[:RECENT_VIEWS]
        self.recent[slot], self.recent_count[slot], self.traffic[slot] = 0, len(views), len(views)
        self.recent[slot, : len(views)] = views


class Share(NamedTuple):
    node: int
    share: float  # of the segment's views
    lift: float  # against its share of the whole site's


class Survey:
    """The readings at one moment, as shares of pages, folders and words. `shown` joins slots."""

    def __init__(
        self, readings: Readings, nodes: Nodes, live: Array, shown: Array, min_share: float
    ) -> None:
        self.nodes, self._min_share = nodes, min_share
        views = nodes.alive(readings.recent[live])
        owners, places = np.nonzero(views)
        held = np.maximum(np.count_nonzero(views, axis=1), 1)
        keys, inverse = np.unique(
            shown[live][owners] * MAX_NODES + views[owners, places], return_inverse=True
        )
        # There is a row for each page in each segment.
        self.slots, self.pages = np.divmod(keys, MAX_NODES)
        weights = np.bincount(inverse, ((readings.traffic[live] + 1e-9) / held)[owners])
        self.weights = weights / max(weights.sum(), 1e-300)
        self.parts = nodes.parts(self.pages)
        self.overall = self.sums(self.parts, slice(None))
        self.is_named = nodes.used["name_bytes"] > 0
        hosts = nodes.named(Kind.HOST)
        main = hosts[self.overall[hosts] >= 0.9]
        self.site = nodes.name(main[0]) if len(main) else ""

    def sums(self, nodes: Array, rows: Array | slice) -> Array:
        """For each node, the share of all views that some rows give it. A row may list several."""
        listed, weights = (
            nodes[rows].reshape(len(self.weights[rows]), -1 if len(self.weights[rows]) else 1),
            self.weights[rows],
        )
        sums = np.bincount(
            listed.ravel(), np.repeat(weights, listed.shape[1]), len(self.nodes.used)
        )
        sums[NO_NODE] = 0.0
        return sums.astype(float)

    def label(self, node: int | np.integer) -> str:
        """A node's name, without the host if the site has one main host."""
        name = self.nodes.name(int(node))
        return name.removeprefix(self.site) if name.startswith(f"{self.site}/") else name

    @functools.cached_property
    def folders(self) -> Array:
        """For each row, its category, or else its deepest folder with a fair share of the views."""
        records, folders = self.nodes.records, self.nodes.records["folders"][self.pages]
        kinds = records["kind"][folders]
        large = (self.overall[folders] >= self._min_share) & (kinds == Kind.FOLDER)
        ranks = (self.is_named[folders] & (large | (kinds == Kind.CATEGORY))) * np.arange(
            folders.shape[1]
        )
        deepest = folders[np.arange(len(folders)), ranks.argmax(axis=1)]
        return np.asarray(deepest * ranks.any(axis=1))

    @functools.cached_property
    def sections(self) -> Array:
        """The same, but a busy page is a section if it has no such folder, or a catch-all one."""
        busy = self.is_named[self.pages] & (self.overall[self.pages] >= self._min_share)
        catch_all = (self.overall[self.folders] > 0.9) & (
            self.nodes.records["kind"][self.folders] == Kind.FOLDER
        )
        return np.where(busy & ((self.folders == NO_NODE) | catch_all), self.pages, self.folders)

    def typical(self, nodes: Array, slot: int, most: int) -> list[Share]:
        """Of one node for each row, those that most set a segment apart from the whole site."""
        rows = self.slots == slot
        shares = self.sums(nodes, rows) / max(self.weights[rows].sum(), 1e-300)
        lifts = shares / np.maximum(self.sums(nodes, slice(None)), 1e-300)
        found = np.flatnonzero(self.is_named & (lifts >= 0.999))
        order = np.argsort(-shares[found] * np.log(np.maximum(lifts[found], 1.001)), kind="stable")
        return [
            Share(int(node), float(shares[node]), float(lifts[node]))
            for node in found[order[:most]]
        ]
