import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import hwrc
from hwrc.data.tasks import narma10
from hwrc.errors import DataError, UnsupportedModelError
from tests.training.series import generate_waves

SMALL_MODEL = {"units": 30, "tune": False}
NARMA = narma10(800)
X, Y = NARMA.inputs[0], NARMA.targets[0][:, 0]
SINGLE_SERIES_CHECKS = {"check_fit1d": "a 1-D X is a series"}
ROW_ORDER_CHECKS = {
    "check_methods_sample_order_invariance": "rows are steps in time",
    "check_methods_subset_invariance": "rows are steps in time",
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator", "expected_failures"),
    [
        (hwrc.ESNRegressor(direct=True, **SMALL_MODEL), SINGLE_SERIES_CHECKS | ROW_ORDER_CHECKS),
        (hwrc.R2SPClassifier(**SMALL_MODEL), SINGLE_SERIES_CHECKS),
    ],
)
def test_estimator_passes_sklearn_checks(estimator, expected_failures):
    check_estimator(estimator, expected_failed_checks=expected_failures)


def test_grid_search_over_pipeline_selects_recurrent_model():
    pipeline = make_pipeline(StandardScaler(), hwrc.ESNRegressor(**SMALL_MODEL))
    grid = {"esnregressor__spectral_radius": [0, 0.9]}
    search = GridSearchCV(pipeline, grid, cv=TimeSeriesSplit(2)).fit(X, Y)
    assert search.best_params_ == {"esnregressor__spectral_radius": 0.9}


def test_predict_output_shape_matches_y():
    estimator = hwrc.ESNRegressor(**SMALL_MODEL)
    assert estimator.fit(X[:, 0], Y).predict(X[:9, 0]).shape == (9,)
    assert estimator.fit(X, Y[:, None]).predict(X[:9]).shape == (9, 1)
    assert estimator.fit(X.reshape(8, 100, 1), Y.reshape(8, 100)).predict(X[None]).shape == (1, 800)
    assert estimator.fit(X.reshape(8, 100, 1), Y[:8]).predict(X[None]).shape == (1,)
    segments, targets = np.split(X, [300]), np.split(Y, [300])
    assert [len(y) for y in estimator.fit(segments, targets).predict(segments)] == [300, 500]
    assert estimator.score(segments, targets) > 0.4


def test_pickled_classifier_predicts_original_labels_for_ragged_series():
    train, test = generate_waves(), generate_waves(seed=1)
    names = np.array([30, 4, 100])
    estimator = hwrc.ESNClassifier(**SMALL_MODEL).fit(train.inputs, names[train.targets])
    unpickled = pickle.loads(pickle.dumps(estimator))
    assert unpickled.score(test.inputs, names[test.targets]) > 0.9


def test_per_step_classifier_matches_dataframe_columns_by_name():
    frame = pd.DataFrame({"u": X[:, 0], "noise": Y[::-1]})
    labels = np.where(np.roll(frame["u"], 2) > 0.25, "high", "low")
    estimator = hwrc.ESNClassifier(rows="steps", **SMALL_MODEL).fit(frame, labels)
    assert estimator.score(frame[["noise", "u"]], labels) > 0.85


def test_forecaster_fits_without_y():
    wave = np.sin(np.arange(600) / 5)
    estimator = hwrc.ESNRegressor(horizon=3, **SMALL_MODEL).fit(wave[:500])
    np.testing.assert_allclose(estimator.predict(wave)[100:-3], wave[103:], atol=0.01)
    assert estimator.score(wave) > 0.99
    with pytest.raises(UnsupportedModelError, match="one step ahead"):
        estimator.model_.generate(wave, 5)


def test_recurrent_matrix_is_rescaled_only_if_spectral_radius_is_set():
    matrix = scipy.sparse.csr_matrix(np.roll(np.eye(30), 1, 0) * 0.5)
    for radius, expected in [(None, 0.5), (0.75, 0.75)]:
        estimator = hwrc.ESNRegressor(recurrent_matrix=matrix, spectral_radius=radius, tune=False)
        reservoir = estimator.fit(X, Y).module_.stages[0].reservoir
        np.testing.assert_array_equal(reservoir.matrix.to_dense(), matrix.toarray() * expected * 2)


def test_nan_error_names_row_and_column():
    with_nan = np.column_stack([X, X])
    with_nan[17, 1] = np.nan
    with pytest.raises(DataError, match="NaN at row 17, column 1"):
        hwrc.ESNRegressor(**SMALL_MODEL).fit(with_nan, Y)


def test_forecaster_score_matches_columns_by_name():
    frame = pd.DataFrame({"x": np.sin(np.arange(400) / 5), "y": 3 + np.cos(np.arange(400) / 9)})
    forecaster = hwrc.ESNRegressor(units=16, horizon=1, tune=False).fit(frame)
    assert forecaster.score(frame[["y", "x"]]) == forecaster.score(frame)
    with pytest.raises(DataError, match="dates or times in"):
        forecaster.fit(frame.assign(day=pd.date_range("2024-01-01", periods=400)))


@pytest.mark.parametrize("channels", [1, 3])
def test_classifier_returns_scalar_label_for_single_series(channels):
    data = generate_waves(channels=channels, steps=(40, 41))
    classifier = hwrc.ESNClassifier(units=16, tune=False).fit(np.array(data.inputs), data.targets)
    assert classifier.predict(data.inputs[1]) == classifier.predict(data.inputs)[1]
    assert np.shape(classifier.predict(data.inputs[1])) == ()


def test_per_step_classifier_separates_activities_by_signal_power():
    def generate_log(seed):
        rng, classes = np.random.default_rng(seed), np.repeat([0, 0, 0, 1, 1, 1, 2, 2, 2], 300)
        phases = np.arange(2700)[:, None] * 0.4 + rng.uniform(0, 7, (9, 3)).repeat(300, 0)
        return rng.normal(classes[:, None] ** 2 * np.sin(phases), 0.1), classes

    assert (
        hwrc.ESNClassifier(units=100, rows="steps").fit(*generate_log(0)).score(*generate_log(1))
        > 0.9
    )
