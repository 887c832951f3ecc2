"""Lowering a program to a `HardwarePlan`, with one handler for each op."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from hwrc.errors import LimitError, SettingsError, UnsupportedOpError
from hwrc.program import (
    Add,
    Concat,
    Frames,
    Latest,
    Lookup,
    MatMul,
    Multiply,
    Node,
    Op,
    Pool,
    Program,
    Range,
    Rescale,
    Scan,
    SlidingPool,
)
from hwrc.program.dispatch import OpTable
from hwrc.program.ops.scan import LEAK_BITS
from hwrc.program.passes.decomposition import decompose_program
from hwrc.program.passes.liveness import find_required_values
from hwrc.targets.verilog import windows
from hwrc.targets.verilog.builder import LoweredValue, PlanBuilder, as_linear, find_pooled_values
from hwrc.targets.verilog.plan import (
    HardwarePlan,
    LinearExpression,
    MeanExpression,
    ProductExpression,
    StoredVector,
)
from hwrc.targets.verilog.target import SHAPES

MAX_SIZE = {"folded": 1 << 20, "unrolled": 1 << 15}
"""Weights plus the values of one step. Only the largest FPGAs could hold a larger design."""

OP_TABLE: OpTable[Callable[[PlanBuilder, Any, Node, Range], LoweredValue]] = OpTable("Verilog")
"""A handler takes the builder, the op, its node and the range of its result."""


def is_supported(op: Op) -> bool:
    """Return whether `op` has a handler. `Frames` is supported only as a delay line."""
    return OP_TABLE.has_handler(op) and not (isinstance(op, Frames) and op.hop != 1)


def legalize_program(program: Program) -> Program:
    """Return `program` with unsupported ops decomposed, or raise `UnsupportedOpError`."""
    program = decompose_program(program, is_supported)
    for node in program.nodes:
        UnsupportedOpError.require(
            is_supported(node.op),
            f"the Verilog target cannot build the op {type(node.op).__name__} (in {node.name!r}); "
            "it builds ESN and R²SP models without an audio front end. Export this model with --c",
        )
        UnsupportedOpError.require(
            not isinstance(node.op, Frames | Pool | Scan)
            or program.types[node.inputs[0]].period == 1,
            f"the Verilog target cannot build the op {type(node.op).__name__} (in {node.name!r}) "
            "after a SlidingPool with a hop above 1. Export this model with --c",
        )
    UnsupportedOpError.require(
        program.input.type.is_series,
        f"the Verilog target cannot build the op {type(program.nodes[0].op).__name__} on an "
        "image; it builds ESN and R²SP models of a series. Export this model with --c",
    )
    return program


def check_program(program: Program, shape: str = SHAPES[0]) -> None:
    """Raise an `HwrcError` if `program` has an unsupported op, or is too large for `shape`."""
    SettingsError.require(shape in SHAPES, f"shape must be 'folded' or 'unrolled'; got {shape!r}")
    program = legalize_program(program)
    weight_count = sum(
        weight.addition_count for node in program.nodes for weight in node.op.weights
    )
    value_count = sum(tensor.size for tensor in program.types) + sum(
        node.op.slot_count * tensor.size
        for node, tensor in zip(program.nodes, program.types[1:], strict=True)
        if isinstance(node.op, SlidingPool)
    )
    alternative = "the folded shape" if weight_count + value_count <= MAX_SIZE["folded"] else "--c"
    LimitError.require(
        weight_count + value_count <= MAX_SIZE[shape],
        f"the model has {weight_count:,} weights and {value_count:,} values, and the {shape} shape "
        f"takes {MAX_SIZE[shape]:,} together; train it with fewer units, or export it with "
        f"{alternative}",
    )


def lower_program(program: Program, shape: str) -> HardwarePlan:
    """Check that `program` fits `shape`, and return its plan."""
    check_program(program, shape)
    program = legalize_program(program)
    builder, result_value = PlanBuilder(program), len(program.nodes)
    for value in find_required_values(program):
        node = program.nodes[value - 1]
        builder.select_section(node.inputs[0] if isinstance(node.op, Pool) else value)
        lower_op = OP_TABLE.get_handler(node.op)
        lowered = builder.values[value] = lower_op(
            builder, node.op, node, program.types[value].range
        )
        reader_count = sum(reader.inputs.count(value) for reader in program.nodes)
        if reader_count > 1 and not (
            isinstance(lowered, LinearExpression) and lowered.is_selection
        ):
            builder.materialize_value(value)
    result, hop, is_hop_end = builder.values[result_value], get_output_hop(program), None
    if hop > 1:
        is_hop_end = builder.add_vector("hop_end", windows.get_strobe(builder, hop), Range(0, 1))
        if program.result.is_series:
            result = windows.hold_value(builder, "held", result_value)
    builder.select_section(result_value)
    output = builder.add_vector("result", result, program.result.range)
    sections = tuple(builder.per_sample), tuple(builder.per_sequence)
    max_steps = min(builder.mean_step_limits, default=None)
    return HardwarePlan(builder.input, output, *sections, max_steps, hop, is_hop_end)


def get_output_hop(program: Program) -> int:
    """Return the number of samples between the design's results, or 0 for one per sequence."""
    if len(program.nodes) in find_pooled_values(program):
        return 0
    if program.result.is_series:
        return program.result.period
    nodes = (program.nodes[value - 1] for value in find_required_values(program))
    return math.gcd(*(program.types[n.inputs[0]].period for n in nodes if isinstance(n.op, Latest)))


