"""The training job behind `hwrc train` and `hwrc.train`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from hwrc.data.fingerprint import compute_job_fingerprint
from hwrc.data.samples import Dataset
from hwrc.errors import OutputPathError, UnsupportedModelError
from hwrc.inference import Model
from hwrc.jobs.baseline import get_baseline_paths, train_baseline
from hwrc.jobs.scoring import ScoreReport, evaluate_and_save, evaluate_result
from hwrc.jobs.summary import log_dataset_summary
from hwrc.models.registry import check_model_options, get_model_spec, select_settings
from hwrc.runs import RUNS_DIRECTORY, check_model_output_path, check_output_path
from hwrc.settings.fields import ModelSettings
from hwrc.settings.reader_options import split_options
from hwrc.tasks import TASKS, load_task_dataset
from hwrc.training.calibration import calibrate_result, check_event_options
from hwrc.training.environment import is_main_process


def train(
    data: str | Path,
    test: str | Path | None = None,
    *,
    device: str | None = None,
    false_alarms_per_hour: float | None = None,
    **options: Any,
) -> Model:
    """Train on the data set named by `data` as `hwrc train` does, without writing a file.

    `options` are the command's options. The returned model's `test_scores` hold its scores.
    """
    UnsupportedModelError.require(
        not _is_baseline(options),
        f"the baseline {options.get('model')} is a pair of ONNX files and not a Model; train it "
        "with the command `hwrc train`",
    )
    dataset, settings = _load_job(data, test, false_alarms_per_hour, options)
    result = get_model_spec(settings.model).fit_model(dataset.train, settings, device)
    result = calibrate_result(result, dataset.train, false_alarms_per_hour)
    return evaluate_result(result, dataset)[0]


def train_and_save(
    data: str,
    test: str | None = None,
    *,
    device: str | None = None,
    output: Path | None = None,
    false_alarms_per_hour: float | None = None,
    **options: Any,
) -> ScoreReport | None:
    """Train, score and save a model, and return the report. Under torchrun, only rank 0 has one."""
    if output and _is_baseline(options):
        for path in get_baseline_paths(output):
            check_output_path(path, [data, test])
    else:
        OutputPathError.require(
            not output or output.suffix.lower() != ".onnx",
            f"{output}: training writes a .hwrc file; convert that with `hwrc export --onnx`",
        )
        check_model_output_path(output, [data, test])
    dataset, settings = _load_job(data, test, false_alarms_per_hour, options)
    spec, checkpoint = get_model_spec(settings.model), None
    if spec.is_resumable:
        # The name depends on the data, the settings and the output, so only the same job resumes.
        fingerprint = compute_job_fingerprint([dataset.train], (asdict(settings), output))
        directory = output.parent if output else RUNS_DIRECTORY
        checkpoint = directory / f".hwrc-{fingerprint}.checkpoint"
    if spec.is_baseline:
        report = train_baseline(dataset, settings, device, checkpoint, output)
    else:
        result = spec.fit_model(dataset.train, settings, device, checkpoint)
        if is_main_process():
            result = calibrate_result(result, dataset.train, false_alarms_per_hour)
        report = evaluate_and_save(result, dataset, output)
    if report and checkpoint:
        checkpoint.unlink(missing_ok=True)
    return report


def _is_baseline(options: dict[str, Any]) -> bool:
    name = options.get("model")
    return name is not None and get_model_spec(name).is_baseline


def _load_job(
    data: str | Path,
    test: str | Path | None,
    false_alarms_per_hour: float | None,
    options: dict[str, Any],
) -> tuple[Dataset, ModelSettings]:
    """Validate `options`, read the data set, and return it with the model's settings."""
    reader_options, model_options = split_options(options)
    check_model_options(model_options)
    if model_options.get("model") in TASKS:
        # A model that is named after a task, such as `anomaly`, serves only that task.
        reader_options.setdefault("task", model_options["model"])
    dataset = load_task_dataset(data, test, seed=model_options.get("seed", 0), **reader_options)
    check_event_options(dataset.train, false_alarms_per_hour)
    settings = select_settings(dataset.train, model_options)
    log_dataset_summary(dataset)
    return dataset, settings
