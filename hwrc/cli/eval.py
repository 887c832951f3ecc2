"""The `hwrc eval` command."""

from pathlib import Path
from typing import Any

import click

from hwrc.cli import options
from hwrc.cli.output import (
    print_class_report,
    print_input_warnings,
    print_json,
    print_line,
    print_table,
)
from hwrc.errors import SettingsError
from hwrc.tasks import format_score, select_scores
from hwrc.text import format_count


@click.command("eval")
@click.argument("model", type=options.PATH, required=False)
@click.option("--data", required=True, help="A data set's name or path.")
@click.option(
    "--target", multiple=True, metavar="COLUMN", help="A target column. Default: as in training."
)
@click.option(
    "--horizon",
    type=click.IntRange(min=0),
    default=0,
    metavar="K",
    help="The forecast horizon in steps. Default: as in training.",
)
@click.option(
    "--continuous", is_flag=True, help="Score a windowed model's events on long recordings."
)
@click.option(
    "-o", "--output", type=options.PATH, help="The plot of --continuous. Default: a file in runs/."
)
@click.option(
    "--include-training", is_flag=True, help="Also score samples that the model was trained on."
)
@options.add_table_options
@options.add_json_option
def evaluate_model(
    model: Path | None,
    data: str,
    target: tuple[str, ...],
    horizon: int,
    continuous: bool,
    output: Path | None,
    as_json: bool,
    **reader_options: Any,
) -> None:
    """Score a .hwrc or .onnx file on a data set's test split."""
    from hwrc import progress
    from hwrc.data.lengths import check_input_lengths
    from hwrc.inference import load

    SettingsError.require(continuous or not output, "-o names the plot of --continuous; add that")
    SettingsError.require(not (continuous and horizon), "--horizon does not apply to --continuous")
    model = options.resolve_model_path(model)
    with progress.shown():
        if continuous:
            from hwrc.studies.event_plot import evaluate_and_plot_events

            result = evaluate_and_plot_events(model, data, target, output, **reader_options)
        else:
            predictor = load(model)
            samples = predictor.load_test(data, target, horizon, **reader_options)
            check_input_lengths(predictor.settings, samples)
            result = predictor.select_engine(samples).evaluate(samples)
    print_input_warnings(result)
    if as_json:
        print_json(result)
    elif continuous:
        _print_event_report(result)
    else:
        print_class_report(result)
        scored = format_count(result["scored"], "prediction")
        left_out = f"; {result['left_out']:,} left out as training data" * bool(result["left_out"])
        print_line(f"{format_score(result)} on {scored}{left_out}")
        for baseline_name, score in select_scores(result).items():
            print_line(f"{format_score(score)} for {baseline_name}")


def _print_event_report(result: dict[str, Any]) -> None:
    rows = [[label, *counts.values()] for label, counts in result["classes"].items()]
    print_table(["class", "labelled", "detected", "false alarms", "repeats"], rows)
    print_line()
    if "scored" in result:
        print_line(f"{format_score(result)} on {format_count(result['scored'], 'decision')}")
    recall = "No labelled event" if result["recall"] is None else f"{result['recall']:.1%} recall"
    print_line(
        f"{recall}, and {result['false_alarms_per_hour']:.3g} false alarms an hour "
        f"({result['false_alarms']:,} in {60 * result['hours']:,.1f} minutes), "
        f"at the model's threshold of {result['threshold']:.4f}"
    )
    print_line(f"Saved {result['plot']}")
