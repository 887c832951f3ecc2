import numpy as np
import pytest
import torch

from hwrc.models.vir_stream import build_stream_layers
from hwrc.nn.base import QuantTensor
from hwrc.nn.containers import Sequential
from hwrc.nn.grid_reservoir import CausalReservoir
from hwrc.nn.quantizers import ActivationQuantizer
from hwrc.nn.windows import SlidingSum, WindowTrainingModule
from hwrc.settings.streams import StreamSettings
from tests.nn.lowering import run_lowered_layer


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("window", "hop"), [(1, 1), (6, 2), (7, 3)])
def test_chunked_reservoir_and_sliding_sum_equal_the_lowered_program(window, hop, dtype):
    torch.manual_seed(0)
    pool = SlidingSum(window, hop, ActivationQuantizer(fraction_bits=7))
    layer, state = Sequential(reservoir=CausalReservoir(6), pool=pool), {}
    integers = np.random.default_rng(0).integers(-40, 40, (2, 30, 6))
    chunks = torch.tensor(integers / 64, dtype=dtype).split([1, 0, 4, 25], 1)
    outputs = torch.cat([layer(QuantTensor(chunk, 6), state).values for chunk in chunks], 1)
    np.testing.assert_array_equal(outputs, run_lowered_layer(layer, integers, 6))
    assert len(outputs.unique()) > 20


def test_training_module_scores_a_pair_of_windows_as_a_stream_does():
    torch.manual_seed(0)
    body, head = build_stream_layers(3, 2, StreamSettings(units=8))
    pool = SlidingSum(4, 4, ActivationQuantizer(has_relu=True))
    module = WindowTrainingModule(body, pool, head, stride=4, fraction_bits=7)
    windows = torch.cat([torch.randint(-128, 128, (6, 16, 3)), torch.ones(6, 16, 1)], 2)
    module.calibrate_scales(windows)
    streams = QuantTensor(windows[..., :3].reshape(3, 32, 3) / 128, 7)
    expected = head(pool(body(streams))).values.flatten(0, 1)
    assert torch.equal(module.train()(windows), expected)
    assert not torch.equal(module.eval()(windows)[1::2], expected[1::2])
