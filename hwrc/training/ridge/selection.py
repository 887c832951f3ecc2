"""Choices between complete ESN or R²SP models, by their out-of-fold losses."""

import numpy as np

from hwrc.data.samples import Samples
from hwrc.progress import log_info
from hwrc.tasks import get_task
from hwrc.training.preparation.diagnostics import compute_target_statistics

_MAX_UNCLIPPED_LOSS_RATIO = 0.8
_MAX_WINDOW_ERROR_INCREASE = 0.01
"""A windowed model may misclassify this fraction more than the per-step model, and be selected."""
_MIN_WINDOW_ACCURACY_RATIO = 0.85
"""A window carries a recording's class if it reaches this fraction of the recording's accuracy."""


def is_unclipped_better(train: Samples, clipped_loss: float, unclipped_loss: float) -> bool:
    """Return whether the model that keeps the outliers of `train` is clearly better on all rows."""
    if not get_task(train).has_classes and np.isfinite(clipped_loss):
        # `clipped_loss` is on clipped targets. The outliers' share of the variance is error too.
        inlier_std, std = (compute_target_statistics(train, keep).std for keep in (False, True))
        inlier_fraction = np.square(np.divide(inlier_std, std, np.ones_like(std), where=std > 0))
        clipped_loss = np.sqrt(
            1 - (1 - min(clipped_loss, 1) ** 2) * inlier_fraction.clip(0, 1)
        ).mean()
    is_better = bool(unclipped_loss < _MAX_UNCLIPPED_LOSS_RATIO * clipped_loss)
    if is_better:
        log_info("Chose on validation data: rare large values are events, and are not clipped")
    return is_better


def is_windowed_better(train: Samples, default_error: float, windowed_error: float) -> bool:
    """Return whether to select the windowed model over the per-step or per-series one."""
    if train.has_step_targets:
        alternative, max_error = "step", default_error + _MAX_WINDOW_ERROR_INCREASE
    else:
        alternative, max_error = "recording", 1 - _MIN_WINDOW_ACCURACY_RATIO * (1 - default_error)
    if not np.isfinite([default_error, windowed_error]).all():
        return False
    is_better = windowed_error <= max_error
    log_info(
        f"Chose on validation data: a decision per {'window' if is_better else alternative} "
        f"({1 - windowed_error:.1%} accuracy per window, {1 - default_error:.1%} per {alternative})"
    )
    return is_better
