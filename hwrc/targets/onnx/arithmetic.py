"""Exact integer arithmetic in ONNX ops.

A value is stored as uint8, or in the first of float32, float64 and int64 that represents every
integer in its range. Floats are then exact, they have the fastest kernels, and `Round` rounds ties
to even.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hwrc.program import Range
from hwrc.program.formats import shift_half_even
from hwrc.targets.onnx.graph import OnnxGraph


@dataclass(frozen=True)
class OnnxValue:
    """A tensor of integers in `range`. As uint8, each is offset by `get_zero_point(range)`."""

    name: str
    dtype: type
    range: Range

    def with_name(self, name: str) -> "OnnxValue":
        """Return a value with this dtype and range, for the tensor `name`."""
        return replace(self, name=name)


def choose_dtype(max_magnitude: int) -> type:
    """Return the fastest dtype that computes exactly on integers up to `max_magnitude`."""
    if max_magnitude <= 1 << 24:
        return np.float32
    return np.float64 if max_magnitude <= 1 << 50 else np.int64


def fits_byte(value_range: Range) -> bool:
    return value_range.dtype.itemsize == 1


def get_zero_point(value_range: Range) -> int:
    """Return 128 for a signed range, because onnxruntime's int8 × int8 kernels are slow."""
    return 128 if value_range.low < 0 else 0


def add_quantization_inputs(
    graph: OnnxGraph, value_range: Range, exponent: int = 0
) -> tuple[str, str]:
    """Add the scale `2**exponent` and the zero point that a quantized op takes with uint8."""
    scale = graph.add_powers_of_two(exponent)
    return scale, graph.add_constant(get_zero_point(value_range), np.uint8)


def convert_dtype(graph: OnnxGraph, x: OnnxValue, dtype: type) -> str:
    """Return the tensor of `x` as `dtype`, which must represent `x.range`."""
    if dtype is x.dtype:
        return x.name
    if dtype is np.uint8:
        floats = convert_dtype(graph, x, np.float32)
        return graph.add_node("QuantizeLinear", floats, *add_quantization_inputs(graph, x.range))
    if dtype is np.int64 and x.range.max_magnitude >= 1 << 31:
        # tract's cast to int64 saturates at 32 bits, so each half is cast separately.
        high = graph.add_node("Floor", graph.scale(x.name, -24, x.dtype))
        low = graph.add_node("Sub", x.name, graph.scale(high, 24, x.dtype))
        shifted_high = graph.scale(graph.cast(high, dtype), 24, dtype)
        return graph.add_node("Add", shifted_high, graph.cast(low, dtype))
    result = graph.cast(x.name, dtype)
    if x.dtype is np.uint8 and (zero_point := get_zero_point(x.range)):
        return graph.add_node("Sub", result, graph.add_constant(zero_point, dtype))
    return result


def widen_value(graph: OnnxGraph, x: OnnxValue, max_magnitude: int = 0) -> OnnxValue:
    """Return `x` in a dtype that is exact for its range and for results up to `max_magnitude`."""
    dtype = choose_dtype(max(x.range.max_magnitude, max_magnitude))
    return OnnxValue(convert_dtype(graph, x, dtype), dtype, x.range)


def set_range(graph: OnnxGraph, x: OnnxValue, new_range: Range) -> OnnxValue:
    """Return `x` with `new_range`, which must contain its elements."""
    keeps_bytes = fits_byte(new_range) and get_zero_point(new_range) == get_zero_point(x.range)
    if x.dtype is np.uint8 and not keeps_bytes:
        x = widen_value(graph, x)
    return OnnxValue(x.name, x.dtype, new_range)


def add_values(graph: OnnxGraph, terms: Sequence[OnnxValue], sum_range: Range) -> OnnxValue:
    """Return the sum of `terms`. `sum_range` must contain every term and partial sum."""
    dtype = choose_dtype(sum_range.max_magnitude)
    total, *others = (convert_dtype(graph, term, dtype) for term in terms)
    for other in others:
        total = graph.add_node("Add", total, other)
    return OnnxValue(total, dtype, sum_range)


def concat_channels(graph: OnnxGraph, values: Sequence[OnnxValue]) -> OnnxValue:
    """Return `values` concatenated along the last axis, in a common dtype."""
    union = Range.union(value.range for value in values)
    keeps_bytes = all(
        value.dtype is np.uint8 and get_zero_point(value.range) == get_zero_point(union)
        for value in values
    )
    dtype = np.uint8 if keeps_bytes else choose_dtype(union.max_magnitude)
    tensors = [convert_dtype(graph, value, dtype) for value in values]
    return OnnxValue(graph.concat(tensors, -1), dtype, union)


def round_half_even(graph: OnnxGraph, x: str, dtype: type, bits: int | np.ndarray = 0) -> str:
    """Return the float tensor `x / 2**bits` rounded to integers, with ties to even."""
    if dtype is np.float32:
        return graph.add_node("Round", graph.scale(x, -bits) if np.any(bits) else x)
    # tract cannot round float64, and ⌊x/2 + ¼⌋ + ⌈x/2 − ¼⌉ is equivalent.
    half, quarter = graph.scale(x, -1 - bits, dtype), graph.add_powers_of_two(-2, dtype)
    floor = graph.add_node("Floor", graph.add_node("Add", half, quarter))
    ceiling = graph.add_node("Ceil", graph.add_node("Sub", half, quarter))
    return graph.add_node("Add", floor, ceiling)


