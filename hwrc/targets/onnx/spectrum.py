"""The log-mel front end. All arithmetic is in float64, in which `Floor` is an exact right shift."""

import numpy as np

from hwrc.program.ops.spectrum import BIN_SHIFT, LogSpectrum, compute_quarter_log2
from hwrc.targets.onnx.arithmetic import OnnxValue, convert_dtype
from hwrc.targets.onnx.context import NodeContext
from hwrc.targets.onnx.graph import OnnxGraph

_ROTATION_SHIFT = 16
_LIMB_BITS = 23

_ROTATION = np.array([[1, 0, 0, 1], [0, 1, -1, 0]])
"""From `[re × cos, im × cos, re × sin, im × sin]` to the rotated `[re, im]`."""


def emit_log_spectrum(context: NodeContext, op: LogSpectrum) -> OnnxValue:
    """Return the band levels of each frame."""
    graph, (x,) = context.graph, context.inputs
    # A chunk may hold no frame, and some runtimes cannot multiply an empty batch of matrices.
    frames = graph.reshape(convert_dtype(graph, x, np.float64), -1, op.size)
    frames = graph.add_node("Pad", frames, graph.add_constant([0, 0, 1, 0]))
    windowed = graph.add_node("Mul", frames, graph.add_compact_constant(op.window, np.float64))
    energy = _emit_energy(graph, op, _emit_power(graph, op, _emit_fft(graph, op, windowed)))
    floor_levels = graph.add_constant(compute_quarter_log2(op.floors), np.float32)
    levels = graph.add_node("Sub", _emit_quarter_log2(graph, energy), floor_levels)
    leading_axes = graph.slice(graph.add_node("Shape", x.name), 0, 0, -1)
    shape = graph.concat([leading_axes, graph.add_constant([op.floors.size])], 0)
    name = graph.add_node("Reshape", graph.slice(levels, 0, 0, -1), shape, allowzero=1)
    return OnnxValue(name, np.float32, context.result_type.range)


def _emit_fft(graph: OnnxGraph, op: LogSpectrum, samples: str) -> str:
    """Return the complex FFT `[frames, 2, size / 2]` of the pairs in `samples` `[frames, size]`."""
    half = op.size // 2
    z = graph.transpose(graph.reshape(samples, 0, half, 2), 0, 2, 1)
    for length in [1, *op.pass_lengths]:
        radix = op.first_radix if length == 1 else 4
        transform_count, butterfly = half // (radix * length), _build_butterfly(radix)
        if length > 1:
            twiddles = np.moveaxis(op.get_pass_twiddles(length), -1, 0)[:, None, :, None]
            z = graph.reshape(z, 0, 1, 2, radix, transform_count, length)
            z = _multiply_and_shift(graph, z, twiddles)
            butterfly = butterfly @ np.kron(_ROTATION, np.eye(radix))
        z = _multiply_rows(graph, butterfly, graph.reshape(z, 0, butterfly.shape[1], -1))
        z = graph.transpose(graph.reshape(z, 0, 2, radix, transform_count, length), 0, 1, 3, 2, 4)
    return graph.reshape(z, 0, 2, half)


def _build_butterfly(radix: int) -> np.ndarray:
    """Return the DFT of `radix` points as a real matrix on `[real parts, imaginary parts]`."""
    dft = np.round(np.fft.fft(np.eye(radix)))
    return np.block([[dft.real, -dft.imag], [dft.imag, dft.real]])


