"""The `hwrc export` command. Its format flags and kits come from the target registry."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from hwrc.cli import options
from hwrc.cli.output import print_json, print_line
from hwrc.errors import SettingsError
from hwrc.targets.base import Target
from hwrc.targets.registry import get_kits, get_targets


def _build_target_options() -> Iterator[options.Decorator]:
    """Yield the flag of each target, followed by its export options."""
    for target in get_targets().values():
        yield click.option(_format_flag(target.name), is_flag=True, help=target.help)
        for option in target.options:
            kind: Any = {"type": click.Choice(option.choices)} if option.choices else {}
            flag = _format_flag(option.name)
            yield click.option(flag, is_flag=not option.choices, help=option.help, **kind)


def _format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _select_target(flags: dict[str, Any], kit: str | None) -> Target:
    """Return the one target that `kit`, a format flag or an export option selects."""
    targets = get_targets()
    selected_names = {get_kits()[kit][0].name} if kit else set()
    for name, target in targets.items():
        parameter_names = [name.replace("-", "_"), *(option.name for option in target.options)]
        if any(flags[parameter_name] for parameter_name in parameter_names):
            selected_names.add(name)
    SettingsError.require(
        len(selected_names) == 1,
        f"choose one format: {', '.join(map(_format_flag, targets))} or --kit NAME; the options "
        f"select {' and '.join(sorted(selected_names)) or 'none'}",
    )
    return targets[selected_names.pop()]


@click.command("export")
@click.argument("model", type=options.PATH, required=False)
@options.combine_options(_build_target_options())
@click.option(
    "--kit",
    type=click.Choice(list(get_kits())),
    help="A directory with the model and the files that run it on a board.",
)
@click.option(
    "-o", "--output", type=click.Path(), help="A file or directory. Default: a new name in runs/."
)
@options.add_json_option
def export_model(
    model: Path | None, kit: str | None, output: str | None, as_json: bool, **flags: Any
) -> None:
    """Export a model to a target's format, alone or in a kit for a board."""
    from hwrc import progress
    from hwrc.jobs.exporting import export_model_file, export_model_kit

    target = _select_target(flags, kit)
    overrides = {option.name: flags[option.name] for option in target.options if flags[option.name]}
    model = options.resolve_model_path(model)
    with progress.shown():
        if kit:
            paths = export_model_kit(model, kit, output, **overrides)
        else:
            paths = export_model_file(model, target, output, **overrides)
    if as_json:
        print_json({"model": model, "paths": paths})
        return
    print_line(f"Saved {', '.join(map(str, paths))}")
    if kit:
        print_line(f"{paths[0].with_name('README.md')} describes how to run it")
