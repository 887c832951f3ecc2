"""Feature extraction before the reservoir: octave bands, or a filter bank for audio.

A front end calibrates its gains on `examples`: `[time, channels]` tensors of quantized training
input. Its outputs are centred and lie within ±1.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import scipy.fft
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hwrc.nn.activations import BoundedActivation
from hwrc.nn.base import Layer, QuantTensor, QuantValue, SerializedMembers
from hwrc.nn.containers import ApplyLayer, Container, Operand
from hwrc.nn.fixed import FixedLinear, Projection
from hwrc.nn.layout import Framing
from hwrc.nn.reservoir import Reservoir
from hwrc.program import Add, Builder, Cosine, Lookup, Range, Rescale, Ring, Sparse, Table
from hwrc.reservoirs.matrix import QuantMatrix

_FRAME_SECONDS = 0.012
_BAND_COUNT = 28
_CEPSTRUM_COUNT = 10
_MIN_HERTZ = 150
_MAX_HERTZ = 7600
_FULL_SCALE_RMS_MULTIPLE = 3
_AMPLIFIED_BAND_OCTAVES = 8
_MAX_GAIN_OCTAVES = 10
"""At this gain, 32 LSB of a 16-bit band reach full scale. More only amplifies rounding error."""


class FrontEndLayer(Container):
    """A causal map to `channels` features with `fraction_bits`, one per `period` input samples."""

    channels: int
    fraction_bits: int
    period: int


class OctaveBands(FrontEndLayer):
    """Each input channel and its `band_count` octave bands, normalized to similar magnitudes.

    Band k is the difference of running means with leaks of `2**(1 − k)` and `2**-k`. Low
    frequencies dominate most series, and this equalizes them. `has_amplified_bands` adds a copy of
    every band at a higher gain, for recordings that would otherwise round to zero.
    """

    period = 1

    def __init__(
        self,
        examples: Sequence[Tensor],
        input_fraction_bits: int,
        bits: int,
        band_count: int,
        has_amplified_bands: bool = False,
    ) -> None:
        super().__init__()
        self.fraction_bits = bits - 1
        identity, mean_count = np.eye(examples[0].shape[1], dtype=np.int64), band_count + 1
        replication = np.tile(identity, (mean_count, 1))
        self.replicate = FixedLinear(QuantMatrix(Sparse.from_dense(replication)))
        zero_matrix = QuantMatrix(Ring.from_diagonal(np.zeros(len(replication), np.int64)))
        leaks = (0.5 ** np.arange(mean_count)).repeat(len(identity))
        self.running_means = Reservoir(zero_matrix, "saturate", 16, leaks)
        differences = np.eye(mean_count, dtype=np.int64) - np.eye(mean_count, k=-1, dtype=np.int64)
        differences = np.tile(np.kron(differences, identity), (1 + has_amplified_bands, 1))
        subtract = FixedLinear(QuantMatrix(Sparse.from_dense(differences)))

        def compute_bands(x: Tensor) -> QuantTensor:
            return subtract(self.running_means(self.replicate(QuantTensor(x, input_fraction_bits))))

        exponents = _choose_gain_exponents(collect_output_rows(compute_bands, examples))
        amplified = exponents[len(replication) :]
        amplified[:] = np.minimum(
            amplified + _AMPLIFIED_BAND_OCTAVES, np.maximum(amplified, _MAX_GAIN_OCTAVES)
        )
        self.bands = Projection(subtract, BoundedActivation("saturate", bits, exponents))
        self.channels = len(differences)

    def connect(self, apply: ApplyLayer[Operand], x: Operand, name: str) -> Operand:
        means = apply(self.running_means, apply(self.replicate, x, "copies"), "means")
        return apply(self.bands, means, "octaves")


class LogMagnitude(Layer):
    """Maps 16-bit pairs `(a, b)` in adjacent channels to `log2(1 + |a| + |b|) / 16`, in 8 bits.

    One table cannot approximate a logarithm over 90 dB. A fine table covers the magnitudes below
    `KNEE`, a coarse table covers those above, and their results are added.
    """

    KNEE = 256
    MAX_MAGNITUDE = 2**15 - 1

    def __init__(self, pair_count: int) -> None:
        super().__init__()
        pairing = np.kron(np.eye(pair_count, dtype=np.int64), [1, 1])
        self.add_pairs = FixedLinear(QuantMatrix(Sparse.from_dense(pairing)))
        knee, uint8_range = self.KNEE, Range.unsigned(8)
        self.absolute_table = Table(np.array([2, 1, 0, 1, 2]) << 14, -(2**15), 14)
        self.fine_table = Table.from_function(
            lambda magnitude: 16 * np.log2(1 + magnitude), Range(0, knee), uint8_range, 9
        )
        self.coarse_table = Table.from_function(
            lambda magnitude: 16 * np.log2((1 + np.maximum(magnitude, knee)) / (1 + knee)),
            Range(0, self.MAX_MAGNITUDE),
            uint8_range,
        )

    def forward(self, x: QuantTensor) -> QuantTensor:
        sums = self.add_pairs(QuantTensor(x.values.abs(), x.fraction_bits)).values
        magnitudes = (sums * 2**x.fraction_bits).clamp(max=self.MAX_MAGNITUDE)
        if not self.is_quantized:
            return QuantTensor(torch.log2(1 + magnitudes) / 16, 8)
        table = self.get_constant("table", self._expand_tables, magnitudes)
        return QuantTensor(table[magnitudes.long()] / 256, 8)

    def _expand_tables(self) -> np.ndarray:
        magnitudes = np.arange(self.MAX_MAGNITUDE + 1)
        return self.fine_table(np.minimum(magnitudes, self.KNEE)) + self.coarse_table(magnitudes)

    def lower(self, builder: Builder, x: QuantValue, name: str) -> QuantValue:
        absolute = builder.add(Lookup(self.absolute_table), x.value_index, name="absolute")
        sums = self.add_pairs.lower(builder, QuantValue(absolute, x.fraction_bits), "magnitude")
        terms = []
        for prefix, table in {"fine": self.fine_table, "coarse": self.coarse_table}.items():
            clipped = builder.add(
                Rescale(0, table.domain), sums.value_index, name=f"{prefix}_range"
            )
            terms.append(builder.add(Lookup(table), clipped, name=f"{prefix}_log"))
        return QuantValue(builder.add(Add(), *terms, name=name), 8)


class FilterBank(FrontEndLayer):
    """Cepstra of mono audio.

    Each frame passes through a Hann window, cosine and sine pairs at mel-spaced frequencies,
    their log magnitudes and a DCT.
    """

    channels = _CEPSTRUM_COUNT

    def __init__(
        self, examples: Sequence[Tensor], input_fraction_bits: int, bits: int, sample_rate: int
    ) -> None:
        super().__init__()
        self.fraction_bits = bits - 1
        self.period = frame_length = max(round(_FRAME_SECONDS * sample_rate), 8)
        self.framing = Framing(frame_length)
        hann = np.rint(127 * np.hanning(frame_length + 2)[1:-1]).astype(np.int64)
        window = FixedLinear(QuantMatrix(Ring.from_diagonal(hann), 7))
        self.window = Projection(window, BoundedActivation("saturate", 16))
        filters = FixedLinear(QuantMatrix(_build_mel_filters(frame_length, sample_rate), 7))
        frames = collect_output_rows(
            lambda x: self.framing(QuantTensor(x, input_fraction_bits)), examples, self.period
        )
        pairs = filters(self.window(frames))
        # Attenuate until the largest response fits. Amplifying would only scale rounding error.
        exponent = -math.ceil(math.log2(max(pairs.values.abs().max().item(), 1)))
        self.filters = Projection(filters, BoundedActivation("saturate", 16, exponent))
        self.log_magnitude = LogMagnitude(_BAND_COUNT)
        logs = self.log_magnitude(self.filters.activation(pairs))
        dct_basis = scipy.fft.dct(np.eye(_BAND_COUNT), norm="ortho", axis=0)[:_CEPSTRUM_COUNT]
        dct_matrix = QuantMatrix.from_real(dct_basis, 8)
        dct = FixedLinear(dct_matrix, -dct_matrix.to_dense() @ logs.values.mean(0).numpy())
        exponents = _choose_gain_exponents(dct(logs))
        self.cepstra = Projection(dct, BoundedActivation("saturate", bits, exponents))

    def connect(self, apply: ApplyLayer[Operand], x: Operand, name: str) -> Operand:
        x = apply(self.window, apply(self.framing, x, "frames"), "window")
        x = apply(self.log_magnitude, apply(self.filters, x, "filterbank"), "log")
        return apply(self.cepstra, x, "cepstra")

    def get_serialized_members(self) -> SerializedMembers:
        return {"cepstra": self.cepstra}


def _build_mel_filters(frame_length: int, sample_rate: int) -> Cosine:
    """Return a cosine row and a sine row for each band, indexed into one 8-bit wave table."""
    table_size = 2 << (frame_length - 1).bit_length()
    max_hertz = min(0.47 * sample_rate, _MAX_HERTZ)
    min_hertz = min(_MIN_HERTZ, max_hertz / _BAND_COUNT)
    frequencies = np.geomspace(700 + min_hertz, 700 + max_hertz, _BAND_COUNT) - 700
    increments = np.rint(frequencies * table_size / sample_rate).astype(np.int64)
    wave = np.rint(127 * np.cos(2 * np.pi * np.arange(table_size) / table_size)).astype(np.int64)
    phases = np.tile([0, table_size // 4], _BAND_COUNT)
    return Cosine(wave, increments.repeat(2), phases, frame_length)


def collect_output_rows(
    function: Callable[[Tensor], QuantTensor], examples: Sequence[Tensor], period: int = 1
) -> QuantTensor:
    """Run a causal `function` on all `examples`, and join its steps as `[rows, channels]`.

    `function` returns one step per `period` input steps. Each example yields at least one row.
    """
    minimal_example = examples[0].new_zeros(period, examples[0].shape[1])
    outputs = function(pad_sequence([*examples, minimal_example], batch_first=True))
    rows = [outputs.values[i, : len(x) // period or 1] for i, x in enumerate(examples)]
    return QuantTensor(torch.cat(rows), outputs.fraction_bits)


def compute_column_rms(values: np.ndarray) -> np.ndarray:
    """Return the root mean square of each column of `values`, or 1 for an all-zero column."""
    rms = np.sqrt(np.square(values).mean(0))
    return np.where(rms > 0, rms, 1)


def _choose_gain_exponents(rows: QuantTensor) -> np.ndarray:
    """Return each channel's largest base-2 gain exponent that keeps 3 × its RMS within ±1."""
    rms = compute_column_rms(rows.values.numpy())
    return -np.ceil(np.log2(_FULL_SCALE_RMS_MULTIPLE * rms)).astype(np.int64)
