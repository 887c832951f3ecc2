"""Checks and rounding of a series model's float32 input.

The Raspberry Pi kit includes a copy of this module, so it imports nothing from hwrc.
"""

from collections.abc import Sequence

import numpy as np

MIN_SCALE_STEPS = 16
"""The peak of fewer steps does not show a signal's scale."""


class NonFiniteInputError(ValueError):
    """A series contains NaN, infinity or a value that overflows float32."""


def check_finite(series: np.ndarray, channel_names: Sequence[str], first_step: int = 0) -> None:
    """Raise `NonFiniteInputError` for the first non-finite value in `[batch, time, channels]`.

    `first_step` is the index of the first time step when `series` is a chunk of a stream.
    """
    if not np.isfinite(series).all():
        sample, step, channel = np.argwhere(~np.isfinite(series))[0]
        raise NonFiniteInputError(
            f"series {sample} has {series[sample, step, channel]} at step {first_step + step}, "
            f"channel {channel_names[channel] if channel_names else channel}, which is not a "
            "finite number; interpolate or drop that step"
        )


def round_series(series: np.ndarray, offset: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    """Return `round((series − offset) × 2**exponent)` in float32, with ties rounded to even.

    `offset` is float32 `[channels]` and `exponent` is integer `[channels]`.
    """
    with np.errstate(over="ignore"):
        return np.rint((series - offset) * np.ldexp(np.float32(1), exponent.astype(np.int32)))


def count_clipped(
    series: np.ndarray, offset: np.ndarray, exponent: np.ndarray, low: int, high: int
) -> int:
    """Return the number of values that `round_series` maps outside of `[low, high]`."""
    rounded = round_series(series, offset, exponent)
    return int(np.count_nonzero((rounded < low) | (rounded > high)))


def format_clipping_warning(count: int) -> str:
    """Return the warning text for `count` clipped input values."""
    return (
        f"clipped {count:,} input value{'s' * (count != 1)} to the model's input range; "
        "check the units, or train on data that covers these values"
    )


def find_underscaled_channels(series: np.ndarray, input_floor: Sequence[float]) -> np.ndarray:
    """Return bool `[batch, channels]`: whether a channel's peak magnitude is below `input_floor`.

    `series` is `[batch, time, channels]`. A channel of zeros is not reported, nor is a series with
    fewer than `MIN_SCALE_STEPS` steps.
    """
    if series.shape[1] < MIN_SCALE_STEPS:
        return np.zeros((len(series), series.shape[2]), bool)
    peaks = np.maximum(series.max(axis=1), -series.min(axis=1))
    return (peaks > 0) & (peaks < np.asarray(input_floor))


def format_scale_warning(count: int) -> str:
    """Return the warning text for `count` series that have an underscaled channel."""
    return (
        f"in {count:,} series, a channel's scale is far below that of the training data; "
        "check the units, or train on data that covers this scale"
    )
