"""Backward elimination of the units that contribute least to the readout, as in OP-ELM."""

import numpy as np
import torch
from torch import Tensor

from hwrc.nn.signal_network import SignalNetwork
from hwrc.settings.signals import ResolvedSignalSettings
from hwrc.training.ridge.network_builder import NetworkBuilder
from hwrc.training.ridge.regression import RidgeRegression
from hwrc.training.ridge.trainer import ReadoutTrainer

_KEPT_FRACTION_PER_PASS = 0.8
"""Removing a unit changes the others' states, so features are recomputed after this reduction."""
_REMOVED_FRACTION_PER_SOLVE = 0.05


def prune_network(
    network: SignalNetwork,
    trainer: ReadoutTrainer,
    builder: NetworkBuilder,
    settings: ResolvedSignalSettings,
    ridge: float | None,
) -> float | None:
    """Reduce `network` in place to `settings.prune` units, if that is set.

    The first ridge search starts at `ridge`. Return the constant at which to start the next one.
    """
    while settings.prune and network.unit_count > settings.prune:
        fit = trainer.build_regression(network, settings.readout_bits, ridge)
        regression, ridge = fit.regression, fit.ridge
        unit_count = max(settings.prune, int(network.unit_count * _KEPT_FRACTION_PER_PASS))
        feature_units = network.get_feature_units()[regression.feature_order]
        reservoir_ends = np.cumsum([stage.reservoir.units for stage in network.stages])
        units = _select_units(regression, ridge, feature_units, unit_count, reservoir_ends)
        builder.select_units(network, units, settings)
    return ridge


def _select_units(
    regression: RidgeRegression,
    ridge: float,
    feature_units: np.ndarray,
    unit_count: int,
    reservoir_ends: np.ndarray,
) -> np.ndarray:
    """Return the indices of `unit_count` units to keep, with at least one of each reservoir.

    `feature_units` holds each feature's unit index, or −1 for the input. With `P` the inverse
    covariance, removing a unit's features `g` and refitting adds `w_gᵀ (P_gg)⁻¹ w_g` to the loss
    (optimal brain surgeon).
    """
    lower, weights = regression.solve_cholesky(ridge)
    inverse = torch.cholesky_inverse(lower)
    if not regression.config.is_classification:
        weights = weights / (lower.T @ weights).norm(dim=0).clamp(min=1e-300)
    while len(units := np.unique(feature_units[feature_units >= 0])) > unit_count:
        unit_features = feature_units.argsort(kind="stable")[np.sum(feature_units < 0) :]
        groups = torch.from_numpy(unit_features.reshape(len(units), -1)).to(inverse.device)
        blocks, group_weights = inverse[groups[:, :, None], groups[:, None]], weights[groups]
        saliencies = group_weights * torch.linalg.solve(blocks, group_weights)
        losses = saliencies.sum((1, 2)).cpu().numpy()
        for reservoir_losses in np.split(losses, units.searchsorted(reservoir_ends))[:-1]:
            reservoir_losses[reservoir_losses.argmax()] = np.inf
        removed_count = max(round((len(units) - unit_count) * _REMOVED_FRACTION_PER_SOLVE), 1)
        is_kept = ~np.isin(feature_units, units[losses.argsort()[:removed_count]])
        mask = torch.from_numpy(is_kept).to(inverse.device)
        inverse, weights = _remove_features(inverse, weights, mask)
        feature_units = feature_units[is_kept]
    return units


def _remove_features(inverse: Tensor, weights: Tensor, is_kept: Tensor) -> tuple[Tensor, Tensor]:
    """Return the inverse covariance and the weights of the kept features, by a Schur complement."""
    removed_rows = inverse[~is_kept]
    update = torch.linalg.solve(removed_rows[:, ~is_kept], removed_rows[:, is_kept]).T
    reduced_inverse = inverse[is_kept][:, is_kept] - update @ removed_rows[:, is_kept]
    return reduced_inverse, weights[is_kept] - update @ weights[~is_kept]