@OP_TABLE.register(MatMul)
def _lower_matmul(builder: PlanBuilder, op: MatMul, node: Node, bounds: Range) -> LoweredValue:
    x = builder.get_linear(node.inputs[0])
    if not x.is_selection:  # Multiplying the matrices together would add weights.
        x = as_linear(builder.materialize_value(node.inputs[0]))
    sums = builder.apply_weight(node.name, op.weight, x)
    return sums if op.bias is None else sums.add_constant(op.bias)


@OP_TABLE.register(Add)
def _lower_add(builder: PlanBuilder, op: Add, node: Node, bounds: Range) -> LoweredValue:
    first, *others = (
        builder.get_linear(value).scale_rows(1 << shift)
        for value, shift in zip(node.inputs, op.shifts, strict=True)
    )
    return sum(others, first)


@OP_TABLE.register(Concat)
def _lower_concat(builder: PlanBuilder, op: Concat, node: Node, bounds: Range) -> LoweredValue:
    return LinearExpression.concatenate([builder.get_linear(value) for value in node.inputs])


@OP_TABLE.register(Multiply)
def _lower_multiply(builder: PlanBuilder, op: Multiply, node: Node, bounds: Range) -> LoweredValue:
    return ProductExpression(*map(builder.materialize_value, node.inputs))


@OP_TABLE.register(Rescale)
def _lower_rescale(builder: PlanBuilder, op: Rescale, node: Node, bounds: Range) -> LoweredValue:
    x = builder.values[node.inputs[0]]
    shifts = op.get_channel_shifts(x.size)
    if shifts.min() < 0:
        x = builder.get_linear(node.inputs[0]).scale_rows(1 << np.maximum(-shifts, 0))
    right_shifts = np.maximum(shifts, 0)
    return as_linear(builder.add_vector(node.name, x, bounds, right_shifts, is_saturating=True))


@OP_TABLE.register(Lookup)
def _lower_lookup(builder: PlanBuilder, op: Lookup, node: Node, bounds: Range) -> LoweredValue:
    return builder.apply_table(node.name, op.table, builder.materialize_value(node.inputs[0]))


@OP_TABLE.register(Frames)
def _lower_frames(builder: PlanBuilder, op: Frames, node: Node, bounds: Range) -> LoweredValue:
    """Build a shift register. Rows are assigned in order, so each is read before it is replaced."""
    x = builder.get_linear(node.inputs[0])
    window = StoredVector(node.name, op.length * x.size, bounds)
    drop_oldest = sparse.eye_array(window.size - x.size, window.size, k=x.size, dtype=np.int64)
    next_window = LinearExpression.concatenate([as_linear(window).apply_matrix(drop_oldest), x])
    with builder.open_loop(window):
        return as_linear(builder.assign_vector(window, next_window))


