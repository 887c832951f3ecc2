"""Exact elementwise arithmetic, without weights."""

from collections.abc import Sequence

from hwrc.nn.base import Layer, QuantTensor, QuantValue
from hwrc.program import Add, Builder, Multiply


class QuantSum(Layer):
    """The exact sum of its inputs, narrowed once by `quantizer`."""

    def __init__(self, quantizer: Layer) -> None:
        super().__init__()
        self.quantizer = quantizer

    def forward(self, terms: Sequence[QuantTensor]) -> QuantTensor:
        total = sum((term.values for term in terms[1:]), terms[0].values)
        return self.quantizer(QuantTensor(total, max(term.fraction_bits for term in terms)))

    def lower(self, builder: Builder, x: Sequence[QuantValue], name: str) -> QuantValue:
        fraction_bits = max(term.fraction_bits for term in x)
        add = Add(tuple(fraction_bits - term.fraction_bits for term in x))
        total = builder.add(add, *(term.value_index for term in x), name=name)
        return self.quantizer.lower(builder, QuantValue(total, fraction_bits), name)


class QuantSquare(Layer):
    """The exact square of each element, narrowed by `quantizer`."""

    def __init__(self, quantizer: Layer) -> None:
        super().__init__()
        self.quantizer = quantizer

    def forward(self, x: QuantTensor) -> QuantTensor:
        return self.quantizer(QuantTensor(x.values.square(), 2 * x.fraction_bits))

    def lower(self, builder: Builder, x: QuantValue, name: str) -> QuantValue:
        square = builder.add(Multiply(), x.value_index, x.value_index, name=name)
        return self.quantizer.lower(builder, QuantValue(square, 2 * x.fraction_bits), name)
