"""Output paths: validation of a path from the user, and unique default paths in runs/."""

import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from hwrc.errors import ModelFileError, OutputPathError
from hwrc.files import check_overwrite, check_replaceable

RUNS_DIRECTORY = Path("runs")
_MODEL_SIGNATURE = rb'(?s)\A.{0,250}"hwrc"'
_MAX_STEM_LENGTH = 60


def check_output_path(
    path: Path, inputs: Iterable[str | Path | None] = (), signature: bytes = b""
) -> None:
    """Raise `OutputPathError` if `path` is not writable or is one of the command's `inputs`.

    An existing file must also match the regex `signature`. This protects the first input when the
    output name is omitted, as in `-o photos/*.jpg`.
    """
    check_replaceable(path)
    if path.exists():
        for source in filter(None, inputs):
            OutputPathError.require(
                not (Path(source).exists() and _is_input_file(path, Path(source))),
                f"{path}: this file is an input of the command; choose another output path",
            )
        check_overwrite(path, signature)
    directory = next(parent for parent in path.absolute().parents if parent.exists())
    try:
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise OutputPathError(
            f"{path}: cannot write in {directory} ({error.strerror}); choose another output path"
        ) from None


def check_model_output_path(path: Path | None, inputs: Iterable[str | Path | None]) -> None:
    """Validate the output `path` of a model file. If it is `None`, check that runs/ is writable."""
    # A file with the .hwrc suffix may be replaced even if it is corrupt.
    has_model_suffix = path and path.suffix.lower() == ".hwrc"
    check_output_path(
        path or RUNS_DIRECTORY / ".model", inputs, b"" if has_model_suffix else _MODEL_SIGNATURE
    )


def _is_input_file(path: Path, source: Path) -> bool:
    """Return whether `path` is the file `source`, or a data file in the directory `source`."""
    if source.resolve() in path.resolve().parents:
        from hwrc.data.readers.registry import get_sample_kind

        return bool(get_sample_kind(str(path)))
    return path.samefile(source)


@contextmanager
def reserve_output_path(
    requested_path: Path | None, stem: str, suffixes: Sequence[str]
) -> Iterator[Path]:
    """Yield the requested path, or else a path in runs/ that is unused for all of `suffixes`.

    The default path ends in `suffixes[0]`. A lock directory reserves it until the block exits,
    so concurrent processes get different paths.
    """
    if requested_path:
        yield requested_path
        return
    RUNS_DIRECTORY.mkdir(exist_ok=True)
    stem = re.sub(r"[^\w-]+", "_", stem)[:_MAX_STEM_LENGTH]
    for number in count(1):
        name = stem if number == 1 else f"{stem}-{number}"
        lock_directory = RUNS_DIRECTORY / f".{name}.claim"
        try:
            lock_directory.mkdir()
        except FileExistsError:
            continue
        try:
            if not any((RUNS_DIRECTORY / (name + suffix)).exists() for suffix in suffixes):
                yield RUNS_DIRECTORY / (name + suffixes[0])
                return
        finally:
            lock_directory.rmdir()


def find_newest_model() -> Path:
    """Return the most recently modified `.hwrc` file in runs/."""
    paths = list(RUNS_DIRECTORY.glob("*.hwrc"))
    ModelFileError.require(
        paths,
        f"no model was specified and {RUNS_DIRECTORY}/ has no .hwrc file; "
        "pass one, or run `hwrc train`",
    )
    return max(paths, key=lambda path: path.stat().st_mtime_ns)
