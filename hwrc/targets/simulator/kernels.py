"""The numba kernels of all ops except `Scan`. Arrays are C-contiguous, with channels last."""

from typing import Any

import numpy as np

from hwrc.targets.simulator.compiler import LANES, compile_inline, compile_kernel
from hwrc.targets.simulator.layouts import BLOCK_LINES, PackedWeight
from hwrc.targets.simulator.products import multiply_lines
from hwrc.targets.simulator.vectors import (
    clamp_lanes,
    convert_lanes,
    gather_elements,
    load_masked,
    load_vector,
    store_masked,
    store_vector,
)


@compile_inline
def load_partial(array: np.ndarray, start: int, count: int) -> Any:
    """Load a vector at `start`, reading at most `count` elements. Other lanes are zero."""
    return load_vector(array, start, LANES) if count >= LANES else load_masked(array, start, count)


@compile_inline
def store_partial(array: np.ndarray, start: int, vector: Any, count: int) -> None:
    """Store `vector` at `start`, writing at most `count` elements."""
    if count >= LANES:
        store_vector(array, start, vector)
    else:
        store_masked(array, start, vector, count)


@compile_inline
def round_shift(vector: Any, shift: Any) -> Any:
    """Return `vector / 2**shift`, ties to even. Its lanes must hold `vector + 2**shift`."""
    return (vector + ((((vector >> shift) & 1) + ((1 << shift) - 1)) >> 1)) >> shift


@compile_inline
def interpolate_entries(value: Any, next_value: Any, offset: Any, shift: int) -> Any:
    """Interpolate between two table entries, by the low `shift` bits of `offset`."""
    return value + round_shift((next_value - value) * (offset & ((1 << shift) - 1)), shift)


@compile_inline
def _divide_half_even(value: int, divisor: int) -> int:
    """Return `value / divisor`, ties to even."""
    quotient = value // divisor
    return quotient + (2 * (value - quotient * divisor) + (quotient & 1) > divisor)


@compile_kernel
def quantize_series(
    x: np.ndarray, offset: np.ndarray, scale: np.ndarray, low: int, high: int, y: np.ndarray
) -> int:
    """Quantize float32 `x[batch, steps, channels]` into `y`.

    Return the number of clipped values, or −1 if one is not finite.
    """
    clipped_count = 0
    for sample in range(x.shape[0]):
        for step in range(x.shape[1]):
            for channel in range(x.shape[2]):
                value = x[sample, step, channel]
                if not np.isfinite(value):
                    return -1
                rounded = np.rint((value - offset[channel]) * scale[channel])
                clipped_count += (rounded < low) | (rounded > high)
                y[sample, step, channel] = min(max(rounded, low), high)
    return clipped_count


@compile_kernel
def is_in_range(x: np.ndarray, low: int, high: int) -> bool:
    """Return whether all of the 1-D `x` is in `[low, high]`."""
    result = True
    for i in range(x.size):
        result &= (x[i] >= low) & (x[i] <= high)
    return result


@compile_kernel
def is_in_ranges(x: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> bool:
    """Return whether each `x[i]` is in `[lows[i], highs[i]]`."""
    result = True
    for i in range(x.size):
        result &= (x[i] >= lows[i]) & (x[i] <= highs[i])
    return result


@compile_kernel
def compute_matmul(
    x: np.ndarray,
    matrix: PackedWeight,
    bias: np.ndarray,
    workspace: tuple[np.ndarray, ...],
    y: np.ndarray,
) -> None:
    """Compute `y = W x + bias` for each position of the flat int16 `x`."""
    operands, sums, _ = workspace
    rows, columns = matrix.rows, matrix.columns
    positions = x.size // columns
    for first_position in range(0, positions, BLOCK_LINES):
        line_count = min(BLOCK_LINES, positions - first_position)
        for line in range(line_count):
            for i in range(0, columns, LANES):
                value = load_partial(x, (first_position + line) * columns + i, columns - i)
                store_vector(operands, line * operands.shape[1] + i, value)
        multiply_lines(matrix, workspace, line_count)
        for line in range(line_count):
            for i in range(0, rows, LANES):
                total = load_vector(sums, line * sums.shape[1] + i, LANES) + load_vector(
                    bias, i, LANES
                )
                store_partial(y, (first_position + line) * rows + i, total, rows - i)


@compile_kernel
def compute_rescale(
    x: np.ndarray,
    channels: int,
    left_shifts: np.ndarray,
    right_shifts: np.ndarray,
    low: int,
    high: int,
    y: np.ndarray,
) -> None:
    """Shift each channel of the flat `x`, round, and clamp to `[low, high]` into `y`."""
    for start in range(0, x.size, channels):
        for i in range(0, channels, LANES):
            value = load_partial(x, start + i, channels - i) << load_vector(left_shifts, i, LANES)
            value = clamp_lanes(round_shift(value, load_vector(right_shifts, i, LANES)), low, high)
            store_partial(y, start + i, value, channels - i)


@compile_kernel
def compute_lookup(x: np.ndarray, table: np.ndarray, low: int, shift: int, y: np.ndarray) -> None:
    """Evaluate `table`, whose entry k is for the input `low + (k << shift)`, on the flat `x`."""
    for i in range(0, x.size, LANES):
        count = min(x.size - i, LANES)
        offset = convert_lanes(load_partial(x, i, count), np.int32) - low
        value = gather_elements(table, offset >> shift)
        if shift:
            value = interpolate_entries(
                value, gather_elements(table, (offset >> shift) + 1), offset, shift
            )
        store_partial(y, i, value, count)


@compile_kernel
def compute_layer_norm(
    x: np.ndarray, fraction_bits: int, epsilon: int, low: int, high: int, y: np.ndarray
) -> None:
    """Compute `LayerNorm` of `x[positions, channels]` into `y`.

    Dividends stay below 2**43, so a float64 quotient rounds as the exact one does.
    """
    count = x.shape[1]
    for position in range(len(x)):
        total = square_sum = np.int64(0)
        for i in range(count):
            value = np.int64(x[position, i])
            total += value
            square_sum += value * value
        root = np.floor(np.sqrt(np.float64(count * square_sum - total * total + epsilon)))
        for i in range(count):
            centred = (count * np.int64(x[position, i]) - total) << fraction_bits
            y[position, i] = min(max(np.int64(np.rint(centred / root)), low), high)


MEAN, MAX, LAST = range(3)


@compile_kernel
def compute_pool(
    x: np.ndarray,
    kind: int,
    fraction_bits: int,
    total: np.ndarray,
    count: np.ndarray,
    y: np.ndarray,
) -> None:
    """Pool `x[batch, steps, channels]` into `y`, and update `total` and `count` in place."""
    batch, steps, channels = x.shape
    for sample in range(batch):
        for step in range(max(steps - 1, 0) if kind == LAST else 0, steps):
            is_restart = kind == LAST or (kind == MAX and count[sample, 0] + step == 0)
            for i in range(channels):
                value, previous = np.int64(x[sample, step, i]), total[sample, i]
                combined = previous + value if kind == MEAN else max(previous, value)
                total[sample, i] = value if is_restart else combined
        count[sample, 0] += steps
        divisor = max(count[sample, 0], 1)
        for i in range(channels):
            value = total[sample, i]
            y[sample, i] = (
                _divide_half_even(value << fraction_bits, divisor) if kind == MEAN else value
            )
