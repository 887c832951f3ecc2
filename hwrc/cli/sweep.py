"""The `hwrc sweep` command."""

from pathlib import Path
from typing import Any

import click

from hwrc.cli import options
from hwrc.cli.output import print_clipping_warning, print_json, print_stderr, print_table
from hwrc.errors import SettingsError
from hwrc.models.registry import (
    MODEL_SPECS,
    check_model_options,
    create_settings,
    list_settings_classes,
)
from hwrc.runs import RUNS_DIRECTORY, check_output_path, reserve_output_path
from hwrc.settings.reader_options import split_options
from hwrc.text import format_quantity, write_csv


@click.command("sweep", short_help="Tabulate and plot accuracy and cost over settings.")
@click.option("--data", required=True, help="A data set's name or path.")
@click.option("--vary", multiple=True, metavar="NAME=VALUES",
              help="Such as state-bits=4:16 or units=50,100,200; repeatable.")  # fmt: skip
@click.option("--seeds", type=click.IntRange(min=1), default=3, show_default=True,
              help="Seeds per point.")  # fmt: skip
@click.option("--devices", type=click.IntRange(min=1), default=1, show_default=True,
              help="Device instances per seed, for a Monte Carlo run.")  # fmt: skip
@click.option(
    "--pass-mark", type=float, help="The score that a run must meet to count in the yield."
)
@click.option("--score-on", "split_name", type=click.Choice(["test", "validation"]),
              default="test", show_default=True,
              help="Validation is a fifth of the training data.")  # fmt: skip
@click.option("-o", "--output", type=options.PATH, help="Plot path; the CSV has the same stem.")
@options.add_json_option
@options.add_reader_options
@click.option("--model", type=click.Choice(list(MODEL_SPECS)), help="As for train.")
@options.build_settings_options(*list_settings_classes(), skip=("model",))
def sweep_settings(
    data: str,
    test: str | None,
    vary: tuple[str, ...],
    seeds: int,
    devices: int,
    pass_mark: float | None,
    split_name: str,
    output: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Train and score an integer model for each combination of the varied settings.

    The other settings are those of train, but nothing is tuned without --tune. To choose a
    setting from the results, use --score-on validation. Repeating the command resumes an
    interrupted sweep.
    """
    from hwrc import progress
    from hwrc.data.fingerprint import compute_job_fingerprint
    from hwrc.data.splits import VALIDATION_FRACTION, hold_out
    from hwrc.jobs.summary import log_dataset_summary
    from hwrc.studies.plots import check_plot_path, plot_sweep
    from hwrc.studies.sweep import parse_axis, run_sweep
    from hwrc.tasks import load_task_dataset

    if output:
        check_plot_path(output, [data, test])
        check_output_path(output.with_suffix(".csv"), [data, test])
    else:
        check_output_path(RUNS_DIRECTORY / ".sweep")
    reader_options, fixed_settings = split_options(settings)
    check_model_options(fixed_settings)
    with progress.shown():
        dataset = load_task_dataset(
            data, test, seed=fixed_settings.get("seed", 0), **reader_options
        )
        log_dataset_summary(dataset)
        settings_class = type(create_settings(dataset.train.kind, fixed_settings))
        axes = dict(parse_axis(text, settings_class) for text in vary)
        SettingsError.require(
            len(axes) == len(vary),
            f"--vary names a setting twice in {' '.join(vary)}; list its values in one option",
        )
        splits = dataset.train, dataset.test
        if split_name == "validation":
            splits = hold_out(dataset.train, VALIDATION_FRACTION)
        output_directory = output.parent if output else RUNS_DIRECTORY
        fingerprint = compute_job_fingerprint(splits, (fixed_settings, axes))
        journal_path = output_directory / f".hwrc-{fingerprint}.sweep"
        result = run_sweep(
            *splits,
            fixed_settings,
            axes,
            seeds=seeds,
            devices=devices,
            pass_mark=pass_mark,
            journal_path=journal_path,
        )
    points = result["points"]
    with reserve_output_path(output, f"{dataset.name}-sweep", [".png", ".csv"]) as path:
        runs = [point["settings"] | run for point in points for run in point["runs"]]
        header = [result["metric"] if key == "score" else key for key in runs[0]]
        write_csv(path.with_suffix(".csv"), [header, *(run.values() for run in runs)])
        plot_sweep(result, path, f"{dataset.name}, {split_name} data")
    journal_path.unlink(missing_ok=True)
    print_clipping_warning(max(run["clipped"] for run in runs))
    if as_json:
        print_json(result | {"part": split_name, "plot": str(path)})
    else:
        header = [*axes, result["metric"], "±", "min", "max", "weights", "macs"]
        if pass_mark is not None:
            header.append("yield")
        print_table(header, map(_format_row, points), text_column_count=len(axes))
    print_stderr(f"Scored on {split_name} data. Saved {path} and {path.with_suffix('.csv')}")


def _format_row(point: dict[str, Any]) -> list[Any]:
    statistics = point["mean"], point["deviation"], *point["span"]
    row = [
        *point["settings"].values(),
        *("-" if value is None else f"{value:.4f}" for value in statistics),
        *(format_quantity(point["weight_bytes"], "B"), format_quantity(point["macs"])),
    ]
    if "yield" in point:
        row.append("{:.0%} ({:.0%}–{:.0%})".format(point["yield"], *point["yield_interval"]))
    return row
