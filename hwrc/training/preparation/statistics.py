"""Per-channel statistics of the training data, and the input number format derived from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from hwrc.data.samples import Samples
from hwrc.program import Range, SeriesInput
from hwrc.reservoirs.matrix import choose_fraction_bits

_DEFAULT_HEADROOM = 4.0
"""A 16-bit input covers this multiple of the training data's magnitude, to allow for drift."""
_MAX_CLIP_STDS = 8
"""An input of at most 8 bits clips here, so that a long tail does not take all its resolution."""
_OUTLIER_RANGE_MULTIPLE = 16
"""An outlier lies outside the range of the other values by more than this multiple of it."""
_WIDE_DYNAMIC_RANGE = 1000
_MAX_SAMPLED_SERIES = 1000
_BLOCK_VALUE_COUNT = 2**18


@dataclass(frozen=True, eq=False)
class ChannelStatistics:
    """Statistics of each channel, as `[channels]` arrays. Outliers are excluded from them."""

    mean: np.ndarray
    std: np.ndarray
    minimum: np.ndarray
    maximum: np.ndarray
    outlier_counts: np.ndarray

    @property
    def is_constant(self) -> np.ndarray:
        """Whether each channel has only one value."""
        return self.minimum == self.maximum

    @property
    def max_magnitude(self) -> np.ndarray:
        """Each channel's largest distance from its mean."""
        return np.maximum(self.maximum - self.mean, self.mean - self.minimum)


def compute_channel_statistics(
    series: Sequence[np.ndarray], keep_outliers: bool = False
) -> ChannelStatistics:
    """Compute the statistics of all rows of the `[time, channels]` arrays, in bounded memory."""
    row_count = sum(map(len, series))
    lower_bound, upper_bound = _find_outlier_bounds(series, 0 if keep_outliers else row_count)
    # Summing differences from a typical value avoids cancellation when the offset is large.
    pivot = np.median(next(_iterate_blocks(series))[:, :63], 1).astype(np.float64)
    count, total, squares = np.zeros((3, series[0].shape[1]))
    minimum, maximum = np.full_like(count, np.inf), np.full_like(count, -np.inf)
    for block in _iterate_blocks(series):
        is_inlier = (block >= lower_bound[:, None]) & (block <= upper_bound[:, None])
        differences = np.where(is_inlier, block - pivot[:, None], 0)
        count += is_inlier.sum(1)
        total += differences.sum(1)
        squares += np.einsum("ct,ct->c", differences, differences)
        minimum = np.minimum(minimum, block.min(1, where=is_inlier, initial=np.inf))
        maximum = np.maximum(maximum, block.max(1, where=is_inlier, initial=-np.inf))
    mean_difference = total / count
    std = np.sqrt(np.maximum(squares / count - mean_difference**2, 0))
    outlier_counts = (row_count - count).astype(np.int64)
    return ChannelStatistics(pivot + mean_difference, std, minimum, maximum, outlier_counts)


def _iterate_blocks(series: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield all rows as `[channels, rows]` blocks of about `_BLOCK_VALUE_COUNT` values."""
    block_rows = max(_BLOCK_VALUE_COUNT // series[0].shape[1], 64)
    pending: list[np.ndarray] = []
    row_count = 0
    for x in series:
        for start in range(0, len(x), block_rows):
            pending.append(x[start : start + block_rows])
            row_count += len(pending[-1])
            if row_count >= block_rows:
                yield np.ascontiguousarray(np.concatenate(pending).T)
                pending, row_count = [], 0
    if pending:
        yield np.ascontiguousarray(np.concatenate(pending).T)


def _find_outlier_bounds(
    series: Sequence[np.ndarray], row_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each channel's lower and upper outlier bound.

    A channel whose other values are constant has no outliers, as its rare values are events.
    """
    max_outliers = min(max(row_count // 5000, 8), row_count // 20)
    infinity = np.full(series[0].shape[1], np.inf)
    if not max_outliers:
        return -infinity, infinity
    extremes = series[0][:0].T
    for block in _iterate_blocks(series):
        extremes = np.sort(np.hstack([extremes, block]))
        if extremes.shape[1] > 2 * (max_outliers + 1):
            extremes = np.hstack(
                [extremes[:, : max_outliers + 1], extremes[:, -max_outliers - 1 :]]
            )
    low, high = extremes[:, [max_outliers, -max_outliers - 1]].astype(np.float64).T
    margin = np.where(high > low, _OUTLIER_RANGE_MULTIPLE * (high - low), infinity)
    return low - margin, high + margin


class InputStatistics:
    """The statistics of `samples.inputs` that scale a network's fixed layers."""

    def __init__(self, samples: Samples, keep_outliers: bool = False) -> None:
        self.samples, self.keep_outliers = samples, keep_outliers
        # Bursts are normal in audio, and its number format does not depend on the data.
        self.channels = compute_channel_statistics(
            cast(list[np.ndarray], samples.inputs), keep_outliers or bool(samples.sample_rate)
        )

    @cached_property
    def has_wide_dynamic_range(self) -> bool:
        """Whether the 90th percentile of the series' amplitudes is 60 dB above the 10th."""
        if self.samples.has_step_targets or self.samples.sample_rate:
            return False
        amplitudes = np.array([x.std(0, np.float64) for x in self._sampled_series]).T
        deciles = (np.quantile(row[row > 0], [0.1, 0.9]) for row in amplitudes if row.any())
        return any(high > _WIDE_DYNAMIC_RANGE * low for low, high in deciles)

    @cached_property
    def _sampled_series(self) -> list[np.ndarray]:
        order = np.random.default_rng(0).permutation(len(self.samples))
        return [self.samples.inputs[i] for i in order[:_MAX_SAMPLED_SERIES]]

    def build_input_port(self, bits: int, headroom: float | None = None) -> SeriesInput:
        """Return a `bits`-wide input whose full scale is `headroom` times the data's magnitude."""
        samples, channels, integer_range = self.samples, self.channels, Range.signed(bits)
        if samples.sample_rate:
            # At 16 bits, the integers equal the PCM samples.
            offset, exponent = (
                np.zeros(samples.channel_count),
                np.full(samples.channel_count, bits - 1),
            )
            return SeriesInput(
                offset, exponent, integer_range, samples.channel_names, samples.sample_rate
            )
        centre, magnitude = channels.mean, channels.max_magnitude
        if self.has_wide_dynamic_range:
            # High-amplitude series dominate the mean, which would leave the others no resolution.
            medians = [np.median(x, 0) for x in self._sampled_series]
            centre = np.median(medians, 0).astype(np.float64)
            magnitude = np.maximum(channels.maximum - centre, centre - channels.minimum)
        if headroom is not None or bits == 16:
            magnitude = magnitude * (headroom or _DEFAULT_HEADROOM)
        elif bits <= 8 and not self.keep_outliers:
            magnitude = np.minimum(magnitude, min(bits, _MAX_CLIP_STDS) * channels.std)
        exponent = np.array([choose_fraction_bits(value, bits) for value in magnitude]).clip(
            -120, 120
        )
        # The offset is a multiple of the LSB, so a fed-back output quantizes to the same integer.
        offset = np.ldexp(np.rint(np.ldexp(centre, exponent)), -exponent)
        offset = np.where(channels.is_constant, channels.minimum, offset)
        return SeriesInput(offset, exponent, integer_range, samples.channel_names)
