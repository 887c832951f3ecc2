"""What an op handler knows about the node that it emits."""

from dataclasses import dataclass, field

from hwrc.program import Op, Program, TensorType
from hwrc.targets.onnx.arithmetic import OnnxValue
from hwrc.targets.onnx.graph import OnnxGraph


@dataclass(frozen=True)
class NodeContext:
    """The node of `program` that computes the value numbered `value_index`."""

    graph: OnnxGraph
    program: Program
    values: list[OnnxValue]
    """The tensors of the program's input and of all earlier nodes, by value index."""
    value_index: int
    is_streaming: bool = False
    state: dict[str, OnnxValue] = field(default_factory=dict)
    """The node's state vectors by name. A handler replaces each with its next value."""

    @property
    def op(self) -> Op | None:
        """The node's op, or None if `value_index` is the program's input."""
        return self.program.nodes[self.value_index - 1].op if self.value_index else None

    @property
    def inputs(self) -> list[OnnxValue]:
        return [self.values[index] for index in self._input_indices]

    @property
    def input_type(self) -> TensorType:
        """The type of the first input."""
        return self.program.types[self._input_indices[0]]

    @property
    def result_type(self) -> TensorType:
        return self.program.types[self.value_index]

    @property
    def producer(self) -> "NodeContext":
        """The context of the node that computes the first input."""
        return NodeContext(self.graph, self.program, self.values, self._input_indices[0])

    @property
    def _input_indices(self) -> tuple[int, ...]:
        return self.program.nodes[self.value_index - 1].inputs
