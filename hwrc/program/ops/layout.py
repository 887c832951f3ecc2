"""Ops that move values without changing them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hwrc.errors import ProgramError
from hwrc.program.formats import Range, TensorType
from hwrc.program.ops.base import (
    Cost,
    Op,
    OpState,
    check_inputs_aligned,
    count_hops,
    get_series_input,
    get_single_input,
)
from hwrc.program.schema import stored_as


@stored_as("Patches", "size", "stride", "padding")
@dataclass(frozen=True, eq=False)
class Patches(Op):
    """`[height, width, c]` to a grid of square patches, each in row, column, channel order.

    `padding` counts the zeros before and after both axes.
    """

    size: int
    stride: int
    padding: tuple[int, int] = (0, 0)

    def infer_type(self, inputs: Sequence[TensorType]) -> TensorType:
        x = get_single_input(inputs)
        ProgramError.require(
            len(x.shape) == 3, f"expected a grid [height, width, channels]; got {x.shape}"
        )
        ProgramError.require(
            self.size > 0 and self.stride > 0 and all(0 <= p < self.size for p in self.padding),
            f"size={self.size} and stride={self.stride} must be positive, "
            f"and padding={self.padding} must be smaller than size",
        )
        grid = [(n + sum(self.padding) - self.size) // self.stride + 1 for n in x.step_shape[:2]]
        return TensorType((*grid, self.size**2 * x.channels), x.range)

    def run_reference(self, inputs: Sequence[np.ndarray], state: OpState) -> np.ndarray:
        padded = np.pad(inputs[0], [(0, 0), self.padding, self.padding, (0, 0)])
        windows = sliding_window_view(padded, (self.size, self.size), axis=(1, 2))
        patches = windows[:, :: self.stride, :: self.stride].transpose(0, 1, 2, 4, 5, 3)
        return patches.reshape(*patches.shape[:3], math.prod(patches.shape[3:]))

    def count_cost(self, inputs: Sequence[TensorType], output: TensorType, steps: int) -> Cost:
        return Cost()


@stored_as("Frames", "length", "hop")
@dataclass(frozen=True, eq=False)
class Frames(Op):
    """After every `hop` steps of a series, its latest `length` steps, oldest first.

    Steps before the series began are zeros, so `t` steps give `t // hop` frames.
    """

    length: int
    hop: int

    def infer_type(self, inputs: Sequence[TensorType]) -> TensorType:
        x = get_series_input(inputs)
        ProgramError.require(
            self.length >= 2 and 1 <= self.hop <= self.length,
            f"length={self.length} must be at least 2, and hop={self.hop} from 1 to length",
        )
        return TensorType((None, self.length * x.channels), x.range, x.period * self.hop)

    def get_state_types(self, inputs: Sequence[TensorType]) -> dict[str, TensorType]:
        (x,) = inputs
        return {
            "history": TensorType(((self.length - 1) * x.channels,), x.range),
            "phase": TensorType((1,), Range(0, self.hop - 1)),
        }

    def run_reference(self, inputs: Sequence[np.ndarray], state: OpState) -> np.ndarray:
        batch, steps, channels = inputs[0].shape
        history = state["history"].reshape(batch, self.length - 1, channels)
        extended = np.concatenate([history, inputs[0]], axis=1)
        # A batch has one length, so all of its rows share one phase.
        starts = np.arange(self.hop - 1 - state["phase"].max(initial=0), steps, self.hop)
        state["history"] = extended[:, steps:].reshape(state["history"].shape)
        state["phase"] = (state["phase"] + steps) % self.hop
        frames = extended[:, starts[:, None] + np.arange(self.length)]
        return frames.reshape(batch, len(starts), self.length * channels)

    def count_cost(self, inputs: Sequence[TensorType], output: TensorType, steps: int) -> Cost:
        return Cost()

    def count_output_steps(self, input_steps: int, state: OpState) -> int:
        return count_hops(input_steps, state["phase"], self.hop)


@stored_as("Reshape", "shape")
@dataclass(frozen=True, eq=False)
class Reshape(Op):
    """The same elements in the same order, such as a grid read as a sequence of tokens."""

    shape: tuple[int, ...]

    def infer_type(self, inputs: Sequence[TensorType]) -> TensorType:
        x, result = get_single_input(inputs), TensorType(self.shape, inputs[0].range)
        ProgramError.require(
            not x.is_series and not result.is_series and result.size == x.size,
            f"cannot reshape {x.shape} to {self.shape}",
        )
        return result

    def run_reference(self, inputs: Sequence[np.ndarray], state: OpState) -> np.ndarray:
        return inputs[0].reshape(len(inputs[0]), *self.shape)

    def count_cost(self, inputs: Sequence[TensorType], output: TensorType, steps: int) -> Cost:
        return Cost()


@stored_as("Concat")
@dataclass(frozen=True, eq=False)
class Concat(Op):
    """The concatenation of the inputs along the channel axis."""

    def infer_type(self, inputs: Sequence[TensorType]) -> TensorType:
        first = check_inputs_aligned(inputs, channels=False)
        return first.with_range(
            Range.union(x.range for x in inputs), sum(x.channels for x in inputs)
        )

    def run_reference(self, inputs: Sequence[np.ndarray], state: OpState) -> np.ndarray:
        return np.concatenate(inputs, axis=-1)

    def count_cost(self, inputs: Sequence[TensorType], output: TensorType, steps: int) -> Cost:
        return Cost()
