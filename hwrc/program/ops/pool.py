"""Pooling: one vector from all the positions of a grid, or all the steps of a series so far."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hwrc.errors import LimitError, ProgramError
from hwrc.program.formats import Range, TensorType, divide_half_even
from hwrc.program.ops.base import Cost, Op, OpState, get_single_input
from hwrc.program.schema import stored_as


@stored_as("Pool", "kind", "fraction_bits", "max_steps")
@dataclass(frozen=True, eq=False)
class Pool(Op):
    """Each channel's mean, maximum or last value. Before the first step it is zero.

    A mean is `round((Σx << fraction_bits) / count)`, ties to even. On a series, `max_steps`
    sizes the sum and the counter, and a longer series is rejected.
    """

    kind: Literal["mean", "max", "last"]
    fraction_bits: int = 0
    max_steps: int = 1 << 22

    def __post_init__(self) -> None:
        ProgramError.require(
            self.kind in ("mean", "max", "last"),
            f"Pool.kind must be 'mean', 'max' or 'last'; got {self.kind!r}",
        )
        ProgramError.require(
            0 <= self.fraction_bits <= (16 if self.kind == "mean" else 0),
            f"Pool.fraction_bits must be 0, or up to 16 for a mean; got {self.fraction_bits}",
        )
        ProgramError.require(
            1 <= self.max_steps < 1 << 31,
            f"Pool.max_steps must be from 1 to 2**31 − 1; got {self.max_steps}",
        )

    @property
    def max_input_steps(self) -> int:
        return self.max_steps

    def get_accumulator_range(self, x: TensorType) -> Range:
        """Return the range of the running sum, maximum or last value for the input `x`."""
        count = self.max_steps if x.is_series else x.size // x.channels
        terms = int(count) if self.kind == "mean" else 1
        return Range(x.range.low * terms, x.range.high * terms)

    def infer_type(self, inputs: Sequence[TensorType]) -> TensorType:
        x = get_single_input(inputs)
        ProgramError.require(
            len(x.shape) > 1, f"expected a series, a sequence or a grid; got {x.shape}"
        )
        self.get_accumulator_range(x).shift_left(
            self.fraction_bits
        )  # Rejects a sum that is too wide.
        return TensorType((x.channels,), x.range.shift_left(self.fraction_bits))

    def get_state_types(self, inputs: Sequence[TensorType]) -> dict[str, TensorType]:
        (x,) = inputs
        if not x.is_series:
            return {}
        return {
            "total": TensorType((x.channels,), self.get_accumulator_range(x)),
            "count": TensorType((1,), Range(0, self.max_steps)),
        }

    def run_reference(self, inputs: Sequence[np.ndarray], state: OpState) -> np.ndarray:
        batch, *positions, channels = inputs[0].shape
        steps = math.prod(positions)
        x = inputs[0].reshape(batch, steps, channels)
        total = state.get("total", np.zeros((batch, channels), np.int64))
        previous_count = state.get("count", np.zeros((batch, 1), np.int64))
        count = previous_count + steps
        if self.kind == "mean":
            total = total + x.sum(axis=1)
        elif self.kind == "max" and steps:
            total = np.where(previous_count > 0, np.maximum(total, x.max(axis=1)), x.max(axis=1))
        elif steps:
            total = x[:, -1]
        if state:
            self.check_step_count(int(count.max(initial=0)))
            state.update(total=total, count=count)
        if self.kind == "mean":
            return divide_half_even(total << self.fraction_bits, np.maximum(count, 1))
        return total

    def count_cost(self, inputs: Sequence[TensorType], output: TensorType, steps: int) -> Cost:
        if self.kind == "last":
            return Cost()
        division_count = output.channels * (self.kind == "mean")
        return Cost(macs=division_count, additions=inputs[0].count_elements(steps))

    def count_output_steps(self, input_steps: int, state: OpState) -> int:
        self.check_step_count(input_steps + int(state["count"].max(initial=0)))
        return input_steps

    def check_step_count(self, steps: int) -> None:
        """Raise `LimitError` if a series of `steps` steps exceeds `max_steps`."""
        LimitError.require(
            steps <= self.max_steps,
            f"the series has {steps:,} steps and this model pools at most {self.max_steps:,}; "
            "split it into shorter recordings",
        )
