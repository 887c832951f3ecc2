"""The size, channel count and order of images read from files."""

import numpy as np
import pytest
from PIL import Image

from hwrc.data import load_dataset, load_inputs, load_test
from hwrc.data.arrays import images_from_arrays
from hwrc.errors import DataError
from hwrc.program.ports import ImageInput, Output
from tests.data.helpers import (
    GRADIENT,
    IMAGE,
    create_series_port,
    save_image,
    write_class_directories,
)


def test_near_black_16_bit_images_are_rejected(tmp_path):
    for i in range(4):
        save_image(Image.fromarray(GRADIENT * np.uint16(4) + i), tmp_path / str(i % 2) / f"{i}.png")
    with pytest.raises(DataError, match="use so little of that range"):
        load_dataset(tmp_path)
    low_range_path = save_image(Image.fromarray(GRADIENT.astype(np.int32)), tmp_path / "x.tif")
    with pytest.raises(DataError, match="no pixel value above 255"):
        load_inputs([low_range_path], ImageInput(2, 2, 1))


def test_threaded_decoding_preserves_file_order(tmp_path):
    paths = [save_image(Image.new("L", (200, 200), i), tmp_path / f"{i}.png") for i in range(70)]
    assert load_inputs(paths, ImageInput(1, 1, 1)).inputs.ravel().tolist() == list(range(70))


@pytest.mark.parametrize(
    ("image", "options", "shape"),
    [
        (IMAGE.convert("RGB"), {}, (12, 8, 1)),
        (Image.new("RGB", (96, 96), "red"), {}, (96, 96, 3)),
        (Image.new("RGB", (400, 300), "red"), {}, (48, 64, 3)),
        (IMAGE, {"image_size": (6, 4)}, (6, 4, 1)),
    ],
)
def test_image_size_and_channels_follow_majority(image, options, shape, tmp_path):
    save_image(IMAGE.resize((20, 20)), write_class_directories(tmp_path, image) / "cat" / "odd.png")
    assert load_dataset(tmp_path, **options).train.inputs.shape[1:] == shape


def test_test_directory_conforms_to_training_shape_and_labels(tmp_path):
    write_class_directories(tmp_path / "set" / "train")
    write_class_directories(
        tmp_path / "set" / "test", Image.new("RGB", (30, 30), "red"), ["dog"], 2
    )
    test = load_dataset(tmp_path).test
    assert (test.inputs.shape, test.targets.tolist()) == ((2, 12, 8, 1), [1, 1])
    test = load_test(tmp_path / "set", ImageInput(4, 4, 3), Output.from_labels(("dog", "cat"), 1))
    assert (test.inputs.shape, test.targets.tolist()) == ((2, 4, 4, 3), [0, 0])
    write_class_directories(tmp_path / "set" / "test", labels=["bird"])
    with pytest.raises(DataError, match="'bird', which the training data lacks"):
        load_dataset(tmp_path)


def test_image_errors_name_file_and_cause(tmp_path, write_file):
    valid_path = write_class_directories(tmp_path) / "cat" / "0.png"
    with pytest.raises(DataError, match="no class directories"):
        load_dataset(tmp_path / "cat")
    with pytest.raises(DataError, match="contains images, but the model takes series"):
        load_inputs([valid_path], create_series_port(1))
    with pytest.raises(DataError, match=r"gone\.png: No such file"):
        load_inputs([tmp_path / "gone.png"], ImageInput(2, 2, 1))
    write_file("dog/cut.png", valid_path.read_bytes()[:50])
    with pytest.raises(DataError, match=r"cannot read .*cut\.png as an image"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(("keeps_aspect_ratio", "expected"), [(True, (16, 16)), (False, (9, 16))])
def test_square_in_portrait_photo_stays_square_unless_model_stretches(
    keeps_aspect_ratio, expected, tmp_path
):
    pixels = np.zeros((160, 120), np.uint8)
    pixels[60:100, 40:80] = 255
    Image.fromarray(pixels).save(tmp_path / "a.png")
    np.save(tmp_path / "a.npy", pixels[None])
    port = ImageInput(36, 48, 1, keeps_aspect_ratio)
    for images in (
        load_inputs([tmp_path / "a.png"], port).inputs,
        load_inputs([tmp_path / "a.npy"], port).inputs,
        images_from_arrays([Image.fromarray(pixels)], port=port).inputs,
    ):
        coverage = images[0, ..., 0] / 255
        assert (round(coverage[:, 24].sum()), round(coverage[18].sum())) == expected


def test_unscaled_binary_pixels_are_rejected_for_prediction(tmp_path):
    mask, port = np.eye(8, dtype=np.uint8)[None].repeat(3, 0), ImageInput(8, 8, 1)
    for pixels in (255 * mask, mask.astype(bool), 0 * mask):
        np.savez(tmp_path / "a.npz", x=pixels)
        assert load_inputs([tmp_path / "a.npz"], port).inputs.max() == 255 * pixels.any()
    np.savez(tmp_path / "a.npz", x=mask)
    with pytest.raises(DataError, match=r"a\.npz: the pixels are all 0 or 1"):
        load_inputs([tmp_path / "a.npz"], port)
