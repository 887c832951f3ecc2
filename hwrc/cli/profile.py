"""The `hwrc profile` command."""

import textwrap
from pathlib import Path
from typing import Any

import click

from hwrc.cli import options
from hwrc.cli.output import print_json, print_line, print_stderr, print_table
from hwrc.errors import SettingsError
from hwrc.files import write_atomically
from hwrc.models.registry import get_baseline_settings
from hwrc.runs import RUNS_DIRECTORY, check_output_path
from hwrc.settings.profile import ProfileSettings
from hwrc.targets.registry import get_platforms
from hwrc.text import write_csv

_LINE_WIDTH = 80


@click.command("profile", short_help="Compare what models cost: counts, latency and memory.")
@click.argument("models", type=options.PATH, nargs=-1)
@click.option("--against", multiple=True, type=click.Choice(list(get_baseline_settings())),
              help="Add a baseline with random weights.")  # fmt: skip
@click.option("--on", "targets", multiple=True, metavar="TARGET",
              help="onnxruntime (the default), openvino, torch, simulator, "
              f"{', '.join(get_platforms())} or all.")  # fmt: skip
@click.option("--threads", type=int, multiple=True, default=ProfileSettings.threads,
              help="A thread count.")  # fmt: skip
@click.option("--batch", "batches", type=int, multiple=True, default=ProfileSettings.batches,
              help="A batch size for throughput.")  # fmt: skip
@click.option("--seconds", default=ProfileSettings.seconds, help="Sampling time of each latency.")
@click.option("--steps", type=int, help="Series length.  [default: one second of audio, or 100]")
@click.option("--sample-rate", type=float, metavar="HZ",
              help="Time steps or images per second that a board must sustain.  "
              "[default: the rate recorded in the model]")  # fmt: skip
@click.option("--training", "training_batch", default=0, metavar="BATCH",
              help="Also measure a training step at this batch size in torch.")  # fmt: skip
@click.option("--shape", type=click.Choice(["folded", "unrolled"]), default=ProfileSettings.shape,
              help="The Verilog architecture on ice40.")  # fmt: skip
@click.option("--adapt", is_flag=True, help="Also measure an adaptation update on cortex-m4.")
@click.option("--results", type=options.PATH, multiple=True, help="A kit's result from a device.")
@click.option("--layers", is_flag=True, help="Also print each layer's counts.")
@click.option("--html", type=options.PATH, help="Write a self-contained HTML report.")
@click.option("--csv", type=options.PATH, help="Write one row per model, target and precision.")
@options.add_json_option
def profile_models(
    models: tuple[Path, ...],
    layers: bool,
    html: Path | None,
    csv: Path | None,
    as_json: bool,
    **profile_options: Any,
) -> None:
    """Count and measure .hwrc and .onnx files, and check which boards can run them.

    --against, --on, --threads, --batch and --results may each be repeated.
    """
    from hwrc import progress
    from hwrc.footprint.profile import profile
    from hwrc.footprint.reporting import tables

    settings = ProfileSettings(**profile_options)
    if not models and (not settings.against or any(RUNS_DIRECTORY.glob("*.hwrc"))):
        models = (options.resolve_model_path(None),)
    SettingsError.require(
        not (html and csv) or html.resolve() != csv.resolve(),
        f"--html and --csv are both {html}; use two different paths",
    )
    for path, signature in ((html, b"<html"), (csv, rb"\Aname,kind,")):
        if path:
            check_output_path(path, [*models, *settings.results], signature)
    with progress.shown():
        report = profile(models, settings)

    if as_json:
        print_json(report.to_json())
    else:
        layer_tables = [
            tables.build_layers_table(model)
            for model in report.models
            if layers and model.counts.layers
        ]
        for table in (*tables.build_summary_tables(report), *layer_tables):
            _print_wrapped(table.title)
            print_table(table.header, table.rows, table.text_column_count)
            print_line()
        for line in tables.build_notes(report):
            _print_wrapped(line)
    if csv:
        write_csv(csv, report.to_csv_rows())
        print_stderr(f"Saved {csv}")
    if html:
        from hwrc.footprint.reporting.page import render_page

        write_atomically(html, render_page(report))
        print_stderr(f"Saved {html}")


def _print_wrapped(text: str) -> None:
    for line in textwrap.wrap(text, _LINE_WIDTH, subsequent_indent="  ", break_on_hyphens=False):
        print_line(line)
