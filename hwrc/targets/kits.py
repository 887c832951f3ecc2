"""Writing a kit: a board's project files, with the model exported in the kit's format."""

import re
import tempfile
from pathlib import Path
from typing import Any

from hwrc.errors import OutputPathError, SettingsError
from hwrc.program import ModelFile
from hwrc.progress import log_info
from hwrc.targets import KITS_DIRECTORY
from hwrc.targets.exporting import export_model
from hwrc.targets.registry import get_kits
from hwrc.targets.writing import write_export

_SYMLINK_TEXT = re.compile(rb"(?:\.\./)+hwrc/([\w/]+\.py)")
"""The content of a symbolic link to a package module, as git checks one out on Windows."""


def export_kit(
    file: ModelFile, output_directory: str | Path, kit: str, **options: Any
) -> list[Path]:
    """Write `kit` and the exported model to `output_directory`, and return the paths written.

    The model's files replace those of an earlier export. Any other existing file is kept, as the
    user may have edited it. `options` are export options; a false value means the default.
    """
    output_directory, kits = Path(output_directory), get_kits()
    SettingsError.require(kit in kits, f"unknown kit {kit!r}; use one of {', '.join(kits)}")
    target, definition = kits[kit]
    defaults = {o.name: o.default for o in target.options} | dict(definition.fixed_options)
    overrides = {
        name: value for name, value in options.items() if value and value != defaults.get(name)
    }
    for name, value in overrides.items():
        SettingsError.require(
            name in definition.option_names,
            f"kit {kit!r} does not support {name}={value!r}; omit that option",
        )
    OutputPathError.require(
        output_directory.is_dir() or not output_directory.exists(),
        f"{output_directory} is a file; a kit needs a directory",
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        export_model(
            file,
            Path(temporary_directory, "model" + target.suffixes[0]),
            **definition.fixed_options,
            **overrides,
        )
        contents = _read_files(Path(temporary_directory))
    for name, content in _read_files(KITS_DIRECTORY / kit).items():
        path = output_directory / name
        if not path.exists():
            contents.setdefault(name, content)
        elif name not in contents and path.read_bytes() != content:
            log_info(
                f"Kept {path}, which differs from the kit's file. To replace it, delete it first."
            )
    return write_export(output_directory, contents)


def _read_files(directory: Path) -> dict[str, bytes]:
    """Return the content of each file in `directory` by name, following links into the package."""
    contents = {}
    for path in filter(Path.is_file, sorted(directory.iterdir())):
        content = path.read_bytes()
        if link := _SYMLINK_TEXT.fullmatch(content):
            content = (Path(__file__).parents[1] / link[1].decode()).read_bytes()
        contents[path.name] = content
    return contents
