import numba
import numpy as np
import pytest

from stream_som._native.lanes import WIDTH, clipped, filled, load, root, store, total


def every_operation(first, second, number, out):
    a, b = load(first), load(second)
    store(out[0], a + b)
    store(out[1], a - b)
    store(out[2], a * b)
    store(out[3], a / b)
    store(out[4], (a + number) * number - 3)
    store(out[5], a / number)
    store(out[6], a * b + a)  # a fused multiply and add would round once, and so differ
    store(out[7], root(b))
    store(out[8], clipped(a, -0.5, number))
    store(out[9], filled(number))
    return total(a)


def test_compiled_lanes_give_the_same_bits_as_the_class():
    compiled, random = numba.njit(every_operation), np.random.default_rng(0)
    for start in range(50):  # rows need no alignment
        values = random.normal(size=200) * 10.0 ** random.integers(-4, 5, 200)
        first = values.astype(np.float32)[start : start + WIDTH]
        second, number = np.abs(values[-WIDTH:]).astype(np.float32), random.uniform(0.1, 2)
        ours, theirs = np.zeros((2, 10, WIDTH), np.float32)
        sums = compiled(first, second, number, ours), every_operation(first, second, number, theirs)
        assert sums[0] == sums[1] == pytest.approx(first.sum(dtype=float), abs=0.05)
        assert ours.tobytes() == theirs.tobytes()
        assert np.array_equal(ours[6], first * second + first)


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="only the compiler checks types")
@pytest.mark.parametrize("row", [np.zeros(WIDTH), np.zeros(2 * WIDTH, np.float32)[::2]])
def test_a_row_in_another_layout_does_not_compile(row):
    with pytest.raises(numba.TypingError):
        numba.njit(lambda row: total(load(row)))(row)
