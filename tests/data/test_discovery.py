"""Finding a data set's own test split."""

import numpy as np
import pytest

from hwrc.data import load_dataset
from hwrc.errors import DataError
from tests.data.helpers import CSV_LINES, write_class_directories


def test_extra_directory_next_to_splits_is_reported(write_file, tmp_path, read_log):
    for i, split in enumerate(["train", "test", "val"]):
        write_file(f"{split}/log.csv", "y\n" + "\n".join(map(str, np.sin(np.arange(50) + 50 * i))))
    load_dataset(tmp_path, horizon=1)
    assert "Skipping 'val/'" in read_log()
    (tmp_path / "val").rename(tmp_path / "train_2")
    with pytest.raises(DataError, match="several training directories"):
        load_dataset(tmp_path, horizon=1)


def test_train_and_test_tables_in_one_directory_are_splits(write_file, tmp_path):
    write_file("room_train.csv", "".join(CSV_LINES))
    write_file("room_test.csv", "".join(CSV_LINES[:31]))
    assert len(load_dataset(tmp_path, target=["y"]).test.inputs[0]) == 30


@pytest.mark.parametrize(
    ("train", "test"),
    [("Training", "Testing"), ("seg_train/seg_train", "seg_test"), ("train set", "val set")],
)
def test_split_directories_are_not_classes(train, test, tmp_path):
    write_class_directories(tmp_path / train)
    write_class_directories(tmp_path / test, count=1)
    dataset = load_dataset(tmp_path)
    assert (dataset.train.labels, len(dataset.train), len(dataset.test)) == (("cat", "dog"), 6, 2)
