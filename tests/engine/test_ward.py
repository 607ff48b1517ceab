import itertools

import numpy as np
import pytest

from stream_som.engine.ward import ward


def by_brute_force(points, weights, count):
    def error(group):
        centre = np.average(points[group], axis=0, weights=weights[group])
        return weights[group] @ np.square(points[group] - centre).sum(axis=1)

    groups = [[point] for point in range(len(points))]
    while len(groups) > count:
        a, b = min(
            itertools.combinations(groups, 2),
            key=lambda pair: error(pair[0] + pair[1]) - error(pair[0]) - error(pair[1]),
        )
        groups = [group for group in groups if group not in (a, b)] + [a + b]
    return sorted(map(sorted, groups))


@pytest.mark.parametrize("count", [1, 2, 3, 5, 8, 12, 20])
def test_the_groups_are_those_that_trying_every_pair_gives(count):
    random = np.random.default_rng(count)
    points, weights = random.normal(size=(12, 3)), random.lognormal(size=12)
    labels = ward(points, weights, count)
    groups = [np.flatnonzero(labels == label).tolist() for label in range(labels.max() + 1)]
    assert sorted(groups) == by_brute_force(points, weights, count)


def test_equal_points_still_make_as_many_groups_as_asked():
    assert set(ward(np.ones((9, 2)), np.ones(9), 4)) == {0, 1, 2, 3}


def test_the_first_point_is_in_group_0():
    for seed in range(200):
        random = np.random.default_rng(seed)
        assert ward(random.normal(size=(20, 3)), random.random(20), 5)[0] == 0
