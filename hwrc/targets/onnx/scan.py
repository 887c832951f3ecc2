"""The reservoir scan: a loop over a series, or over all rows and columns of a grid in parallel."""

import itertools

import numpy as np

from hwrc.program import Range, Ring, Scan, TensorType
from hwrc.program.ops.scan import DIRECTIONS, LEAK_BITS
from hwrc.targets.onnx import arithmetic
from hwrc.targets.onnx.arithmetic import OnnxValue, convert_dtype, fits_byte, get_zero_point
from hwrc.targets.onnx.fused import emit_convolution, emit_elementwise
from hwrc.targets.onnx.graph import OnnxGraph, make_value_info
from hwrc.targets.onnx.matrices import SAFE_INT8, choose_byte_dtype, emit_matrix
from hwrc.targets.onnx.products import emit_product, uses_byte_kernel
from hwrc.targets.onnx.tables import emit_lookup

_INT8 = Range.signed(8)

_MAX_UNROLLED_STEPS = 64
_MAX_UNROLLED_UNITS = 256


def emit_series_scan(
    graph: OnnxGraph, op: Scan, drive: OnnxValue, state: dict[str, OnnxValue]
) -> OnnxValue:
    """Return the states `[batch, time, units]`, and replace `state["register"]`."""
    # Runtimes cannot loop zero times, so the drive is padded by one step. Each step outputs the
    # register that it starts from, so the last output is the next state.
    drive = arithmetic.widen_value(graph, drive)
    padding = graph.add_constant([0, 0, 0, 0, 1, 0]), graph.add_constant(0, drive.dtype)
    padded = graph.reshape(graph.add_node("Pad", drive.name, *padding), 0, 0, 1, op.units)
    registers = _emit_loop(graph, op, drive.with_name(padded), 1, state["register"])
    sequence = graph.reshape(registers.name, 0, 0, op.units)
    last = graph.add_node("Gather", sequence, graph.add_constant(-1), axis=1)
    state["register"] = registers.with_name(last)
    return _remove_guard_bits(graph, op, registers.with_name(graph.slice(sequence, 1, 1)))


