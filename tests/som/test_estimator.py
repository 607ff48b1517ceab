import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from river import checks, datasets, metrics
from river.optim.schedulers import InverseScaling
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA

from benchmarks import map_quality
from stream_som import SOM, Linear, MinMaxScaler, RarityScaler, SOMClassifier, UnitScaler, UserError
from tests.support import real_data

NAMES = list("abcdef")


@pytest.fixture
def samples():
    random = np.random.default_rng(0)
    values = random.random((400, 6)) * (random.random((400, 6)) < 0.6)
    values[:150, 5] = 0  # a feature that appears late
    return values


def as_dicts(samples):
    return [{name: v for name, v in zip(NAMES, row, strict=True) if v} for row in samples]


def trained(samples, **arguments):
    som = SOM(4, 5, seed=3, **arguments)
    som.learn_many(pd.DataFrame(samples, columns=NAMES))
    return som


@pytest.mark.parametrize(
    "model", [SOM(seed=0), SOMClassifier(), MinMaxScaler(), UnitScaler(), RarityScaler()], ids=str
)
def test_rivers_checks(model):
    checks.check_estimator(model)


@pytest.mark.parametrize("scaler", [MinMaxScaler, UnitScaler, RarityScaler])
def test_in_a_river_pipeline_with_its_metrics(scaler):
    model = scaler() | SOM(2, 2, seed=0)
    agreement, silhouette = metrics.AdjustedRand(), metrics.Silhouette()
    for x, y in datasets.Phishing().take(600):
        model.learn_one(x)
        cell = model.predict_one(x)
        agreement.update(y, cell)
        silhouette.update(model.transform_one(x), cell, model[-1].centers)
    assert agreement.get() > 0.03
    assert 0 < silhouette.get() < 1
    frame = pd.DataFrame([x for x, _ in datasets.Phishing().take(50)], index=range(7, 57))
    model.learn_many(frame)
    cells = model.predict_many(frame)
    assert cells.to_dict() == {i: model.predict_one(x) for i, x in frame.to_dict("index").items()}


@pytest.mark.parametrize("start", ["samples", "pca", "uniform", "small"])
@pytest.mark.parametrize("winner", ["euclidean", "dot"])
def test_batch_and_single_calls_give_the_same_map(samples, start, winner):
    single = SOM(4, 5, seed=3, start=start, winner=winner)
    for x in as_dicts(samples):
        single.learn_one(x)
    batch = trained(samples, start=start, winner=winner)
    for name in NAMES:
        np.testing.assert_allclose(
            single.component_plane(name), batch.component_plane(name), atol=1e-9
        )
    assert list(batch.predict_many(samples)) == [single.predict_one(x) for x in as_dicts(samples)]


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.asfortranarray,
        scipy.sparse.csr_matrix,
        scipy.sparse.coo_array,
        pl.DataFrame,
        np.ndarray.tolist,
    ],
)
def test_every_kind_of_batch(samples, convert):
    som, expected = SOM(4, 5, seed=3), trained(samples)
    som.learn_many(convert(samples[:77]))
    som.learn_many(convert(samples[77:]))
    np.testing.assert_array_equal(som.weights, expected.weights)
    assert list(som.predict_many(convert(samples))) == list(expected.predict_many(samples))


def test_prediction_changes_nothing(samples):
    som, untouched = trained(samples), trained(samples)
    assert som.predict_one({"a": 1, "new": 9}) == som.predict_one({"a": 1})
    som.predict_many(pl.DataFrame({"a": [1.0], "other": [1.0]}))
    som.topographic_error(samples)
    for model in (som, untouched):
        model.learn_many(samples)
    assert som.centers == untouched.centers
    assert som.feature_names == NAMES


