import numpy as np
import pytest

from stream_som.engine.segments.grouping import (
    GENERAL,
    NEW,
    Cells,
    Grouper,
    InForce,
    Rules,
    likeness,
    nearest_groups,
)

RULES = Rules(most=10, sure_of=10, min_share=0.02, apart=0.1)
CELLS = 5  # of each audience


def site(*shares, loyal=True):
    """Some cells at the site's mean, and then some for each audience."""
    corners = np.eye(8)[: len(shares)]
    centres = np.repeat([np.average(corners, axis=0, weights=shares), *corners], CELLS, axis=0)
    points = centres + np.random.default_rng(0).uniform(0, 0.01, centres.shape)
    weights = np.repeat([0.02, *shares], CELLS)
    futures = points / points.sum(axis=1, keepdims=True) if loyal else np.full_like(points, 1 / 8)
    return Cells(points, futures, weights / weights.sum())


def regrouped(cells, audiences=(), *, pinned=(), awake=True, **rules):
    """The grouping that follows one with a segment for each of some audiences, counted from 1."""
    groups, live = np.zeros(len(cells.points), int), len(audiences) + 1
    for place, audience in enumerate(audiences, 1):
        groups[audience * CELLS : (audience + 1) * CELLS] = place
    origins = cells.points[np.array([0, *audiences]) * CELLS]
    in_force = InForce(groups, origins, np.isin(np.arange(live), pinned), np.full(live, awake))
    return Grouper(cells, RULES._replace(**rules)).regroup(in_force)


def fates(grouping):
    """For each audience, the segment that its cells continue."""
    groups = grouping.groups.reshape(-1, CELLS)
    assert (groups == groups[:, :1]).all()
    return grouping.continues[groups[1:, 0]].tolist()


def test_each_audience_gets_a_group_and_the_middle_is_general():
    grouping = regrouped(site(0.4, 0.3, 0.3))
    assert fates(grouping) == [NEW] * 3
    assert len(grouping.centres) == 4
    assert grouping.groups[0] == GENERAL


def test_segments_keep_their_audiences_when_another_arrives():
    assert fates(regrouped(site(0.3, 0.3, 0.2, 0.2), [3, 1, 2])) == [2, 3, 1, NEW]


def test_pages_that_foretell_nothing_make_no_segment():
    assert regrouped(site(0.4, 0.3, 0.3, loyal=False)).continues.tolist() == [GENERAL]


def test_there_are_no_more_groups_than_allowed():
    assert len(regrouped(site(*[1 / 6] * 6), most=4).centres) == 4


def test_too_small_an_audience_gets_no_segment():
    assert fates(regrouped(site(0.5, 0.5, 0.005), [1, 2])) == [1, 2, GENERAL]


@pytest.mark.parametrize(
    ("options", "fate"),
    [({}, 3), ({"awake": False}, GENERAL), ({"awake": False, "pinned": [3]}, 3)],
)
def test_a_dwindled_segment_stays_while_it_is_awake_or_pinned(options, fate):
    assert fates(regrouped(site(0.5, 0.5, 0.001), [1, 2, 3], **options)) == [1, 2, fate]


def test_a_centre_far_from_all_points_still_gets_the_nearest():
    points, centres = np.array([[0.0], [1.0], [2.0]]), np.array([[1.0], [50.0]])
    assert nearest_groups(points, centres).tolist() == [0, 0, 1]


def test_likeness_is_the_angle_seen_from_the_mean():
    others = np.array([[5.0, 1.0], [1.0, 2.0], [0.0, 1.0], [1.0, 1.0]])
    assert likeness(np.array([[2.0, 1.0]]), others, np.ones(2))[0] == pytest.approx([1, 0, -1, 0])
