"""Nonlinear maps without weights. In quantized mode they have the float map's gradient."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hwrc.nn.base import Layer, QuantTensor, QuantValue, attach_gradient
from hwrc.program import Builder, LayerNorm, Lookup, Range, Rescale, Table
from hwrc.reservoirs.matrix import get_max_integer

INT8_RANGE = Range.signed(8)

_TANH_INDEX_BITS = 10


class BoundedActivation(Layer):
    """`y = f(x × 2**gain_exponents)`, within ±1 and `bits` wide, so with `bits − 1` fraction bits.

    `function_name` is `tanh`, `saturate` (clip at ±1) or `relu` (clip at 0 and 1). The argument
    is rounded to the same fraction bits, within `domain`. This layer runs at every step of a
    reservoir, where a Brevitas quantizer would be several times slower.
    """

    def __init__(self, function_name: str, bits: int, gain_exponents: np.ndarray | int = 0) -> None:
        super().__init__()
        self.function_name = function_name
        self.gain_exponents = gain_exponents
        self.fraction_bits = bits - 1
        maximum, one = get_max_integer(bits), 1 << self.fraction_bits
        self.range = self.domain = Range(0 if function_name == "relu" else -maximum, maximum)
        self.table = None
        if function_name == "tanh":
            # The table ends where tanh rounds to the maximum, or at ±4 if that is earlier.
            end = min(int(one * np.arctanh((maximum - 0.5) / one)) + 1, 4 * one)
            self.domain = Range(-end, min(end, 4 * one - 1))
            self.table = Table.from_function(
                lambda x: one * np.tanh(x / one), self.domain, self.range, _TANH_INDEX_BITS
            )

    def forward(self, x: QuantTensor) -> QuantTensor:
        one = 2.0**self.fraction_bits
        gain = self.get_constant("gain", lambda: np.ldexp(one, self.gain_exponents), x.values)
        return QuantTensor(self.evaluate_in_lsb(x.values * gain) / one, self.fraction_bits)

    def evaluate_in_lsb(self, x: Tensor) -> Tensor:
        """Return `f(x)`, with the argument and the result in units of `2**-fraction_bits`."""
        if not self.is_quantized:
            return self._evaluate_float(x)
        y = x.detach().round().clamp_(self.domain.low, self.domain.high)
        if self.table:
            y = self.get_constant("table", self._expand_table, x)[y.long()]
        return attach_gradient(y, self._evaluate_float(x)) if x.requires_grad else y

    def _evaluate_float(self, x: Tensor) -> Tensor:
        one = 2.0**self.fraction_bits
        if self.function_name == "tanh":
            return torch.tanh(x / one) * one
        return x.clamp(0 if self.function_name == "relu" else -one, one)

    def _expand_table(self) -> np.ndarray:
        """Return the result for every argument. Negative arguments index from the end."""
        assert self.table is not None
        arguments = np.arange(self.domain.low, self.domain.high + 1)
        return np.roll(self.table(arguments), self.domain.low)

    def lower(self, builder: Builder, x: QuantValue, name: str) -> QuantValue:
        shift = x.fraction_bits - self.fraction_bits - self.gain_exponents
        index = builder.add(Rescale(shift, self.domain), x.value_index, name=f"{name}_rescale")
        if self.table:
            index = builder.add(Lookup(self.table), index, name=f"{name}_{self.function_name}")
        return QuantValue(index, self.fraction_bits)


class LookupActivation(Layer):
    """Any `function` from int8 to int8. By default the result keeps the input's fraction bits."""

    def __init__(
        self, function: Callable[[Tensor], Tensor], fraction_bits: int | None = None
    ) -> None:
        super().__init__()
        self.function = function
        self.fraction_bits = fraction_bits

    def build_table(self, input_fraction_bits: int) -> Table:
        """Tabulate `function` for every int8 input with `input_fraction_bits`."""

        def evaluate_in_lsb(integers: np.ndarray) -> np.ndarray:
            y = self.function(torch.from_numpy(np.ldexp(integers, -input_fraction_bits)))
            return np.ldexp(y.numpy(), self._get_output_fraction_bits(input_fraction_bits))

        return Table.from_function(evaluate_in_lsb, INT8_RANGE, INT8_RANGE)

    def _get_output_fraction_bits(self, input_fraction_bits: int) -> int:
        return input_fraction_bits if self.fraction_bits is None else self.fraction_bits

    def forward(self, x: QuantTensor) -> QuantTensor:
        y, fraction_bits = self.function(x.values), self._get_output_fraction_bits(x.fraction_bits)
        if self.is_quantized:
            entries = self.get_constant(
                f"table {x.fraction_bits}",
                lambda: self.build_table(x.fraction_bits).values / 2**fraction_bits,
                y,
            )
            indices = (x.values.detach() * 2.0**x.fraction_bits - INT8_RANGE.low).round().long()
            y = attach_gradient(entries[indices], y)
        return QuantTensor(y, fraction_bits)

    def lower(self, builder: Builder, x: QuantValue, name: str) -> QuantValue:
        index = builder.add(Lookup(self.build_table(x.fraction_bits)), x.value_index, name=name)
        return QuantValue(index, self._get_output_fraction_bits(x.fraction_bits))


class QuantLayerNorm(Layer):
    """Layer normalization to int8 within ±4. The next linear layer holds its gain and bias."""

    op = LayerNorm(5, INT8_RANGE)

    def forward(self, x: QuantTensor) -> QuantTensor:
        channels, one = x.values.shape[-1], 2**self.op.fraction_bits
        low, high = INT8_RANGE.low, INT8_RANGE.high
        y = F.layer_norm(x.values, (channels,)).clamp(low / one, high / one)
        if self.is_quantized:
            integers = x.values.detach().double() * 2.0**x.fraction_bits
            total = integers.sum(-1, keepdim=True)
            scaled_variance = channels * integers.square().sum(-1, keepdim=True) - total.square()
            scaled_std = (scaled_variance + self.op.epsilon).sqrt().floor()
            exact = ((channels * integers - total) * one / scaled_std).round().clamp(low, high)
            y = attach_gradient(exact.to(y.dtype) / one, y)
        return QuantTensor(y, self.op.fraction_bits)

    def lower(self, builder: Builder, x: QuantValue, name: str) -> QuantValue:
        return QuantValue(builder.add(self.op, x.value_index, name=name), self.op.fraction_bits)
