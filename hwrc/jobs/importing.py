"""The job of `hwrc import`: quantize imported reservoir weights, and fit their readout."""

from pathlib import Path
from typing import Any

from hwrc.jobs.scoring import evaluate_and_save
from hwrc.jobs.summary import log_dataset_summary
from hwrc.reservoirs.imported_weights import ImportedWeights
from hwrc.runs import check_model_output_path
from hwrc.settings.reader_options import split_options
from hwrc.settings.signals import SignalSettings
from hwrc.tasks import load_task_dataset
from hwrc.training.calibration import calibrate_result


def import_and_save(
    weights_path: Path, data: str, test: str | None, output_path: Path | None, **options: Any
) -> dict[str, Any] | None:
    """Build, score and save a model from the `.npz` file at `weights_path`.

    `options` are reader options and settings. The result is that of `train_and_save`.
    """
    from hwrc.training.signals import fit_signals

    reader_options, overrides = split_options(options)
    settings = SignalSettings(tune=False, **overrides)
    check_model_output_path(output_path, [weights_path, data, test])
    weights = ImportedWeights.load(weights_path)
    dataset = load_task_dataset(data, test, seed=settings.seed, **reader_options)
    log_dataset_summary(dataset)
    result = calibrate_result(fit_signals(dataset.train, settings, None, weights), dataset.train)
    return evaluate_and_save(result, dataset, output_path)
