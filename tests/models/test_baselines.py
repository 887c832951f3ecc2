import sys

import numpy as np
import pytest

from hwrc.errors import SettingsError
from hwrc.models.images import get_image_model_spec
from hwrc.settings.images import ImageSettings
from hwrc.targets.onnx import OnnxModel
from tests.models.images import fit_image_model, generate_stripes


@pytest.mark.parametrize("model", ["vit", "resnet8"])
def test_baseline_trains_and_exports_float_and_int8_onnx(model, tmp_path):
    float_path, int8_path = paths = tmp_path / "float.onnx", tmp_path / "int8.onnx"
    settings = ImageSettings(model=model, epochs=4, batch_size=16)
    get_image_model_spec(model).fit_baseline(generate_stripes(), settings, *paths, "cpu")
    test = generate_stripes(21, seed=1)
    for path in paths:
        assert np.mean(OnnxModel(path).scores(test.inputs).argmax(axis=1) == test.targets) > 0.9
        assert sys.prefix.encode() not in path.read_bytes()
    assert int8_path.stat().st_size < float_path.stat().st_size / 2


def test_fit_model_rejects_a_baseline():
    with pytest.raises(SettingsError, match="resnet8 has no integer program"):
        fit_image_model(generate_stripes(), ImageSettings(model="resnet8"))
