"""What the front hands to the back: candidate page views, in columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts

# A row is a page view, or a line that the front skipped but that still tells the back something.
VIEW, MISS, PROBE, GOAL = range(4)

EVENT = np.dtype([("time", "<u4"), ("kind", "u1"), ("goals", "u1")])


class Views(NamedTuple):
    events: Array
    visitors: Texts
    pages: Texts  # as `PageRules` writes them
    sites: Texts  # the referring site, or nothing
    skipped: Array  # how many lines the front skipped, by reason

    def take(self, rows: Array | slice) -> "Views":
        """Some rows. When slices cut the whole into parts, the skip counts go with the first."""
        visitors, pages, sites = (c.take(rows) for c in (self.visitors, self.pages, self.sites))
        later = isinstance(rows, slice) and bool(rows.start)
        return Views(self.events[rows], visitors, pages, sites, self.skipped * (not later))

    @classmethod
    def concat(cls, parts: Sequence["Views"]) -> "Views":
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([part.events for part in parts]),
            Texts.concat([part.visitors for part in parts]),
            Texts.concat([part.pages for part in parts]),
            Texts.concat([part.sites for part in parts]),
            np.sum([part.skipped for part in parts], axis=0),
        )