def emit_grid_scan(
    graph: OnnxGraph, op: Scan, drive: OnnxValue, drive_type: TensorType
) -> OnnxValue:
    """Return the states `[batch, *positions, directions × units]` of a grid or token sequence."""
    positions = np.arange(drive_type.size // op.units).reshape(drive_type.step_shape[0], -1)
    direction_count = len(op.directions)
    # Each direction has a `[steps, lines]` table of output indices. Equally long ones run together.
    tables_by_length: dict[int, list[np.ndarray]] = {}
    for index, name in enumerate(op.directions):
        axis, is_backward = DIRECTIONS[name]
        table = np.moveaxis(positions, axis, 0)[:: -1 if is_backward else 1]
        tables_by_length.setdefault(len(table), []).append(table * direction_count + index)
    groups = [np.hstack(tables) for tables in tables_by_length.values()]
    should_unroll = max(tables_by_length) <= _MAX_UNROLLED_STEPS and _can_unroll(op, drive.range)
    emit_lines = _emit_unrolled_lines if should_unroll else _emit_looped_lines
    flat = drive.with_name(graph.reshape(drive.name, 0, 1, positions.size, op.units))
    states = [emit_lines(graph, op, flat, group // direction_count) for group in groups]
    order = np.argsort(np.concatenate([group.ravel() for group in groups]))
    ordered = _gather_positions(graph, graph.concat([each.name for each in states], 2), order)
    shape = *drive_type.step_shape[:-1], direction_count * op.units
    return states[0].with_name(graph.reshape(ordered, 0, *shape))


def _gather_positions(graph: OnnxGraph, tensor: str, positions: np.ndarray) -> str:
    """Return `tensor` `[batch, 1, positions, units]` indexed by the flattened `positions`."""
    indices = positions.ravel()
    if np.array_equal(indices, np.arange(indices.size)):
        return tensor
    return graph.add_node("Gather", tensor, graph.add_compact_constant(indices, np.int32), axis=2)


def _can_unroll(op: Scan, drive_range: Range) -> bool:
    """Return whether a step is one int8 product with the state and the drive, and one rescale."""
    return (
        not (op.activation or op.feedback)
        and op.leak is None
        and op.units <= _MAX_UNROLLED_UNITS
        and fits_byte(op.range)
        and fits_byte(drive_range)
        and 1 << op.drive_shift <= SAFE_INT8.high
        and choose_byte_dtype(op.weight) is np.int8
    )


def _emit_unrolled_lines(
    graph: OnnxGraph, op: Scan, drive: OnnxValue, positions: np.ndarray
) -> OnnxValue:
    """Return the states at `positions` `[steps, lines]`, from two kernels a step and no loop."""
    drive_weight = Ring.from_diagonal(np.full(op.units, 1 << op.drive_shift))
    recurrent_kernel, drive_kernel = (
        emit_matrix(graph, weight, np.int8, range(4), (op.units, op.units, 1, 1))
        for weight in (op.weight, drive_weight)
    )
    # The convolution subtracts the state's zero point from the drive too, which the bias corrects.
    offset = (get_zero_point(op.range) - get_zero_point(drive.range)) << op.drive_shift
    bias = [graph.add_constant([offset] * op.units, np.int32)] if offset else []
    # Adding an even integer changes no tie. Such a drive is added after the rounding, which halves
    # the product, if the recurrent term cannot saturate.
    drive_exponent = op.drive_shift - op.shift
    max_recurrent_sum = int(op.weight.compute_absolute_row_sums().max()) * op.range.max_magnitude
    adds_drive_last = drive_exponent > 0 and max_recurrent_sum <= _INT8.high << op.shift

    def convolve(x: str, kernel: str, limits: Range, *bias: str) -> OnnxValue:
        value = OnnxValue(x, np.uint8, op.range)
        return emit_convolution(graph, value, kernel, np.int8, op.shift, limits, *bias)

    def emit_step(state: str, step_drive: str) -> str:
        if adds_drive_last:
            recurrent = convolve(state, recurrent_kernel, _INT8)
            terms = recurrent, OnnxValue(step_drive, np.uint8, drive.range)
            return emit_elementwise(graph, "Add", terms, (0, drive_exponent), 0, op.range).name
        inputs = graph.concat([state, step_drive], 3)
        kernel = graph.concat([recurrent_kernel, drive_kernel], 1)
        return convolve(inputs, kernel, op.range, *bias).name

    step_count, line_count = positions.shape
    lines = _gather_positions(graph, convert_dtype(graph, drive, np.uint8), positions)
    sizes = graph.add_constant([line_count] * step_count)
    first, *later_drives = graph.add_multi_output_node(step_count, "Split", lines, sizes, axis=2)
    if drive_exponent > 0:
        # The first state is the drive times a power of two, which an addition computes faster.
        halves, left_shifts = (
            [OnnxValue(first, np.uint8, drive.range)] * 2,
            [drive_exponent - 1] * 2,
        )
        first = emit_elementwise(graph, "Add", halves, left_shifts, 0, op.range).name
    elif offset or drive_exponent or not drive.range.is_within(op.range):
        first = convolve(first, drive_kernel, op.range, *bias).name
    states = list(itertools.accumulate(later_drives, emit_step, initial=first))
    return OnnxValue(graph.concat(states, 2), np.uint8, op.range)


def _emit_looped_lines(
    graph: OnnxGraph, op: Scan, drive: OnnxValue, positions: np.ndarray
) -> OnnxValue:
    """Return the states at `positions` `[steps, lines]`, from an ONNX `Scan`."""
    lines = _gather_positions(graph, drive.name, positions)
    drive = drive.with_name(graph.reshape(lines, 0, *positions.shape, op.units))
    states = _remove_guard_bits(graph, op, _emit_loop(graph, op, drive, positions.shape[1], None))
    return states.with_name(graph.reshape(states.name, 0, 1, positions.size, op.units))


def _emit_loop(
    graph: OnnxGraph, op: Scan, drive: OnnxValue, line_count: int, initial: OnnxValue | None
) -> OnnxValue:
    """Return the registers `[batch, steps, lines, units]`.

    They are those before each step if there is an `initial` register, and else those after it.
    """
    sum_range, dtype = op.get_sum_range(drive.range), _choose_register_dtype(op)
    # Each line of each sample becomes a row, as some runtimes can loop only along axis 0.
    time_major = graph.reshape(graph.transpose(drive.name, 1, 0, 2, 3), 0, -1, op.units)
    drive = arithmetic.shift_left(
        graph, drive.with_name(time_major), op.drive_shift, sum_range.max_magnitude
    )
    body, shape = OnnxGraph(graph), (None, op.units)
    register = OnnxValue(body.create_name(), dtype, op.register_range)
    step_drive = drive.with_name(body.create_name())
    next_register = _emit_loop_body(body, op, step_drive, register, sum_range)
    output = body.add_alias(register.name if initial else next_register, body.create_name())
    body_proto = body.build_proto(
        f"{graph.name_prefix}.step",
        [make_value_info(value.name, value.dtype, shape) for value in (register, step_drive)],
        [make_value_info(name, dtype, shape) for name in (next_register, output)],
    )
    if initial is None:
        # Zeros sized by `Shape` make OpenVINO apply one bias to all channels of an earlier layer.
        first_drive = graph.add_node("Gather", drive.name, graph.add_constant(0))
        zeros = graph.add_node("Mul", first_drive, graph.add_constant(0, drive.dtype))
        initial = OnnxValue(zeros, drive.dtype, register.range)
    inputs = convert_dtype(graph, initial, dtype), drive.name
    _, rows = graph.add_multi_output_node(2, "Scan", *inputs, body=body_proto, num_scan_inputs=1)
    registers = graph.reshape(rows, 0, -1, line_count, op.units)
    return register.with_name(graph.transpose(registers, 1, 0, 2, 3))


def _choose_register_dtype(op: Scan) -> type:
    if op.leak is None:
        is_read_as_bytes = op.feedback or uses_byte_kernel(op.weight)
        return np.uint8 if fits_byte(op.state_range) and is_read_as_bytes else np.float32
    max_difference = op.register_range.high - op.register_range.low
    return arithmetic.choose_dtype(max_difference * int(op.leak.max()))


def _remove_guard_bits(graph: OnnxGraph, op: Scan, register: OnnxValue) -> OnnxValue:
    return arithmetic.shift_right(graph, register, op.guard_bits) if op.guard_bits else register


def _emit_loop_body(
    graph: OnnxGraph, op: Scan, drive: OnnxValue, register: OnnxValue, sum_range: Range
) -> str:
    """Return the next register, in the dtype of `register`."""
    x, dtype = _remove_guard_bits(graph, op, register), register.dtype
    if op.feedback:
        terms = [emit_lookup(graph, x, table, op.feedback_range, op.units) for table in op.feedback]
        x = arithmetic.concat_channels(graph, terms)
    sums = arithmetic.add_values(graph, [drive, emit_product(graph, op.weight, x)], sum_range)
    activation = arithmetic.rescale_value(graph, sums, op.shift, op.range)
    if op.activation:
        byte_range = register.range if dtype is np.uint8 else None
        activation = emit_lookup(graph, activation, op.activation, byte_range, op.units)
    if op.leak is None:
        return convert_dtype(graph, arithmetic.set_range(graph, activation, register.range), dtype)
    target = convert_dtype(graph, arithmetic.shift_left(graph, activation, op.guard_bits), dtype)
    leak = graph.scale(graph.add_compact_constant(op.leak, dtype), -LEAK_BITS, dtype)
    change = graph.add_node("Mul", graph.add_node("Sub", target, register.name), leak)
    return graph.add_node("Add", register.name, arithmetic.round_half_even(graph, change, dtype))
