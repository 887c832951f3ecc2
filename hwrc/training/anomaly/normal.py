"""The statistics of normal data: its modes, and the threshold for a false-alarm rate."""

import numpy as np
import scipy.stats

from hwrc.errors import DataError
from hwrc.training.anomaly.network import Modes

_MAX_DEFAULT_MODES, _MIN_MODE_WINDOWS = 4, 8
_MIN_GAIN_PER_DOUBLING = 0.25
"""Twice as many modes must reduce the features' mean log standard deviation by this much."""


def assign_modes(
    features: np.ndarray, min_stds: np.ndarray, mode_count: int | None, seed: int
) -> np.ndarray:
    """Return the k-means cluster of each row of `features`, for `mode_count` or the best count."""
    from sklearn.cluster import KMeans

    points = features / np.hypot(features.std(0), min_stds)
    distinct_count = len(np.unique(points, axis=0))
    candidates = []
    for count in [mode_count] if mode_count else range(1, _MAX_DEFAULT_MODES + 1):
        assignment = np.zeros(len(points), int)
        if 1 < count <= distinct_count:
            assignment = KMeans(count, n_init=4, random_state=seed).fit_predict(points)
        sizes = np.bincount(assignment, minlength=count)
        if count == 1 or sizes.min() >= _MIN_MODE_WINDOWS:
            log_stds = np.log(measure_modes(features, assignment, min_stds).stds).mean(1)
            cost = np.average(log_stds, weights=sizes) + _MIN_GAIN_PER_DOUBLING * np.log2(count)
            candidates.append((cost, assignment))
    DataError.require(
        candidates,
        f"modes={mode_count} leaves a mode with fewer than {_MIN_MODE_WINDOWS} windows; "
        "use fewer modes or more data",
    )
    return min(candidates, key=lambda candidate: candidate[0])[1]


def measure_modes(features: np.ndarray, assignment: np.ndarray, min_stds: np.ndarray) -> Modes:
    """Return the statistics of the rows of `features` in each mode that `assignment` contains."""
    groups = [features[assignment == mode] for mode in np.unique(assignment)]
    stds = np.hypot([group.std(0) for group in groups], min_stds)
    return Modes(np.array([group.mean(0) for group in groups]), stds)


def choose_threshold(
    scores: np.ndarray, independent_count: float, false_alarm_rate: float
) -> float:
    """Return the score that new normal windows exceed at about `false_alarm_rate`.

    `scores` are those of held-out windows, of which `independent_count` do not overlap. There are
    seldom enough to measure a small rate, so the result is the larger of their quantile and the
    prediction bound of a log-normal distribution.
    """
    logs = np.log1p(scores)
    t_quantile = scipy.stats.t.isf(false_alarm_rate, max(independent_count - 1, 1))
    bound = logs.mean() + t_quantile * logs.std() * np.sqrt(1 + 1 / independent_count)
    return float(max(np.expm1(bound), np.quantile(scores, 1 - false_alarm_rate)))
