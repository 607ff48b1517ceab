"""What the labels are worth, judged with no hindsight and in bounded memory.

Foresight is how many bits better a label predicts a visitor's later page views than what is popular
at the time does. The table from label to pages is fitted on other visitors. Switching is the share
of a visitor's views, after the first, that change the label.

What is predicted comes from the URLs alone, so no setting of the model can change the test. A busy
page counts as itself, and any other as its folder.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts
from stream_som._native.jit import kernel
from stream_som._native.scan import SLASH, digest, find
from stream_som.engine.engine import Placed, Revised

MAX_VIEWS = 500_000
MAX_REVISIONS = 200
LABELS = ("cells", "segments", "last_section", "favourite_section")

_MIN_PREDICTIONS = 200
_BUSY = 0.004  # of the views, for a page or folder to be predicted by itself
_PERIOD_PREDICTIONS, _MAX_PERIODS = 5000, 40
_DOUBTS = (10.0, 40.0, 160.0, 640.0)  # views that say a label means nothing; the best one counts
_GROUPS = 16  # of visitors. Even and odd ones test each other, and their spread is the interval.
_T = 2.13  # Student's, for 95% with so many groups
_KEY, _PAGE, _FOLDER, _TOP_FOLDER, _CELL, _SEGMENT = range(6)


class Score(NamedTuple):
    gains: Array  # the foresight in each group of visitors
    switching: float

    def as_dict(self) -> dict[str, float]:
        mean, noise = float(self.gains.mean()), _noise(self.gains)
        figures = {
            "foresight": mean,
            "low": mean - noise,
            "high": mean + noise,
            "switching": self.switching,
        }
        return {name: round(value, 4) for name, value in figures.items()}

    def is_level_with(self, other: "Score") -> bool:
        """Whether two scores on the same visitors differ by no more than chance would give."""
        difference = self.gains - other.gains
        return bool(abs(difference.mean()) <= _noise(difference))


def _noise(gains: Array) -> float:
    """Half the width of the 95% interval of the groups' mean."""
    return float(_T * gains.std(ddof=1) / np.sqrt(len(gains)))


class _Views(NamedTuple):
    """Sorted by visitor, and then by time."""

    bounds: Array  # where each visitor's start
    groups: Array
    periods: Array
    targets: Array


