"""A windowed keyword model with fixed weights, and clips for it. Nothing here is trained."""

from functools import cache

import numpy as np

from hwrc import Model
from hwrc.data.samples import Samples
from hwrc.program import (
    Builder,
    Dense,
    Latest,
    MatMul,
    ModelFile,
    Output,
    Range,
    Rescale,
    SeriesInput,
    SlidingPool,
)
from hwrc.training.calibration import calibrate_result
from hwrc.training.result import TrainingResult, ValidationScores

LABELS = ("_noise_", "go", "stop")
CHANNEL_NAMES = ("a", "b", "c", "d")
STEP_RATE, WINDOW, HOP = 10, 12, 2


def make_series(class_indices, seed=0, noise=0.3):
    """Return `WINDOW` steps per class index, in which the channel of that index has the mean 1."""
    means = np.eye(len(CHANNEL_NAMES))[np.repeat(class_indices, WINDOW)]
    return np.random.default_rng(seed).normal(means, noise).astype(np.float32)


def make_clips(count, seed, noise=0.3):
    class_indices = np.arange(count) % len(LABELS)
    clips = np.split(make_series(class_indices, seed, noise), count)
    return Samples(clips, class_indices, LABELS, CHANNEL_NAMES, step_rate=STEP_RATE)


def build_windowed_file():
    """Return a model whose class scores are the window's means of the first three channels."""
    builder = Builder(SeriesInput(np.zeros(4), np.full(4, 4), Range.signed(8), CHANNEL_NAMES))
    sums = builder.add(SlidingPool("sum", WINDOW, HOP), 0)
    features = builder.add(Rescale(0, Range.signed(16)), sums)
    scores = builder.add(MatMul(Dense(np.eye(3, 4, dtype=int) * 50), trained=True), features)
    builder.add(Latest(), scores)
    output = Output(np.full(3, 1 / (16 * WINDOW * 50)), np.zeros(3), LABELS, task="detection")
    return ModelFile(builder.finish(output), settings={"data": {"step_rate": STEP_RATE}})


@cache
def build_calibrated_file(noise=0.3, false_alarms_per_hour=None):
    file, holdout = build_windowed_file(), make_clips(300, 1, noise)
    scores = Model(file, use_simulator=False).batch_scores(np.array(holdout.inputs))
    validation = ValidationScores(scores, holdout.targets, holdout)
    result = TrainingResult(file, None, None, validation=validation)
    return calibrate_result(result, make_clips(300, 0, noise), false_alarms_per_hour).file
