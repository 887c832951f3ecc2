"""Probabilities and the class index."""

import numpy as np

from hwrc.program import ArgMax, Range, Softmax
from hwrc.program.ops.decision import NO_CLASS, PROBABILITY_BITS
from hwrc.targets.onnx import arithmetic
from hwrc.targets.onnx.arithmetic import OnnxValue
from hwrc.targets.onnx.context import NodeContext
from hwrc.targets.onnx.tables import emit_lookup

_MAX_FLOAT32_TOTAL = 1 << 22
_LOW_BITS = 24 - PROBABILITY_BITS
"""A probability times this many low bits of the total is exact in float32."""


def _add_channel_axis(context: NodeContext) -> str:
    """Add the index of the last axis. onnxruntime 1.22 mishandles −1 for an empty tensor."""
    return context.graph.add_constant([len(context.input_type.shape)])


def emit_softmax(context: NodeContext, op: Softmax) -> OnnxValue:
    """Return the probabilities, in float32 arithmetic unless there are too many classes."""
    graph, input_type = context.graph, context.input_type
    input_range, last_axis = input_type.range, _add_channel_axis(context)
    x = arithmetic.widen_value(graph, context.inputs[0], input_range.high - input_range.low)
    gaps = graph.add_node("Sub", graph.add_node("ReduceMax", x.name, last_axis), x.name)
    gaps = graph.add_node("Min", gaps, graph.add_constant(op.table.domain.high, x.dtype))
    indices = OnnxValue(gaps, x.dtype, op.table.domain)
    exponentials = emit_lookup(graph, indices, op.table, None, input_type.size)
    total_range = Range(0, input_type.channels * op.table.range.high)
    terms = arithmetic.widen_value(graph, exponentials, total_range.high)
    total = graph.add_node("ReduceSum", terms.name, last_axis)
    if total_range.high > _MAX_FLOAT32_TOTAL:
        numerator = arithmetic.shift_left(graph, exponentials, PROBABILITY_BITS)
        return arithmetic.divide_values(
            graph, numerator, OnnxValue(total, terms.dtype, total_range)
        )
    # OpenVINO has no float64. The numerator is a multiple of 2**14, so the remainder is exact in
    # float32 if the total's high and low bits are multiplied by the quotient separately.
    remainder = graph.scale(terms.name, PROBABILITY_BITS)
    quotient = graph.add_node("Floor", graph.add_node("Div", remainder, total))
    high_bits = graph.scale(graph.add_node("Floor", graph.scale(total, -_LOW_BITS)), _LOW_BITS)
    for part in (high_bits, graph.add_node("Sub", total, high_bits)):
        remainder = graph.add_node("Sub", remainder, graph.add_node("Mul", quotient, part))
    name = arithmetic.round_quotient(graph, quotient, remainder, total, np.float32)
    return OnnxValue(name, np.float32, context.result_type.range)


def emit_argmax(context: NodeContext, op: ArgMax) -> OnnxValue:
    """Return the index of the first maximum, or `NO_CLASS` if it is below `op.threshold`."""
    graph, channels = context.graph, context.input_type.channels
    x, last_axis = arithmetic.widen_value(graph, context.inputs[0]), _add_channel_axis(context)
    # Runtimes differ in the ties and empty inputs of their own ArgMax. Here, the first channel
    # that reaches both the maximum and the threshold has the highest rank, and rank 0 means none.
    maximum = graph.add_node("ReduceMax", x.name, last_axis)
    required = graph.add_node("Max", maximum, graph.add_constant(op.threshold, x.dtype))
    is_selected = graph.cast(graph.add_node("Equal", x.name, required), np.float32)
    ranks = graph.add_compact_constant(np.arange(channels, 0, -1), np.float32)
    rank = graph.add_node("ReduceMax", graph.add_node("Mul", is_selected, ranks), last_axis)
    classes = graph.add_compact_constant(np.append(NO_CLASS, np.arange(channels)[::-1]), np.float32)
    name = graph.add_node("Gather", classes, graph.cast(rank, np.int32))
    return OnnxValue(name, np.float32, context.result_type.range)
