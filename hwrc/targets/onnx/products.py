"""Matrix products, each in the fastest exact form that the weight's structure allows."""

import math
from dataclasses import replace

import numpy as np

from hwrc.program import Hadamard, Range, Ring, Sign, Sparse, Weight
from hwrc.targets.onnx.arithmetic import (
    OnnxValue,
    add_values,
    choose_dtype,
    convert_dtype,
    fits_byte,
    get_zero_point,
    shift_left,
)
from hwrc.targets.onnx.graph import OnnxGraph
from hwrc.targets.onnx.matrices import (
    choose_byte_dtype,
    emit_matrix,
    get_weight_zero_point,
    has_safe_pairs,
)

_MAX_RING_DIAGONALS = 8

_MIN_BYTE_SPLIT_ENTRIES = 1 << 15
"""From this many weight entries, two 8-bit products are faster than one in float64."""


def emit_product(graph: OnnxGraph, weight: Weight, x: OnnxValue) -> OnnxValue:
    """Return `weight × x` along the last axis of `x`."""
    bound = int(weight.compute_absolute_row_sums().max()) * x.range.max_magnitude
    sum_range, dtype = Range(-bound, bound), choose_dtype(max(bound, x.range.max_magnitude))
    if ring := _convert_to_ring(weight):
        name = _emit_ring_product(graph, ring, convert_dtype(graph, x, dtype), dtype)
    elif isinstance(weight, Hadamard):
        name = _emit_hadamard_product(graph, weight, convert_dtype(graph, x, dtype), dtype)
    elif isinstance(weight, Sparse) and (padded_rows := weight.to_padded_rows()):
        name = _emit_gathered_product(graph, *padded_rows, convert_dtype(graph, x, dtype), dtype)
    elif isinstance(weight, Sign) and not choose_byte_dtype(weight):
        return _emit_sign_product(graph, weight, x, sum_range)
    elif fits_byte(x.range) and bound < 1 << 31 and (byte_dtype := choose_byte_dtype(weight)):
        byte_dtype = np.int8 if has_safe_pairs(weight) else byte_dtype
        sums = graph.add_node(
            "MatMulInteger",
            convert_dtype(graph, x, np.uint8),
            emit_matrix(graph, weight, byte_dtype),
            graph.add_constant(get_zero_point(x.range), np.uint8),
            graph.add_constant(get_weight_zero_point(byte_dtype), byte_dtype),
        )
        name = graph.cast(sums, dtype)
        name = name if graph.is_loop_body else _add_optimization_barrier(graph, name, dtype)
    elif _should_split_bytes(weight, x.range):
        return _emit_byte_split_product(graph, weight, x, sum_range)
    else:
        inputs = convert_dtype(graph, x, dtype)
        name = graph.add_node("MatMul", inputs, emit_matrix(graph, weight, dtype))
    return OnnxValue(name, dtype, sum_range)


def uses_byte_kernel(weight: Weight) -> bool:
    """Return whether `emit_product` passes an 8-bit input to `MatMulInteger` without a cast."""
    is_gathered = isinstance(weight, Sparse) and weight.to_padded_rows()
    is_structured = is_gathered or isinstance(weight, Hadamard) or _convert_to_ring(weight)
    return not is_structured and choose_byte_dtype(weight) is not None


def _add_optimization_barrier(graph: OnnxGraph, x: str, dtype: type) -> str:
    """Return the integers `x` unchanged, behind a `Floor`.

    OpenVINO would otherwise treat their producer as a dequantization and reorder it.
    """
    return x if dtype is np.int64 else graph.add_node("Floor", x)


def _convert_to_ring(weight: Weight) -> Ring | None:
    """Return `weight` as a ring if it has at most `_MAX_RING_DIAGONALS` diagonals, else None."""
    row_count, column_count = weight.shape
    if isinstance(weight, Sparse) and row_count == column_count:
        rows = weight.get_row_indices()
        offsets, diagonals = np.unique((rows - weight.indices) % row_count, return_inverse=True)
        if 0 < offsets.size <= _MAX_RING_DIAGONALS:
            values = np.zeros((offsets.size, row_count), np.int64)
            values[diagonals, rows] = weight.values
            return Ring(tuple(offsets.tolist()), values)
    if isinstance(weight, Ring) and len(weight.offsets) <= _MAX_RING_DIAGONALS:
        return weight
    return None


def _emit_ring_product(graph: OnnxGraph, weight: Ring, x: str, dtype: type) -> str:
    """Return the sum, over the diagonals of `weight`, of `x` rolled and multiplied."""
    total = ""
    for offset, values in zip(weight.offsets, weight.values, strict=True):
        rolled = x
        if offset:
            sizes = graph.add_constant([values.size - offset, offset])
            head, tail = graph.add_multi_output_node(2, "Split", x, sizes, axis=-1)
            rolled = graph.concat([tail, head], -1)
        term = graph.add_node("Mul", rolled, graph.add_compact_constant(values, dtype))
        total = graph.add_node("Add", total, term) if total else term
    return total


