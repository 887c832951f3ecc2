"""The smallest input scale that a model has been trained for."""

import numpy as np

from hwrc.data.samples import Samples
from hwrc.series_input import MIN_SCALE_STEPS

_MAX_SERIES = 200
_LOW_QUANTILE = 0.02
_SCALE_MARGIN = 30
"""Input this many times smaller than the quietest training data is reported."""


def compute_input_floor(train: Samples) -> list[float]:
    """Return, per channel, the peak magnitude below which a series is reported as underscaled.

    It is a low quantile of the peaks of short training segments, divided by `_SCALE_MARGIN`.
    """
    peaks = []
    for index in range(0, len(train), -(-len(train) // _MAX_SERIES)):
        magnitudes = np.abs(train.inputs[index])
        # Audio has pauses, so only a whole clip shows its scale.
        segment_steps = len(magnitudes) if train.sample_rate else MIN_SCALE_STEPS
        starts = np.arange(0, max(len(magnitudes) - segment_steps, 0) + 1, segment_steps)
        peaks.append(np.maximum.reduceat(magnitudes, starts))
    floor = np.quantile(np.concatenate(peaks), _LOW_QUANTILE, axis=0) / _SCALE_MARGIN
    return [float(f"{value:.3g}") for value in floor]
