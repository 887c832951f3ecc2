"""Validation of a series model's training data and size."""

import numpy as np

from hwrc.data.samples import Samples
from hwrc.errors import DataError, LimitError, SettingsError
from hwrc.settings.devices import ReadoutSettings
from hwrc.settings.signals import MAX_CHANNELS, MAX_FEATURES, MAX_OUTPUTS, SignalSettings
from hwrc.tasks import get_task
from hwrc.text import format_quantity
from hwrc.training.preparation.windows import resolve_window

FOLD_COUNT = 4
WIDE_FEATURE_COUNT = 1536
"""A readout with more features is validated on two folds, as each takes features² of memory."""


def check_training_data(samples: Samples, settings: SignalSettings | ReadoutSettings) -> None:
    """Raise an `HwrcError` if a series model cannot be trained on `samples` with `settings`."""
    DataError.require(
        samples.kind == "series", f"the model {settings.model} takes series, not images"
    )
    DataError.require(
        samples.targets is not None and len(samples),
        "the training data has no targets; name a target column or a forecast horizon",
    )
    LimitError.require(
        samples.channel_count <= MAX_CHANNELS,
        f"the data has {samples.channel_count:,} channels, and the limit is {MAX_CHANNELS:,}; "
        "if each row is a series, set rows to 'samples'",
    )
    task = get_task(samples)
    output_count = task.count_outputs(samples)
    noun, remedy = "values to predict", "name fewer targets"
    if task.has_classes:
        noun, remedy = "classes", "if the targets are measurements, set task to 'values'"
    LimitError.require(
        output_count <= MAX_OUTPUTS,
        f"the data has {output_count:,} {noun}, and the limit is {MAX_OUTPUTS:,}; {remedy}",
    )
    SettingsError.require(
        not (samples.has_step_targets and settings.pooling)
        or (isinstance(settings, SignalSettings) and resolve_window(settings, samples)),
        f"pooling={settings.pooling!r} requires one target per series, but the data has one per "
        "step; omit pooling, or set window",
    )
    SettingsError.require(
        samples.has_step_targets or not settings.washout,
        f"washout={settings.washout} requires one target per step, but the data has one per "
        "series; omit washout",
    )
    skipped_steps = max(settings.washout or 0, samples.warmup_steps)
    DataError.require(
        max(map(len, samples.inputs)) > skipped_steps,
        f"no series is longer than the washout of {skipped_steps:,} steps; use longer series or "
        "a shorter washout",
    )
    if task.has_classes and len(present := np.flatnonzero(samples.count_classes())) < 2:
        raise DataError(
            f"the training data has one class, {samples.labels[present[0]]!r}, and classification "
            "requires at least two; add examples of another class"
        )


def count_features(unit_count: int, pooling: str | None, has_squares: bool = False) -> int:
    """Return the number of readout features, excluding those of a direct input path."""
    pool_count = len({*pooling.split(",")}) if pooling else 1
    return unit_count * (1 + has_squares) * pool_count


def check_readout_size(
    samples: Samples, unit_count: int, pooling: str | None, has_squares: bool = False
) -> None:
    """Raise `LimitError` if the readout exceeds `MAX_FEATURES` or the available memory."""
    feature_count = count_features(unit_count, pooling, has_squares)
    LimitError.require(
        feature_count <= MAX_FEATURES,
        f"the readout would have {feature_count:,} features, and the limit is {MAX_FEATURES:,}; "
        "use fewer units, fewer kinds of pooling or no squares",
    )
    check_memory(feature_count, get_task(samples).count_outputs(samples))


def check_memory(feature_count: int, output_count: int) -> None:
    """Raise `LimitError` if the regression's matrices cannot be allocated. No page is written."""
    matrix_count = 9 if feature_count > WIDE_FEATURE_COUNT else 12
    required_bytes = 8 * (feature_count + 1 + output_count) ** 2 * matrix_count
    try:
        np.empty(required_bytes, np.uint8)
    except MemoryError:
        raise LimitError(
            f"fitting a readout of {feature_count:,} features requires about "
            f"{format_quantity(required_bytes, 'B')}, which this process cannot allocate; "
            "use fewer units"
        ) from None
