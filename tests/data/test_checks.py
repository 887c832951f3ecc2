"""Errors and warnings for unusable data and misleading splits."""

import itertools

import pandas as pd
import pytest
from PIL import Image

from hwrc.data import load_dataset
from hwrc.errors import DataError
from tests.data.helpers import (
    FRAME,
    RNG,
    write_numbered_images,
)


@pytest.mark.parametrize("splits", [["."], ["train", "test"]])
def test_identical_images_are_rejected(splits, tmp_path):
    for split, label, i in itertools.product(splits, "ab", range(3)):
        (tmp_path / split / label).mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 2)).save(tmp_path / split / label / f"{i}.png")
    with pytest.raises(DataError, match="all 6 samples are identical"):
        load_dataset(tmp_path)


def test_warning_counts_test_images_present_in_training_data(tmp_path, read_log):
    write_numbered_images(tmp_path / "train", {"a": 3, "b": 3})
    write_numbered_images(tmp_path / "test", {"a": 2, "b": 2}, start=5)
    load_dataset(tmp_path)
    assert "1 of the 4 test samples are in the training data too" in read_log()


def test_single_image_class_is_trained_with_untested_warning(tmp_path, read_log):
    dataset = load_dataset(write_numbered_images(tmp_path, {"a": 20, "b": 5, "c": 1}))
    assert dataset.train.count_classes().tolist() == [16, 4, 1]
    log = read_log()
    assert "the test data has no 'c'" in log
    assert "Always predicting 'a' would score 80%" in log


def test_warning_reports_test_rows_present_in_training_data(write_csv, read_log):
    load_dataset(write_csv(FRAME[:50]), write_csv(FRAME[50:], "later.csv"), target="y")
    assert "Warning" not in read_log()
    load_dataset(write_csv(FRAME[:80]), write_csv(FRAME, "grown.csv"), target="y")
    assert "about 65% of the test steps are in the training data" in read_log()


@pytest.mark.parametrize("step", [100, 300])
def test_overlapping_exports_of_one_log_are_rejected(write_csv, tmp_path, step):
    log = pd.DataFrame({"a": RNG.normal(size=1000)})
    for rows in range(600, 1001, step):
        write_csv(log[:rows], f"logs/{rows}.csv")
    with pytest.raises(DataError, match="the recordings overlap"):
        load_dataset(tmp_path / "logs", horizon=1)
