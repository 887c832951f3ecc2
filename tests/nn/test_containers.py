import numpy as np
import pytest
import torch

from hwrc.nn.activations import BoundedActivation
from hwrc.nn.arithmetic import QuantSquare, QuantSum
from hwrc.nn.base import QuantTensor
from hwrc.nn.containers import Parallel, Residual, Sequential
from hwrc.nn.fixed import FixedLinear
from hwrc.nn.layout import Concatenation, Framing
from hwrc.nn.quantizers import ActivationQuantizer
from hwrc.nn.reservoir import Reservoir
from hwrc.reservoirs import topologies
from hwrc.reservoirs.matrix import QuantMatrix
from tests.nn.lowering import run_lowered_layer


def build_reservoir():
    return Reservoir(topologies.build_ring_matrix(3, 0.75), leak=0.5)


def build_square():
    return QuantSquare(BoundedActivation("saturate", 8))


def build_linear():
    rng = np.random.default_rng(0)
    return FixedLinear(QuantMatrix.from_real(rng.normal(size=(3, 3)), 8), rng.normal(size=3))


LAYER_BUILDERS = {
    "sequential": lambda: Sequential(linear=build_linear(), reservoir=build_reservoir()),
    "residual": lambda: Residual(build_reservoir(), QuantSum(ActivationQuantizer(fraction_bits=5))),
    "concatenation": lambda: Parallel(
        {"reservoir": build_reservoir(), "square": build_square()}, Concatenation()
    ),
    "nested": lambda: Sequential(
        sum=Parallel(
            {"linear": build_linear(), "reservoir": build_reservoir()},
            QuantSum(BoundedActivation("tanh", 8)),
        ),
        skip=Residual(build_square(), Concatenation()),
    ),
    "frames": lambda: Framing(4),
    "overlapping-frames": lambda: Sequential(first=Framing(3, 2), second=Framing(2, 1)),
}


@pytest.mark.parametrize("chunk_lengths", [[21], [1, 0, 2, 11, 7]])
@pytest.mark.parametrize("name", LAYER_BUILDERS)
def test_chunked_forward_pass_equals_the_lowered_program(name, chunk_lengths):
    layer, state = LAYER_BUILDERS[name](), {}
    integers = np.random.default_rng(1).integers(-600, 600, (2, 21, 3))
    chunks = torch.tensor(integers / 2**9).split(chunk_lengths, 1)
    outputs = torch.cat([layer(QuantTensor(chunk, 9), state).values for chunk in chunks], 1)
    np.testing.assert_array_equal(outputs, run_lowered_layer(layer, integers, 9))
    assert len(outputs.unique()) > 20
