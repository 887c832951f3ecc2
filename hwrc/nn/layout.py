"""Layers that rearrange or reinterpret integers without changing them."""

from collections.abc import Sequence

import torch

from hwrc.nn.base import Layer, QuantTensor, QuantValue, StreamState
from hwrc.program import Builder, Concat, Frames, Reshape


class Concatenation(Layer):
    """Joins the channels of inputs that have equal fraction bits."""

    def forward(self, inputs: Sequence[QuantTensor]) -> QuantTensor:
        if len(inputs) == 1:
            return inputs[0]
        return QuantTensor(torch.cat([x.values for x in inputs], -1), inputs[0].fraction_bits)

    def lower(self, builder: Builder, x: Sequence[QuantValue], name: str) -> QuantValue:
        if len(x) == 1:
            return x[0]
        (fraction_bits,) = {operand.fraction_bits for operand in x}
        indices = [operand.value_index for operand in x]
        return QuantValue(builder.add(Concat(), *indices, name=name), fraction_bits)


class Reinterpret(Layer):
    """Moves the binary point: the same integers, read with `fraction_bits`. It adds no op."""

    def __init__(self, fraction_bits: int) -> None:
        super().__init__()
        self.fraction_bits = fraction_bits

    def forward(self, x: QuantTensor) -> QuantTensor:
        scale = 2.0 ** (x.fraction_bits - self.fraction_bits)
        return QuantTensor(x.values * scale, self.fraction_bits)

    def lower(self, builder: Builder, x: QuantValue, name: str) -> QuantValue:
        return QuantValue(x.value_index, self.fraction_bits)


class Reshaping(Layer):
    """Reshapes each sample to `shape`."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, x: QuantTensor) -> QuantTensor:
        return QuantTensor(x.values.reshape(-1, *self.shape), x.fraction_bits)

    def lower(self, builder: Builder, x: QuantValue, name: str) -> QuantValue:
        index = builder.add(Reshape(self.shape), x.value_index, name=name)
        return QuantValue(index, x.fraction_bits)


class Framing(Layer):
    """Cuts `[batch, time, c]` into `[batch, time // hop, length × c]`, oldest step first.

    Each frame holds the latest `length` steps, with zeros before the start of the series. By
    default `hop` equals `length`, so frames do not overlap.
    """

    is_stateful = True

    def __init__(self, length: int, hop: int | None = None) -> None:
        super().__init__()
        self.op = Frames(length, hop or length)

    def forward(self, x: QuantTensor, state: StreamState | None = None) -> QuantTensor:
        state = {} if state is None else state
        length, hop = self.op.length, self.op.hop
        batch_size, _, channels = x.values.shape
        history = state.get(self, x.values.new_zeros(batch_size, length - hop, channels))
        steps = torch.cat([history, x.values], 1)
        frame_count = (steps.shape[1] - length + hop) // hop
        state[self] = steps[:, frame_count * hop :]
        if not frame_count:
            return QuantTensor(steps.new_zeros(batch_size, 0, length * channels), x.fraction_bits)
        frames = steps.flatten(1).unfold(1, length * channels, hop * channels)
        return QuantTensor(frames, x.fraction_bits)

    def lower(self, builder: Builder, x: QuantValue, name: str) -> QuantValue:
        return QuantValue(builder.add(self.op, x.value_index, name=name), x.fraction_bits)
