"""Optuna search for the ESN or R²SP with the best validation score within a budget."""

import math
import multiprocessing
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial

from hwrc import progress
from hwrc.data.fingerprint import compute_job_fingerprint
from hwrc.data.samples import Dataset, Samples
from hwrc.data.splits import VALIDATION_FRACTION, hold_out
from hwrc.errors import DataError, HwrcError, LimitError, SettingsError, TrainingError
from hwrc.inference import PhysicalModel, create_model
from hwrc.models.registry import get_model_spec
from hwrc.settings.signals import SignalSettings
from hwrc.studies import storage
from hwrc.studies.budget import Budget
from hwrc.studies.space import build_search_space, cap_units, list_initial_points
from hwrc.tasks import get_task
from hwrc.tasks.base import Task
from hwrc.text import format_count
from hwrc.training.calibration import calibrate_result
from hwrc.training.preparation.diagnostics import diagnose_data
from hwrc.training.result import TrainingResult

_MAX_INFEASIBLE_TRIALS = 24
"""The search stops if none of this many trials, which include the smallest model, is feasible."""
_MIN_VALIDATION_SERIES, _MAX_SPLITS = 50, 5
"""With fewer validation series, a trial is scored on several splits to reduce its variance."""

_COST_FORMATS = {
    "flash_bytes": "{:,.0f} bytes of flash",
    "ram_bytes": "{:,.0f} bytes of RAM",
    "macs": "{:,.0f} MACs",
    "latency_ms": "{:.3g} ms",
}

TrialRecord = dict[str, Any]
"""A trial's `settings`, `validation` score, costs and `fits` flag, or else its `error`."""


