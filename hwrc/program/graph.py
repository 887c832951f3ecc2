"""The integer program: an ordered list of ops between an input port and an output port."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hwrc.errors import ProgramError, prefix_errors
from hwrc.program.adaptation.base import Adaptation
from hwrc.program.chunking import ChunkPlan, State
from hwrc.program.formats import TensorType
from hwrc.program.limits import MAX_OPS, MAX_WEIGHT_ELEMENTS, check_limit
from hwrc.program.ops import Latest, Op, OpState, SlidingPool
from hwrc.program.ports import ImageInput, Output, SeriesInput
from hwrc.program.schema import stored_as

_MAX_CHUNK_ELEMENTS = 1 << 18
"""Elements in the largest tensor that the reference allocates, unless one sample has more."""


@stored_as("Node", "name", "op", "inputs")
@dataclass(frozen=True, eq=False)
class Node:
    """An op and the indices of its input values. The input is value 0, and node i is i + 1."""

    name: str
    op: Op
    inputs: tuple[int, ...]

    def __post_init__(self) -> None:
        # Targets write the name into generated source code.
        ProgramError.require(
            self.name.isascii() and self.name.isidentifier(),
            f"the node name {self.name!r} must be an ASCII identifier",
        )

    def infer_type(self, types: Sequence[TensorType]) -> TensorType:
        """Return the result's type, given the `types` of all earlier values."""
        with prefix_errors(f"{type(self.op).__name__} {self.name!r}"):
            check_limit(len(self.inputs), MAX_OPS, "inputs")
            ProgramError.require(
                self.inputs and all(0 <= index < len(types) for index in self.inputs),
                f"inputs must be earlier values, 0 to {len(types) - 1}; got {self.inputs}",
            )
            return self.op.infer_type([types[index] for index in self.inputs])


@stored_as("Head", "nodes", "names", "values")
@dataclass(frozen=True, eq=False)
class Head:
    """Nodes after a program's own, and the names of the values among them that are outputs."""

    nodes: tuple[Node, ...]
    names: tuple[str, ...]
    values: tuple[int, ...]


class Window(NamedTuple):
    """A windowed model's result covers `length` input samples, and is renewed every `hop`."""

    length: int
    hop: int


