"""The integer log-mel front end as a layer. It has no float form and no gradient."""

from functools import cache

import numpy as np
import torch

from hwrc.nn.base import Layer, QuantTensor, QuantValue, StreamState
from hwrc.program import Builder, Output, Range, SeriesInput
from hwrc.program.ops.spectrum import add_log_mel, design_log_mel
from hwrc.targets.simulator import Simulator

_BAND_COUNT = 32


def build_audio_port(sample_rate: int, channel_names: tuple[str, ...] = ()) -> SeriesInput:
    """Return the mono input whose integers are 16-bit PCM samples."""
    return SeriesInput(np.zeros(1), np.full(1, 15), Range.signed(16), channel_names, sample_rate)


@cache
def get_log_mel_simulator(sample_rate: int) -> Simulator:
    """Return a simulator from raw audio to uint8 `[batch, frames, bands]`."""
    builder = Builder(build_audio_port(sample_rate))
    add_log_mel(builder, 0, sample_rate, _BAND_COUNT)
    return Simulator(builder.finish(Output(np.ones(_BAND_COUNT), np.zeros(_BAND_COUNT))))


class LogMelFrontEnd(Layer):
    """Maps mono audio within ±1 to log band powers, computed by the simulator in both modes."""

    is_stateful = True
    channels = _BAND_COUNT
    fraction_bits = 5

    def __init__(self, sample_rate: int) -> None:
        super().__init__()
        self.sample_rate = sample_rate
        self.period = design_log_mel(sample_rate, _BAND_COUNT)[0].hop

    def forward(self, x: QuantTensor, state: StreamState | None = None) -> QuantTensor:
        state = {} if state is None else state
        simulator, audio = get_log_mel_simulator(self.sample_rate), x.values.float().cpu().numpy()
        bands, state[self] = simulator.stream(audio, state.get(self), np.uint8)
        values = torch.from_numpy(bands).to(x.values) * 2.0**-self.fraction_bits
        return QuantTensor(values, self.fraction_bits)

    def lower(self, builder: Builder, x: QuantValue, name: str) -> QuantValue:
        bands = add_log_mel(builder, x.value_index, self.sample_rate, _BAND_COUNT)
        return QuantValue(bands, self.fraction_bits)