def _emit_power(graph: OnnxGraph, op: LogSpectrum, z: str) -> str:
    """Return the power `[frames, size / 2]` of the real spectrum that the complex FFT `z` holds."""
    half = op.size // 2
    mirror_indices = graph.add_node("Neg", graph.add_range(half))
    pairs = graph.concat([z, graph.add_node("Gather", z, mirror_indices, axis=2)], 1)
    even, odd = [[1, 0, 1, 0], [0, 1, 0, -1]], [[0, 1, 0, 1], [-1, 0, 1, 0]]
    terms = _multiply_rows(graph, np.array(even + odd + odd), pairs)
    quarter = np.full((1, half), 1 << _ROTATION_SHIFT - 2)
    factors = np.repeat(np.vstack([quarter, op.twiddles[:half].T]), 2, axis=0)
    terms = _multiply_and_shift(graph, terms, factors)
    sums = _multiply_rows(graph, np.hstack([np.eye(2), _ROTATION]) / 2**BIN_SHIFT, terms)
    bins = graph.add_node("Floor", sums)
    squares = graph.add_node("Mul", bins, bins)
    return graph.add_node("ReduceSum", squares, graph.add_constant([1]), keepdims=0)


def _emit_energy(graph: OnnxGraph, op: LogSpectrum, power: str) -> str:
    """Return each band's energy plus its floor, with at least its five leading bits exact.

    The energy can exceed the 53 bits of float64, so it is summed in two limbs.
    """
    dense = op.band_weights.T
    zeros = graph.add_filled_tensor(graph.add_constant([dense.size]), 0, np.float64)
    flat = graph.scatter(zeros, np.flatnonzero(dense), dense[dense != 0], np.float64)
    weights = graph.reshape(flat, *dense.shape)
    high, low = (
        graph.add_node(
            "Add", graph.add_node("MatMul", limb, weights), graph.add_constant(floors, np.float64)
        )
        for limb, floors in zip(
            _split_limbs(graph, power), divmod(op.floors, 1 << _LIMB_BITS), strict=True
        )
    )
    carry, low = _split_limbs(graph, low)
    high = graph.add_node("Add", high, carry)
    # Adding the low limb to a large energy would round, and cannot change its leading bits.
    is_small = graph.add_node("Less", high, graph.add_powers_of_two(_LIMB_BITS, np.float64))
    low = graph.add_node("Mul", low, graph.cast(is_small, np.float64))
    return graph.add_node("Add", graph.scale(high, _LIMB_BITS, np.float64), low)


def _emit_quarter_log2(graph: OnnxGraph, x: str) -> str:
    """Return `compute_quarter_log2(x)` as float32."""
    exponents, last_axis = np.arange(59), graph.add_constant([-1])
    thresholds = graph.add_powers_of_two(5 + exponents[:-1], np.float64)
    is_above = graph.add_node(
        "GreaterOrEqual", graph.add_node("Unsqueeze", x, last_axis), thresholds
    )
    exponent = graph.add_node("ReduceSum", graph.cast(is_above, np.float32), last_axis, keepdims=0)
    scales = graph.add_powers_of_two(-exponents, np.float64)
    scale = graph.add_node("Gather", scales, graph.cast(exponent, np.int32))
    leading_bits = graph.cast(graph.add_node("Floor", graph.add_node("Mul", x, scale)), np.int32)
    quarters = graph.add_constant(compute_quarter_log2(np.arange(32)), np.float32)
    fraction = graph.add_node("Gather", quarters, leading_bits)
    return graph.add_node("Add", graph.scale(exponent, 2), fraction)


def _split_limbs(graph: OnnxGraph, x: str) -> tuple[str, str]:
    high = graph.add_node("Floor", graph.scale(x, -_LIMB_BITS, np.float64))
    return high, graph.add_node("Sub", x, graph.scale(high, _LIMB_BITS, np.float64))


def _multiply_rows(graph: OnnxGraph, matrix: np.ndarray, x: str) -> str:
    """Return `matrix @ x`, for `x` of shape `[frames, rows, columns]`."""
    return graph.add_node("MatMul", graph.add_constant(matrix, np.float64), x)


def _multiply_and_shift(graph: OnnxGraph, x: str, factors: np.ndarray) -> str:
    """Return `x × factors >> _ROTATION_SHIFT`."""
    constant = graph.add_compact_constant(factors, np.float64)
    scaled = graph.scale(constant, -_ROTATION_SHIFT, np.float64)
    return graph.add_node("Floor", graph.add_node("Mul", x, scaled))
