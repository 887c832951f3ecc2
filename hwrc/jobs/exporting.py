"""The job of `hwrc export`: choose and validate the output path, and write the export."""

import os
import re
from pathlib import Path
from typing import Any

from hwrc.errors import OutputPathError
from hwrc.inference import load_model
from hwrc.runs import check_output_path, reserve_output_path
from hwrc.targets.base import Target
from hwrc.targets.writing import check_export_path


def export_model_file(
    model_path: Path, target: Target, output: str | None, **options: Any
) -> list[Path]:
    """Export the `.hwrc` file at `model_path` to `target`, and return the paths written.

    `output` is a file, a directory, or `None` for a new name in runs/.
    """
    model = load_model(model_path)
    requested_path = _resolve_output_path(model_path, target, output) if output else None
    with reserve_output_path(requested_path, model_path.stem, target.output_suffixes) as path:
        return model.export(path, target.name, **options)


def export_model_kit(model_path: Path, kit: str, output: str | None, **options: Any) -> list[Path]:
    """Write `kit` with the `.hwrc` file at `model_path`, and return the paths written.

    `output` is a directory, or `None` for a new directory in runs/.
    """
    model = load_model(model_path)
    with reserve_output_path(
        Path(output) if output else None, f"{model_path.stem}-{kit}", [""]
    ) as path:
        return model.export_kit(path, kit, **options)


def _resolve_output_path(model_path: Path, target: Target, output: str) -> Path:
    path, suffix = Path(output), target.suffixes[0]
    if path.is_dir() or not path.suffix or output.endswith(("/", os.sep)):
        # Makefiles and IDEs mishandle spaces in file names.
        path /= re.sub(r"[^\w.-]+", "_", model_path.stem) + suffix
        check_export_path(path)
    check_output_path(path, [model_path])
    OutputPathError.require(
        path.suffix in target.suffixes,
        f"{path}: the {target.name} format writes a {suffix} file; pass one, or a directory",
    )
    return path
