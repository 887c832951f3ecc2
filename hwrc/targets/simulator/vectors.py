"""A SIMD vector type for numba, whose own integer arithmetic always widens to int64.

Vectors wrap around as C's unsigned integers do, and a scalar operand takes the vector's type.
Arrays are C-contiguous, are indexed as if flat, and have no bounds checks. All of it is portable
LLVM, except for one AVX-512 instruction in `gather_window`.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from hwrc.targets.simulator.compiler import HAS_AVX512, LANES, define_intrinsic

WINDOW_SIZE = 64 if HAS_AVX512 else 256
"""The number of elements from its start that `gather_window` may read."""

_I32 = ir.IntType(32)


class SimdVector(types.Type):
    """The numba type of `lanes` signed integers of `bits` each."""

    def __init__(self, bits: int, lanes: int) -> None:
        self.bits, self.lanes = bits, lanes
        super().__init__(f"SimdVector(int{bits} x {lanes})")

    @property
    def llvm_type(self) -> ir.VectorType:
        return ir.VectorType(ir.IntType(self.bits), self.lanes)


@register_model(SimdVector)
class _SimdVectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: SimdVector) -> None:
        super().__init__(manager, vector, vector.llvm_type)


def _build_intrinsic(result: Any, arguments: tuple[Any, ...], emit_ir: Callable[..., Any]) -> Any:
    """Return an intrinsic's signature and generator. `emit_ir` receives arrays as pointers."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        llvm_values = [
            context.make_array(value_type)(context, builder, value).data
            if isinstance(value_type, types.Array)
            else value
            for value_type, value in zip(signature.args, values, strict=True)
        ]
        value = emit_ir(builder, *llvm_values)
        return context.get_dummy_value() if result is types.none else value

    return result(*arguments), generate_code


def _create_constant(values: Iterable[int]) -> ir.Constant:
    items = list(values)
    return ir.Constant(ir.VectorType(_I32, len(items)), items)


def _emit_shuffle(builder: Any, vector: Any, order: Iterable[int]) -> Any:
    return builder.shuffle_vector(vector, vector, _create_constant(order))


def _emit_conversion(builder: Any, value: Any, vector_type: ir.VectorType) -> Any:
    """Convert a vector to `vector_type`, or broadcast a scalar to it."""
    if not isinstance(value.type, ir.VectorType):
        single = ir.Constant(ir.VectorType(value.type, 1), None)
        value = _emit_shuffle(
            builder, builder.insert_element(single, value, _I32(0)), [0] * vector_type.count
        )
    if value.type == vector_type:
        return value
    return (
        builder.sext if value.type.element.width < vector_type.element.width else builder.trunc
    )(value, vector_type)


def _emit_address(builder: Any, data: Any, start: Any, value_type: ir.Type) -> Any:
    return builder.bitcast(builder.gep(data, [start]), value_type.as_pointer())


def _emit_load(builder: Any, data: Any, start: Any, value_type: ir.Type) -> Any:
    return builder.load(_emit_address(builder, data, start, value_type), align=1, typ=value_type)


