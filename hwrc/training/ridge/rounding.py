"""Error-compensated quantization of a readout: Babai's nearest plane, which GPTQ also uses.

With the features' regularized covariance `L Lᵀ`, quantizing `w` to `q` adds `|Lᵀ(q − w)|²` to the
ridge loss. Weights are rounded from last to first, and each compensates for the earlier errors.
"""

import numpy as np

from hwrc.jit import compile_cached
from hwrc.reservoirs.matrix import choose_fraction_bits, get_max_integer

_MAX_FRACTION_BITS = 100
"""Keeps the program's float32 output scales in range."""


def quantize_readout(
    weights: np.ndarray,
    upper_factor: np.ndarray,
    bits: int,
    has_shared_scale: bool,
    min_magnitude: np.ndarray | float = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Return `bits`-wide integers for `[outputs, features]` `weights`, and their fraction bits.

    `upper_factor` is `Lᵀ`. Several scales around the finest one that avoids clipping are tried,
    and the one with the lowest loss is used. An output's scale is chosen as if its largest weight
    were at least `min_magnitude`.
    """
    magnitudes = np.maximum(np.abs(weights).max(axis=1), min_magnitude)
    if has_shared_scale:
        magnitudes[:] = magnitudes.max()
    unclipped_bits = np.array([choose_fraction_bits(value, bits) for value in magnitudes])
    candidates = unclipped_bits + np.arange(-1, 2 if bits > 4 else 4)[:, None]
    candidates = candidates.clip(-_MAX_FRACTION_BITS, _MAX_FRACTION_BITS)
    scaled = np.ldexp(weights, candidates[..., None])
    integers, losses = _round_to_nearest_plane(
        np.ascontiguousarray(scaled.reshape(-1, weights.shape[1])),
        np.ascontiguousarray(upper_factor),
        get_max_integer(bits),
        bits == 1,
    )
    losses = np.ldexp(losses.reshape(candidates.shape), -2 * candidates)
    best = np.full(len(weights), losses.sum(1).argmin()) if has_shared_scale else losses.argmin(0)
    outputs = np.arange(len(weights))
    return integers.reshape(scaled.shape)[best, outputs], candidates[best, outputs]


@compile_cached(fastmath={"reassoc"})
def _round_to_nearest_plane(
    weights: np.ndarray, upper_factor: np.ndarray, max_integer: int, is_binary: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return integers within ±`max_integer` for each row of `weights`, and the loss of each row."""
    row_count, size = weights.shape
    integers, errors = np.empty((row_count, size)), np.empty((row_count, size))
    losses = np.zeros(row_count)
    for i in range(size - 1, -1, -1):
        coupling = upper_factor[i, i + 1 :]
        for row in range(row_count):
            earlier_errors, correction = errors[row, i + 1 :], 0.0
            for j in range(len(earlier_errors)):
                correction += coupling[j] * earlier_errors[j]
            target = weights[row, i] - correction / upper_factor[i, i]
            nearest = (1.0 if target >= 0 else -1.0) if is_binary else np.rint(target)
            integers[row, i] = min(max(nearest, -max_integer), max_integer)
            errors[row, i] = integers[row, i] - weights[row, i]
            losses[row] += (upper_factor[i, i] * (integers[row, i] - target)) ** 2
    return integers, losses
