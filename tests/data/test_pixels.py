"""Decoding one image file in every format and orientation."""

import sys

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

from hwrc.data import load_inputs
from hwrc.data import pixels as pixels_module
from hwrc.errors import DataError
from hwrc.program.ports import ImageInput
from tests.data.helpers import GRADIENT, IMAGE, save_image
from tests.toolchain import require_module


def save_rotated(path):
    quality = {"quality": 100} if path.suffix == ".JPG" else {}
    exif = Image.Exif()
    exif[0x0112] = 6
    save_image(IMAGE.transpose(Image.Transpose.ROTATE_90), path, exif=exif, **quality)


def save_heic(path):
    require_module("pillow_heif", ".[heic]")
    import pillow_heif

    exif = Image.Exif()
    exif[0x0112] = 6
    stored = IMAGE.resize((64, 96)).transpose(Image.Transpose.ROTATE_90)
    pillow_heif.from_pillow(stored).save(path, exif=exif.tobytes(), quality=100)


def save_reversed_palette(path):
    image = Image.fromarray(255 - GRADIENT)
    image.putpalette(np.arange(255, -1, -1, np.int64).repeat(3).tolist())
    save_image(image, path)


def save_animated(path):
    save_image(IMAGE, path, save_all=True, append_images=[IMAGE.rotate(180)])


def save_black_on_transparent(path):
    save_image(Image.fromarray(np.dstack([0 * GRADIENT] * 3 + [255 - GRADIENT])), path)


@pytest.mark.parametrize(
    ("name", "save_file", "tolerance"),
    [
        ("rgb.bmp", lambda path: save_image(IMAGE.convert("RGB"), path), 0),
        ("palette.png", save_reversed_palette, 0),
        ("alpha.png", save_black_on_transparent, 0),
        ("wide.png", lambda path: save_image(Image.fromarray(GRADIENT * np.uint16(257)), path), 0),
        (
            "float.tif",
            lambda path: save_image(Image.fromarray(GRADIENT / np.float32(255)), path),
            0,
        ),
        ("turned.png", save_rotated, 0),
        ("turned.tif", save_rotated, 0),
        ("turned.JPG", save_rotated, 2),
        ("IMG_1.HEIC", save_heic, 4),
        ("heic.jpg", save_heic, 4),
        ("animated.gif", save_animated, 0),
        ("png.jpg", lambda path: save_image(IMAGE, path, format="PNG"), 0),
        (
            "big.tif",
            lambda path: save_image(
                Image.fromarray((GRADIENT * np.uint16(257)).astype(">u2")), path
            ),
            0,
        ),
        ("cmyk.jpg", lambda path: save_image(IMAGE.convert("CMYK"), path, quality=100), 2),
        ("large.jpg", lambda path: save_image(IMAGE.resize((400, 600)), path, quality=100), 4),
    ],
)
@pytest.mark.parametrize("channels", [1, 3])
def test_every_image_format_decodes_to_same_pixels(name, save_file, tolerance, channels, tmp_path):
    save_file(tmp_path / name)
    pixels = load_inputs([tmp_path / name], ImageInput(12, 8, channels)).inputs
    assert pixels.shape == (1, 12, 8, channels)
    assert abs(pixels[0].astype(int) - GRADIENT[..., None]).max() <= tolerance


def test_heic_without_decoder_raises_install_hint(write_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(DataError, match=r"x\.jpg: .*pip install pillow-heif"):
        load_inputs([write_file("x.jpg", b"\0\0\0\x18ftypheic")], ImageInput(2, 2, 1))


@pytest.mark.parametrize(("name", "limit"), [("x.png", "MAX_PIXELS"), ("x.jpg", "MAX_JPEG_PIXELS")])
def test_image_over_pixel_limit_is_rejected(name, limit, tmp_path, monkeypatch):
    monkeypatch.setattr(pixels_module, limit, GRADIENT.size - 1)
    with pytest.raises(DataError, match=f"{name}: the image has over 95 pixels"):
        load_inputs([save_image(IMAGE, tmp_path / name)], ImageInput(2, 2, 1))


def test_jpeg_is_exempt_from_pillow_pixel_limit(tmp_path, monkeypatch):
    path = save_image(Image.new("L", (64, 64), 9), tmp_path / "x.jpg")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert load_inputs([path], ImageInput(1, 1, 1)).inputs.item() == 9
    assert Image.MAX_IMAGE_PIXELS == 100


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_matches_pillow_exif_transpose(orientation, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    with Image.open(save_image(IMAGE, tmp_path / "x.png", exif=exif)) as image:
        upright = np.asarray(ImageOps.exif_transpose(image))
    pixels = load_inputs([tmp_path / "x.png"], ImageInput(*upright.shape, 1)).inputs
    np.testing.assert_array_equal(pixels[0, ..., 0], upright)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", [3, 6])
def test_xmp_orientation_is_applied_once(suffix, orientation, tmp_path):
    xmp = f'<rdf:Description tiff:Orientation="{orientation}"/>'
    png_info = PngImagePlugin.PngInfo()
    png_info.add_itxt("XML:com.adobe.xmp", xmp)
    stored = IMAGE.rotate({3: 180, 6: 90}[orientation], expand=True)
    options = {"pnginfo": png_info, "tiffinfo": {700: xmp.encode()}, "lossless": True}
    options |= {"quality": 100} if suffix == "jpg" else {}
    path = save_image(stored, tmp_path / f"x.{suffix}", xmp=xmp.encode(), **options)
    pixels = load_inputs([path], ImageInput(12, 8, 1)).inputs
    np.testing.assert_allclose(pixels[0, ..., 0].astype(int), GRADIENT, atol=2)
    with pixels_module.open_image(path) as image:
        assert pixels_module.get_upright_size(image) == GRADIENT.shape
