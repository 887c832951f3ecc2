"""Decode an image file to a model's input pixels.

The Raspberry Pi kit ships a copy of this module, so that a photo has the same pixels on the board
as in training. It must not import anything from hwrc.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps, JpegImagePlugin

MAX_PIXELS = 80_000_000
MAX_JPEG_PIXELS = 260_000_000
"""Above a phone camera's 200 million. A JPEG may be larger, as it is decoded at a reduced scale."""

_PILLOW_FORMATS = ("PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")
_PILLOW_LIMIT_LOCK = threading.Lock()
_ORIENTATION_TAG = 0x0112
_METADATA_KEYS = ("exif", "Raw profile type exif", "xmp", "XML:com.adobe.xmp")
_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class ImageDecodeError(ValueError):
    """An image is unusable. The message has the cause and the remedy, but not the path."""


@contextmanager
def open_image(path: str | Path) -> Iterator[Image.Image]:
    """Yield the image at `path` undecoded. Its signature, not its suffix, determines its format."""
    with Path(path).open("rb") as file, _parse_header(file) as image:
        _check_pixel_count(image, MAX_JPEG_PIXELS if image.format == "JPEG" else MAX_PIXELS)
        yield image


def read_pixels(
    path: str | Path,
    size: tuple[int, int],
    channels: int,
    open_file: Callable[[str | Path], AbstractContextManager[Image.Image]] = open_image,
    keeps_aspect_ratio: bool = False,
) -> np.ndarray:
    """Return `decode_pixels` of the file at `path`. A large JPEG is decoded at a reduced scale."""
    with open_file(path) as image:
        if image.format == "JPEG":
            image.draft(None, (2 * max(size), 2 * max(size)))
        return decode_pixels(image, size, channels, keeps_aspect_ratio)


def decode_pixels(
    image: Image.Image, size: tuple[int, int], channels: int, keeps_aspect_ratio: bool = False
) -> np.ndarray:
    """Return uint8 `[*size, channels]`: `image` upright, composited on white and resized."""
    _check_pixel_count(image, MAX_PIXELS)
    image.load()
    transpose = _TRANSPOSE_BY_ORIENTATION.get(_get_orientation(image))
    upright = image if transpose is None else image.transpose(transpose)
    return resize_image(_convert_to_8_bit(upright), size, channels, keeps_aspect_ratio)


def resize_image(
    image: Image.Image, size: tuple[int, int], channels: int, keeps_aspect_ratio: bool = False
) -> np.ndarray:
    """Return the 8-bit `image` as uint8 `[height, width, channels]`, where `channels` is 1 or 3.

    An image of another shape is cropped about its centre if `keeps_aspect_ratio`, else stretched.
    """
    if channels not in (1, 3):
        raise ImageDecodeError(f"an image has 1 or 3 channels, but the model takes {channels}")
    mode = "L" if channels == 1 else "RGB"
    if image.mode != mode:
        image = image.convert(mode)
    if image.size != size[::-1]:
        resize = ImageOps.fit if keeps_aspect_ratio else Image.Image.resize
        image = resize(image, size[::-1], Image.Resampling.BILINEAR)
    return np.frombuffer(image.tobytes(), np.uint8).reshape(*size, channels)


def get_upright_size(image: Image.Image) -> tuple[int, int]:
    """Return `(height, width)` of `image` after its orientation is applied."""
    if image.format == "TIFF" and image.info.get("xmp"):
        image.load()  # Pillow 11 applies an XMP orientation to the size only when it decodes.
    return image.size if _get_orientation(image) in (5, 6, 7, 8) else (image.height, image.width)


def is_high_bit_depth(image: Image.Image) -> bool:
    """Return whether `image` has a single channel of more than 8 bits."""
    return image.mode[0] in "IF"


def is_grayscale(image: Image.Image) -> bool:
    return is_high_bit_depth(image) or image.mode in ("1", "L", "LA")


def _parse_header(file: BinaryIO) -> Image.Image:
    signature = file.read(12)
    file.seek(0)
    if signature.startswith(b"\xff\xd8\xff"):
        return _parse_jpeg_header(file)
    if signature[4:] in (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1"):
        try:
            from pillow_heif import HeifImageFile
        except ImportError:
            raise ImageDecodeError("HEIC needs a decoder; run `pip install pillow-heif`") from None
        return HeifImageFile(file)
    try:
        return Image.open(file, formats=_PILLOW_FORMATS)
    except Image.DecompressionBombError:
        raise ImageDecodeError(f"the image has over {MAX_PIXELS:,} pixels; downscale it") from None
    except Image.UnidentifiedImageError:
        raise ImageDecodeError(
            "the file is corrupt or not in a supported image format; replace or remove it"
        ) from None


def _parse_jpeg_header(file: BinaryIO) -> Image.Image:
    """Open a JPEG without Pillow's `MAX_IMAGE_PIXELS`, which rejects the largest phone photos."""
    with _PILLOW_LIMIT_LOCK:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return JpegImagePlugin.JpegImageFile(file)
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _check_pixel_count(image: Image.Image, max_pixels: int) -> None:
    if image.width * image.height > max_pixels:
        raise ImageDecodeError(f"the image has over {max_pixels:,} pixels; downscale it")


def _get_orientation(image: Image.Image) -> int:
    """Return the orientation, 1 to 8, from the EXIF or XMP metadata of `image`."""
    # Pillow rotates a TIFF itself, and getexif decodes a whole PNG that has no EXIF chunk.
    if image.format == "TIFF" or not any(map(image.info.get, _METADATA_KEYS)):
        return 1
    return image.getexif().get(_ORIENTATION_TAG, 1)


def _convert_to_8_bit(image: Image.Image) -> Image.Image:
    """Scale high bit depths and composite on white. `Image.convert` would clip and drop alpha."""
    if is_high_bit_depth(image):
        values, full_scale = np.asarray(image), 1 if image.mode == "F" else 65535
        if not (values.min() >= 0 and values.max() <= full_scale):
            raise ImageDecodeError(
                f"the image has pixel values outside 0 to {full_scale}; save it with 8 or 16 bits"
            )
        if full_scale > 1 and 0 < values.max() <= 255:
            raise ImageDecodeError(
                "the 16-bit image has no pixel value above 255, so it would read as black; "
                "save it with 8 bits"
            )
        pixels = np.empty(values.shape, np.uint8)
        for row_index, row in enumerate(values):
            pixels[row_index] = np.rint(row * (255 / full_scale))
        return Image.fromarray(pixels)
    if image.has_transparency_data:
        foreground = image if image.mode == "RGBA" else image.convert("RGBA")
        background = Image.new("RGB", image.size, "white")
        background.paste(foreground, mask=foreground)
        return background
    return image
