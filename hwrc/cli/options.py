"""Arguments and options that several commands share."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, get_args, get_type_hints

import click

from hwrc.cli.output import print_stderr
from hwrc.runs import find_newest_model
from hwrc.tasks import list_task_choices

Decorator = Callable[[Any], Any]

PATH = click.Path(path_type=Path)

add_json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object on standard output."
)


def combine_options(options: Iterable[Decorator]) -> Decorator:
    """Return a decorator that adds `options` to a command, in their order in `--help`."""
    reversed_options = list(options)[::-1]

    def add_options(command: Any) -> Any:
        for option in reversed_options:
            command = option(command)
        return command

    return add_options


def add_table_options(command: Any) -> Any:
    """Add the keys of `TableOptions` as options of `command`. An omitted option is `None`."""
    options = [
        click.option("--delimiter", metavar="CHAR", help="A table's separator, `tab` or `space`."),
        click.option("--decimal", type=click.Choice([".", ","]), help="A table's decimal mark."),
        click.option("--encoding", metavar="NAME", help="A table's text encoding."),
        click.option(
            "--skip-rows",
            type=click.IntRange(min=0),
            metavar="N",
            help="The number of lines above a table's header.",
        ),
        click.option(
            "--missing",
            type=click.Choice(["error", "interpolate", "drop"]),
            help="How to treat a table's missing values.",
        ),
    ]
    return combine_options(options)(command)


def add_reader_options(command: Any) -> Any:
    """Add `--test` and the keyword arguments of `load_task_dataset` as options of `command`."""
    step_count: dict[str, Any] = {"type": click.IntRange(min=0), "default": 0, "metavar": "K"}
    options = [
        click.option("--test", help="Test data. By default, a split of --data is held out."),
        click.option(
            "--target", multiple=True, metavar="COLUMN", help="A column to predict; repeatable."
        ),
        click.option("--horizon", **step_count, help="Forecast K steps ahead."),
        click.option(
            "--columns",
            multiple=True,
            metavar="COLUMN",
            help="An input column or a glob pattern; repeatable.",
        ),
        click.option(
            "--task",
            type=click.Choice(list_task_choices()),
            help="The task, or only the type of the targets. By default, inferred from the data.",
        ),
        click.option(
            "--rows",
            type=click.Choice(["steps", "samples"]),
            help="Whether a table row is one time step or one series.",
        ),
        click.option(
            "--image-size",
            type=click.IntRange(min=1),
            nargs=2,
            metavar="H W",
            help="Resize images to this height and width.",
        ),
        click.option(
            "--sample-rate",
            type=click.FloatRange(min=0),
            default=0,
            metavar="HZ",
            help="Resample audio to this rate, or state the rows per second of a table or array.",
        ),
        click.option("--recall", **step_count, help="Predict the target of K steps earlier."),
        click.option(
            "--keywords",
            metavar="A,B",
            callback=lambda _ctx, _parameter, text: text and tuple(map(str.strip, text.split(","))),
            help="The classes to detect. All others become _unknown_.",
        ),
        click.option(
            "--group",
            metavar="NAME",
            help="What must stay on one side of a split: a column, a regular expression on the "
            "path with one capture group, or `none`.",
        ),
        add_table_options,
    ]
    return combine_options(options)(command)


def resolve_model_path(model: Path | None) -> Path:
    """Return `model`, or if it is `None`, the newest `.hwrc` file in runs/."""
    if model is None:
        model = find_newest_model()
        print_stderr(f"Using the newest model, {model}")
    return model


def build_settings_options(*classes: type, skip: tuple[str, ...] = ()) -> Decorator:
    """Return a decorator that adds an option for each dataclass field that is not in `skip`.

    An omitted option is `None`. If several `classes` have a field, the first defines its option.
    """
    fields: dict[str, dict[type, dataclasses.Field]] = defaultdict(dict)
    for settings_class in classes:
        hints = get_type_hints(settings_class)
        for field in dataclasses.fields(settings_class):
            if field.name not in skip:
                hint = hints[field.name]
                fields[field.name].setdefault((get_args(hint) or (hint,))[0], field)
    return combine_options([_build_option(name, by_type) for name, by_type in fields.items()])


def _build_option(name: str, fields_by_type: dict[type, dataclasses.Field]) -> Decorator:
    flag = name.replace("_", "-")
    value_type, field = next(iter(fields_by_type.items()))
    if fields_by_type.keys() == {bool, float}:
        return _build_switch_or_float_option(
            name, " ".join(map(_format_help, fields_by_type.values()))
        )
    if value_type is bool:
        return click.option(f"--{flag}/--no-{flag}", default=None, help=_format_help(field))
    choices = field.metadata.get("choices")
    option_type = click.Choice(choices) if choices else value_type
    return click.option(f"--{flag}", type=option_type, help=_format_help(field))


def _format_help(field: dataclasses.Field) -> str:
    default = "" if field.default is None else f"  [default: {field.default}]"
    return field.metadata.get("help", "") + default


def _build_switch_or_float_option(name: str, help_text: str) -> Decorator:
    """Return `--NAME [FLOAT]` and `--no-NAME`, for a setting whose type depends on the model."""
    flag = name.replace("_", "-")

    def store_disabled(ctx: click.Context, _: click.Parameter, is_disabled: bool) -> None:
        ctx.meta[flag] = False if is_disabled else None

    def convert_value(ctx: click.Context, parameter: click.Parameter, text: Any) -> Any:
        if text is None:
            return ctx.meta[flag]
        return text == "on" or click.FLOAT.convert(text, parameter, ctx)

    value_option = click.option(
        f"--{flag}",
        is_flag=False,
        flag_value="on",
        metavar="[FLOAT]",
        callback=convert_value,
        help=help_text,
    )
    disable_option = click.option(
        f"--no-{flag}",
        is_flag=True,
        is_eager=True,
        expose_value=False,
        callback=store_disabled,
        help=f"Disable --{flag}.",
    )
    return combine_options([value_option, disable_option])
