"""Defaults for a series model's unset settings, from the task and the shape of the data."""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from hwrc.data.samples import Samples
from hwrc.errors import DataError, SettingsError
from hwrc.program import Pool, SlidingPool
from hwrc.reservoirs.imported_weights import ImportedWeights
from hwrc.settings.devices import ReadoutSettings
from hwrc.settings.signals import POOLS, ResolvedSignalSettings, SignalSettings
from hwrc.tasks import get_task
from hwrc.text import format_count
from hwrc.training.preparation.windows import resolve_window

MAX_FRONT_END_CHANNELS = 96
"""Data with many channels gets fewer octave bands, or none, to stay within this total."""
_LONG_SERIES_STEPS = 300
"""From this length, a pooled mean has the resolution to read high-gain units with a low fan-in."""
_SLOW_LEAK = 0.1
_SETTLING_TIME_CONSTANTS = 8

_PER_STEP_DEFAULTS = {
    "units": 400,
    "spectral_radius": 0.875,
    "input_scaling": 0.125,
    "bias_scaling": 0.25,
    "static_scaling": 0.5,
    "squares": False,
}
_PER_SERIES_DEFAULTS = {
    "units": 256,
    "spectral_radius": 0.875,
    "input_scaling": 1.0,
    "bias_scaling": 0.5,
    "static_scaling": 1.0,
    "squares": False,
    "pooling": "mean,max,last",
}
_LONG_SERIES_DEFAULTS = {"input_scaling": 8.0, "fan_in": 2, "pooling": "mean,max"}
_WINDOW_DEFAULTS = {"units": 128, "fan_in": 2}
_AUDIO_DEFAULTS = {
    "units": 192,
    "spectral_radius": 0.984375,
    "input_scaling": 0.5,
    "bias_scaling": 1.0,
    "static_scaling": 1.0,
    "squares": True,
    "pooling": "mean",
    "leak": 0.5,
    "time_scales": 3,
}

_BAND_POWER_SETTINGS: dict[str, Any] = {"squares": True, "pooling": "mean", "fan_in": 2}
BAND_POWER_CANDIDATES = [
    _BAND_POWER_SETTINGS | {"input_scaling": 2.0},
    _BAND_POWER_SETTINGS | {"input_scaling": 1.0, "scaling_octaves": 0, "bias_scaling": 2.0**-5},
]
"""Settings under which each unit measures the power of two bands. They help only jointly."""
STEP_POWER_CANDIDATES: list[dict[str, Any]] = [
    {"squares": True, "input_scaling": 1.0},
    {"squares": True, "input_scaling": 1.0, "time_scales": 5},
]
"""The equivalent for per-step classification, such as activities in an accelerometer log."""


