"""What the labels are worth, judged with no hindsight and in bounded memory.

Foresight is how many bits better a label predicts the sections of a visitor's later page views
than the site's overall popularity does, with the table fitted on other visitors. Switching is the
share of a visitor's views, after the first, that change the label.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.jit import kernel
from stream_som.engine.engine import Placed, Revised

MAX_VIEWS = 500_000
MAX_REVISIONS = 200
LABELS = ("cells", "segments", "last_section", "favourite_section")

_MIN_PREDICTIONS = 200
_SMOOTHING = 10.0  # views of overall popularity, added to each label's row


class Scores:
    """Keeps every view of a sample of the visitors, and halves the sample when it is full."""

    def __init__(self, sections: int) -> None:
        self._views: list[Array] = []
        self._held, self._sample_mask = 0, 0
        self._section_ids = np.arange(sections)  # a number that is reused gets a new id
        self._revisions = 0
        self._revision_step = 1
        self.timeline: list[Revised] = []

    def observe(self, trace: Iterable[Placed | Revised]) -> None:
        for event in trace:
            self._keep_views(event) if isinstance(event, Placed) else self._keep_revision(event)

    def _keep_views(self, placed: Placed) -> None:
        rows = np.flatnonzero(placed.visitor_keys >> 32 & self._sample_mask == 0)
        keys, sections, cells, segments = (column[rows] for column in placed)
        self._views.append(np.stack([keys, self._section_ids[sections], cells, segments]))
        self._held += len(rows)
        while self._held > MAX_VIEWS:
            self._sample_mask = self._sample_mask << 1 | 1
            views = np.concatenate(self._views, axis=1)
            self._views = [
                views[:, views[0] >> 32 & self._sample_mask == 0][:, -MAX_VIEWS * 3 // 4 :]
            ]
            self._held = self._views[0].shape[1]

    def _keep_revision(self, revised: Revised) -> None:
        dropped = revised.dropped_sections
        self._section_ids[dropped] = self._section_ids.max() + 1 + np.arange(len(dropped))
        if self._revisions % self._revision_step == 0:
            self.timeline.append(revised)
        self._revisions += 1
        if len(self.timeline) > MAX_REVISIONS:
            self.timeline, self._revision_step = self.timeline[::2], self._revision_step * 2

    def result(self) -> dict[str, Any]:
        """Foresight and switching for each label, or nothing if too few visitors came back."""
        views = np.concatenate([np.zeros((4, 0), np.int64), *self._views], axis=1)
        order = np.argsort(views[0], kind="stable")
        keys, sections, cells, segments = (column[order] for column in views)
        same = keys[1:] == keys[:-1]
        if same.sum() < _MIN_PREDICTIONS:
            return {}
        sections, width = _compact(sections)
        bounds = np.flatnonzero(np.concatenate([[True], ~same, [True]]))
        favourites = np.empty_like(sections)
        _favourites(bounds, sections, np.zeros(width, np.int64), favourites)
        scores = {}
        for name, labels in zip(LABELS, (cells, segments, sections, favourites), strict=True):
            labels, height = _compact(labels)
            tables, scratch = np.zeros((2, height, width)), np.zeros((2, width), np.int64)
            _later_sections(bounds, keys, labels, sections, scratch, tables)
            scores[name] = {
                "foresight": round(_foresight(tables), 4),
                "switching": round(float((labels[1:] != labels[:-1])[same].mean()), 4),
            }
        return scores


def verdicts(scores: dict[str, Any]) -> list[str]:
    """A sentence for each case in which a simple rule wins."""
    return [
        f"The {rule.replace('_', '-')} rule has more foresight than the {label}"
        f" ({scores[rule]['foresight']:.2f} bits against {scores[label]['foresight']:.2f}),"
        f" and switches on {scores[rule]['switching']:.0%} of views against"
        f" {scores[label]['switching']:.0%}."
        for label in LABELS[:2]
        for rule in LABELS[2:]
        if scores and scores[rule]["foresight"] > scores[label]["foresight"]
    ]


def _compact(values: Array) -> tuple[Array, int]:
    used = np.bincount(values) > 0
    return (np.cumsum(used) - 1)[values], int(used.sum())


def _foresight(tables: Array) -> float:
    bits = 0.0
    for fitted, tested in (tables, tables[::-1]):
        overall = (fitted.sum(axis=0) + 0.5) / (fitted.sum() + 0.5 * fitted.shape[1])
        given = (fitted + _SMOOTHING * overall) / (fitted.sum(axis=1, keepdims=True) + _SMOOTHING)
        bits += (tested * np.log2(given / overall)).sum()
    return float(bits / tables.sum())


@kernel
def _favourites(bounds: Array, sections: Array, counts: Array, out: Array) -> None:
    """Each visitor's most viewed section so far. A tie goes to the first in a fixed order."""
    for visitor in range(len(bounds) - 1):
        best = sections[bounds[visitor]]
        for view in range(bounds[visitor], bounds[visitor + 1]):
            section = sections[view]
            counts[section] += 1
            if (counts[section], -section) > (counts[best], -best):
                best = section
            out[view] = best
        for view in range(bounds[visitor], bounds[visitor + 1]):
            counts[sections[view]] = 0


@kernel
def _later_sections(
    bounds: Array, keys: Array, labels: Array, sections: Array, scratch: Array, tables: Array
) -> None:
    """Credit each view's label with the sections of its visitor's later views, one unit in all."""
    counts, seen = scratch[0], scratch[1]
    for visitor in range(len(bounds) - 1):
        first, last = bounds[visitor], bounds[visitor + 1] - 1
        table, distinct = tables[keys[first] >> 9 & 1], 0
        for view in range(last, first - 1, -1):
            for k in range(distinct):
                table[labels[view], seen[k]] += counts[seen[k]] / (last - view)
            if counts[sections[view]] == 0:
                seen[distinct] = sections[view]
                distinct += 1
            counts[sections[view]] += 1
        for k in range(distinct):
            counts[seen[k]] = 0
