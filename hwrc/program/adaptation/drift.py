"""The regressor's rule: a linear correction, learned by normalized least mean squares (NLMS)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from hwrc.errors import ProgramError
from hwrc.program.adaptation.base import Rule
from hwrc.program.formats import Range, divide_half_even, shift_half_even, to_int64_constant
from hwrc.program.ops import Add, MatMul, Rescale
from hwrc.program.schema import stored_as
from hwrc.program.weights import Dense

if TYPE_CHECKING:
    from hwrc.program.graph import Builder

OUTPUT_STD_BITS = 18
"""In the correction's units, an output's standard deviation is about `2**OUTPUT_STD_BITS`."""

FRACTION_BITS = 16
"""The low bits of a weight, which accumulate small updates and are not used for prediction."""

STEP_SHIFT = 3
"""One update removes `2**-STEP_SHIFT` of its example's error."""

BIAS_INPUT = 127
"""The constant input of the last column, which learns an offset."""

MAX_ERROR = 1 << OUTPUT_STD_BITS + 2
"""Errors saturate at about 4 standard deviations, so that one wrong target has a bounded effect."""

MAX_TARGET = 1 << 60
MAX_SHIFT = 22


@stored_as("DriftRule", "counts", "values", "shifts")
@dataclass(frozen=True, eq=False)
class DriftRule(Rule):
    """Output o gains `round((values[o] >> 16) · [u, 127] × 2**shifts[o])`, ties to even."""

    shifts: np.ndarray

    name: ClassVar = "drift"
    value_range: ClassVar = Range.signed(32)
    feature_range: ClassVar = Range(-127, 127)
    max_count: ClassVar = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "shifts", to_int64_constant(self.shifts, "shifts", 1, MAX_SHIFT))
        ProgramError.require(
            len(self.shifts) == len(self.values) and self.feature_count <= 1 << 16,
            f"DriftRule needs {len(self.values)} shifts, and at most 65,536 features",
        )

    @property
    def feature_count(self) -> int:
        return self.values.shape[1] - 1

    def learn_example(self, features: np.ndarray, result: np.ndarray, target: np.ndarray) -> Self:
        inputs = np.append(features, BIAS_INPUT)
        correction = shift_half_even((self.values >> FRACTION_BITS) @ inputs, -self.shifts)
        error = np.clip(target, -MAX_TARGET, MAX_TARGET) - result - correction
        limit = shift_half_even(np.array(MAX_ERROR), -self.shifts)
        error = shift_half_even(np.clip(error, -limit, limit), self.shifts)
        gains = divide_half_even(error << FRACTION_BITS - STEP_SHIFT, inputs @ inputs)
        return self.replace_state(self.counts + 1, self.values + np.outer(gains, inputs))

    def add_ops(self, builder: "Builder", features: int, result: int) -> int:
        weights = self.values >> FRACTION_BITS
        product = MatMul(Dense(weights[:, :-1]), weights[:, -1] * BIAS_INPUT, trained=True)
        correction = builder.add(product, features, name="correction")
        correction = builder.add(Rescale(-self.shifts, Range.signed(62)), correction)
        return builder.add(Add(), result, correction, name="adapted")
