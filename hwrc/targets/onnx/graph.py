"""A builder of ONNX graphs. Tensors are identified by name."""

import itertools
from collections.abc import Iterable, Iterator, Reversible, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from hwrc.program import Range

_UNPACKING_BYTES = 600
"""The approximate file size of the nodes that unpack one bit-packed constant."""


def make_value_info(
    name: str, dtype: DTypeLike, shape: Sequence[int | str | None]
) -> onnx.ValueInfoProto:
    """Return the declaration of a graph input or output."""
    return helper.make_tensor_value_info(name, _get_element_type(dtype), shape)


def find_required_tensors(nodes: Reversible[onnx.NodeProto], tensors: Iterable[str]) -> set[str]:
    """Return `tensors` and all that they depend on, through the topologically sorted `nodes`."""
    required = set(tensors)
    for node in reversed(nodes):
        if not required.isdisjoint(node.output):
            required.update(node.input)
    return required


def _get_element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class OnnxGraph:
    """A graph under construction. Methods return tensor names, and deduplicate equal nodes."""

    def __init__(self, parent: "OnnxGraph | None" = None) -> None:
        """Start a graph, or the body of a loop in `parent`.

        A body has its own constants, because OpenVINO cannot capture those of `parent`.
        """
        self.is_loop_body = parent is not None
        self.name_prefix: str = parent.name_prefix if parent else "input"
        """The prefix of new tensor names, which shows the program's node in a graph viewer."""
        self._counter: Iterator[int] = parent._counter if parent else itertools.count()
        self._nodes: dict[bytes, onnx.NodeProto] = {}
        self._constants: dict[tuple, onnx.TensorProto] = {}

    def create_name(self) -> str:
        return f"{self.name_prefix}.{next(self._counter)}"

    def add_node(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        return self.add_multi_output_node(1, op_type, *inputs, **attributes)[0]

    def add_multi_output_node(
        self, output_count: int, op_type: str, *inputs: str, **attributes: Any
    ) -> list[str]:
        node = helper.make_node(op_type, inputs, [""] * output_count, **attributes)
        key = node.SerializeToString()
        if key not in self._nodes:
            node.output[:] = [self.create_name() for _ in range(output_count)]
            self._nodes[key] = node
        return list(self._nodes[key].output)

    def add_alias(self, tensor: str, name: str) -> str:
        """Add an `Identity` node that exposes `tensor` as `name`."""
        self._nodes[name.encode()] = helper.make_node("Identity", [tensor], [name])
        return name

    def add_constant(self, values: ArrayLike, dtype: DTypeLike = np.int64) -> str:
        array = np.asarray(values, dtype)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, f"c{next(self._counter)}")
        return self._constants[key].name

    def add_compact_constant(self, values: np.ndarray, dtype: DTypeLike) -> str:
        """Add the integers `values` as `dtype`, stored in the narrowest format that holds them.

        Runtimes widen them by constant folding at load time.
        """
        storage_dtype = Range.from_values(values).dtype
        low, high = int(values.min()), int(values.max())
        is_binary = np.all((values == low) | (values == high))
        step = max(high - low, 1) if is_binary else 1
        bits = next((width for width in (1, 2, 4) if high - low < step << width), 8)
        if values.size * (8 - bits) // 8 > _UNPACKING_BYTES and storage_dtype.itemsize <= 2:
            codes = ((values - low) // step).astype(np.uint8)
            return self._add_packed_constant(codes, bits, step, low, dtype)
        saved_bytes = values.size * (np.dtype(dtype).itemsize - storage_dtype.itemsize)
        if saved_bytes > _UNPACKING_BYTES // 8:
            return self.cast(self.add_constant(values, storage_dtype), dtype)
        return self.add_constant(values, dtype)

    def _add_packed_constant(
        self, codes: np.ndarray, bits: int, step: int, low: int, dtype: DTypeLike
    ) -> str:
        """Add `codes × step + low`, stored with `bits` per code, least significant bits first."""
        bit_offsets = np.arange(0, 8, bits)
        codes_per_byte = bit_offsets.size
        rows = np.pad(codes.ravel(), (0, -codes.size % codes_per_byte)).reshape(-1, codes_per_byte)
        packed = self.add_constant(rows @ (1 << bit_offsets).astype(np.uint8), np.uint8)
        # Only the decoding table of the 256 byte values is computed in float, to save memory.
        byte_values = self.reshape(self.cast(self.add_range(256), np.float32), -1, 1)
        shifted = self.scale(byte_values, -bit_offsets)
        upper_bits = self.scale(self.add_node("Floor", self.scale(shifted, -bits)), bits)
        table = self.add_node("Sub", self.add_node("Floor", shifted), upper_bits)
        table = self.add_node("Mul", table, self.add_constant(step, np.float32))
        table = self.cast(self.add_node("Add", table, self.add_constant(low, np.float32)), dtype)
        values = self.add_node("Gather", table, self.cast(packed, np.int32))
        if rows.size > codes.size:
            values = self.slice(self.reshape(values, -1), 0, 0, codes.size)
        return self.reshape(values, *codes.shape)

    def add_powers_of_two(self, exponents: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        """Add the constant `2**exponents`, as a scalar if all exponents are equal."""
        array = np.asarray(exponents)
        return self.add_constant(2.0 ** (array.flat[0] if np.ptp(array) == 0 else array), dtype)

    def add_range(self, stop: int) -> str:
        """Add the int64 vector `0, 1, …, stop − 1`."""
        return self.add_node("Range", *(self.add_constant(bound) for bound in (0, stop, 1)))

    def add_filled_tensor(self, shape: str, value: int, dtype: DTypeLike) -> str:
        element = numpy_helper.from_array(np.full(1, value, dtype))
        return self.add_node("ConstantOfShape", shape, value=element)

    def add_axis_length(self, tensor: str, axis: int) -> str:
        """Add the length of `axis` of `tensor`, as an int64 scalar."""
        return self.add_node("Gather", self.add_node("Shape", tensor), self.add_constant(axis))

    def add_checked_constant(self, value: int, dtype: DTypeLike, is_error: str, name: str) -> str:
        """Add `value`, and make the run fail at the node `name` if the tensor `is_error` is true.

        ONNX has no assertion op, but onnxruntime rejects an out-of-bounds index.
        """
        table = self.add_constant([value], dtype)
        return self.add_node("Gather", table, self.cast(is_error, np.int64), name=name)

    def scatter(
        self, vector: str, indices: np.ndarray, values: np.ndarray, dtype: DTypeLike
    ) -> str:
        """Return `vector` with `values` at `indices`, which are stored as sorted differences."""
        if not indices.size:
            return vector
        order = np.argsort(indices)
        differences = self.add_compact_constant(np.diff(indices[order], prepend=0), np.int32)
        updates = self.add_compact_constant(values[order], dtype)
        sorted_indices = self.add_node("CumSum", differences, self.add_constant(0))
        return self.add_node("ScatterElements", vector, sorted_indices, updates)

    def scale(self, tensor: str, exponents: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        """Return `tensor × 2**exponents`, for a `tensor` of `dtype`."""
        return self.add_node("Mul", tensor, self.add_powers_of_two(exponents, dtype))

    def cast(self, tensor: str, dtype: DTypeLike) -> str:
        return self.add_node("Cast", tensor, to=_get_element_type(dtype))

    def reshape(self, tensor: str, *shape: int) -> str:
        """Return `tensor` with `shape`, in which 0 keeps an axis length and −1 is inferred."""
        return self.add_node("Reshape", tensor, self.add_constant(shape))

    def transpose(self, tensor: str, *axes: int) -> str:
        return self.add_node("Transpose", tensor, perm=axes)

    def slice(self, tensor: str, axis: int, start: int, stop: int = (1 << 31) - 1) -> str:
        arguments = (self.add_constant([argument]) for argument in (start, stop, axis))
        return self.add_node("Slice", tensor, *arguments)

    def concat(self, tensors: Sequence[str], axis: int) -> str:
        return self.add_node("Concat", *tensors, axis=axis) if len(tensors) > 1 else tensors[0]

    def build_proto(
        self,
        name: str,
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[onnx.ValueInfoProto],
        retained_tensors: Sequence[str] = (),
    ) -> onnx.GraphProto:
        """Return the graph, without nodes that neither `outputs` nor `retained_tensors` need."""
        roots = [*(output.name for output in outputs), *retained_tensors]
        required = find_required_tensors(self._nodes.values(), roots)
        nodes = [node for node in self._nodes.values() if not required.isdisjoint(node.output)]
        constants = [tensor for tensor in self._constants.values() if tensor.name in required]
        return helper.make_graph(nodes, name, inputs, outputs, constants)
