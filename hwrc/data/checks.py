"""Checks before training, for data that is unusable or whose score would mislead."""

from pathlib import Path

import numpy as np

from hwrc.data.labels import format_names
from hwrc.data.overlap import estimate_overlap_fraction, hash_samples
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.samples import Samples
from hwrc.errors import DataError, SettingsError
from hwrc.progress import log_info

IMBALANCE_RATIO = 5
"""The ratio of the largest to the smallest class count from which a warning is logged."""


def check_options_applied(train: Samples, options: ReaderOptions, data: str | Path) -> None:
    """Raise `SettingsError` if the reader that produced `train` ignored one of `options`."""
    is_ignored = {
        "--target": options.target_names and not train.target_names,
        "--columns": options.input_names and not train.channel_names,
        "--task": options.target_type and (options.target_type == "classes") != bool(train.labels),
        "--image-size": options.image_size and train.kind != "images",
        "--sample-rate": options.step_rate and not train.step_rate,
    }
    for flag in is_ignored:
        SettingsError.require(not is_ignored[flag], f"{flag} does not apply to {data}; remove it")


def check_samples_differ(train: Samples) -> None:
    """Raise `DataError` if all inputs of `train` are equal, as those of a covered camera are."""
    if len(train) > 1 and not train.has_step_targets:
        first_sample = train.inputs[0]
        DataError.require(
            any(not np.array_equal(sample, first_sample) for sample in train.inputs),
            f"all {len(train):,} samples are identical; training needs inputs that differ",
        )


def warn_about_test_overlap(train: Samples, test: Samples) -> None:
    """Log a warning if `test`, a split that the user chose, shares data with `train`."""
    train_hashes = set(hash_samples(train))
    count = sum(digest in train_hashes for digest in hash_samples(test))
    if count == len(test):
        log_info("Warning: the test data is training data, so its score is no test score.")
    elif count:
        log_info(
            f"Warning: {count:,} of the {len(test):,} test samples are in the training data too."
        )
    elif test.has_step_targets and (fraction := estimate_overlap_fraction(train, test)):
        log_info(f"Warning: about {fraction:.0%} of the test steps are in the training data too.")


def check_recordings_disjoint(train: Samples, holdout: Samples) -> None:
    """Raise `DataError` if `holdout` repeats steps of `train`, as exports of one log do."""
    fraction = estimate_overlap_fraction(train, holdout)
    DataError.require(
        not fraction,
        f"the recordings overlap: about {fraction:.0%} of the held-out steps are also training "
        "steps; remove the repeated rows, or specify the test data with --test",
    )


def check_class_coverage(train: Samples, test: Samples, data: str | Path) -> None:
    """Reject a class that is only in `test`, and warn of untested or imbalanced classes."""
    train_counts, test_counts = train.count_classes(), test.count_classes()
    labels = np.array(train.labels, object)
    is_test_only = (train_counts == 0) & (test_counts > 0)
    DataError.require(
        not is_test_only.any(),
        f"{data} has the classes {format_names(labels[is_test_only])} only in the held-out test "
        "split; add samples of each class throughout the data, or specify test data with --test",
    )
    if not test_counts.all():
        untested_labels = format_names(labels[test_counts == 0])
        log_info(f"Warning: the test data has no {untested_labels} to score.")
    if train_counts.max() >= IMBALANCE_RATIO * train_counts.min():
        majority, minority = train_counts.argmax(), train_counts.argmin()
        log_info(
            f"Warning: the training data has {train_counts[majority]:,} of {labels[majority]!r} "
            f"but only {train_counts[minority]:,} of {labels[minority]!r}. Always predicting "
            f"{labels[majority]!r} would score {test_counts[majority] / test_counts.sum():.0%}, "
            "so check the per-class scores."
        )
