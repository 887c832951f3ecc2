"""The registry of learning tasks, and the lookup of the task of samples, models and scores.

`hwrc --help` lists the tasks, so this module imports a task's class only when it is used.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from hwrc.errors import ModelFileError, SettingsError

if TYPE_CHECKING:
    from hwrc.data.metrics import Metric
    from hwrc.data.samples import Dataset, Samples
    from hwrc.program import Output
    from hwrc.tasks.base import Task

TASKS = {
    "classification": "hwrc.tasks.classification:ClassificationTask",
    "regression": "hwrc.tasks.regression:RegressionTask",
    "forecasting": "hwrc.tasks.forecasting:ForecastingTask",
    "detection": "hwrc.tasks.detection:DetectionTask",
    "anomaly": "hwrc.tasks.anomaly:AnomalyTask",
}
"""The import path of each `Task` subclass, by task name."""

TARGET_TYPES = ("classes", "values")
"""Values of the `task` option that set only the type of the targets. The task is then inferred."""


def list_task_choices() -> list[str]:
    """Return the valid values of the `task` option."""
    return [*TASKS, *TARGET_TYPES]


def load_task(name: str) -> "Task":
    """Import and instantiate the task that is registered as `name`."""
    return resolve_name(TASKS[name])(name)


def get_task(samples: "Samples") -> "Task":
    """Return the task that `samples.task` names, or else infer it from the labels and horizon."""
    is_background = {label.startswith("_") for label in samples.labels}
    if not samples.task and samples.kind == "series" and is_background == {False, True}:
        return load_task("detection")
    return load_task(samples.task or _infer_task_name(samples.labels, samples.horizon))


def get_output_task(output: "Output", horizon: int = 0) -> "Task":
    """Return the task that a model's output port names.

    Version-1 files name none, so it is inferred from the labels and the training `horizon`.
    """
    name = output.task or _infer_task_name(output.labels, horizon)
    ModelFileError.require(
        name in TASKS,
        f"the model's task is {name!r}, but this version supports only {', '.join(TASKS)}; "
        "upgrade hwrc",
    )
    return load_task(name)


def load_task_dataset(
    data: str | Path, test: str | Path | None = None, *, task: str | None = None, **options: Any
) -> "Dataset":
    """Call `hwrc.data.load_dataset`, where `task` may also be the name of a registered task.

    Both splits are prepared by the task, and carry its name in `Samples.task`.
    """
    from hwrc.data import load_dataset

    SettingsError.require(
        task in (None, *list_task_choices()),
        f"task must be one of {', '.join(list_task_choices())}; got {task!r}",
    )
    selected = load_task(task) if task in TASKS else None
    target_type: Any = task
    if selected:
        dataset = selected.load_dataset(data, test, **options)
    else:
        dataset = load_dataset(data, test, task=target_type, **options)
    selected = selected or get_task(dataset.train)
    train_split, test_split = (
        replace(selected.prepare_samples(split), task=selected.name)
        for split in (dataset.train, dataset.test)
    )
    return replace(dataset, train=train_split, test=test_split)


def get_metrics() -> dict[str, "Metric"]:
    """Return the metrics of the registered tasks, by `Metric.name`."""
    tasks = map(load_task, TASKS)
    return {m.name: m for task in tasks for m in (task.metric, *task.secondary_metrics)}


def find_metric(score: object) -> "Metric | None":
    """Return the metric of the first key of `score` that names one, if `score` is a mapping."""
    metrics, keys = get_metrics(), score if isinstance(score, Mapping) else ()
    return next((metrics[key] for key in keys if key in metrics), None)


def select_scores(result: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """Return the entries of `result` that are scores, such as `integer` and `persistence`."""
    return {name: value for name, value in result.items() if find_metric(value)}


def format_score(score: Mapping[str, Any]) -> str:
    """Format the registered metrics in `score`, such as `98.25% accuracy`."""
    metrics = get_metrics()
    texts = [metrics[name].format_value(score[name]) for name in score if name in metrics]
    return ", ".join(texts) or "no score"


def _infer_task_name(labels: tuple[str, ...], horizon: int) -> str:
    return "classification" if labels else "forecasting" if horizon else "regression"