class Scores:
    """Keeps every view of a sample of the visitors, and halves the sample when it is full."""

    def __init__(self) -> None:
        self._views: list[Array] = []
        self._held, self._sample_mask = 0, 0
        self._revisions, self._revision_step = 0, 1
        self.timeline: list[Revised] = []

    def observe(self, trace: Iterable[Placed | Revised]) -> None:
        for event in trace:
            self._keep_views(event) if isinstance(event, Placed) else self._keep_revision(event)

    def _keep_views(self, placed: Placed) -> None:
        rows = np.flatnonzero(placed.visitor_keys >> 32 & self._sample_mask == 0)
        views = np.empty((6, len(rows)), np.int64)
        views[_KEY], views[_CELL], views[_SEGMENT] = (
            column[rows] for column in (placed.visitor_keys, placed.cells, placed.segments)
        )
        _hash_pages(placed.pages.take(rows), views)
        self._views.append(views)
        self._held += len(rows)
        while self._held > MAX_VIEWS:
            self._sample_mask = self._sample_mask << 1 | 1
            views = np.concatenate(self._views, axis=1)
            kept = views[:, views[_KEY] >> 32 & self._sample_mask == 0][:, -MAX_VIEWS * 3 // 4 :]
            self._views, self._held = [kept], kept.shape[1]

    def _keep_revision(self, revised: Revised) -> None:
        if self._revisions % self._revision_step == 0:
            self.timeline.append(revised)
        self._revisions += 1
        if len(self.timeline) > MAX_REVISIONS:
            self.timeline, self._revision_step = self.timeline[::2], self._revision_step * 2

    def scores(self) -> dict[str, Score]:
        """A score for each label, or nothing if too few visitors came back."""
        kept = np.concatenate([np.zeros((6, 0), np.int64), *self._views], axis=1)
        order = np.argsort(kept[_KEY], kind="stable")
        keys, pages, folders, top_folders, cells, segments = kept[:, order]
        same = keys[1:] == keys[:-1]
        if same.sum() < _MIN_PREDICTIONS:
            return {}
        sections = _busy(folders, _busy(top_folders, 0))
        targets = _compact(_busy(pages, sections))
        # Where all pages lie in one folder, the rules can only go by the pages.
        sections = _compact(sections)
        sections = targets if np.bincount(sections).max() > 0.9 * len(keys) else sections
        periods = (
            order * int(np.clip(same.sum() // _PERIOD_PREDICTIONS, 1, _MAX_PERIODS)) // len(keys)
        )
        bounds = np.flatnonzero(np.concatenate([[True], ~same, [True]]))
        views = _Views(bounds, keys >> 9 & _GROUPS - 1, periods, targets)
        favourites = np.empty_like(sections)
        _favourites(bounds, sections, np.zeros(sections.max() + 1, np.int64), favourites)
        popular = _later_views(views, periods).sum(axis=0) + 0.5
        return {
            name: Score(
                _gains(views, _compact(labels), popular),
                float((labels[1:] != labels[:-1])[same].mean()),
            )
            for name, labels in zip(LABELS, (cells, segments, sections, favourites), strict=True)
        }

    def result(self) -> dict[str, Any]:
        return {name: score.as_dict() for name, score in self.scores().items()}


def verdicts(scores: dict[str, Any]) -> list[str]:
    """A sentence for each case in which a simple rule clearly wins."""
    return [
        f"The {rule.replace('_', '-')} rule has more foresight than the {label}"
        f" ({scores[rule]['foresight']:.2f} bits against {scores[label]['foresight']:.2f}),"
        f" and switches on {scores[rule]['switching']:.0%} of views against"
        f" {scores[label]['switching']:.0%}."
        for label in LABELS[:2]
        for rule in LABELS[2:]
        if scores and scores[rule]["foresight"] > scores[label]["high"]
    ]


def _compact(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1]


def _busy(values: Array, otherwise: Array | int) -> Array:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.where(counts[inverse] >= _BUSY * len(values), values, otherwise)


def _later_views(views: _Views, labels: Array) -> Array:
    """For each half of the visitors, the later views of each label's views, by target."""
    tables = np.zeros((2, labels.max() + 1, views.targets.max() + 1))
    _walk_later(views, labels, np.zeros((2, tables.shape[2]), np.int64), tables, np.zeros(0), True)
    return tables


def _gains(views: _Views, labels: Array, popular: Array) -> Array:
    """Each group's foresight, with a table of lifts fitted on the other half of the visitors."""
    seen, scored = _later_views(views, labels), np.ones(len(labels), bool)
    scored[views.bounds[1:] - 1] = False
    overall, popular = (
        popular.sum(axis=0) / popular.sum(),
        popular / popular.sum(axis=1, keepdims=True),
    )
    halves, shape = views.groups & 1, (2, len(popular), seen.shape[1])
    places = np.ravel_multi_index((halves[scored], views.periods[scored], labels[scored]), shape)
    held = np.bincount(places, minlength=int(np.prod(shape))).reshape(shape)
    expected = np.einsum("hpl,pt->hlt", held, popular)

    def tables(doubt: float) -> tuple[Array, Array]:
        lifts = ((seen + doubt * overall) / (expected + doubt * overall))[::-1]
        return np.log2(lifts), np.log2(np.einsum("hlt,pt->hpl", lifts, popular))

    bits, costs = max(
        map(tables, _DOUBTS), key=lambda pair: (pair[0] * seen).sum() - (pair[1] * held).sum()
    )
    gains = np.zeros(len(labels))
    _walk_later(
        views,
        labels,
        np.zeros((2, seen.shape[2]), np.int64),
        np.ascontiguousarray(bits),
        gains,
        False,
    )
    gains = gains[scored] - costs.ravel()[places]
    groups = views.groups[scored]
    # Each group's departure from the mean counts by its size, so that their mean is the true one.
    return np.asarray(
        gains.mean() + np.bincount(groups, gains - gains.mean(), _GROUPS) * _GROUPS / len(gains)
    )


@kernel
def _hash_pages(pages: Texts, views: Array) -> None:
    text = pages.data
    for row in range(len(pages.starts)):
        start, end = pages.starts[row], pages.ends[row]
        first = last = find(text, SLASH, find(text, SLASH, start, end) + 1, end)
        while find(text, SLASH, last + 1, end) < end:
            last = find(text, SLASH, last + 1, end)
        views[_PAGE, row] = digest(text, start, end, 0)
        views[_FOLDER, row] = digest(text, start, last, 0)
        views[_TOP_FOLDER, row] = digest(text, start, first, 0)


@kernel
def _favourites(bounds: Array, sections: Array, counts: Array, out: Array) -> None:
    """Each visitor's most viewed section so far. A tie goes to the latest."""
    for visitor in range(len(bounds) - 1):
        best = sections[bounds[visitor]]
        for view in range(bounds[visitor], bounds[visitor + 1]):
            counts[sections[view]] += 1
            best = out[view] = sections[view] if counts[sections[view]] >= counts[best] else best
        for view in range(bounds[visitor], bounds[visitor + 1]):
            counts[sections[view]] = 0


@kernel
def _walk_later(
    views: _Views, labels: Array, scratch: Array, tables: Array, sums: Array, counting: bool
) -> None:
    """Pair each view's label with the targets of its visitor's later views, one unit in all.

    When `counting`, add those units to `tables`. Otherwise weigh its entries by them, into `sums`.
    """
    counts, seen = scratch[0], scratch[1]
    for visitor in range(len(views.bounds) - 1):
        first, last = views.bounds[visitor], views.bounds[visitor + 1] - 1
        table, distinct = tables[views.groups[first] & 1], 0
        for view in range(last, first - 1, -1):
            for target in seen[:distinct]:
                if counting:
                    table[labels[view], target] += counts[target] / (last - view)
                else:
                    sums[view] += table[labels[view], target] * counts[target] / (last - view)
            if counts[views.targets[view]] == 0:
                seen[distinct], distinct = views.targets[view], distinct + 1
            counts[views.targets[view]] += 1
        for target in seen[:distinct]:
            counts[target] = 0
