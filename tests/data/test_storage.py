"""On-disk storage of images that exceed the memory limit."""

import shutil
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from hwrc.data import load_dataset, load_inputs, storage
from hwrc.data.batches import map_batches
from hwrc.data.storage import StoredImages, StoredSeries, collect_images, collect_series
from hwrc.errors import LimitError
from hwrc.program import ImageInput
from tests.data.helpers import (
    assert_samples_equal,
)

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 4, 5, 3), np.uint8)


@pytest.fixture
def image_directory(tmp_path):
    for i, image in enumerate(PIXELS):
        (tmp_path / "photos" / str(i // 10)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / "photos" / str(i // 10) / f"{i}.png")
    return tmp_path / "photos"


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HWRC_DATA", str(tmp_path / "cache"))
    monkeypatch.setattr(storage, "MAX_IMAGE_BYTES_IN_MEMORY", 0)
    return tmp_path / "cache"


@pytest.mark.parametrize("index", [3, -1, slice(2, 9, 3), slice(30, 40), np.array([7, 2, 7])])
def test_stored_images_index_like_ndarray(index, cache_directory):
    stored = collect_images(PIXELS, len(PIXELS), PIXELS.shape[1:])
    np.testing.assert_array_equal(stored[index], PIXELS[index], strict=True)
    np.testing.assert_array_equal(
        stored.create_view(np.arange(20)[::-1])[index], PIXELS[::-1][index]
    )
    np.testing.assert_array_equal(np.asarray(stored), PIXELS, strict=True)


def test_on_disk_storage_matches_memory_and_leaves_no_file(image_directory, request):
    expected = load_dataset(image_directory)
    cache_directory = request.getfixturevalue("cache_directory")
    dataset = load_dataset(image_directory)
    assert isinstance(dataset.train.inputs, StoredImages)
    assert_samples_equal(replace(dataset.test, inputs=dataset.test.inputs[:]), expected.test)
    assert dataset.origin == expected.origin
    inputs = load_inputs([image_directory / "0", image_directory / "1"], ImageInput(4, 5, 3)).inputs
    np.testing.assert_array_equal(map_batches(lambda x: x[:, 0, 0], inputs, 3), PIXELS[:, 0, 0])
    assert not list(cache_directory.iterdir())


def test_on_disk_storage_bounds_peak_memory(image_directory, cache_directory):
    load_dataset(image_directory)
    tracemalloc.start()
    dataset = load_dataset(image_directory, image_size=(512, 512))
    map_batches(lambda x: x.mean((1, 2)), dataset.train.inputs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(PIXELS) * 512 * 512 * 3 / 3


def test_insufficient_disk_space_is_reported_before_reading(
    image_directory, cache_directory, monkeypatch
):
    usage = shutil.disk_usage(image_directory)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(LimitError, match=r"1\.2 kB of disk space in .*cache; set HWRC_DATA"):
        load_dataset(image_directory)


def test_stored_series_round_trip_exactly_and_stay_on_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("HWRC_DATA", str(tmp_path))
    monkeypatch.setattr("hwrc.data.storage.MAX_SERIES_BYTES_IN_MEMORY", 10)
    pcm, other = np.float32([[-1], [0.5], [32767 / 32768]]), np.float32([[1.0, 1e-9], [-3, 0]])
    stored = collect_series([pcm, other, pcm[:1]])
    for view, expected in (
        (stored, [pcm, other, pcm[:1]]),
        (stored[1:], [other, pcm[:1]]),
        ([other] + stored.create_view([2, 0]) + [other], [other, pcm[:1], pcm, other]),  # noqa: RUF005
    ):
        assert isinstance(view, StoredSeries)
        for actual, series in zip(view, expected, strict=True):
            np.testing.assert_array_equal(actual, series, strict=True)
    np.testing.assert_array_equal(np.concatenate(stored[::2]), np.concatenate([pcm, pcm[:1]]))
