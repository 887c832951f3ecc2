"""The integer program: the representation that models lower to and that targets read."""

from hwrc.program.chunking import State
from hwrc.program.file import ModelFile
from hwrc.program.formats import Range, TensorType
from hwrc.program.graph import Builder, Node, Program
from hwrc.program.ops import (
    Add,
    ArgMax,
    Concat,
    Frames,
    Latest,
    LayerNorm,
    LogSpectrum,
    Lookup,
    MatMul,
    Multiply,
    Op,
    Patches,
    Pool,
    Rescale,
    Reshape,
    Scan,
    SlidingPool,
    Softmax,
)
from hwrc.program.ports import ImageInput, Output, SeriesInput
from hwrc.program.tables import Table
from hwrc.program.weights import Cosine, Dense, Hadamard, Ring, Sign, Sparse, Weight

__all__ = [
    "Add",
    "ArgMax",
    "Builder",
    "Concat",
    "Cosine",
    "Dense",
    "Frames",
    "Hadamard",
    "ImageInput",
    "Latest",
    "LayerNorm",
    "LogSpectrum",
    "Lookup",
    "MatMul",
    "ModelFile",
    "Multiply",
    "Node",
    "Op",
    "Output",
    "Patches",
    "Pool",
    "Program",
    "Range",
    "Rescale",
    "Reshape",
    "Ring",
    "Scan",
    "SeriesInput",
    "Sign",
    "SlidingPool",
    "Softmax",
    "Sparse",
    "State",
    "Table",
    "TensorType",
    "Weight",
]
