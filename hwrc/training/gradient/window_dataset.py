"""The conversion of recordings and labelled logs to a compact array of training segments."""

import math

import numpy as np

from hwrc.data.batches import map_batches
from hwrc.data.samples import Inputs, Samples
from hwrc.data.windows import get_window_targets
from hwrc.errors import DataError
from hwrc.nn.inputs import InputQuantizer
from hwrc.nn.log_mel import get_log_mel_simulator
from hwrc.program.graph import Window

_MAX_SEGMENT_WINDOWS = 1.5
"""A longer recording is split, so that an epoch covers all of it."""


def compute_features(inputs: Inputs, quantizer: InputQuantizer) -> list[np.ndarray]:
    """Return the 8-bit `[frames, channels]` that `quantizer` gives for each of the raw `inputs`."""
    port = quantizer.port
    if quantizer.front_end is None:
        return [port.quantize(x[None])[0].astype(np.int8) for x in inputs]
    simulator = get_log_mel_simulator(port.sample_rate)
    return list(map_batches(lambda batch: simulator.run(batch, np.uint8), inputs))


def cut_segments(
    samples: Samples, features: list[np.ndarray], window: Window, period: int
) -> Samples:
    """Return one-label segments of `features`, in the layout that `WindowTrainingModule` takes.

    `window` is in input samples, `period` of which make a frame. A labelled log gives the frames
    before each decision. A recording with one label is one segment, or several if it is long.
    """
    assert samples.targets is not None
    frame_count = window.length // period
    segments, targets = [], []
    if samples.has_step_targets:
        # Closer decisions are near copies, which the augmentation's shifts cover.
        hop = window.hop * max(window.length // (4 * window.hop), 1)
        decisions = get_window_targets(samples, Window(window.length, hop))
        for frames, (hops, labels) in zip(features, decisions, strict=True):
            ends = (hops + 1) * hop // period
            segments += [frames[max(end - frame_count, 0) : end] for end in ends]
            targets += labels.tolist()
    else:
        for frames, label in zip(features, samples.targets, strict=True):
            count = math.ceil(len(frames) / (_MAX_SEGMENT_WINDOWS * frame_count))
            segments += np.array_split(frames, count) if count else []
            targets += [label] * count
    DataError.require(
        len(segments) >= 2,
        f"the data yields {len(segments)} windows of {window.length} steps, and training requires "
        "at least 2; add longer recordings or shorten window",
    )
    shape = len(segments), max(frame_count, *map(len, segments)), segments[0].shape[1] + 1
    padded = np.zeros(shape, segments[0].dtype)
    for row, segment in zip(padded, segments, strict=True):
        row[: len(segment), :-1], row[: len(segment), -1] = segment, 1
    return Samples(padded, np.array(targets, np.int64), samples.labels)


def compute_noise_features(samples: Samples, quantizer: InputQuantizer, seed: int) -> np.ndarray:
    """Return `[frames, bands]` of the data's noise recordings and of generated noise."""
    step_count = 8 * samples.sample_rate
    spectrum = np.fft.rfft(np.random.default_rng(seed).normal(size=step_count))
    hertz = np.fft.rfftfreq(step_count, 1 / samples.sample_rate).clip(50)
    coloured = [np.fft.irfft(spectrum / hertz**exponent) for exponent in (0, 0.5, 1)]
    generated = [(0.05 * x / x.std()).astype(np.float32)[:, None] for x in coloured]
    features = compute_features([*samples.background_noise, *generated], quantizer)
    # The first frame overlaps the silence before the recording.
    return np.concatenate([frames[1:] for frames in features])
