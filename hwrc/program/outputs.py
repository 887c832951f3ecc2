"""A program's named outputs, such as probabilities and events, beside its result."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hwrc.errors import UnsupportedModelError
from hwrc.program.graph import Builder, Head, Node, Program
from hwrc.program.ops import Concat, Latest, Rescale
from hwrc.program.passes.liveness import find_required_values
from hwrc.program.ports import Output


class HeadBuilder(Builder):
    """Adds nodes that read the values of `program`, to compute further named outputs."""

    def __init__(self, program: Program) -> None:
        super().__init__(program.input)
        self._program = program
        self.nodes = [*program.nodes, *(program.head.nodes if program.head else ())]
        self.types = list(program.all_types)

    def attach_outputs(self, **values: int) -> Program:
        """Return the program with the added nodes, and with `values` among its named outputs."""
        program, head = self._program, self._program.head
        outputs = (dict(zip(head.names, head.values, strict=True)) if head else {}) | values
        nodes = tuple(self.nodes[len(program.nodes) :])
        return replace(program, head=Head(nodes, tuple(outputs), tuple(outputs.values())))


def select_outputs(program: Program, names: Sequence[str]) -> tuple[Program, dict[str, slice]]:
    """Return a program without a head whose result is the concatenation of the outputs `names`.

    Also return each output's channels in that result. Unless all of them are series, a series
    contributes its latest step. Nodes keep their names, and those that are not needed are removed.
    """
    missing = [name for name in names if name not in program.named_outputs]
    UnsupportedModelError.require(
        not missing,
        f"the model has no output {' or '.join(missing)}; it has "
        f"{', '.join(program.named_outputs)}",
    )
    builder = HeadBuilder(program)
    values = [program.named_outputs[name] for name in names]
    if not all(builder.types[value].is_series for value in values):
        values = [builder.add(Latest(), v) if builder.types[v].is_series else v for v in values]
    ends = np.cumsum([0, *(builder.types[value].channels for value in values)]).tolist()
    result = builder.add(Concat(), *values, name="outputs") if len(values) > 1 else values[0]
    result = result or builder.add(Rescale(0, builder.types[0].range), 0)  # A program needs a node.
    port = Output(np.ones(ends[-1]), np.zeros(ends[-1]))
    selected = Program(program.input, tuple(builder.nodes[:result]), port)
    channels = {name: slice(*ends[index : index + 2]) for index, name in enumerate(names)}
    return _remove_unused_nodes(selected), channels


def _remove_unused_nodes(program: Program) -> Program:
    required = find_required_values(program)
    new_values = {value: index for index, value in enumerate([0, *required])}
    nodes = (program.nodes[value - 1] for value in required)
    return replace(
        program,
        nodes=tuple(Node(n.name, n.op, tuple(new_values[i] for i in n.inputs)) for n in nodes),
    )
