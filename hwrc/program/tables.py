"""Activation functions as stored tables, so that every target reads the same values."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hwrc.errors import ProgramError
from hwrc.program.formats import Range, count_storage_bytes, shift_half_even, to_int64_constant
from hwrc.program.schema import stored_as


@stored_as("Table", "values", "low", "shift")
@dataclass(frozen=True, eq=False)
class Table:
    """`values[i]` is the result at `low + (i << shift)`; between those, it is interpolated.

    With `i, f = divmod(x − low, 2**shift)`, the result is
    `values[i] + round((values[i + 1] − values[i]) × f / 2**shift)`, ties to even.
    """

    values: np.ndarray
    low: int
    shift: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", to_int64_constant(self.values, "Table.values", 1))
        ProgramError.require(
            0 <= self.shift <= 14, f"Table.shift must be from 0 to 14; got {self.shift}"
        )
        ProgramError.require(
            1 + bool(self.shift) <= self.values.size <= 65537,
            f"Table.values needs a length of 1 (2 to interpolate) to 65537; got {self.values.size}",
        )
        ProgramError.require(
            self.domain.max_magnitude < 1 << 30,
            f"a table's domain must lie within ±2**30; got {self.domain}",
        )

    @staticmethod
    def from_function(
        function: Callable[[np.ndarray], np.ndarray],
        domain: Range,
        output: Range,
        index_bits: int = 8,
    ) -> "Table":
        """Tabulate `function`, which maps integer units, in up to `2**index_bits` segments."""
        shift = max((domain.high - domain.low).bit_length() - index_bits, 0)
        count = ((domain.high - domain.low) >> shift) + 1 + bool(shift)
        points = domain.low + (np.arange(count) << shift)
        values = output.saturate(np.rint(function(points.astype(np.float64))))
        return Table(values.astype(np.int64), domain.low, shift)

    @property
    def domain(self) -> Range:
        """The inputs that the table covers. An interpolated one ends just before its last entry."""
        span = ((self.values.size - 1) << self.shift) - bool(self.shift)
        return Range(self.low, self.low + span)

    @property
    def range(self) -> Range:
        return Range.from_values(self.values)

    @property
    def nbytes(self) -> int:
        return count_storage_bytes(self.values)

    def check_domain(self, inputs: Range) -> None:
        ProgramError.require(
            inputs.is_within(self.domain),
            f"the table's domain {self.domain} does not cover the input range {inputs}",
        )

    def __call__(self, x: np.ndarray) -> np.ndarray:
        index, fraction = np.divmod(x - self.low, 1 << self.shift)
        if not self.shift:
            return self.values[index]
        slope = self.values[index + 1] - self.values[index]
        return self.values[index] + shift_half_even(slope * fraction, self.shift)
