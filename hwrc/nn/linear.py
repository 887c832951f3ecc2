"""Linear layers whose weights are trained by gradient descent, in float or quantization-aware."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from brevitas.function.ops_ste import round_ste
from torch import Tensor, nn

from hwrc.nn.base import Layer, QuantTensor, QuantValue, SerializedMembers, to_integer_array
from hwrc.nn.quantizers import (
    ActivationQuantizer,
    IntegerQuantizer,
    calibrate_fraction_bits,
    compute_power_of_two,
)
from hwrc.program import Builder, Dense, MatMul, Patches, Ring, Weight
from hwrc.settings.presets import PORTABLE_WEIGHT_BITS


class QuantLinear(Layer):
    """`W x + b` at each position, or on each of the `patches`, with weights of `weight_bits`.

    With `norm_gain`, a batch norm follows, whose gain starts at that value. It is folded into W
    and b in quantized mode. Without an `output_quantizer` the result is the accumulator, with one
    scale for all channels that only `lower` reports, so the layer must be the model's last.
    """

    weight_fraction_bits: Tensor
    running_mean: Tensor | None
    running_var: Tensor | None
    momentum = 0.1

    def __init__(
        self,
        input_channels: int,
        output_channels: int,
        weight_bits: int,
        output_quantizer: ActivationQuantizer | None,
        *,
        norm_gain: float | None = None,
        patches: Patches | None = None,
    ) -> None:
        super().__init__()
        self.patches = patches
        self.weight = nn.Parameter(self._create_weight(input_channels, output_channels))
        self.bias = nn.Parameter(torch.zeros(output_channels))
        self.gain = nn.Parameter(torch.full((output_channels,), norm_gain)) if norm_gain else None
        self.register_buffer("running_mean", torch.zeros(output_channels) if norm_gain else None)
        self.register_buffer("running_var", torch.ones(output_channels) if norm_gain else None)
        self.output_quantizer = output_quantizer
        # Without a gradient, a saturated weight could never return to the range.
        self.weight_quantizer = IntegerQuantizer(weight_bits, has_straight_through_clamp=True)
        self.register_buffer("weight_fraction_bits", torch.zeros(output_channels, dtype=torch.long))

    def get_serialized_members(self) -> SerializedMembers:
        return {
            "weight": self.weight,
            "bias": self.bias,
            "gain": self.gain,
            "mean": self.running_mean,
            "variance": self.running_var,
        }

    def _create_weight(self, input_channels: int, output_channels: int) -> Tensor:
        column_count = input_channels * (self.patches.size**2 if self.patches else 1)
        return torch.empty(output_channels, column_count).uniform_(-1, 1) / math.sqrt(column_count)

    def _fold_batch_norm(self) -> tuple[Tensor, Tensor]:
        """Return the weight and bias with the batch norm's running statistics folded in."""
        if self.gain is None or self.running_mean is None or self.running_var is None:
            return self.weight, self.bias
        gain = self.gain / (self.running_var + 1e-5).sqrt()
        return self.weight * gain[:, None], self.bias - self.running_mean * gain

    def calibrate_weight_scales(self) -> None:
        """Set `weight_fraction_bits` from the current folded weight."""
        weight = self._fold_batch_norm()[0]
        rows = weight if self.output_quantizer else weight.reshape(1, -1)
        self.weight_fraction_bits.copy_(calibrate_fraction_bits(rows, self.weight_quantizer.range))

    def quantize_parameters(self, input_fraction_bits: int) -> tuple[Tensor, Tensor]:
        """Return the folded weight and bias, rounded to the weight and accumulator scales."""
        weight, bias = self._fold_batch_norm()
        weight_step = compute_power_of_two(-self.weight_fraction_bits, weight)
        bias_step = weight_step * 2.0**-input_fraction_bits
        rounded_weight = self.weight_quantizer(weight, weight_step[:, None])
        return rounded_weight, round_ste(bias / bias_step) * bias_step

    def _apply_weight(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if x.ndim < 4:
            return F.linear(x, weight, bias)
        # On a grid, a 1 × 1 convolution is faster than the same product through BLAS.
        patches = self.patches or Patches(1, 1)
        size, (before, after) = patches.size, patches.padding
        if before != after:
            x, before = F.pad(x, (0, 0, before, after, before, after)), 0
        kernel = weight.unflatten(1, (size, size, -1)).permute(0, 3, 1, 2)
        y = F.conv2d(x.permute(0, 3, 1, 2), kernel, bias, patches.stride, before)
        return y.permute(0, 2, 3, 1)

    def forward(self, x: QuantTensor) -> QuantTensor:
        if self.is_quantized:
            weight, bias = self.quantize_parameters(x.fraction_bits)
            y = self._apply_weight(x.values, weight.to(x.values.dtype), bias.to(x.values.dtype))
        elif self.training and self.gain is not None:
            y = self._apply_weight(x.values, self.weight, None)
            norm_arguments = self.running_mean, self.running_var, self.gain, self.bias
            y = F.batch_norm(y.flatten(0, -2), *norm_arguments, True, self.momentum).view_as(y)
        else:
            y = self._apply_weight(x.values, *self._fold_batch_norm())
        sums = QuantTensor(y, 0)
        return self.output_quantizer(sums) if self.output_quantizer else sums

    def _build_program_weight(self, integers: np.ndarray) -> Weight:
        return Dense(integers)

    def lower(self, builder: Builder, x: QuantValue, name: str) -> QuantValue:
        weight, bias = self.quantize_parameters(x.fraction_bits)
        scale = compute_power_of_two(self.weight_fraction_bits, weight)
        matmul = MatMul(
            self._build_program_weight(to_integer_array(weight * scale[:, None])),
            to_integer_array(bias * scale * 2.0**x.fraction_bits),
            trained=self.bias.requires_grad,
        )
        index = x.value_index
        if self.patches:
            index = builder.add(self.patches, index, name=f"{name}_patches")
        index = builder.add(matmul, index, name=name)
        fraction_bits = self.weight_fraction_bits.cpu().numpy() + x.fraction_bits
        if self.output_quantizer:
            return self.output_quantizer.add_rescale(builder, index, fraction_bits, name)
        return QuantValue(index, int(fraction_bits[0]))


class QuantBatchNorm(QuantLinear):
    """A batch norm without a preceding product. It lowers to one multiply-add per channel."""

    def __init__(
        self, channels: int, output_quantizer: ActivationQuantizer, norm_gain: float = 1.0
    ) -> None:
        super().__init__(
            channels, channels, PORTABLE_WEIGHT_BITS, output_quantizer, norm_gain=norm_gain
        )
        self.weight.requires_grad_(False)

    def _create_weight(self, input_channels: int, output_channels: int) -> Tensor:
        return torch.ones(output_channels, 1)

    def _apply_weight(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return x if bias is None else torch.addcmul(bias, x, weight[:, 0])

    def _build_program_weight(self, integers: np.ndarray) -> Weight:
        return Ring.from_diagonal(integers[:, 0])
