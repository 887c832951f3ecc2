"""Small generated data sets, and helpers that train and score a model on them."""

from dataclasses import replace

import numpy as np

from hwrc.data.batches import map_batches
from hwrc.data.samples import Samples
from hwrc.inference import Model
from hwrc.settings.signals import SignalSettings
from hwrc.tasks import get_task
from hwrc.training.signals import fit_signals


def generate_waves(count=36, seed=0, steps=(30, 50), channels=2):
    """Return noisy sines of unequal lengths, whose class is their frequency."""
    rng = np.random.default_rng(seed)
    classes = np.arange(count) % 3
    inputs = []
    for label in classes:
        phase = np.arange(rng.integers(*steps))[:, None] * 0.3 * 2**label
        clean = np.sin(phase + rng.uniform(0, 6, channels))
        inputs.append((0.3 * clean + rng.normal(0, 0.02, clean.shape)).astype(np.float32))
    return Samples(inputs, classes, ("slow", "middle", "fast"))


def generate_tones(count=24, seed=0):
    return replace(generate_waves(count, seed, (700, 1000), 1), sample_rate=8000)


def fit_small_model(samples, device=None, imported_weights=None, **settings):
    defaults = {"units": 24, "tune": False} if imported_weights is None else {"tune": False}
    return fit_signals(samples, SignalSettings(**defaults | settings), device, imported_weights)


def compute_score(file, samples):
    """Return the accuracy or NRMSE of the model `file` on `samples`."""
    outputs = map_batches(Model(file).batch_scores, samples.inputs)
    (value,) = get_task(samples).score_outputs(outputs, samples).values()
    return value
