"""Record which samples training held out, and recover them for evaluation."""

import base64
import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hwrc.data.conform import read_conforming
from hwrc.data.duplicates.fingerprints import find_training_data, record_fingerprints
from hwrc.data.groups import assign_groups
from hwrc.data.overlap import find_first_copies, hash_samples
from hwrc.data.readers.directories import list_files_recursively, read_directory
from hwrc.data.readers.guards import translate_read_errors
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.readers.registry import get_sample_kind
from hwrc.data.readers.source import DataSource
from hwrc.data.samples import Samples
from hwrc.data.splits import (
    MAX_CUT_WARMUP_STEPS,
    DataSplit,
    cut_series,
    has_segments,
    hold_out,
    is_split_in_time,
    segment_by_class,
    split_samples,
    take_segments,
)
from hwrc.errors import DataError, HwrcError
from hwrc.progress import log_info, shown, track_progress
from hwrc.text import format_count

TEST_FRACTION = 0.2


def split_test_set(samples: Samples, group: str | None) -> DataSplit:
    """Hold out the test split of data that has none. `group` is the value of `--group`."""
    split = split_samples(samples, TEST_FRACTION)
    if split.train.group_name:
        return split
    DataError.require(
        group in (None, "none"),
        f"--group {group}: no group can be held out, because there is only one, or a class or "
        "its copies would be missing from one side; use another grouping, or --test",
    )
    if samples.group_name:
        reason = f"no {samples.group_name} can be held out without losing a class"
    else:
        reason = "groups are disabled" if group else "no groups found"
    return split._replace(description=f"{split.description}; {reason}")


def record_holdout(
    source: DataSource, samples: Samples, train: Samples, holdout: Samples
) -> dict[str, Any]:
    """Return the `Dataset.origin` entries that locate `holdout` even after `samples` has grown."""
    record: dict[str, Any] = {}
    if is_split_in_time(samples, TEST_FRACTION) and not (train.group_name or has_segments(samples)):
        record["cuts"] = [len(series) for series in train.inputs]
    elif source.directory and set(train.sources).isdisjoint(holdout.sources):
        record["held_files"] = " ".join(map(_hash_file, dict.fromkeys(holdout.sources)))
    if not samples.has_step_targets and len(train) + len(holdout) < len(samples):
        # The samples that neither split has overlap the training samples.
        holdout_hashes = set(hash_samples(holdout))
        is_seen = [digest not in holdout_hashes for digest in hash_samples(samples)]
        train = samples.take(np.flatnonzero(is_seen))
    return record | {"fingerprints": record_fingerprints(train, holdout)}


def read_unseen_samples(
    source: DataSource, options: ReaderOptions, origin: Mapping[str, Any], data: str | Path
) -> Samples:
    """Read `source` without the training data in `origin`, and count what is excluded."""
    if source.directory and (files := _find_holdout_files(source.directory, origin)):
        holdout_files, other_count = files
        log_info(
            f"The model was trained on {data}: scoring only the "
            f"{format_count(len(holdout_files), 'file')} that it held out, and leaving out "
            f"{other_count:,}. To score newer files, put them in a separate directory."
        )
        read_holdout = partial(read_directory, source.directory, included_files=holdout_files)
        return replace(read_conforming(read_holdout, options, data), excluded_count=other_count)
    return remove_training_data(read_conforming(source.read_train, options, data), origin, data)


def remove_training_data(samples: Samples, origin: Mapping[str, Any], data: str | Path) -> Samples:
    """Return `samples`, read from `data`, without the training data that `origin` records."""
    checksum, fingerprints = samples.compute_checksum(), origin.get("fingerprints")
    if origin.get("checksum") != checksum == origin.get("test_checksum"):
        return samples
    unseen: Samples | None = samples
    splits = (
        _repeat_split(samples, origin) if samples.has_step_targets or not fingerprints else None
    )
    if splits and splits[0].compute_checksum() == origin.get("checksum"):
        unseen = splits[1]
    elif checksum == origin.get("checksum"):
        unseen = None
    elif fingerprints:
        unseen = _exclude_training_data(samples, find_training_data(samples, fingerprints))
    elif origin.get("checksum") is not None:
        log_info(
            f"Warning: the model has no fingerprints of its training data, so all of {data} is "
            "scored, including any samples that the model was trained on."
        )
    return _report_exclusion(samples, unseen, data, "training", "was trained")


