"""CIFAR-10 and CIFAR-100 in every published layout."""

import pickle
import struct
import tarfile

import numpy as np
import pytest

from hwrc.data import load_dataset
from hwrc.errors import DataError
from tests.data.helpers import LABELS, RNG

PHOTOS = RNG.integers(0, 256, (6, 32, 32, 3), np.uint8)


def pickle_python2_batch(planes, key, labels):
    """Return the opcodes with which Python 2 pickled a dictionary of an array and a list."""

    def encode_string(content):
        return b"T" + struct.pack("<I", len(content)) + content

    dtype = (
        b"cnumpy\ndtype\n"
        + encode_string(b"u1")
        + b"K\0K\1\x87R(K\3"
        + encode_string(b"|")
        + b"NNNK\0K\0K\0tb"
    )
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85" + encode_string(b"b")
    array += (
        b"\x87R(K\1K"
        + bytes([len(labels)])
        + b"M\0\x0c\x86"
        + dtype
        + b"\x89"
        + encode_string(planes)
        + b"tb"
    )
    numbers = b"](" + b"".join(b"K" + bytes([label]) for label in labels) + b"e"
    return b"\x80\2}(" + encode_string(b"data") + array + encode_string(key) + numbers + b"u."


def create_cifar_files(class_count, is_binary):
    planes = [photo.transpose(2, 0, 1).tobytes() for photo in PHOTOS]
    if class_count == 10:
        batches = {f"data_batch_{i + 1}": [i] for i in range(5)} | {"test_batch": [5]}
        names, key, coarse = ("batches.meta", "batches.meta.txt"), "label", b""
    else:
        batches = {"train": range(5), "test": [5]}
        names, key, coarse = ("meta", "fine_label_names.txt"), "fine_label", b"\x09"
    if is_binary:
        return {names[1]: b"ant\nbee\ncat\n\n"} | {
            f"{name}.bin": b"".join(coarse + bytes([LABELS[i]]) + planes[i] for i in rows)
            for name, rows in batches.items()
        }
    return {names[0]: pickle.dumps({f"{key}_names": ["ant", "bee", "cat"]}, 2)} | {
        name: pickle_python2_batch(
            b"".join(planes[i] for i in rows), f"{key}s".encode(), LABELS[rows]
        )
        for name, rows in batches.items()
    }


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("class_count", [10, 100])
def test_cifar_loads_from_archive_and_extracted_directory(
    class_count, is_binary, write_file, tmp_path
):
    for name, content in create_cifar_files(class_count, is_binary).items():
        directory = write_file(f"unpacked/cifar/{name}", content).parent
    archive_path = write_file(f"packed/cifar-{class_count}.tar.gz", b"")
    with tarfile.open(archive_path, "w:gz") as archive:
        archive.add(directory, "cifar")
    for path in (directory, directory.parent, archive_path, archive_path.parent):
        dataset = load_dataset(path)
        np.testing.assert_array_equal(dataset.train.inputs, PHOTOS[:5])
        assert dataset.train.targets.tolist() == LABELS[:5].tolist()
        assert [dataset.test.labels[y] for y in dataset.test.targets] == ["cat"]


def test_cifar_loads_fortran_order_array(write_file, tmp_path):
    planes = np.asfortranarray(PHOTOS.transpose(0, 3, 1, 2).reshape(6, -1))
    batch = pickle.dumps({"data": planes, "fine_labels": LABELS.tolist()}, protocol=4)
    for file in (create_cifar_files(100, False) | {"train": batch}).items():
        write_file(*file)
    np.testing.assert_array_equal(load_dataset(tmp_path).train.inputs, PHOTOS)


def test_cifar_pickle_cannot_run_code(write_file, tmp_path):
    marker = tmp_path / "made"
    for file in (
        create_cifar_files(100, False) | {"train": f"cos\nmkdir\n(V{marker}\ntR."}
    ).items():
        write_file(*file)
    with pytest.raises(DataError, match=r"the pickle calls os\.mkdir"):
        load_dataset(tmp_path)
    assert not marker.exists()
