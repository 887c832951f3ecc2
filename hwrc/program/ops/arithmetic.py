"""Ops on the channels of each position. Sums widen, and only `Rescale` narrows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hwrc.errors import ProgramError
from hwrc.program.formats import (
    MAX_MAGNITUDE,
    MAX_SHIFT,
    Range,
    TensorType,
    count_storage_bytes,
    divide_half_even,
    shift_half_even,
    to_int64_constant,
)
from hwrc.program.ops.base import Cost, Op, OpState, check_inputs_aligned, get_single_input
from hwrc.program.schema import stored_as
from hwrc.program.tables import Table
from hwrc.program.weights import Weight


@stored_as("MatMul", "weight", "bias", "trained")
@dataclass(frozen=True, eq=False)
class MatMul(Op):
    """`y = W x + bias`. The result's range also holds every partial sum, in any order."""

    weight: Weight
    bias: np.ndarray | None = None
    trained: bool = False
    """Whether training set the weights. It does not affect the result."""

    def __post_init__(self) -> None:
        if self.bias is not None:
            object.__setattr__(
                self, "bias", to_int64_constant(self.bias, "MatMul.bias", 1, MAX_MAGNITUDE)
            )
            ProgramError.require(
                self.bias.size == self.weight.shape[0],
                f"MatMul.bias needs {self.weight.shape[0]} values, one a row; got {self.bias.size}",
            )

    @property
    def weights(self) -> tuple[Weight, ...]:
        return (self.weight,)

    def infer_type(self, inputs: Sequence[TensorType]) -> TensorType:
        x = get_single_input(inputs)
        row_count, column_count = self.weight.shape
        ProgramError.require(
            x.channels == column_count,
            f"the weight takes {column_count} channels, not {x.channels}",
        )
        row_sums = self.weight.compute_absolute_row_sums()
        Range(0, int(row_sums.max()) * x.range.max_magnitude)  # Rejects bounds that overflow int64.
        bounds = row_sums * x.range.max_magnitude + (0 if self.bias is None else np.abs(self.bias))
        return x.with_range(Range(-bounds.max(), bounds.max()), row_count)

    def run_reference(self, inputs: Sequence[np.ndarray], state: OpState) -> np.ndarray:
        sums = self.weight.build_multiplier()(inputs[0])
        return sums if self.bias is None else sums + self.bias

    def count_cost(self, inputs: Sequence[TensorType], output: TensorType, steps: int) -> Cost:
        cost = Cost()
        cost.add_weight(self.weight, self.trained, output.count_positions(steps))
        if self.bias is not None:
            cost.add_parameters(self.bias.size, count_storage_bytes(self.bias), self.trained)
        return cost


@stored_as("Rescale", "shift", "range")
@dataclass(frozen=True, eq=False)
class Rescale(Op):
    """`y = saturate(round(x / 2**shift))`, ties to even. A range from zero makes it a ReLU.

    `shift` is one value or one per channel. A negative shift multiplies.
    """

    shift: np.ndarray | int
    range: Range

    def __post_init__(self) -> None:
        shift = to_int64_constant(np.atleast_1d(self.shift), "Rescale.shift", 1, MAX_SHIFT)
        object.__setattr__(self, "shift", shift)

    def get_channel_shifts(self, channels: int) -> np.ndarray:
        """Return the shift of each of `channels` channels."""
        return np.broadcast_to(self.shift, channels)

    def infer_type(self, inputs: Sequence[TensorType]) -> TensorType:
        x = get_single_input(inputs)
        ProgramError.require(
            np.size(self.shift) in (1, x.channels),
            f"expected one shift, or one per channel ({x.channels}); got {np.size(self.shift)}",
        )
        min_shift = int(np.min(self.shift))
        widened = x.range.shift_left(max(-min_shift, 0))
        bounds = shift_half_even(np.array([widened.low, widened.high]), max(min_shift, 0))
        return x.with_range(Range.from_values(self.range.saturate(bounds)))

    def run_reference(self, inputs: Sequence[np.ndarray], state: OpState) -> np.ndarray:
        return self.range.saturate(shift_half_even(inputs[0], self.shift))

    def count_cost(self, inputs: Sequence[TensorType], output: TensorType, steps: int) -> Cost:
        is_per_channel = len(set(self.get_channel_shifts(output.channels))) > 1
        return Cost(
            weight_bytes=output.channels * is_per_channel, shifts=output.count_elements(steps)
        )


