"""Table lookups."""

import numpy as np

from hwrc.program import Range, Table
from hwrc.targets.onnx.arithmetic import (
    OnnxValue,
    choose_dtype,
    convert_dtype,
    fits_byte,
    get_zero_point,
    round_half_even,
    widen_value,
)
from hwrc.targets.onnx.graph import OnnxGraph

_MAX_EXPANDED_ENTRIES = 1 << 18
"""An interpolated table with up to this many inputs is evaluated for all of them at load time."""

_MIN_FLAT_LOOKUP_SIZE = 256
"""From this many elements, `GatherElements` on flattened indices is faster than `Gather`."""


def emit_lookup(
    graph: OnnxGraph, x: OnnxValue, table: Table, byte_range: Range | None, step_size: int
) -> OnnxValue:
    """Return `table(x)`, for an `x` with `step_size` elements per image or time step.

    The result is uint8 with `byte_range` if that is given and has 8 bits, and else float32.
    """
    dtype: type = np.float32
    result_range, zero_point, span = table.range, 0, table.domain.high - table.low
    if byte_range and fits_byte(byte_range):
        dtype, result_range, zero_point = np.uint8, byte_range, get_zero_point(byte_range)
    if x.dtype is np.uint8:
        inputs = table.domain.saturate(np.arange(256) - get_zero_point(x.range))
        entries = graph.add_compact_constant(table(inputs) + zero_point, dtype)
    elif not table.shift:
        # A negative index counts from the end, so with the entry of 0 first, x is its own index.
        entries = graph.add_compact_constant(np.roll(table.values + zero_point, table.low), dtype)
    elif span < _MAX_EXPANDED_ENTRIES:
        offsets = graph.cast(graph.add_range(span + 1), np.float32)
        rolled = graph.slice(offsets, 0, -table.low), graph.slice(offsets, 0, 0, -table.low)
        results = _emit_interpolation(graph, graph.concat(rolled, 0), np.float32, table)
        entries = convert_dtype(graph, OnnxValue(results, np.float32, result_range), dtype)
    else:
        x = widen_value(graph, x, span)
        offsets = graph.add_node("Sub", x.name, graph.add_constant(table.low, x.dtype))
        results = _emit_interpolation(graph, offsets, x.dtype, table)
        return OnnxValue(results, np.float32, table.range)
    indices = graph.cast(x.name, np.int32)
    if step_size < _MIN_FLAT_LOOKUP_SIZE:
        return OnnxValue(graph.add_node("Gather", entries, indices), dtype, result_range)
    flat = graph.add_node("GatherElements", entries, graph.reshape(indices, -1))
    if graph.is_loop_body:
        shape = graph.add_constant([-1, step_size])
    else:
        shape = graph.add_node("Shape", indices)
    return OnnxValue(graph.add_node("Reshape", flat, shape, allowzero=1), dtype, result_range)


def _emit_interpolation(graph: OnnxGraph, offsets: str, dtype: type, table: Table) -> str:
    """Return the float32 results of `table` for `offsets`, the inputs minus `table.low`."""
    position = graph.scale(offsets, -table.shift, dtype)
    floor = graph.add_node("Floor", position)
    indices = graph.cast(floor, np.int32)
    product_dtype = choose_dtype(int(np.abs(np.diff(table.values)).max()) << table.shift)
    values = graph.add_compact_constant(table.values, product_dtype)
    left, right = (
        graph.add_node("Gather", graph.slice(values, 0, start), indices) for start in (0, 1)
    )
    fraction = graph.cast(graph.add_node("Sub", position, floor), product_dtype)
    increment = graph.add_node("Mul", graph.add_node("Sub", right, left), fraction)
    result = graph.add_node("Add", left, round_half_even(graph, increment, product_dtype))
    return graph.cast(result, np.float32)
