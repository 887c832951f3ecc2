import numpy as np
import onnx.parser
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from hwrc.errors import UnsupportedOpError
from hwrc.footprint.measurement.baselines import build_random_baseline
from hwrc.footprint.measurement.benchmark_model import generate_input
from hwrc.footprint.measurement.graph_cost import count_graph
from hwrc.footprint.measurement.runners import build_baseline_module
from hwrc.models.images import build_image_model
from hwrc.nn.log_mel import build_audio_port
from hwrc.program import (
    ImageInput,
)
from hwrc.program.cost import count_program
from hwrc.settings.images import ImageSettings

IMAGE = ImageInput(8, 8, 3)


def count_torch_macs(module, images):
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        module.eval()(torch.from_numpy(images))
    return counter.get_total_flops() // 2


@pytest.mark.parametrize("name", ["vit-1", "resnet8"])
def test_baseline_counts_match_torch_flop_counter(name, tmp_path):
    totals = build_random_baseline(name, IMAGE, 10, [], tmp_path).profile.totals
    module = build_baseline_module(name, IMAGE, 10)
    parameters = sum(parameter.numel() for parameter in module.parameters())
    assert totals["macs"] == count_torch_macs(module, generate_input(IMAGE, None))
    assert totals["trainable_parameters"] == pytest.approx(parameters, rel=0.01)
    assert totals["fixed_parameters"] == (module.positions.numel() if name == "vit-1" else 0)
    assert parameters < totals["weight_bytes"] < 1.1 * parameters


def test_vir_grid_macs_match_torch_flop_counter():
    module, images = build_image_model(IMAGE, 10, ImageSettings()), generate_input(IMAGE, None, 4)
    expected = count_torch_macs(module, images[:1])
    module.calibrate_scales(torch.from_numpy(images))
    macs = count_program(module.eval().lower(tuple("0123456789"))).totals["macs"]
    assert macs == pytest.approx(expected, rel=0.02)


def test_ds_cnn_has_cost_of_mlperf_tiny_reference_model(tmp_path):
    totals = build_random_baseline(
        "ds-cnn", build_audio_port(16_000), 12, [], tmp_path
    ).profile.totals
    dct_size = 32 * 10
    assert totals["macs"] == 2_656_768 + 50 * dct_size
    assert totals["fixed_parameters"] == dct_size
    assert totals["trainable_parameters"] == 22_604


def test_count_graph_rejects_einsum():
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 13]> g (float[2, 2] x) => (float[2, 2] y)'
        '{y = Einsum<equation = "ij,jk->ik">(x, x)}'
    )
    with pytest.raises(UnsupportedOpError, match="Einsum"):
        count_graph(model, {"x": np.zeros((2, 2), np.float32)})
