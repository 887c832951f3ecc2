"""Replacing composite ops by the simpler ops that they decompose into."""

from collections.abc import Callable

from hwrc.program.graph import Builder, Program
from hwrc.program.ops import Op, Rescale


class _DecomposingBuilder(Builder):
    """A builder that adds the decomposition of each unsupported op in its place, recursively."""

    def __init__(self, program: Program, is_supported: Callable[[Op], bool]) -> None:
        super().__init__(program.input)
        self._is_supported = is_supported

    def add(self, op: Op, *inputs: int, name: str = "") -> int:
        value = None if self._is_supported(op) else op.decompose(self, inputs)
        if value is None:
            return super().add(op, *inputs, name=name)
        # A decomposition may infer a wider range than the one that later ops were validated for.
        declared_range = op.infer_type([self.types[index] for index in inputs]).range
        if value == len(self.nodes) > 0 and self.types[value].range.is_within(declared_range):
            return value
        return super().add(Rescale(0, declared_range), value, name=name)


def decompose_program(program: Program, is_supported: Callable[[Op], bool]) -> Program:
    """Return `program` with each op that `is_supported` rejects decomposed, where it can be."""
    if all(is_supported(node.op) for node in program.nodes):
        return program
    builder = _DecomposingBuilder(program, is_supported)
    new_values = [0]
    for node in program.nodes:
        inputs = (new_values[index] for index in node.inputs)
        new_values.append(builder.add(node.op, *inputs, name=node.name))
    return builder.finish(program.output)
