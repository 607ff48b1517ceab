"""These helpers run here as plain Python, on the `Lanes` class."""

import numpy as np
import pytest

from stream_som._native.lanes import load
from stream_som.engine.segments.counts import PLACED
from stream_som.engine.segments.placing import (
    Normalizer,
    Patches,
    adjust_margin,
    find_interests,
    nearest_cell,
    nearest_patch,
    normalized,
)
from stream_som.engine.segments.registry import SLOTS
from stream_som.engine.topics.learner import HISTORY, TOPICS
from stream_som.engine.topics.nodes import NODE, PAGE_REF

CORNERS = np.eye(TOPICS, dtype=np.float32)


def patches(margin=0.5, **changes):
    """Slots 0, 2 and 5 lie on the first three topics. Slot 2 has two cells."""
    return Patches(
        terms=Normalizer("unit").terms,
        evens_out=False,
        has_unit_length=True,
        slots=np.array([0, 2, 5]),
        centres=CORNERS,
        lengths=np.ones(TOPICS, np.float32),
        variance=1.0,
        cell_bounds=np.array([0, 1, 1, 3, 3, 3, 4]),
        cells=np.array([10, 11, 12, 13]),
        cell_weights=np.stack([CORNERS[0], CORNERS[1], (CORNERS[1] + CORNERS[2]) / 2, CORNERS[2]]),
        stand_ins=np.zeros((SLOTS, TOPICS), np.float32),
        ids=np.arange(SLOTS),
        shown=np.arange(SLOTS),
        switching=0.2,
        margin=np.full(1, margin),
        scratch=np.zeros((2, 2 * TOPICS), np.float32),
    )._replace(**changes)


def leaning(share):
    """A vector that lies `share` of the way from slot 2 to slot 5."""
    return load((1 - share) * CORNERS[1] + share * CORNERS[2])


@pytest.mark.parametrize(
    ("share", "held", "slot"),
    [(0.45, -1, 2), (0.55, -1, 5), (0.55, 2, 2), (0.9, 2, 5), (0.55, 7, 5)],
)
def test_a_visitor_leaves_a_live_patch_only_for_one_that_is_clearly_nearer(share, held, slot):
    assert nearest_patch(patches(), leaning(share), held, 1) == slot


def test_a_regular_switches_sooner():
    assert [nearest_patch(patches(), leaning(0.6), 2, views) for views in (1, 50)] == [2, 5]


def test_the_cell_lies_in_the_patch_though_another_is_nearer():
    assert nearest_cell(patches(), leaning(1.0), 2) == (12, pytest.approx(0.5**0.5))


@pytest.mark.parametrize(("every", "direction"), [(2, 1), (5, 0), (20, -1)])
def test_the_margin_rests_only_at_the_wanted_switching(every, direction):
    state = patches(margin=1.0)
    for view in range(200):
        adjust_margin(state, view % every == 0)
    assert np.sign(round(np.log(state.margin[0]), 2)) == direction


@pytest.mark.parametrize("kind", ["unit", "rarity", "minmax"])
def test_normalizers(kind):
    normalizer = Normalizer(kind)
    normalizer.learn(CORNERS[[0] * 9 + [1]], 0.0)
    state = patches(
        terms=normalizer.terms, evens_out=kind == "rarity", has_unit_length=kind != "minmax"
    )
    vector = normalized(state, load((CORNERS[0] + CORNERS[1]) / 2)).values
    assert (vector[1] > vector[0]) == (kind == "rarity")
    assert np.linalg.norm(vector) == pytest.approx(0.7 if kind == "minmax" else 1, abs=0.01)


def interests(slots, state, evicted=()):
    """For a history whose pages lead to some slots, and led to slot 9 when they were read."""
    records, history = np.zeros(HISTORY + 1, NODE), np.zeros(HISTORY, PAGE_REF)
    pages = np.arange(len(slots)) + 1
    records["slot"][pages], history["node"][pages - 1], history["slot"] = slots, pages, 9
    records["generation"][list(evicted)] = 1
    out = np.zeros(1, PLACED).view(np.recarray)[0]
    find_interests(state, records.view(np.recarray), history.view(np.recarray), out)
    assert not state.scratch[1].any()
    return [pair for pair in zip(out.interests, out.percents, strict=True) if any(pair)]


def test_interests_are_shares_of_the_pages_and_general_is_none():
    assert interests([2, 5, 5, 0], patches()) == [(5, 40), (2, 20)]
    assert interests([0], patches()) == []


def test_an_evicted_page_counts_where_it_led_and_the_latest_wins_a_tie():
    assert interests([2, 5, 0], patches(), evicted=[1]) == [(9, 25), (5, 25)]


def test_a_hidden_segment_is_no_interest():
    shown = np.arange(SLOTS) * (np.arange(SLOTS) != 5)
    assert interests([5, 5, 2], patches(shown=shown)) == [(2, 25)]
