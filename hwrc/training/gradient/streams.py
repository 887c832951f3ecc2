"""Training of a windowed classifier of audio or sensor series, on cached integer features."""

import copy
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import torch

from hwrc.data.batches import map_batches
from hwrc.data.samples import Samples
from hwrc.data.splits import hold_out
from hwrc.data.windows import get_window_targets
from hwrc.errors import DataError, SettingsError
from hwrc.nn.base import set_quantized
from hwrc.nn.classifier import QuantClassifier
from hwrc.nn.containers import Sequential
from hwrc.nn.inputs import InputQuantizer
from hwrc.nn.layout import Framing
from hwrc.nn.log_mel import LogMelFrontEnd, build_audio_port
from hwrc.nn.quantizers import ActivationQuantizer
from hwrc.nn.serialization import collect_float_weights
from hwrc.nn.windows import LatestStep, SlidingSum, WindowTrainingModule
from hwrc.program import ModelFile, Program
from hwrc.program.graph import Window
from hwrc.program.ops.spectrum import DECIBELS_PER_STEP
from hwrc.progress import log_info
from hwrc.settings.streams import StreamSettings
from hwrc.settings.windows import convert_duration
from hwrc.targets.simulator import Simulator
from hwrc.tasks import get_task
from hwrc.training.environment import resolve_device
from hwrc.training.gradient.distributed import join_process_group
from hwrc.training.gradient.recipe import TrainingPhase, TrainingRecipe
from hwrc.training.gradient.trainer import GradientTrainer
from hwrc.training.gradient.window_augmentation import SpectrogramAugmentation, WindowAugmentation
from hwrc.training.gradient.window_dataset import (
    compute_features,
    compute_noise_features,
    cut_segments,
)
from hwrc.training.preparation.statistics import InputStatistics
from hwrc.training.result import TrainingResult, ValidationScores

LayerBuilder: TypeAlias = Callable[[int, int, StreamSettings], tuple[Sequential, Sequential]]
"""Maps the channel count, the class count and the settings to a body and a head."""

_VALIDATION_FRACTION = 0.1
_SMALL_DATASET_SIZE = 10_000
"""Fewer segments get stronger augmentation, and the final model also trains on the holdout."""
_LOG_WINDOW_FRAMES = 128
_MAX_DEFAULT_WINDOW_FRAMES = 512
_MAX_WINDOW_FRAMES = 4096
_MAX_DEFAULT_HOPS_PER_WINDOW = 16
_MAX_CLASS_SIZE_RATIO = 3
"""An epoch draws at most this multiple of the median class's size from any class."""


def fit_stream_model(
    samples: Samples,
    settings: StreamSettings,
    build_layers: LayerBuilder,
    device: str | None = None,
    checkpoint: Path | None = None,
) -> TrainingResult:
    """Train in float and then quantization-aware, and score the held-out part of `samples`."""
    job = _StreamJob(samples, settings, build_layers, join_process_group(resolve_device(device)))
    train, validation = _split_validation(samples, settings)
    segments = job.cut_segments(train)
    if validation is None:
        return job.train_model(segments, checkpoint)
    if len(segments) >= _SMALL_DATASET_SIZE:
        result = job.train_model(segments, checkpoint, job.cut_segments(validation))
        return replace(result, validation=_score_windows(result.file.program, validation))
    log_info("Training without the validation data, to calibrate")
    scores = _score_windows(job.train_model(segments).file.program, validation)
    log_info("Training on all data")
    result = job.train_model(job.cut_segments(samples), checkpoint)
    return replace(result, validation=replace(scores, samples=None))


def _split_validation(samples: Samples, settings: StreamSettings) -> tuple[Samples, Samples | None]:
    """Return the training part, and the data's own validation part or a grouped holdout."""
    mask = samples.is_validation
    if settings.validation is None and mask is not None and 0 < mask.sum() < len(mask):
        return samples.take(np.flatnonzero(~mask)), samples.take(np.flatnonzero(mask))
    fraction = _VALIDATION_FRACTION if settings.validation is None else settings.validation
    return hold_out(samples, fraction, settings.seed) if fraction else (samples, None)


