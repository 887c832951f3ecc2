"""Ridge regression from accumulated second moments, in torch and on any device.

The moments are the float64 sums `Σ z zᵀ` of rows `z = [features, 1, targets]`, one matrix per fold.
Each weight's penalty is the ridge constant times its feature's variance, so the constant is
independent of the features' scale and of the row count.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hwrc.training.ridge.rounding import quantize_readout

CPU = torch.device("cpu")
RIDGE_GRID = 10.0 ** np.arange(-12, 4.1, 0.5)
VARIANCE_FLOOR = 1.0
"""In LSB². A feature that varies by less than one LSB is mostly rounding noise."""


@dataclass(frozen=True, eq=False)
class FeatureBatch:
    """Features `[rows, features]`, float64 targets `[rows, outputs]` and fold indices `[rows]`."""

    features: Tensor
    targets: np.ndarray
    fold_indices: np.ndarray


def concatenate_batches(batches: list[FeatureBatch]) -> FeatureBatch:
    """Return one batch with the rows of all `batches`, in order."""
    if len(batches) == 1:
        return batches[0]
    return FeatureBatch(
        torch.cat([batch.features for batch in batches]),
        np.concatenate([batch.targets for batch in batches]),
        np.concatenate([batch.fold_indices for batch in batches]),
    )


def compute_moments(features: Tensor, targets: Tensor, row_weights: Tensor | None = None) -> Tensor:
    """Return `Σ z zᵀ` over the rows of `[rows, features]` and `[rows, outputs]`."""
    size = features.shape[1]
    z = targets.new_empty(len(features), size + 1 + targets.shape[1])
    z[:, :size], z[:, size], z[:, size + 1 :] = features, 1, targets
    if row_weights is not None:
        z *= row_weights.sqrt()[:, None]
    if z.device.type != "cpu":
        return z.T @ z
    # NumPy detects the symmetric product and calls BLAS `syrk`, which halves the work.
    rows = z.numpy()
    return torch.from_numpy(rows.T @ rows)


def accumulate_fold_moments(
    batches: Iterable[FeatureBatch], fold_count: int, device: torch.device
) -> Tensor:
    """Return the `[fold_count, size, size]` moments. Fold indices are taken modulo `fold_count`."""
    moments = None
    for batch in batches:
        features, targets = batch.features.to(device), torch.from_numpy(batch.targets).to(device)
        size = features.shape[1] + 1 + targets.shape[1]
        moments = targets.new_zeros(fold_count, size, size) if moments is None else moments
        fold_indices = batch.fold_indices % fold_count
        present = np.unique(fold_indices).tolist()
        for fold in present:
            rows = torch.from_numpy(fold_indices == fold) if len(present) > 1 else slice(None)
            moments[fold] += compute_moments(features[rows], targets[rows])
    assert moments is not None
    return moments


@dataclass(frozen=True, eq=False)
class RidgeSolution:
    """`targets ≈ (weights @ features + bias) / 2**fraction_bits`, with a scale for each output."""

    weights: np.ndarray
    bias: np.ndarray
    fraction_bits: np.ndarray
    float_weights: np.ndarray
    """The weights before quantization, in target units per feature LSB."""

    def dequantize_coefficients(self) -> np.ndarray:
        """Return `[outputs, features + 1]` in target units. The last column is the bias."""
        return np.ldexp(np.column_stack([self.weights, self.bias]), -self.fraction_bits[:, None])


@dataclass(frozen=True, eq=False)
class RidgeConfig:
    """The shape, number format and prior of the readout to fit."""

    output_count: int
    weight_bits: int | None
    """`None` leaves the weights in float."""
    is_classification: bool = False
    """Class scores share one scale, and their errors have equal weight."""
    event_count: float = math.inf
    """For per-step classification, the effective number of independent examples."""
    prior: np.ndarray | None = None
    """`[outputs, features]` weights toward which the penalty shrinks, instead of zero."""


class RidgeRegression:
    """The centred normal equations of one moment matrix, solvable for any ridge constant."""

    def __init__(self, moments: Tensor, config: RidgeConfig) -> None:
        self.config = config
        size = len(moments) - 1 - config.output_count
        row_count = moments[size, size].clamp(min=1)
        means = moments[size] / row_count
        # Rounding starts at the last feature, so low-variance features come first to correct the
        # errors of high-variance ones.
        order = (moments.diagonal() / row_count - means * means)[:size].argsort(stable=True)
        ordered_means = means[order]
        self.covariance = moments[order[:, None], order].div_(row_count)
        self.covariance.addr_(ordered_means, ordered_means, alpha=-1)
        self.cross_covariance = (moments[order, size + 1 :] / row_count).addr_(
            ordered_means, means[size + 1 :], alpha=-1
        )
        self.penalty = self.covariance.diagonal().clamp(min=0) + VARIANCE_FLOOR
        rms = (moments.diagonal() / row_count).sqrt().cpu().numpy()
        # Smaller weights have no effect, and a scale fitted to them would make the bias too wide.
        self.min_weight_magnitude = rms[size + 1 :] / max(rms[:size].max(), 1) * 2.0**-16
        self.feature_order = order.cpu().numpy()
        self.feature_means = means[:size].cpu().numpy()
        self.target_means = means[size + 1 :].cpu().numpy()

    def solve_cholesky(self, ridge: float) -> tuple[Tensor, Tensor]:
        """Return the lower Cholesky factor and `[features, outputs]` weights, in `feature_order`.

        `ridge` is multiplied by 10 until the factorization succeeds.
        """
        ridge = max(ridge, RIDGE_GRID[0])
        while True:
            # In column-major order, LAPACK factors the matrix in place.
            lower = self.covariance.clone().T
            lower.diagonal().add_(self.penalty, alpha=ridge)
            error_code = torch.empty((), dtype=torch.int32, device=lower.device)
            torch.linalg.cholesky_ex(lower, out=(lower, error_code))
            if not error_code or ridge > RIDGE_GRID[-1]:
                break
            ridge *= 10
        right_side = self.cross_covariance
        if self.config.prior is not None:
            prior = right_side.new_tensor(self.config.prior.T[self.feature_order])
            right_side = right_side + ridge * self.penalty[:, None] * prior
        intermediate = torch.linalg.solve_triangular(lower, right_side, upper=False)
        return lower, torch.linalg.solve_triangular(lower.T, intermediate, upper=True)

    def solve(self, ridge: float) -> RidgeSolution:
        """Return the readout for the constant `ridge`, quantized to `config.weight_bits`."""
        bits, inverse_order = self.config.weight_bits, np.argsort(self.feature_order)
        lower, solution = self.solve_cholesky(ridge)
        weights = float_weights = solution.T.cpu().numpy()
        fraction_bits = np.zeros(self.config.output_count, np.int64)
        if bits:
            weights, fraction_bits = quantize_readout(
                float_weights,
                lower.T.cpu().numpy(),
                bits,
                self.config.is_classification,
                self.min_weight_magnitude,
            )
        weights = weights[:, inverse_order]
        bias = np.ldexp(self.target_means, fraction_bits) - weights @ self.feature_means
        return RidgeSolution(
            weights, np.rint(bias) if bits else bias, fraction_bits, float_weights[:, inverse_order]
        )
