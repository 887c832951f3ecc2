"""Brevitas quantizers with calibrated power-of-two scales."""

import numpy as np
import torch
from brevitas.core.function_wrapper import Identity, TensorClamp, TensorClampSte
from brevitas.core.quant import IntQuant
from torch import Tensor, nn

from hwrc.nn.base import Layer, QuantTensor, QuantValue
from hwrc.program import Builder, Range, Rescale

_MAX_FRACTION_BITS = 14
"""This limit keeps the bias of a channel with zero weights within int32."""


def compute_power_of_two(exponents: Tensor, like: Tensor) -> Tensor:
    """Return `2**exponents` with the dtype of `like`. `pow` is not exact on every device."""
    return ((exponents + 1023) << 52).view(torch.float64).to(like.dtype)


def calibrate_fraction_bits(rows: Tensor, integer_range: Range) -> Tensor:
    """Return each row's fraction bits with the least squared rounding and saturation error."""
    low, high = integer_range.low, integer_range.high
    max_magnitudes = rows.abs().amax(dim=1).clamp(min=1e-20)
    unsaturated = torch.log2(integer_range.max_magnitude / max_magnitudes).floor().long()
    candidates = unsaturated + torch.arange(4, device=rows.device)[:, None]
    candidates = candidates.clamp(max=_MAX_FRACTION_BITS)
    errors = [
        ((rows * scale).round().clamp(low, high) / scale - rows).square().sum(dim=1)
        for scale in compute_power_of_two(candidates, rows)[..., None]
    ]
    return candidates.gather(0, torch.stack(errors).argmin(dim=0, keepdim=True))[0]


class IntegerQuantizer(nn.Module):
    """Brevitas's `IntQuant` with a zero point of 0. Ties round to even.

    With `has_straight_through_clamp`, saturated values still receive a gradient.
    """

    zero_point: Tensor
    bit_width: Tensor

    def __init__(
        self, bits: int, *, is_signed: bool = True, has_straight_through_clamp: bool = False
    ) -> None:
        super().__init__()
        self.range = Range.signed(bits) if is_signed else Range.unsigned(bits)
        clamp = TensorClampSte() if has_straight_through_clamp else TensorClamp()
        self.int_quant = IntQuant(False, is_signed, Identity(), tensor_clamp_impl=clamp)
        self.register_buffer("zero_point", torch.tensor(0.0), persistent=False)
        self.register_buffer("bit_width", torch.tensor(float(bits)), persistent=False)

    def forward(self, x: Tensor, step_size: Tensor | float) -> Tensor:
        return self.int_quant(step_size, self.zero_point, self.bit_width, x)


class ActivationQuantizer(Layer):
    """Narrows a tensor to int8. With `has_relu`, it is a ReLU in both modes, and narrows to uint8.

    If `fraction_bits` is `None`, the first call in quantized mode calibrates it.
    """

    def __init__(self, *, has_relu: bool = False, fraction_bits: int | None = None) -> None:
        super().__init__()
        self.has_relu = has_relu
        self.fraction_bits = fraction_bits
        self.integer_quantizer = IntegerQuantizer(8, is_signed=not has_relu)

    def get_extra_state(self) -> int | None:
        return self.fraction_bits

    def set_extra_state(self, state: int | None) -> None:
        self.fraction_bits = state

    def forward(self, x: QuantTensor, min_fraction_bits: int = -_MAX_FRACTION_BITS) -> QuantTensor:
        values = x.values.relu() if self.has_relu else x.values
        if not self.is_quantized:
            return QuantTensor(values, self.fraction_bits or 0)
        if self.fraction_bits is None:
            best = calibrate_fraction_bits(values.reshape(1, -1), self.integer_quantizer.range)
            self.fraction_bits = max(int(best), min_fraction_bits)
        step_size = 2.0**-self.fraction_bits
        return QuantTensor(self.integer_quantizer(values, step_size), self.fraction_bits)

    def lower(self, builder: Builder, x: QuantValue, name: str) -> QuantValue:
        return self.add_rescale(builder, x.value_index, x.fraction_bits, name)

    def add_rescale(
        self, builder: Builder, value_index: int, fraction_bits: np.ndarray | int, name: str
    ) -> QuantValue:
        """Lower the quantizer for an input whose `fraction_bits` may differ by channel."""
        assert self.fraction_bits is not None
        rescale = Rescale(fraction_bits - self.fraction_bits, self.integer_quantizer.range)
        return QuantValue(builder.add(rescale, value_index, name=f"{name}_out"), self.fraction_bits)