def remove_adaptation_data(
    samples: Samples, origin: Mapping[str, Any], data: str | Path
) -> Samples:
    """Return `samples`, read from `data`, without the data that the model has adapted on."""
    for record in origin.get("adaptation_fingerprints", ()):
        unseen = _exclude_training_data(samples, find_training_data(samples, record))
        samples = _report_exclusion(samples, unseen, data, "adaptation", "adapted")
    return samples


def _report_exclusion(
    samples: Samples, unseen: Samples | None, data: str | Path, noun: str, verb: str
) -> Samples:
    """Log and count what `unseen` lacks of `samples`. Raise `DataError` if nothing remains."""
    if unseen is None:
        raise DataError(
            f"all of {data} is the model's {noun} data; evaluate on other data, or pass "
            "--include-training"
        )
    if count := _count_scored_rows(samples) - _count_scored_rows(unseen):
        amount = format_count(count, "step" if samples.has_step_targets else "sample")
        log_info(
            f"Leaving out {amount} of {data} that the model {verb} on. "
            "--include-training scores them."
        )
    return replace(unseen, excluded_count=samples.excluded_count + count)


def _count_scored_rows(samples: Samples) -> int:
    if not samples.has_step_targets:
        return len(samples)
    return sum(len(series) - samples.warmup_steps for series in samples.inputs)


def _exclude_training_data(
    samples: Samples, masks: np.ndarray | list[np.ndarray]
) -> Samples | None:
    """Return the samples or the runs of steps that `masks` does not mark, or `None` if none are.

    The training steps before a run are kept as its warm-up, as far as every run has them.
    """
    if isinstance(masks, list) and not samples.has_step_targets:
        masks = np.array([mask.mean() > 0.5 for mask in masks])
    if isinstance(masks, np.ndarray):
        return None if masks.all() else samples.take(np.flatnonzero(~masks))
    if not any(mask.any() for mask in masks):
        return samples
    for mask in masks:
        mask[: samples.warmup_steps] = True
    runs = [
        (index, start, end)
        for index, mask in enumerate(masks)
        for start, end in np.flatnonzero(np.diff(mask, prepend=True, append=True)).reshape(-1, 2)
    ]
    if not runs:
        return None
    warmup_steps = int(min(MAX_CUT_WARMUP_STEPS, *(start for _, start, _ in runs)))
    segments = [(index, slice(start - warmup_steps, end)) for index, start, end in runs]
    return replace(take_segments(samples, segments), warmup_steps=warmup_steps)


def _find_holdout_files(directory: Path, origin: Mapping[str, Any]) -> tuple[set[str], int] | None:
    """Return the held-out files in `directory`, if over half are there, and the others' count."""
    expected_hashes = set(origin.get("held_files", "").split())
    if not expected_hashes:
        return None
    files = list(filter(get_sample_kind, list_files_recursively(directory)))
    hashes = {file: _hash_file(file) for file in track_progress(files, "Finding test files")}
    if 2 * len(expected_hashes.intersection(hashes.values())) <= len(expected_hashes):
        return None
    holdout_files = {file for file in files if hashes[file] in expected_hashes}
    return holdout_files, len(files) - len(holdout_files)


def _hash_file(path: str) -> str:
    """Return the first 6 bytes of the file's SHA-256 as 8 base64 characters."""
    with translate_read_errors(path, "a sample"), Path(path).open("rb") as file:
        return base64.b64encode(hashlib.file_digest(file, "sha256").digest()[:6]).decode()


def _repeat_split(samples: Samples, origin: Mapping[str, Any]) -> tuple[Samples, Samples] | None:
    """Return `(train, holdout)` as `origin` records them, or `None` if `samples` does not fit.

    Steps appended to a recording since training go to the holdout.
    """
    if cuts := origin.get("cuts"):
        if not samples.has_step_targets:
            return None
        if samples.labels and len(cuts) > len(samples):
            samples = segment_by_class(samples, len(cuts))
        lengths = np.array([len(series) for series in samples.inputs])
        is_compatible = len(cuts) == len(lengths) and (lengths > cuts).all()
        return cut_series(samples, cuts) if is_compatible else None
    if origin.get("held_out"):
        with suppress(HwrcError), shown(False):  # Data that cannot be split is other data.
            if "fingerprints" in origin:
                samples = assign_groups(samples, origin.get("reader_options", {}).get("group"))
            else:  # A version-1 file's split kept only exact copies together.
                samples = replace(samples, groups=find_first_copies(samples), group_name="")
            return hold_out(samples, TEST_FRACTION)
    return None
