"""Every variant against the dense reference, and against MiniSom where the rules coincide."""

import itertools
import math

import numpy as np
import pytest
from minisom import MiniSom
from river.optim.schedulers import InverseScaling

from stream_som import SOM, Exponential, Linear, Stepped
from stream_som.som.kernel import NEIGHBOURHOODS
from tests.som import reference


def sparse_samples(count=300, width=7):
    random = np.random.default_rng(1)
    samples = random.normal(size=(count, width)) * (random.random((count, width)) < 0.5)
    return samples[samples.any(axis=1)]


def assert_agrees(som, rate, radius):
    start, samples = np.random.default_rng(2).random((som.rows * som.cols, 7)), sparse_samples()
    som.set_weights(start)
    som.learn_many(samples)
    expected = reference.train(som, start, samples, rate, radius)
    np.testing.assert_allclose(som.weights.reshape(expected.shape), expected, atol=1e-8)


@pytest.mark.parametrize("shape", [(1, 9), (7, 1), (6, 7)])
@pytest.mark.parametrize("neighbourhood", NEIGHBOURHOODS)
def test_lattices_winners_and_neighbourhoods(shape, neighbourhood):
    choices = itertools.product(("rectangular", "hexagonal"), (False, True), ("euclidean", "dot"))
    for lattice, wrap, winner in choices:
        if (lattice, wrap, shape) != ("hexagonal", True, (7, 1)):
            rate, radius = Linear(0.5, 0.05, 200), Linear(2.6, 0.45, 100)
            som = SOM(*shape, lattice, wrap, winner, neighbourhood, rate=rate, radius=radius)
            assert_agrees(som, rate.get, radius.get)


@pytest.mark.parametrize(
    ("schedule", "formula"),
    [
        (Exponential(0.8, 0.1, 100), lambda t: max(0.8 * 0.125 ** (t / 100), 0.1)),
        (Linear(0.8, 0.1, 100), lambda t: max(0.8 - 0.007 * t, 0.1)),
        (Stepped(0.8, 0.25, 40, 0.2), lambda t: max(0.8 - 0.2 * (t // 40), 0.25)),
        (InverseScaling(0.8), lambda t: 0.8 / math.sqrt(t + 1)),
        (0.3, lambda t: 0.3),
    ],
)
def test_schedules(schedule, formula):
    assert_agrees(SOM(4, 4, rate=schedule, radius=schedule), formula, formula)


def test_a_rate_of_one_copies_the_sample():
    assert_agrees(
        SOM(3, 3, neighbourhood="gaussian", rate=1.0, radius=0.8), lambda t: 1.0, lambda t: 0.8
    )


@pytest.mark.parametrize(
    ("ours", "theirs", "our_radius"), [("gaussian", "gaussian", 1.5), ("square", "bubble", 1)]
)
def test_minisom_agrees(ours, theirs, our_radius):
    samples = sparse_samples()
    steps = len(samples)
    peer = MiniSom(
        5, 6, 7, sigma=2 if theirs == "bubble" else 1.5, neighborhood_function=theirs, random_seed=0
    )
    peer._sigma_decay_function = lambda sigma, *_: sigma
    peer._learning_rate_decay_function = lambda rate, t, _: rate * (1 - t / steps)
    som = SOM(
        5, 6, neighbourhood=ours, cutoff=math.inf, rate=Linear(0.5, 0, steps), radius=our_radius
    )
    som.set_weights(peer.get_weights())
    peer.train(samples, steps)
    som.learn_many(samples)
    np.testing.assert_allclose(som.weights, peer.get_weights(), atol=1e-9)
    assert som.quantization_error(samples) == pytest.approx(peer.quantization_error(samples))
    assert som.topographic_error(samples) == pytest.approx(peer.topographic_error(samples))
    np.testing.assert_array_equal(som.hits(samples), peer.activation_response(samples))


def test_worked_example_of_the_dot_product_rule():
    som = SOM(1, 3, winner="dot", neighbourhood="winner", rate=0.3)
    som.set_weights([[1, 0], [0, 1], [-0.707, -0.707]], ["x", "y"])
    assert som.predict_one({"x": -1}) == 2
    som.learn_one({"x": -1, "y": 0})
    moved = np.array([-0.795, -0.495])
    np.testing.assert_allclose(som.weights[0, 2], moved / np.linalg.norm(moved), atol=1e-3)
    np.testing.assert_allclose(som.weights[0], [[1, 0], [0, 1], [-0.849, -0.529]], atol=5e-4)


@pytest.mark.parametrize(("start", "low", "high"), [("uniform", 0, 1), ("small", -0.01, 0.01)])
def test_random_starts_fill_their_range(start, low, high):
    som = SOM(start=start, rate=0, seed=0)
    som.learn_one({"a": 5, "b": 5})
    assert low <= som.weights.min() < low + (high - low) / 10
    assert high - (high - low) / 10 < som.weights.max() <= high


def test_a_start_from_samples_puts_one_in_each_cell():
    som = SOM(2, 3, seed=0)
    som.learn_many(np.arange(1.0, 7.0)[:, None])
    assert sorted(som.weights.ravel()) == pytest.approx([1, 2, 3, 4, 5, 6])


def test_at_the_floor_only_nearest_neighbours_move():
    som = SOM(neighbourhood="gaussian", seed=0)
    som.learn_many(np.random.default_rng(0).random((20_000, 2)))
    before, winner = som.weights, som.predict_one({0: 0.5, 1: 0.5})
    som.learn_one({0: 0.5, 1: 0.5})
    moved = np.flatnonzero(np.abs(som.weights - before).sum(axis=2) > 0)
    assert list(moved - winner) == [-10, -1, 0, 1, 10]
    step = (som.weights - before) / (0.5 - before)
    assert step.reshape(100, 2)[winner] == pytest.approx([0.01, 0.01])


@pytest.mark.parametrize("neighbourhood", ["gaussian", "mexican_hat"])
def test_a_long_run_stays_finite_and_free_of_denormals(neighbourhood):
    som = SOM(3, 3, neighbourhood=neighbourhood, rate=0.5, radius=0.9, seed=0)
    som.learn_many(np.ones((9, 3)))
    som.learn_many(np.random.default_rng(0).random((200_000, 3)) * [1, 1, 0])
    sizes = np.abs(som.weights)
    assert sizes.max() < 10
    assert not ((sizes > 0) & (sizes < 1e-300)).any()
