"""From a visitor's outlook to their segment, cell and interests.

The outlook is normalized into a vector. The visitor goes to the patch whose centre is nearest, and
to the nearest cell in it. But they leave their own patch only if the other is nearer by a margin.
The margin rises with each switch and falls with each view, so that over any long stretch no more
than `segments.switching` of views change a segment.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.jit import inlined
from stream_som._native.lanes import Lanes, clipped, load, root, store, total
from stream_som._native.state import Stateful
from stream_som.engine import tuning
from stream_som.engine.topics.learner import TOPICS, times_matrix
from stream_som.output.assignments import INTERESTS

_LEAST_MARGIN, _MOST_MARGIN = 0.05, 50.0  # times the variance of the centres
_OFFSET, _SCALE = range(2)


class Normalizer(Stateful):
    """Turns outlooks into vectors, by statistics of the outlooks seen before.

    `rarity` raises each share to the power 0.75, so that lesser topics count too, and counts a
    topic for less the commoner it is. `unit` only scales to unit length. `minmax` scales each topic
    to [0, 1].
    """

    saved = ("terms",)

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.terms = np.array([[0.0] * TOPICS, [1.0] * TOPICS], np.float32)

    def learn(self, outlooks: Array, kept: float) -> None:
        """Move the terms to those of some outlooks, but for the `kept` share."""
        terms = self.terms.copy()
        if self.kind == "minmax":
            terms[_OFFSET] = outlooks.min(axis=0)
            terms[_SCALE] = 1 / (np.ptp(outlooks, axis=0) + 0.01)
        elif self.kind == "rarity":
            terms[_SCALE] = 1 / (1 + 4 * outlooks.mean(axis=0))
        self.terms[:] = kept * self.terms + (1 - kept) * terms


class Patches(NamedTuple):
    """The map as of the last revision, laid out for placing visitors quickly."""

    terms: Array  # the normalizer's
    evens_out: bool
    has_unit_length: bool
    slots: Array  # the live segments
    centres: Array  # (topics, 32): a column for each of those
    lengths: Array  # their squared lengths
    variance: float  # of the centres
    cell_bounds: Array  # by slot, where its cells start and end in the next two
    cells: Array
    cell_weights: Array
    stand_ins: Array  # by slot, the mean outlook
    ids: Array  # by slot
    shown: Array  # by slot, the slot that it is published as
    switching: float
    margin: Array  # one element
    scratch: Array  # (2, 64), zeros in the second row


@inlined
def normalized(patches: Patches, outlook: Lanes) -> Lanes:
    vector = (outlook - load(patches.terms[_OFFSET])) * load(patches.terms[_SCALE])
    vector = clipped(vector, 0.0, 1.0)
    if patches.evens_out:
        vector = root(vector * root(vector))
    if patches.has_unit_length:
        vector = vector * (1.0 / math.sqrt(total(vector * vector)))
    return vector


@inlined
def nearest_patch(patches: Patches, vector: Lanes, held: int, views: int) -> int:
    """The slot that a vector belongs in. If its visitor `held` one, that has the margin."""
    scores = patches.scratch[0, :TOPICS]
    store(scores, load(patches.lengths) - times_matrix(vector, patches.centres, scores) * 2.0)
    best, own = 0, np.inf
    for place in range(len(patches.slots)):
        best = place if scores[place] < scores[best] else best
        own = float(scores[place]) if patches.slots[place] == held else own
    # Someone who has read much will probably read on, so their switch is worth more.
    gain = (own - float(scores[best])) * math.sqrt(math.sqrt(min(views, tuning.REGULAR_VIEWS)))
    if gain <= patches.margin[0] * patches.variance:
        return held
    return int(patches.slots[best])


@inlined
def adjust_margin(patches: Patches, switched: bool) -> None:
    step = tuning.MARGIN_STEP * (switched / patches.switching - 1.0)
    factor = 1.0 + step + step * step / 2  # close to the exponential, so that steps add up
    patches.margin[0] = min(max(patches.margin[0] * factor, _LEAST_MARGIN), _MOST_MARGIN)


@inlined
def nearest_cell(patches: Patches, vector: Lanes, slot: int) -> tuple[int, float]:
    """The nearest cell of a patch, and its distance."""
    best, least = 0, np.inf
    for place in range(patches.cell_bounds[slot], patches.cell_bounds[slot + 1]):
        gap = load(patches.cell_weights[place]) - vector
        squared = total(gap * gap)
        best, least = (place, squared) if squared < least else (best, least)
    return int(patches.cells[best]), math.sqrt(least)


@inlined
def find_interests(patches: Patches, records: Array, history: Array, out: Any) -> None:
    """The segments that a visitor's pages lead to most, each with its percentage of the pages.

    One more page is counted than there are, which shows how little a short history tells.
    """
    counts, slots, pages = patches.scratch[1], patches.scratch[0], 0
    for ref in history:
        if not ref.node:
            break
        record = records[ref.node]
        slot = patches.shown[record.slot if record.generation == ref.generation else ref.slot]
        counts[slot] += slot != 0
        slots[pages], pages = slot, pages + 1
    for rank in range(INTERESTS):
        best = 0
        for page in range(pages):  # the latest wins a tie
            best = int(slots[page]) if counts[int(slots[page])] > counts[best] else best
        out.interests[rank], out.percents[rank] = best, 100 * int(counts[best]) // (pages + 1)
        counts[best] = 0
    for page in range(pages):
        counts[int(slots[page])] = 0