@pytest.mark.parametrize("value", [float("nan"), float("inf"), "7", None, 1e200, 10**400, 1j])
def test_a_bad_value_is_named_and_changes_nothing(samples, value):
    som = trained(samples)
    before = som.centers
    for call in (som.learn_one, som.predict_one, lambda x: som.learn_many([{"a": 1}, x])):
        with pytest.raises(ValueError, match="feature 'fresh'"):
            call({"a": 1.0, "fresh": value})
    assert som.centers == before


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (pd.DataFrame({"a": [1, 2], "z": [1, np.nan]}), "'z' is nan"),
        (pl.DataFrame({"a": [1, None]}), "'a' is nan"),
        (pd.DataFrame({"a": [1], "z": ["text"]}), "'z' holds String"),
        (scipy.sparse.csr_matrix([[0, 0, np.inf, 0, 0, 0]]), "'c' is inf"),
        (np.ones((2, 4)), "4 unnamed columns for 6"),
        (np.ones(6), "shape"),
    ],
)
def test_a_bad_batch_changes_nothing(samples, batch, message):
    som = trained(samples)
    before = som.centers
    with pytest.raises(ValueError, match=message):
        som.learn_many(batch)
    assert som.centers == before


@pytest.mark.parametrize(
    "arguments",
    [
        {"rows": 0}, {"cols": 2.5}, {"rows": 10**6}, {"lattice": "cubic"}, {"winner": "cosine"},
        {"neighbourhood": "bubble"}, {"start": "zeros"}, {"rate": 1.5}, {"rate": "fast"},
        {"radius": -1}, {"radius": float("nan")}, {"cutoff": 0}, {"seed": "x"},
        {"rows": 3, "lattice": "hexagonal", "wrap": True},
    ],
)  # fmt: skip
def test_an_impossible_argument_is_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        SOM(**arguments)


@pytest.mark.parametrize("rate", [None, 0.2, Linear(0.5, 0.1, 600), InverseScaling(0.5)])
def test_saved_pickled_and_cloned_maps_go_on_alike(samples, tmp_path, rate):
    whole = trained(samples, rate=rate, start="uniform")
    half = trained(samples[:100], rate=rate, start="uniform")
    half.save(tmp_path / "map.som")
    for resumed in (SOM.load(tmp_path / "map.som"), pickle.loads(pickle.dumps(half))):
        resumed.learn_many(samples[100:])
        assert resumed.centers == whole.centers
    clone = whole.clone()
    assert clone.feature_names == []
    clone.learn_many(pd.DataFrame(samples, columns=NAMES))
    assert clone.centers == whole.centers


def test_loading_what_is_no_map(tmp_path):
    (tmp_path / "notes").write_text("hello")
    with pytest.raises(UserError, match="not a stream-som snapshot"):
        SOM.load(tmp_path / "notes")


def test_fit_stops_when_the_weights_rest(samples):
    seen = []
    som = SOM(2, 2, rate=Linear(0.5, 0, 2000), seed=0)
    som.fit(
        samples, 100, tolerance=1e-6, callback=lambda epoch, weights: seen.append((epoch, weights))
    )
    assert [epoch for epoch, _ in seen] == [1, 2, 3, 4, 5, 6]
    np.testing.assert_array_equal(seen[-1][1], som.weights)


def test_u_matrix_and_its_plot():
    som = SOM(1, 3)
    som.set_weights([[0], [1], [4]])
    assert som.u_matrix().tolist() == [[1, 2, 3]]
    assert list(som.plot().collections[0].get_array()) == [1, 2, 3]
    ring = SOM(1, 3, wrap=True)
    ring.set_weights([[0], [1], [4]])
    assert ring.u_matrix().tolist() == [[2.5, 2, 3.5]]


def test_cells_labelled_by_vote_classify():
    X, y = load_iris(return_X_y=True)
    model = SOMClassifier(SOM(6, 6, seed=0).fit(X[::2], 60))
    model.label(X[::2], y[::2])
    assert np.mean([model.predict_one(dict(enumerate(x))) for x in X[1::2]] == y[1::2]) > 0.9


