"""The common interface of float, fixed-point and physical reservoirs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hwrc.program import State
from hwrc.reservoirs.matrix import RealMatrix
from hwrc.reservoirs.recurrence import run_recurrence

ActivationFunction = Callable[[np.ndarray], np.ndarray]


class Dynamics(ABC):
    """A driven dynamical system whose state is owned by the caller.

    The key `"x"` of its `State` holds all state variables as float64 `[batch, size]`.
    """

    @property
    @abstractmethod
    def channels(self) -> int:
        """The number of input channels."""

    @abstractmethod
    def advance(self, inputs: np.ndarray, state: State | None = None) -> tuple[np.ndarray, State]:
        """Return the float64 outputs `[batch, time, units]` and the next state.

        `inputs` is `[batch, time, channels]`, typically standardized. `state` is not modified.
        The analyses call this with at least one step.
        """

    @abstractmethod
    def get_connections(self) -> RealMatrix:
        """Return a `[units, units]` matrix that is non-zero where one unit feeds another."""

    def quantize_state(self, state: State) -> State:
        """Return `state` as the system would hold it, after any rounding and clipping."""
        return state

    @property
    def resolution(self) -> float:
        """The quantization step of `"x"` inside the recurrence, or 0 if it is not quantized."""
        return 0.0


@dataclass(frozen=True, eq=False)
class FloatReservoir(Dynamics):
    """`x(t) = (1 − leak) x(t − 1) + leak × activation(input u(t) + recurrent x(t − 1) + bias)`."""

    recurrent: RealMatrix
    input: np.ndarray
    bias: np.ndarray | float = 0.0
    leak: np.ndarray | float = 1.0
    activation: ActivationFunction = np.tanh

    @property
    def channels(self) -> int:
        return self.input.shape[1]

    def advance(self, inputs: np.ndarray, state: State | None = None) -> tuple[np.ndarray, State]:
        drive = inputs @ self.input.T + self.bias
        x = state["x"] if state else np.zeros((len(inputs), len(self.input)))
        states, x = run_recurrence(self.recurrent, drive, x, self.activation, self.leak)
        return states, {"x": x}

    def get_connections(self) -> RealMatrix:
        return self.recurrent
