"""The job of `hwrc run`: predict for input files, and optionally save the predictions as CSV."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from hwrc.data.lengths import check_input_lengths
from hwrc.errors import SettingsError
from hwrc.inference import load
from hwrc.inference.prediction_table import EventTable, PredictionTable
from hwrc.runs import check_output_path
from hwrc.tasks.base import ColumnOptions
from hwrc.text import write_csv

RowUnit = Literal["sample", "hop", "event"]

_PREDICTIONS_SIGNATURE = rb"\Ainput,.*(\Z|\n(?![-+.\d eE]+,))"
"""Matches a CSV file of predictions. A recording with an `input` column has numbers in it."""


def predict_files(
    model_path: Path,
    input_paths: Sequence[Path],
    output_path: Path | None,
    row_unit: RowUnit,
    options: ColumnOptions,
    **table_options: Any,
) -> tuple[PredictionTable | EventTable, dict[str, int]]:
    """Run the model on files or directories, and write the table to `output_path` if it is set.

    Return the table, and the counts of `Predictor.inspect_inputs`.
    """
    if output_path:
        # An input directory may contain earlier predictions, so it is checked after it is read.
        input_files = [path for path in input_paths if not path.is_dir()]
        check_output_path(output_path, [model_path, *input_files], _PREDICTIONS_SIGNATURE)
    loaded, continuous = load(model_path), row_unit == "hop"
    names = ["event"] if row_unit == "event" else loaded.task.list_column_outputs(options)
    SettingsError.require(
        loaded.task.has_classes or not (options.include_probabilities or options.mark_unknown),
        f"probabilities and unknown require a classifier, but the task is {loaded.task.name}",
    )
    if options.include_confidence and "probabilities" in loaded.output_names:
        names = list(dict.fromkeys([*names, "probabilities"]))
    loaded.check_outputs(names, continuous=continuous)
    samples = loaded.load_inputs(input_paths, **table_options)
    check_input_lengths(loaded.settings, samples, row_unit != "sample")
    if output_path:
        check_output_path(output_path, set(samples.sources))
    predictor, input_report = loaded.select_engine(samples), loaded.inspect_inputs(samples.inputs)
    table: PredictionTable | EventTable
    if row_unit == "event":
        events = [predictor.compute_events(series) for series in samples.inputs]
        table = EventTable(samples.sources, events, has_times=bool(predictor.step_rate))
    else:
        outputs = predictor.compute_outputs(samples.inputs, names, continuous=continuous)
        outputs["scores"] = predictor.add_target_offsets(outputs["scores"])
        hop = predictor.window.hop if predictor.window else 1
        table = PredictionTable(
            predictor.task, predictor.output, samples.sources, outputs, options, hop
        )
    if output_path:
        write_csv(output_path, table.generate_rows())
    return table, input_report
