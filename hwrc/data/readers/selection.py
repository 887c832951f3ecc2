"""Select the files of a directory that are samples, and reject known unsupported formats."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from hwrc.data.labels import format_names
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.readers.predictions import is_prediction_file
from hwrc.data.readers.registry import SampleKind, get_reader_kind, get_sample_kind, get_suffix
from hwrc.errors import DataError
from hwrc.progress import log_info

_UNSUPPORTED_FORMATS: list[tuple[SampleKind | None, str, str]] = [
    ("images", "dng cr2 cr3 nef arw raf orf rw2 jxl jp2 dcm", "convert to JPEG or PNG"),
    ("audio", "m4a aac wma amr caf", "convert to WAV"),
    (None, "numbers", "save the sheet as CSV"),
    (None, "zip tar gz tgz bz2 xz 7z rar", "unpack it first"),
    (None, "pkl pickle pt jsonl arff tdms", "save the data as CSV or .npz"),
    (None, "mp4 mov avi mkv", "save the frames as images, or the audio as WAV"),
]
"""The sample kind, suffixes and remedy of formats with no reader. A registered reader wins."""

_METADATA_SUFFIXES = ("", "json")
_COMPANION_SUFFIXES = (*_METADATA_SUFFIXES, "cbor", "h5", "hdf5", "ods", "xls", "xlsm", "xlsx")

_UNSUPPORTED_KINDS = {
    s: kind for kind, suffixes, _ in _UNSUPPORTED_FORMATS for s in suffixes.split()
}
_REMEDIES = {s: remedy for _, suffixes, remedy in _UNSUPPORTED_FORMATS for s in suffixes.split()}


def reject_unsupported_files(files: Sequence[str]) -> None:
    """Raise `DataError` with a remedy if any of `files` is in a known format with no reader."""
    remedies = {
        file: _REMEDIES.get(get_suffix(file)) for file in files if not get_reader_kind(file)
    }
    if remedy := next(filter(None, remedies.values()), None):
        affected_files = [file for file in remedies if remedies[file] == remedy]
        raise DataError(f"hwrc cannot read {format_names(affected_files, 3)}; {remedy}")


def select_sample_files(
    files: Sequence[str], directory: str | Path, options: ReaderOptions
) -> list[str]:
    """Return the `files` of the sample kind that `options` expects, or else the most common one."""
    files = _drop_companion_tables(_drop_converted_originals(_drop_predictions(files)))
    kinds = [get_sample_kind(file) or _UNSUPPORTED_KINDS.get(get_suffix(file)) for file in files]
    counts = Counter(filter(None, kinds))
    if not counts:
        reject_unsupported_files(files)
        raise DataError(f"{directory} contains no images, audio files or tables")
    selected_kind = "images" if options.image_size else "audio" if options.sample_rate else None
    if selected_kind not in counts:
        # Media count double, so that a sidecar text file for each one is not the majority.
        selected_kind = max(counts, key=lambda kind: counts[kind] * (1 if kind == "tables" else 2))
    selected = [file for file, kind in zip(files, kinds, strict=True) if kind == selected_kind]
    # Skipping an unsupported sample would drop data, possibly most of a class.
    reject_unsupported_files(selected)
    if skipped := [file for file, kind in zip(files, kinds, strict=True) if kind != selected_kind]:
        log_info(f"Skipping files that are not {selected_kind}: {format_names(skipped, 3)}.")
    return selected


def _drop_predictions(files: Sequence[str]) -> Sequence[str]:
    """Return `files` without the CSV files that `hwrc run` wrote."""
    predictions = {file for file in files if is_prediction_file(file)}
    if predictions:
        log_info(f"Skipping predictions of `hwrc run`: {format_names(sorted(predictions), 3)}.")
    return [file for file in files if file not in predictions]


def _drop_companion_tables(files: Sequence[str]) -> Sequence[str]:
    """Return `files` without the files that have a table's suffix but are not recordings.

    Those are a WFDB record's signal file; workbooks, JSON and the like in a directory with at least
    as many plain tables; and metadata in a directory above the plain tables.
    """
    suffixes = {file: get_suffix(file) for file in files if get_sample_kind(file) == "tables"}
    records = {file.rpartition(".")[0] for file, suffix in suffixes.items() if suffix == "hea"}
    signal_files = {f for f, s in suffixes.items() if s in ("dat", "mat") and f[:-4] in records}
    plain_tables = [f for f, suffix in suffixes.items() if suffix not in _COMPANION_SUFFIXES]
    candidates = [f for f, suffix in suffixes.items() if suffix in _COMPANION_SUFFIXES]
    plain_counts, candidate_counts = (
        Counter(map(os.path.dirname, x)) for x in (plain_tables, candidates)
    )
    companions = [
        file
        for file, parent in zip(candidates, map(os.path.dirname, candidates), strict=True)
        if candidate_counts[parent] <= plain_counts[parent]
        or (
            suffixes[file] in _METADATA_SUFFIXES
            and any(d.startswith(parent + os.sep) for d in plain_counts)
        )
    ]
    if companions:
        log_info(
            f"Skipping files in another format than the tables: {format_names(companions, 3)}."
        )
    dropped = signal_files.union(companions)
    return [file for file in files if file not in dropped]


def _drop_converted_originals(files: Sequence[str]) -> Sequence[str]:
    """Return `files` without each raw, HEIC or similar file that has a converted copy."""
    originals = {
        file
        for file in files
        if _UNSUPPORTED_KINDS.get(suffix := get_suffix(file)) or suffix in ("heic", "heif")
    }
    if not originals:
        return files
    converted_stems = {
        file.rpartition(".")[0]
        for file in files
        if file not in originals and get_sample_kind(file) in ("images", "audio")
    }
    duplicates = {file for file in originals if file.rpartition(".")[0] in converted_stems}
    if duplicates:
        names = format_names(sorted(duplicates), 3)
        log_info(f"Skipping files that have a converted copy: {names}.")
    return [file for file in files if file not in duplicates]
