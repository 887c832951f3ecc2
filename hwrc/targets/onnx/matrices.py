"""Weights as constants. A file stores a weight's structure, and a runtime expands it at load."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hwrc.program import Cosine, Hadamard, Range, Ring, Sign, Sparse, Weight
from hwrc.targets.onnx.graph import OnnxGraph

SAFE_INT8 = Range(-64, 64)
"""Weights that cannot overflow the 16-bit sums of two products in kernels without VNNI or SDOT."""


def get_weight_zero_point(dtype: type) -> int:
    return 128 if dtype is np.uint8 else 0


def emit_matrix(
    graph: OnnxGraph,
    weight: Weight,
    dtype: type,
    axes: Sequence[int] = (1, 0),
    shape: Sequence[int] = (),
) -> str:
    """Return the dense `weight` plus its zero point, reshaped to `shape` and permuted by `axes`."""
    zero_point, shape = get_weight_zero_point(dtype), shape or weight.shape
    if isinstance(weight, Hadamard | Cosine):
        if isinstance(weight, Cosine):
            name = _emit_cosine(graph, weight)
        else:
            name = _emit_hadamard(graph, weight)
        name = graph.transpose(graph.reshape(name, *shape), *axes)
        if zero_point:
            name = graph.add_node("Add", name, graph.add_constant(zero_point, np.float32))
        return graph.cast(name, dtype)
    if isinstance(weight, Sparse | Ring):
        flat = graph.add_filled_tensor(graph.add_constant([math.prod(shape)]), zero_point, dtype)
        sparse = weight.to_sparse()
        rows, columns, values = sparse.get_row_indices(), sparse.indices, sparse.values
    else:
        corrected = weight.get_corrected_entries() if isinstance(weight, Sign) else None
        uncorrected = replace(weight, corrections=None) if isinstance(weight, Sign) else weight
        dense = uncorrected.to_dense(np.promote_types(uncorrected.range.dtype, np.int16))
        name = graph.add_compact_constant(dense.reshape(shape).transpose(axes) + zero_point, dtype)
        if not corrected:
            return name
        flat, (rows, columns, values) = graph.reshape(name, -1), corrected
    permuted_shape = [shape[axis] for axis in axes]
    coordinates = np.unravel_index(rows * weight.shape[1] + columns, shape)
    indices = np.ravel_multi_index([coordinates[axis] for axis in axes], permuted_shape)
    return graph.reshape(graph.scatter(flat, indices, values + zero_point, dtype), *permuted_shape)


def choose_byte_dtype(weight: Weight) -> type | None:
    """Return the 8-bit dtype in which `weight` is exact on every processor, or None."""
    if weight.range.is_within(SAFE_INT8):
        return np.int8
    return np.uint8 if weight.range.is_within(Range.signed(8)) else None


def has_safe_pairs(weight: Weight) -> bool:
    """Return whether `weight` is a sign matrix that `MatMulInteger` computes exactly as int8.

    The AVX2 kernel adds products of adjacent columns in 16 bits, so large entries must not be
    adjacent. The NEON kernel pairs other columns, but overflows only on weights of −128, which
    this test also rejects.
    """
    if not (isinstance(weight, Sign) and (corrected := weight.get_corrected_entries())):
        return False
    rows, columns, values = corrected
    max_neighbour = 2 * SAFE_INT8.high - weight.range.max_magnitude
    large_indices = (rows * weight.columns + columns)[np.abs(values) > max_neighbour]
    return weight.magnitude <= max_neighbour and bool(np.all(np.diff(large_indices) > 1))


def _emit_cosine(graph: OnnxGraph, weight: Cosine) -> str:
    """Return the nodes that generate `weight` as float32 `[rows, columns]`."""
    steps = graph.add_compact_constant(weight.steps[:, None], np.int64)
    phases = graph.add_compact_constant(weight.phases[:, None], np.int64)
    angles = graph.add_node("Mul", steps, graph.add_range(weight.columns))
    angles = graph.add_node("Add", angles, phases)
    indices = graph.add_node("Mod", angles, graph.add_constant(weight.wave.size))
    return graph.add_node("Gather", graph.add_compact_constant(weight.wave, np.float32), indices)


def _emit_hadamard(graph: OnnxGraph, weight: Hadamard) -> str:
    """Return the nodes that generate `weight` as float32 `[rows, columns]`."""
    sylvester, (rows, columns) = graph.add_constant([[1]], np.float32), weight.shape
    for size in (1 << level for level in range(weight.transform_length.bit_length() - 1)):
        # Build only the blocks of [[H, H], [H, −H]] that overlap the weight.
        block_columns, block_rows = 1 + (size < columns), 1 + (size < rows)
        top = graph.concat([sylvester, sylvester][:block_columns], 1)
        bottom = graph.concat([sylvester, graph.add_node("Neg", sylvester)][:block_columns], 1)
        sylvester = graph.concat([top, bottom][:block_rows], 0)
    cropped = graph.slice(graph.slice(sylvester, 0, 0, rows), 1, 0, columns)
    gains = graph.add_compact_constant(weight.signs * weight.gain, np.float32)
    return graph.add_node("Mul", cropped, gains)
