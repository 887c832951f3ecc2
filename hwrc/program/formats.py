"""Integer ranges, tensor types and the two rounding rules."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hwrc.errors import ProgramError
from hwrc.program.limits import MAX_ELEMENTS, MAX_PERIOD, check_limit
from hwrc.program.schema import stored_as

MAX_MAGNITUDE = 1 << 61
"""No value exceeds this, so the sum of two values and a rounding term fits int64."""

MAX_SHIFT = 60


@stored_as("Range", "low", "high")
@dataclass(frozen=True)
class Range:
    """The integers from `low` to `high`, inclusive. A range always contains zero."""

    low: int
    high: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "low", int(self.low))
        object.__setattr__(self, "high", int(self.high))
        ProgramError.require(self.low <= 0 <= self.high, f"the range {self} must contain zero")
        ProgramError.require(
            self.max_magnitude <= MAX_MAGNITUDE, f"the range {self} is too wide for int64 sums"
        )

    def __str__(self) -> str:
        return f"[{self.low}, {self.high}]"

    @staticmethod
    def signed(bits: int) -> "Range":
        return Range(-(1 << bits - 1), (1 << bits - 1) - 1)

    @staticmethod
    def unsigned(bits: int) -> "Range":
        return Range(0, (1 << bits) - 1)

    @staticmethod
    def from_values(values: ArrayLike) -> "Range":
        """Return the smallest range that contains `values`."""
        array = np.asarray(values)
        return Range(array.min(initial=0), array.max(initial=0))

    @staticmethod
    def union(ranges: Iterable["Range"]) -> "Range":
        return Range.from_values([(each.low, each.high) for each in ranges])

    @property
    def max_magnitude(self) -> int:
        return max(-self.low, self.high)

    @property
    def bits(self) -> int:
        """Bits in a register: two's complement if `low` is negative, else unsigned."""
        if self.low == 0:
            return max(self.high.bit_length(), 1)
        return max((-self.low - 1).bit_length(), self.high.bit_length()) + 1

    @property
    def dtype(self) -> np.dtype:
        """The narrowest of uint8, int8, int16, int32 and int64 that holds the range."""
        if self.is_within(Range.unsigned(8)):
            return np.dtype(np.uint8)
        width = next((w for w in (8, 16, 32) if self.is_within(Range.signed(w))), 64)
        return np.dtype(f"int{width}")

    def is_within(self, other: "Range") -> bool:
        return other.low <= self.low and self.high <= other.high

    def shift_left(self, bits: int) -> "Range":
        """Return the range of the values after a left shift by `bits`."""
        return Range(self.low << int(bits), self.high << int(bits))  # NumPy integers would wrap.

    def saturate(self, values: np.ndarray) -> np.ndarray:
        return np.clip(values, self.low, self.high)


@dataclass(frozen=True)
class TensorType:
    """One sample of a tensor: its shape, channels last, and the range of its values.

    A series has the shape `(None, channels)`, and one step for every `period` input samples.
    """

    shape: tuple[int | None, ...]
    range: Range
    period: int = 1

    def __post_init__(self) -> None:
        ProgramError.require(
            1 <= len(self.shape) <= 3, f"the shape {self.shape} needs one to three axes"
        )
        ProgramError.require(
            all(isinstance(size, int) and size > 0 for size in self.step_shape)
            and (not self.is_series or len(self.shape) == 2),
            f"the shape {self.shape} needs positive sizes",
        )
        check_limit(self.size, MAX_ELEMENTS, f"elements in the shape {self.shape}")
        check_limit(self.period, MAX_PERIOD, "input samples between frames")

    @property
    def is_series(self) -> bool:
        return self.shape[0] is None

    @property
    def step_shape(self) -> tuple[int, ...]:
        """The shape without a series' time axis."""
        return self.shape[1:] if self.is_series else self.shape  # type: ignore[return-value]

    @property
    def channels(self) -> int:
        return self.step_shape[-1]

    @property
    def size(self) -> int:
        """Elements in one sample, or in one step of a series."""
        return math.prod(self.step_shape)

    @property
    def nbytes(self) -> int:
        """Bytes in one sample or step, in the range's narrowest dtype."""
        return self.size * self.range.dtype.itemsize

    def count_positions(self, steps: int) -> int:
        """Return the number of channel vectors: in one image, or for `steps` input samples."""
        return steps // self.period if self.is_series else self.size // self.channels

    def count_elements(self, steps: int) -> int:
        """Return the number of elements: in one image, or for `steps` input samples."""
        return self.count_positions(steps) * self.channels

    def with_range(self, range: Range, channels: int | None = None) -> "TensorType":
        """Return a type with the same positions, and with `range` and optionally `channels`."""
        return TensorType((*self.shape[:-1], channels or self.channels), range, self.period)


def to_int64_constant(values: ArrayLike, name: str, ndim: int, limit: int = 1 << 16) -> np.ndarray:
    """Return a read-only int64 copy of `values`, which need `ndim` axes and at most ±`limit`."""
    array = np.asarray(values)
    ProgramError.require(
        array.dtype.kind in "iu" or array.size == 0, f"{name} must be integers; got {array.dtype}"
    )
    ProgramError.require(
        array.ndim == ndim, f"{name} must have {ndim} axes, not the shape {array.shape}"
    )
    ProgramError.require(
        Range.from_values(array).max_magnitude <= limit, f"{name} must lie within ±{limit}"
    )
    array = array.astype(np.int64, order="C")
    array.flags.writeable = False
    return array


def count_storage_bytes(values: np.ndarray) -> int:
    """Return the bytes that `values` take in the narrowest dtype that holds them."""
    return values.size * Range.from_values(values).dtype.itemsize


def get_packed_bit_width(values: np.ndarray) -> int:
    """Return the packed two's complement width of `values`: 2, 4, 8, 16, 32 or 64 bits."""
    value_range = Range.from_values(values)
    return next((w for w in (2, 4, 8, 16, 32) if value_range.is_within(Range.signed(w))), 64)


def shift_half_even(values: np.ndarray, shift: np.ndarray | int) -> np.ndarray:
    """Return `values / 2**shift`, with ties rounded to even. A negative shift multiplies."""
    right = np.maximum(shift, 0)
    values = values << np.maximum(np.negative(shift), 0)
    # One less than a half, plus the quotient's low bit, so that a tie rounds up only from odd.
    rounding_bias = (np.left_shift(1, right) - 1 + ((values >> right) & 1)) >> 1
    return (values + rounding_bias) >> right


def divide_half_even(values: np.ndarray, divisor: np.ndarray | int) -> np.ndarray:
    """Return `values / divisor` for a positive divisor, with ties rounded to even."""
    quotient, remainder = np.divmod(values, divisor)
    return quotient + (2 * remainder + (quotient & 1) > divisor)
