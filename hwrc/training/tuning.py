"""Coordinate search over an ESN's unset settings, by cross-validation on the training data."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from hwrc.progress import log_info, track_progress
from hwrc.settings.signals import MAX_FEATURES, ResolvedSignalSettings, SignalSettings
from hwrc.training.preparation.checks import FOLD_COUNT, count_features
from hwrc.training.preparation.defaults import (
    BAND_POWER_CANDIDATES,
    STEP_POWER_CANDIDATES,
    get_default_input_bits,
    has_long_series,
)
from hwrc.training.preparation.excerpts import select_excerpt, select_segments
from hwrc.training.preparation.windows import list_window_lengths
from hwrc.training.ridge.extractors import create_simulator_extractor
from hwrc.training.ridge.network_builder import NetworkBuilder
from hwrc.training.ridge.problem import ReadoutProblem
from hwrc.training.ridge.regression import CPU, accumulate_fold_moments, concatenate_batches
from hwrc.training.ridge.validation import (
    cross_validate,
    cross_validate_leave_one_out,
    is_significantly_better,
)

_EXCERPT_ROWS = 12_000
_EXCERPT_POOLED_STEPS = 200_000
_EXCERPT_AUDIO_SECONDS = 400
_EXCERPT_SERIES = 800
_EXCERPT_WINDOW_STEPS = 300_000
_SEGMENT_HOPS = 32
_MAX_TUNED_UNITS = 512
"""A larger network is tuned at this size."""
_MAX_INT8_LOSS = 0.02
"""The largest relative increase in a regression's squared error at which 8 bits are selected."""

_SCALINGS = [2.0**power for power in range(-7, 6)]
_SPECTRAL_RADII = [0.25, 0.5, 0.75, 0.875, 0.9375, 0.984375]
_LEAKS = [2.0**-power for power in range(6)]
_HEADROOMS = [None, *(4.0**-power for power in range(1, 6))]
_POOLINGS = ["mean", "mean,max", "mean,max,last"]


