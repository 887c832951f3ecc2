"""Synthetic photos for the tests of near copies."""

import io

import numpy as np
from PIL import Image


def draw_photo(seed, size=96):
    """Return a smooth random RGB image."""
    pixels = np.random.default_rng(seed).integers(0, 256, (12, 12, 3), np.uint8)
    return Image.fromarray(pixels).resize((size, size), Image.Resampling.BICUBIC)


def recompress(image, quality):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return Image.open(buffer)