def resolve_defaults(
    settings: SignalSettings, samples: Samples, imported_weights: ImportedWeights | None
) -> ResolvedSignalSettings:
    """Return `settings` with each unset field replaced by its default for `samples`."""
    window = resolve_window(settings, samples)
    is_per_step = samples.has_step_targets and not window
    front_end = settings.front_end or _select_front_end(samples, is_per_step, imported_weights)
    SettingsError.require(
        front_end not in ("filterbank", "lyon")
        or (samples.sample_rate and samples.channel_count == 1 and not is_per_step),
        f"front_end={front_end!r} requires one channel of audio, with a sample rate and one "
        "target per recording or window; use 'octaves' or 'none'",
    )
    if imported_weights:
        _check_imported_weights(imported_weights, settings, front_end, samples)
    state_bits = settings.state_bits or (8 if get_task(samples).has_classes else 16)
    defaults: dict[str, Any] = {
        "front_end": front_end,
        "activation": "tanh",
        "leak": 1.0,
        "time_scales": 1,
        "scaling_octaves": 0,
        "fan_in": 0,
        "direct": is_per_step and (settings.has_static_layers or samples.horizon > 0),
        "washout": 0,
        "state_bits": state_bits,
        "readout_bits": 8 if state_bits <= 8 else 16,
        "input_bits": get_default_input_bits(state_bits, front_end),
    }
    if is_per_step:
        defaults |= _PER_STEP_DEFAULTS
        min_leak = _get_min_leak(settings, imported_weights)
        defaults["washout"] = compute_default_washout(samples, min_leak)
    elif front_end == "filterbank":
        # Both models pool 384 sums, which fit in 4 kB of RAM together with the other buffers.
        defaults |= _AUDIO_DEFAULTS
        if settings.has_static_layers:
            defaults |= {"units": 384, "squares": False}
    else:
        defaults |= _PER_SERIES_DEFAULTS
        defaults["time_scales"] = count_octaves(samples, window.hop if window else 0)
        defaults["scaling_octaves"] = min(max(settings.weight_bits - 2, 0), 6)
        if window:
            defaults |= _WINDOW_DEFAULTS | ({"fan_in": 0} if front_end == "none" else {})
        elif front_end == "octaves" and not imported_weights and has_long_series(samples):
            defaults |= _LONG_SERIES_DEFAULTS
    if imported_weights:
        defaults["spectral_radius"] = None
        if imported_weights.input is not None:
            defaults |= {"scaling_octaves": 0, "bias_scaling": 0.0}
        if imported_weights.readout is not None:
            defaults["direct"] = imported_weights.readout_input is not None
    unset = {name: value for name, value in defaults.items() if getattr(settings, name) is None}
    unset |= _resolve_layer_sizes(settings, defaults["units"], imported_weights)
    unset["window"], unset["hop"] = window or (0, 0)
    # `replace` validates the merged values against the bounds that `SignalSettings` declares.
    return ResolvedSignalSettings(**vars(replace(settings, **unset)))


def get_default_input_bits(state_bits: int, front_end: str) -> int:
    """Return 8 or 16. A front end needs 16, as it resolves small differences of its input."""
    return 8 if state_bits <= 8 and front_end == "none" else 16


