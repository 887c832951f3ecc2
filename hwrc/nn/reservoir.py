"""Reservoirs over a series, with any fixed recurrent matrix."""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from hwrc.nn.activations import BoundedActivation
from hwrc.nn.base import QuantTensor, QuantValue, SerializedMembers, StreamState
from hwrc.nn.containers import ApplyLayer, Container, Operand
from hwrc.nn.fixed import FixedLinear, FixedMatrixLayer
from hwrc.program import Builder, Range, Rescale, Ring, Scan, Sparse
from hwrc.program.ops.scan import LEAK_BITS
from hwrc.reservoirs.matrix import QuantMatrix, RealMatrix, convert_to_real
from hwrc.reservoirs.recurrence import run_recurrence


class Reservoir(FixedMatrixLayer):
    """`x(t) = (1 − leak) x(t − 1) + leak × f(drive(t) + matrix × x(t − 1))`, from `x = 0`.

    The drive and the states are `[batch, time, units]`, and states lie within ±1. Gradients reach
    the drive in both modes. `leak` is a scalar or has one value per unit.
    """

    is_stateful = True

    def __init__(
        self,
        matrix: QuantMatrix,
        activation: str = "tanh",
        state_bits: int = 8,
        leak: np.ndarray | float = 1.0,
    ) -> None:
        super().__init__(matrix)
        self.activation = BoundedActivation(activation, state_bits)
        self.units = matrix.shape[0]
        self.fraction_bits = self.activation.fraction_bits
        self.sum_fraction_bits = self.fraction_bits + matrix.fraction_bits
        self.leak = np.broadcast_to(leak, self.units)
        self.integer_leak = np.maximum(np.rint(self.leak * 2**LEAK_BITS), 1).astype(np.int64)
        self.is_leaky = bool(self.leak.min() < 1)
        # These guard bits let the slowest register converge to within 1/4 LSB of its target.
        guard_bits = math.ceil(LEAK_BITS + 1 - math.log2(self.integer_leak.min()))
        self.guard_bits = guard_bits if self.is_leaky else 0

    def forward(self, drive: QuantTensor, state: StreamState | None = None) -> QuantTensor:
        state = {} if state is None else state
        values = drive.values
        if self.is_quantized and values.dtype != torch.float64 and not self._is_exact_in_float32:
            states = self._scan_in_torch(values.double(), state).to(values.dtype)
        elif not self.is_quantized and _is_numpy_compatible(values) and self._has_sparse_matrix:
            states = self._scan_in_numpy(values, state)
        else:
            states = self._scan_in_torch(values, state)
        return QuantTensor(states, self.fraction_bits)

    @cached_property
    def _is_exact_in_float32(self) -> bool:
        """Whether sums fit 24 bits, and factors fit the 11 bits that TF32 multiplies exactly."""
        weight, max_state = self.matrix.weight, self.activation.range.max_magnitude
        max_recurrent_sum = int(weight.compute_absolute_row_sums().max()) * max_state
        max_sum = 2 * max_recurrent_sum + (4 << self.sum_fraction_bits)
        return (
            max(max_sum, max_state << self.guard_bits + LEAK_BITS + 1) < 1 << 24
            and max(max_state, np.abs(weight.to_dense()).max()) < 1 << 11
        )

    @property
    def _has_sparse_matrix(self) -> bool:
        return isinstance(self.matrix.weight, Ring | Sparse)

    @cached_property
    def _float_matrix(self) -> RealMatrix:
        if self.matrix.unrounded is not None:
            return self.matrix.unrounded
        return convert_to_real(self.matrix.weight) * 2.0**-self.matrix.fraction_bits

    def _scan_in_torch(self, drive: Tensor, state: StreamState) -> Tensor:
        """Run the `Scan` op's arithmetic differentiably. Float mode skips its roundings."""
        round_values, activate = self.round_if_quantized, self.activation.evaluate_in_lsb
        multiply = self.bind_product(drive)
        leak = self.get_constant(
            "leak",
            lambda: self.integer_leak / 2**LEAK_BITS if self.is_quantized else self.leak,
            drive,
        )
        # The loop works in LSBs of the state, which avoids most of its multiplications.
        drive = round_values(drive * 2.0**self.sum_fraction_bits) / 2.0**self.matrix.fraction_bits
        guard_scale = 2.0**self.guard_bits
        register = state.get(self, drive.new_zeros(len(drive), self.units))
        x, states = round_values(register / guard_scale), []
        for step_drive in drive.unbind(1):
            target = activate(step_drive + multiply(x))
            if self.is_leaky:
                difference = torch.sub(register, target, alpha=guard_scale)
                register = register - round_values(difference * leak)
                x = round_values(register / guard_scale)
            else:
                register = x = target
            states.append(x)
        state[self] = register
        return torch.stack(states, 1) / 2.0**self.fraction_bits if states else drive

    def _scan_in_numpy(self, drive: Tensor, state: StreamState) -> Tensor:
        """Run the compiled float recurrence, which avoids a dozen torch calls at each step."""
        register_scale = 2.0 ** (self.fraction_bits + self.guard_bits)
        x = state.get(self, drive.new_zeros(len(drive), self.units)) / register_scale
        states, last_state = run_recurrence(
            self._float_matrix, drive.numpy(), x.numpy(), self.activation.function_name, self.leak
        )
        state[self] = torch.from_numpy(last_state) * register_scale
        return torch.from_numpy(states)

    def lower(self, builder: Builder, x: QuantValue, name: str) -> QuantValue:
        drive, excess_bits = x.value_index, x.fraction_bits - self.sum_fraction_bits
        if excess_bits > 0:
            bound = (builder.types[drive].range.max_magnitude >> excess_bits) + 1
            rescale = Rescale(excess_bits, Range(-bound, bound))
            drive = builder.add(rescale, drive, name=f"{name}_drive")
        scan = Scan(
            self.matrix.weight,
            self.matrix.fraction_bits,
            self.activation.domain,
            drive_shift=max(-excess_bits, 0),
            activation=self.activation.table,
            leak=self.integer_leak if self.is_leaky else None,
            guard_bits=self.guard_bits,
        )
        return QuantValue(builder.add(scan, drive, name=name), self.fraction_bits)


def _is_numpy_compatible(x: Tensor) -> bool:
    return x.is_cpu and x.dtype == torch.float64 and not x.requires_grad


class DrivenReservoir(Container):
    """A reservoir and its input weights: Eq. 1 of the R²SP paper, with a bias and a leak."""

    def __init__(self, drive: FixedLinear, reservoir: Reservoir) -> None:
        super().__init__()
        self.drive = drive
        self.reservoir = reservoir

    def connect(self, apply: ApplyLayer[Operand], x: Operand, name: str) -> Operand:
        prefix = f"{name}_" if name else ""
        return apply(self.reservoir, apply(self.drive, x, f"{prefix}drive"), f"{prefix}reservoir")

    def get_serialized_members(self) -> SerializedMembers:
        return {"drive": self.drive, "reservoir": self.reservoir}
