"""Convert samples to the input format and labels of a model or of a training split."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hwrc.data.arrays import BINARY_PIXELS_MESSAGE, has_binary_pixels
from hwrc.data.keywords import UNKNOWN_LABEL
from hwrc.data.labels import format_names, normalize_label
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.readers.source import SplitReader
from hwrc.data.samples import Samples
from hwrc.errors import DataError, SettingsError

_RATE_TOLERANCE = 0.1
_MIN_RATE_STEPS = 16
"""Fewer timestamps do not determine a rate to within the tolerance."""


def read_conforming(read: SplitReader, options: ReaderOptions, location: str | Path) -> Samples:
    """Return `read(options)` at the image size, channel count and step rate of `options`.

    Samples that cannot be converted raise an error that names `location`.
    """
    samples = read(options)
    if options.has_fixed_inputs:
        expected_kind = "images" if options.image_size else "series"
        DataError.require(
            samples.kind == expected_kind,
            f"{location} contains {samples.kind}, but the model takes {expected_kind}",
        )
        DataError.require(
            options.sample_rate or not samples.sample_rate,
            f"{location} is audio, but the model was not trained on audio",
        )
    SettingsError.require(
        options.horizon in (0, samples.horizon),
        f"--horizon forecasts the columns of a table, and does not apply to {location}",
    )
    if samples.kind == "images":
        from hwrc.data.readers.images import convert_images

        DataError.require(
            not options.has_fixed_inputs or not has_binary_pixels(samples.images),
            f"{location}: {BINARY_PIXELS_MESSAGE}",
        )
        return replace(samples, inputs=convert_images(samples.images, options))
    DataError.require(
        options.channel_count in (0, samples.channel_count),
        f"{location} has {samples.channel_count} channels, "
        f"but the model takes {options.channel_count}",
    )
    _check_step_rate(samples, options, location)
    return replace(samples, step_rate=options.step_rate or samples.step_rate)


def _check_step_rate(samples: Samples, options: ReaderOptions, location: str | Path) -> None:
    """Raise `DataError` if `samples` and the training data have known and different rates.

    A rate that the user stated overrides every file's timestamps, so nothing is compared then.
    """
    actual, expected = samples.step_rate, options.expected_step_rate
    if options.step_rate or not (actual and expected):
        return
    DataError.require(
        abs(actual / expected - 1) <= _RATE_TOLERANCE
        or all(len(series) < _MIN_RATE_STEPS for series in samples.inputs),
        f"{location} has {actual:.4g} steps per second, but the training data has {expected:.4g}; "
        "resample it. If the timestamps are wrong, remove them, or train with --sample-rate",
    )


def remap_labels(samples: Samples, labels: tuple[str, ...], location: str | Path) -> Samples:
    """Return `samples` with targets that index `labels`, which is empty for value targets.

    A class that `labels` lacks becomes `_unknown_` if `labels` has that, and is otherwise an error.
    """
    found_type, expected_type = ("values", "classes") if labels else ("classes", "values")
    DataError.require(
        bool(samples.labels) == bool(labels),
        f"the targets of {location} are {found_type}, but the model predicts {expected_type}",
    )
    if samples.targets is None or samples.labels == labels:
        return samples
    indices = {normalize_label(label): index for index, label in enumerate(labels)}
    indices |= {label: index for index, label in enumerate(labels)}
    default = indices.get(UNKNOWN_LABEL, -1)
    mapping = np.array(
        [indices.get(name, indices.get(normalize_label(name), default)) for name in samples.labels]
    )
    unknown_labels = [samples.labels[index] for index in np.flatnonzero(mapping < 0)]
    DataError.require(
        not unknown_labels,
        f"{location} has the classes {format_names(unknown_labels)}, which the training data "
        f"lacks; rename or remove them. The known classes are {format_names(labels)}",
    )
    targets = samples.targets
    targets = [mapping[y] for y in targets] if isinstance(targets, list) else mapping[targets]
    return replace(samples, targets=targets, labels=labels)