@OP_TABLE.register(Scan)
def _lower_scan(builder: PlanBuilder, op: Scan, node: Node, bounds: Range) -> LoweredValue:
    name, drive = node.name, builder.get_linear(node.inputs[0])
    state = register = StoredVector(name, op.units, op.state_range)
    if op.guard_bits:
        register = StoredVector(f"{name}_register", op.units, op.register_range)
    with builder.open_loop(*dict.fromkeys([state, register])):
        feedback = [builder.apply_table(f"{name}_feedback", table, state) for table in op.feedback]
        recurrent_input = LinearExpression.concatenate(feedback or [as_linear(state)])
        recurrent = builder.apply_weight(name, op.weight, recurrent_input)
        sums = drive.scale_rows(1 << op.drive_shift) + recurrent
        clipped = builder.add_vector(f"{name}_sum", sums, op.range, op.shift, is_saturating=True)
        activated = as_linear(clipped)
        if op.activation:
            activated = builder.apply_table(f"{name}_activation", op.activation, clipped)
        if op.leak is None:
            return as_linear(builder.assign_vector(state, activated))
        difference = activated.scale_rows(1 << op.guard_bits) - as_linear(register)
        span = op.register_range.high - op.register_range.low
        increment = builder.add_vector(
            f"{name}_leak", difference.scale_rows(op.leak), Range(-span, span), LEAK_BITS
        )
        builder.assign_vector(register, as_linear(register) + as_linear(increment))
        if op.guard_bits:
            builder.assign_vector(state, as_linear(register), op.guard_bits)
    return as_linear(state)


@OP_TABLE.register(Pool)
def _lower_pool(builder: PlanBuilder, op: Pool, node: Node, bounds: Range) -> LoweredValue:
    name, x = node.name, builder.get_linear(node.inputs[0])
    input_range = builder.program.types[node.inputs[0]].range
    if op.kind == "last":
        last = StoredVector(name, x.size, input_range)
        with builder.open_loop(last):
            return as_linear(builder.assign_vector(last, x))
    # Subtracting a lower bound lets a maximum start at zero, and a mean use an unsigned divider.
    # The bound is even, so that ties still round to even.
    offset = input_range.low & ~1
    unsigned, unsigned_range = x.add_constant(-offset), Range(0, input_range.high - offset)
    if op.kind == "max":
        maximum = StoredVector(name, x.size, unsigned_range)
        with builder.open_loop(maximum):
            increment = builder.add_vector(
                f"{name}_rise", unsigned - as_linear(maximum), unsigned_range, is_saturating=True
            )
            builder.assign_vector(maximum, as_linear(maximum) + as_linear(increment))
        return as_linear(maximum).add_constant(offset)
    total = StoredVector(f"{name}_total", x.size, Range(0, unsigned_range.high * op.max_steps))
    with builder.open_loop(total):
        builder.assign_vector(total, as_linear(total) + unsigned)
    builder.mean_step_limits.append(op.max_steps)
    builder.current_section = builder.per_sequence
    mean_range = unsigned_range.shift_left(op.fraction_bits)
    mean = builder.add_vector(name, MeanExpression(total, op.fraction_bits), mean_range)
    return as_linear(mean).add_constant(offset << op.fraction_bits)


@OP_TABLE.register(SlidingPool)
def _lower_sliding_pool(
    builder: PlanBuilder, op: SlidingPool, node: Node, bounds: Range
) -> LoweredValue:
    return windows.pool_windows(builder, node.name, op, node.inputs[0], bounds)


@OP_TABLE.register(Latest)
def _lower_latest(builder: PlanBuilder, op: Latest, node: Node, bounds: Range) -> LoweredValue:
    return windows.hold_value(builder, node.name, node.inputs[0])
