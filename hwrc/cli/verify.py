"""The `hwrc verify` command."""

from pathlib import Path

import click

from hwrc.cli import options
from hwrc.cli.output import print_json, print_line
from hwrc.errors import ModelFileError
from hwrc.targets.registry import get_runtime_names
from hwrc.text import format_count


@click.command("verify")
@click.argument("model", type=options.PATH)
@click.argument("exported", type=options.PATH)
@click.option("--data", help="Compare on this data's test split. Default: seeded test inputs.")
@click.option(
    "--runtime",
    metavar="NAME",
    help=f"The runtime, for a format that has several: {', '.join(get_runtime_names())}.",
)
@options.add_json_option
def verify_export(
    model: Path, exported: Path, data: str | None, runtime: str | None, as_json: bool
) -> None:
    """Check that an export computes exactly the model's integers."""
    from hwrc import progress
    from hwrc.inference import load_model

    with progress.shown():
        result = load_model(model).verify(exported, data, runtime=runtime)
    if as_json:
        print_json(result.to_json())
    ModelFileError.require(
        result.equal, f"{exported} differs on {result.target} at {result.difference}"
    )
    if not as_json:
        print_line(
            f"Equal on {result.target}: all {format_count(result.integers, 'integer')} "
            f"of {format_count(result.samples, 'sample')}"
        )
