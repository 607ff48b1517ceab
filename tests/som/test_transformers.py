import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

from stream_som import MinMaxScaler, RarityScaler, Segmenter, UnitScaler
from tests.support import QUICK, site_lines

SCALERS = [MinMaxScaler, UnitScaler, RarityScaler]


def test_a_page_always_seen_once_differs_from_never_seen():
    scaler = MinMaxScaler()
    for x in ({"a": 1}, {"b": 1}):
        scaler.learn_one(x)
    assert scaler.transform_one({"a": 1, "b": 0}) == {"a": 1.0, "b": 0.0}


def test_an_absent_key_is_zero_even_when_zero_is_not_the_least():
    scaler = MinMaxScaler()
    for x in ({"a": -1}, {"a": 3}):
        scaler.learn_one(x)
    assert scaler.transform_one({}) == scaler.transform_one({"a": 0}) == {"a": 0.25}


def test_a_heavy_visitor_gets_the_vector_of_a_light_one():
    scaler = RarityScaler()
    scaler.learn_one({"a": 1})
    assert scaler.transform_one({"a": 900, "b": 100}) == pytest.approx(
        scaler.transform_one({"a": 9, "b": 1})
    )


@pytest.mark.parametrize("kind", SCALERS)
@pytest.mark.parametrize(
    "convert", [np.asarray, pd.DataFrame, pl.DataFrame, scipy.sparse.csr_array]
)
@pytest.mark.parametrize("least", [0, -2])
def test_batches_match_single_calls(kind, convert, least):
    values = np.random.default_rng(0).integers(least, 3, (40, 4)).astype(float)
    single, batch = kind(), kind()
    dicts = [{k: v for k, v in enumerate(row) if v} for row in values]
    for x in dicts:
        single.learn_one(x)
    batch.learn_many(convert(values))
    result = batch.transform_many(convert(values))
    assert type(result) is type(convert(values))
    expected = [[single.transform_one(x).get(k, 0.0) for k in range(4)] for x in dicts]
    np.testing.assert_allclose(result.toarray() if hasattr(result, "toarray") else result, expected)


def test_the_pipeline_takes_each_normalizer():
    lines = site_lines(3000, pages_only=True)
    runs = [
        Segmenter({**QUICK, "profiles.normalizer": kind}).process(lines)
        for kind in ("rarity", "unit", "minmax")
    ]
    assert len({tuple(row["distance"] for row in rows) for rows in runs}) == 3
    assert all(len({row["segment"] for row in rows}) >= 5 for rows in runs)
