"""Exact products of int16 weights and int16 vectors, in each of the layouts.

Sums run in int32 lanes even where they pass 32 bits. Beside the sum `Σ w x`, which wraps around,
the kernels compute `Σ w (x >> 8)`, which does not. Together they give the exact result.
When the result is int32, the compiler eliminates the second sum.
"""

from typing import Any

import numpy as np

from hwrc.targets.simulator.compiler import LANES, compile_inline, compile_shared
from hwrc.targets.simulator.layouts import DENSE, PANEL_ROWS, RING, WINDOWS, PackedWeight
from hwrc.targets.simulator.vectors import (
    broadcast_pair,
    convert_lanes,
    create_zero_vector,
    gather_window,
    load_vector,
    multiply_add_pairs,
    store_vector,
    transform_hadamard,
)

_BLOCK_TERMS = 128
"""The number of terms after which a sum is widened: 128 × 2 × 32768 × 255 is just within int32."""

_SLICE_TERM_SIZE, _PANEL_TERM_SIZE = 2 * LANES, 2 * PANEL_ROWS
"""The number of weights in one term."""


@compile_inline
def _accumulate_products(partial: Any, weights: Any, x: Any) -> Any:
    """Add `weights · x` to the wrapping sum, and `weights · (x >> 8)` to the coarse sum."""
    return partial[0] + multiply_add_pairs(weights, x), partial[1] + multiply_add_pairs(
        weights, x >> 8
    )


@compile_inline
def _add_widened(total: Any, partial: Any, dtype: Any) -> Any:
    """Return `total` plus the exact value, in `dtype`, of a wrapping and a coarse sum."""
    wrapped, coarse = partial
    return (
        total + (convert_lanes(coarse, dtype) << 8) + convert_lanes(wrapped - (coarse << 8), dtype)
    )


@compile_inline
def _multiply_dense(matrix: PackedWeight, x: np.ndarray, sums: np.ndarray, line_count: int) -> None:
    term_count, dtype, stride, width = matrix.term_count, sums.dtype, x.shape[1], sums.shape[1]
    zero_sums = create_zero_vector(np.int32, PANEL_ROWS), create_zero_vector(np.int32, PANEL_ROWS)
    for row in range(0, matrix.rows, PANEL_ROWS):
        panel = 2 * row * term_count
        # Four lines share each load of weights.
        for line in range(0, line_count - 3, 4):
            total_a = total_b = total_c = total_d = create_zero_vector(dtype, PANEL_ROWS)
            for block_start in range(0, term_count, _BLOCK_TERMS):
                a = b = c = d = zero_sums
                for term in range(block_start, min(block_start + _BLOCK_TERMS, term_count)):
                    weights = load_vector(
                        matrix.values, panel + term * _PANEL_TERM_SIZE, _PANEL_TERM_SIZE
                    )
                    index = line * stride + 2 * term
                    a = _accumulate_products(a, weights, broadcast_pair(x, index, _PANEL_TERM_SIZE))
                    b = _accumulate_products(
                        b, weights, broadcast_pair(x, index + stride, _PANEL_TERM_SIZE)
                    )
                    c = _accumulate_products(
                        c, weights, broadcast_pair(x, index + 2 * stride, _PANEL_TERM_SIZE)
                    )
                    d = _accumulate_products(
                        d, weights, broadcast_pair(x, index + 3 * stride, _PANEL_TERM_SIZE)
                    )
                total_a, total_b = _add_widened(total_a, a, dtype), _add_widened(total_b, b, dtype)
                total_c, total_d = _add_widened(total_c, c, dtype), _add_widened(total_d, d, dtype)
            store_vector(sums, line * width + row, total_a)
            store_vector(sums, (line + 1) * width + row, total_b)
            store_vector(sums, (line + 2) * width + row, total_c)
            store_vector(sums, (line + 3) * width + row, total_d)
        for line in range(line_count & -4, line_count):
            total = create_zero_vector(dtype, PANEL_ROWS)
            for block_start in range(0, term_count, _BLOCK_TERMS):
                a = zero_sums
                for term in range(block_start, min(block_start + _BLOCK_TERMS, term_count)):
                    weights = load_vector(
                        matrix.values, panel + term * _PANEL_TERM_SIZE, _PANEL_TERM_SIZE
                    )
                    pair = broadcast_pair(x, line * stride + 2 * term, _PANEL_TERM_SIZE)
                    a = _accumulate_products(a, weights, pair)
                total = _add_widened(total, a, dtype)
            store_vector(sums, line * width + row, total)