def compute_default_washout(samples: Samples, min_leak: float = 1) -> int:
    """Return a washout that covers the initial transient and leaves most of a median series."""
    if not samples.has_step_targets:
        return 0
    length = int(_get_median_length(samples))
    washout = min(length // 20, 100)
    if min_leak >= _SLOW_LEAK:
        return washout
    # A slow unit needs several time constants to settle, even at the cost of more training rows.
    return max(washout, min(round(_SETTLING_TIME_CONSTANTS / min_leak), length // 3))


def has_long_series(samples: Samples) -> bool:
    """Return whether targets are per series and the median length reaches `_LONG_SERIES_STEPS`."""
    return not samples.has_step_targets and _get_median_length(samples) >= _LONG_SERIES_STEPS


def count_octaves(samples: Samples, hop: int = 0) -> int:
    """Return the octaves from one step to half of `hop`, or to a quarter of the median length."""
    length = 2 * hop or _get_median_length(samples)
    return min(max(round(math.log2(max(length, 1))) - 2, 1), 9)


def build_sliding_pool_ops(settings: ResolvedSignalSettings, period: int) -> list[SlidingPool]:
    """Return the ops of `settings.pooling` over windows, in frames of `period` input steps.

    `last` is the mean over the last hop. It lets a decision follow a transition sooner.
    """
    hop = max(round(settings.hop / period), 1)
    window = max(round(settings.window / period), hop)
    shapes: dict[str, tuple[Literal["sum", "max"], int]] = {
        "mean": ("sum", window),
        "max": ("max", window),
        "last": ("sum", hop),
    }
    kinds = (settings.pooling or "mean").split(",")
    distinct = dict.fromkeys(shape for kind, shape in shapes.items() if kind in kinds)
    return [SlidingPool(kind, length, hop) for kind, length in distinct]


def build_pool_ops(
    samples: Samples, settings: ResolvedSignalSettings | ReadoutSettings, period: int
) -> list[Pool]:
    """Return the ops of `settings.pooling`, after a front end that downsamples by `period`."""
    if samples.has_step_targets or settings.pooling is None:
        return []
    # The mean of n steps has about √n times the resolution of one state.
    step_count = max(_get_median_length(samples) / period, 1)
    extra_bits = min(round(math.log2(step_count) / 2), 16 - settings.state_bits)
    max_steps = max(Pool("mean").max_steps, 2 * (max(map(len, samples.inputs)) // period))
    kinds = [kind for kind in POOLS if kind in settings.pooling.split(",")]
    return [Pool(kind, extra_bits * (kind == "mean"), max_steps) for kind in kinds]


def _get_median_length(samples: Samples) -> float:
    return float(np.median([len(x) for x in samples.inputs]))


def _get_min_leak(settings: SignalSettings, imported_weights: ImportedWeights | None) -> float:
    if imported_weights and imported_weights.leak is not None:
        return float(imported_weights.leak.min())
    return max((settings.leak or 1) / 2 ** ((settings.time_scales or 1) - 1), 1 / 256)


def _select_front_end(
    samples: Samples, is_per_step: bool, imported_weights: ImportedWeights | None
) -> str:
    has_input_weights = imported_weights and imported_weights.input is not None
    if is_per_step or 2 * samples.channel_count > MAX_FRONT_END_CHANNELS or has_input_weights:
        return "none"
    return "filterbank" if samples.sample_rate and samples.channel_count == 1 else "octaves"


def _resolve_layer_sizes(
    settings: SignalSettings, default_units: int, imported_weights: ImportedWeights | None
) -> dict[str, int]:
    """Return `units`, `input_units` and `state_units`.

    As in the R²SP paper, a static layer has by default as many units as the reservoir.
    """
    requested = {"input_units": settings.input_units, "state_units": settings.state_units}
    if not settings.has_static_layers:
        requested = dict.fromkeys(requested, 0)
    requested_total = sum(size or 0 for size in requested.values())
    units = settings.units or max(default_units, 2 * requested_total)
    if imported_weights:
        default_size = imported_weights.units
    else:
        default_size = max(units - requested_total, 0) // (1 + [*requested.values()].count(None))
    sizes = {name: default_size if size is None else size for name, size in requested.items()}
    if imported_weights:
        units = imported_weights.units + sum(sizes.values())
        SettingsError.require(
            settings.units in (None, units),
            f"units={settings.units} conflicts with the imported matrix, which gives {units} "
            "units; omit units",
        )
    SettingsError.require(
        units - sum(sizes.values()) >= settings.layers,
        f"units={units} includes the {requested_total} static units, and leaves too few for "
        f"{format_count(settings.layers, 'reservoir')}; increase units",
    )
    return sizes | {"units": units}


def _check_imported_weights(
    weights: ImportedWeights, settings: SignalSettings, front_end: str, samples: Samples
) -> None:
    SettingsError.require(
        settings.layers == 1,
        f"layers={settings.layers} conflicts with the imported matrix, which is one layer; "
        "omit layers",
    )
    conflicts = " and ".join(
        name
        for name in weights.overridden_settings
        if getattr(settings, name) != getattr(SignalSettings, name)
    )
    SettingsError.require(
        not conflicts, f"the imported weights already determine {conflicts}; omit {conflicts}"
    )
    if weights.input is not None:
        SettingsError.require(
            front_end == "none",
            f"front_end={front_end!r} conflicts with the imported input weights, which apply to "
            "the raw input; omit front_end",
        )
        DataError.require(
            weights.input.shape[1] == samples.channel_count,
            f"the imported input weights take {format_count(weights.input.shape[1], 'channel')}, "
            f"but the data has {samples.channel_count}; select the matching input columns",
        )
    if weights.readout is not None:
        output_count = get_task(samples).count_outputs(samples)
        DataError.require(
            len(weights.readout) == output_count,
            f"the imported readout has {format_count(len(weights.readout), 'output')}, but the "
            f"data has {output_count}; select the matching targets, or omit the readout",
        )
