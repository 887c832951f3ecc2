"""Ops for endless streams. Their state has a constant size and range, whatever the length."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hwrc.errors import ProgramError
from hwrc.program.formats import Range, TensorType
from hwrc.program.limits import MAX_WINDOW_STEPS, check_limit
from hwrc.program.ops.base import Cost, Op, OpState, count_hops, get_series_input
from hwrc.program.schema import stored_as


@stored_as("SlidingPool", "kind", "window", "hop")
@dataclass(frozen=True, eq=False)
class SlidingPool(Op):
    """After every `hop` steps of a series, each channel's sum or maximum over `window` steps.

    Steps before the series began are zeros, so `t` steps give `t // hop` results. The state holds
    no past steps: it has one partial result for each of the next `slot_count` windows, in the
    order in which they end. The slot of a window that has not begun is zero.
    """

    kind: Literal["sum", "max"]
    window: int
    hop: int

    def __post_init__(self) -> None:
        ProgramError.require(
            self.kind in ("sum", "max"),
            f"SlidingPool.kind must be 'sum' or 'max'; got {self.kind!r}",
        )
        ProgramError.require(
            1 <= self.hop <= self.window,
            f"SlidingPool.hop={self.hop} must be from 1 to window={self.window}",
        )
        check_limit(self.window, MAX_WINDOW_STEPS, "steps in a window")

    @property
    def slot_count(self) -> int:
        """The maximum number of windows that contain one step."""
        return -(-self.window // self.hop)

    def infer_type(self, inputs: Sequence[TensorType]) -> TensorType:
        x = get_series_input(inputs)
        term_count = self.window if self.kind == "sum" else 1
        result_range = Range(x.range.low * term_count, x.range.high * term_count)
        return TensorType(x.shape, result_range, x.period * self.hop)

    def get_state_types(self, inputs: Sequence[TensorType]) -> dict[str, TensorType]:
        result = self.infer_type(inputs)
        return {
            "slots": TensorType((self.slot_count * result.channels,), result.range),
            "phase": TensorType((1,), Range(0, self.hop - 1)),
        }

    def count_output_steps(self, input_steps: int, state: OpState) -> int:
        return count_hops(input_steps, state["phase"], self.hop)

    def run_reference(self, inputs: Sequence[np.ndarray], state: OpState) -> np.ndarray:
        (x,) = inputs
        batch_size, step_count, channel_count = x.shape
        result_count = self.count_output_steps(step_count, state)
        combine = np.add if self.kind == "sum" else np.maximum
        slots = state["slots"].reshape(batch_size, self.slot_count, channel_count)
        totals = np.zeros((batch_size, result_count + self.slot_count, channel_count), np.int64)
        totals[:, : self.slot_count] = slots
        first_end = self.hop - int(state["phase"].max(initial=0))
        for index in range(totals.shape[1]):
            end = first_end + index * self.hop
            start = end - self.window
            segment = x[:, max(start, 0) : end]
            if segment.shape[1]:
                total = combine.reduce(segment, axis=1)
                totals[:, index] = combine(totals[:, index], total) if start < 0 else total
        state["slots"] = totals[:, result_count:].reshape(state["slots"].shape)
        state["phase"] = (state["phase"] + step_count) % self.hop
        return totals[:, :result_count]

    def count_cost(self, inputs: Sequence[TensorType], output: TensorType, steps: int) -> Cost:
        return Cost(additions=output.count_elements(steps) * self.window)


@stored_as("Latest")
@dataclass(frozen=True, eq=False)
class Latest(Op):
    """The most recent step of a series, or zeros before its first step."""

    def infer_type(self, inputs: Sequence[TensorType]) -> TensorType:
        x = get_series_input(inputs)
        return TensorType(x.step_shape, x.range)

    def get_state_types(self, inputs: Sequence[TensorType]) -> dict[str, TensorType]:
        return {"value": self.infer_type(inputs)}

    def run_reference(self, inputs: Sequence[np.ndarray], state: OpState) -> np.ndarray:
        if inputs[0].shape[1]:
            state["value"] = inputs[0][:, -1]
        return state["value"]

    def count_cost(self, inputs: Sequence[TensorType], output: TensorType, steps: int) -> Cost:
        return Cost()
