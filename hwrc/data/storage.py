"""The cache directory, and on-disk storage for samples that exceed the memory limit."""

import itertools
import math
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hwrc.errors import LimitError, OutputPathError
from hwrc.progress import log_info
from hwrc.text import format_quantity

MAX_IMAGE_BYTES_IN_MEMORY = 2**28
MAX_SERIES_BYTES_IN_MEMORY = 2**28

_PCM16_SCALE = np.float32(2**15)


def get_cache_directory() -> Path:
    """Return `$HWRC_DATA`, or else the user's cache, which unlike /tmp is rarely a RAM disk."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("HWRC_DATA") or user_cache_path("hwrc")).expanduser()


class _SampleFile:
    """An unnamed temporary file of raw arrays, which the OS frees however the process exits."""

    def __init__(self, arrays: Iterable[np.ndarray], min_byte_count: int = 0) -> None:
        directory = get_cache_directory()
        remedy = "set HWRC_DATA to a directory with free space, or use fewer or smaller samples"
        try:
            directory.mkdir(parents=True, exist_ok=True)
            LimitError.require(
                min_byte_count < shutil.disk_usage(directory).free,
                f"the samples need {format_quantity(min_byte_count, 'B')} of disk space in "
                f"{directory}; {remedy}",
            )
            self.file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
            weakref.finalize(self, self.file.raw.close)
            for array in arrays:
                self.file.write(array.tobytes())
            self.file.flush()
        except OSError as error:
            raise OutputPathError(
                f"cannot write the decoded samples to {directory}: {error.strerror}; {remedy}"
            ) from None
        self.lock = threading.Lock()

    def read_array(self, offset: int, buffer: np.ndarray) -> None:
        """Fill `buffer` with the bytes at `offset`."""
        with self.lock:
            self.file.seek(offset)
            self.file.readinto(buffer.data)


class StoredImages:
    """uint8 `[count, height, width, channels]` on disk. Indexing the first axis reads an array.

    The file is read rather than mapped, because a mapping counts toward a process's memory limit.
    """

    ndim, dtype = 4, np.dtype(np.uint8)

    def __init__(
        self, file: _SampleFile, indices: np.ndarray, image_shape: tuple[int, ...]
    ) -> None:
        self._file, self._indices = file, indices
        self.shape = (len(indices), *image_shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int | np.integer | slice | np.ndarray) -> np.ndarray:
        file_indices = self._indices[index]
        images = np.empty((file_indices.size, *self.shape[1:]), np.uint8)
        for file_index, image in zip(file_indices.ravel().tolist(), images, strict=True):
            self._file.read_array(file_index * image.size, image)
        return images.reshape(file_indices.shape + self.shape[1:])

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """Return a memory-mapped copy, which may also be larger than memory."""
        image_file = _SampleFile(self, math.prod(self.shape))
        return np.asarray(np.memmap(image_file.file, np.uint8, "r+", shape=self.shape), dtype)

    def create_view(self, indices: np.ndarray) -> "StoredImages":
        """Return the images at `indices` without reading them from disk."""
        return StoredImages(self._file, self._indices[indices], self.shape[1:])


Images = np.ndarray | StoredImages


def collect_images(images: Iterable[np.ndarray], count: int, shape: tuple[int, ...]) -> Images:
    """Stack `count` uint8 images of `shape`, on disk if they exceed `MAX_IMAGE_BYTES_IN_MEMORY`."""
    byte_count = count * math.prod(shape)
    if byte_count > MAX_IMAGE_BYTES_IN_MEMORY:
        log_info(
            f"Keeping {format_quantity(byte_count, 'B')} of pixels in {get_cache_directory()} "
            "until this command ends."
        )
        return StoredImages(_SampleFile(images, byte_count), np.arange(count), shape)
    pixels = np.empty((count, *shape), np.uint8)
    for index, image in enumerate(images):
        pixels[index] = image
    return pixels


@dataclass(frozen=True, slots=True)
class _SeriesRecord:
    """The location of one series in a `_SampleFile`. An int16 series is scaled by 2**15."""

    file: _SampleFile
    offset: int
    shape: tuple[int, ...]
    stored_dtype: np.dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        series = np.empty(self.shape, self.stored_dtype)
        self.file.read_array(self.offset, series)
        return np.asarray(series / _PCM16_SCALE if series.dtype == np.int16 else series, dtype)


class StoredSeries(list):
    """A list of float32 `[time, channels]` that are read from disk on each access.

    Copying its items into another list loads them all. A slice, `+` and `create_view` do not.
    """

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return StoredSeries(item) if isinstance(index, slice) else np.asarray(item)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(np.asarray, super().__iter__())

    def __add__(self, other: list) -> "StoredSeries":
        return StoredSeries(list.__add__(self, other))

    def __radd__(self, other: list) -> "StoredSeries":
        return StoredSeries(list.__add__(other, self))

    def create_view(self, indices: Iterable[int]) -> "StoredSeries":
        """Return the series at `indices` without reading them from disk."""
        return StoredSeries(list.__getitem__(self, index) for index in indices)


def collect_series(series: Iterable[np.ndarray]) -> list[np.ndarray]:
    """Return float32 `series` as a list, on disk if they exceed `MAX_SERIES_BYTES_IN_MEMORY`."""
    remaining, loaded, byte_count = iter(series), [], 0
    for array in remaining:
        loaded.append(array)
        byte_count += array.nbytes
        if byte_count > MAX_SERIES_BYTES_IN_MEMORY:
            log_info(f"Keeping the recordings in {get_cache_directory()} until this command ends.")
            return _store_series(itertools.chain(loaded, remaining))
    return loaded


def _store_series(series: Iterable[np.ndarray]) -> StoredSeries:
    """Write `series` to a temporary file, each as int16 where that is lossless."""
    layouts, offset = [], 0

    def encode_series(array: np.ndarray) -> np.ndarray:
        nonlocal offset
        pcm = (array.clip(-1, 1 - 1 / _PCM16_SCALE) * _PCM16_SCALE).astype(np.int16)
        stored = pcm if np.array_equal(pcm / _PCM16_SCALE, array) else array
        layouts.append((offset, stored.shape, stored.dtype))
        offset += stored.nbytes
        return stored

    file = _SampleFile(map(encode_series, series))
    return StoredSeries(_SeriesRecord(file, *layout) for layout in layouts)
