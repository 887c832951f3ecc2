"""Read IDX files, plain or gzipped: the format of MNIST, Fashion-MNIST and EMNIST."""

import gzip
import math
import re
from functools import partial
from pathlib import Path

import numpy as np

from hwrc.data.arrays import images_from_arrays
from hwrc.data.labels import format_names
from hwrc.data.readers.guards import check_data_size, translate_read_errors
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.readers.source import DataSource
from hwrc.data.samples import Samples
from hwrc.errors import DataError

_FILE_NAME = re.compile(r".*(idx\d?[-._]ubyte|\.idx\d?)(\.gz)?", re.IGNORECASE)


def is_idx_file(path: Path) -> bool:
    return bool(_FILE_NAME.fullmatch(path.name))


def find_idx_dataset(files: list[Path]) -> DataSource | None:
    """Return the training and test splits among `files`, or `None` if none has IDX images."""
    image_files = {
        stem: path for path in filter(is_idx_file, files) if "images" in (stem := _get_stem(path))
    }
    if not image_files:
        return None
    if len(image_files) == 1:
        return DataSource(partial(read_idx, image_files.popitem()[1]))
    train = [path for stem, path in image_files.items() if "train" in stem]
    test = [path for stem, path in image_files.items() if "train" not in stem]
    DataError.require(
        len(train) == len(test) == 1,
        f"{files[0].parent} contains several sets of IDX images, {format_names(image_files)}; "
        "specify one file with --data and one with --test",
    )
    description = f"the test data is {test[0].name}"
    return DataSource(partial(read_idx, train[0]), partial(read_idx, test[0]), description)


def read_idx(path: Path, options: ReaderOptions) -> Samples:
    """Read the images in `path`, and their labels from the matching `*labels*` file next to it."""
    pixels = _read_array(path)
    DataError.require(
        pixels.ndim in (3, 4) and len(pixels),
        f"{path} contains no images; specify the images file or its directory",
    )
    if "emnist" in path.name.lower():
        pixels = pixels.swapaxes(1, 2)  # EMNIST stores each image in column-major order.
    if not options.is_labelled:
        return images_from_arrays(pixels)
    labels_stem = _get_stem(path).replace("images", "labels")
    siblings = filter(Path.is_file, filter(is_idx_file, sorted(path.parent.iterdir())))
    label_files = [file for file in siblings if _get_stem(file) == labels_stem != _get_stem(path)]
    DataError.require(
        label_files, f"{path} has no labels; put {labels_stem}-idx1-ubyte in the same directory"
    )
    labels = _read_array(label_files[0])
    DataError.require(
        labels.shape == pixels.shape[:1],
        f"{path} has {len(pixels):,} images, but {label_files[0]} has {labels.size:,} labels",
    )
    return images_from_arrays(pixels, labels)


def _get_stem(path: Path) -> str:
    """Return `train-images` for any spelling of `train-images-idx3-ubyte.gz`."""
    return re.split(r"[-._]idx", path.name.lower())[0]


def _read_array(path: Path) -> np.ndarray:
    with translate_read_errors(path, "an IDX file"), path.open("rb") as raw_file:
        is_gzip = raw_file.peek().startswith(b"\x1f\x8b")
        file = gzip.GzipFile(fileobj=raw_file) if is_gzip else raw_file
        magic = file.read(4)
        DataError.require(
            magic.startswith(b"\0\0\x08"), f"{path} is not an IDX file of unsigned bytes"
        )
        shape = np.frombuffer(file.read(4 * magic[3]), ">u4", magic[3]).tolist()
        expected_size = math.prod(shape)
        check_data_size(path, expected_size)
        values = np.frombuffer(file.read(expected_size + 1), np.uint8)
    actual_size = f"{values.size:,}" if values.size < expected_size else "more"
    DataError.require(
        values.size == expected_size,
        f"{path} declares {expected_size:,} values but has {actual_size}; download it again",
    )
    return values.reshape(shape).copy()
