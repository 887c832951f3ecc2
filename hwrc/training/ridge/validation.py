"""Selection of the ridge constant by k-fold or leave-one-out cross-validation."""

import functools
import math

import numpy as np
from torch import Tensor

from hwrc.training.result import ValidationScores
from hwrc.training.ridge.regression import (
    RIDGE_GRID,
    VARIANCE_FLOOR,
    FeatureBatch,
    RidgeConfig,
    RidgeRegression,
)

_OVERFIT_FACTOR = 1.25
"""Once every fold's error has risen by this factor, no smaller ridge constant is tried."""
_MAX_TRANSIENT_ERROR_RATIO = 8
"""Limits the error of the fold with the initial transient, relative to the other folds' mean."""


def cross_validate(
    fold_moments: Tensor,
    config: RidgeConfig,
    initial_ridge: float | None = None,
    batch: FeatureBatch | None = None,
    is_coarse: bool = False,
    has_transient: bool = False,
) -> tuple[float, np.ndarray]:
    """Return the best ridge constant for the quantized readout, and each fold's error with it.

    `fold_moments` is `[folds, size, size]`. The errors sum to the mean squared error divided by
    the targets' variance, or to the loss of `_compute_class_losses` if `batch` holds the rows of a
    classification. The search descends from `initial_ridge` if it is set, in steps of a decade and
    then, unless `is_coarse`, of half a decade.

    `has_transient` means that only the first fold contains the reservoir's initial transient. No
    training fold represents those states, so that fold's error is capped. It would otherwise
    select a constant that degrades all later steps.
    """
    regressions, normalizer = _build_fold_regressions(fold_moments, config)

    @functools.cache
    def get_holdout_rows(fold: int) -> tuple[np.ndarray, np.ndarray]:
        assert batch is not None
        mask = batch.fold_indices % len(fold_moments) == fold
        return batch.features.cpu().numpy()[mask].astype(np.float64), batch.targets[mask]

    def compute_holdout_loss(fold: int, ridge: float) -> np.ndarray:
        coefficients = regressions[fold].solve(ridge).dequantize_coefficients()
        if batch is None:
            return _compute_squared_errors(coefficients, fold_moments[fold])
        features, targets = get_holdout_rows(fold)
        scores = features @ coefficients[:, :-1].T + coefficients[:, -1]
        return _compute_class_losses(scores, targets, config).sum(0)

    @functools.cache
    def compute_errors(index: int) -> np.ndarray:
        losses = (compute_holdout_loss(fold, RIDGE_GRID[index]) for fold in regressions)
        errors = np.array([np.mean(loss / normalizer) for loss in losses])
        if has_transient and len(errors) > 1:
            errors[0] = min(errors[0], _MAX_TRANSIENT_ERROR_RATIO * errors[1:].mean())
        return errors

    def compute_total_error(index: int) -> float:
        return compute_errors(index).sum() if 0 <= index < len(RIDGE_GRID) else math.inf

    if initial_ridge is None:
        best = len(RIDGE_GRID) - 1
        for index in range(best, 0, -4):
            if (compute_errors(index) > _OVERFIT_FACTOR * compute_errors(best)).all():
                break
            best = min(best, index, key=compute_total_error)
    else:
        best = int(np.abs(np.log(RIDGE_GRID / initial_ridge)).argmin())
    for stride in (2,) if is_coarse else (2, 1):
        while (index := min(best, best + stride, best - stride, key=compute_total_error)) != best:
            best = index
    if config.event_count < math.inf:
        # The largest constant that is not significantly worse is the most robust to sensor drift.
        best = max(
            index
            for index in range(best, len(RIDGE_GRID), 2)
            if not is_significantly_better(
                compute_errors(best), compute_errors(index), config.event_count
            )
        )
    return float(RIDGE_GRID[best]), compute_errors(best)


def score_out_of_fold(
    fold_moments: Tensor, config: RidgeConfig, ridge: float, batch: FeatureBatch | None
) -> tuple[float, ValidationScores | None]:
    """Return the out-of-fold loss with the constant `ridge`, and the scores of the rows in `batch`.

    The loss is the error rate on `batch`, which holds rows of a classification, or without it the
    NRMSE. It is infinite, with no scores, if only one fold has rows.
    """
    regressions, normalizer = _build_fold_regressions(fold_moments, config)
    if len(regressions) < 2:
        return math.inf, None
    readouts = {f: r.solve(ridge).dequantize_coefficients() for f, r in regressions.items()}
    if batch is None:
        errors = sum(_compute_squared_errors(readouts[f], fold_moments[f]) for f in readouts)
        return float(np.sqrt(errors / normalizer).mean()), None
    features, scores = batch.features.cpu().numpy(), np.empty_like(batch.targets)
    for fold, coefficients in readouts.items():
        mask = batch.fold_indices % len(fold_moments) == fold
        scores[mask] = features[mask] @ coefficients[:, :-1].T + coefficients[:, -1]
    classes = batch.targets.argmax(1)
    return float(np.mean(scores.argmax(1) != classes)), ValidationScores(scores, classes)


