"""The resolved hyperparameters of a gradient training run, and their defaults for images."""

import math
from dataclasses import dataclass

from hwrc.data.samples import Samples
from hwrc.data.storage import Images
from hwrc.settings.images import ImageSettings
from hwrc.settings.presets import MAX_SMALL_IMAGE_VALUES
from hwrc.training.gradient.augmentation import Augmentation, ImageAugmentation

_EPOCHS_BY_PRESET = {"micro": 40, "default": 30, "large": 60}
_MAX_BATCH_VALUES = 2**23
_WEIGHT_DECAY = 0.03
_FULL_DATASET_SIZE = 10_000
"""A smaller data set gets more epochs and smaller batches, to take enough optimizer steps."""
_OVERFITTING_DATASET_SIZE = 2000
"""Fewer large images overfit quickly, so they get wider shifts and more weight decay."""


@dataclass(frozen=True)
class TrainingPhase:
    """Epochs whose learning rate rises to `peak_factor` times the recipe's, then decays to 0."""

    name: str
    epochs: int
    peak_factor: float

    def get_learning_rate_factor(self, progress: float) -> float:
        """Return the factor at `progress` from 0 to 1. The first 5% is a linear warm-up."""
        return self.peak_factor * min(progress / 0.05, (1 - progress) / 0.95)


@dataclass(frozen=True)
class TrainingRecipe:
    """Every hyperparameter of `GradientTrainer`, with no unset value."""

    float_phase: TrainingPhase
    quantized_phase: TrainingPhase
    batch_size: int
    learning_rate: float
    weight_decay: float
    augmentation: Augmentation
    label_smoothing: float = 0.1
    max_class_size: int | None = None
    """Each epoch draws at most this many samples of one class. `None` uses all samples."""
    has_clean_norm_statistics: bool = True
    """Whether the batch norms' final statistics are those of unaugmented inputs."""


def get_max_batch_size(inputs: Images) -> int:
    """Return the batch size, from 8 to 128, that bounds a model's memory for these `inputs`."""
    return min(max(_MAX_BATCH_VALUES // math.prod(inputs.shape[1:]), 8), 128)


def choose_image_recipe(
    train: Samples, settings: ImageSettings, default_learning_rate: float
) -> TrainingRecipe:
    """Return the recipe for the images `train`, with defaults for the unset `settings`."""
    image_count, has_small_images = len(train), train.inputs[0].size <= MAX_SMALL_IMAGE_VALUES
    epochs = _EPOCHS_BY_PRESET[settings.preset] // (2 if has_small_images else 1)
    batch_size, weight_decay = 128, _WEIGHT_DECAY
    if image_count < _FULL_DATASET_SIZE:
        epochs = min(round(epochs * (_FULL_DATASET_SIZE / image_count) ** 0.35), 100)
        batch_size = 64
    epochs = settings.epochs or epochs
    if has_small_images:
        augmentation = ImageAugmentation(max_degrees=10, max_zoom=0.1)
    elif image_count < _OVERFITTING_DATASET_SIZE:
        augmentation = ImageAugmentation(max_shift=1 / 8)
        batch_size, weight_decay = 16 if image_count < 500 else 32, min(300 / image_count, 0.5)
    else:
        augmentation = ImageAugmentation(erased_size=0.35 * (epochs >= 50))
    has_narrow_weights = settings.resolved_readout_bits < 6
    quantized_epochs = settings.quantized_epochs
    if quantized_epochs is None:
        quantized_epochs = max(epochs // (3 if has_narrow_weights else 15), 1)
    return TrainingRecipe(
        TrainingPhase("float", epochs, 1.0),
        TrainingPhase("quantized", quantized_epochs, 0.1 if has_narrow_weights else 0.02),
        settings.batch_size or min(batch_size, get_max_batch_size(train.images)),
        default_learning_rate if settings.learning_rate is None else settings.learning_rate,
        weight_decay,
        augmentation,
    )