def _emit_call(builder: Any, name: str, result: ir.Type, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [a.type for a in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _emit_mask(builder: Any, count: Any, lanes: int) -> Any:
    """Return a mask of the first `count` lanes."""
    lane_indices = _create_constant(range(lanes))
    return builder.icmp_signed(
        "<", lane_indices, _emit_conversion(builder, count, lane_indices.type)
    )


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    @type_callable(function)
    def create_typer(context: Any) -> Any:
        def infer_type(a: Any, b: Any) -> SimdVector | None:
            vectors = {x for x in (a, b) if isinstance(x, SimdVector)}
            return vectors.pop() if len(vectors) == 1 else None

        return infer_type

    @lower_builtin(function, SimdVector, SimdVector)
    @lower_builtin(function, SimdVector, types.Integer)
    @lower_builtin(function, types.Integer, SimdVector)
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = (
            _emit_conversion(builder, value, signature.return_type.llvm_type) for value in values
        )
        return getattr(builder, instruction)(*operands)


_define_operator(operator.add, "add")
_define_operator(operator.sub, "sub")
_define_operator(operator.mul, "mul")
_define_operator(operator.and_, "and_")
_define_operator(operator.lshift, "shl")
_define_operator(operator.rshift, "ashr")


@define_intrinsic
def create_zero_vector(_: Any, dtype: Any, lanes: Any) -> Any:
    result = SimdVector(dtype.dtype.bitwidth, lanes.literal_value)
    return _build_intrinsic(result, (dtype, lanes), lambda *_: ir.Constant(result.llvm_type, None))


@define_intrinsic
def convert_lanes(_: Any, vector: Any, dtype: Any) -> Any:
    result = SimdVector(dtype.dtype.bitwidth, vector.lanes)
    return _build_intrinsic(
        result, (vector, dtype), lambda b, v, _: _emit_conversion(b, v, result.llvm_type)
    )


@define_intrinsic
def load_vector(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    result = SimdVector(array.dtype.bitwidth, lanes.literal_value)
    arguments = array, types.intp, lanes
    return _build_intrinsic(
        result, arguments, lambda b, data, i, _: _emit_load(b, data, i, result.llvm_type)
    )


@define_intrinsic
def load_masked(_: Any, array: Any, start: Any, count: Any) -> Any:
    """Load the `count` values at `start` into a vector of `LANES`. Other lanes are zero."""
    result = SimdVector(array.dtype.bitwidth, LANES)

    def emit_ir(builder: Any, data: Any, start: Any, count: Any) -> Any:
        name = f"llvm.masked.load.v{LANES}i{result.bits}.p0"
        address, mask = (
            _emit_address(builder, data, start, result.llvm_type),
            _emit_mask(builder, count, LANES),
        )
        return _emit_call(
            builder, name, result.llvm_type, address, _I32(1), mask, result.llvm_type(None)
        )

    return _build_intrinsic(result, (array, types.intp, types.intp), emit_ir)


@define_intrinsic
def store_vector(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Store `vector` at `start`, converted to the array's type."""
    value_type = SimdVector(array.dtype.bitwidth, vector.lanes).llvm_type

    def emit_ir(builder: Any, data: Any, start: Any, value: Any) -> None:
        builder.store(
            _emit_conversion(builder, value, value_type),
            _emit_address(builder, data, start, value_type),
            align=1,
        )

    return _build_intrinsic(types.none, (array, types.intp, vector), emit_ir)


@define_intrinsic
def store_masked(_: Any, array: Any, start: Any, vector: Any, count: Any) -> Any:
    """Store the first `count` lanes of `vector` at `start`."""
    stored_type = SimdVector(array.dtype.bitwidth, LANES)

    def emit_ir(builder: Any, data: Any, start: Any, value: Any, count: Any) -> None:
        name = f"llvm.masked.store.v{LANES}i{stored_type.bits}.p0"
        address, mask = (
            _emit_address(builder, data, start, stored_type.llvm_type),
            _emit_mask(builder, count, LANES),
        )
        value = _emit_conversion(builder, value, stored_type.llvm_type)
        _emit_call(builder, name, ir.VoidType(), value, address, _I32(1), mask)

    return _build_intrinsic(types.none, (array, types.intp, vector, types.intp), emit_ir)


@define_intrinsic
def clamp_lanes(_: Any, vector: Any, low: Any, high: Any) -> Any:
    def emit_ir(builder: Any, value: Any, *limits: Any) -> Any:
        for comparison, end in zip("<>", limits, strict=True):
            limit = _emit_conversion(builder, end, vector.llvm_type)
            value = builder.select(builder.icmp_signed(comparison, value, limit), limit, value)
        return value

    return _build_intrinsic(vector, (vector, types.int64, types.int64), emit_ir)


def _emit_gather(builder: Any, data: Any, indices: list[Any], value_type: ir.VectorType) -> Any:
    result = value_type(None)
    for lane, index in enumerate(indices):
        value = _emit_load(builder, data, builder.zext(index, ir.IntType(64)), value_type.element)
        result = builder.insert_element(result, value, _I32(lane))
    return result


@define_intrinsic
def gather_elements(_: Any, array: Any, indices: Any) -> Any:
    """Return `array[indices]`."""
    result = SimdVector(array.dtype.bitwidth, indices.lanes)

    def emit_ir(builder: Any, data: Any, vector: Any) -> Any:
        lanes = [builder.extract_element(vector, _I32(lane)) for lane in range(indices.lanes)]
        return _emit_gather(builder, data, lanes, result.llvm_type)

    return _build_intrinsic(result, (array, indices), emit_ir)


@define_intrinsic
def gather_window(_: Any, array: Any, start: Any, offsets: Any, first: Any) -> Any:
    """Return int16 `array[start + offsets[first : first + 2 × LANES]]` for uint8 `offsets`.

    It may read any of the `WINDOW_SIZE` values from `start`.
    """
    result = SimdVector(16, 2 * LANES)

    def emit_ir(builder: Any, data: Any, start: Any, offsets: Any, first: Any) -> Any:
        window = builder.gep(data, [start])
        if HAS_AVX512:
            low, high = (
                _emit_load(builder, window, _I32(half), result.llvm_type) for half in (0, 32)
            )
            order = builder.zext(
                _emit_load(builder, offsets, first, SimdVector(8, 32).llvm_type), result.llvm_type
            )
            name = "llvm.x86.avx512.vpermi2var.hi.512"
            return _emit_call(builder, name, result.llvm_type, low, order, high)
        offsets = builder.gep(offsets, [first])
        lanes = [
            _emit_load(builder, offsets, _I32(lane), ir.IntType(8)) for lane in range(result.lanes)
        ]
        return _emit_gather(builder, window, lanes, result.llvm_type)

    return _build_intrinsic(result, (array, types.intp, offsets, types.intp), emit_ir)


@define_intrinsic
def broadcast_pair(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Broadcast the two int16 values at `start` to `lanes` lanes."""
    result = SimdVector(16, lanes.literal_value)

    def emit_ir(builder: Any, data: Any, start: Any, _: Any) -> Any:
        pairs = ir.VectorType(_I32, result.lanes // 2)
        return builder.bitcast(
            _emit_conversion(builder, _emit_load(builder, data, start, _I32), pairs),
            result.llvm_type,
        )

    return _build_intrinsic(result, (array, types.intp, lanes), emit_ir)


@define_intrinsic
def multiply_add_pairs(_: Any, a: Any, b: Any) -> Any:
    """Return int32 `a[2i] b[2i] + a[2i + 1] b[2i + 1]` for int16 vectors: x86's `pmaddwd`."""

    def emit_ir(builder: Any, *operands: Any) -> Any:
        products = builder.mul(
            *(builder.sext(x, SimdVector(32, a.lanes).llvm_type) for x in operands)
        )
        return builder.add(
            *(_emit_shuffle(builder, products, range(i, a.lanes, 2)) for i in (0, 1))
        )

    return _build_intrinsic(SimdVector(32, a.lanes // 2), (a, b), emit_ir)


@define_intrinsic
def transform_hadamard(_: Any, vector: Any) -> Any:
    """Return the Walsh-Hadamard transform of the lanes of `vector`."""
    count = vector.lanes

    def emit_ir(builder: Any, value: Any) -> Any:
        for stride in (1 << level for level in range(count.bit_length() - 1)):
            partner = _emit_shuffle(builder, value, (i ^ stride for i in range(count)))
            choice = _create_constant(i + count * bool(i & stride) for i in range(count))
            sum_and_difference = builder.add(partner, value), builder.sub(partner, value)
            value = builder.shuffle_vector(*sum_and_difference, choice)
        return value

    return _build_intrinsic(vector, (vector,), emit_ir)
