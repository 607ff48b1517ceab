import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from stream_som import SOM, RarityScaler, UserError
from stream_som._native.state import UnsoundState
from stream_som.som.normalizer import Normalizer
from stream_som.storage import snapshot


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.longdouble])
@pytest.mark.parametrize("bad", [np.inf, -np.inf, np.nan])
def test_narrow_floats_are_checked_like_any(dtype, bad):
    kinds = {np.float16: [pd.DataFrame], np.float32: [pd.DataFrame, scipy.sparse.csr_array]}
    for convert in [np.asarray, *kinds.get(dtype, [])]:
        som = SOM(2, 2, seed=0)
        som.learn_many(convert(np.eye(3, dtype=dtype)))
        before = som.centers
        with pytest.raises(ValueError, match="feature 1 is"):
            som.learn_many(convert(np.array([[1, bad, 0]], dtype)))
        assert som.centers == before


@pytest.mark.parametrize("value", [-1, 3, 10**9])
@pytest.mark.parametrize(
    ("layout", "indices"),
    [("csr", "indices"), ("csr", "indptr"), ("csc", "indices"), ("coo", "row"), ("coo", "col")],
)
def test_a_sparse_matrix_with_a_bad_index_is_refused(layout, indices, value):
    matrix = scipy.sparse.eye_array(3).asformat(layout).copy()
    getattr(matrix, indices)[1] = value
    for call in (SOM().learn_many, SOM().predict_many, RarityScaler().learn_many):
        with pytest.raises(ValueError, match="malformed sparse matrix"):
            call(matrix)


def rule(name, value):
    return lambda state: state["grid"]["rules"][name].fill(value)


@pytest.mark.parametrize(
    "spoil",
    [
        rule("rows", 900),
        rule("wrap", 1),
        rule("neighbourhood", 77),
        rule("stride", -5),
        rule("steps", -1),
        rule("rate", 3),
        rule("radius", np.nan),
        lambda state: state["grid"]["stored"].fill(np.inf),
        lambda state: state["grid"]["kept"].fill(0),
        lambda state: state["grid"].update(stored=state["grid"]["stored"][:1]),
        lambda state: state["grid"].update(rules=state["grid"]["rules"][:0]),
        lambda state: state["grid"].pop("kept"),
        lambda state: state["unstarted"].append(-1),
        lambda state: state["features"].append(0),
        lambda state: state["arguments"].update(rows=3),
        lambda state: state.pop("entropy"),
    ],
)
def test_an_unsound_map_with_a_good_checksum_is_refused(tmp_path, spoil):
    path = tmp_path / "map.som"
    SOM(2, 2, seed=0).fit(np.eye(3)).save(path)
    state = snapshot.load(path)
    spoil(state)
    snapshot.save(path, state)
    with pytest.raises(UserError, match="is damaged"):
        SOM.load(path)


@pytest.mark.parametrize(
    "fault",
    [{"samples": np.zeros(0)}, {"samples": -np.ones(1)}, {"statistics": np.full((2, 3), np.nan)}],
)
def test_an_unsound_normalizer_is_refused(fault):
    with pytest.raises(UnsoundState):
        Normalizer("rarity", 2).restore(Normalizer("rarity", 2).state() | fault)