@compile_inline
def _multiply_windows(
    matrix: PackedWeight, x: np.ndarray, sums: np.ndarray, line_count: int
) -> None:
    for row in range(0, matrix.rows, LANES):
        begin = row // LANES * matrix.term_count
        end = begin + matrix.term_count
        for line in range(line_count):
            total = create_zero_vector(sums.dtype, LANES)
            for block_start in range(begin, end, _BLOCK_TERMS):
                partial = create_zero_vector(np.int32, LANES), create_zero_vector(np.int32, LANES)
                for term in range(block_start, min(block_start + _BLOCK_TERMS, end)):
                    start = line * x.shape[1] + matrix.starts[np.uint64(term)]
                    gathered = gather_window(x, start, matrix.offsets, term * _SLICE_TERM_SIZE)
                    weights = load_vector(matrix.values, term * _SLICE_TERM_SIZE, _SLICE_TERM_SIZE)
                    partial = _accumulate_products(partial, weights, gathered)
                total = _add_widened(total, partial, sums.dtype)
            store_vector(sums, line * sums.shape[1] + row, total)


@compile_inline
def _multiply_ring(
    matrix: PackedWeight, x: np.ndarray, sums: np.ndarray, line: int, doubled_x: np.ndarray
) -> None:
    rows = matrix.rows
    # In two consecutive copies of x, each rotation is a contiguous slice.
    for copy in range(2):
        for row in range(0, rows, LANES):
            store_vector(
                doubled_x, copy * rows + row, load_vector(x, line * x.shape[1] + row, LANES)
            )
    stride = (rows + LANES - 1) & -LANES
    for row in range(0, rows, LANES):
        total = create_zero_vector(sums.dtype, LANES)
        for term in range(matrix.term_count):
            weights = convert_lanes(
                load_vector(matrix.values, term * stride + row, LANES), np.int32
            )
            rotated = load_vector(doubled_x, matrix.starts[term] + row, LANES)
            total = total + convert_lanes(weights * rotated, sums.dtype)
        store_vector(sums, line * sums.shape[1] + row, total)


@compile_inline
def _multiply_hadamard(
    matrix: PackedWeight, x: np.ndarray, sums: np.ndarray, line: int, scratch: np.ndarray
) -> None:
    transform_length = matrix.term_count
    for i in range(0, transform_length, LANES):
        block = create_zero_vector(np.int32, LANES)
        if i < matrix.columns:
            signs = convert_lanes(load_vector(matrix.values, i, LANES), np.int32)
            block = transform_hadamard(
                convert_lanes(load_vector(x, line * x.shape[1] + i, LANES), np.int32) * signs
            )
        store_vector(scratch, i, block)
    stride = LANES
    while stride < transform_length:
        for pair in range(0, transform_length // 2, LANES):
            i = pair + (pair & -stride)
            a, b = load_vector(scratch, i, LANES), load_vector(scratch, i + stride, LANES)
            store_vector(scratch, i, a + b)
            store_vector(scratch, i + stride, a - b)
        stride *= 2
    for row in range(0, matrix.rows, LANES):
        scaled = convert_lanes(load_vector(scratch, row, LANES), sums.dtype) * matrix.gain
        store_vector(sums, line * sums.shape[1] + row, scaled)


@compile_shared
def multiply_lines(
    matrix: PackedWeight, workspace: tuple[np.ndarray, ...], line_count: int
) -> None:
    """Multiply the first `line_count` inputs of `workspace` by `matrix`, into its sums."""
    x, sums, scratch = workspace
    if matrix.layout == DENSE:
        _multiply_dense(matrix, x, sums, line_count)
    elif matrix.layout == WINDOWS:
        _multiply_windows(matrix, x, sums, line_count)
    else:
        for line in range(line_count):
            if matrix.layout == RING:
                _multiply_ring(matrix, x, sums, line, scratch)
            else:
                _multiply_hadamard(matrix, x, sums, line, scratch)
