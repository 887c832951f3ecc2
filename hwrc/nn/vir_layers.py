"""The ViR paper's reservoir (Eq. 3), and the features and the feedback of its readout (Eq. 7)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hwrc.nn.activations import INT8_RANGE, LookupActivation
from hwrc.nn.arithmetic import QuantSquare
from hwrc.nn.base import QuantTensor, QuantValue, StreamState, to_integer_array
from hwrc.nn.containers import ApplyLayer, Container, Operand
from hwrc.nn.fixed import FixedLinear
from hwrc.nn.fused_recurrence import FusedRecurrence
from hwrc.nn.layout import Concatenation
from hwrc.nn.linear import QuantLinear
from hwrc.nn.quantizers import ActivationQuantizer, compute_power_of_two
from hwrc.nn.reservoir import DrivenReservoir, Reservoir
from hwrc.program import Builder, Dense, Scan
from hwrc.reservoirs.matrix import QuantMatrix

TOKEN_FRACTION_BITS = 7
"""Fraction bits of the tokens u and the states x, which both lie within ±1."""

OUTPUT_FRACTION_BITS = 4
"""Fraction bits of the readout's output y."""


class TokenReservoir(Reservoir):
    """An 8-bit tanh reservoir over complete token sequences, with a fused backward pass.

    In training, it adds uniform noise within ±`noise` to the drive.
    """

    def __init__(self, matrix: QuantMatrix, noise: float) -> None:
        super().__init__(matrix)
        self.noise = noise

    def forward(self, drive: QuantTensor, state: StreamState | None = None) -> QuantTensor:
        values = drive.values
        if self.training and self.noise:
            values = values + torch.empty_like(values).uniform_(-self.noise, self.noise)
        if not values.requires_grad or state is not None:
            return super().forward(QuantTensor(values, drive.fraction_bits), state)
        matrix = self.get_constant("matrix", self.matrix.to_dense, values)
        states = FusedRecurrence.apply(
            values.transpose(0, 1), matrix, self._activate_in_place, lambda x: 1 - x * x
        )
        return QuantTensor(states.transpose(0, 1), self.fraction_bits)

    def _activate_in_place(self, x: Tensor) -> None:
        if self.is_quantized:
            x.copy_(self.activation(QuantTensor(x, self.sum_fraction_bits)).values)
        else:
            x.tanh_()


class ReservoirFeatures(Container):
    """Maps tokens u to `[u; x; u²; x²]`, where `x(t) = tanh(V u(t) + W x(t − 1) + noise)`.

    V and W are drawn from the model's seed, so a model file stores no float copy of them.
    """

    def __init__(
        self, input_matrix: QuantMatrix, recurrent_matrix: QuantMatrix, noise: float
    ) -> None:
        super().__init__()
        reservoir = TokenReservoir(recurrent_matrix, noise)
        self.reservoir = DrivenReservoir(FixedLinear(input_matrix), reservoir)
        self.square = QuantSquare(ActivationQuantizer(fraction_bits=TOKEN_FRACTION_BITS))
        self.concatenate = Concatenation()
        self.channels = 2 * sum(input_matrix.shape)

    def forward(self, x: QuantTensor, state: StreamState | None = None) -> QuantTensor:
        # Float tokens get the range that their quantizer imposes in quantized mode.
        return super().forward(QuantTensor(x.values.clamp(-1, 1), TOKEN_FRACTION_BITS), state)

    def connect(self, apply: ApplyLayer[Operand], x: Operand, name: str) -> Operand:
        linear = apply(self.concatenate, [x, apply(self.reservoir, x, name)], f"{name}_joined")
        squares = apply(self.square, linear, f"{name}_squares")
        return apply(self.concatenate, [linear, squares], name)


def _compute_squared_tanh(y: Tensor) -> Tensor:
    return y.tanh().square()


class OutputFeedback(QuantLinear):
    """`y(t) = d(t) + W [tanh y(t − 1); tanh² y(t − 1)]`, where d is the feed-forward readout.

    Eq. 7 feeds back y and y² directly, which diverges. The tanh bounds them.
    """

    def __init__(self, channels: int, weight_bits: int) -> None:
        super().__init__(2 * channels, channels, weight_bits, None)
        self.bias.requires_grad_(False)
        with torch.no_grad():
            self.weight.div_(4)
        self.feedback_functions = nn.ModuleList(
            LookupActivation(function, TOKEN_FRACTION_BITS)
            for function in (torch.tanh, _compute_squared_tanh)
        )
        self.state_quantizer = ActivationQuantizer(fraction_bits=OUTPUT_FRACTION_BITS)

    def forward(self, x: QuantTensor) -> QuantTensor:
        weight: Tensor = self.weight
        if self.is_quantized:
            weight = self.quantize_parameters(TOKEN_FRACTION_BITS)[0]
        weight = weight.to(x.values.dtype)
        y, outputs = QuantTensor(torch.zeros_like(x.values[:, 0]), OUTPUT_FRACTION_BITS), []
        for drive in x.values.unbind(1):
            feedback = torch.cat([function(y).values for function in self.feedback_functions], 1)
            y = self.state_quantizer(QuantTensor(drive + F.linear(feedback, weight), 0))
            outputs.append(y.values)
        return QuantTensor(torch.stack(outputs, dim=1), OUTPUT_FRACTION_BITS)

    def lower(self, builder: Builder, x: QuantValue, name: str) -> QuantValue:
        weight = self.quantize_parameters(TOKEN_FRACTION_BITS)[0]
        scale = compute_power_of_two(self.weight_fraction_bits[0], weight)
        sum_fraction_bits = TOKEN_FRACTION_BITS + int(self.weight_fraction_bits[0])
        scan = Scan(
            Dense(to_integer_array(weight * scale)),
            sum_fraction_bits - OUTPUT_FRACTION_BITS,
            INT8_RANGE,
            drive_shift=sum_fraction_bits - x.fraction_bits,
            feedback=tuple(
                function.build_table(OUTPUT_FRACTION_BITS)
                for function in self.feedback_functions
                if isinstance(function, LookupActivation)
            ),
            trained=True,
        )
        return QuantValue(builder.add(scan, x.value_index, name=name), OUTPUT_FRACTION_BITS)
