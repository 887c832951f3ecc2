"""Training on labelled images, to an integer model or to a baseline's ONNX files."""

import copy
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from hwrc.data.samples import Samples
from hwrc.data.splits import hold_out
from hwrc.nn.classifier import QuantClassifier
from hwrc.nn.serialization import collect_float_weights
from hwrc.program import ImageInput, ModelFile
from hwrc.settings.images import ImageSettings
from hwrc.tasks import get_task
from hwrc.training.environment import is_main_process, resolve_device
from hwrc.training.gradient.distributed import join_process_group
from hwrc.training.gradient.recipe import TrainingPhase, choose_image_recipe
from hwrc.training.gradient.ridge_head import fit_ridge_head
from hwrc.training.gradient.trainer import GradientTrainer, compute_class_scores
from hwrc.training.result import TrainingResult, ValidationScores

_DEFAULT_VALIDATION_IMAGES = 1000
_MIN_IMAGES_FOR_VALIDATION = 10_000
"""A smaller data set loses too much accuracy to a holdout, so by default it has none."""


def create_image_trainer(
    model: nn.Module,
    train: Samples,
    settings: ImageSettings,
    default_learning_rate: float,
    device: str | None = None,
    checkpoint: Path | None = None,
) -> GradientTrainer:
    """Move `model` to `device`, hold out any validation split, and return its trainer."""
    validation, fraction = None, settings.validation
    # A baseline has no probabilities to calibrate, but holds out the same images to be comparable.
    if fraction is None and len(train) >= _MIN_IMAGES_FOR_VALIDATION:
        fraction = _DEFAULT_VALIDATION_IMAGES / len(train)
    if fraction:
        train, validation = hold_out(train, fraction, settings.seed)
    return GradientTrainer(
        model.to(join_process_group(resolve_device(device))),
        train,
        choose_image_recipe(train, settings, default_learning_rate),
        seed=settings.seed,
        flip=settings.flip,
        validation=validation,
        checkpoint=checkpoint,
    )


def train_integer_model(trainer: GradientTrainer, settings: ImageSettings) -> TrainingResult:
    """Train in float, then quantization-aware with frozen and folded batch norms, and lower."""
    model, train = trainer.model, trainer.train
    assert isinstance(model, QuantClassifier)
    has_ridge_head = settings.readout == "ridge"

    def train_phase(phase: TrainingPhase) -> None:
        if has_ridge_head:
            fit_ridge_head(model, train)
        else:
            trainer.train_phase(phase)

    if has_ridge_head:
        trainer.recompute_norm_statistics()
    train_phase(trainer.recipe.float_phase)
    float_model = copy.deepcopy(model)
    model.calibrate_scales(torch.from_numpy(trainer.get_calibration_batch()).to(trainer.device))
    train_phase(trainer.recipe.quantized_phase)
    if not has_ridge_head:
        settings = replace(
            _resolve_training_settings(trainer, settings),
            readout_bits=settings.resolved_readout_bits,
            quantized_epochs=trainer.recipe.quantized_phase.epochs,
        )
    program = model.eval().lower(train.labels)
    output = get_task(train).build_output(train, program.output.scale, program.output.offset)
    file = ModelFile(
        replace(program, output=output),
        settings.name,
        asdict(settings),
        {"curve": trainer.curve},
        collect_float_weights(float_model.get_serialized_members()),
    )
    result = TrainingResult(file, model, partial(compute_class_scores, float_model))
    if (validation := trainer.validation) is None:
        return result
    scores = compute_class_scores(model, validation.images)
    return replace(
        result, validation=ValidationScores(scores, np.asarray(validation.targets), validation)
    )


def train_baseline_model(
    trainer: GradientTrainer, settings: ImageSettings, float_path: Path, int8_path: Path
) -> None:
    """Train in float, and write the model as float ONNX and as int8 ONNX."""
    from hwrc.training.gradient.baseline_export import export_baseline

    trainer.train_phase(trainer.recipe.float_phase)
    if is_main_process():
        train, class_count = trainer.train, len(trainer.train.labels)
        height, width, channels = trainer.inputs.shape[1:]
        export_baseline(
            trainer.model.cpu(),
            ImageInput(height, width, channels, keeps_aspect_ratio=True),
            get_task(train).build_output(train, np.ones(class_count), np.zeros(class_count)),
            settings.name,
            trainer.get_calibration_batch(),
            float_path,
            int8_path,
            asdict(_resolve_training_settings(trainer, settings)) | {"curve": trainer.curve},
        )


def _resolve_training_settings(trainer: GradientTrainer, settings: ImageSettings) -> ImageSettings:
    """Return `settings` with the values that `trainer` used in its float phase."""
    return replace(
        settings,
        epochs=trainer.recipe.float_phase.epochs,
        flip=bool(trainer.flip),
        batch_size=trainer.recipe.batch_size,
        learning_rate=trainer.recipe.learning_rate,
    )