@stored_as("Program", "input", "nodes", "output", optional=("head", "adaptation"))
@dataclass(frozen=True, eq=False)
class Program:
    """Everything that a target needs. The result is the last node's value."""

    input: ImageInput | SeriesInput
    nodes: tuple[Node, ...]
    output: Output
    head: Head | None = None
    """Further outputs. Only `outputs.select_outputs` makes a target compute them."""
    adaptation: Adaptation | None = None
    """How the model learns on the device, if it can."""

    def __post_init__(self) -> None:
        ProgramError.require(self.nodes, "a program needs at least one op")
        nodes = self.nodes + (self.head.nodes if self.head else ())
        check_limit(len(nodes), MAX_OPS, "ops")
        entry_count = sum(math.prod(w.shape) for node in nodes for w in node.op.weights)
        check_limit(entry_count, MAX_WEIGHT_ELEMENTS, "entries in the weights' dense forms")
        ProgramError.require(
            len({node.name for node in nodes}) == len(nodes), "node names must be unique"
        )
        ProgramError.require(
            self.result.channels == self.output.channels,
            f"the output port has {self.output.channels} channels, "
            f"but the last op has {self.result.channels}",
        )
        ProgramError.require(
            not self.adaptation or 0 < self.adaptation.node_count <= len(self.nodes),
            f"adaptation.node_count must be from 1 to the {len(self.nodes)} nodes of the program",
        )
        if head := self.head:
            ProgramError.require(
                len(set(head.names)) == len(head.names) == len(head.values)
                and all(name.isascii() and name.isidentifier() for name in head.names)
                and all(0 <= value < len(self.all_types) for value in head.values),
                f"each named output needs a unique identifier and an existing value; "
                f"got {head.names} and {head.values}",
            )

    @cached_property
    def types(self) -> tuple[TensorType, ...]:
        """The inferred type of every value."""
        types = [self.input.type]
        for node in self.nodes:
            types.append(node.infer_type(types))
        return tuple(types)

    @cached_property
    def all_types(self) -> tuple[TensorType, ...]:
        """`types`, followed by the types of the head's values."""
        types = list(self.types)
        for node in self.head.nodes if self.head else ():
            types.append(node.infer_type(types))
        return tuple(types)

    @cached_property
    def named_outputs(self) -> dict[str, int]:
        """The value of each output: `result`, a windowed model's `windows`, and the head's."""
        outputs = {"result": len(self.nodes)}
        if self.window:
            outputs["windows"] = self.nodes[-1].inputs[0]
        if self.head:
            outputs.update(zip(self.head.names, self.head.values, strict=True))
        return outputs

    @cached_property
    def window(self) -> Window | None:
        """The window of a program that ends in the `Latest` of sliding pools, or else `None`."""
        lengths = [
            node.op.window * self.types[node.inputs[0]].period
            for node in self.nodes
            if isinstance(node.op, SlidingPool)
        ]
        last = self.nodes[-1]
        if not lengths or not isinstance(last.op, Latest):
            return None
        return Window(max(lengths), self.types[last.inputs[0]].period)

    @property
    def result(self) -> TensorType:
        return self.types[-1]

    def get_input_types(self, node: Node) -> list[TensorType]:
        return [self.types[index] for index in node.inputs]

    def get_consumers(self, value: int) -> list[Node]:
        """Return the nodes that read `value`. A target may fuse a value with one consumer."""
        return [node for node in self.nodes if value in node.inputs]

    @cached_property
    def _op_state_types(self) -> dict[Node, dict[str, TensorType]]:
        return {node: node.op.get_state_types(self.get_input_types(node)) for node in self.nodes}

    @cached_property
    def state_types(self) -> dict[str, TensorType]:
        """The type of each vector of the streaming state, keyed `"<node>.<name>"`."""
        return {
            f"{node.name}.{name}": vector_type
            for node, vector_types in self._op_state_types.items()
            for name, vector_type in vector_types.items()
        }

    def get_op_state(self, node: Node, state: State) -> OpState:
        """Return the vectors of `state` that belong to `node`, by the op's own names."""
        return {name: state[f"{node.name}.{name}"] for name in self._op_state_types[node]}

    @cached_property
    def max_steps(self) -> int | None:
        """The maximum length of an input series, or `None` if no op limits it."""
        limits = [
            (node.op.max_input_steps + 1) * input_type.period - 1
            for node in self.nodes
            for input_type in self.get_input_types(node)
            if node.op.max_input_steps and input_type.is_series
        ]
        return min(limits, default=None)

    @cached_property
    def chunk_plan(self) -> ChunkPlan:
        streamed = [t for t in self.types if t.is_series == self.types[0].is_series]
        max_elements = max(math.ceil(t.size / t.period) for t in streamed)
        return ChunkPlan(
            max_elements, math.lcm(*(t.period for t in streamed)), self.result.is_series
        )

    def count_result_steps(self, steps: int, state: State) -> int:
        """Return the result's length for a chunk of `steps` input steps after `state`.

        Raises `LimitError` if the series would exceed `max_steps`.
        """
        lengths = [steps]
        for node in self.nodes:
            length = lengths[node.inputs[0]]
            if self._op_state_types[node]:
                length = node.op.count_output_steps(length, self.get_op_state(node, state))
            lengths.append(length)
        return lengths[-1]

    def create_initial_state(self, batch: int) -> State:
        """Return the all-zero state of `batch` series."""
        return {key: np.zeros((batch, t.size), np.int64) for key, t in self.state_types.items()}

    def trace(self, x: np.ndarray, state: State | None = None) -> tuple[list[np.ndarray], State]:
        """Run the NumPy reference on quantized `x`. Return every value, and the next state."""
        state = dict(state or self.create_initial_state(len(x)))
        values = [x.astype(np.int64)]
        for node in self.nodes:
            op_state = self.get_op_state(node, state)
            values.append(node.op.run_reference([values[index] for index in node.inputs], op_state))
            state.update({f"{node.name}.{name}": vector for name, vector in op_state.items()})
        return values, state

    def run_chunk(self, x: np.ndarray, state: State | None = None) -> tuple[np.ndarray, State]:
        """Return the last value of `trace(x, state)` and the next state, in bounded memory."""

        def compute_result(chunk: np.ndarray, chunk_state: State) -> tuple[np.ndarray, State]:
            values, next_state = self.trace(chunk, chunk_state)
            return values[-1], next_state

        state = state or self.create_initial_state(len(x))
        self.count_result_steps(x.shape[1], state)
        return self.chunk_plan.run_in_chunks(compute_result, x, state, _MAX_CHUNK_ELEMENTS)

    def reference(self, raw: ArrayLike) -> np.ndarray:
        """Return the int64 result for a batch of `raw` data. Every target must reproduce it."""
        return self.run_chunk(self.input.quantize(raw))[0]


class Builder:
    """Collects nodes and validates each one. A value is an index, and the input is value 0."""

    def __init__(self, input: ImageInput | SeriesInput) -> None:
        self.input = input
        self.nodes: list[Node] = []
        self.types = [input.type]

    def add(self, op: Op, *inputs: int, name: str = "") -> int:
        """Append `op` and return its value. A `name` that is already used gets a numeric suffix."""
        name = name or type(op).__name__.lower()
        used_names = {node.name for node in self.nodes}
        candidates = (name, *(f"{name}_{number}" for number in range(2, len(used_names) + 2)))
        node = Node(next(c for c in candidates if c not in used_names), op, inputs)
        self.types.append(node.infer_type(self.types))
        self.nodes.append(node)
        return len(self.nodes)

    def finish(self, output: Output) -> Program:
        """Return the program whose result is the last value added."""
        return Program(self.input, tuple(self.nodes), output)
