"""The `hwrc analyze` command."""

from pathlib import Path
from typing import Any

import click

from hwrc.cli import options
from hwrc.cli.output import print_json, print_line, print_stderr, print_table
from hwrc.errors import SettingsError
from hwrc.runs import reserve_output_path

_MEASURE_LABELS = {
    "outputs": "Outputs",
    "lyapunov_exponent": "Largest Lyapunov exponent",
    "memory_capacity": "Memory capacity",
    "nonlinear_capacity": "Non-linear capacity",
    "kernel_rank": "Kernel rank",
}


@click.command("analyze", short_help="Measure a reservoir's memory, stability and topology.")
@click.argument("model", type=options.PATH, required=False)
@click.option("--data", help="Data for the saturation counts; with --drive, a device's recording.")
@click.option("--drive", metavar="COLUMN", help="The recording's column that drove the device.")
@click.option("--columns", multiple=True, metavar="COLUMN", help="A column of states; repeatable.")
@click.option("--layer", help="The reservoir to analyze, if the model has several.")
@click.option("--steps", type=click.IntRange(min=1), help="Length of the run.  [default: 6000]")
@click.option("--delays", type=click.IntRange(min=1), help="The longest delay to recall.")
@click.option("--degree", type=click.IntRange(1, 5), default=3, show_default=True,
              help="The highest degree of non-linear capacity.")  # fmt: skip
@click.option("--seed", type=click.IntRange(min=0), help="Seed of the random drive.")
@click.option(
    "-o", "--output", type=options.PATH, help="Plot path.  [default: a new file in runs/]"
)
@options.add_json_option
def analyze_reservoir(
    model: Path | None,
    data: str | None,
    drive: str | None,
    columns: tuple[str, ...],
    output: Path | None,
    as_json: bool,
    **measure_options: Any,
) -> None:
    """Measure a .hwrc file's reservoir, or a real device from a recording of its states.

    It reports memory capacity, non-linear capacity, kernel rank, the largest Lyapunov exponent
    and small-worldness, and for fixed point also saturation, limit cycles and stalled states.
    """
    from hwrc import progress
    from hwrc.inference import load_model
    from hwrc.studies.analysis import analyze_model, analyze_recording
    from hwrc.studies.plots import check_plot_path, plot_analysis

    overrides = {name: value for name, value in measure_options.items() if value is not None}
    if output:
        check_plot_path(output, [model, data])
    with progress.shown():
        if drive is not None:
            if not data or model or overrides.keys() - {"delays", "degree"}:
                raise SettingsError(
                    "--drive requires a recording as --data, and takes no model, "
                    "--layer, --steps or --seed"
                )
            source, result = Path(data), analyze_recording(data, drive, columns, **overrides)
        else:
            SettingsError.require(
                not columns, "--columns selects a recording's states, and requires --drive"
            )
            source = options.resolve_model_path(model)
            SettingsError.require(
                source.suffix.lower() not in (".csv", ".txt", ".tsv"),
                f"{source} is a table, not a model; pass a recording with --data and --drive",
            )
            result = analyze_model(load_model(source), data, **overrides)
    with reserve_output_path(output, f"{source.stem}-analysis", [".png"]) as path:
        plot_analysis(result, path, source.name)
    if as_json:
        print_json(result | {"plot": str(path)})
    else:
        _print_analysis(result, data or "random input")
    print_stderr(f"Saved {path}")


def _format_number(value: float | None) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.3f}"


def _print_analysis(result: dict[str, Any], input_name: str) -> None:
    reservoirs = result["reservoirs"]
    if "columns" in result:
        print_line(f"States: {', '.join(result['columns'])}")
    if len(result.get("layers", ())) > 1:
        print_line(f"From {result['layer']}, one of {', '.join(result['layers'])}")
    rows = [
        [label, *(_format_number(measures[key]) for measures in reservoirs.values())]
        for key, label in _MEASURE_LABELS.items()
        if all(key in measures for measures in reservoirs.values())
    ]
    print_table(["", *reservoirs], rows)
    if (graph := result.get("graph")) and graph["degree"]:
        print_line()
        rows = [
            [label, _format_number(graph[key]), _format_number(graph[f"regular_{key}"])]
            for key, label in {"path_length": "Path length", "clustering": "Clustering"}.items()
        ]
        rows.append(["Small-worldness", _format_number(graph["small_worldness"]), ""])
        print_table([f"Graph of mean degree {graph['degree']:.4g}", "this", "regular"], rows)
    if tensors := result.get("saturation"):
        print_line()
        rows = [
            [tensor["name"], tensor["bits"], tensor["bits_used"], f"{tensor['saturated']:.2%}"]
            for tensor in tensors
        ]
        print_table([f"On {input_name}", "bits", "used", "saturated"], rows)
    if response := result.get("zero_input"):
        print_line()
        period = f" (period up to {response['longest_period']})" if response["limit_cycles"] else ""
        print_line(
            f"With zero input, of {response['starts']} initial states: {response['limit_cycles']} "
            f"in limit cycles{period}, {response['stalled']} stalled, {response['unsettled']} "
            f"unsettled; at most {response['largest_offset']:.4g} LSB from the resting state"
        )