def _build_fold_regressions(
    fold_moments: Tensor, config: RidgeConfig
) -> tuple[dict[int, RidgeRegression], np.ndarray]:
    """Return the regression without each non-empty fold, and each target's sum of squares."""
    total = fold_moments.sum(0)
    size = len(total) - 1 - config.output_count
    target_sums = total[size, size + 1 :]
    scatter = total.diagonal()[size + 1 :] - target_sums * target_sums / total[size, size]
    normalizer = scatter.cpu().numpy()
    if config.is_classification:
        normalizer = np.full_like(normalizer, normalizer.mean())
    normalizer[normalizer <= 0] = 1
    regressions = {
        fold: RidgeRegression(total - moments, config)
        for fold, moments in enumerate(fold_moments)
        if moments[size, size]
    }
    return regressions, normalizer


def _compute_squared_errors(coefficients: np.ndarray, moments: Tensor) -> np.ndarray:
    """Return each output's sum of squared errors on the rows whose `moments` are given."""
    residual = moments.new_tensor(np.hstack([coefficients, -np.eye(len(coefficients))]))
    return ((residual @ moments) * residual).sum(1).clamp(min=0).cpu().numpy()


def cross_validate_leave_one_out(
    batch: FeatureBatch, config: RidgeConfig
) -> tuple[float, np.ndarray]:
    """Return the best ridge constant and each row's error, in closed form and unquantized."""
    features, targets = batch.features.double().cpu().numpy(), batch.targets
    row_count = len(features)
    x = (features - features.mean(0)) / np.sqrt(row_count * (features.var(0) + VARIANCE_FLOOR))
    if row_count <= x.shape[1]:
        eigenvalues, basis = np.linalg.eigh(x @ x.T)
    else:
        eigenvalues, eigenvectors = np.linalg.eigh(x.T @ x)
        basis = x @ eigenvectors / np.sqrt(np.maximum(eigenvalues, RIDGE_GRID[0]))
    y = targets - targets.mean(0)
    eigenvalues, projections, squared_basis = eigenvalues.clip(0), basis.T @ y, np.square(basis)
    variance = np.full(y.shape[1], y.var()) if config.is_classification else y.var(0)

    def compute_errors(ridge: float) -> np.ndarray:
        shrinkage = eigenvalues / (eigenvalues + ridge)
        leverage_complement = np.maximum(1 - squared_basis @ shrinkage - 1 / row_count, 1e-12)
        residuals = (y - basis @ (shrinkage[:, None] * projections)) / leverage_complement[:, None]
        if config.is_classification:
            losses = _compute_class_losses(targets - residuals, targets, config)
        else:
            losses = residuals**2
        return (losses / np.where(variance > 0, variance, 1)).mean(1) / row_count

    results = ((float(ridge), compute_errors(ridge)) for ridge in RIDGE_GRID[RIDGE_GRID >= 1e-6])
    return min(results, key=lambda result: result[1].sum())


def is_significantly_better(
    new_errors: np.ndarray, old_errors: np.ndarray, event_count: float
) -> bool:
    """Return whether the summed fold errors fell by more than 1% and by their standard error.

    The standard error is the larger of that between folds and that of counting misclassifications
    among `event_count` examples.
    """
    gains = old_errors - new_errors
    fold_error = gains.std(ddof=1) * len(gains) ** 0.5 if len(gains) > 1 else 0
    counting_error = math.sqrt(new_errors.sum() / event_count)
    return bool(gains.sum() > max(fold_error, counting_error, 0.01 * old_errors.sum()))


def _compute_class_losses(
    scores: np.ndarray, one_hot: np.ndarray, config: RidgeConfig
) -> np.ndarray:
    """Return squared errors of `scores` clipped to [0, 1], so that no outlier dominates.

    Per-step classification has enough rows to count misclassifications, which the metric counts
    too. The squared errors then only break ties.
    """
    squared_errors = np.square(scores.clip(0, 1) - one_hot)
    if config.event_count == math.inf:
        return squared_errors
    return (scores.argmax(-1) != one_hot.argmax(-1))[..., None] * one_hot + 0.02 * squared_errors