def _emit_hadamard_product(graph: OnnxGraph, weight: Hadamard, x: str, dtype: type) -> str:
    """Return the transform as `H₁ X H₂`, where X is `x` reshaped to a near-square matrix."""
    length, (row_count, column_count) = weight.transform_length, weight.shape
    inner_size = 1 << length.bit_length() // 2
    outer_size = length // inner_size
    left, right = (
        emit_matrix(graph, Hadamard(np.ones(size, np.int64), size), dtype)
        for size in (outer_size, inner_size)
    )
    # A chunk may hold no frame, and onnxruntime-web cannot multiply an empty batch of matrices.
    padding_rows = 0 if graph.is_loop_body else 1
    flat = graph.reshape(x, -1, column_count)
    if padding_rows or column_count < length:
        pads = graph.add_constant([0, 0, padding_rows, length - column_count])
        flat = graph.add_node("Pad", flat, pads)
    signs = np.pad(weight.signs, (0, length - column_count), constant_values=1)
    gains = graph.add_compact_constant(weight.gain * signs.reshape(outer_size, inner_size), dtype)
    matrices = graph.add_node("Mul", graph.reshape(flat, -1, outer_size, inner_size), gains)
    transformed = graph.add_node("MatMul", left, graph.add_node("MatMul", matrices, right))
    flat = graph.reshape(transformed, -1, length)
    if padding_rows:
        flat = graph.slice(flat, 0, 0, -padding_rows)
    if row_count < length:
        flat = graph.slice(flat, 1, 0, row_count)
    shape = graph.add_node("Shape", x)
    if row_count != column_count:
        shape = graph.concat([graph.slice(shape, 0, 0, -1), graph.add_constant([row_count])], 0)
    return graph.add_node("Reshape", flat, shape, allowzero=1)


def _emit_gathered_product(
    graph: OnnxGraph, indices: np.ndarray, values: np.ndarray, x: str, dtype: type
) -> str:
    """Return the product with the sparse rows `indices` and `values`, both `[rows, entries]`."""
    inputs = graph.add_node("Gather", x, graph.add_compact_constant(indices, np.int32), axis=-1)
    terms = graph.add_node("Mul", inputs, graph.add_compact_constant(values, dtype))
    sums = graph.add_node("MatMul", terms, graph.add_constant(np.ones((values.shape[1], 1)), dtype))
    return graph.add_node("Squeeze", sums, graph.add_constant([-1]))


def _emit_sign_product(graph: OnnxGraph, weight: Sign, x: OnnxValue, sum_range: Range) -> OnnxValue:
    """Return the product with the signs, which fit 8 bits, times the magnitude plus corrections."""
    dtype = choose_dtype(sum_range.max_magnitude)
    sign_sums = emit_product(graph, Sign(weight.negative, weight.columns), x)
    magnitude = graph.add_constant(weight.magnitude, dtype)
    scaled = graph.add_node("Mul", convert_dtype(graph, sign_sums, dtype), magnitude)
    terms = [OnnxValue(_add_optimization_barrier(graph, scaled, dtype), dtype, sum_range)]
    if weight.corrections:
        terms.append(emit_product(graph, weight.corrections, x))
    return add_values(graph, terms, sum_range)


def _should_split_bytes(weight: Weight, input_range: Range) -> bool:
    return (
        not fits_byte(input_range)
        and input_range.is_within(Range.signed(16))
        and math.prod(weight.shape) >= _MIN_BYTE_SPLIT_ENTRIES
        and choose_byte_dtype(weight) is not None
    )


def _emit_byte_split_product(
    graph: OnnxGraph, weight: Weight, x: OnnxValue, sum_range: Range
) -> OnnxValue:
    """Return the product with the 16-bit `x`, from one 8-bit product for each of its bytes."""
    floats = convert_dtype(graph, x, np.float32)
    high_byte = graph.add_node("Floor", graph.scale(floats, -8))
    low_byte = graph.add_node("Sub", floats, graph.scale(high_byte, 8))
    high_sums = emit_product(graph, weight, OnnxValue(high_byte, np.float32, Range.signed(8)))
    low_sums = emit_product(graph, weight, OnnxValue(low_byte, np.float32, Range.unsigned(8)))
    terms = [shift_left(graph, high_sums, 8), low_sums]
    bound = sum(term.range.max_magnitude for term in terms)
    return replace(add_values(graph, terms, Range(-bound, bound)), range=sum_range)
