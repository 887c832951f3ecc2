"""The `hwrc import` command."""

from pathlib import Path
from typing import Any

import click

from hwrc.cli import options
from hwrc.cli.output import print_training_result
from hwrc.settings.signals import STATIC_FIELDS, SignalSettings

_SETTINGS_FIXED_BY_WEIGHTS = (
    *("model", "units", "tune", "topology", "connectivity", "layers", "stack"),
    *(*STATIC_FIELDS, "static_structure"),
)


@click.command("import", short_help="Build an integer model from existing reservoir weights.")
@click.argument("weights", type=options.PATH)
@click.option("--data", required=True, help="Data to calibrate the input and fit the readout on.")
@options.add_reader_options
@click.option(
    "-o", "--output", type=options.PATH, help="The model file. Default: a new file in runs/."
)
@options.add_json_option
@options.build_settings_options(SignalSettings, skip=_SETTINGS_FIXED_BY_WEIGHTS)
def import_weights(
    weights: Path, data: str, test: str | None, output: Path | None, as_json: bool, **settings: Any
) -> None:
    """Build an integer model from the arrays in WEIGHTS, an .npz file.

    The file contains `recurrent` [units, units], and any of `input` [units, channels], `bias`,
    `leak`, `readout` [outputs, units], `readout_input` and `readout_bias`. The readout is refitted
    on the integer states; the imported readout produces the float score.
    """
    from hwrc import progress
    from hwrc.jobs.importing import import_and_save

    with progress.shown():
        result = import_and_save(weights, data, test, output, **settings)
    if result is not None:
        print_training_result(result, as_json)