@dataclass(frozen=True, eq=False)
class BudgetSearch:
    """One Optuna study in the database at the URL `storage`. Equal arguments resume it."""

    dataset: Dataset
    budget: Budget
    fixed_settings: Mapping[str, Any]
    """The `SignalSettings` fields that the search does not vary."""
    storage: str

    def __post_init__(self) -> None:
        DataError.require(
            self.dataset.train.kind == "series",
            f"{self.dataset.name} holds images, and search takes series; compare image models "
            "with `hwrc sweep --vary preset=...`",
        )
        settings = SignalSettings(**self.fixed_settings)
        get_model_spec(settings.model).resolve_settings(self.dataset.train, settings)

    @cached_property
    def _task(self) -> Task:
        return get_task(self.dataset.train)

    def find_best_model(
        self, minutes: float, worker_count: int = 1, trials: int | None = None
    ) -> tuple[TrainingResult, dict[str, Any]]:
        """Search until the study, including earlier runs, reaches `minutes` or `trials`.

        Return the best feasible settings refitted on all training data, and a JSON report.
        """
        SettingsError.require(
            worker_count == 1 or not storage.is_in_memory(self.storage),
            f"--workers {worker_count}: processes cannot share a database in memory; set --storage "
            "to a file, or omit it",
        )
        diagnose_data(self.dataset.train, self.fixed_settings.get("washout", 0))
        with storage.convert_database_errors():
            completed = self._run_study(minutes, worker_count, trials)
        return self._refit_best_trial(completed)

    def _run_study(
        self, minutes: float, worker_count: int, max_trials: int | None
    ) -> list[FrozenTrial]:
        study = self._open_study()
        completed = storage.get_completed_trials(study)
        if completed:
            progress.log_info(f"Resuming after {format_count(len(completed), 'trial')}")
        storage.enqueue_points(study, list_initial_points(self.dataset.train, self.fixed_settings))
        deadline = time.time() + 60 * minutes - storage.compute_elapsed_seconds(completed)
        context = multiprocessing.get_context("spawn")
        workers = [
            context.Process(target=self._run_worker, args=(deadline, max_trials), daemon=True)
            for _ in range(worker_count - 1)
        ]
        for worker in workers:
            worker.start()
        try:
            self._run_trials(study, deadline, max_trials)
        finally:
            for worker in workers:
                worker.terminate()
                worker.join()
        completed = storage.get_completed_trials(study)
        if all("error" in trial.user_attrs for trial in completed):
            # After the cause is fixed, the same command must not resume the failed trials.
            storage.delete_study(study)
            raise TrainingError(f"every trial failed: {completed[0].user_attrs['error']}")
        return completed

    def _open_study(self) -> optuna.Study:
        train, fixed_settings = self.dataset.train, self.fixed_settings
        constraints = asdict(self.budget), self.budget.is_emulated, sorted(fixed_settings.items())
        space = build_search_space(train, fixed_settings)
        fingerprint = compute_job_fingerprint([train], (constraints, space))
        return storage.open_study(self.storage, f"hwrc-{fingerprint}")

    def _run_worker(self, deadline: float, max_trials: int | None) -> None:
        import torch

        torch.set_num_threads(1)
        # The parent process encounters the same error and reports it.
        with suppress(HwrcError, KeyboardInterrupt), storage.convert_database_errors():
            self._run_trials(self._open_study(), deadline, max_trials)

    def _run_trials(self, study: optuna.Study, deadline: float, max_trials: int | None) -> None:
        train, fixed_settings = self.dataset.train, self.fixed_settings
        space, splits = build_search_space(train, fixed_settings), _create_validation_splits(train)
        parent = multiprocessing.parent_process()
        while parent is None or parent.is_alive():
            completed = storage.get_completed_trials(study)
            if completed and (
                time.time() >= deadline or len(completed) >= (max_trials or math.inf)
            ):
                return
            has_feasible_trial = any(trial.user_attrs.get("fits") for trial in completed)
            if len(completed) >= _MAX_INFEASIBLE_TRIALS and not has_feasible_trial:
                return
            trial, point = storage.start_trial(study, space, fixed_settings.get("seed", 0))
            point = cap_units(point, train, fixed_settings, self.budget.flash_bytes)
            try:
                loss, record = self._evaluate_point(point, splits)
            except HwrcError as error:
                loss, record = math.inf, {"error": str(error)}
            for key, value in record.items():
                trial.set_user_attr(key, value)
            study.tell(trial, loss)
            if record.get("fits") and all(loss < (other.value or 0) for other in completed):
                progress.log_info(
                    f"Trial {trial.number}: {self._task.metric.format_value(record['validation'])} "
                    f"on validation data, {self._describe_trial(record)}"
                )

    def _fit_model(self, point: Mapping[str, Any], train: Samples) -> TrainingResult:
        settings = SignalSettings(**self.fixed_settings, **point, tune=False)
        with progress.shown(False):
            return get_model_spec(settings.model).fit_model(train, settings)

    def _add_head(self, result: TrainingResult, train: Samples) -> TrainingResult:
        """Add the probabilities and events that `hwrc train` adds, which count in the budget."""
        with progress.shown(False):
            return calibrate_result(result, train)

    def _measure_costs(self, result: TrainingResult) -> dict[str, float]:
        median_series = sorted(self.dataset.train.inputs, key=len)[len(self.dataset.train) // 2]
        if isinstance(model := create_model(result.file), PhysicalModel):
            median_series = model.front_end.compute_outputs(median_series[None])[0]
        return self.budget.measure_costs(result.file, median_series)

    def _evaluate_point(
        self, point: Mapping[str, Any], splits: list[tuple[Samples, Samples]]
    ) -> tuple[float, TrialRecord]:
        """Return the trial's loss, which is below 1 only within the budget, and its record."""
        scores_and_losses = []
        for train, holdout in splits:
            result = self._fit_model(point, train)
            named_outputs, validation = create_model(result.file).compute_scored_outputs(holdout)
            outputs = named_outputs["scores"]
            score = self._task.score_outputs(outputs, validation)[self._task.metric.name]
            loss, tie_breaker = self._task.compute_selection_loss(outputs, validation)
            scores_and_losses.append((score, loss + tie_breaker / _MAX_SPLITS))
        score, loss = np.mean(scores_and_losses, 0).tolist()
        costs = self._measure_costs(self._add_head(result, train))
        utilization = self.budget.compute_utilization(costs)
        record = {"validation": score, **costs, "fits": utilization <= 1, "settings": point}
        return loss / (1 + loss) if utilization <= 1 else utilization, record

    def _describe_trial(self, record: TrialRecord) -> str:
        settings, limits = {**self.fixed_settings, **record["settings"]}, self.budget.limits
        costs = ", ".join(_COST_FORMATS[name].format(record[name]) for name in limits or ["macs"])
        basis = " (estimated)" if not self.budget.is_emulated and limits.keys() - {"macs"} else ""
        return f"an {settings['model']} of {settings['units']} units, with {costs}{basis}"

    def _refit_best_trial(
        self, completed: list[FrozenTrial]
    ) -> tuple[TrainingResult, dict[str, Any]]:
        records = [
            {"trial": trial.number, **trial.user_attrs}
            for trial in sorted(completed, key=lambda trial: trial.value or 0)
            if "error" not in trial.user_attrs
        ]
        metric, cost_name = self._task.metric, next(iter(self.budget.limits), "macs")
        summary = {"budget": self.budget.limits, "trials": len(completed)}
        report = {
            "metric": metric.name,
            "cost": cost_name,
            **summary,
            "sizes": "measured" if self.budget.is_emulated else "estimated",
            "seconds": storage.compute_elapsed_seconds(completed),
            "front": find_pareto_front(records, cost_name, metric.is_higher_better),
            "tried": records,
        }
        # More training data can widen a bias or an accumulator, so the budget is checked again.
        for record in filter(lambda record: record["fits"], records):
            result = self._fit_model(record["settings"], self.dataset.train)
            result = self._add_head(result, self.dataset.train)
            costs = self._measure_costs(result)
            if self.budget.compute_utilization(costs) <= 1:
                file = replace(result.file, settings={**result.file.settings, "search": summary})
                return replace(result, file=file), report | {"best": record | costs}
        smallest = min(records, key=self.budget.compute_utilization)
        raise LimitError(
            f"none of {format_count(len(completed), 'trial')} fits the budget. The smallest model "
            f"found is {self._describe_trial(smallest)}; raise the budget above that"
        )


def _create_validation_splits(samples: Samples) -> list[tuple[Samples, Samples]]:
    """Return one `(train, validation)` pair, or up to `_MAX_SPLITS` if there are few series."""
    first_split = hold_out(samples, VALIDATION_FRACTION)
    if samples.has_step_targets:
        return [first_split]
    seeds = range(1, min(math.ceil(_MIN_VALIDATION_SERIES / len(first_split[1])), _MAX_SPLITS))
    with progress.shown(False):
        return [first_split, *(hold_out(samples, VALIDATION_FRACTION, seed) for seed in seeds)]


def find_pareto_front(
    records: list[TrialRecord], cost_name: str, is_higher_better: bool
) -> list[TrialRecord]:
    """Return the records that are non-dominated in `cost_name` and `validation`, by rising cost."""
    sign = -1 if is_higher_better else 1
    front: list[TrialRecord] = []
    for record in sorted(records, key=lambda item: (item[cost_name], sign * item["validation"])):
        if not front or sign * record["validation"] < sign * front[-1]["validation"]:
            front.append(record)
    return front