@stored_as("Add", "shifts")
@dataclass(frozen=True, eq=False)
class Add(Op):
    """`y = Σₖ xₖ << shifts[k]`. The shifts align the inputs' scales."""

    shifts: tuple[int, ...] = (0, 0)

    def infer_type(self, inputs: Sequence[TensorType]) -> TensorType:
        first = check_inputs_aligned(inputs, channels=True)
        ProgramError.require(
            len(self.shifts) == len(inputs) and all(0 <= s <= MAX_SHIFT for s in self.shifts),
            f"expected one shift from 0 to {MAX_SHIFT} for each of {len(inputs)} inputs; "
            f"got {self.shifts}",
        )
        terms = [x.range.shift_left(shift) for x, shift in zip(inputs, self.shifts, strict=True)]
        return first.with_range(Range(sum(t.low for t in terms), sum(t.high for t in terms)))

    def run_reference(self, inputs: Sequence[np.ndarray], state: OpState) -> np.ndarray:
        return np.sum([x << shift for x, shift in zip(inputs, self.shifts, strict=True)], axis=0)

    def count_cost(self, inputs: Sequence[TensorType], output: TensorType, steps: int) -> Cost:
        element_count = output.count_elements(steps)
        return Cost(
            additions=element_count * (len(self.shifts) - 1),
            shifts=element_count * sum(map(bool, self.shifts)),
        )


@stored_as("Multiply")
@dataclass(frozen=True, eq=False)
class Multiply(Op):
    """`y = a × b`, elementwise. Passing one tensor twice squares it."""

    def infer_type(self, inputs: Sequence[TensorType]) -> TensorType:
        ProgramError.require(len(inputs) == 2, f"expected two inputs, got {len(inputs)}")
        first = check_inputs_aligned(inputs, channels=True)
        a, b = (x.range for x in inputs)
        products = [p * q for p in (a.low, a.high) for q in (b.low, b.high)]
        return first.with_range(Range(min(products), max(products)))

    def run_reference(self, inputs: Sequence[np.ndarray], state: OpState) -> np.ndarray:
        return inputs[0] * inputs[1]

    def count_cost(self, inputs: Sequence[TensorType], output: TensorType, steps: int) -> Cost:
        return Cost(macs=output.count_elements(steps))


@stored_as("Lookup", "table")
@dataclass(frozen=True, eq=False)
class Lookup(Op):
    """`y = table(x)`."""

    table: Table

    @property
    def tables(self) -> tuple[Table, ...]:
        return (self.table,)

    def infer_type(self, inputs: Sequence[TensorType]) -> TensorType:
        x = get_single_input(inputs)
        self.table.check_domain(x.range)
        return x.with_range(self.table.range)

    def run_reference(self, inputs: Sequence[np.ndarray], state: OpState) -> np.ndarray:
        return self.table(inputs[0])

    def count_cost(self, inputs: Sequence[TensorType], output: TensorType, steps: int) -> Cost:
        return Cost()


@stored_as("LayerNorm", "fraction_bits", "range", "epsilon")
@dataclass(frozen=True, eq=False)
class LayerNorm(Op):
    """Each position's n channels, centred and divided by their standard deviation.

    `y = saturate(round(((n x − Σx) << fraction_bits) / isqrt(n Σx² − (Σx)² + epsilon)))`,
    ties to even. The gain and bias of a trained norm are folded into the next `MatMul`.
    """

    fraction_bits: int
    range: Range
    epsilon: int = 1

    def infer_type(self, inputs: Sequence[TensorType]) -> TensorType:
        x = get_single_input(inputs)
        ProgramError.require(
            0 <= self.fraction_bits <= 16,
            f"fraction_bits must be from 0 to 16; got {self.fraction_bits}",
        )
        ProgramError.require(self.epsilon >= 1, f"epsilon must be at least 1; got {self.epsilon}")
        # Below 2**52, a target can take the square root in double precision and stay exact.
        ProgramError.require(
            (x.channels * x.range.max_magnitude) ** 2 + self.epsilon < 1 << 52,
            f"{x.channels} channels in {x.range} with epsilon={self.epsilon} are too wide: "
            "the variance term must be below 2**52",
        )
        return x.with_range(self.range)

    def run_reference(self, inputs: Sequence[np.ndarray], state: OpState) -> np.ndarray:
        (x,) = inputs
        count, total = x.shape[-1], x.sum(axis=-1, keepdims=True)
        variance = count * (x * x).sum(axis=-1, keepdims=True) - total * total + self.epsilon
        std = np.vectorize(math.isqrt, otypes=[np.int64])(variance)
        centred = (count * x - total) << self.fraction_bits
        return self.range.saturate(divide_half_even(centred, std))

    def count_cost(self, inputs: Sequence[TensorType], output: TensorType, steps: int) -> Cost:
        # Per element: a square, a division, the centring, and the sums of x and of x².
        element_count = output.count_elements(steps)
        return Cost(macs=2 * element_count, additions=3 * element_count)
