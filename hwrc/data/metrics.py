"""Metrics that compare a model's outputs with the targets of labelled samples."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hwrc.data.samples import Samples
from hwrc.errors import DataError

CALIBRATION_BINS = 15

Outputs = np.ndarray | Sequence[np.ndarray]
"""Class scores or predicted values: `[count, outputs]`, or one `[time, outputs]` per series."""


@dataclass(frozen=True)
class Metric:
    """A scalar measure of prediction quality."""

    name: str
    """The key in JSON output and in a model file's scores."""
    display_name: str
    compute: Callable[[np.ndarray, np.ndarray], float]
    """Maps outputs `[rows, outputs]` and the targets of those rows to the metric's value."""
    is_higher_better: bool
    is_fraction: bool = False
    """Whether values lie in [0, 1] and are displayed as percentages."""

    @property
    def max_value(self) -> float:
        return 1 if self.is_fraction else math.inf

    def meets_threshold(self, value: np.ndarray | float, threshold: float) -> np.ndarray:
        """Return, per element, whether `value` is equal to or better than `threshold`."""
        return (np.greater_equal if self.is_higher_better else np.less_equal)(value, threshold)

    def format_value(self, value: float) -> str:
        """Format `value` with the metric's name, such as `98.25% accuracy` or `0.1182 NRMSE`."""
        return f"{value:{'.2%' if self.is_fraction else '.4g'}} {self.display_name}"


def compute_accuracy(class_scores: np.ndarray, class_indices: np.ndarray) -> float:
    """Return the fraction of rows of `class_scores` whose argmax equals `class_indices`."""
    return float(np.mean(class_scores.argmax(-1) == class_indices))


def compute_nrmse(predicted: np.ndarray, true: np.ndarray) -> float:
    """Return RMSE / std(`true`), averaged over the columns of `[rows, outputs]`.

    A constant column of `true` contributes its RMSE without normalization.
    """
    rmse = np.sqrt(np.mean(np.square(np.subtract(predicted, true, dtype=np.float64)), axis=0))
    std = np.where(np.ptp(true, axis=0) > 0, true.std(axis=0, dtype=np.float64), 1)
    return float(np.mean(rmse / std))


ACCURACY = Metric("accuracy", "accuracy", compute_accuracy, is_higher_better=True, is_fraction=True)
NRMSE = Metric("nrmse", "NRMSE", compute_nrmse, is_higher_better=False)


def score(outputs: Outputs, samples: Samples, metric: Metric | None = None) -> dict[str, float]:
    """Return `{metric.name: value}` for `outputs`, excluding `samples.warmup_steps`.

    The default `metric` is accuracy if `samples` has class labels, and otherwise NRMSE.
    """
    metric = metric or _get_default_metric(samples)
    return {metric.name: metric.compute(*select_scored_rows(outputs, samples))}


def score_persistence(samples: Samples, metric: Metric | None = None) -> dict[str, float] | None:
    """Score the forecast `y[t + horizon] = y[t]`. Return `None` if `samples` is not a forecast.

    `y[t]` is the target of `horizon` steps earlier, so the first `horizon` steps are excluded.
    """
    if not samples.horizon or not isinstance(samples.targets, list):
        return None
    lag, start = samples.horizon, max(samples.horizon, samples.warmup_steps)
    true = np.concatenate([targets[start:] for targets in samples.targets])
    predicted = np.concatenate([targets[start - lag : -lag] for targets in samples.targets])
    if not len(true):
        return None
    if samples.labels:
        predicted = predicted[:, None] == np.arange(len(samples.labels))
    metric = metric or _get_default_metric(samples)
    return {metric.name: metric.compute(predicted, true)}


def compute_confusion_matrix(outputs: Outputs, samples: Samples) -> np.ndarray:
    """Return counts `[true class, predicted class]`, in the order of `samples.labels`."""
    predicted, true = select_scored_rows(outputs, samples)
    class_count = len(samples.labels)
    counts = np.bincount(true * class_count + predicted.argmax(-1), minlength=class_count**2)
    return counts.reshape(class_count, class_count)


def select_scored_rows(outputs: Outputs, samples: Samples) -> tuple[np.ndarray, np.ndarray]:
    """Return `(outputs, targets)` with one row per sample, or per step after the warm-up."""
    if samples.targets is None:
        raise DataError("the data has no targets to score against; use labelled data")
    row_units = {True: "step", False: "sample"}
    is_per_step = outputs[0].ndim == 2
    DataError.require(
        is_per_step == samples.has_step_targets,
        f"the model produces one prediction per {row_units[is_per_step]}, "
        f"but the data has one target per {row_units[samples.has_step_targets]}",
    )
    predicted = concatenate_scored_rows(outputs, samples)
    true = concatenate_scored_rows(samples.targets, samples)
    expected_shape = (len(true), len(samples.labels) or true.shape[1])
    DataError.require(
        predicted.shape == expected_shape,
        f"the model's outputs have shape {list(predicted.shape)}, "
        f"but the data's targets require {list(expected_shape)}",
    )
    return predicted, true


def concatenate_scored_rows(values: Outputs, samples: Samples) -> np.ndarray:
    """Return `values` with one row per sample, or per step after the warm-up of each series."""
    if samples.has_step_targets:
        return np.concatenate([series[samples.warmup_steps :] for series in values])
    return np.asarray(values)


def compute_calibration_error(confidences: np.ndarray, is_correct: np.ndarray) -> float:
    """Return the expected calibration error (ECE) over `CALIBRATION_BINS` equal-width bins.

    It is the mean over predictions of |accuracy − mean confidence| in each one's bin.
    """
    bins = np.minimum((confidences * CALIBRATION_BINS).astype(np.int64), CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, confidences - is_correct)).sum() / len(confidences))


def _get_default_metric(samples: Samples) -> Metric:
    return ACCURACY if samples.labels else NRMSE
