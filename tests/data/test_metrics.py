from dataclasses import replace

import numpy as np
import pytest

from hwrc.data.arrays import series_from_arrays
from hwrc.data.metrics import (
    ACCURACY,
    NRMSE,
    compute_calibration_error,
    compute_confusion_matrix,
    score,
    score_persistence,
)
from hwrc.errors import DataError


def test_accuracy_and_confusion_matrix_count_argmax_predictions():
    samples = series_from_arrays(np.zeros((4, 2, 1)), ["a", "a", "b", "c"], classes=True)
    outputs = np.eye(3)[[0, 1, 1, 1]]
    assert score(outputs, samples) == {"accuracy": 0.5}
    assert compute_confusion_matrix(outputs, samples).tolist() == [[1, 1, 0], [0, 1, 0], [0, 1, 0]]


def test_nrmse_excludes_warmup_steps():
    samples = replace(series_from_arrays(np.zeros(5), [99, 0, 4, 0, 4]), warmup_steps=1)
    assert score([np.array([[0.0], [1], [5], [1], [5]])], samples) == {"nrmse": 0.5}


def test_nrmse_of_constant_target_equals_rmse():
    samples = series_from_arrays(np.zeros(3), [0.1] * 3)
    assert score([np.full((3, 1), 2.1)], samples)["nrmse"] == pytest.approx(2)


def test_persistence_score_predicts_current_value():
    x = np.arange(12.0)
    samples = replace(series_from_arrays(x[:-2], x[2:]), horizon=2, warmup_steps=4)
    assert score_persistence(samples)["nrmse"] == pytest.approx(2 / x[6:].std())
    assert score_persistence(replace(samples, horizon=0)) is None


def test_score_rejects_outputs_with_wrong_shape():
    samples = series_from_arrays(np.zeros(4), np.zeros((4, 2)))
    with pytest.raises(DataError, match=r"\[4, 1\].*\[4, 2\]"):
        score([np.zeros((4, 1))], samples)
    with pytest.raises(DataError, match="one prediction per sample"):
        score(np.zeros((1, 2)), samples)


def test_meets_threshold_follows_metric_direction():
    values = np.array([0.25, 0.5, 0.75])
    assert ACCURACY.meets_threshold(values, 0.5).tolist() == [False, True, True]
    assert NRMSE.meets_threshold(values, 0.5).tolist() == [True, True, False]


def test_calibration_error_is_weighted_mean_gap_over_confidence_bins():
    confidences, is_correct = np.array([1, 0.95, 0.55, 0.55]), np.array([1, 0, 1, 1], bool)
    expected = 0.5 * (0.975 - 0.5) + 0.5 * (1 - 0.55)
    assert compute_calibration_error(confidences, is_correct) == pytest.approx(expected)
