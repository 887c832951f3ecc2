"""Score and cost over a grid of settings, across seeds and device instances."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args, get_type_hints

import numpy as np

from hwrc import progress
from hwrc.data.metrics import Metric
from hwrc.data.samples import Samples
from hwrc.errors import LimitError, SettingsError
from hwrc.escaping import escape_control_characters
from hwrc.inference import create_model
from hwrc.models.registry import MODEL_SPECS, create_settings, get_model_spec
from hwrc.settings.fields import ModelSettings
from hwrc.studies.journal import SweepJournal
from hwrc.tasks import get_task
from hwrc.text import format_count
from hwrc.training.result import TrainingResult

MAX_RUNS = 100_000
_COST_NAMES = ("weight_bytes", "macs")
_BOOLEANS = {"true": True, "false": False}


def parse_axis(text: str, settings_class: type) -> tuple[str, list[Any]]:
    """Parse `name=a,b,c`, `name=first:last` or `name=first:last:step` into a field and values."""
    name, _, values_text = text.partition("=")
    name = name.strip().replace("-", "_")
    names = [
        field.name for field in fields(settings_class) if field.name not in ("seed", "instance")
    ]
    SettingsError.require(
        name in names, f"--vary {text}: this model cannot vary {name!r}; use {', '.join(names)}"
    )
    annotation = get_type_hints(settings_class)[name]
    value_type = (get_args(annotation) or (annotation,))[0]

    def parse_value(token: str) -> Any:
        if token == "none" and value_type is not str and get_args(annotation):
            return None
        return _BOOLEANS[token] if value_type is bool else value_type(token)

    try:
        if value_type in (int, float) and ":" in values_text:
            first, last, *optional_step = map(value_type, values_text.split(":"))
            (step,) = optional_step or [1]
            count = math.floor((last - first) / step + 1e-9) + 1
            if not 1 <= count <= MAX_RUNS:
                raise ValueError
            return name, [value_type(round(first + index * step, 12)) for index in range(count)]
        return name, [parse_value(token.strip().lower()) for token in values_text.split(",")]
    except (ValueError, KeyError, ArithmeticError):
        raise SettingsError(
            f"--vary {text}: cannot parse the values of {name}; use a,b,c or first:last:step"
        ) from None


def run_sweep(
    train: Samples,
    test: Samples,
    fixed_settings: Mapping[str, Any],
    axes: Mapping[str, Sequence[Any]],
    *,
    seeds: int = 3,
    devices: int = 1,
    pass_mark: float | None = None,
    journal_path: Path | None = None,
) -> dict[str, Any]:
    """Fit and score each combination of the `axes`' values, and return the JSON report.

    Each point is run with `seeds` seeds and `devices` instances per seed. With a `pass_mark`, its
    `yield` is the fraction of runs that meet that score, with Wilson's 95% interval. Tuning is
    off unless `fixed_settings` enables it. Runs are appended to `journal_path`, which must be
    specific to `train` and `test`, and runs that it already holds are not repeated.
    """
    conflicts = sorted(fixed_settings.keys() & axes.keys())
    SettingsError.require(
        not conflicts, f"{' and '.join(conflicts)} cannot be both fixed and varied; omit one option"
    )
    run_count = math.prod(map(len, axes.values())) * seeds * devices
    LimitError.require(
        0 < run_count <= MAX_RUNS, f"a sweep must have 1 to {MAX_RUNS:,} runs; got {run_count:,}"
    )
    metric = get_task(train).metric
    SettingsError.require(
        pass_mark is None or 0 <= pass_mark <= metric.max_value,
        f"the pass mark for {metric.display_name} must be from 0 to {metric.max_value}; "
        f"got {pass_mark}",
    )
    grid = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    # All points are validated before the first is trained.
    jobs = [
        (point, _create_point_settings(train, {**fixed_settings, **point}, devices))
        for point in grid
    ]
    runner, points = _SweepRunner(train, test, metric, SweepJournal(journal_path)), []
    if runner.journal.runs:
        progress.log_info(f"Resuming after {format_count(len(runner.journal.runs), 'run')}")
    for point, settings in progress.track_progress(jobs, "Sweeping"):
        runs = [
            runner.evaluate_instance(replace(settings, seed=settings.seed + seed_offset), offset)
            for seed_offset, offset in itertools.product(range(seeds), range(devices))
        ]
        points.append({"settings": point, **_summarize_runs(runs, metric, pass_mark), "runs": runs})
    return {"metric": metric.name, "varied": list(axes), "pass_mark": pass_mark, "points": points}


def _create_point_settings(train: Samples, options: dict[str, Any], devices: int) -> ModelSettings:
    settings = create_settings(train.kind, options)
    spec = get_model_spec(settings.model)
    SettingsError.require(
        not spec.is_baseline, f"the baseline {spec.name} cannot be swept; use a reservoir model"
    )
    device_models = [
        name for name, other in MODEL_SPECS.items() if "instance" in other.setting_names
    ]
    SettingsError.require(
        devices == 1 or spec.name in device_models,
        f"--devices {devices}: all instances of {spec.name} are identical; the option is for "
        + ", ".join(device_models),
    )
    if "tune" in spec.setting_names:
        settings = replace(settings, tune=options.get("tune", False))
    spec.resolve_settings(train, settings)
    return settings


class _SweepRunner:
    """Fits and scores one model at a time, and logs each distinct training warning once."""

    def __init__(
        self, train: Samples, test: Samples, metric: Metric, journal: SweepJournal
    ) -> None:
        self.train, self.test, self.metric, self.journal = train, test, metric, journal
        self._fit_model_cached = lru_cache(1)(self._fit_model)
        self._logged_warnings: set[str] = set()

    def evaluate_instance(self, design: Any, instance_offset: int) -> dict[str, Any]:
        """Return the score and costs of the settings `design`, at `instance + instance_offset`."""
        first_instance = getattr(design, "instance", 0)
        instance = first_instance + instance_offset
        settings = replace(design, instance=instance) if instance_offset else design
        key = repr((settings, first_instance))
        if key not in self.journal.runs:
            # Unless the readout is refitted per device, all instances use the first one's readout.
            has_shared_readout = instance_offset and design.fit_on != "device"
            file = self._fit_model_cached(design if has_shared_readout else settings).file
            model = create_model(replace(file, settings={**file.settings, "instance": instance}))
            evaluation = model.evaluate(self.test)
            costs = model.footprint(1 if self.train.has_step_targets else None)
            run = {
                "seed": settings.seed,
                "instance": instance,
                "score": evaluation[self.metric.name],
                "clipped": evaluation["clipped"],
                **{name: costs[name] for name in _COST_NAMES},
            }
            self.journal.append_run(key, run)
        return self.journal.runs[key]

    def _fit_model(self, settings: ModelSettings) -> TrainingResult:
        with progress.shown(False):
            result = get_model_spec(settings.model).fit_model(self.train, settings)
        for warning in sorted({*result.warnings} - self._logged_warnings):
            progress.log_info(escape_control_characters(f"Warning: {warning}"))
        self._logged_warnings.update(result.warnings)
        return result


def _summarize_runs(
    runs: list[dict[str, Any]], metric: Metric, pass_mark: float | None
) -> dict[str, Any]:
    scores = np.array([run["score"] for run in runs])
    summary = {
        "mean": float(scores.mean()),
        "deviation": float(scores.std(ddof=1)) if len(runs) > 1 else None,
        "span": [float(scores.min()), float(scores.max())],
        **{name: max(run[name] for run in runs) for name in _COST_NAMES},
    }
    if pass_mark is None:
        return summary
    import scipy.stats

    pass_count = int(metric.meets_threshold(scores, pass_mark).sum())
    interval = scipy.stats.binomtest(pass_count, len(runs)).proportion_ci(method="wilson")
    return summary | {"yield": pass_count / len(runs), "yield_interval": [*map(float, interval)]}
