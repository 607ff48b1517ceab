import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stream_som._native import scan
from stream_som._native.interpreted import interpreted
from stream_som._native.jit import kernel


def everything(text, seed, copied):
    end, half = len(text), len(text) // 2
    return (
        scan.digest(text, 0, end, seed),
        scan.quick_digest(text, 0, end, seed),
        scan.find(text, 0, half, end),
        scan.same(text, 0, text, half, half),
        scan.copy(text, half, end, copied, 0),
    )


compiled = kernel(everything)


@given(st.binary(max_size=40), st.booleans(), st.integers(-(2**63), 2**63 - 1))
def test_plain_python_agrees_with_the_compiled_code(data, twice, seed):
    text = np.frombuffer(data * (1 + twice), np.uint8).copy()
    first, second = np.zeros((2, len(text)), np.uint8)
    assert compiled(text, seed, first) == interpreted(everything)(text, seed, second)
    assert first.tobytes() == second.tobytes()
