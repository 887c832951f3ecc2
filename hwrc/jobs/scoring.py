"""Scoring a trained model on the test split, in float and in integers."""

from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from hwrc.data.batches import map_batches
from hwrc.data.lengths import measure_supported_lengths
from hwrc.data.samples import Dataset, Samples
from hwrc.inference import Model, Predictor, create_model
from hwrc.runs import reserve_output_path
from hwrc.tasks import get_task, select_scores
from hwrc.tasks.windows import score_window_outputs
from hwrc.training.environment import is_main_process
from hwrc.training.result import TrainingResult

ScoreReport = dict[str, Any]
"""JSON values, as `hwrc train --json` prints them."""


def score_float_and_integer(
    integer_model: Predictor,
    float_scores: Callable[[np.ndarray], np.ndarray] | None,
    test: Samples,
) -> tuple[ScoreReport, ScoreReport]:
    """Return the scores to store in the model file, and the rest of the integer evaluation."""
    evaluation = integer_model.select_engine(test).evaluate(test)
    task, scores = get_task(test), {}
    if float_scores:
        outputs = map_batches(float_scores, test.inputs)
        if window := integer_model.window:
            scores["float"] = score_window_outputs(
                list(outputs), test, window, integer_model.output
            )
        else:
            scores["float"] = task.score_outputs(outputs, test)
    # The evaluation lists the task's scores first, and then the number of scored rows.
    names = list(takewhile(lambda name: name != "scored", evaluation))
    scores["integer"] = {name: evaluation.pop(name) for name in names}
    return scores | select_scores(evaluation), evaluation


def evaluate_result(result: TrainingResult, dataset: Dataset) -> tuple[Model, ScoreReport]:
    """Return the model with its scores, data origin and input lengths recorded, and the report."""
    model = create_model(result.file)
    scores, details = score_float_and_integer(model, result.float_scores, dataset.test)
    settings: dict[str, Any] = {"data": dataset.origin}
    if lengths := _find_supported_lengths(model, dataset.train):
        settings["input_steps"] = list(lengths)
    file = result.merge_settings(settings).file
    model = create_model(replace(file, scores={**file.scores, **scores}))
    names = {"model": file.name, "data": dataset.name, "split": dataset.split_description}
    return model, {**names, **scores, **details}


def _find_supported_lengths(model: Model, train: Samples) -> tuple[int, int] | None:
    """Return the least and the most input steps of `model`, where 0 means no maximum."""
    if model.window:
        return tuple(model.settings.get("input_steps", (model.window.hop, 0)))
    if train.kind != "series" or train.has_step_targets or not model.task.has_classes:
        return None
    return measure_supported_lengths(model.batch_scores, train)


def evaluate_and_save(
    result: TrainingResult, dataset: Dataset, output_path: Path | None
) -> ScoreReport | None:
    """Score and save the model, and return the report. Under torchrun, only rank 0 does so."""
    if not is_main_process():
        return None
    model, report = evaluate_result(result, dataset)
    with reserve_output_path(output_path, f"{dataset.name}-{model.name}", [".hwrc"]) as path:
        model.save(path)
    return {"path": str(path), **report}
