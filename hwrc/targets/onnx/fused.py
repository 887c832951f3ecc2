"""A `Rescale` to 8 bits and the ops before it, as one quantized kernel of the runtime."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hwrc.program import Add, MatMul, Multiply, Patches, Range, Rescale, Ring
from hwrc.targets.onnx.arithmetic import (
    OnnxValue,
    add_quantization_inputs,
    convert_dtype,
    fits_byte,
    get_zero_point,
    quantize_to_bytes,
    saturate_bytes,
)
from hwrc.targets.onnx.context import NodeContext
from hwrc.targets.onnx.graph import OnnxGraph
from hwrc.targets.onnx.matrices import (
    SAFE_INT8,
    choose_byte_dtype,
    emit_matrix,
    get_weight_zero_point,
)

_EXACT_SUM_RANGE = Range(-(1 << 24), 1 << 24)
"""The quantized kernels rescale in float32, which is exact for sums in this range."""

_MAX_ELEMENTWISE_SHIFT = 14
"""The elementwise kernels add the zero point before rounding, within float32's 24 bits."""


def emit_fused_rescale(context: NodeContext, op: Rescale) -> OnnxValue | None:
    """Return `op` fused with its producer, or None if no quantized kernel is exact for them.

    The result does not read the producer's own tensor, whose nodes are removed if unused.
    """
    producer, shifts = context.producer, op.get_channel_shifts(context.result_type.channels)
    if not (fits_byte(op.range) and context.input_type.range.is_within(_EXACT_SUM_RANGE)):
        return None
    match producer.op:
        case MatMul() as matmul:
            return _emit_layer(producer, matmul, shifts, op.range)
        case Add(shifts=left_shifts) if _fits_elementwise_kernel(producer, left_shifts, shifts):
            return _emit_rescaled_sum(producer, left_shifts, shifts[0], op.range)
        case Multiply() if _fits_elementwise_kernel(producer, (0, 0), shifts):
            return emit_elementwise(
                context.graph, "Mul", producer.inputs, (0, 0), shifts[0], op.range
            )
    return None


def emit_convolution(
    graph: OnnxGraph,
    x: OnnxValue,
    kernel: str,
    kernel_dtype: type,
    shift: int | np.ndarray,
    limits: Range,
    *bias: str,
    **attributes: Any,
) -> OnnxValue:
    """Return the convolution of uint8 `x` `[batch, height, width, channels]`, rescaled to bytes."""
    # ONNX convolves channels first. onnxruntime computes channels last and removes both transposes.
    data = graph.transpose(x.name, 0, 3, 1, 2), *add_quantization_inputs(graph, x.range)
    scale = graph.add_powers_of_two(np.negative(shift))
    zero_point, output = get_weight_zero_point(kernel_dtype), add_quantization_inputs(graph, limits)
    if np.ptp(shift) == 0:
        weights = kernel, scale, graph.add_constant(zero_point, kernel_dtype)
        result = graph.add_node("QLinearConv", *data, *weights, *output, *bias, **attributes)
    else:
        # OpenVINO rejects per-channel scales in QLinearConv. onnxruntime fuses this form into it.
        zero_points = graph.add_constant(np.full(np.shape(shift), zero_point), kernel_dtype)
        operands = [
            graph.add_node("DequantizeLinear", *data),
            graph.add_node("DequantizeLinear", kernel, scale, zero_points, axis=0),
            *(graph.add_node("DequantizeLinear", name, scale, axis=0) for name in bias),
        ]
        sums = graph.add_node("Conv", *operands, **attributes)
        result = graph.add_node("QuantizeLinear", sums, *output)
    return saturate_bytes(graph, graph.transpose(result, 0, 2, 3, 1), limits)


def emit_elementwise(
    graph: OnnxGraph,
    op_type: str,
    terms: Sequence[OnnxValue],
    left_shifts: Sequence[int],
    shift: int,
    limits: Range,
) -> OnnxValue:
    """Return the `Add` or `Mul` of two uint8 `terms` times `2**left_shifts`, rescaled to bytes.

    onnxruntime fuses this pattern into `QLinearAdd` or `QLinearMul`. On ARM64, `QLinearAdd` rounds
    ties away from zero, so an `Add` requires `shift <= min(left_shifts)`.
    """
    floats = [
        graph.add_node(
            "DequantizeLinear", term.name, *add_quantization_inputs(graph, term.range, left_shift)
        )
        for term, left_shift in zip(terms, left_shifts, strict=True)
    ]
    return quantize_to_bytes(graph, graph.add_node(op_type, *floats), shift, limits)


