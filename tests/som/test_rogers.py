import numpy as np
from PIL import Image

from examples import rogers
from stream_som import SOM


def turn(a, b, c):
    return np.sign((b - a)[..., 0] * (c - a)[..., 1] - (b - a)[..., 1] * (c - a)[..., 0])


def crossings(string):
    a, b, c, d = string[:-1, None], string[1:, None], string[None, :-1], string[None, 1:]
    return (
        int(((turn(a, b, c) * turn(a, b, d) < 0) & (turn(c, d, a) * turn(c, d, b) < 0)).sum()) // 2
    )


def farthest_gap(weights, points):
    return np.linalg.norm(points[:, None] - weights.reshape(-1, 2), axis=2).min(axis=1).max()


def test_the_string_winds_through_the_plus(tmp_path):
    points = rogers.plus_shape()
    frames = rogers.train("string", points)
    assert crossings(frames[0][:, 0]) > 500
    assert crossings(frames[5000][:, 0]) == 0
    assert farthest_gap(frames[5000], points) < 0.12
    rogers.animate(frames, points, tmp_path / "string.gif")
    with Image.open(tmp_path / "string.gif") as animation:
        assert animation.n_frames == 11


def test_the_net_covers_the_plus_untangled():
    points = rogers.plus_shape()
    net = rogers.train("net", points)[5000]
    turns = turn(net[:-1, :-1], net[1:, :-1], net[:-1, 1:])
    assert abs(turns.sum()) == turns.size
    assert farthest_gap(net, points) < 0.15


def test_denser_regions_get_more_cells():
    random = np.random.default_rng(0)
    points = random.random((2000, 2)) * [0.5, 1] + [0.5, 0] * (random.random((2000, 1)) < 0.1)
    weights = SOM(seed=0).fit(points, 30).weights
    assert (weights[..., 0] < 0.5).sum() >= 70
