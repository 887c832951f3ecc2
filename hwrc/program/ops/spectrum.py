"""The log-mel front end for audio: a fixed-point FFT, triangular bands and a logarithm."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hwrc.errors import ProgramError, SettingsError
from hwrc.program.formats import Range, TensorType, to_int64_constant
from hwrc.program.ops.base import Cost, Op, OpState, get_single_input
from hwrc.program.ops.layout import Frames
from hwrc.program.schema import stored_as

if TYPE_CHECKING:
    from hwrc.program.graph import Builder

WINDOW_BITS, TWIDDLE_BITS, BIN_SHIFT = 12, 14, 6

LOG_THRESHOLDS = (19, 23, 27)
"""`16 × 2**(k / 4)`, rounded: the five leading bits at which each quarter octave starts."""

DECIBELS_PER_STEP = 10 * math.log10(2) / 4

_MAX_SIZE, _MAX_EDGE_GAP, _MIN_FLOOR, _MAX_FLOOR = 8192, 512, 16, 1 << 60
_WINDOW_SECONDS, _HOP_SECONDS = 0.032, 0.02
_MIN_HERTZ, _MAX_HERTZ, _MAX_NYQUIST_FRACTION = 60, 7000, 0.95


def compute_quarter_log2(x: np.ndarray) -> np.ndarray:
    """Return about `floor(4 log2(x / 16))` for int64 `x >= 16`, from its five leading bits."""
    exponent = np.searchsorted(32 << np.arange(58), x, side="right")
    return 4 * exponent + np.searchsorted(LOG_THRESHOLDS, x >> exponent, side="right")


@stored_as("LogSpectrum", "size", "edges", "floors")
@dataclass(frozen=True, eq=False)
class LogSpectrum(Op):
    """From `size` 16-bit samples to each band's level above its floor, in steps of 0.753 dB.

    1. The samples are multiplied by `window`, and pairs of them form `size / 2` complex values.
    2. A decimation-in-time FFT transforms those. Its first pass has `first_radix` and no twiddle
       factors. Every other pass has radix 4 and rotates all four inputs, which divides them by 4.
    3. A last rotation separates the real spectrum. `power[k]` is the sum of the squares of bin k's
       two parts, each shifted right by `BIN_SHIFT`.
    4. `energy = band_weights @ power`, and `y = log(energy + floors) − log(floors)` with
       `compute_quarter_log2`.

    Right shifts round down. Every value before the squares fits int32, and every later one int64.
    """

    size: int
    edges: np.ndarray
    """Bin indices. Band b is a triangle from `edges[b]` through `edges[b + 1]` to the next."""
    floors: np.ndarray

    def __post_init__(self) -> None:
        edges = to_int64_constant(self.edges, "LogSpectrum.edges", 1)
        floors = to_int64_constant(self.floors, "LogSpectrum.floors", 1, _MAX_FLOOR)
        object.__setattr__(self, "edges", edges)
        object.__setattr__(self, "floors", floors)
        ProgramError.require(
            16 <= self.size <= _MAX_SIZE and self.size & (self.size - 1) == 0,
            f"LogSpectrum.size must be a power of two from 16 to {_MAX_SIZE}; got {self.size}",
        )
        gaps = np.diff(edges)
        ProgramError.require(
            edges.size >= 3
            and 1 <= edges[0] <= edges[-1] <= self.size // 2
            and 1 <= gaps.min() <= gaps.max() <= _MAX_EDGE_GAP,
            f"LogSpectrum.edges needs 3 or more bins from 1 to {self.size // 2}, each 1 to "
            f"{_MAX_EDGE_GAP} above the previous one; got {edges}",
        )
        ProgramError.require(
            floors.size == edges.size - 2 and floors.min() >= _MIN_FLOOR,
            f"LogSpectrum.floors needs {edges.size - 2} values of at least {_MIN_FLOOR}; "
            f"got {floors}",
        )

    @property
    def first_radix(self) -> int:
        """4 if `size / 2` is a power of 4, else 2."""
        return 2 if self.size.bit_length() % 2 else 4

    @property
    def pass_lengths(self) -> list[int]:
        """For each pass after the first, the length of the four transforms that it combines."""
        pass_count = (self.size // 2 // self.first_radix).bit_length() // 2
        return [self.first_radix * 4**index for index in range(pass_count)]

    @cached_property
    def block_order(self) -> np.ndarray:
        """For an in-place FFT, the first complex input of each transform of the first pass."""
        shape = (4,) * len(self.pass_lengths)
        return np.arange(math.prod(shape)).reshape(shape).T.ravel()

    @cached_property
    def window(self) -> np.ndarray:
        """The periodic Hann window, `[size]`, with `WINDOW_BITS` fraction bits."""
        hann = np.sin(np.pi * np.arange(self.size) / self.size) ** 2
        return np.rint(np.ldexp(hann, WINDOW_BITS)).astype(np.int64)

    @cached_property
    def twiddles(self) -> np.ndarray:
        """`[size, 2]`: the cosine and sine of `2πk / size`, with `TWIDDLE_BITS` fraction bits."""
        angles = 2 * np.pi * np.arange(self.size) / self.size
        pairs = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        return np.rint(np.ldexp(pairs, TWIDDLE_BITS)).astype(np.int64)

    @cached_property
    def band_weights(self) -> np.ndarray:
        """`[bands, size / 2]` triangles, whose peak is the product of their two sides' lengths."""
        low, centre, high = self.edges[:-2, None], self.edges[1:-1, None], self.edges[2:, None]
        bins = np.arange(self.size // 2)
        return np.minimum((bins - low) * (high - centre), (high - bins) * (centre - low)).clip(0)

    def get_pass_twiddles(self, length: int) -> np.ndarray:
        """Return `[4, length, 2]`: the twiddle factors of each input of the pass at `length`."""
        return self.twiddles[np.outer(range(4), range(length)) * (self.size // (4 * length))]

    def infer_type(self, inputs: Sequence[TensorType]) -> TensorType:
        x = get_single_input(inputs)
        ProgramError.require(
            x.channels == self.size and x.range.is_within(Range.signed(16)),
            f"expected {self.size} channels that fit int16; got {x.channels} in {x.range}",
        )
        return x.with_range(Range.unsigned(8), self.floors.size)

    def run_reference(self, inputs: Sequence[np.ndarray], state: OpState) -> np.ndarray:
        (x,) = inputs
        count, half = x.size // self.size, self.size // 2
        # z is [real or imaginary, frame, transform, index]. Transform r of n has inputs r::n.
        z = np.moveaxis((x * self.window).reshape(count, half, 1, 2), -1, 0)
        z = _combine_transforms(z.reshape(2, count, self.first_radix, half // self.first_radix, 1))
        for length in self.pass_lengths:
            quarters = z.reshape(2, count, 4, half // (4 * length), length)
            z = _combine_transforms(_rotate(quarters, self.get_pass_twiddles(length)[:, None]))
        (a, b), (c, d) = z[:, :, 0], z[:, :, 0, -np.arange(half)]
        even, odd = np.stack([a + c, b - d]), np.stack([b + d, c - a])
        bins = ((even >> 2) + _rotate(odd, self.twiddles[:half])) >> BIN_SHIFT
        energy = (bins * bins).sum(axis=0) @ self.band_weights.T
        y = compute_quarter_log2(energy + self.floors) - compute_quarter_log2(self.floors)
        return y.reshape(*x.shape[:-1], self.floors.size)

    def count_cost(self, inputs: Sequence[TensorType], output: TensorType, steps: int) -> Cost:
        frame_count, band_count = output.count_positions(steps), self.floors.size
        butterfly_count = self.size // 8 * len(self.pass_lengths)
        bin_count = int(self.edges[-1] - self.edges[0])
        macs = self.size + 12 * butterfly_count + 6 * bin_count + 3 * band_count
        first_pass_additions = self.size * self.first_radix // 2
        additions = first_pass_additions + 22 * butterfly_count + 11 * bin_count + 4 * band_count
        tables = 2 * self.size + 12 * sum(self.pass_lengths) + 4 * bin_count
        return Cost(
            weight_bytes=tables + self.block_order.size + 10 * band_count,
            macs=frame_count * macs,
            additions=frame_count * additions,
            shifts=frame_count * (2 * butterfly_count + 4 * bin_count + band_count),
        )


def _rotate(z: np.ndarray, twiddles: np.ndarray) -> np.ndarray:
    """Return `z × (cos − i sin) / 4`, for `z = [real, imaginary]`. Each product rounds down."""
    (a, b), cosine, sine = z, twiddles[..., 0], twiddles[..., 1]
    return np.stack([(a * cosine >> 16) + (b * sine >> 16), (b * cosine >> 16) - (a * sine >> 16)])


def _combine_transforms(z: np.ndarray) -> np.ndarray:
    """Apply butterflies: `[2, frames, radix, n, length]` to `[2, frames, n, radix × length]`."""
    if z.shape[2] == 2:
        return np.concatenate([z[:, :, 0] + z[:, :, 1], z[:, :, 0] - z[:, :, 1]], axis=-1)
    a, b, c, d = np.moveaxis(z, 2, 0)
    turned = np.stack([b[1] - d[1], d[0] - b[0]])  # −i (b − d)
    return np.concatenate([a + c + b + d, a - c + turned, a + c - b - d, a - c - turned], axis=-1)


def design_log_mel(
    sample_rate: int, band_count: int = 32, floor_dbfs: float = -90
) -> tuple[Frames, LogSpectrum]:
    """Return the ops that turn mono 16-bit audio into `band_count` log-mel levels every 20 ms.

    The window is the power of two nearest to 32 ms, and the bands span 60 Hz to 7 kHz or 95% of
    the Nyquist frequency. A band's floor is its energy for white noise with an RMS of `floor_dbfs`.
    """
    size = min(1 << round(math.log2(max(_WINDOW_SECONDS * sample_rate, 16))), _MAX_SIZE)
    max_hertz = min(_MAX_HERTZ, _MAX_NYQUIST_FRACTION * sample_rate / 2)
    hertz = np.geomspace(700 + _MIN_HERTZ, 700 + max_hertz, band_count + 2) - 700
    # Each edge is at least one bin above the previous one.
    ranks = np.arange(1, band_count + 3)
    bins = np.rint(hertz * size / sample_rate).astype(np.int64)
    edges = np.maximum.accumulate(np.maximum(bins - ranks, 0)) + ranks
    SettingsError.require(
        edges[-1] <= size // 2,
        f"band_count={band_count} exceeds the resolution of a {size}-sample window at "
        f"sample_rate={sample_rate}; use fewer bands",
    )
    unit = LogSpectrum(size, edges, np.full(band_count, _MIN_FLOOR))
    bin_gain = 2 ** (WINDOW_BITS - 1 - BIN_SHIFT) / 4 ** len(unit.pass_lengths)
    noise_power = (bin_gain * 2**15) ** 2 * 10 ** (floor_dbfs / 10) * 3 * size / 8
    floors = np.maximum(np.rint(noise_power * unit.band_weights.sum(axis=1)), _MIN_FLOOR)
    hop = min(round(_HOP_SECONDS * sample_rate), size)
    return Frames(size, hop), LogSpectrum(size, edges, floors.astype(np.int64))


def add_log_mel(
    builder: "Builder", value: int, sample_rate: int, band_count: int = 32, floor_dbfs: float = -90
) -> int:
    """Add the ops of `design_log_mel` on the audio `value`, and return their uint8 series."""
    frames, spectrum = design_log_mel(sample_rate, band_count, floor_dbfs)
    return builder.add(spectrum, builder.add(frames, value, name="frames"), name="log_mel")
