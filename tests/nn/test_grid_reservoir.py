import pytest
import torch

from hwrc.nn.base import QuantTensor, set_quantized
from hwrc.nn.grid_reservoir import GridReservoir


@pytest.mark.parametrize("is_quantized", [False, True])
@pytest.mark.parametrize("shape", [(2, 4, 4, 5), (1, 3, 6, 32)])
def test_fused_scans_match_autograd_in_values_and_gradients(shape, is_quantized):
    torch.manual_seed(0)
    reservoir = GridReservoir(shape[-1])
    set_quantized(reservoir, is_quantized)
    drive = ((torch.randn(shape) * 40).round() / 64 + (not is_quantized) * 1e-3).requires_grad_()

    def scan_with_autograd(axis, stride):
        x, states = torch.zeros_like(drive.select(axis, 0)), []
        for step_drive in drive.unbind(axis)[::stride]:
            x = step_drive + reservoir.ring[0] * x + reservoir.ring[1] * x.roll(1, -1)
            if is_quantized:
                x = x + ((x * 128).round() / 128 - x).detach()
            x = torch.where((x > -1) & (x < 127 / 128), x, x.detach().clamp(-1, 127 / 128))
            states.append(x)
        return torch.stack(states[::stride], axis)

    scans = [scan_with_autograd(axis, stride) for axis in (1, 2) for stride in (1, -1)]
    expected = torch.cat(scans, -1)
    state_gradient = torch.randn_like(expected)
    expected_gradient = torch.autograd.grad(expected, drive, state_gradient)
    for states in (reservoir(QuantTensor(drive, 6)).values, reservoir.scan_in_torch(drive)):
        torch.testing.assert_close(states, expected)
        gradient = torch.autograd.grad(states, drive, state_gradient)
        torch.testing.assert_close(gradient, expected_gradient)
