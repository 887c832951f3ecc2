"""Reductions over all positions of a grid, or over all steps of a series so far."""

from dataclasses import replace
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor

from hwrc.nn.base import Layer, QuantTensor, QuantValue, StreamState
from hwrc.program import Builder, Pool, SlidingPool

if TYPE_CHECKING:
    from hwrc.nn.quantizers import ActivationQuantizer


class Pooling(Layer):
    """The mean, maximum or last value of each channel, as `op` defines it: `[batch, channels]`."""

    is_stateful = True

    def __init__(self, op: Pool) -> None:
        super().__init__()
        self.op = op

    def forward(self, x: QuantTensor, state: StreamState | None = None) -> QuantTensor:
        fraction_bits = x.fraction_bits + self.op.fraction_bits
        one = 2.0**fraction_bits
        pooled = self.round_if_quantized(self._reduce_positions(x.values, state) * one) / one
        return QuantTensor(pooled, fraction_bits)

    def _reduce_positions(self, x: Tensor, state: StreamState | None) -> Tensor:
        """Return the unrounded reduction of `x` and of the earlier chunks recorded in `state`."""
        state = {} if state is None else state
        x = x.flatten(1, -2)
        total, previous_count = state.get(self, (x.new_zeros(len(x), x.shape[2]), 0))
        count = previous_count + x.shape[1]
        self.op.check_step_count(count)
        if self.op.kind == "mean":
            total = total + x.sum(1)
        elif count > previous_count and self.op.kind == "max":
            total = torch.maximum(total, x.amax(1)) if previous_count else x.amax(1)
        elif count > previous_count:
            total = x[:, -1]
        state[self] = total, count
        # CUDA divides by a Python number through its reciprocal, which can round a tie wrongly.
        return total / torch.full_like(total, max(count, 1)) if self.op.kind == "mean" else total

    def lower(self, builder: Builder, x: QuantValue, name: str) -> QuantValue:
        index = builder.add(self.op, x.value_index, name=name)
        return QuantValue(index, x.fraction_bits + self.op.fraction_bits)


class QuantMean(Pooling):
    """The mean, narrowed by `quantizer`, with at least the input's fraction bits."""

    def __init__(self, quantizer: "ActivationQuantizer") -> None:
        super().__init__(Pool("mean"))
        self.quantizer = quantizer

    def forward(self, x: QuantTensor, state: StreamState | None = None) -> QuantTensor:
        mean = QuantTensor(self._reduce_positions(x.values, state), x.fraction_bits)
        return self.quantizer(mean, x.fraction_bits)

    def lower(self, builder: Builder, x: QuantValue, name: str) -> QuantValue:
        fraction_bits = self.quantizer.fraction_bits
        assert fraction_bits is not None
        op = replace(self.op, fraction_bits=fraction_bits - x.fraction_bits)
        mean = QuantValue(builder.add(op, x.value_index, name=name), fraction_bits)
        return self.quantizer.lower(builder, mean, name)


def reduce_windows(layer: Layer, op: SlidingPool, x: Tensor, state: StreamState | None) -> Tensor:
    """Return `op`'s exact `[batch, hops, c]` result, keeping pending steps in `state[layer]`."""
    state = {} if state is None else state
    steps, overlap = x.transpose(1, 2), op.window - op.hop
    steps = torch.cat([state[layer], steps], 2) if layer in state else F.pad(steps, (overlap, 0))
    hop_count = (steps.shape[2] - overlap) // op.hop
    state[layer] = steps[..., hop_count * op.hop :]
    if not hop_count:
        return x[:, :0]
    windows = steps.unfold(2, op.window, op.hop)
    return (windows.sum(3) if op.kind == "sum" else windows.amax(3)).transpose(1, 2)
