"""A new file format needs one reader function and one `register_reader` line."""

import json
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hwrc.data import Samples, load_dataset
from hwrc.data.readers import registry
from hwrc.data.tables.table import Column, Table
from hwrc.errors import DataError
from tests.data.helpers import FRAME, GRADIENT, ROWS, VALUES, assert_samples_equal


def read_json_arrays(path):
    return {name: np.array(values) for name, values in json.loads(Path(path).read_text()).items()}


def read_json_table(path, options):
    arrays = read_json_arrays(path)
    return Table.from_columns(path, list(arrays), list(map(Column.from_array, arrays.values())))


def read_json_samples(path, options):
    arrays = read_json_arrays(path)
    return Samples(list(arrays["x"].astype(np.float32)), arrays["y"], ("low", "high"))


def read_json_audio(path):
    return read_json_arrays(path)["x"].astype(np.float32)[:, None], 8000


def open_json_image(path):
    return nullcontext(Image.fromarray(read_json_arrays(path)["x"].astype(np.uint8)))


@pytest.fixture
def register_json(monkeypatch):
    """Return a function that registers a reader for `.json`, for the duration of the test."""
    monkeypatch.setattr(registry, "FILE_FORMATS", dict(registry.FILE_FORMATS))
    return lambda kind, name: registry.register_reader(kind, f"{__name__}:{name}", "json")


@pytest.fixture
def write_json(write_file):
    def write_arrays(name, **arrays):
        return write_file(name, json.dumps({key: x.tolist() for key, x in arrays.items()}))

    return write_arrays


@pytest.mark.parametrize("suffix", registry.FILE_FORMATS)
def test_every_registered_reader_is_importable(suffix):
    assert callable(registry.load_reader(f"x.{suffix.upper()}"))


@pytest.mark.parametrize("reader", [("table", "read_json_table"), ("arrays", "read_json_arrays")])
def test_registered_tabular_reader_matches_csv(reader, register_json, write_json, write_csv):
    frame = FRAME.assign(millis=ROWS * 20)
    path = write_json("x.json", **frame)
    with pytest.raises(DataError, match="save the data as CSV"):
        load_dataset(path, target="y")
    register_json(*reader)
    dataset = load_dataset(path, target="y")
    assert_samples_equal(dataset.test, load_dataset(write_csv(frame), target="y").test)
    assert (dataset.train.channel_names, dataset.train.step_rate) == (("a", "b"), 50)


def test_registered_table_reader_mixes_with_csv(register_json, write_json, write_csv, tmp_path):
    register_json("table", "read_json_table")
    for index in range(3):
        write_json(f"idle/{index}.json", **FRAME + index)
        write_csv(FRAME - index - 1, f"walk/{index}.csv")
    dataset = load_dataset(tmp_path)
    assert (dataset.train.count_classes() + dataset.test.count_classes()).tolist() == [3, 3]


def test_registered_samples_reader_finds_test_split(register_json, write_json, tmp_path):
    register_json("samples", "read_json_samples")
    series = VALUES.reshape(10, 10, 3)
    write_json("set_train.json", x=series[:8], y=ROWS[:8] % 2)
    write_json("set_test.json", x=series[8:], y=ROWS[:2])
    np.testing.assert_array_equal(load_dataset(tmp_path).test.inputs, series[8:])


def test_registered_audio_reader_is_resampled(register_json, write_json, tmp_path):
    register_json("audio", "read_json_audio")
    for index in range(4):
        write_json(f"{index % 2}/{index}.json", x=np.sin(ROWS / (index + 2)))
    train = load_dataset(tmp_path, sample_rate=4000).train
    assert (train.sample_rate, train.inputs[0].shape, train.labels) == (4000, (50, 1), ("0", "1"))


def test_registered_image_reader_fills_class_directories(register_json, write_json, tmp_path):
    register_json("image", "open_json_image")
    for index in range(4):
        write_json(f"{index % 2}/{index}.json", x=GRADIENT + index)
    train = load_dataset(tmp_path).train
    expected = [GRADIENT + int(Path(source).stem) for source in train.sources]
    np.testing.assert_array_equal(train.inputs[..., 0], expected)
