"""Read directories with one image, audio file or table per sample."""

import itertools
import os
import unicodedata
from collections.abc import Container, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hwrc.data.labels import encode_names, format_names, get_natural_sort_key
from hwrc.data.readers.audio import read_audio_files
from hwrc.data.readers.edge_impulse import LABELS_FILE_NAME, read_csv_step_rate, read_listed_labels
from hwrc.data.readers.file_names import infer_name_labels
from hwrc.data.readers.guards import translate_read_errors
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.readers.registry import get_sample_kind, get_suffix
from hwrc.data.readers.selection import select_sample_files
from hwrc.data.samples import Samples
from hwrc.errors import DataError
from hwrc.progress import log_info

_IGNORED_NAMES = (
    "__macosx",
    "__pycache__",
    "@eadir",
    "thumbs.db",
    "desktop.ini",
    "readme.txt",
    "readme",
    "license",
    "makefile",
    "records",
    "annotators",
    LABELS_FILE_NAME,
)


def list_directory(directory: str | Path) -> tuple[list[str], list[str]]:
    """Return the paths of `(subdirectories, files)`, in natural order, without hidden entries."""
    with translate_read_errors(directory, "a directory"), os.scandir(directory) as scanner:
        entries = [
            entry
            for entry in scanner
            if not entry.name.startswith((".", "~$")) and entry.name.lower() not in _IGNORED_NAMES
        ]
    entries.sort(key=lambda entry: get_natural_sort_key(entry.name))
    return [e.path for e in entries if e.is_dir()], [e.path for e in entries if not e.is_dir()]


def list_files_recursively(
    directory: str | Path, ancestors: frozenset[Path] = frozenset()
) -> list[str]:
    """Return the visible files under `directory`, following symlinks but not to `ancestors`."""
    real_path = Path(directory).resolve()
    if real_path in ancestors:
        return []
    subdirectories, files = list_directory(directory)
    for subdirectory in subdirectories:
        files += list_files_recursively(subdirectory, ancestors | {real_path})
    return files


def read_sample_files(files: Sequence[str], options: ReaderOptions) -> Samples:
    """Read one sample from each of `files`, which all have the same sample kind."""
    kind = get_sample_kind(files[0])
    if kind == "audio":
        return read_audio_files(files, options)
    if kind == "images":
        from hwrc.data.readers.images import read_image_files

        return Samples(read_image_files(files, options), sources=tuple(files))
    from hwrc.data.readers.tabular import read_table_files

    return read_table_files(files, options)


def read_directory(
    directory: Path, options: ReaderOptions, included_files: Container[str] | None = None
) -> Samples:
    """Read samples labelled by their top-level subdirectory, their names or a target column.

    If `included_files` is given, no other file is opened.
    """
    subdirectories, top_level_files = list_directory(directory)
    files_by_directory = {path: list_files_recursively(path) for path in subdirectories}
    # macOS stores file names with decomposed accents.
    class_names = {path: unicodedata.normalize("NFC", Path(path).name) for path in subdirectories}
    file_classes = {
        file: class_names[path] for path in subdirectories for file in files_by_directory[path]
    }
    files = [*top_level_files, *file_classes]
    if included_files is not None:
        files = [file for file in files if file in included_files]
    files = select_sample_files(files, directory, options)
    has_tables = get_sample_kind(files[0]) == "tables"
    if not options.is_labelled or (has_tables and (options.target_names or options.horizon)):
        return read_sample_files(files, options)
    if not any(file in file_classes for file in files):
        class_names, file_classes = {}, _label_files(directory, files, options, has_tables)
    if unlabelled_files := [file for file in files if file not in file_classes]:
        names = format_names(unlabelled_files, 3)
        log_info(f"Skipping files outside the class directories: {names}.")
        files = [file for file in files if file in file_classes]
    targets, labels = encode_names(file_classes[file] for file in files)
    empty_classes = [name for name in class_names.values() if name not in labels]
    if empty_classes and included_files is None:
        log_info(f"Skipping class directories with no samples: {format_names(empty_classes)}.")
    _warn_about_nested_classes(files_by_directory)
    samples = read_sample_files(files, replace(options, is_labelled=False))
    step_rate = samples.step_rate or read_csv_step_rate(Path(files[0]))
    samples = replace(samples, targets=targets, labels=labels, step_rate=step_rate)
    if has_tables and not options.input_names and not options.has_fixed_inputs:
        from hwrc.data.tables.targets import drop_target_copies

        samples = drop_target_copies(samples)
    is_file_per_class = has_tables and len(files) == len(labels) > 1
    return _split_class_recordings(samples, options) if is_file_per_class else samples


