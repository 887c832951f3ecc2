"""Entry points that train an ESN or an R²SP. They validate their input before importing torch."""

from contextlib import suppress
from dataclasses import fields, replace
from functools import partial

import numpy as np

from hwrc.data.batches import map_batches
from hwrc.data.samples import Samples
from hwrc.errors import LimitError, UnsupportedModelError
from hwrc.program import ModelFile
from hwrc.reservoirs.imported_weights import ImportedWeights
from hwrc.settings.signals import SIGNAL_MODELS, ResolvedSignalSettings, SignalSettings
from hwrc.training.preparation.checks import check_readout_size, check_training_data
from hwrc.training.preparation.defaults import resolve_defaults
from hwrc.training.preparation.diagnostics import analyze_data
from hwrc.training.preparation.windows import find_automatic_hop
from hwrc.training.result import TrainingResult
from hwrc.training.ridge.selection import is_unclipped_better, is_windowed_better

_IMPORTED_WEIGHT_PREFIX = "given."
"""Prefix of the keys in `ModelFile.float_weights`. It is part of the file format."""


def resolve_signal_settings(
    train: Samples, settings: SignalSettings, imported_weights: ImportedWeights | None = None
) -> ResolvedSignalSettings:
    """Return `settings` with defaults applied, after validating them against `train`."""
    check_training_data(train, settings)
    resolved = resolve_defaults(settings, train, imported_weights)
    check_readout_size(train, resolved.units, resolved.pooling, resolved.squares)
    return resolved


def fit_signals(
    train: Samples,
    settings: SignalSettings,
    device: str | None = None,
    imported_weights: ImportedWeights | None = None,
) -> TrainingResult:
    """Train an integer ESN or R²SP on the labelled series in `train`.

    If `device` names a CUDA device, the states, Gram sums and solve are all computed on it. If it
    is `None`, the simulator computes the states, since it is faster than a loop of small GPU
    kernels, and only a large regression runs on a GPU. The states are the same integers either way.

    Validation decides whether outliers are clipped, and whether a classifier uses windows.
    """
    resolved = resolve_signal_settings(train, settings, imported_weights)
    if resolved.front_end == "lyon":
        return _fit_on_cochlea_outputs(train, settings, device, imported_weights)
    diagnostics = analyze_data(train, resolved.washout)
    if not diagnostics.has_outliers:
        diagnostics.log_warnings()

    from hwrc.training.ridge.signal_model import fit_signal_model

    fit_candidate = partial(
        fit_signal_model,
        device_name=device,
        imported_weights=imported_weights,
        validate=diagnostics.has_outliers,
    )
    result, loss = fit_candidate(diagnostics, settings, resolved)
    if diagnostics.has_outliers:
        unclipped = analyze_data(train, resolved.washout, keep_outliers=True)
        unclipped_result, unclipped_loss = fit_candidate(unclipped, settings, resolved)
        if is_unclipped_better(train, loss, unclipped_loss):
            diagnostics, result, loss = unclipped, unclipped_result, unclipped_loss
        diagnostics.log_warnings()
    if not imported_weights and (hop := find_automatic_hop(settings, train)):
        # With many units, the windowed model's pools may exceed the limit on features.
        with suppress(LimitError):
            windowed = replace(settings, hop=hop)
            windowed_result, windowed_loss = fit_candidate(
                diagnostics, windowed, resolve_signal_settings(train, windowed)
            )
            if is_windowed_better(train, loss, windowed_loss):
                result = windowed_result
    if imported_weights is None:
        return result
    arrays = {_IMPORTED_WEIGHT_PREFIX + k: v for k, v in imported_weights.to_arrays().items()}
    file = replace(result.file, float_weights={**result.file.float_weights, **arrays})
    return replace(result, file=file).merge_settings(
        dict.fromkeys(imported_weights.overridden_settings)
    )


def _fit_on_cochlea_outputs(
    audio: Samples,
    settings: SignalSettings,
    device: str | None,
    imported_weights: ImportedWeights | None,
) -> TrainingResult:
    """Train on the channels of Lyon's cochlear model, and record that model in the file."""
    from hwrc.reservoirs.physical.front_ends import CochleaFrontEnd

    cochlea = CochleaFrontEnd(audio.sample_rate, audio.channel_names)
    padded = [np.pad(x, [(0, max(cochlea.period - len(x), 0)), (0, 0)]) for x in audio.inputs]
    cochleagrams = list(map_batches(cochlea.compute_outputs, padded))
    train = replace(audio, inputs=cochleagrams, channel_names=(), sample_rate=0)
    result = fit_signals(
        train, replace(settings, front_end="none", window=0), device, imported_weights
    )
    float_scores = result.float_scores
    assert float_scores is not None
    return replace(
        result.merge_settings({**cochlea.to_settings(), "front_end": "lyon"}),
        float_scores=lambda raw: float_scores(cochlea.compute_outputs(raw)),
    )


def check_signal_model(file: ModelFile, feature: str) -> None:
    """Raise `UnsupportedModelError`, naming `feature`, unless `file` is an ESN or an R²SP."""
    UnsupportedModelError.require(
        file.name in SIGNAL_MODELS,
        f"{feature} supports the models {' and '.join(SIGNAL_MODELS)}, not {file.name}",
    )


def requantize(
    file: ModelFile, train: Samples, device: str | None = None, **widths: int
) -> TrainingResult:
    """Rebuild the fixed layers of `file` with other bit `widths`, and refit its readout on `train`.

    `widths` are fields of `SignalSettings`, such as `state_bits` and `readout_bits`. If `file`
    is calibrated, the result is calibrated again.
    """
    check_signal_model(file, "requantize")
    names = {field.name for field in fields(SignalSettings)}
    options = {k: v for k, v in file.settings.items() if k in names and v is not None}
    options.update(tune=False, ridge=None, **widths)
    arrays = {
        key.removeprefix(_IMPORTED_WEIGHT_PREFIX): array
        for key, array in file.float_weights.items()
        if key.startswith(_IMPORTED_WEIGHT_PREFIX)
    }
    imported_weights = ImportedWeights.from_arrays(arrays) if arrays else None
    result = fit_signals(train, SignalSettings(**options), device, imported_weights)
    if "data" in file.settings:
        result = result.merge_settings({"data": file.data_origin})
    if file.program.head is None and file.program.adaptation is None:
        return result

    from hwrc.training.calibration import calibrate_result

    return calibrate_result(
        result, train, file.settings.get("events", {}).get("false_alarms_per_hour")
    )
