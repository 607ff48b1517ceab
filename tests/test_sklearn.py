import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import stream_som
from stream_som.sklearn import SOM

IRIS = load_iris(as_frame=True).data


@parametrize_with_checks([SOM(), SOM(2, 3, start="pca", rate=stream_som.Linear(0.5, 0.1, 99))])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_trains_the_same_map_as_the_river_class():
    X = IRIS.to_numpy()
    fitted, streamed = SOM(3, 4, random_state=5).fit(X), SOM(3, 4, random_state=5)
    assert fitted.map_.centers == stream_som.SOM(3, 4, seed=5).fit(X).centers
    for part in np.array_split(X, 7):
        streamed.partial_fit(scipy.sparse.csr_array(part))
    river = stream_som.SOM(3, 4, seed=5)
    river.learn_many(X)
    assert streamed.map_.centers == river.centers


def test_predict_transform_and_score_agree():
    som = SOM(3, 4, random_state=0).set_output(transform="pandas")
    cells, distances = som.fit_predict(IRIS), som.transform(IRIS)
    assert list(distances.columns) == [f"som{cell}" for cell in range(12)]
    assert list(distances.to_numpy().argmin(axis=1)) == list(cells) == list(som.predict(IRIS))
    assert som.score(IRIS) == pytest.approx(-distances.min(axis=1).mean())


def test_a_search_prefers_the_larger_map():
    pipeline = make_pipeline(StandardScaler(), SOM(cols=2, random_state=0))
    search = GridSearchCV(pipeline, {"som__rows": np.array([1, 6])})
    assert search.fit(IRIS.sample(frac=1, random_state=0)).best_params_ == {"som__rows": 6}