def divide_values(graph: OnnxGraph, x: OnnxValue, divisor: OnnxValue) -> OnnxValue:
    """Return `x / divisor` for a positive `divisor`, with ties rounded to even."""
    x = widen_value(graph, x, 4 * x.range.max_magnitude + divisor.range.max_magnitude)
    denominator = convert_dtype(graph, divisor, x.dtype)
    if x.dtype is np.int64:
        remainder = graph.add_node("Mod", x.name, denominator)
        quotient = graph.add_node("Div", graph.add_node("Sub", x.name, remainder), denominator)
    else:
        quotient = graph.add_node("Floor", graph.add_node("Div", x.name, denominator))
        remainder = graph.add_node("Sub", x.name, graph.add_node("Mul", quotient, denominator))
    return x.with_name(round_quotient(graph, quotient, remainder, denominator, x.dtype))


def round_quotient(
    graph: OnnxGraph, quotient: str, remainder: str, denominator: str, dtype: type
) -> str:
    """Return `quotient + remainder / denominator`, rounded with ties to even.

    OpenVINO divides by multiplying with a reciprocal. The exact `remainder` corrects that error.
    """
    two = graph.add_constant(2, dtype)
    if dtype is np.int64:
        parity = graph.add_node("Mod", quotient, two)
    else:
        half = graph.scale(quotient, -1, dtype)
        parity = graph.add_node("Sub", graph.add_node("Ceil", half), graph.add_node("Floor", half))
    biased_remainder = graph.add_node("Add", graph.add_node("Mul", remainder, two), parity)
    rounds_up = graph.add_node("Greater", biased_remainder, denominator)
    return graph.add_node("Add", quotient, graph.cast(rounds_up, dtype))


def shift_left(
    graph: OnnxGraph, x: OnnxValue, bits: int | np.ndarray, max_magnitude: int = 0
) -> OnnxValue:
    """Return `x × 2**bits`, in a dtype that is also exact up to `max_magnitude`."""
    result_range = x.range.shift_left(int(np.max(bits)))
    x = widen_value(graph, x, max(result_range.max_magnitude, max_magnitude))
    name = graph.scale(x.name, bits, x.dtype) if np.any(bits) else x.name
    return OnnxValue(name, x.dtype, result_range)


def shift_right(graph: OnnxGraph, x: OnnxValue, bits: int | np.ndarray) -> OnnxValue:
    """Return `x / 2**bits`, with ties rounded to even. Negative `bits` shift left."""
    x = shift_left(graph, x, np.maximum(np.negative(bits), 0))
    bits = np.maximum(bits, 0)
    if not np.any(bits):
        return x
    if x.dtype is np.int64:
        divisor_range = Range(0, 1 << int(np.max(bits)))
        divisor = OnnxValue(graph.add_powers_of_two(bits, np.int64), np.int64, divisor_range)
        name = divide_values(graph, x, divisor).name
    else:
        name = round_half_even(graph, x.name, x.dtype, bits)
    bounds = shift_half_even(np.array([x.range.low, x.range.high]), np.min(bits))
    return OnnxValue(name, x.dtype, Range.from_values(bounds))


def saturate_value(graph: OnnxGraph, x: OnnxValue, limits: Range) -> OnnxValue:
    """Return `x`, which is not uint8, clipped to `limits`."""
    if x.range.is_within(limits):
        return x
    bounds = max(x.range.low, limits.low), min(x.range.high, limits.high)
    name = graph.add_node("Clip", x.name, *(graph.add_constant(bound, x.dtype) for bound in bounds))
    return OnnxValue(name, x.dtype, Range(*bounds))


def saturate_bytes(graph: OnnxGraph, name: str, limits: Range) -> OnnxValue:
    """Return the uint8 output `name` of a quantized op, clipped to `limits`."""
    bounds = [bound + get_zero_point(limits) for bound in (limits.low, limits.high)]
    if bounds != [0, 255]:
        constants = (graph.add_constant(bound, np.uint8) for bound in bounds)
        name = graph.add_node("Clip", name, *constants)
    return OnnxValue(name, np.uint8, limits)


def quantize_to_bytes(graph: OnnxGraph, floats: str, shift: int, limits: Range) -> OnnxValue:
    """Return the float32 tensor `floats / 2**shift`, rounded and clipped to the 8-bit `limits`."""
    name = graph.add_node("QuantizeLinear", floats, *add_quantization_inputs(graph, limits, shift))
    return saturate_bytes(graph, name, limits)


def rescale_value(
    graph: OnnxGraph, x: OnnxValue, shift: int | np.ndarray, limits: Range
) -> OnnxValue:
    """Return `x / 2**shift`, rounded with ties to even and clipped to `limits`."""
    min_shift = int(np.min(shift))
    if fits_byte(limits) and min_shift >= 0 and choose_dtype(x.range.max_magnitude) is np.float32:
        floats = convert_dtype(graph, x, np.float32)
        if np.ptp(shift):
            floats = graph.scale(floats, min_shift - np.asarray(shift))
        return quantize_to_bytes(graph, floats, min_shift, limits)
    return saturate_value(graph, shift_right(graph, x, shift), limits)
