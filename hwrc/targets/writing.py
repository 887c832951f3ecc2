"""Writing an export's files atomically, without overwriting files that hwrc did not generate."""

from collections.abc import Mapping
from pathlib import Path

from hwrc.files import check_overwrite, has_signature, stage_output_files

_SIGNATURE = rb"(?is)written by hwrc|^\x08.\x12\x04hwrc"
"""Text in a source file's opening comment, or an ONNX file's version and producer fields."""


def write_export(output_directory: Path, contents: Mapping[str, bytes]) -> list[Path]:
    """Write all of `contents`, by file name, or none, and return the paths.

    Raise `OutputPathError` if a generated file would replace a user's file, such as a `main.c`.
    """
    paths = [output_directory / name for name in contents]
    for path, content in zip(paths, contents.values(), strict=True):
        if has_signature(content, _SIGNATURE):
            check_export_path(path)
    with stage_output_files(paths) as temporary_paths:
        for temporary_path, content in zip(temporary_paths, contents.values(), strict=True):
            temporary_path.write_bytes(content)
    return paths


def check_export_path(path: Path) -> None:
    """Raise `OutputPathError` if `path` is a non-empty file that no export wrote."""
    check_overwrite(path, _SIGNATURE)


def is_generated(path: Path) -> bool:
    """Return whether `path` is a file that an export wrote."""
    return has_signature(path, _SIGNATURE)
