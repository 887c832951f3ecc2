"""Matrix-vector products that keep each weight's structure and bit packing."""

from dataclasses import dataclass, field
from functools import singledispatch

import numpy as np

from hwrc.program import Cosine, Dense, Hadamard, Range, Ring, Sign, Sparse, Weight
from hwrc.program.formats import get_packed_bit_width
from hwrc.targets.c.memory import TILE_SIZE, Buffer
from hwrc.targets.c.source import ConstantArray, SourceBuilder, pack_bit_fields
from hwrc.targets.c.syntax import INT32, select_working_dtype

_MAX_QUAD_COLUMNS = 1 << 15
"""Up to this, sums fit int32 even with the offsets and scales of the DSP and SIMD paths."""


@dataclass
class ProductFunction:
    """The C function `multiply_<name>(x, sums, [scratch,] count)`, for `count` input vectors."""

    source: SourceBuilder
    name: str
    input_dtype: np.dtype
    sum_dtype: np.dtype
    vector_counts: set[int]
    """The values of `count` that callers pass."""
    scratch: Buffer | None = None
    vector_calls: list[str] = field(default_factory=list)
    """The kernel calls that multiply one vector."""
    tile_call: str = ""
    """The kernel call that multiplies `TILE_SIZE` vectors, if there is one."""

    @property
    def function_name(self) -> str:
        return f"multiply_{self.name}"

    def reserve_scratch(self, dtype: np.dtype, size: int) -> None:
        """Make `scratch` hold at least `size` elements of `dtype`."""
        size = max(size, self.scratch.size if self.scratch else 0)
        self.scratch = Buffer(f"{self.name}_scratch", dtype, size)

    def add_vector_call(self, kernel: str, *arguments: ConstantArray | int | str) -> None:
        """Append `kernel(x, sums, *arguments)` to `vector_calls`."""
        self.vector_calls.append(_format_kernel_call(kernel, *arguments))

    def define_packed_kernel(
        self, template: str, array: ConstantArray, *variant: np.dtype | str, **context: int
    ) -> str:
        """Define a kernel whose parameter `weights` is packed like `array`, and return its name."""
        weights = ConstantArray("weights", array.dtype, array.unpack_kernel)
        packing = array.unpack_kernel.removeprefix("unpack_value_") or array.dtype
        variant = self.input_dtype, self.sum_dtype, packing, *variant
        return self.source.define_kernel(template, *variant, weights=weights, **context)


def define_product(
    source: SourceBuilder,
    name: str,
    weight: Weight,
    input_dtype: np.dtype,
    input_range: Range,
    vector_counts: set[int],
) -> ProductFunction:
    """Define the function that computes `sums = weight @ x` for any of `vector_counts` vectors."""
    max_sum = int(weight.compute_absolute_row_sums().max()) * input_range.max_magnitude
    sum_dtype = select_working_dtype(max_sum, input_range)
    product = ProductFunction(source, name, input_dtype, sum_dtype, vector_counts)
    _lower_weight(weight, product)
    source.define_function(
        "product", product.function_name, product=product, shape=weight.shape, tile_size=TILE_SIZE
    )
    return product


def _format_kernel_call(kernel: str, *arguments: ConstantArray | int | str) -> str:
    texts = [a.name if isinstance(a, ConstantArray) else str(a) for a in arguments]
    return f"{kernel}({', '.join(['x', 'sums', *texts])})"


