import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from hwrc.training.ridge.regression import (
    FeatureBatch,
    RidgeConfig,
    RidgeRegression,
    accumulate_fold_moments,
)
from hwrc.training.ridge.validation import cross_validate, cross_validate_leave_one_out

CPU = torch.device("cpu")


def generate_batch(count=400, features=30, noise=0.1):
    """Return correlated 16-bit features with a large offset, like a reservoir's states."""
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(features, features)) * 0.8 ** np.arange(features)[:, None]
    x = np.rint(rng.normal(size=(count, features)) @ mixing * 1000 + 20_000).astype(np.int16)
    y = (x - 20_000) @ rng.normal(size=(features, 2)) / 1000 + rng.normal(0, noise, (count, 2))
    return FeatureBatch(torch.from_numpy(x), y, np.arange(count) % 4)


def predict_targets(solution, batch):
    coefficients = solution.dequantize_coefficients()
    return batch.features.numpy() @ coefficients[:, :-1].T + coefficients[:, -1]


def fit_sklearn_ridge(x, y, ridge, scale):
    return Ridge(alpha=ridge).fit(x / scale, y)


def test_solution_from_moments_matches_sklearn_ridge():
    batch = generate_batch()
    batches = [
        FeatureBatch(batch.features[s], batch.targets[s], batch.fold_indices[s])
        for s in np.s_[:90, 90:]
    ]
    solution = RidgeRegression(
        accumulate_fold_moments(batches, 4, CPU).sum(0), RidgeConfig(2, None)
    ).solve(1e-4)
    x = batch.features.double().numpy()
    scale = np.sqrt(len(x) * (x.var(0) + 1))
    expected = fit_sklearn_ridge(x, batch.targets, 1e-4, scale).predict(x / scale)
    np.testing.assert_allclose(predict_targets(solution, batch), expected, atol=1e-7)


@pytest.mark.parametrize("count", [20, 60])
def test_leave_one_out_error_matches_refit_without_row(count):
    batch = generate_batch(count)
    ridge, errors = cross_validate_leave_one_out(batch, RidgeConfig(2, None))
    x, y = batch.features.double().numpy(), batch.targets
    scale = np.sqrt(count * (x.var(0) + 1))
    refitted = fit_sklearn_ridge(x[1:], y[1:], ridge, scale)
    expected = np.mean((refitted.predict(x[:1] / scale) - y[0]) ** 2 / y.var(0))
    assert errors[0] * count == pytest.approx(expected, rel=1e-4)


def test_compensated_rounding_has_lower_error_than_nearest_rounding():
    batch = generate_batch()
    solution = RidgeRegression(
        accumulate_fold_moments([batch], 1, CPU)[0], RidgeConfig(2, 5)
    ).solve(1e-5)
    x = batch.features.double().numpy()
    scale = 2.0 ** solution.fraction_bits[:, None]
    nearest = np.rint(solution.float_weights * scale).clip(-15, 15) / scale
    errors = [
        np.std(x @ weights.T - batch.targets, axis=0)
        for weights in (solution.weights / scale, nearest)
    ]
    assert np.abs(solution.weights).max() <= 15
    assert np.all(errors[0] < 0.6 * errors[1])


def test_cross_validation_selects_larger_ridge_for_narrow_weights():
    folds = accumulate_fold_moments([generate_batch(noise=0.001)], 4, CPU)
    narrow, wide = (cross_validate(folds, RidgeConfig(2, bits))[0] for bits in (3, None))
    assert narrow > 100 * wide


def test_large_ridge_converges_to_prior():
    prior = np.eye(2, 30)
    moments = accumulate_fold_moments([generate_batch()], 1, CPU)[0]
    solution = RidgeRegression(moments, RidgeConfig(2, None, prior=prior)).solve(1e6)
    np.testing.assert_allclose(solution.weights, prior, atol=1e-4)
