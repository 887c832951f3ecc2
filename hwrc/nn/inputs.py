"""The first layer of a model: from raw data to the program's quantized input."""

from torch import Tensor

from hwrc.nn.base import Layer, QuantTensor, QuantValue, SerializedMembers, StreamState
from hwrc.nn.front_ends import FrontEndLayer
from hwrc.nn.log_mel import LogMelFrontEnd
from hwrc.program import Builder, ImageInput, SeriesInput

PROGRAM_INPUT = QuantValue(0, 0)
"""The program's input value, before an input layer assigns its fraction bits."""


class PixelInput(Layer):
    """Maps pixels `[batch, height, width, channels]` from 0 to 255 to float32 in `[0, 1)`."""

    fraction_bits = 8

    def __init__(self, port: ImageInput) -> None:
        super().__init__()
        self.port = port

    def forward(self, pixels: Tensor) -> QuantTensor:
        return QuantTensor(pixels.float() * 2.0**-self.fraction_bits, self.fraction_bits)

    def lower(self, builder: Builder, x: QuantValue, name: str) -> QuantValue:
        return QuantValue(x.value_index, self.fraction_bits)


class InputQuantizer(Layer):
    """Maps raw float32 `[batch, time, channels]` to float64 within ±1, then applies `front_end`.

    `fraction_bits`, `channels` and `period` (input samples per step) describe the result.
    """

    is_stateful = True

    def __init__(
        self, port: SeriesInput, front_end: FrontEndLayer | LogMelFrontEnd | None = None
    ) -> None:
        super().__init__()
        self.port = port
        self.front_end = front_end
        self.port_fraction_bits = port.range.bits - 1
        self.fraction_bits = front_end.fraction_bits if front_end else self.port_fraction_bits
        self.channels = front_end.channels if front_end else port.channels
        self.period = front_end.period if front_end else 1

    def get_serialized_members(self) -> SerializedMembers:
        return {"front": self.front_end}

    def forward(self, raw: Tensor, state: StreamState | None = None) -> QuantTensor:
        port = self.port
        values = raw.float() if self.is_quantized else raw.double()
        values = values - self.get_constant("offset", lambda: port.offset, values)
        values = values * self.get_constant("scale", lambda: port.scale, values)
        if self.is_quantized:
            values = values.round().clamp(port.range.low, port.range.high)
        x = QuantTensor(values.double() / 2**self.port_fraction_bits, self.port_fraction_bits)
        return self.front_end(x, state) if self.front_end else x

    def lower(self, builder: Builder, x: QuantValue, name: str) -> QuantValue:
        x = QuantValue(x.value_index, self.port_fraction_bits)
        return self.front_end.lower(builder, x, name) if self.front_end else x
