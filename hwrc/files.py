"""Atomic file output, and checks that an output does not overwrite an unrelated file."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from hwrc.errors import OutputPathError

_SIGNATURE_BYTES = 1024


def check_replaceable(path: Path) -> None:
    """Raise `OutputPathError` if `path` is read-only or not a regular file.

    A rename would replace such a path, although a plain write would not.
    """
    if path.exists():
        OutputPathError.require(
            path.is_file(), f"{path}: the output path is a directory or a device; pass a file path"
        )
        OutputPathError.require(
            os.access(path, os.W_OK), f"{path}: the file is read-only; choose another output path"
        )


def has_signature(source: Path | bytes, signature: bytes) -> bool:
    """Return whether the regex `signature` matches in the first 1,024 bytes of a file or buffer."""
    if isinstance(source, Path):
        if not source.is_file():
            return False
        with source.open("rb") as file:
            source = file.read(_SIGNATURE_BYTES)
    return re.search(signature, source[:_SIGNATURE_BYTES]) is not None


def check_overwrite(path: Path, signature: bytes) -> None:
    """Raise `OutputPathError` if `path` is a non-empty file that lacks the regex `signature`."""
    OutputPathError.require(
        not (path.is_file() and path.stat().st_size) or has_signature(path, signature),
        f"{path}: hwrc did not write this file, or wrote it as another kind of output; "
        "choose another output path, or delete the file",
    )


@contextmanager
def stage_output_files(paths: Sequence[str | Path]) -> Iterator[list[Path]]:
    """Yield a temporary path for each of `paths`, and rename them all if the block succeeds.

    Every file is synced to disk before the first rename. A replaced file keeps its permissions,
    and a symbolic link to it stays a link.
    """
    output_paths = list(map(Path, paths))
    for path in output_paths:
        check_replaceable(path)
    with ExitStack() as stack:
        renames = {}
        for path in output_paths:
            final_path = path.resolve()
            final_path.parent.mkdir(parents=True, exist_ok=True)
            directory = tempfile.TemporaryDirectory(dir=final_path.parent, prefix=".hwrc-")
            renames[Path(stack.enter_context(directory), path.name)] = final_path
        try:
            yield list(renames)
            for temporary_path, final_path in renames.items():
                with temporary_path.open("r+b") as file:
                    os.fsync(file.fileno())
                if final_path.exists():
                    shutil.copymode(final_path, temporary_path)
        except OSError as error:
            # The error of a failed write has no file name.
            if error.errno and not error.filename:
                error.filename = str(output_paths[0])
            raise
        try:
            _rename_files(renames)
        except KeyboardInterrupt:
            # Finish the remaining renames, so that old and new files are not mixed.
            _rename_files(renames)
            raise


@contextmanager
def stage_output_file(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds."""
    with stage_output_files([path]) as (temporary_path,):
        yield temporary_path


def write_atomically(path: str | Path, content: bytes | str) -> None:
    """Replace `path` with `content` in one atomic step. Text is encoded as UTF-8."""
    with stage_output_file(path) as temporary_path:
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)


def _rename_files(renames: Mapping[Path, Path]) -> None:
    for temporary_path, final_path in renames.items():
        if temporary_path.exists():
            temporary_path.replace(final_path)
