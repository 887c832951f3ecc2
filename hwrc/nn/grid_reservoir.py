"""Ring reservoirs that scan a grid or a series, using only shifts and additions."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from hwrc.nn.base import (
    Layer,
    QuantTensor,
    QuantValue,
    SerializedMembers,
    StreamState,
    to_integer_array,
)
from hwrc.nn.fused_recurrence import FusedRecurrence
from hwrc.nn.grid_kernels import scan_backward, scan_forward
from hwrc.program import Builder, Range, Ring, Scan
from hwrc.program.ops.scan import DIRECTIONS

_STATE_FRACTION_BITS = 7
_STATE_SCALE = 1 << _STATE_FRACTION_BITS
_MAX_STATE = 1 - 1 / _STATE_SCALE
_WEIGHT_FRACTION_BITS = 2


class GridReservoir(Layer):
    """`x(t) = clip(drive(t) + x(t − 1) / 2 ± roll(x(t − 1), 1) / 4, −1, 1)`, with random signs.

    It scans down, up, right and left, from `[batch, height, width, units]` to `[…, 4 × units]`.
    States have 8 bits. `is_recurrent=False` sets the weights to zero, for ablation.
    """

    directions: tuple[str, ...] = tuple(DIRECTIONS)
    ring: Tensor

    def __init__(self, units: int, *, is_recurrent: bool = True) -> None:
        super().__init__()
        signs = torch.randint(2, (units,)) * 2 - 1
        weights = torch.stack([torch.full((units,), 0.5), signs / 4])
        self.register_buffer("ring", weights * is_recurrent)

    def get_serialized_members(self) -> SerializedMembers:
        return {"ring": self.ring}

    def forward(self, drive: QuantTensor) -> QuantTensor:
        if drive.values.is_cpu and drive.values.dtype == torch.float32:
            states = _CompiledGridScan.apply(drive.values, self.ring, self.is_quantized, 4)
        else:
            states = self.scan_in_torch(drive.values)
        return QuantTensor(states, _STATE_FRACTION_BITS)

    def scan_in_torch(self, drive: Tensor) -> Tensor:
        """Return the states on any device. All lines of equal length advance in one product."""
        matrix = self._build_dense_matrix(drive.dtype)
        down, right = drive.permute(1, 0, 2, 3), drive.permute(2, 0, 1, 3)
        drives = [down, down.flip(0), right, right.flip(0)]
        scans: list[Tensor] = []
        for group in [drives] if down.shape == right.shape else [drives[:2], drives[2:]]:
            stacked = torch.stack(group, dim=1)
            states = FusedRecurrence.apply(
                stacked.flatten(1, 3), matrix, self._activate_in_place, _is_unclipped
            )
            scans += states.view_as(stacked).unbind(1)
        vertical = [x.permute(1, 0, 2, 3) for x in (scans[0], scans[1].flip(0))]
        horizontal = [x.permute(1, 2, 0, 3) for x in (scans[2], scans[3].flip(0))]
        return torch.cat(vertical + horizontal, dim=-1)

    def _build_dense_matrix(self, dtype: torch.dtype) -> Tensor:
        self_matrix, neighbour_matrix = (torch.diag(row) for row in self.ring.to(dtype))
        return self_matrix + neighbour_matrix.roll(-1, dims=1)

    def _activate_in_place(self, x: Tensor) -> None:
        if self.is_quantized:
            x.mul_(_STATE_SCALE).round_().div_(_STATE_SCALE)
        x.clamp_(-1, _MAX_STATE)

    def lower(self, builder: Builder, x: QuantValue, name: str) -> QuantValue:
        sum_fraction_bits = max(x.fraction_bits, _STATE_FRACTION_BITS + _WEIGHT_FRACTION_BITS)
        shift = sum_fraction_bits - _STATE_FRACTION_BITS
        scan = Scan(
            Ring((0, 1), to_integer_array(self.ring * 2**shift)),
            shift,
            Range.signed(_STATE_FRACTION_BITS + 1),
            drive_shift=sum_fraction_bits - x.fraction_bits,
            directions=self.directions,
        )
        return QuantValue(builder.add(scan, x.value_index, name=name), _STATE_FRACTION_BITS)


class CausalReservoir(GridReservoir):
    """The same recurrence forward in time, on `[batch, time, units]`."""

    is_stateful = True
    directions = ("down",)

    def forward(self, drive: QuantTensor, state: StreamState | None = None) -> QuantTensor:
        values = drive.values
        if not values.shape[1]:
            return QuantTensor(values, _STATE_FRACTION_BITS)
        if state is not None and self in state:
            recurrent_sums = state[self] @ self._build_dense_matrix(values.dtype).T
            values = torch.cat([values[:, :1] + recurrent_sums, values[:, 1:]], 1)
        if values.is_cpu and values.dtype == torch.float32:
            grid = values.unsqueeze(2)
            states = _CompiledGridScan.apply(grid, self.ring, self.is_quantized, 1).squeeze(2)
        else:
            matrix = self._build_dense_matrix(values.dtype)
            states = FusedRecurrence.apply(
                values.transpose(0, 1), matrix, self._activate_in_place, _is_unclipped
            ).transpose(0, 1)
        if state is not None:
            state[self] = states[:, -1:]
        return QuantTensor(states, _STATE_FRACTION_BITS)


def _is_unclipped(states: Tensor) -> Tensor:
    return (states > -1) & (states < _MAX_STATE)


def _to_array(x: Tensor) -> np.ndarray:
    return x.detach().contiguous().numpy()


def _split_directions(states: Tensor, units: int) -> np.ndarray:
    return _to_array(states.unflatten(3, (-1, units)))


def _match_torch_thread_count() -> None:
    thread_count = torch.get_num_threads()
    numba.set_num_threads(min(thread_count, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    # Both may share one OpenMP pool, which numba resizes to all cores when it starts.
    if torch.get_num_threads() != thread_count:
        torch.set_num_threads(thread_count)


class _CompiledGridScan(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, drive: Tensor, ring: Tensor, is_quantized: bool, direction_count: int
    ) -> Tensor:
        _match_torch_thread_count()
        states = drive.new_empty(*drive.shape[:3], direction_count * drive.shape[3])
        scan_forward(
            _to_array(drive),
            _to_array(ring),
            np.float32(_MAX_STATE),
            np.float32(_STATE_SCALE * is_quantized),
            _split_directions(states, ring.shape[1]),
        )
        context.save_for_backward(states, ring)
        return states

    @staticmethod
    def backward(context: Any, state_gradient: Tensor) -> Any:
        states, ring = context.saved_tensors
        drive_gradient = states.new_empty(*states.shape[:3], ring.shape[1])
        scan_backward(
            _split_directions(state_gradient, ring.shape[1]),
            _split_directions(states, ring.shape[1]),
            _to_array(ring),
            np.float32(_MAX_STATE),
            _to_array(drive_gradient),
        )
        return drive_gradient, None, None, None
