"""The interface of every layer, and the fixed-point values that pass between layers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from hwrc.program import Builder

StreamState: TypeAlias = dict[nn.Module, Any]
"""The state of each stateful layer between chunks of one series. A series starts with `{}`."""

SerializedMembers: TypeAlias = Mapping[str, "Layer | Tensor | np.ndarray | None"]
"""Sublayers and float weights, keyed by their names in a model file. `None` is skipped."""


class QuantTensor(NamedTuple):
    """Real, channels-last `values`. When quantized, they are multiples of `2**-fraction_bits`."""

    values: Tensor
    fraction_bits: int


class QuantValue(NamedTuple):
    """The program value at `index`, whose integers represent `integer / 2**fraction_bits`."""

    value_index: int
    fraction_bits: int


class Layer(nn.Module, ABC):
    """A map from `QuantTensor` to `QuantTensor`, with its lowering to program ops.

    While `is_quantized`, `forward` returns exactly the scaled integers of the lowered ops, and
    gradients pass straight through each rounding. Otherwise it computes in float.
    """

    is_stateful: ClassVar[bool] = False
    """Whether `forward` takes a `StreamState` as its second argument."""

    def __init__(self) -> None:
        super().__init__()
        self.is_quantized = True
        self._constants: dict[tuple, Tensor] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Omit the cached constants, so that a pickle is small and loads without a GPU."""
        return {**super().__getstate__(), "_constants": {}}

    @abstractmethod
    def lower(self, builder: Builder, x: Any, name: str) -> QuantValue:
        """Append the layer's ops to `builder`, with node names derived from `name`.

        `x` is a `QuantValue`, or a list of them for a layer that merges several inputs.
        """

    def get_serialized_members(self) -> SerializedMembers:
        """Return the sublayers and float weights that a model file stores.

        The keys are part of the file format, and are independent of attribute names.
        """
        return {}

    def get_constant(self, key: str, compute: Callable[[], np.ndarray], like: Tensor) -> Tensor:
        """Return `compute()` with the device and dtype of `like`, cached for each mode."""
        cache_key = key, self.is_quantized, like.device, like.dtype
        if cache_key not in self._constants:
            # A tensor created in inference mode cannot be used in later training.
            with torch.inference_mode(False):
                constant = torch.tensor(compute(), dtype=like.dtype, device=like.device)
            self._constants[cache_key] = constant
        return self._constants[cache_key]

    def round_if_quantized(self, x: Tensor) -> Tensor:
        """Round `x` to integers, ties to even, in quantized mode. In float mode, return `x`."""
        if not self.is_quantized:
            return x
        return attach_gradient(x.detach().round(), x) if x.requires_grad else x.round()


def set_quantized(module: nn.Module, is_quantized: bool) -> None:
    """Switch every `Layer` in `module` to quantized mode or to float mode."""
    for layer in module.modules():
        if isinstance(layer, Layer):
            layer.is_quantized = is_quantized


def attach_gradient(exact: Tensor, surrogate: Tensor) -> Tensor:
    """Return `exact` with the gradient of `surrogate`: a straight-through estimator."""
    return exact + (surrogate - surrogate.detach())


def to_integer_array(values: Tensor) -> np.ndarray:
    """Round `values` and return them as an int64 NumPy array."""
    return values.detach().round().long().cpu().numpy()
