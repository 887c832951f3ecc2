"""The numba kernel of `Scan`. After its sum is rounded, every value of a step fits int32."""

from typing import Any, NamedTuple

import numpy as np

from hwrc.program.ops.scan import LEAK_BITS
from hwrc.targets.simulator.compiler import LANES, compile_inline, compile_kernel
from hwrc.targets.simulator.kernels import (
    interpolate_entries,
    load_partial,
    round_shift,
    store_partial,
)
from hwrc.targets.simulator.layouts import BLOCK_LINES, PackedWeight
from hwrc.targets.simulator.products import multiply_lines
from hwrc.targets.simulator.vectors import (
    clamp_lanes,
    convert_lanes,
    gather_elements,
    load_vector,
    store_vector,
)


class ScanParameters(NamedTuple):
    """The parameters of a `Scan`, except its weight."""

    drive_shift: int
    shift: int
    low: int
    high: int
    guard_bits: int
    leak: np.ndarray
    """int32. It is empty if the scan has no leak."""
    activation_count: int
    """1 if the first table is an activation, else 0. The rest are feedback."""
    entries: np.ndarray
    tables: np.ndarray


@compile_inline
def _evaluate_table(x: Any, entries: np.ndarray, first_entry: int, low: int, shift: int) -> Any:
    """Evaluate the `pack_tables` table that starts at `first_entry` on the int32 vector `x`."""
    entry = gather_elements(entries, ((x - low) >> shift) + first_entry)
    return interpolate_entries((entry << 16) >> 16, entry >> 16, x - low, shift)


@compile_inline
def _apply_leak(difference: Any, leak: Any) -> Any:
    """Return `difference × leak / 256`, ties to even, in two parts so as not to overflow int32."""
    low_product = (difference & ((1 << LEAK_BITS) - 1)) * leak
    high_product = (difference >> LEAK_BITS) * leak
    parity = high_product & 1
    return high_product - parity + round_shift(low_product + (parity << LEAK_BITS), LEAK_BITS)


@compile_inline
def _compute_feedback(
    parameters: ScanParameters, units: int, registers: np.ndarray, x: np.ndarray, line: int
) -> None:
    """Compute `x[line]`, the vector that the weight multiplies, from `registers[line]`."""
    feedback_count = len(parameters.tables) - parameters.activation_count
    for feedback_index in range(max(feedback_count, 1)):
        table = parameters.activation_count + feedback_index
        for i in range(0, units, LANES):
            state = load_vector(registers, line * registers.shape[1] + i, LANES)
            state = round_shift(state, parameters.guard_bits)
            if feedback_count:
                low, shift = parameters.tables[table, 1], parameters.tables[table, 2]
                state = _evaluate_table(
                    state, parameters.entries, parameters.tables[table, 0], low, shift
                )
            store_vector(x, line * x.shape[1] + feedback_index * units + i, state)


@compile_kernel
def compute_scan(
    drive: np.ndarray,
    step_count: int,
    inner_count: int,
    is_backward: bool,
    matrix: PackedWeight,
    parameters: ScanParameters,
    workspace: tuple[np.ndarray, ...],
    registers: np.ndarray,
    stream_registers: np.ndarray,
    y: np.ndarray,
    first_channel: int,
) -> None:
    """Scan the flattened `drive[outer, step_count, inner_count, units]` along its second axis.

    The states go to the int16 `y[positions, first_channel:]`. `stream_registers` holds each line's
    int64 register and is updated in place. If it is empty, the lines start from zero.
    """
    x, sums, _ = workspace
    units, width = matrix.rows, sums.shape[1]
    total_lines = len(y) // step_count
    low, shift = (
        (parameters.tables[0, 1], parameters.tables[0, 2])
        if parameters.activation_count
        else (0, 0)
    )
    for first_line in range(0, total_lines, BLOCK_LINES):
        line_count = min(BLOCK_LINES, total_lines - first_line)
        for line in range(line_count):
            for i in range(0, units, LANES):
                initial = load_partial(
                    stream_registers,
                    (first_line + line) * units + i,
                    units - i if stream_registers.size else 0,
                )
                store_vector(registers, line * width + i, initial)
        for step in range(step_count):
            if step == 0 or len(parameters.tables) > parameters.activation_count:
                for line in range(line_count):
                    _compute_feedback(parameters, units, registers, x, line)
            multiply_lines(matrix, workspace, line_count)
            time = step_count - 1 - step if is_backward else step
            outer, inner = divmod(first_line, inner_count)
            for line in range(line_count):
                position = (outer * step_count + time) * inner_count + inner
                outer, inner = (outer + 1, 0) if inner + 1 == inner_count else (outer, inner + 1)
                for i in range(0, units, LANES):
                    index = line * width + i
                    total = (
                        load_partial(drive, position * units + i, units - i)
                        << parameters.drive_shift
                    )
                    total = round_shift(total + load_vector(sums, index, LANES), parameters.shift)
                    state = convert_lanes(
                        clamp_lanes(total, parameters.low, parameters.high), np.int32
                    )
                    if parameters.activation_count:
                        state = _evaluate_table(state, parameters.entries, 0, low, shift)
                    register = state
                    if parameters.leak.size:
                        register = load_vector(registers, index, LANES)
                        difference = (state << parameters.guard_bits) - register
                        register = register + _apply_leak(
                            difference, load_vector(parameters.leak, i, LANES)
                        )
                        state = round_shift(register, parameters.guard_bits)
                    store_vector(registers, index, register)
                    store_vector(x, line * x.shape[1] + i, state)
                    store_partial(y, position * y.shape[1] + first_channel + i, state, units - i)
        for line in range(line_count if stream_registers.size else 0):
            for i in range(0, units, LANES):
                final = load_vector(registers, line * width + i, LANES)
                store_partial(stream_registers, (first_line + line) * units + i, final, units - i)
