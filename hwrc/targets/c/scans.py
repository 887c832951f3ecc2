"""Lower a reservoir scan: one time step of a series, or a sweep over all lines of a grid."""

from dataclasses import dataclass

from hwrc.program import Range, Ring, Scan, TensorType
from hwrc.program.ops.scan import DIRECTIONS, LEAK_BITS
from hwrc.targets.c.expressions import CExpression, LoopBody, WeightedTerm
from hwrc.targets.c.memory import Buffer, BufferView, FunctionCall
from hwrc.targets.c.products import define_product
from hwrc.targets.c.source import SourceBuilder


@dataclass(frozen=True)
class GridSweep:
    """The traversal of a grid in one direction. `start` and the strides are in positions."""

    direction: str
    start: int
    step_count: int
    step_stride: int
    line_count: int
    line_stride: int


def define_scan(
    source: SourceBuilder,
    name: str,
    op: Scan,
    drive_type: TensorType,
    drive: BufferView,
    states: BufferView,
    register_buffer: Buffer,
) -> FunctionCall:
    """Define the scan from `drive` to `states`, and return its call.

    `register_buffer` is resized to hold the registers of all lines.
    """
    sweeps = [] if drive_type.is_series else [_plan_sweep(d, drive_type) for d in op.directions]
    line_counts = {sweep.line_count for sweep in sweeps} or {1}
    register_buffer.size = max(line_counts) * op.units
    left_padding, right_padding = _get_padding(op.weight) if isinstance(op.weight, Ring) else (0, 0)
    feedback_size = left_padding + op.weight.shape[1] + right_padding
    feedback = Buffer(f"{name}_feedback", op.feedback_range.dtype, max(line_counts) * feedback_size)
    work_buffers = {"feedback": feedback}
    register = CExpression("registers[i]", op.register_range, register_buffer.dtype)

    feedback_body = LoopBody(source)
    previous_state = _emit_state(feedback_body, "previous_state", register, op)
    feedback_expressions = [
        feedback_body.emit_lookup(f"feedback_{index}", previous_state, table, f"{name}_")
        for index, table in enumerate(op.feedback)
    ]

    update_body, product = LoopBody(source), None
    drive_element = CExpression("drive[i]", drive_type.range, drive.dtype)
    terms: list[WeightedTerm] = [(drive_element, 1 << op.drive_shift)]
    if isinstance(op.weight, Ring):
        for offset, values in zip(op.weight.offsets, op.weight.values, strict=True):
            index = left_padding - _wrap_offset(offset, op.units)
            neighbour = f"feedback[i + {index}]" if index else "feedback[i]"
            gain = update_body.read_constant(
                f"{name}_diagonal_{offset}", values, is_packed=drive_type.is_series
            )
            terms.append((CExpression(neighbour, op.feedback_range), gain))
    else:
        product = define_product(
            source, name, op.weight, feedback.dtype, op.feedback_range, line_counts
        )
        work_buffers["sums"] = Buffer(f"{name}_sums", product.sum_dtype, register_buffer.size)
        work_buffers |= {"scratch": product.scratch} if product.scratch else {}
        terms.append((CExpression("sums[i]", op.get_sum_range(Range(0, 0)), product.sum_dtype), 1))
    total = update_body.emit_sum("sum", terms, op.get_sum_range(drive_type.range))
    next_register = _emit_next_register(update_body, name, op, total, register)

    function_name = source.define_function(
        "scan",
        f"scan_{name}",
        node_name=name,
        op=op,
        sweeps=sweeps,
        product=product,
        work_buffers=work_buffers,
        register_buffer=register_buffer,
        drive=drive,
        states=states,
        left_padding=left_padding,
        right_padding=right_padding,
        feedback_size=feedback_size,
        feedback_body=feedback_body,
        feedback_expressions=feedback_expressions or [previous_state],
        update_body=update_body,
        register=next_register,
        state=_emit_state(update_body, "next_state", next_register, op),
    )
    buffers = [drive.buffer, states.buffer, register_buffer, *work_buffers.values()]
    return FunctionCall(function_name, [BufferView(buffer) for buffer in buffers])


def _emit_next_register(
    body: LoopBody, name: str, op: Scan, total: CExpression, register: CExpression
) -> CExpression:
    """Emit the saturation, the activation and the leak that turn `total` into the next register."""
    activated = body.emit_rescale("saturated", total, op.shift, op.range)
    if op.activation:
        activated = body.emit_lookup("activated", activated, op.activation, f"{name}_")
    if op.leak is None:
        return activated
    max_difference = register.range.high - register.range.low
    difference = body.emit_sum(
        "difference",
        [(activated, 1 << op.guard_bits), (register, -1)],
        Range(-max_difference, max_difference),
    )
    leak = body.read_constant(f"{name}_leak", op.leak)
    leaked = body.emit_sum("leaked", [(difference, leak)], difference.range.shift_left(LEAK_BITS))
    increment = body.emit_rescale("increment", leaked, LEAK_BITS, difference.range)
    return body.emit_sum("next_register", [(register, 1), (increment, 1)], register.range)


def _emit_state(body: LoopBody, name: str, register: CExpression, op: Scan) -> CExpression:
    """Emit `register` with its guard bits rounded off."""
    if not op.guard_bits:
        return register
    return body.emit_rescale(name, register, op.guard_bits, op.state_range)


def _wrap_offset(offset: int, unit_count: int) -> int:
    """Return the offset of least magnitude that equals `offset` modulo `unit_count`."""
    return offset if 2 * offset <= unit_count else offset - unit_count


def _get_padding(ring: Ring) -> tuple[int, int]:
    """Return the circular padding, left and right, with which no index of `ring` wraps around."""
    offsets = [0, *(_wrap_offset(offset, ring.shape[0]) for offset in ring.offsets)]
    return max(offsets), -min(offsets)


def _plan_sweep(direction: str, drive_type: TensorType) -> GridSweep:
    height, width = (*drive_type.step_shape[:-1], 1)[:2]
    axis, is_backward = DIRECTIONS[direction]
    vertical, horizontal = (height, width), (width, 1)
    (step_count, stride), lines = (horizontal, vertical) if axis else (vertical, horizontal)
    if is_backward:
        return GridSweep(direction, (step_count - 1) * stride, step_count, -stride, *lines)
    return GridSweep(direction, 0, step_count, stride, *lines)
