"""Layers whose weights are drawn or designed once, and never trained."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from hwrc.nn.activations import BoundedActivation
from hwrc.nn.base import Layer, QuantTensor, QuantValue, SerializedMembers
from hwrc.nn.containers import ApplyLayer, Container, Operand
from hwrc.program import Builder, MatMul, Ring
from hwrc.reservoirs.imported_weights import convert_to_arrays
from hwrc.reservoirs.matrix import QuantMatrix


class FixedMatrixLayer(Layer):
    """A layer that multiplies by `matrix`: rounded in quantized mode, and unrounded in float."""

    def __init__(self, matrix: QuantMatrix) -> None:
        super().__init__()
        self.matrix = matrix

    def get_serialized_members(self) -> SerializedMembers:
        unrounded = self.matrix.unrounded
        return (
            {} if unrounded is None else convert_to_arrays("weight", unrounded.astype(np.float32))
        )

    def bind_product(self, like: Tensor) -> Callable[[Tensor], Tensor]:
        """Return `x ↦ matrix × x` on the last axis, for the device and dtype of `like`."""
        weight = self.matrix.weight
        if isinstance(weight, Ring) and len(weight.offsets) == 1:
            scale = 2.0**-self.matrix.fraction_bits
            diagonal = self.get_constant("weight", lambda: weight.values[0] * scale, like)
            return lambda x: x.roll(weight.offsets[0], -1) * diagonal
        dense = self.get_constant("weight", lambda: self.matrix.to_dense(self.is_quantized).T, like)
        return lambda x: x @ dense


class FixedLinear(FixedMatrixLayer):
    """`y = matrix × x + bias`. The result is the accumulator, which is not narrowed."""

    def __init__(self, matrix: QuantMatrix, bias: np.ndarray | None = None) -> None:
        super().__init__(matrix)
        self.bias = bias if bias is not None and bias.any() else None

    @property
    def output_channels(self) -> int:
        return self.matrix.shape[0]

    def get_serialized_members(self) -> SerializedMembers:
        bias = None if self.bias is None else self.bias.astype(np.float32)
        return {**super().get_serialized_members(), "bias": bias}

    def forward(self, x: QuantTensor) -> QuantTensor:
        fraction_bits = x.fraction_bits + self.matrix.fraction_bits
        sums = self.bind_product(x.values)(x.values)
        if (bias := self.bias) is None:
            return QuantTensor(sums, fraction_bits)

        def compute_bias() -> np.ndarray:
            if not self.is_quantized:
                return bias
            return _quantize_bias(bias, fraction_bits) * 2.0**-fraction_bits

        sums = sums + self.get_constant(f"bias {fraction_bits}", compute_bias, x.values)
        return QuantTensor(sums, fraction_bits)

    def lower(self, builder: Builder, x: QuantValue, name: str) -> QuantValue:
        fraction_bits = x.fraction_bits + self.matrix.fraction_bits
        bias = None if self.bias is None else _quantize_bias(self.bias, fraction_bits)
        index = builder.add(MatMul(self.matrix.weight, bias), x.value_index, name=name)
        return QuantValue(index, fraction_bits)


def _quantize_bias(bias: np.ndarray, fraction_bits: int) -> np.ndarray:
    return np.rint(np.ldexp(bias, fraction_bits)).astype(np.int64)


class Projection(Container):
    """A static layer, `y = f(W x + bias)`: Eqs. 3 and 4 of the R²SP paper."""

    def __init__(self, linear: FixedLinear, activation: BoundedActivation) -> None:
        super().__init__()
        self.linear = linear
        self.activation = activation

    def connect(self, apply: ApplyLayer[Operand], x: Operand, name: str) -> Operand:
        return apply(self.activation, apply(self.linear, x, name), name)

    def get_serialized_members(self) -> SerializedMembers:
        return {"linear": self.linear}