class _StreamJob:
    """The front end, window and augmentation that all trainings on `samples` share."""

    def __init__(
        self,
        samples: Samples,
        settings: StreamSettings,
        build_layers: LayerBuilder,
        device: torch.device,
    ) -> None:
        self.samples, self.settings = samples, settings
        self.build_layers, self.device = build_layers, device
        if samples.sample_rate:
            port = build_audio_port(samples.sample_rate, samples.channel_names)
            self.quantizer = InputQuantizer(port, LogMelFrontEnd(samples.sample_rate))
        else:
            self.quantizer = InputQuantizer(InputStatistics(samples).build_input_port(8))
        framings = (m for m in self._build_layers()[0].modules() if isinstance(m, Framing))
        self.stride = int(np.prod([framing.op.hop for framing in framings]))
        self.window = _choose_window(samples, settings, self.quantizer.period, self.stride)
        frame_count = self.window.length // self.quantizer.period
        self.augmentation = WindowAugmentation(frame_count)
        if samples.sample_rate:
            noise = torch.from_numpy(compute_noise_features(samples, self.quantizer, settings.seed))
            self.augmentation = SpectrogramAugmentation(
                frame_count, noise, DECIBELS_PER_STEP, len(samples) < _SMALL_DATASET_SIZE
            )

    def _build_layers(self) -> tuple[Sequential, Sequential]:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.settings.seed)
            class_count = len(self.samples.labels)
            return self.build_layers(self.quantizer.channels, class_count, self.settings)

    def cut_segments(self, samples: Samples) -> Samples:
        features = compute_features(samples.inputs, self.quantizer)
        return cut_segments(samples, features, self.window, self.quantizer.period)

    def train_model(
        self, segments: Samples, checkpoint: Path | None = None, validation: Samples | None = None
    ) -> TrainingResult:
        """Train a new model on `segments`, scoring the segments `validation` after each epoch."""
        settings, step = self.settings, self.quantizer.period * self.stride
        body, head = self._build_layers()
        relu = ActivationQuantizer(has_relu=True)
        pool = SlidingSum(self.window.length // step, self.window.hop // step, relu)
        module = WindowTrainingModule(body, pool, head, self.stride, self.quantizer.fraction_bits)
        recipe = choose_stream_recipe(segments, settings, self.augmentation)
        trainer = GradientTrainer(
            module.to(self.device),
            segments,
            recipe,
            seed=settings.seed,
            validation=validation,
            checkpoint=checkpoint,
        )
        trainer.train_phase(recipe.float_phase)
        float_model = self._assemble_classifier(copy.deepcopy(module))
        calibration = torch.from_numpy(segments.images[trainer.sample_indices(1024)])
        module.calibrate_scales(calibration.to(self.device))
        trainer.train_phase(recipe.quantized_phase)
        model = self._assemble_classifier(module)
        set_quantized(model, True)
        program = model.lower(segments.labels)
        task, output = get_task(self.samples), program.output
        resolved = replace(
            settings,
            window=self.window.length,
            hop=self.window.hop,
            epochs=recipe.float_phase.epochs,
            quantized_epochs=recipe.quantized_phase.epochs,
            batch_size=recipe.batch_size,
        )
        file = ModelFile(
            replace(program, output=task.build_output(self.samples, output.scale, output.offset)),
            settings.model,
            asdict(resolved),
            {"curve": trainer.curve},
            collect_float_weights(float_model.get_serialized_members()),
        )
        return TrainingResult(file, model, partial(_compute_window_scores, float_model))

    def _assemble_classifier(self, module: WindowTrainingModule) -> QuantClassifier:
        """Return the streaming form of `module`, in float mode. The two share their layers."""
        layers = Sequential(
            **module.body.layers, pool=module.pool, **module.head.layers, latest=LatestStep()
        )
        return QuantClassifier(copy.deepcopy(self.quantizer), layers).eval()


def _choose_window(samples: Samples, settings: StreamSettings, period: int, stride: int) -> Window:
    """Return the window and hop in input samples, as multiples of `period × stride`."""
    step = period * stride
    length = convert_duration("window", settings.window, samples.step_rate)
    hop = convert_duration("hop", settings.hop, samples.step_rate)
    indices = np.random.default_rng(0).permutation(len(samples))[:1000]
    lengths = [len(samples.inputs[i]) for i in indices]
    if length:
        step_count = max(round(length / step), 1)
    elif samples.has_step_targets:
        step_count = _LOG_WINDOW_FRAMES // stride
    else:
        usual_length = np.quantile(lengths, 0.95)
        step_count = int(np.clip(usual_length // step, 1, _MAX_DEFAULT_WINDOW_FRAMES // stride))
    SettingsError.require(
        step_count * stride <= _MAX_WINDOW_FRAMES,
        f"window={settings.window} exceeds the limit of {_MAX_WINDOW_FRAMES * period:,} steps",
    )
    hops_per_window = _MAX_DEFAULT_HOPS_PER_WINDOW if samples.sample_rate else 4
    hop_steps = max(round(hop / step), 1) if hop else -(-step_count // hops_per_window)
    window = Window(step_count * step, hop_steps * step)
    SettingsError.require(
        window.hop <= window.length,
        f"hop={settings.hop} must not exceed the window of {window.length} steps",
    )
    DataError.require(
        np.median(lengths) >= window.hop,
        f"the median recording has {np.median(lengths):g} steps, but {settings.model} makes its "
        f"first decision after hop={window.hop} steps (at least {step}); use longer recordings, a "
        "shorter hop or the model esn",
    )
    log_info(f"Using a window of {window.length} steps and a hop of {window.hop}")
    return window


def choose_stream_recipe(
    segments: Samples, settings: StreamSettings, augmentation: WindowAugmentation
) -> TrainingRecipe:
    """Return the recipe for the training `segments`, with defaults for the unset `settings`."""
    class_sizes = segments.count_classes()
    max_class_size = int(_MAX_CLASS_SIZE_RATIO * np.median(class_sizes[class_sizes > 0]))
    epoch_size = int(class_sizes.clip(max=max_class_size).sum())
    epochs = settings.epochs or min(round(80 * (25_000 / epoch_size) ** 0.2), 120)
    has_narrow_weights = settings.readout_bits < 6
    quantized_epochs = settings.quantized_epochs
    if quantized_epochs is None:
        quantized_epochs = max(epochs // (3 if has_narrow_weights else 20), 1)
    return TrainingRecipe(
        TrainingPhase("float", epochs, 1.0),
        TrainingPhase("quantized", quantized_epochs, 0.1 if has_narrow_weights else 0.02),
        settings.batch_size or (256 if epoch_size >= 10_000 else 128 if epoch_size >= 1000 else 32),
        settings.learning_rate,
        0.03,
        augmentation,
        label_smoothing=0.05,
        max_class_size=max_class_size,
        has_clean_norm_statistics=False,
    )


@torch.no_grad()
def _compute_window_scores(model: QuantClassifier, raw: np.ndarray) -> np.ndarray:
    """Return the `[batch, hops, classes]` scores of every window of `raw`."""
    *layers, _ = model.layers.layers.values()
    series = torch.tensor(raw, device=next(model.parameters()).device)
    return model.run_layers(series, *layers).values.cpu().numpy()


def _score_windows(program: Program, validation: Samples) -> ValidationScores:
    """Return the integer model's scores at each scored hop of `validation`."""
    assert program.window is not None
    simulator = Simulator(replace(program, nodes=program.nodes[:-1]))
    outputs = map_batches(
        lambda raw: program.output.dequantize(simulator.run(raw)), validation.inputs
    )
    hops, targets = zip(*get_window_targets(validation, program.window), strict=True)
    scores = [output[indices] for output, indices in zip(outputs, hops, strict=True)]
    return ValidationScores(np.concatenate(scores), np.concatenate(targets), validation)
