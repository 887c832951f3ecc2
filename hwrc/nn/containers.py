"""Layers made of other layers. One `connect` method defines their forward pass and lowering."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeVar

from hwrc.nn.base import Layer, QuantTensor, QuantValue, SerializedMembers, StreamState
from hwrc.program import Builder

Operand = TypeVar("Operand", QuantTensor, QuantValue)

ApplyLayer: TypeAlias = Callable[[Any, Any, str], Operand]
"""`apply(layer, x, name)` runs or lowers `layer` on an operand or a list of operands.

`name` only labels the program's nodes.
"""


def bind_forward(state: StreamState | None) -> ApplyLayer[QuantTensor]:
    """Return an `apply` function that runs layers, and passes `state` to the stateful ones."""
    return lambda layer, x, _name: layer(x, state) if layer.is_stateful else layer(x)


def bind_lowering(builder: Builder) -> ApplyLayer[QuantValue]:
    """Return an `apply` function that appends each layer's ops to `builder`."""
    return lambda layer, x, name: layer.lower(builder, x, name)


class Container(Layer):
    """A layer that is defined entirely by how its sublayers are connected."""

    is_stateful = True

    @abstractmethod
    def connect(self, apply: ApplyLayer[Operand], x: Operand, name: str) -> Operand:
        """Return the output for the input `x`, using only calls of `apply` on sublayers."""

    def forward(self, x: QuantTensor, state: StreamState | None = None) -> QuantTensor:
        return self.connect(bind_forward(state), x, "")

    def lower(self, builder: Builder, x: QuantValue, name: str) -> QuantValue:
        return self.connect(bind_lowering(builder), x, name)


class Sequential(Container):
    """Applies `layers` in order. Each keyword is the layer's name in nodes and model files."""

    def __init__(self, **layers: Layer) -> None:
        super().__init__()
        for layer_name, layer in layers.items():
            self.add_module(layer_name, layer)
        self.layers = layers

    def connect(self, apply: ApplyLayer[Operand], x: Operand, name: str) -> Operand:
        for layer_name, layer in self.layers.items():
            x = apply(layer, x, f"{name}_{layer_name}" if name else layer_name)
        return x

    def get_serialized_members(self) -> SerializedMembers:
        return self.layers


class Parallel(Container):
    """`merge([branch(x) for branch in branches])`, where `merge` is a sum or a concatenation."""

    def __init__(self, branches: Mapping[str, Layer], merge: Layer) -> None:
        super().__init__()
        for branch_name, branch in branches.items():
            self.add_module(branch_name, branch)
        self.branches = branches
        self.merge = merge

    def connect(self, apply: ApplyLayer[Operand], x: Operand, name: str) -> Operand:
        outputs = [apply(branch, x, branch_name) for branch_name, branch in self.branches.items()]
        return apply(self.merge, outputs, name)

    def get_serialized_members(self) -> SerializedMembers:
        return self.branches


class Residual(Container):
    """`merge([x, branch(x)])`, where `merge` is a sum or a concatenation."""

    def __init__(self, branch: Layer, merge: Layer) -> None:
        super().__init__()
        self.branch = branch
        self.merge = merge

    def connect(self, apply: ApplyLayer[Operand], x: Operand, name: str) -> Operand:
        return apply(self.merge, [x, apply(self.branch, x, name)], f"{name}_sum")

    def get_serialized_members(self) -> SerializedMembers:
        return {"branch": self.branch}
