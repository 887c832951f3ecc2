"""Ops that turn class scores into probabilities and a class index."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hwrc.errors import ProgramError
from hwrc.program.formats import (
    Range,
    TensorType,
    divide_half_even,
)
from hwrc.program.ops.base import Cost, Op, OpState, get_single_input
from hwrc.program.schema import stored_as
from hwrc.program.tables import Table

PROBABILITY_BITS = 14
"""A probability is an integer multiple of 2**-14, so that 1 fits int16."""

NO_CLASS = -1
"""The result of `ArgMax` where the maximum is below its threshold."""


@stored_as("Softmax", "table")
@dataclass(frozen=True, eq=False)
class Softmax(Op):
    """`y = round((e << 14) / Σe)`, ties to even, with `e = table(min(max x − x, table's end))`.

    The maximum and the sum are over each position's channels. `table` holds a decaying
    exponential: it starts at 0 with a positive value, has no negative value, and is not
    interpolated.
    """

    table: Table

    def __post_init__(self) -> None:
        values = self.table.values
        ProgramError.require(
            self.table.low == self.table.shift == 0 and values[0] > 0 <= values.min(),
            "Softmax.table needs low=0, shift=0, a positive first value and no negative value",
        )

    @property
    def tables(self) -> tuple[Table, ...]:
        return (self.table,)

    def infer_type(self, inputs: Sequence[TensorType]) -> TensorType:
        x = get_single_input(inputs)
        ProgramError.require(
            x.range.is_within(Range.signed(31)), f"the input must fit 31 bits; got {x.range}"
        )
        return x.with_range(Range(0, 1 << PROBABILITY_BITS))

    def run_reference(self, inputs: Sequence[np.ndarray], state: OpState) -> np.ndarray:
        (x,) = inputs
        gaps = x.max(axis=-1, keepdims=True) - x
        exponentials = self.table(np.minimum(gaps, self.table.domain.high))
        total = exponentials.sum(axis=-1, keepdims=True)
        return divide_half_even(exponentials << PROBABILITY_BITS, total)

    def count_cost(self, inputs: Sequence[TensorType], output: TensorType, steps: int) -> Cost:
        # Per element: a division, the comparison for the maximum, the subtraction and the sum.
        element_count = output.count_elements(steps)
        return Cost(macs=element_count, additions=3 * element_count)


@stored_as("ArgMax", "threshold")
@dataclass(frozen=True, eq=False)
class ArgMax(Op):
    """One channel: the index of the first maximum, or −1 if the maximum is below `threshold`."""

    threshold: int

    def infer_type(self, inputs: Sequence[TensorType]) -> TensorType:
        x = get_single_input(inputs)
        ProgramError.require(
            x.range.low <= self.threshold <= x.range.high,
            f"threshold={self.threshold} must be within the input's range {x.range}",
        )
        return x.with_range(Range(NO_CLASS, x.channels - 1), 1)

    def run_reference(self, inputs: Sequence[np.ndarray], state: OpState) -> np.ndarray:
        (x,) = inputs
        is_accepted = x.max(axis=-1, keepdims=True) >= self.threshold
        return np.where(is_accepted, x.argmax(axis=-1, keepdims=True), NO_CLASS)

    def count_cost(self, inputs: Sequence[TensorType], output: TensorType, steps: int) -> Cost:
        return Cost(additions=inputs[0].count_elements(steps))
