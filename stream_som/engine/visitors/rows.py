"""What goes into admission, and what comes out."""

from typing import NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts

PASSED = np.dtype(
    [
        ("row", "i8"),
        ("key", "i8"),  # a hash of the visitor's id
        ("person", "i8"),  # the same for all the pseudonyms of one address
        ("importance", "f8"),  # how much the view may shape the model, from 0 to 1
        ("visitor", "i4"),  # the number in the table; -1 for a stranger's goal
        ("absorbs", "i4"),  # the visitor whose profile joins this one's before the view, or -1
        ("time", "u4"),  # of the visitor's latest view
        ("views", "u4"),
        ("goals", "u1"),
        ("is_view", "?"),
        ("arrives", "?"),  # the first view of a visit
    ],
    align=True,
)
DEPARTED = np.dtype([("row", "i8"), ("visitor", "i8")])
"""A visitor who was erased, refused, or moved to a better id, and the row that did it."""
MAX_DEPARTURES_PER_ROW = 4

COUNTS = np.dtype(
    [
        ("passed", "i8"),
        ("views", "i8"),
        ("departed", "i8"),
        ("recent_is_crowded", "?"),
        ("links_are_crowded", "?"),
    ]
)


class Rows(NamedTuple):
    """The columns of `Views` that admission reads."""

    events: Array
    visitors: Texts
    cookies: Texts
    pseudonyms: Texts
    pages: Texts


class Results(NamedTuple):
    verdicts: Array  # a `Skip` for each row
    passed: Array
    departed: Array
    counts: Array  # one `COUNTS` record
