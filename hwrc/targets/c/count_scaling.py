"""Quantize a sensor's integer counts without float, to the same samples as with float."""

from dataclasses import dataclass

import numpy as np

from hwrc.program import ImageInput, SeriesInput
from hwrc.targets.c.source import SourceBuilder
from hwrc.targets.c.syntax import INT32

_FLOAT32_SIGNIFICAND_BITS = 24

_MIN_COUNT_SPAN = 8
"""A model whose widest channel spans no more than this was not trained on counts."""


@dataclass(frozen=True)
class CountScaling:
    """`round((count − base) / 2**shift) − remainder` for each channel, and its C kernels."""

    bases: list[int]
    shifts: list[int]
    remainders: list[int]
    shift_kernel: str
    clamp_kernel: str


def define_count_scaling(
    port: ImageInput | SeriesInput, source: SourceBuilder
) -> CountScaling | None:
    """Return the integer form of `port`'s scaling, or None if it could differ from float32's.

    The two agree if the float32 subtraction is exact for every count that is not clipped.
    """
    if not isinstance(port, SeriesInput):
        return None
    offset, exponent = port.offset.astype(np.float64), port.exponent.astype(np.int32)
    bases = np.floor(offset)
    remainders = np.ldexp(offset - bases, exponent)
    max_distances = np.ldexp(port.range.max_magnitude + 1.0, -exponent)
    is_exact = (
        # A remainder is subtracted after rounding, so it must be an integer.
        np.all(remainders == np.floor(remainders))
        and (np.abs(bases) + max_distances).max() <= 1 << _FLOAT32_SIGNIFICAND_BITS
        and exponent.max() < _FLOAT32_SIGNIFICAND_BITS
    )
    if not is_exact or 2 * max_distances.max() <= _MIN_COUNT_SPAN:
        return None
    return CountScaling(
        bases=bases.astype(int).tolist(),
        shifts=(-exponent).tolist(),
        remainders=remainders.astype(int).tolist(),
        shift_kernel=source.define_kernel("round_signed_shift", INT32),
        clamp_kernel=source.define_kernel("clamp", INT32),
    )