@singledispatch
def _lower_weight(weight: Weight, product: ProductFunction) -> None:
    """Add the constants and kernel calls of `weight` to `product`. By default it is dense."""
    values = weight.values if isinstance(weight, Dense) else weight.to_dense()
    rows, columns = weight.shape
    bits, has_byte_input = get_packed_bit_width(values), product.input_dtype.itemsize == 1
    padding = -columns % max(32 // bits, 1)
    # Padding is worth more flash where a tile reuses each weight.
    max_padding = columns // (3 if max(product.vector_counts) >= TILE_SIZE else 25)
    has_quads = columns % 4 == 0 and columns <= _MAX_QUAD_COLUMNS and padding <= max_padding
    if has_byte_input and bits <= 8 and has_quads:
        _lower_quads(np.pad(values, [(0, 0), (0, padding)]), columns, bits, product)
        return
    array = product.source.define_packed_array(f"{product.name}_weights", values)
    if has_byte_input and bits == 8 and 4 < columns < 16:
        kernel = product.source.define_kernel(
            "multiply_short_rows", product.input_dtype, f"columns{columns}", columns=columns
        )
        product.add_vector_call(kernel, array, rows)
    else:
        kernel = product.define_packed_kernel("multiply_dense", array)
        product.add_vector_call(kernel, array, rows, columns)


def _lower_quads(padded: np.ndarray, columns: int, bits: int, product: ProductFunction) -> None:
    """Lower `[rows, padded columns]` weights of `bits` <= 8 to the layout of every SIMD width."""
    source, rows, quads_per_word = product.source, len(padded), 8 // bits
    fields = padded.reshape(rows, -1, quads_per_word, 4).transpose(1, 0, 3, 2)
    words = np.ascontiguousarray(pack_bit_fields(fields, bits)).view("<u4")
    array = source.define_array(f"{product.name}_weights", words, np.dtype(np.uint32))
    has_small_weights = bool(np.abs(padded).max() <= 64)
    has_remainder = bool(columns % (4 * max(quads_per_word, 2)))

    def define_call(position_count: int) -> str:
        kernel = source.define_kernel(
            "multiply_quads",
            product.input_dtype,
            f"w{bits - (has_small_weights and bits == 8)}",
            f"x{position_count}" + "_remainder" * (has_remainder and position_count > 1),
            position_count=position_count,
            bits=bits,
            has_small_weights=has_small_weights,
            has_remainder=has_remainder,
        )
        product.reserve_scratch(INT32, position_count * columns // 2)
        return _format_kernel_call(kernel, array, rows, columns, "scratch")

    if max(product.vector_counts) >= TILE_SIZE:
        product.tile_call = define_call(TILE_SIZE)
    if any(count % TILE_SIZE for count in product.vector_counts):
        product.vector_calls.append(define_call(1))


@_lower_weight.register
def _lower_sparse(weight: Sparse, product: ProductFunction, is_accumulating: bool = False) -> None:
    fields = {"starts": weight.starts, "indices": weight.indices, "values": weight.values}
    arrays = [product.source.define_array(f"{product.name}_{k}", v) for k, v in fields.items()]
    kernel = product.source.define_kernel(
        "multiply_sparse",
        *(product.input_dtype, product.sum_dtype, *(array.dtype for array in arrays)),
        *["accumulating"] * is_accumulating,
        is_accumulating=is_accumulating,
    )
    product.add_vector_call(kernel, *arrays, weight.shape[0])


@_lower_weight.register
def _lower_sign(weight: Sign, product: ProductFunction) -> None:
    sign_bits = product.source.define_array(f"{product.name}_signs", weight.negative.T)
    kernel = product.source.define_kernel("multiply_signs", product.input_dtype, product.sum_dtype)
    product.add_vector_call(kernel, sign_bits, *weight.shape, weight.magnitude)
    if weight.corrections:
        _lower_sparse(weight.corrections, product, is_accumulating=True)


@_lower_weight.register
def _lower_ring(weight: Ring, product: ProductFunction) -> None:
    for index, (offset, values) in enumerate(zip(weight.offsets, weight.values, strict=True)):
        array = product.source.define_packed_array(f"{product.name}_diagonal_{offset}", values)
        kernel = product.define_packed_kernel("multiply_diagonal", array)
        product.add_vector_call(kernel, array, len(values), offset, int(index == 0))


@_lower_weight.register
def _lower_hadamard(weight: Hadamard, product: ProductFunction) -> None:
    source, packed_signs = product.source, np.packbits(weight.signs < 0, bitorder="little")
    sign_bits = source.define_array(f"{product.name}_signs", packed_signs)
    kernel = source.define_kernel("multiply_hadamard", product.input_dtype, product.sum_dtype)
    transform_size, work_array = 1 << (weight.shape[1] - 1).bit_length(), "sums"
    if weight.rows < transform_size:
        product.reserve_scratch(product.sum_dtype, transform_size)
        work_array = "scratch"
    arguments = sign_bits, *weight.shape, transform_size, weight.gain, work_array
    product.add_vector_call(kernel, *arguments)


@_lower_weight.register
def _lower_cosine(weight: Cosine, product: ProductFunction) -> None:
    name, source, period = product.name, product.source, weight.wave.size
    phase_offset = _find_pair_phase_offset(weight)
    extended_wave = np.append(weight.wave, weight.wave[:phase_offset])
    wave = source.define_packed_array(f"{name}_wave", extended_wave)
    index_dtype = Range(0, period - 1).dtype
    steps = source.define_array(f"{name}_steps", weight.steps, index_dtype)
    phases = source.define_array(f"{name}_phases", weight.phases, index_dtype)
    suffix = f"period{period}_offset{phase_offset}"
    kernel = product.define_packed_kernel(
        "multiply_cosine", wave, index_dtype, suffix, period=period, phase_offset=phase_offset
    )
    product.add_vector_call(kernel, wave, steps, phases, *weight.shape)


def _find_pair_phase_offset(weight: Cosine) -> int:
    """Return each odd row's phase lead over the previous row, or 0 if rows do not pair up."""
    if weight.steps.size % 2 or get_packed_bit_width(weight.wave) < 8:
        return 0
    steps, phases = weight.steps.reshape(-1, 2), weight.phases.reshape(-1, 2)
    offsets = np.unique(np.diff(phases) % weight.wave.size)
    has_common_offset = offsets.size == 1 and offsets[0] <= weight.wave.size // 4
    return int(offsets[0]) if has_common_offset and not np.diff(steps).any() else 0
