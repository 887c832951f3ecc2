"""The `hwrc run` command."""

import csv
import sys
from pathlib import Path
from typing import Any

import click

from hwrc.cli import options
from hwrc.cli.output import print_input_warnings, print_json, print_stderr
from hwrc.errors import SettingsError
from hwrc.escaping import escape_terminal_cell


@click.command("run")
@click.argument("model", type=options.PATH)
@click.argument("inputs", type=options.PATH, nargs=-1, required=True)
@click.option("-o", "--output", type=options.PATH, help="A CSV file. Default: standard output.")
@click.option("--scores", "include_scores", is_flag=True, help="Add a score column per class.")
@click.option(
    "--probabilities", is_flag=True, help="Add the confidence and each class's probability."
)
@click.option("--unknown", is_flag=True, help="Print _unknown_ where the model rejects the input.")
@click.option("--continuous", is_flag=True, help="Print a row for each hop of a windowed model.")
@click.option("--events", is_flag=True, help="Print a row for each detection.")
@options.add_table_options
@options.add_json_option
def run_model(
    model: Path,
    inputs: tuple[Path, ...],
    output: Path | None,
    include_scores: bool,
    probabilities: bool,
    unknown: bool,
    continuous: bool,
    events: bool,
    as_json: bool,
    **table_options: Any,
) -> None:
    """Predict with a .hwrc or .onnx file, for files or directories."""
    from hwrc import progress
    from hwrc.jobs.prediction import RowUnit, predict_files
    from hwrc.tasks.base import ColumnOptions

    SettingsError.require(
        not (events and (continuous or include_scores or probabilities or unknown)),
        "--events has fixed columns; omit --continuous, --scores, --probabilities and --unknown",
    )
    row_unit: RowUnit = "event" if events else "hop" if continuous else "sample"
    columns = ColumnOptions(include_scores, continuous, probabilities, unknown)
    with progress.shown():
        table, input_report = predict_files(
            model, inputs, output, row_unit, columns, **table_options
        )
    print_input_warnings(input_report)
    if output:
        print_stderr(f"Saved {output}")
    if as_json:
        header, *rows = table.generate_rows()
        print_json({"columns": header, "rows": rows, **input_report})
    elif not output:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerows(table.generate_rows(escape_terminal_cell))
