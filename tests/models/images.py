"""Small generated image data sets that any working model can learn, and a training helper."""

import numpy as np

from hwrc.data.samples import Samples
from hwrc.models.registry import get_model_spec
from hwrc.settings.images import ImageSettings

TINY_SETTINGS = ImageSettings(units=12, epochs=3, quantized_epochs=2, batch_size=16)


def generate_stripes(count=96, shape=(8, 8, 1), seed=0):
    """Return noisy horizontal or vertical stripes, whose class is invariant under mirroring."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    rows, columns = np.indices(shape[:2])
    phase = rng.integers(0, 4, (count, 1, 1))
    is_bright = (np.where(labels[:, None, None], rows, columns) + phase) % 4 < 2
    pixels = is_bright[..., None] * 180 + rng.integers(0, 76, (count, *shape))
    return Samples(pixels.astype(np.uint8), labels, ("vertical", "horizontal"))


def generate_ramps(count=96):
    """Return leftward or rightward brightness gradients, whose classes mirroring swaps."""
    labels = np.arange(count) % 2
    ramp = np.where(labels[:, None], np.arange(8), np.arange(8)[::-1]) * 30
    pixels = ramp[:, None, :, None] + np.random.default_rng(0).integers(0, 40, (count, 8, 8, 1))
    return Samples(pixels.astype(np.uint8), labels, ("left", "right"))


def fit_image_model(samples, settings=TINY_SETTINGS, device="cpu", checkpoint=None):
    """Return the `TrainingResult` of the model that `settings` names."""
    return get_model_spec(settings.model).fit_model(samples, settings, device, checkpoint)


def compute_test_integers(file):
    """Return the reference result of `file` on `generate_stripes(16, seed=1)`."""
    return file.program.reference(generate_stripes(16, seed=1).inputs)
