"""Names a segment by its main sections."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from stream_som._native.arrays import Array
from stream_som.engine.topics.sections import Sections

_WHOLE = 0.9  # of a folder's views


class Titles:
    def __init__(self, sections: Sections) -> None:
        self._names, self._standing = sections.names, sections.standing
        self._folders = sections.folders()
        self._totals = self._by_folder(np.flatnonzero(sections.in_use))

    def _by_folder(self, sections: Iterable[int]) -> Counter[str]:
        sums: Counter[str] = Counter()
        for section in sections:
            sums.update(dict.fromkeys(self._folders[section], self._standing[section]))
        return sums

    def of(self, members: Array, old: list[str]) -> list[str]:
        """Up to three names. One that is in the `old` title is hard to displace."""
        held, bonus = self._by_folder(members), {name: 2.5 - 0.5 * k for k, name in enumerate(old)}
        weight: Counter[str] = Counter()
        for section in members:
            own = self._names[section]
            # A busy folder is split into many sections. If they are all here, it is their name.
            whole = (
                folder
                for folder in self._folders[section]
                if held[folder] > max(_WHOLE * self._totals[folder], self._standing[section])
            )
            name = next(whole, own)
            weight[name] += self._standing[section] * bonus.get(name, 1.0)
        ranked = sorted(weight, key=lambda name: (-weight[name], name))[:3]
        return [name for name in ranked if weight[name] >= weight[ranked[0]] / 6]
