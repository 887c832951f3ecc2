import numpy as np
import pytest
import torch

from hwrc.nn.base import QuantTensor, set_quantized
from hwrc.nn.reservoir import Reservoir
from hwrc.reservoirs import topologies
from hwrc.settings.signals import TOPOLOGIES
from tests.nn.lowering import run_lowered_layer

UNITS = 12


def build_reservoir(topology="ring", activation="tanh", bits=8, time_scales=1):
    rng = np.random.default_rng(0)
    matrix = topologies.build_recurrent_matrix(topology, UNITS, 0.9, rng, connectivity=0.25)
    return Reservoir(matrix, activation, bits, topologies.build_leaks(UNITS, 1, time_scales))


def compute_states(reservoir, drive, state=None):
    return reservoir(QuantTensor(drive, 16), state).values


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize(
    ("activation", "bits", "time_scales", "drive_bits"),
    [("tanh", 8, 1, 13), ("tanh", 16, 9, 12), ("saturate", 8, 4, 16), ("relu", 2, 2, 14)],
)
def test_quantized_states_equal_the_lowered_scan(
    topology, activation, bits, time_scales, drive_bits
):
    reservoir = build_reservoir(topology, activation, bits, time_scales)
    integers = np.random.default_rng(1).integers(-(2**15), 2**15, (3, 40, UNITS))
    expected = run_lowered_layer(reservoir, integers, drive_bits)
    for dtype, requires_grad in [(torch.float64, False), (torch.float32, True)]:
        drive = torch.tensor(integers / 2**drive_bits, dtype=dtype, requires_grad=requires_grad)
        np.testing.assert_array_equal(compute_states(reservoir, drive).detach(), expected)


@pytest.mark.parametrize("topology", ["sparse", "sign"])
def test_float_states_follow_the_leaky_integrator_equation(topology):
    reservoir = build_reservoir(topology, time_scales=3)
    set_quantized(reservoir, False)
    drive = np.random.default_rng(1).normal(size=(20, UNITS))
    x, leak, matrix = np.zeros(UNITS), reservoir.leak, reservoir.matrix.to_dense(False)
    for step_drive in drive:
        x = (1 - leak) * x + leak * np.tanh(step_drive + matrix @ x)
    states = compute_states(reservoir, torch.tensor(drive[None]))
    np.testing.assert_allclose(states[0, -1], x, atol=1e-12)


def test_8_bit_state_with_small_leak_converges_to_its_target():
    reservoir = Reservoir(topologies.build_ring_matrix(1, 0), "saturate", 8, 1 / 16)
    drive = torch.cat([torch.ones(1, 200, 1), torch.zeros(1, 200, 1)], 1)
    assert (compute_states(reservoir, drive)[0, [199, 399], 0] * 128).tolist() == [127, 0]


def test_quantized_gradient_is_close_to_float_gradient():
    reservoir, gradients = build_reservoir(bits=12, time_scales=2), []
    for is_quantized in (True, False):
        set_quantized(reservoir, is_quantized)
        drive = torch.linspace(-1, 1, 5 * UNITS).reshape(1, 5, UNITS).requires_grad_()
        compute_states(reservoir, drive).sum().backward()
        gradients.append(drive.grad)
    torch.testing.assert_close(*gradients, atol=0.01, rtol=0)


@pytest.mark.parametrize("topology", ["ring", "sparse"])
@pytest.mark.parametrize("activation", ["tanh", "saturate", "relu"])
def test_chunked_compiled_float_scan_equals_the_torch_loop(topology, activation):
    reservoir, state = build_reservoir(topology, activation, time_scales=3), {}
    set_quantized(reservoir, False)
    magnitudes = np.geomspace(1e-3, 100, UNITS)
    drive = torch.tensor(np.random.default_rng(1).normal(size=(2, 30, UNITS)) * magnitudes)
    chunks = [compute_states(reservoir, chunk, state) for chunk in drive.split([1, 0, 29], 1)]
    expected = compute_states(reservoir, drive.requires_grad_()).detach()
    torch.testing.assert_close(torch.cat(chunks, 1), expected, atol=1e-13, rtol=0)
