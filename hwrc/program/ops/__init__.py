"""The ops. Each defines its range rule, NumPy reference and cost. Importing one registers it."""

from hwrc.program.ops.arithmetic import Add, LayerNorm, Lookup, MatMul, Multiply, Rescale
from hwrc.program.ops.base import Cost, Op, OpState
from hwrc.program.ops.decision import ArgMax, Softmax
from hwrc.program.ops.layout import Concat, Frames, Patches, Reshape
from hwrc.program.ops.pool import Pool
from hwrc.program.ops.scan import Scan
from hwrc.program.ops.spectrum import LogSpectrum
from hwrc.program.ops.window import Latest, SlidingPool

__all__ = [
    "Add",
    "ArgMax",
    "Concat",
    "Cost",
    "Frames",
    "Latest",
    "LayerNorm",
    "LogSpectrum",
    "Lookup",
    "MatMul",
    "Multiply",
    "Op",
    "OpState",
    "Patches",
    "Pool",
    "Rescale",
    "Reshape",
    "Scan",
    "SlidingPool",
    "Softmax",
]
