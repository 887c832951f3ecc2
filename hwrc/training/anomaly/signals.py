"""The signals that the detector monitors: input channels, or their filter bank levels."""

import numpy as np

from hwrc.data.samples import Samples
from hwrc.program import Builder, Concat, Dense, Frames, MatMul, Range, Rescale, SeriesInput
from hwrc.program.ops.spectrum import LogSpectrum
from hwrc.reservoirs.matrix import choose_fraction_bits

_INPUT_HEADROOM = 32
"""The input range is this multiple of the largest normal deviation, as faults are larger."""

_DEFAULT_BANDS, _MAX_SPECTRUM_CHANNELS, _MIN_SPECTRUM_RATE = 16, 6, 1000
_MIN_RECORDING_FRAMES, _MIN_TOTAL_FRAMES, _MIN_CROSSING_RATE = 8, 128, 0.02
_MIN_DRIFT_WINDOWS, _MIN_SLOW_FRACTION, _MAX_JUMP_FRACTION = 8, 0.6, 0.95


def get_frame_length(samples: Samples) -> int:
    """Return the filter bank's frame length in input steps."""
    return 256 if samples.step_rate <= 24_000 else 1024


def choose_band_count(samples: Samples) -> int:
    """Return the bands per channel: some for vibration or audio of enough frames, and else 0."""
    frame_counts = [len(x) // get_frame_length(samples) for x in samples.inputs]
    if (
        samples.channel_count > _MAX_SPECTRUM_CHANNELS
        or min(frame_counts) < _MIN_RECORDING_FRAMES
        or sum(frame_counts) < _MIN_TOTAL_FRAMES
    ):
        return 0
    if samples.step_rate:
        return _DEFAULT_BANDS * (samples.step_rate >= _MIN_SPECTRUM_RATE)
    crossing_rates = [np.diff(x > x.mean(0), axis=0).mean(0) for x in samples.inputs]
    return _DEFAULT_BANDS * bool(np.median(crossing_rates, 0).min() > _MIN_CROSSING_RATE)


def create_signal_builder(samples: Samples, band_count: int) -> Builder:
    """Return a builder whose last value has one signal per channel, or `band_count` of them."""
    builder = Builder(_build_input_port(samples))
    if not band_count:
        return builder
    size, channel_count = get_frame_length(samples), samples.channel_count
    # Bands are about equally wide below a sixteenth of the spectrum, and then grow geometrically.
    knee, ranks = size // 32, np.arange(1, band_count + 3)
    bins = np.rint(np.geomspace(knee + 1, knee + size // 2, band_count + 2)).astype(int) - knee
    edges = np.maximum.accumulate(np.maximum(bins - ranks, 0)) + ranks
    spectrum = LogSpectrum(size, edges, np.full(band_count, 16))
    levels = []
    for selector in np.eye(channel_count, dtype=int):
        channel = 0
        if channel_count > 1:
            channel = builder.add(MatMul(Dense(selector[None])), 0, name="channel")
            channel = builder.add(Rescale(0, builder.types[0].range), channel, name="channel_out")
        frames = builder.add(Frames(size, size), channel, name="frames")
        levels.append(builder.add(spectrum, frames, name="bands"))
    if channel_count > 1:
        builder.add(Concat(), *levels, name="signals")
    return builder


def find_drifting_signals(signals: list[np.ndarray], window: int) -> np.ndarray:
    """Return whether the mean of each signal drifts, in recordings `[time, signals]`.

    A signal drifts if most of its variance within a recording is between windows, unless a few
    jumps, such as changes of the operating mode, account for that.
    """
    recordings = [x for x in signals if len(x) >= _MIN_DRIFT_WINDOWS * window]
    if not recordings:
        return np.zeros(signals[0].shape[1], bool)
    means = [
        x[: len(x) // window * window].reshape(-1, window, x.shape[1]).mean(1) for x in recordings
    ]
    slow_variance, variance = (np.sum([x.var(0) for x in xs], 0) for xs in (means, recordings))
    changes = np.sort(np.vstack([np.diff(x, axis=0) for x in means]) ** 2, axis=0)
    jump_sum = changes[-max(len(changes) // 10, 1) :].sum(0)
    has_jumps = jump_sum > _MAX_JUMP_FRACTION * changes.sum(0)
    return (slow_variance > _MIN_SLOW_FRACTION * variance) & ~has_jumps


def _build_input_port(samples: Samples) -> SeriesInput:
    limits, names = Range.signed(16), samples.channel_names
    if samples.sample_rate:
        offset, exponent = np.zeros(samples.channel_count), np.full(samples.channel_count, 15)
        return SeriesInput(offset, exponent, limits, names, samples.sample_rate)
    total = np.sum([x.sum(0, np.float64) for x in samples.inputs], 0)
    mean = (total / sum(map(len, samples.inputs))).astype(np.float32)
    deviations = np.max([np.abs(x - mean).max(0) for x in samples.inputs], 0).astype(np.float64)
    # A constant channel gets a range in proportion to its value.
    deviations = np.where(deviations > 0, deviations, np.where(mean, np.abs(mean), 1) / 32)
    exponents = [choose_fraction_bits(_INPUT_HEADROOM * value, 16) for value in deviations]
    return SeriesInput(mean, np.clip(exponents, -120, 120), limits, names)
