"""Read image files as uint8 pixels of a common size and channel count."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image

from hwrc.data.pixels import (
    ImageDecodeError,
    get_upright_size,
    is_grayscale,
    is_high_bit_depth,
    read_pixels,
    resize_image,
)
from hwrc.data.readers.guards import translate_read_errors
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.readers.registry import load_reader
from hwrc.data.storage import Images, collect_images
from hwrc.errors import DataError, prefix_errors
from hwrc.progress import log_info, track_progress

MAX_NATIVE_SIDE = 128
"""Images that share a size keep it, if its longer side is at most this many pixels."""
MAX_RESIZED_SIDE = 64
"""Other images are resized to at most this many pixels on their longer side."""
MAX_PROBED_FILES = 200
"""The number of evenly spaced files that determine the size and the channel count."""

_MAX_CONCURRENT_PIXELS = 50_000_000
"""The thread count is limited so that all threads together hold about this many decoded pixels."""
_QUEUED_FILES_PER_THREAD = 16


class _ImageHeader(NamedTuple):
    size: tuple[int, int]
    decoded_pixels: int
    """The pixels held in memory while decoding. A baseline JPEG decodes at a reduced scale."""
    is_grayscale: bool
    is_high_bit_depth: bool


def read_image_files(paths: Sequence[str], options: ReaderOptions) -> Images:
    """Return uint8 `[count, height, width, channels]`, with each image from `read_pixels`."""
    # Pillow warns of corrupt metadata that does not affect the pixels.
    with warnings.catch_warnings(action="ignore"):
        probed_paths = paths[:: -(-len(paths) // MAX_PROBED_FILES)]
        headers = {path: _read_header(path) for path in probed_paths}
        sizes = [header.size for header in headers.values()]
        size = options.image_size or _choose_image_size(sizes)
        thread_count = _choose_thread_count(list(headers.values()), len(paths))

        def decode_files(files: Sequence[str], channels: int) -> closing:
            decode = partial(_decode_file, size=size, channels=channels, options=options)
            return closing(_map_in_order(decode, files, thread_count))

        channels = options.channel_count
        if not options.has_fixed_inputs:
            color_paths = [path for path in headers if not headers[path].is_grayscale]
            with decode_files(color_paths, 3) as images:
                channels = 3 if any(np.ptp(pixels, axis=2).any() for pixels in images) else 1
            high_depth_paths = [path for path in headers if headers[path].is_high_bit_depth]
            with decode_files(high_depth_paths, 1) as images:
                DataError.require(
                    len(high_depth_paths) < len(headers)
                    or any(pixels.max() >= 8 for pixels in images),
                    f"{paths[0]} and the other images have over 8 bits per pixel, but use so "
                    "little of that range that they read as black; scale them to the full range, "
                    "or save them with 8 bits",
                )
            if set(sizes) != {size}:
                log_info(f"Resizing images to {size[0]} × {size[1]}.")
        with decode_files(paths, channels) as images:
            tracked_images = track_progress(images, "Reading images", len(paths))
            return collect_images(tracked_images, len(paths), (*size, channels))


def convert_images(pixels: Images, options: ReaderOptions) -> Images:
    """Return uint8 `pixels` at `options.image_size` and `options.channel_count`, where set."""
    size = options.image_size or (pixels.shape[1], pixels.shape[2])
    channels = options.channel_count or pixels.shape[3]
    if pixels.shape[1:] == (*size, channels):
        return pixels
    DataError.require(
        channels in (1, 3) and pixels.shape[3] in (1, 3),
        f"images of shape {list(pixels.shape[1:])} cannot be converted to {[*size, channels]}",
    )
    log_info(f"Converting images of shape {list(pixels.shape[1:])} to {[*size, channels]}.")
    images = (Image.fromarray(x[..., 0] if x.shape[2] == 1 else x) for x in pixels)
    resized = (resize_image(image, size, channels, options.keeps_aspect_ratio) for image in images)
    return collect_images(resized, len(pixels), (*size, channels))


def _read_header(path: str) -> _ImageHeader:
    with (
        translate_read_errors(path, "an image"),
        prefix_errors(path, ImageDecodeError),
        load_reader(path)(path) as image,
    ):
        is_baseline_jpeg = image.format == "JPEG" and not image.info.get("progressive")
        decoded_pixels = image.width * image.height // (16 if is_baseline_jpeg else 1)
        return _ImageHeader(
            get_upright_size(image), decoded_pixels, is_grayscale(image), is_high_bit_depth(image)
        )


def _decode_file(
    path: str, size: tuple[int, int], channels: int, options: ReaderOptions
) -> np.ndarray:
    with translate_read_errors(path, "an image"), prefix_errors(path, ImageDecodeError):
        return read_pixels(path, size, channels, load_reader(path), options.keeps_aspect_ratio)


def _choose_image_size(sizes: list[tuple[int, int]]) -> tuple[int, int]:
    """Return the majority of `sizes` if it is small, or else their median, scaled down."""
    common_size, count = Counter(sizes).most_common(1)[0]
    if 2 * count > len(sizes) and max(common_size) <= MAX_NATIVE_SIDE:
        return common_size
    median_size = np.median(sizes, axis=0)
    scaled_size = median_size * min(1, MAX_RESIZED_SIDE / median_size.max())
    height, width = np.maximum(np.rint(scaled_size / 4), 1).astype(int) * 4
    return int(height), int(width)


def _choose_thread_count(headers: list[_ImageHeader], file_count: int) -> int:
    """Return the number of decoder threads. Releasing the GIL pays off only for large images."""
    if np.mean([header.size[0] * header.size[1] for header in headers]) <= MAX_NATIVE_SIDE**2:
        return 1
    max_pixels = max(1, *(header.decoded_pixels for header in headers))
    return max(min(os.cpu_count() or 1, 16, file_count, _MAX_CONCURRENT_PIXELS // max_pixels), 1)


def _map_in_order(
    decode: Callable[[str], np.ndarray], paths: Sequence[str], thread_count: int
) -> Generator[np.ndarray, None, None]:
    """Yield `decode(path)` for `paths` in order, with a bounded number of files in flight."""
    if thread_count == 1:
        yield from map(decode, paths)
        return
    chunk_size = thread_count * _QUEUED_FILES_PER_THREAD
    with ThreadPoolExecutor(thread_count) as pool:
        for start in range(0, len(paths), chunk_size):
            yield from pool.map(decode, paths[start : start + chunk_size])
