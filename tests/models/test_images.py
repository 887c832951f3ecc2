from dataclasses import replace

import numpy as np
import pytest
import torch

import hwrc
from hwrc.errors import DataError, LimitError, SettingsError, UnsupportedModelError
from hwrc.models.images import build_image_model, get_image_model_spec, restore_float_model
from hwrc.program import ImageInput, ModelFile
from hwrc.settings.images import ImageSettings
from tests.models.images import fit_image_model, generate_stripes
from tests.version_1.test_files import DIRECTORY as VERSION_1_DIRECTORY

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
VIR = {"model": "vir", "units": 24}
VARIANTS = {
    "grid": ({"units": 12}, (8, 8, 1)),
    "grid-4-bit": ({"units": 12, "preset": "micro"}, (9, 14, 3)),
    "grid-colour": ({"units": 12}, (19, 22, 3)),
    "grid-large": ({"units": 8, "preset": "large"}, (37, 21, 2)),
    "grid-no-recurrence": ({"units": 12, "recurrent": False, "readout_bits": 8}, (3, 8, 1)),
    "vir": (VIR, (8, 10, 3)),
    "vir-series": (VIR | {"depth": 2, "hadamard": True, "noise": 0.1}, (8, 8, 1)),
    "vir-parallel": (VIR | {"depth": 2, "stack": "parallel", "feedback": False}, (8, 8, 1)),
    "vir-flatten": (VIR | {"head": "flatten", "recurrent": False}, (8, 8, 1)),
    "vir-ridge": (VIR | {"readout": "ridge"}, (8, 8, 1)),
}


def count_trained_parameters(model):
    return sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_learns_lowers_exactly_and_restores_its_float_model(variant, device, tmp_path):
    options, shape = VARIANTS[variant]
    settings = ImageSettings(epochs=3, batch_size=16, **options)
    result = fit_image_model(generate_stripes(shape=shape), settings, device)
    result.file.save(tmp_path / "model.hwrc")
    file = ModelFile.load(tmp_path / "model.hwrc")

    test = generate_stripes(24, shape, seed=1)
    noise = np.random.default_rng(2).integers(0, 2, (4, *shape), np.uint8) * 255
    images = np.concatenate([test.inputs, noise, noise * 0, noise | 255])
    integers = file.program.reference(images)
    np.testing.assert_array_equal(result.module.integers(images), integers)
    assert np.mean(integers[:24].argmax(axis=1) == test.targets) >= 0.85
    restored_scores = restore_float_model(file)(torch.from_numpy(images)).detach()
    np.testing.assert_allclose(restored_scores, result.float_scores(images), atol=0.02)


@pytest.mark.parametrize(("depth", "millions"), [(1, 3.49), (3, 10.44), (6, 20.85), (12, 41.67)])
def test_vit_parameter_count_matches_the_paper(depth, millions):
    with torch.device("meta"):
        model = build_image_model(
            ImageInput(32, 32, 3), 10, ImageSettings(model="vit", depth=depth)
        )
    assert count_trained_parameters(model) == pytest.approx(millions * 1e6, rel=0.01)


def test_vir_parameter_count_matches_the_paper():
    model = build_image_model(ImageInput(28, 28, 1), 10, ImageSettings(model="vir"))
    assert round(count_trained_parameters(model) / 1e6, 2) == 0.60


@pytest.mark.parametrize("options", [{"units": 8}, VIR, {"model": "resnet8"}])
def test_forward_and_backward_stay_on_the_module_device(options):
    model = build_image_model(ImageInput(8, 6, 3), 3, ImageSettings(**options)).to("meta")
    model(torch.zeros(2, 8, 6, 3, device="meta")).sum().backward()
    assert all(p.grad.is_meta for p in model.parameters() if p.requires_grad)


def test_settings_reject_a_setting_of_another_model():
    with pytest.raises(SettingsError, match="hadamard is a setting of vir, not of vir-grid"):
        ImageSettings(hadamard=True)


def test_build_rejects_a_patch_size_that_gives_too_many_tokens():
    with pytest.raises(LimitError, match=r"patch=1 .* 4,225 tokens"):
        build_image_model(ImageInput(65, 65, 1), 2, ImageSettings(model="vir", patch=1))


def test_get_image_model_spec_rejects_a_series_model():
    with pytest.raises(SettingsError, match="esn takes series"):
        get_image_model_spec("esn")


@pytest.mark.parametrize("name", ["esn", "vir"])
def test_restore_rejects_a_file_without_float_image_weights(name):
    with pytest.raises(UnsupportedModelError, match="no float image model"):
        restore_float_model(ModelFile.load(VERSION_1_DIRECTORY / f"{name}.hwrc"))


def test_fit_rejects_a_single_class():
    with pytest.raises(DataError, match="two classes or more; the data has 1"):
        fit_image_model(replace(generate_stripes(), labels=("only",)))


def test_fit_rejects_uint8_pixels_that_are_all_0_or_1():
    with pytest.raises(DataError, match="all 0 or 1 out of 255"):
        hwrc.ViRClassifier().fit(np.eye(64, dtype=np.uint8).reshape(64, 8, 8), np.arange(64) % 2)


def test_fit_rejects_identical_images():
    with pytest.raises(DataError, match="all 4 samples are identical"):
        hwrc.ViRClassifier().fit(np.zeros((4, 8, 8)), [0, 1, 0, 1])


def test_estimator_accepts_string_labels():
    train, test = generate_stripes(), generate_stripes(32, seed=1)
    names = np.array(["|", "-"])
    classifier = hwrc.ViRClassifier(units=12, epochs=3, batch_size=16)
    classifier.fit(train.inputs[..., 0], names[train.targets])
    assert classifier.score(test.inputs[..., 0], names[test.targets]) > 0.9
