"""Sample data, model ports and assertions that the data tests share."""

import itertools
import struct

import numpy as np
import pandas as pd
from PIL import Image, ImageColor

from hwrc.program.formats import Range
from hwrc.program.ports import ImageInput, Output, SeriesInput

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(100, 3)).round(3), columns=["a", "b", "y"])
VALUES = FRAME.to_numpy(np.float32)
ROWS = np.arange(100)
CSV_LINES = ["x,y\n", *(f"{x:.3f},{y:.3f}\n" for x, y in RNG.normal(size=(150, 2)))]
GRADIENT = np.add.outer(np.arange(12) * 14, np.arange(8) * 12).astype(np.uint8)
IMAGE = Image.fromarray(GRADIENT)
DIGITS = RNG.integers(0, 256, (6, 5, 4), np.uint8)
LABELS = np.array([0, 1, 2, 0, 1, 2], np.uint8)


def encode_idx(array):
    return struct.pack(f">2xBB{array.ndim}I", 8, array.ndim, *array.shape) + bytes(array)


IDX_FILES = {
    "train-images-idx3-ubyte": encode_idx(DIGITS[:4]),
    "train-labels-idx1-ubyte": encode_idx(LABELS[:4]),
    "t10k-images-idx3-ubyte": encode_idx(DIGITS[4:]),
    "t10k-labels-idx1-ubyte": encode_idx(LABELS[4:]),
}


def save_image(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def write_class_directories(directory, image=IMAGE, labels=("cat", "dog"), count=3):
    """Write `count` copies of `image` per label, each with a unique gray level in one corner."""
    for number, (label, index) in enumerate(itertools.product(labels, range(count))):
        copy = image.copy()
        copy.paste(ImageColor.getcolor(f"hsv(0,0%,{3 * number}%)", image.mode), (0, 0, 6, 6))
        save_image(copy, directory / label / f"{index}.png")
    return directory


def write_numbered_images(directory, class_counts, start=0):
    """Write class directories of uniform images with consecutive values from `start`."""
    for label, count in class_counts.items():
        for value in range(start, start := start + count):
            save_image(Image.new("L", (2, 2), value), directory / label / f"{value}.png")
    return directory


def create_series_port(channels, names=(), sample_rate=0):
    zeros = np.zeros(channels, int)
    return SeriesInput(zeros, zeros, Range.signed(8), tuple(names), sample_rate)


def create_ports(samples):
    """Return the `(input, output)` ports of a model trained on `samples`."""
    if samples.kind == "images":
        port = ImageInput(*samples.inputs.shape[1:])
    else:
        port = create_series_port(samples.channel_count, samples.channel_names, samples.sample_rate)
    if samples.labels:
        return port, Output.from_labels(samples.labels, 1.0)
    output_count = samples.targets[0].shape[-1]
    return port, Output(np.ones(output_count), np.zeros(output_count), names=samples.target_names)


def assert_samples_equal(actual, expected):
    for field in ("labels", "warmup_steps", "horizon"):
        assert getattr(actual, field) == getattr(expected, field)
    for field in ("inputs", "targets"):
        actual_arrays, expected_arrays = getattr(actual, field), getattr(expected, field)
        assert type(actual_arrays) is type(expected_arrays)
        for x, y in zip(actual_arrays, expected_arrays, strict=True):
            np.testing.assert_array_equal(x, y, strict=True)
