"""The sliding pool of a ridge model, whose number format needs no calibration."""

from hwrc.nn.base import Layer, QuantTensor, QuantValue, StreamState
from hwrc.nn.pooling import reduce_windows
from hwrc.program import Builder, Range, Rescale, SlidingPool

_MAX_RESULT_BITS = 16


class WindowPooling(Layer):
    """After every `op.hop` steps, each channel's maximum or scaled sum over `op.window` steps.

    A sum is divided by the power of two at or above `op.window`. A mean of n steps has about √n
    times the resolution of one step, so the result keeps that many more fraction bits.
    """

    is_stateful = True

    def __init__(self, op: SlidingPool, input_bits: int) -> None:
        super().__init__()
        self.op = op
        divisor_bits = (op.window - 1).bit_length() if op.kind == "sum" else 0
        self.extra_bits = min(divisor_bits // 2, _MAX_RESULT_BITS - input_bits)
        self.shift = divisor_bits - self.extra_bits

    def forward(self, x: QuantTensor, state: StreamState | None = None) -> QuantTensor:
        pooled = reduce_windows(self, self.op, x.values, state)
        in_lsb = self.round_if_quantized(pooled * 2.0 ** (x.fraction_bits - self.shift))
        fraction_bits = x.fraction_bits + self.extra_bits
        return QuantTensor(in_lsb / 2.0**fraction_bits, fraction_bits)

    def lower(self, builder: Builder, x: QuantValue, name: str) -> QuantValue:
        index = builder.add(self.op, x.value_index, name=name)
        if self.shift:
            rescale = Rescale(self.shift, Range.signed(_MAX_RESULT_BITS))
            index = builder.add(rescale, index, name=f"{name}_rescale")
        return QuantValue(index, x.fraction_bits + self.extra_bits)
