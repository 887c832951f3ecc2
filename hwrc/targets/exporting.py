"""Exporting a model through the target registry."""

from pathlib import Path
from typing import Any

from hwrc.errors import SettingsError
from hwrc.program import ModelFile
from hwrc.targets.registry import find_target, get_target, get_targets


def export_model(
    file: ModelFile, path: str | Path, format: str | None = None, **options: Any
) -> list[Path]:
    """Export `file` to `path`, and return the paths of all files written.

    `format` is a target's name, by default the one that the suffix of `path` selects. `options`
    are those of that target.
    """
    target = get_target(format) if format else find_target(Path(path))
    if target is None:
        raise SettingsError(
            f"{path}: the suffix selects no export format; "
            f"pass format, which is one of {', '.join(get_targets())}"
        )
    option_names = [option.name for option in target.options]
    for name in options:
        SettingsError.require(
            name in option_names,
            f"export format {target.name!r} has no option {name!r}; "
            f"its options are: {', '.join(option_names) or 'none'}",
        )
    target.check_program(file.program, **options)
    return target.export_model(file, Path(path), **options)
