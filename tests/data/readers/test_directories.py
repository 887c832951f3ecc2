"""Class directories, and the selection of their sample files."""

import numpy as np
import pytest

from hwrc.data import load_dataset
from hwrc.errors import DataError
from tests.data.helpers import FRAME, ROWS, VALUES, assert_samples_equal, write_class_directories


def test_timestamp_column_is_excluded_despite_one_short_recording(write_csv, tmp_path):
    for i in range(6):
        write_csv(FRAME.assign(Zeit=ROWS / 50)[i : 50 if i else 5], f"{i % 2}/{i}.csv")
    assert load_dataset(tmp_path).train.channel_names == ("a", "b", "y")


def test_recordings_take_class_from_directory_or_column(write_csv, tmp_path):
    for i in range(10):
        label = ("idle", "wave")[i // 5]
        frame = FRAME[["b", "a"] if i % 2 else ["a", "b"]][i : 2 * i + 20].assign(time=0.1)
        write_csv(frame, f"classes/{label}/{i}.csv", sep=";" if i % 3 else ",")
        write_csv(frame.assign(gesture=label), f"flat/{i}.csv")
    by_directory = load_dataset(tmp_path / "classes").train
    assert_samples_equal(by_directory, load_dataset(tmp_path / "flat", target="gesture").train)
    for series, target in zip(by_directory.inputs, by_directory.targets, strict=True):
        i = len(series) - 20
        np.testing.assert_array_equal(series, VALUES[i : 2 * i + 20, :2])
        assert target == i // 5
    with pytest.raises(DataError, match=r"no class directories.*--target"):
        load_dataset(tmp_path / "flat")
    write_csv(FRAME[["a"]], "classes/idle/short.csv")
    with pytest.raises(DataError, match=r"short\.csv has no column 'b'"):
        load_dataset(tmp_path / "classes")


def test_column_encoding_directory_class_is_excluded(write_csv, tmp_path, read_log):
    for i in range(6):
        write_csv((FRAME + i).assign(activity=i % 2), f"logs/{'ab'[i % 2]}/{i}.csv")
    assert load_dataset(tmp_path / "logs").train.channel_names == ("a", "b", "y")
    assert "'activity' (a copy of the target)" in read_log()


def test_hidden_files_are_skipped_and_classes_sort_naturally(tmp_path, write_file, read_log):
    write_class_directories(tmp_path, labels=("size10", "size2", "train", ".cache", "__MACOSX"))
    for name in (".DS_Store", "size2/._0.png", "size2/Thumbs.db", "size2/notes.txt"):
        write_file(name, "not a sample")
    (tmp_path / "size2" / "loop").symlink_to(tmp_path / "size2")
    dataset = load_dataset(tmp_path)
    assert dataset.train.labels == ("size2", "size10", "train")
    assert len(dataset.train) + len(dataset.test) == 9
    assert "notes.txt" in read_log()


def test_original_with_converted_copy_is_skipped(tmp_path, write_file):
    write_class_directories(tmp_path)
    write_file("cat/0.HEIC", "the same photo")
    write_file("cat/1.CR2", "the same photo")
    dataset = load_dataset(tmp_path)
    assert len(dataset.train) + len(dataset.test) == 6


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["cat/1.png", "dog/1.DNG"], "DNG'; convert to JPEG"),
        (["yes/1.wav", "no/1.m4a"], "m4a'; convert to WAV"),
        (["cats.zip", "dogs.zip"], "dogs.zip'; unpack it"),
        (["idle/1.numbers", "walk/1.numbers"], "save the sheet as CSV"),
    ],
)
def test_unsupported_sample_formats_are_rejected_not_skipped(names, message, write_file, tmp_path):
    for name in names:
        write_file(name, "a sample")
    with pytest.raises(DataError, match=message):
        load_dataset(tmp_path)


def test_classes_nested_in_subject_directories_log_warning(tmp_path, read_log):
    write_class_directories(tmp_path, labels=("p1/cat", "p1/dog", "p2/cat", "p2/dog"))
    assert load_dataset(tmp_path).train.labels == ("p1", "p2")
    assert "Each contains 'cat', 'dog'" in read_log()


def test_class_directory_names_are_nfc_normalized(tmp_path):
    labels = load_dataset(
        write_class_directories(tmp_path, labels=("cafe\u0301", "tea"))
    ).train.labels
    assert labels == ("caf\u00e9", "tea")
