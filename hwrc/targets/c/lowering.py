"""Lower a program to C definitions, the stages that call them, and the layout of its state."""

from dataclasses import dataclass

import numpy as np

from hwrc.program import Frames, Node, Output, Program, Rescale, TensorType
from hwrc.program.outputs import HeadBuilder
from hwrc.program.passes.liveness import find_required_values
from hwrc.targets.c.context import LoweringContext
from hwrc.targets.c.memory import (
    Buffer,
    BufferView,
    TiledStage,
    allocate_work_area,
    count_state_bytes,
)
from hwrc.targets.c.ops import C_OPS, NodeLowering
from hwrc.targets.c.schedule import find_fused_values, schedule_nodes
from hwrc.targets.c.source import SourceBuilder
from hwrc.targets.c.syntax import INT32, select_working_dtype


@dataclass(frozen=True)
class NamedOutput:
    """An output of the program's head, and the field of the state that holds its latest value."""

    name: str
    type: TensorType
    buffer: Buffer

    @property
    def public_dtype(self) -> np.dtype:
        return select_working_dtype(self.type.range)


@dataclass(frozen=True)
class LoweredProgram:
    """Everything that the header and the source file are rendered from."""

    source: SourceBuilder
    stages: list[TiledStage]
    input_buffer: Buffer
    result_buffer: Buffer
    named_outputs: dict[str, NamedOutput]
    state_buffers: list[Buffer]
    """The fields of the state struct that persist from one call to the next."""
    work_buffers: list[Buffer]
    """The members of the state struct's scratch union."""
    phase_counters: dict[int, list[str]]
    result_periods: list[int]
    """The periods at whose steps the result of a series changes."""
    max_steps: int | None
    input_frames: tuple[str, Frames] | None
    """The name and the op of a `Frames` node that is the input's only consumer."""

    @property
    def state_bytes(self) -> int:
        return count_state_bytes(self.state_buffers, self.work_buffers)


def flatten_program(program: Program) -> tuple[Program, dict[str, int]]:
    """Return `program` and its head as ops that C supports, and the value of each output.

    Each output is a copy that no node reads. Raise `UnsupportedOpError` for an op that has neither
    a lowering nor a decomposition.
    """
    builder, node_names = HeadBuilder(program), {}
    for name, value in program.named_outputs.items():
        if name != "windows":  # `predict` returns the scores of the latest window.
            builder.add(Rescale(0, builder.types[value].range), value, name=name)
            node_names[name] = builder.nodes[-1].name
    flat = C_OPS.legalize(_create_program(program, builder.nodes, builder.types[-1]))
    values = {node.name: value for value, node in enumerate(flat.nodes, 1)}
    return flat, {name: values[node_name] for name, node_name in node_names.items()}


def lower_program(program: Program) -> LoweredProgram:
    """Lower the result and the named outputs of `program`."""
    flat, output_values = flatten_program(program)
    context, x, y = LoweringContext(flat), program.input.type, program.result
    input_name, result_dtype = "sample" if x.is_series else "pixels", select_working_dtype(y.range)
    input_buffer = Buffer(input_name, x.range.dtype, x.size, is_external=True)
    context.views[0] = BufferView(input_buffer, x.channels)
    if y.is_series:
        result_buffer = context.create_state_buffer("result", result_dtype, y.size)
    else:
        result_buffer = Buffer("result", result_dtype, y.size, is_external=True)
    named_outputs = {}
    for name, value in output_values.items():
        tensor, buffer = program.all_types[program.named_outputs[name]], result_buffer
        if name != "result":
            buffer = context.create_state_buffer(f"output_{name}", tensor.range.dtype, tensor.size)
            named_outputs[name] = NamedOutput(name, tensor, buffer)
        context.output_views[value] = BufferView(buffer, tensor.channels)

    required = {name: _find_dependencies(flat, value) for name, value in output_values.items()}
    lowerings = {
        value: C_OPS.get_handler(flat.nodes[value - 1].op)(context, value)
        for value in sorted(set().union(*required.values()))
    }
    stages = _lower_nodes(context, list(lowerings.values()))
    if flat.max_steps is not None:
        context.create_state_buffer("steps", select_working_dtype(flat.max_steps), 1)
    if is_event_series(named_outputs):
        context.create_state_buffer("pending_event", INT32, 1)
    last_series = [lowerings[v].x for v in required["result"] if not lowerings[v].y.is_series]
    result_periods = sorted({t.period for t in [y, *last_series] if t.is_series})
    consumer, *others = (lowering for lowering in lowerings.values() if 0 in lowering.node.inputs)
    is_framed = isinstance(consumer.op, Frames) and consumer.op.hop > 1 and not others
    return LoweredProgram(
        context.source,
        stages,
        input_buffer,
        result_buffer,
        named_outputs,
        # Sorting by element size leaves no padding between the fields.
        state_buffers=sorted(context.state_buffers, key=lambda buffer: -buffer.dtype.itemsize),
        work_buffers=allocate_work_area(stages),
        phase_counters=context.phase_counters,
        result_periods=result_periods,
        max_steps=flat.max_steps,
        input_frames=(consumer.name, consumer.op) if is_framed else None,
    )


def is_event_series(named_outputs: dict[str, NamedOutput]) -> bool:
    """Return whether there is a series output `event`, for which the export has `detect`."""
    return "event" in named_outputs and named_outputs["event"].type.is_series


def _create_program(program: Program, nodes: list[Node], result: TensorType) -> Program:
    """Return a program of `nodes` with the input of `program`, and an unscaled `result`."""
    port = Output(np.ones(result.channels), np.zeros(result.channels))
    return Program(program.input, tuple(nodes), port)


def _find_dependencies(program: Program, value: int) -> list[int]:
    """Return `value` and every value that it depends on, without the input."""
    nodes = list(program.nodes[:value])
    return find_required_values(_create_program(program, nodes, program.types[value]))


def _lower_nodes(context: LoweringContext, lowerings: list[NodeLowering]) -> list[TiledStage]:
    """Schedule and run `lowerings`, and return the stages that have calls."""

    def get_rank(lowering: NodeLowering) -> int:
        """Place an output's copy directly after its source, so that the two can share a loop."""
        return lowering.node.inputs[0] if lowering.value in context.output_views else lowering.value

    entries = schedule_nodes(sorted(lowerings, key=get_rank))
    context.fused_values = find_fused_values(entries)
    for entry in entries:
        if entry.is_accumulation:
            entry.lowering.lower_accumulation(entry.stage)
        else:
            entry.lowering.lower_output(entry.stage)
    return [stage for stage in dict.fromkeys(entry.stage for entry in entries) if stage.calls]
