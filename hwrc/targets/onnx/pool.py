"""Pooling over the positions of a grid, or over all steps of a series so far."""

import numpy as np

from hwrc.program import Pool, Range, TensorType
from hwrc.targets.onnx import arithmetic
from hwrc.targets.onnx.arithmetic import OnnxValue, convert_dtype
from hwrc.targets.onnx.graph import OnnxGraph


def emit_grid_pool(graph: OnnxGraph, op: Pool, x: OnnxValue, input_type: TensorType) -> OnnxValue:
    """Return `x` pooled over all its positions, as `[batch, channels]`."""
    count, total_range = (
        input_type.size // input_type.channels,
        op.get_accumulator_range(input_type),
    )
    x = arithmetic.widen_value(graph, x, total_range.max_magnitude)
    positions = graph.reshape(x.name, 0, count, input_type.channels)
    total = OnnxValue(_emit_reduction(graph, op, positions), x.dtype, total_range)
    if op.kind == "mean" and count.bit_count() == 1:
        shift = count.bit_length() - 1 - op.fraction_bits
        return arithmetic.rescale_value(graph, total, shift, x.range.shift_left(op.fraction_bits))
    divisor = OnnxValue(graph.add_constant(count), np.int64, Range(0, count))
    return _emit_result(graph, op, total, divisor, x.range)


def emit_series_pool(
    graph: OnnxGraph, op: Pool, x: OnnxValue, state: dict[str, OnnxValue]
) -> OnnxValue:
    """Return `x` and all earlier chunks pooled over time, and replace the entries of `state`."""
    x = arithmetic.widen_value(graph, x, state["total"].range.max_magnitude)
    previous_count, one = convert_dtype(graph, state["count"], np.int64), graph.add_constant(1)
    count = graph.add_node("Add", previous_count, graph.add_axis_length(x.name, 1))
    is_too_long = graph.add_node("Greater", count, graph.add_constant(op.max_steps))
    check_name = f"{graph.name_prefix}.series_is_longer_than_max_steps"
    zero = graph.add_checked_constant(0, np.int64, is_too_long, check_name)
    count = graph.add_node("Add", count, zero)
    total = convert_dtype(graph, state["total"], x.dtype)
    if op.kind == "max":
        # The state starts at zero, which must not exceed the first step's value.
        conditions = (graph.add_node("Less", previous_count, bound) for bound in (one, count))
        is_first_chunk = graph.add_node("And", *conditions)
        minimum = graph.add_constant(x.range.low, x.dtype)
        total = graph.add_node("Where", is_first_chunk, minimum, total)
    steps = graph.concat([graph.add_node("Unsqueeze", total, graph.add_constant([1])), x.name], 1)
    state["total"] = OnnxValue(_emit_reduction(graph, op, steps), x.dtype, state["total"].range)
    state["count"] = OnnxValue(count, np.int64, state["count"].range)
    divisor = state["count"].with_name(graph.add_node("Max", count, one))
    return _emit_result(graph, op, state["total"], divisor, x.range)


def _emit_reduction(graph: OnnxGraph, op: Pool, x: str) -> str:
    """Return the sum, the maximum or the last element along axis 1 of `x`, by `op.kind`."""
    if op.kind == "mean":
        return graph.add_node("ReduceSum", x, graph.add_constant([1]), keepdims=0)
    if op.kind == "max":
        return graph.add_node("Flatten", graph.add_node("ReduceMax", x, graph.add_constant([1])))
    return graph.add_node("Gather", x, graph.add_constant(-1), axis=1)


def _emit_result(
    graph: OnnxGraph, op: Pool, total: OnnxValue, count: OnnxValue, input_range: Range
) -> OnnxValue:
    """Return `total`, divided by `count` if `op` is a mean."""
    if op.kind != "mean":
        return total
    numerator = arithmetic.shift_left(graph, total, op.fraction_bits)
    mean = arithmetic.divide_values(graph, numerator, count)
    return OnnxValue(mean.name, mean.dtype, input_range.shift_left(op.fraction_bits))