def test_the_map_loads_no_kafka_or_report_code():
    code = "import sys; from stream_som import SOM; SOM().learn_one({1: 1}); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {
        "kafka",
        "matplotlib",
        "polars",
        "stream_som.output.report",
        "stream_som.service",
    } & set(loaded)


@pytest.mark.parametrize("site", ["portal", "nasa"])
def test_quality_beside_minisom_on_clickstreams(site):
    vectors = map_quality.visit_vectors(real_data(f"sites/{site}.parquet"))
    ours, peer = np.mean([map_quality.one_pass(*vectors, seed) for seed in range(2)], axis=0)
    assert (ours / peer <= [1.0, 0.5]).all()


def test_quality_beside_minisom_on_a_small_set():
    X = load_iris().data
    ours, peer = np.mean([map_quality.ten_epochs(X, seed) for seed in range(5)], axis=0)
    assert (ours / peer <= [1.2, 0.5]).all()


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_matrix])
def test_a_pca_start_lays_the_longer_side_along_the_first_component(convert):
    X = load_iris().data
    weights = SOM(3, 7, start="pca", rate=0).fit(convert(X), 1).weights
    pca = PCA(2).fit(X)
    flat = pca.transform(weights.reshape(21, 4))
    np.testing.assert_allclose(pca.inverse_transform(flat), weights.reshape(21, 4))
    np.testing.assert_allclose(flat.std(axis=0), pca.transform(X).std(axis=0))
    np.testing.assert_allclose(np.ptp(flat.reshape(3, 7, 2)[..., 0], axis=0), 0, atol=1e-9)


@pytest.mark.parametrize("X", [[[3.0]], [[1.0], [5.0]], [[0.1, 0.7]] * 9, [[0.0, 0.0]] * 9])
def test_a_pca_start_with_no_plane_to_find(X):
    som = SOM(2, 2, start="pca", rate=0).fit(X, 1)
    np.testing.assert_allclose(som.weights.mean(axis=(0, 1)), np.mean(X, axis=0))


def test_the_samples_of_each_cell():
    som = SOM(1, 3)
    som.set_weights([[0], [10], [20]])
    members = som.samples_by_cell([[23], [1], [19]])
    assert {cell: list(rows) for cell, rows in members.items()} == {0: [1], 1: [], 2: [2, 0]}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_dataframe_with_no_known_column_is_refused(samples, frame):
    som = trained(samples)
    for call in (som.predict_many, som.hits, som.quantization_error):
        with pytest.raises(ValueError, match=r"columns are \['A'\], and the map knows \['a'"):
            call(frame({"A": [1.0, 2.0]}))


def test_numpy_integers_and_a_pandas_index(samples, tmp_path):
    frame = pd.DataFrame(samples, columns=NAMES, index=["twice", "again"] * 200)
    som = SOM(np.uint8(20), np.uint8(20), start="small", seed=np.int64(3)).fit(frame, np.uint8(2))
    assert som.centers == SOM(20, 20, start="small", seed=3).fit(frame, 2).centers
    assert som.hits(frame).sum() == 400
    som.set_weights(som.weights, frame.columns)
    som.save(tmp_path / "map.som")
    assert SOM.load(tmp_path / "map.som").predict_many(frame).index.equals(frame.index)


@pytest.mark.parametrize("names", [[0, 1, 2], ["a", "b", "c"], [1, "b", (2, 3)]])
def test_a_classifier_predicts_many_as_it_does_one(names):
    X, y = load_iris(return_X_y=True)
    model = SOMClassifier(SOM(8, 8, seed=0).fit(X[::5]))
    assert model.predict_many(X[:2]).tolist() == [None, None]
    model.label(X[::5], [names[label] for label in y[::5]])
    expected = [model.predict_one(dict(enumerate(x))) for x in X]
    assert model.predict_many(X).tolist() == expected
    series = model.predict_many(pd.DataFrame(X, index=range(5, 155)))
    assert series.to_dict() == dict(enumerate(expected, 5))
    assert model.predict_many(X[:0]).size == 0
