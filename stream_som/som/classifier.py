"""A map whose cells are labelled by vote."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from river import base

from stream_som.som.estimator import SOM
from stream_som.som.samples import Table


class SOMClassifier(base.Classifier):
    """Classifies a sample by the votes of the labelled samples that fell in its cell.

    A cell with no votes borrows those of the cell with the nearest weights that has some.

    Parameters
    ----------
    som
        The map, trained or not. By default, `SOM(seed=0)`.

    Examples
    --------
    >>> X = [{"news": 1.0}, {"sports": 1.0}]
    >>> model = SOMClassifier(SOM(2, 2, seed=0).fit(X, epochs=200))
    >>> model.label(X, ["reader", "fan"])
    >>> model.predict_one({"sports": 0.9, "news": 0.2})
    'fan'
    >>> model.predict_many(X).tolist()
    ['reader', 'fan']
    """

    def __init__(self, som: SOM | None = None) -> None:
        self.som = SOM(seed=0) if som is None else som
        self._votes: defaultdict[int, Counter[Any]] = defaultdict(Counter)
        self._classes: dict[Any, None] = {}  # in order of appearance

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def labels(self) -> dict[int, Any]:
        """The winning label of each cell that has votes."""
        return {cell: votes.most_common(1)[0][0] for cell, votes in sorted(self._votes.items())}

    def label(self, X: Any, y: Iterable[Any]) -> None:
        """Replace the votes with those of a labelled set. The map stays as it is."""
        votes: defaultdict[int, Counter[Any]] = defaultdict(Counter)
        for cell, label in zip(self.som.predict_many(X), y, strict=True):
            votes[int(cell)][label] += 1
        self._votes = votes
        self._classes = dict.fromkeys(label for cell in votes.values() for label in cell)

    def learn_one(self, x: Mapping[Any, Any], y: Any) -> None:
        """Train the map on `x`, and give its cell a vote for `y`."""
        self.som.learn_one(x)
        self._votes[self.som.predict_one(x)][y] += 1
        self._classes[y] = None

    def predict_proba_one(self, x: Mapping[Any, Any], **kwargs: Any) -> dict[Any, float]:
        return self._shares(self.som.predict_one(x))

    def predict_many(self, X: Any) -> Any:
        """What `predict_one` gives for each row: a series for a dataframe, else an array."""
        cells, place = np.unique(np.asarray(self.som.predict_many(X)), return_inverse=True)
        shares = [self._shares(int(cell)) for cell in cells]
        winners = [max(share, key=share.__getitem__, default=None) for share in shares]
        # NumPy would turn mixed labels into text, and tuples into rows.
        alike = len(set(map(type, winners))) == 1 and np.isscalar(winners[0])
        labels = np.array(winners) if alike else np.fromiter(winners, object)
        return Table(X, self.som.feature_names).column("label", labels[place])

    def _shares(self, cell: int) -> dict[Any, float]:
        """Each label's share of the votes that count in a cell."""
        if not self._votes:
            return {}
        if cell not in self._votes:
            weights = np.concatenate(self.som.weights)  # a row for each cell
            voted = list(self._votes)
            cell = voted[np.square(weights[voted] - weights[cell]).sum(axis=1).argmin()]
        votes = self._votes[cell]
        return {label: votes[label] / votes.total() for label in self._classes}
