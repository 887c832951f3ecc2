"""The search space of `hwrc search`, and its initial points."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from hwrc.data.samples import Samples
from hwrc.models.registry import MODEL_SPECS, get_model_spec
from hwrc.settings.signals import ACTIVATIONS, SignalSettings
from hwrc.tasks import get_task
from hwrc.training.preparation.defaults import BAND_POWER_CANDIDATES
from hwrc.training.preparation.windows import find_automatic_hop

_MIN_UNITS, _MAX_UNITS = 4, 1024
_MAX_FEATURES = 1280
"""Fitting time is cubic in the feature count, so one larger trial could exhaust the time limit."""
_INITIAL_UNITS = (128, 256, 64, 32)
_SMALLEST_MODEL: dict[str, Any] = {
    "units": _MIN_UNITS,
    "state_bits": 8,
    "readout_bits": 8,
    "activation": "saturate",
    "squares": False,
    "leak": 1.0,
    "time_scales": 1,
    "pooling": "last",
    "front_end": "none",
}


def build_search_space(
    samples: Samples, fixed_settings: Mapping[str, Any]
) -> dict[str, BaseDistribution]:
    """Return a distribution for each setting that affects score or cost and is not fixed."""
    model_names = [
        name for name, spec in MODEL_SPECS.items() if spec.settings_class is SignalSettings
    ]
    choices: dict[str, Any] = {
        "model": ["r2sp"] if _count_static_units(fixed_settings) else model_names,
        "topology": ["ring", "hadamard"],
        "activation": ACTIVATIONS,
        "squares": [False, True],
        "leak": [2.0**-power for power in range(5)],
        "state_bits": [6, 8, 12, 16],
        "readout_bits": [2, 4, 8, 16],
        "weight_bits": [2, 4, 8],
    }
    min_units = _get_min_units(fixed_settings)
    ranges: dict[str, BaseDistribution] = {
        "units": IntDistribution(min_units, max(_MAX_UNITS, 2 * min_units), log=True),
        "spectral_radius": FloatDistribution(0.25, 1.25),
        "input_scaling": FloatDistribution(2**-7, 4, log=True),
        "bias_scaling": FloatDistribution(2**-5, 2, log=True),
        "time_scales": IntDistribution(1, 9),
    }
    if samples.has_step_targets:
        if hop := find_automatic_hop(SignalSettings(**fixed_settings), samples):
            choices["hop"] = [None, hop]
    else:
        choices["pooling"] = ["mean", "max", "last", "mean,max", "mean,last", "mean,max,last"]
        ranges["scaling_octaves"] = IntDistribution(0, 6)
        if not samples.sample_rate:
            choices["front_end"] = ["none", "octaves"]
            choices["fan_in"] = [0, 2]
            ranges["input_scaling"] = FloatDistribution(2**-5, 32, log=True)
    space = ranges | {name: CategoricalDistribution(values) for name, values in choices.items()}
    return {name: space[name] for name in space if name not in fixed_settings}


def list_initial_points(
    samples: Samples, fixed_settings: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """Return `hwrc train`'s defaults at several sizes, and the smallest model, without repeats."""
    space, settings = build_search_space(samples, fixed_settings), SignalSettings(**fixed_settings)
    defaults = asdict(get_model_spec(settings.model).resolve_settings(samples, settings))
    sizes: list[dict[str, Any]] = [{"units": units} for units in _INITIAL_UNITS]
    candidates = [*sizes, _SMALLEST_MODEL]
    if isinstance(hops := space.get("hop"), CategoricalDistribution):
        defaults["hop"] = None
        candidates[1:1] = [size | {"hop": hops.choices[1]} for size in (sizes[0], sizes[-1])]
    if defaults["front_end"] == "octaves":
        candidates += [sizes[0] | overrides for overrides in BAND_POWER_CANDIDATES]
    points: list[dict[str, Any]] = []
    for overrides in candidates:
        values = defaults | overrides
        point = {name: _clamp_to_distribution(values[name], space[name]) for name in space}
        if point not in points:
            points.append(point)
    return points


def cap_units(
    point: dict[str, Any],
    samples: Samples,
    fixed_settings: Mapping[str, Any],
    flash_bytes: float | None,
) -> dict[str, Any]:
    """Reduce `point["units"]` until the readout is within `_MAX_FEATURES` and `flash_bytes`."""
    if "units" in fixed_settings:
        return point
    settings, max_features = {**fixed_settings, **point}, float(_MAX_FEATURES)
    if flash_bytes:
        bits_per_feature = get_task(samples).count_outputs(samples) * settings["readout_bits"]
        max_features = min(max_features, 8 * flash_bytes / bits_per_feature)
    features_per_unit = (1 + settings["squares"]) * len(settings.get("pooling", "").split(","))
    units = min(point["units"], int(max_features / features_per_unit))
    return point | {"units": max(units, _get_min_units(fixed_settings))}


def _count_static_units(fixed_settings: Mapping[str, Any]) -> int:
    return sum(fixed_settings.get(name) or 0 for name in ("input_units", "state_units"))


def _get_min_units(fixed_settings: Mapping[str, Any]) -> int:
    return max(
        _MIN_UNITS, _count_static_units(fixed_settings) + 3 * fixed_settings.get("layers", 1)
    )


def _clamp_to_distribution(value: Any, distribution: Any) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return value if value in distribution.choices else distribution.choices[0]
    return min(max(value, distribution.low), distribution.high)
