from dataclasses import replace

import numpy as np
import pytest

from hwrc.data.samples import Samples
from hwrc.tasks import get_task


def test_classification_encodes_targets_as_one_hot_rows():
    samples = Samples([np.zeros((2, 1), np.float32)] * 2, np.array([2, 0]), ("a", "b", "c"))
    task = get_task(samples)
    encoded = task.encode_targets(samples.targets, task.compute_target_offset(samples))
    assert encoded.tolist() == [[0, 0, 1], [1, 0, 0]]
    assert task.describe_targets(samples) == "3 classes (a, b, c)"


def test_classification_selection_loss_is_error_rate_with_squared_error_tie_breaker():
    samples = Samples([np.zeros((2, 1), np.float32)] * 2, np.array([0, 1]), ("a", "b"))
    scores = np.array([[2.0, 0.0], [1.0, 0.5]])
    assert get_task(samples).compute_selection_loss(scores, samples) == (0.5, 1.25 / 4 / 2)


def test_class_forecast_has_persistence_baseline():
    targets = [np.array([0, 0, 1, 1, 1])]
    samples = Samples([np.zeros((5, 1), np.float32)], targets, ("a", "b"), horizon=1)
    assert get_task(samples).score_baselines(samples) == {"persistence": {"accuracy": 0.75}}


def test_regression_subtracts_mean_over_all_steps():
    targets = [np.float32([[1], [2], [3]]), np.float32([[10]])]
    samples = Samples([np.zeros_like(series) for series in targets], targets)
    task = get_task(samples)
    encoded = task.encode_targets(targets[0], task.compute_target_offset(samples))
    assert encoded.tolist() == [[-3], [-2], [-1]]
    assert task.score_baselines(samples) == {}


@pytest.mark.parametrize(("horizon", "expected"), [(2, {1: 0}), (1, {}), (0, {})])
def test_find_forecast_channels_matches_targets_to_future_inputs(horizon, expected):
    series = np.random.default_rng(0).normal(size=(12, 3)).astype(np.float32)
    samples = replace(Samples([series[:-2, :2]], [series[2:, [2, 0]]]), horizon=horizon)
    assert get_task(samples).find_forecast_channels(samples) == expected