def _fits_elementwise_kernel(
    context: NodeContext, left_shifts: Sequence[int], shifts: np.ndarray
) -> bool:
    return (
        [term.dtype for term in context.inputs] == [np.uint8, np.uint8]
        and 0 <= shifts.min() == shifts.max() <= _MAX_ELEMENTWISE_SHIFT
        and max(left_shifts) <= _MAX_ELEMENTWISE_SHIFT
    )


def _emit_rescaled_sum(
    context: NodeContext, left_shifts: Sequence[int], shift: int, limits: Range
) -> OnnxValue | None:
    """Return the rescaled sum of two uint8 inputs, or None if it needs float32.

    A sum that rounds cannot use `QLinearAdd`. Its terms are stacked along the height axis and
    added by a dilated depthwise convolution, which rounds ties to even on every processor.
    """
    graph, terms = context.graph, context.inputs
    if shift <= min(left_shifts):
        return emit_elementwise(graph, "Add", terms, left_shifts, shift, limits)
    if len(context.input_type.shape) < 3 or 1 << max(left_shifts) > SAFE_INT8.high:
        return None
    height, _, channels = context.input_type.step_shape
    gains = np.left_shift(1, left_shifts)
    kernel = graph.add_constant(np.tile(gains[:, None], (channels, 1, 1, 1)), np.int8)
    # The bias subtracts the zero points, as OpenVINO can crash if the stacked input has one.
    offset = -gains @ [get_zero_point(term.range) for term in terms]
    bias = [graph.add_compact_constant(np.full(channels, offset), np.int32)] if offset else []
    stacked = OnnxValue(graph.concat([term.name for term in terms], 1), np.uint8, Range.unsigned(8))
    attributes = {"kernel_shape": [2, 1], "dilations": [height, 1], "group": channels}
    return emit_convolution(graph, stacked, kernel, np.int8, shift, limits, *bias, **attributes)


def _emit_layer(
    context: NodeContext, op: MatMul, shifts: np.ndarray, limits: Range
) -> OnnxValue | None:
    """Return any `Patches` before `op`, `op` and a rescale as one convolution, or None."""
    graph, kernel_size = context.graph, 1
    attributes: dict[str, Any] = {}
    if isinstance(patches := context.producer.op, Patches):
        context, kernel_size = context.producer, patches.size
        attributes.update(strides=[patches.stride] * 2, pads=np.repeat(patches.padding, 2).tolist())
    (x,), input_type, row_count = context.inputs, context.input_type, op.weight.shape[0]
    kernel_dtype = choose_byte_dtype(op.weight)
    if kernel_dtype is None or not fits_byte(x.range) or input_type.is_series:
        return None
    if isinstance(op.weight, Ring) and op.weight.offsets == (0,) and not attributes:
        gains = op.weight.values.reshape(row_count, 1, 1, 1) + get_weight_zero_point(kernel_dtype)
        kernel = graph.add_compact_constant(gains, kernel_dtype)
        attributes.update(group=row_count)
    else:
        shape = row_count, kernel_size, kernel_size, input_type.channels
        kernel = emit_matrix(graph, op.weight, kernel_dtype, (0, 3, 1, 2), shape)
    attributes.update(kernel_shape=[kernel_size, kernel_size])
    name, is_grid = convert_dtype(graph, x, np.uint8), len(input_type.shape) == 3
    if not is_grid:
        name = graph.reshape(
            name, 0, 1, input_type.size // input_type.channels, input_type.channels
        )
    bias = [] if op.bias is None else [graph.add_compact_constant(op.bias, np.int32)]
    grid = OnnxValue(name, np.uint8, x.range)
    result = emit_convolution(
        graph, grid, kernel, kernel_dtype, shifts, limits, *bias, **attributes
    )
    if is_grid:
        return result
    return result.with_name(graph.reshape(result.name, 0, *input_type.step_shape[:-1], row_count))
