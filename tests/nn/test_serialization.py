"""Float weights keep the names that format version 1 gave them."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from hwrc.errors import ModelFileError
from hwrc.models.images import build_image_model, restore_float_model
from hwrc.nn.serialization import collect_float_weights
from hwrc.program import ImageInput, ModelFile
from hwrc.settings.images import ImageSettings
from tests.conformance.models import train_model
from tests.version_1.test_files import DIRECTORY as VERSION_1_DIRECTORY


def load_version_1_file(name):
    return ModelFile.load(VERSION_1_DIRECTORY / f"{name}.hwrc")


def test_version_1_grid_weights_are_restored_exactly():
    file = load_version_1_file("vir-grid")
    weights = collect_float_weights(restore_float_model(file).get_serialized_members())
    np.testing.assert_equal(weights, dict(file.float_weights))


@pytest.mark.parametrize(
    ("model_name", "file_name"), [("audio", "audio"), ("r2sp", "r2sp"), ("esn-sparse-leaky", "esn")]
)
def test_signal_model_stores_the_version_1_weight_names(model_name, file_name):
    names = set(train_model(model_name)[0].file.float_weights)
    assert names == set(load_version_1_file(file_name).float_weights)


@pytest.mark.parametrize(
    ("stack", "core_prefix", "stack_layers"),
    [("series", "", ["core2_input"]), ("parallel", "parallel.", [])],
)
def test_vir_stores_every_float_tensor_under_its_version_1_name(stack, core_prefix, stack_layers):
    cores = [f"{core_prefix}core{number}" for number in (1, 2)]
    normalized = ["patch_coding", *stack_layers, *(f"{core}.readout" for core in cores)]
    core_layers = "feedback", "block.branch.expand", "block.branch.reduce"
    plain = ["hidden", "head", *(f"{core}.{layer}" for core in cores for layer in core_layers)]
    expected = {
        f"layers.{layer}.{key}" for layer in normalized + plain for key in ("weight", "bias")
    }
    expected |= {
        f"layers.{layer}.{key}" for layer in normalized for key in ("gain", "mean", "variance")
    }
    settings = ImageSettings(model="vir", units=8, depth=2, stack=stack)
    model = build_image_model(ImageInput(8, 8, 1), 2, settings)
    assert set(collect_float_weights(model.get_serialized_members())) == expected
    tensors = filter(torch.is_tensor, model.state_dict().values())
    assert sum(tensor.is_floating_point() for tensor in tensors) == len(expected)


@pytest.mark.parametrize("replacement", [{}, {"layers.head.bias": np.zeros(1, np.float32)}])
def test_restore_rejects_a_missing_or_misshapen_weight(replacement):
    file = load_version_1_file("vir-grid")
    weights = {key: array for key, array in file.float_weights.items() if key != "layers.head.bias"}
    with pytest.raises(ModelFileError, match=r"'layers\.head\.bias' of shape"):
        restore_float_model(replace(file, float_weights=weights | replacement))
