"""The `hwrc train` command."""

from pathlib import Path
from typing import Any

import click

from hwrc.cli import options
from hwrc.cli.output import print_training_result
from hwrc.models.registry import MODEL_SPECS, get_help_sections, list_settings_classes


class SectionedHelpCommand(click.Command):
    """A command whose help groups the settings under the models that have them."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        titles = get_help_sections()
        sections: dict[str, list[Any]] = {title: [] for title in ("Options", *titles.values())}
        for parameter in self.get_params(ctx):
            title = titles.get((parameter.name or "").removeprefix("no_"), "Options")
            sections[title].append(parameter.get_help_record(ctx))
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


@click.command(
    "train",
    cls=SectionedHelpCommand,
    short_help="Train a model, and score it in float and in integers.",
)
@click.option("--data", default="digits", show_default=True, help="A data set's name or path.")
@options.add_reader_options
@click.option(
    "--model", type=click.Choice(list(MODEL_SPECS)), help="The default depends on the data."
)
@click.option("--device", metavar="cpu|cuda", help="The training device. Default: CUDA if present.")
@click.option(
    "--false-alarms-per-hour",
    type=click.FloatRange(min=0),
    metavar="N",
    help="The rate for which a windowed classifier's event threshold is chosen.  [default: 1]",
)
@click.option(
    "-o", "--output", type=options.PATH, help="The model file. Default: a new file in runs/."
)
@options.add_json_option
@options.build_settings_options(*list_settings_classes(), skip=("model",))
def train_model(
    data: str,
    test: str | None,
    device: str | None,
    output: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Train a model, and score it in float and in integers on the test split.

    A setting with no default is derived from the training data. Interrupted training on images
    resumes from its checkpoint when the same command is run again.
    """
    from hwrc import progress
    from hwrc.jobs.train import train_and_save
    from hwrc.training.environment import is_main_process

    with progress.shown(is_main_process()):
        result = train_and_save(data, test, device=device, output=output, **settings)
    if result is not None:
        print_training_result(result, as_json)
