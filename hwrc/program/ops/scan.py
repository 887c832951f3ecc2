"""The reservoir: a recurrence along a series, or along the rows and columns of a grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hwrc.errors import ProgramError
from hwrc.program.formats import (
    MAX_SHIFT,
    Range,
    TensorType,
    count_storage_bytes,
    shift_half_even,
    to_int64_constant,
)
from hwrc.program.ops.base import Cost, Op, OpState, get_single_input
from hwrc.program.schema import stored_as
from hwrc.program.tables import Table
from hwrc.program.weights import Multiplier, Weight

LEAK_BITS = 8
"""A leak is an integer multiple of 2**-8."""

DIRECTIONS = {"down": (0, False), "up": (0, True), "right": (1, False), "left": (1, True)}
"""The axis that each direction runs along, and whether it runs backward. Time is `down`."""


@stored_as(
    "Scan",
    "weight",
    "shift",
    "range",
    "drive_shift",
    "activation",
    "leak",
    "guard_bits",
    "feedback",
    "directions",
    "trained",
)
@dataclass(frozen=True, eq=False)
class Scan(Op):
    """From a drive `d(t)` to states `x(t)`, through a register `r` that starts at zero.

        s    = (d(t) << drive_shift) + W feedback(x(t − 1))
        a    = activation(saturate(round(s / 2**shift)))
        r(t) = r(t − 1) + round(((a << guard_bits) − r(t − 1)) × leak / 256)
        x(t) = round(r(t) / 2**guard_bits)

    Ties round to even, and `range` is where s saturates. With no `activation`, saturation is the
    only non-linearity. With no `leak`, `x(t) = a`. Guard bits keep a slow leak from stalling.
    `feedback` passes the state through each of its tables and concatenates them; with none, W
    sees the state itself. Each of the `directions` scans the same drive on its own, and their
    states are concatenated along the channels.
    """

    weight: Weight
    shift: int
    range: Range
    drive_shift: int = 0
    activation: Table | None = None
    leak: np.ndarray | None = None
    guard_bits: int = 0
    feedback: tuple[Table, ...] = ()
    directions: tuple[str, ...] = ("down",)
    trained: bool = False

    def __post_init__(self) -> None:
        ProgramError.require(
            0 <= self.shift <= MAX_SHIFT and 0 <= self.drive_shift <= MAX_SHIFT,
            f"Scan.shift={self.shift} and Scan.drive_shift={self.drive_shift} "
            f"must be from 0 to {MAX_SHIFT}",
        )
        ProgramError.require(
            self.weight.shape[1] == self.units * max(len(self.feedback), 1),
            f"Scan.weight needs one column per unit and feedback table; got {self.weight.shape}",
        )
        ProgramError.require(
            0 < len(self.directions) == len(set(self.directions) & DIRECTIONS.keys()),
            f"Scan.directions must be distinct names among {', '.join(DIRECTIONS)}; "
            f"got {self.directions}",
        )
        if self.leak is not None:
            object.__setattr__(
                self, "leak", to_int64_constant(self.leak, "Scan.leak", 1, 1 << LEAK_BITS)
            )
            ProgramError.require(
                self.leak.size == self.units and self.leak.min() >= 1,
                f"Scan.leak needs one value from 1 to 256 for each of {self.units} units",
            )
        ProgramError.require(
            0 <= self.guard_bits <= (0 if self.leak is None else 12),
            f"Scan.guard_bits must be 0, or up to 12 with a leak; got {self.guard_bits}",
        )
        if self.activation:
            self.activation.check_domain(self.range)
        ProgramError.require(
            self.state_range.max_magnitude <= 1 << 16,
            f"a scan's states have at most 16 bits; got {self.state_range}",
        )
        for table in self.feedback:
            table.check_domain(self.state_range)

    @property
    def units(self) -> int:
        return self.weight.shape[0]

    @property
    def state_range(self) -> Range:
        return self.activation.range if self.activation else self.range

    @property
    def register_range(self) -> Range:
        return self.state_range.shift_left(self.guard_bits)

    @property
    def feedback_range(self) -> Range:
        """The range of the vector that the weight multiplies."""
        if not self.feedback:
            return self.state_range
        return Range.union(table.range for table in self.feedback)

    @property
    def weights(self) -> tuple[Weight, ...]:
        return (self.weight,)

    @property
    def tables(self) -> tuple[Table, ...]:
        return (*self.feedback, self.activation) if self.activation else self.feedback

    def get_sum_range(self, drive: Range) -> Range:
        """Return the range of s and of all its partial sums, for a drive in the range `drive`."""
        recurrent = (
            int(self.weight.compute_absolute_row_sums().max()) * self.feedback_range.max_magnitude
        )
        shifted = drive.shift_left(self.drive_shift)
        return Range(shifted.low - recurrent, shifted.high + recurrent)

    def infer_type(self, inputs: Sequence[TensorType]) -> TensorType:
        drive = get_single_input(inputs)
        ProgramError.require(
            drive.channels == self.units,
            f"expected one drive channel for each of {self.units} units; got {drive.channels}",
        )
        ProgramError.require(
            all(DIRECTIONS[name][0] < len(drive.shape) - 1 for name in self.directions)
            and (not drive.is_series or self.directions == ("down",)),
            f"cannot scan the shape {drive.shape} in the directions {self.directions}",
        )
        self.get_sum_range(drive.range)  # Rejects a sum that is too wide.
        return drive.with_range(self.state_range, self.units * len(self.directions))

    def get_state_types(self, inputs: Sequence[TensorType]) -> dict[str, TensorType]:
        if not inputs[0].is_series:
            return {}
        return {"register": TensorType((self.units,), self.register_range)}

    def run_reference(self, inputs: Sequence[np.ndarray], state: OpState) -> np.ndarray:
        multiply = self.weight.build_multiplier()
        results = []
        for name in self.directions:
            axis, backward = DIRECTIONS[name]
            drive = np.moveaxis(inputs[0], axis + 1, 0)
            states = np.empty_like(drive)
            register = state.get("register", np.zeros(drive.shape[1:], np.int64))
            for t in range(len(drive))[:: -1 if backward else 1]:
                register = self._update_register(multiply, drive[t], register)
                states[t] = shift_half_even(register, self.guard_bits)
            if state:
                state["register"] = register
            results.append(np.moveaxis(states, 0, axis + 1))
        return np.concatenate(results, axis=-1)

    def count_cost(self, inputs: Sequence[TensorType], output: TensorType, steps: int) -> Cost:
        element_count = output.count_elements(steps)
        shift_count = bool(self.shift) + bool(self.drive_shift) + bool(self.guard_bits)
        cost = Cost(shifts=element_count * shift_count)
        cost.add_weight(self.weight, self.trained, element_count // self.units)
        if self.leak is not None:
            cost.weight_bytes += count_storage_bytes(self.leak)
            cost.additions += 2 * element_count
            cost.shifts += element_count
            cost.macs += element_count * bool((self.leak & (self.leak - 1)).any())
        return cost

    def _update_register(
        self, multiply: Multiplier, drive: np.ndarray, register: np.ndarray
    ) -> np.ndarray:
        x = shift_half_even(register, self.guard_bits)
        if self.feedback:
            x = np.concatenate([table(x) for table in self.feedback], axis=-1)
        sums = (drive << self.drive_shift) + multiply(x)
        a = self.range.saturate(shift_half_even(sums, self.shift))
        if self.activation:
            a = self.activation(a)
        if self.leak is None:
            return a
        difference = (a << self.guard_bits) - register
        return register + shift_half_even(difference * self.leak, LEAK_BITS)
