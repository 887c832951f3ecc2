"""The ONNX op table: one handler for each op, which emits its nodes and returns its result."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hwrc.program import (
    Add,
    ArgMax,
    Concat,
    Frames,
    Latest,
    LayerNorm,
    Lookup,
    MatMul,
    Multiply,
    Patches,
    Pool,
    Range,
    Rescale,
    Reshape,
    Scan,
    SlidingPool,
    Softmax,
)
from hwrc.program.dispatch import OpTable
from hwrc.program.ops.spectrum import LogSpectrum
from hwrc.targets.onnx import arithmetic
from hwrc.targets.onnx.arithmetic import OnnxValue, choose_dtype, convert_dtype
from hwrc.targets.onnx.context import NodeContext
from hwrc.targets.onnx.decision import emit_argmax, emit_softmax
from hwrc.targets.onnx.fused import emit_fused_rescale
from hwrc.targets.onnx.pool import emit_grid_pool, emit_series_pool
from hwrc.targets.onnx.products import emit_product
from hwrc.targets.onnx.scan import emit_grid_scan, emit_series_scan
from hwrc.targets.onnx.spectrum import emit_log_spectrum
from hwrc.targets.onnx.tables import emit_lookup
from hwrc.targets.onnx.window import emit_sliding_pool

OP_TABLE: OpTable[Callable[[NodeContext, Any], OnnxValue]] = OpTable("ONNX")
OP_TABLE.register(SlidingPool)(emit_sliding_pool)
OP_TABLE.register(Softmax)(emit_softmax)
OP_TABLE.register(ArgMax)(emit_argmax)
OP_TABLE.register(LogSpectrum)(emit_log_spectrum)


@OP_TABLE.register(MatMul)
def _emit_matmul(context: NodeContext, op: MatMul) -> OnnxValue:
    graph, result_range = context.graph, context.result_type.range
    sums = emit_product(graph, op.weight, context.inputs[0])
    if op.bias is None:
        return sums
    dtype = choose_dtype(result_range.max_magnitude)
    bias = OnnxValue(graph.add_compact_constant(op.bias, dtype), dtype, result_range)
    return arithmetic.add_values(graph, [sums, bias], result_range)


@OP_TABLE.register(Rescale)
def _emit_rescale(context: NodeContext, op: Rescale) -> OnnxValue:
    fused = emit_fused_rescale(context, op)
    return fused or arithmetic.rescale_value(context.graph, context.inputs[0], op.shift, op.range)


@OP_TABLE.register(Add)
def _emit_add(context: NodeContext, op: Add) -> OnnxValue:
    terms = [
        arithmetic.shift_left(context.graph, term, shift)
        for term, shift in zip(context.inputs, op.shifts, strict=True)
    ]
    return arithmetic.add_values(context.graph, terms, context.result_type.range)


@OP_TABLE.register(Multiply)
def _emit_multiply(context: NodeContext, op: Multiply) -> OnnxValue:
    graph, result_range = context.graph, context.result_type.range
    ranges = [result_range, *(factor.range for factor in context.inputs)]
    dtype = choose_dtype(Range.union(ranges).max_magnitude)
    factors = (convert_dtype(graph, factor, dtype) for factor in context.inputs)
    return OnnxValue(graph.add_node("Mul", *factors), dtype, result_range)


@OP_TABLE.register(Lookup)
def _emit_table_lookup(context: NodeContext, op: Lookup) -> OnnxValue:
    result = context.result_type
    return emit_lookup(context.graph, context.inputs[0], op.table, result.range, result.size)


@OP_TABLE.register(LayerNorm)
def _emit_layer_norm(context: NodeContext, op: LayerNorm) -> OnnxValue:
    graph, channels = context.graph, context.input_type.channels
    max_sum = channels * context.inputs[0].range.max_magnitude
    # Two spare bits keep the floor of a rounded square root exact.
    dtype = np.float32 if max_sum**2 + op.epsilon <= 1 << 22 else np.float64
    x = convert_dtype(graph, context.inputs[0], dtype)
    count, last_axis = graph.add_constant(channels, dtype), graph.add_constant([-1])
    total = graph.add_node("ReduceSum", x, last_axis)
    square_sum = graph.add_node("ReduceSum", graph.add_node("Mul", x, x), last_axis)
    variance = graph.add_node(
        "Sub", graph.add_node("Mul", square_sum, count), graph.add_node("Mul", total, total)
    )
    variance = graph.add_node("Add", variance, graph.add_constant(op.epsilon, dtype))
    root = graph.add_node("Floor", graph.add_node("Sqrt", variance))
    centred = graph.add_node("Sub", graph.add_node("Mul", x, count), total)
    numerator = arithmetic.shift_left(
        graph, OnnxValue(centred, dtype, Range(-2 * max_sum, 2 * max_sum)), op.fraction_bits
    )
    divisor = OnnxValue(root, dtype, Range(0, max_sum + op.epsilon))
    quotient = arithmetic.divide_values(graph, numerator, divisor)
    return arithmetic.saturate_value(graph, quotient, op.range)


@OP_TABLE.register(Patches)
def _emit_patches(context: NodeContext, op: Patches) -> OnnxValue:
    graph, (x,), shape = context.graph, context.inputs, context.result_type.step_shape
    name = x.name
    if any(op.padding):
        zero = arithmetic.get_zero_point(x.range) if x.dtype is np.uint8 else 0
        pads = graph.reshape(graph.add_constant([[0, pad, pad, 0] for pad in op.padding]), -1)
        name = graph.add_node("Pad", name, pads, graph.add_constant(zero, x.dtype))
    for axis in (2, 1):
        windows = np.arange(shape[axis - 1])[:, None] * op.stride + np.arange(op.size)
        indices = graph.add_compact_constant(windows, np.int32)
        name = graph.add_node("Gather", name, indices, axis=axis)
    return x.with_name(graph.reshape(graph.transpose(name, 0, 1, 3, 2, 4, 5), 0, *shape))


@OP_TABLE.register(Frames)
def _emit_frames(context: NodeContext, op: Frames) -> OnnxValue:
    graph, state, channels = context.graph, context.state, context.input_type.channels
    x = arithmetic.widen_value(graph, context.inputs[0])
    history = convert_dtype(graph, state["history"], x.dtype)
    series = graph.concat([graph.reshape(history, 0, op.length - 1, channels), x.name], 1)
    step_count, hop = graph.add_axis_length(x.name, 1), graph.add_constant(op.hop)
    start, phase = graph.add_constant(op.hop - 1), convert_dtype(graph, state["phase"], np.int64)
    if context.is_streaming:
        start = graph.add_node("Sub", start, graph.add_node("ReduceMax", phase, keepdims=0))
    # On OpenVINO, a `Range` whose stop is below its start is not empty.
    starts = graph.add_node("Range", start, graph.add_node("Max", step_count, start), hop)
    starts = graph.add_node("Unsqueeze", starts, graph.add_constant([1]))
    indices = graph.add_node("Add", starts, graph.add_range(op.length))
    state["history"] = x.with_name(graph.add_node("Flatten", graph.slice(series, 1, 1 - op.length)))
    next_phase = graph.add_node("Mod", graph.add_node("Add", phase, step_count), hop)
    state["phase"] = OnnxValue(next_phase, np.int64, state["phase"].range)
    frames = graph.add_node("Gather", series, indices, axis=1)
    return x.with_name(graph.reshape(frames, 0, 0, op.length * channels))


@OP_TABLE.register(Reshape)
def _emit_reshape(context: NodeContext, op: Reshape) -> OnnxValue:
    (x,) = context.inputs
    return x.with_name(context.graph.reshape(x.name, 0, *op.shape))


@OP_TABLE.register(Concat)
def _emit_concat(context: NodeContext, op: Concat) -> OnnxValue:
    return arithmetic.concat_channels(context.graph, context.inputs)


@OP_TABLE.register(Pool)
def _emit_pool(context: NodeContext, op: Pool) -> OnnxValue:
    if context.input_type.is_series:
        return emit_series_pool(context.graph, op, context.inputs[0], context.state)
    return emit_grid_pool(context.graph, op, context.inputs[0], context.input_type)


@OP_TABLE.register(Latest)
def _emit_latest(context: NodeContext, op: Latest) -> OnnxValue:
    graph = context.graph
    x = arithmetic.widen_value(graph, context.inputs[0])
    previous = convert_dtype(graph, context.state["value"], x.dtype)
    steps = graph.concat([graph.reshape(previous, 0, 1, context.result_type.channels), x.name], 1)
    latest = graph.add_node("Gather", steps, graph.add_constant(-1), axis=1)
    context.state["value"] = x.with_name(latest)
    return context.state["value"]


@OP_TABLE.register(Scan)
def _emit_scan(context: NodeContext, op: Scan) -> OnnxValue:
    if context.input_type.is_series:
        return emit_series_scan(context.graph, op, context.inputs[0], context.state)
    return emit_grid_scan(context.graph, op, context.inputs[0], context.input_type)