class _CoordinateSearch:
    """Holds the best settings so far, with their ridge constant and fold errors."""

    def __init__(
        self, initial: ResolvedSignalSettings, problem: ReadoutProblem, builder: NetworkBuilder
    ) -> None:
        self.problem, self.builder = problem, builder
        samples = problem.samples
        step_count = _EXCERPT_ROWS if samples.has_step_targets else _EXCERPT_POOLED_STEPS
        if initial.front_end == "filterbank":
            step_count = _EXCERPT_AUDIO_SECONDS * samples.sample_rate
        max_series = _EXCERPT_ROWS if samples.has_step_targets else _EXCERPT_SERIES
        if initial.window and samples.has_step_targets:
            length = max(_SEGMENT_HOPS * initial.hop, 8 * initial.window)
            count = max(max(step_count, _EXCERPT_WINDOW_STEPS) // length, 2 * FOLD_COUNT)
            is_small = sum(map(len, samples.inputs)) <= count * length
            self.subset = samples if is_small else select_segments(samples, length, count)
        else:
            self.subset = select_excerpt(samples, step_count, max_series)
        self.cache: dict[ResolvedSignalSettings, tuple[float, np.ndarray]] = {}
        self.best_settings = initial
        self.ridge: float | None = None
        self.ridge, self.errors = self.evaluate_settings(initial)

    def evaluate_settings(self, settings: ResolvedSignalSettings) -> tuple[float, np.ndarray]:
        """Return the best ridge constant for `settings`, and each fold's error."""
        if settings in self.cache:
            return self.cache[settings]
        network = self.builder.build_network(self._limit_units(settings))
        washout = min(settings.washout, max(map(len, self.subset.inputs)) // 4)
        dataset = self.problem.build_dataset(network, washout, self.subset)
        config = self.problem.build_config(network, settings.readout_bits, self.subset)
        extractor = create_simulator_extractor(network.lower())
        batch = concatenate_batches(list(dataset.iterate_batches(extractor)))
        if not dataset.has_independent_rows:
            moments = accumulate_fold_moments([batch], FOLD_COUNT, CPU)
            class_rows = batch if config.is_classification else None
            result = cross_validate(moments, config, self.ridge, class_rows, is_coarse=True)
        else:
            result = cross_validate_leave_one_out(batch, config)
        self.cache[settings] = result
        return result

    def _limit_units(self, settings: ResolvedSignalSettings) -> ResolvedSignalSettings:
        if settings.units <= _MAX_TUNED_UNITS or self.builder.imported_weights:
            return settings
        input_units = settings.input_units * _MAX_TUNED_UNITS // settings.units
        state_units = settings.state_units * _MAX_TUNED_UNITS // settings.units
        units = max(_MAX_TUNED_UNITS, input_units + state_units + settings.layers)
        return replace(settings, units=units, input_units=input_units, state_units=state_units)

    def try_changes(self, changes: dict[str, Any], max_loss: float | None = None) -> bool:
        """Apply `changes` if they reduce the error significantly, and return whether they did.

        With `max_loss`, apply them unless they increase the error by more than that fraction.
        """
        candidate = replace(self.best_settings, **changes)
        if count_features(candidate.units, candidate.pooling, candidate.squares) > MAX_FEATURES:
            return False
        ridge, errors = self.evaluate_settings(candidate)
        if max_loss is None:
            event_count = math.inf if candidate.window else self.problem.count_events(self.subset)
            is_accepted = is_significantly_better(errors, self.errors, event_count)
        else:
            is_accepted = errors.sum() <= (1 + max_loss) * self.errors.sum()
        if is_accepted:
            self.best_settings, self.ridge, self.errors = candidate, ridge, errors
        return is_accepted

    def search_axis(self, name: str, values: Sequence[Any]) -> None:
        """Move the setting `name` through `values`, up or else down, while each step improves."""
        start = values.index(getattr(self.best_settings, name))
        for direction in (values[start + 1 :], values[:start][::-1]):
            for value in direction:
                if not self.try_changes({name: value}):
                    break
            if getattr(self.best_settings, name) != values[start]:
                return


def tune_settings(
    requested: SignalSettings,
    initial: ResolvedSignalSettings,
    problem: ReadoutProblem,
    builder: NetworkBuilder,
) -> tuple[ResolvedSignalSettings, float | None]:
    """Return the best settings found from `initial`, and their ridge constant if one was searched.

    Only fields that are `None` in `requested` change.
    """

    def select_unset(values: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if getattr(requested, name) is None}

    axes = select_unset(_get_search_axes(initial, problem, builder))
    has_unset_widths = requested.state_bits is None and requested.readout_bits is None
    can_narrow = (
        has_unset_widths and _is_per_step(initial, problem) and not problem.task.has_classes
    )
    if not axes and not can_narrow:
        return initial, None
    search = _CoordinateSearch(initial, problem, builder)
    for changes in _list_joint_candidates(requested, initial, problem, builder):
        search.try_changes(select_unset(changes))
    for name in track_progress([*axes, *axes], "Tuning"):
        search.search_axis(name, axes[name])
    if can_narrow and not problem.samples.horizon:
        search.try_changes({"state_bits": 8, "readout_bits": 8}, _MAX_INT8_LOSS)
    best = search.best_settings
    changed = [f"{k} {v}" for k, v in asdict(best).items() if v != getattr(initial, k)]
    log_info(f"Chose on validation data: {', '.join(changed) or 'the defaults'}")
    return best, search.ridge


def _is_per_step(settings: ResolvedSignalSettings, problem: ReadoutProblem) -> bool:
    return problem.samples.has_step_targets and not settings.window


def _list_joint_candidates(
    requested: SignalSettings,
    initial: ResolvedSignalSettings,
    problem: ReadoutProblem,
    builder: NetworkBuilder,
) -> list[dict[str, Any]]:
    """Return changes of several settings at once. The cheapest is first, so that it wins a tie."""
    if _is_per_step(initial, problem) and problem.task.has_classes and not builder.imported_weights:
        return STEP_POWER_CANDIDATES
    if initial.front_end != "octaves":
        return []
    input_bits = get_default_input_bits(initial.state_bits, "none")
    no_front_end = [{"front_end": "none", "input_bits": input_bits}] * (requested.front_end is None)
    if builder.imported_weights or initial.window:
        return no_front_end
    defaults = {name: getattr(initial, name) for item in BAND_POWER_CANDIDATES for name in item}
    return [*no_front_end, *(defaults | item for item in BAND_POWER_CANDIDATES), *no_front_end]


def _get_search_axes(
    initial: ResolvedSignalSettings, problem: ReadoutProblem, builder: NetworkBuilder
) -> dict[str, Sequence[Any]]:
    """Return the ordered candidate values of each tunable setting, in search order."""
    samples, imported_weights = problem.samples, builder.imported_weights
    has_octaves = initial.front_end == "octaves"
    axes: dict[str, Sequence[Any]] = {}
    is_per_step = _is_per_step(initial, problem)
    if initial.window in list_window_lengths(initial.hop) and initial.window:
        axes["window"] = list_window_lengths(initial.hop)
    if is_per_step and initial.units <= 2 * _MAX_TUNED_UNITS:
        axes["squares"] = [False, True]
    if is_per_step and not imported_weights:
        axes["activation"] = ["tanh", "saturate"]
    if has_octaves and builder.input_statistics.has_wide_dynamic_range:
        axes["headroom"] = _HEADROOMS
    if has_octaves and has_long_series(samples) and not (imported_weights or initial.window):
        axes |= {"pooling": _POOLINGS, "fan_in": [2, 0]}
    if has_octaves and initial.window and not imported_weights:
        axes["fan_in"] = [2, 0]
    axes |= {
        "input_scaling": _SCALINGS,
        "spectral_radius": _SPECTRAL_RADII,
        "leak": _LEAKS,
        "time_scales": range(1, 10),
        "bias_scaling": _SCALINGS[2:-3],
    }
    if has_octaves and not (initial.has_static_layers or imported_weights or initial.window):
        axes["units"] = [initial.units, 2 * initial.units]
    if initial.input_units or initial.state_units:
        axes["static_scaling"] = _SCALINGS[3:-2]
    if not imported_weights:
        return axes
    fixed = {"spectral_radius", *imported_weights.overridden_settings}
    if imported_weights.input is not None or imported_weights.bias is not None:
        fixed.add("bias_scaling")
    return {name: values for name, values in axes.items() if name not in fixed}
