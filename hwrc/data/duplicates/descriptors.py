"""Representations of images and audio that re-encoding, resizing and a change of gain preserve."""

import numpy as np

from hwrc.data.samples import Samples

THUMBNAIL_SIDE = 32
_MIN_IMAGE_SIDE = 12
"""Smaller images have too little detail to distinguish a copy from a similar image."""
_DETAIL_SIGMAS = 0.8, 3.0
"""The Gaussian widths, in thumbnail pixels, whose difference is the band-pass filter."""
_BATCH_PIXELS = 2**17


def has_thumbnails(samples: Samples) -> bool:
    """Return whether `samples` are images that are large enough for `compute_thumbnails`."""
    return samples.kind == "images" and min(samples.images.shape[1:3]) >= _MIN_IMAGE_SIDE


def build_resampling_matrix(input_size: int, output_size: int, sigma: float) -> np.ndarray:
    """Return `[output_size, input_size]` Gaussian weights, with `sigma` in output pixels."""
    input_centers = (np.arange(input_size) + 0.5) * output_size / input_size
    distances = (np.arange(output_size)[:, None] + 0.5 - input_centers) / sigma
    weights = np.exp(-(distances**2) / 2)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def compute_thumbnails(samples: Samples) -> np.ndarray:
    """Return float16 `[count, 32, 32]`: each image in grey, band-pass filtered, with unit norm.

    The filter removes the illumination, which unrelated photos share, and compression noise.
    """
    count, height, width, _ = samples.images.shape
    filters = [
        [build_resampling_matrix(size, THUMBNAIL_SIDE, sigma) for size in (height, width)]
        for sigma in _DETAIL_SIGMAS
    ]
    thumbnails = np.empty((count, THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.float16)
    batch_size = _BATCH_PIXELS // (height * width) + 1
    for start in range(0, count, batch_size):
        grey = np.einsum("nyxc->nyx", samples.images[start : start + batch_size], dtype=np.float32)
        fine, coarse = (rows @ grey @ columns.T for rows, columns in filters)
        detail = (fine - coarse).reshape(len(grey), -1)
        # A uniform image leaves only rounding noise, which must not be amplified.
        detail[np.abs(detail).max(1) < 0.01] = 0
        thumbnails[start : start + batch_size] = normalize_rows(detail).reshape(fine.shape)
    return thumbnails


def normalize_rows(rows: np.ndarray) -> np.ndarray:
    """Scale each row of `[count, size]` to unit norm. A zero row stays zero."""
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-20)
