"""IDX files of MNIST and EMNIST."""

import gzip

import numpy as np
import pytest

from hwrc.data import load_dataset, load_inputs
from hwrc.errors import DataError
from hwrc.program.ports import ImageInput
from tests.data.helpers import DIGITS, IDX_FILES, LABELS, encode_idx


@pytest.mark.parametrize("layout", ["plain", "gzip", "dotted", "torchvision"])
def test_idx_directory_loads_in_every_layout(layout, write_file, tmp_path):
    for name, content in IDX_FILES.items():
        directory = "MNIST/raw/" * (layout == "torchvision")
        if layout != "gzip":
            write_file(
                directory + (name.replace("-idx", ".idx") if layout == "dotted" else name), content
            )
        if layout in ("gzip", "torchvision"):
            write_file(f"{directory}{name}.gz", gzip.compress(content))
    dataset = load_dataset(tmp_path)
    np.testing.assert_array_equal(dataset.train.inputs[..., 0], DIGITS[:4])
    np.testing.assert_array_equal(
        load_inputs([tmp_path], ImageInput(5, 4, 1)).inputs[..., 0], DIGITS[4:]
    )
    assert dataset.test.targets.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("train-images-idx3-ubyte", encode_idx(DIGITS[:4])[:-3], "declares 80 values but has 77"),
        ("train-images-idx3-ubyte", gzip.compress(encode_idx(DIGITS))[:-9], "cannot read"),
        ("train-images-idx3-ubyte", b"<html>", "not an IDX file"),
        ("train-labels-idx1-ubyte", encode_idx(LABELS), "4 images, but .* 6 labels"),
    ],
    ids=["short", "short gzip", "web page", "other labels"],
)
def test_corrupt_idx_files_are_rejected(name, content, message, write_file, tmp_path):
    for file in (IDX_FILES | {name: content}).items():
        write_file(*file)
    with pytest.raises(DataError, match=message):
        load_dataset(tmp_path)


def test_emnist_images_are_transposed_upright(write_file, tmp_path):
    for name, content in IDX_FILES.items():
        write_file("emnist-digits-" + name.replace("t10k", "test"), content)
    dataset = load_dataset(tmp_path)
    np.testing.assert_array_equal(dataset.train.inputs[..., 0], [x.T for x in DIGITS[:4]])
    np.testing.assert_array_equal(dataset.test.inputs[..., 0], [x.T for x in DIGITS[4:]])
