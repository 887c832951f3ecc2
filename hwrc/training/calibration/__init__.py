"""The step after training that adds a classifier's head: probabilities, rejection and events."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from hwrc.data.samples import Samples
from hwrc.errors import SettingsError
from hwrc.program import ModelFile
from hwrc.progress import log_info
from hwrc.tasks import get_task
from hwrc.training.adaptation import attach_adaptation
from hwrc.training.calibration.events import add_event_outputs
from hwrc.training.calibration.input_scale import compute_input_floor
from hwrc.training.calibration.probabilities import add_probability_outputs

if TYPE_CHECKING:
    from hwrc.training.result import TrainingResult


def check_event_options(train: Samples, false_alarms_per_hour: float | None) -> None:
    """Raise `SettingsError` if `false_alarms_per_hour` is set, and cannot apply to `train`."""
    if false_alarms_per_hour is None:
        return
    SettingsError.require(
        0 <= false_alarms_per_hour < math.inf,
        f"false_alarms_per_hour must be a finite number from 0; got {false_alarms_per_hour}",
    )
    SettingsError.require(
        train.kind == "series" and get_task(train).has_classes and train.step_rate,
        "false_alarms_per_hour requires series with classes and a known sample rate; "
        "set sample_rate, or omit the option",
    )


def calibrate_result(
    result: "TrainingResult", train: Samples, false_alarms_per_hour: float | None = None
) -> "TrainingResult":
    """Return `result` with the scale of `train`, an adaptation rule and a classifier's head.

    The head has `probabilities` and `label`, and in a windowed model `smoothed` and `event`. It is
    fitted on `result.validation`, or without that on `train`, which makes it overconfident.
    """
    if train.kind == "series":
        result = result.merge_settings({"input_floor": compute_input_floor(train)})
    file = result.file
    if get_task(train).has_classes:
        file = _add_head(result, train, false_alarms_per_hour)
    # A task with outputs of its own, and a model behind a device, have no standard update rule.
    if not (
        file.program.adaptation
        or get_task(train).required_outputs
        or "device_input" in file.settings
    ):
        file = replace(file, program=attach_adaptation(file.program, train))
    return replace(result, file=file)


def _add_head(
    result: "TrainingResult", train: Samples, false_alarms_per_hour: float | None
) -> ModelFile:
    file = add_probability_outputs(result.file, train, result.validation)
    if file.program.window:
        holdout = result.validation.samples if result.validation else None
        file = add_event_outputs(file, train, holdout, false_alarms_per_hour)
    elif false_alarms_per_hour is not None:
        log_info(
            "Warning: false_alarms_per_hour has no effect, as the model has no windows and "
            "therefore no events; train it with window set."
        )
    return file
