"""The `hwrc inspect` command."""

from pathlib import Path
from typing import Any

import click

from hwrc.cli import options
from hwrc.cli.output import print_json, print_line, print_table
from hwrc.tasks import format_score, select_scores
from hwrc.text import format_count, format_quantity


@click.command("inspect")
@click.argument("model", type=options.PATH, required=False)
@options.add_json_option
def inspect_model(model: Path | None, as_json: bool) -> None:
    """Show a model's task, input, output, settings, scores and ops."""
    from hwrc.inference import load
    from hwrc.inference.summary import summarize_model

    summary = summarize_model(load(options.resolve_model_path(model)))
    if as_json:
        print_json(summary)
    else:
        _print_summary(summary)


def _print_summary(summary: dict[str, Any]) -> None:
    port, output = summary["input"], summary["output"]
    details = [*port["names"], *[f"{port['sample_rate']} Hz"] * bool(port["sample_rate"])]
    print_line(f"Model     {summary['name']}")
    print_line(f"Task      {summary['task']}")
    print_line(
        f"Input     {port['dtype']} {_format_shape(port['shape'])} {', '.join(details)}".rstrip()
    )
    if output["labels"]:
        print_line(f"Classes   {', '.join(output['labels'])}")
    else:
        print_line(
            f"Output    {', '.join(output['names']) or format_count(output['channels'], 'value')}"
        )
    if window := summary["window"]:
        print_line(f"Window    {window['length']:,} steps, every {window['hop']:,}")
    print_line(f"Outputs   {', '.join(summary['outputs'])}")
    for side in ("input", "target"):
        if offsets := summary["settings"].get("data", {}).get(f"{side}_offsets"):
            print_line(f"Offsets   {', '.join(map(str, offsets))} ({side}, subtracted in float64)")
    for name, score in select_scores(summary["scores"]).items():
        print_line(f"Score     {format_score(score)} ({name})")
    # Nested values, such as the data's origin, are printed only by --json.
    scalar_settings = [
        f"{name}={value}"
        for name, value in summary["settings"].items()
        if isinstance(value, str | int | float)
    ]
    print_line(f"Settings  {' '.join(scalar_settings)}")
    if costs := summary["footprint"]:
        print_line(
            f"Weights   {format_quantity(costs['trainable_parameters'])} trained and "
            f"{format_quantity(costs['fixed_parameters'])} fixed, "
            f"in {format_quantity(costs['weight_bytes'], 'B')}"
        )
    if "ops" in summary:
        print_line()
        rows = [
            [op["name"], op["op"], op["weight"] or "", _format_shape(op["shape"]), op["bits"]]
            for op in summary["ops"]
        ]
        print_table(["name", "op", "weight", "shape", "bits"], rows, text_column_count=4)


def _format_shape(shape: list[int | None]) -> str:
    return f"[{', '.join(str(size or 'time') for size in shape)}]"
