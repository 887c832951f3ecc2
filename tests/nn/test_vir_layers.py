import numpy as np
import torch

from hwrc.nn.base import QuantTensor, set_quantized
from hwrc.nn.vir_layers import ReservoirFeatures
from hwrc.reservoirs.matrix import QuantMatrix


def test_fused_token_scan_passes_gradcheck():
    rng = np.random.default_rng(0)
    matrices = (QuantMatrix.from_real(rng.normal(size=(6, n)) / 3, 8) for n in (4, 6))
    features = ReservoirFeatures(*matrices, noise=0)
    set_quantized(features, False)
    tokens = torch.tensor(rng.random((2, 3, 4)) / 2, requires_grad=True)
    assert torch.autograd.gradcheck(lambda u: features(QuantTensor(u, 7)).values, tokens)
