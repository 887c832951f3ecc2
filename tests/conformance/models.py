"""A small trained model of each kind, with held-out inputs. Each is trained once per process."""

from functools import cache

import numpy as np

from hwrc.data import load_dataset
from hwrc.data.samples import Samples
from hwrc.data.tasks import narma10
from hwrc.settings.images import ImageSettings
from hwrc.settings.signals import SignalSettings
from hwrc.training.signals import fit_signals
from tests.conformance.builder import Case
from tests.models.images import fit_image_model


def _train_on_narma(**options):
    """Return a NARMA-10 model and three test series, the last of which saturates its input."""
    result = fit_signals(narma10(1500), SignalSettings(tune=False, **options), "cpu")
    return result, np.stack([narma10(200, seed).inputs[0] * seed**3 for seed in (1, 2, 3)])


def _train_on_tones(sample_rate, step_count):
    rng = np.random.default_rng(0)
    pitches = np.arange(30) % 3
    waves = 0.3 * np.sin(np.outer(0.2 + 0.5 * pitches, np.arange(step_count)))
    series = (waves + rng.normal(0, 0.05, waves.shape)).astype(np.float32)[..., None]
    labels = "low", "middle", "high"
    train = Samples(list(series[:24]), pitches[:24], labels, sample_rate=sample_rate)
    return fit_signals(train, SignalSettings(units=24, tune=False), "cpu"), series[24:]


def _train_on_digits(**options):
    digits = load_dataset("digits")
    settings = ImageSettings(epochs=1, quantized_epochs=1, **options)
    return fit_image_model(digits.train.take(range(128)), settings), digits.test.inputs[:24]


_TRAINERS = {
    "esn": lambda: _train_on_narma(units=400),
    "esn-sparse-leaky": lambda: _train_on_narma(
        units=40, topology="sparse", leak=0.5, squares=True
    ),
    "r2sp": lambda: _train_on_narma(model="r2sp", units=48),
    "r2sp-8-bit": lambda: _train_on_narma(model="r2sp", units=48, state_bits=8),
    "esn-classifier": lambda: _train_on_tones(0, 40),
    "audio": lambda: _train_on_tones(8000, 900),
    "vir-grid": lambda: _train_on_digits(model="vir-grid", preset="micro"),
    "vir": lambda: _train_on_digits(model="vir", units=32),
}
MODEL_NAMES = tuple(_TRAINERS)


@cache
def train_model(name):
    """Return the `TrainingResult` of the model `name`, and a `Case` of its program."""
    result, raw = _TRAINERS[name]()
    return result, Case(name, result.file.program, raw)