def _split_class_recordings(samples: Samples, options: ReaderOptions) -> Samples:
    """Make one recording per class splittable, as whole recordings cannot be held out.

    Blank lines separate captures, as in Arduino's gesture tutorials, and each becomes a sample.
    Without them every step is labelled, so that the recordings are split in time.
    """
    assert isinstance(samples.targets, np.ndarray)
    lengths = [
        _find_capture_lengths(path, len(series))
        for path, series in zip(samples.sources, samples.inputs, strict=True)
    ]
    if min(map(len, lengths)) > 1:
        captures = [
            capture
            for series, sizes in zip(samples.inputs, lengths, strict=True)
            for capture in np.split(series, np.cumsum(sizes[:-1]))
        ]
        log_info(f"Reading {len(captures):,} captures, which blank lines separate, as samples.")
        repeated = samples.take(np.repeat(np.arange(len(samples)), list(map(len, lengths))))
        return replace(repeated, inputs=captures, sources=())
    if options.has_fixed_inputs and not options.has_step_targets:
        return samples
    pairs = zip(samples.inputs, samples.targets, strict=True)
    return replace(samples, targets=[np.full(len(series), target) for series, target in pairs])


def _find_capture_lengths(path: str, row_count: int) -> list[int]:
    """Return the row count of each block between blank lines in `path`, or else `[row_count]`."""
    if get_suffix(path) not in ("csv", "tsv", "txt"):
        return [row_count]
    lines = Path(path).read_bytes().splitlines()
    blocks = itertools.groupby(lines, lambda line: bool(line.strip()))
    lengths = [len(list(block)) for has_text, block in blocks if has_text]
    header_count = sum(lengths) - row_count
    lengths[0] -= header_count
    lengths = list(filter(None, lengths))
    # Blank lines between single rows are line endings that were converted twice.
    return lengths if header_count in (0, 1) and min(lengths) > 1 else [row_count]


def _label_files(
    directory: Path, files: Sequence[str], options: ReaderOptions, has_tables: bool
) -> dict[str, str]:
    """Return the class of each of `files`, from Edge Impulse's list or from the file names."""
    if labels := read_listed_labels(directory, files):
        return labels
    labels = infer_name_labels(
        files, allows_one_class=options.has_fixed_inputs, allows_one_file_per_class=has_tables
    )
    if labels is None:
        raise DataError(
            f"{directory} has no class directories; put each class in its own subdirectory, "
            "or name each file after its class, as in wave.1"
            + Path(files[0]).suffix
            + ", or specify the column to predict with --target" * has_tables
        )
    log_info(f"Taking the classes from the file names: {format_names(sorted({*labels.values()}))}.")
    return labels


def _warn_about_nested_classes(files_by_directory: dict[str, list[str]]) -> None:
    """Log a warning if all class directories have several subdirectory names in common.

    `person/class/` cannot be distinguished from `class/day/`, so this is not an error.
    """
    nested_names = [
        {
            name
            for parent in set(map(os.path.dirname, files))
            for name in Path(parent).relative_to(directory).parts[:1]
        }
        for directory, files in files_by_directory.items()
    ]
    if len(nested_names) > 1 and len(common_names := set.intersection(*nested_names)) > 1:
        log_info(
            "Warning: the classes are the top-level directories, such as "
            f"{Path(min(files_by_directory)).name!r}. Each contains "
            f"{format_names(sorted(common_names), 4)}; if those are the classes, move them to "
            "the top level."
        )
