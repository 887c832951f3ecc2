"""The interface of an op."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hwrc.errors import DataError, ProgramError
from hwrc.program.formats import TensorType
from hwrc.program.tables import Table
from hwrc.program.weights import Weight

if TYPE_CHECKING:
    from hwrc.program.graph import Builder

OpState = dict[str, np.ndarray]
"""An op's state between two chunks of a series: int64 `[batch, size]` arrays by name."""


@dataclass
class Cost:
    """An op's storage, without its tables, and its arithmetic for one inference."""

    trainable_parameters: int = 0
    fixed_parameters: int = 0
    weight_bytes: int = 0
    macs: int = 0
    """Multiplications. The additions that sum them count in `additions`."""
    additions: int = 0
    shifts: int = 0

    def add_weight(self, weight: Weight, is_trained: bool, product_count: int) -> None:
        """Add the storage of `weight`, and `product_count` matrix-vector products with it."""
        self.add_parameters(weight.parameter_count, weight.nbytes, is_trained)
        self.macs += weight.multiplication_count * product_count
        self.additions += weight.addition_count * product_count

    def add_parameters(self, count: int, byte_count: int, is_trained: bool) -> None:
        """Add `count` stored parameters that take `byte_count` bytes."""
        self.trainable_parameters += count * is_trained
        self.fixed_parameters += count * (not is_trained)
        self.weight_bytes += byte_count


class Op(ABC):
    """A function of integer tensors. Arrays are int64, with a batch axis before the type's axes."""

    def __init_subclass__(cls) -> None:
        # A target would compile or fuse the subclass as its parent, and ignore any overrides.
        if cls.__bases__ != (Op,):
            raise TypeError(f"{cls.__name__} must derive directly from Op, not {cls.__bases__}")

    @abstractmethod
    def infer_type(self, inputs: Sequence[TensorType]) -> TensorType:
        """Validate `inputs`, and return the result's type. Its range holds for every input."""

    @abstractmethod
    def run_reference(self, inputs: Sequence[np.ndarray], state: OpState) -> np.ndarray:
        """Return the result that every target must reproduce, and replace `state`'s entries."""

    @abstractmethod
    def count_cost(self, inputs: Sequence[TensorType], output: TensorType, steps: int) -> Cost:
        """Return the cost of one image, or of a series of `steps` input samples."""

    def decompose(self, builder: "Builder", inputs: Sequence[int]) -> int | None:
        """Add equivalent ops on the values `inputs` to `builder`, and return the last value.

        A target without a handler for this op uses the decomposition. `None` means there is none.
        """
        return None

    def get_state_types(self, inputs: Sequence[TensorType]) -> dict[str, TensorType]:
        """Return the types of the op's state vectors by name. All of them start as zeros."""
        return {}

    def count_output_steps(self, input_steps: int, state: OpState) -> int:
        """Return how many steps a stateful op outputs for a chunk of `input_steps` steps."""
        return input_steps

    @property
    def max_input_steps(self) -> int | None:
        """The maximum length of an input series, or `None` if it is unlimited."""
        return None

    @property
    def weights(self) -> tuple[Weight, ...]:
        return ()

    @property
    def tables(self) -> tuple[Table, ...]:
        """The lookup tables that the op evaluates once for each output element."""
        return ()


def get_single_input(inputs: Sequence[TensorType]) -> TensorType:
    """Return the only item of `inputs`, or raise `ProgramError`."""
    ProgramError.require(len(inputs) == 1, f"expected one input, got {len(inputs)}")
    return inputs[0]


def check_inputs_aligned(inputs: Sequence[TensorType], *, channels: bool) -> TensorType:
    """Check that two or more `inputs` have equal positions and periods, and return the first.

    With `channels`, their channel counts must be equal too.
    """
    ProgramError.require(len(inputs) >= 2, f"expected two or more inputs, got {len(inputs)}")
    layouts = {(x.shape if channels else x.shape[:-1], x.period) for x in inputs}
    ProgramError.require(
        len(layouts) == 1,
        f"input shapes and periods must match; got {[(x.shape, x.period) for x in inputs]}",
    )
    return inputs[0]


def get_series_input(inputs: Sequence[TensorType]) -> TensorType:
    """Return the only item of `inputs`, which must be a series."""
    x = get_single_input(inputs)
    ProgramError.require(x.is_series, f"expected a series; got the shape {x.shape}")
    return x


def count_hops(step_count: int, phases: np.ndarray, hop: int) -> int:
    """Return how many hops end within `step_count` steps, `phases` steps after the last one."""
    phase = int(phases.max(initial=0))
    DataError.require(
        (phases == phase).all(),
        "the states of one batch must have processed equally many steps; run them separately",
    )
    return (step_count + phase) // hop
