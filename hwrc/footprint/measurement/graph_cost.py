"""The cost of an arbitrary ONNX graph, counted from the tensor shapes of one inference.

The count is a lower bound: only matrix products and convolutions count as multiplications,
ops run in place where sizes allow, and an int8 graph stores every activation in one byte.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np
import onnx
from onnx import helper, numpy_helper

from hwrc.errors import UnsupportedOpError
from hwrc.program.cost import LayerCost, ProgramCost
from hwrc.program.passes.liveness import sum_live_sizes

_MATMUL_OPS = {
    *("MatMul", "MatMulInteger", "QLinearMatMul", "FusedMatMul", "MatMulNBits"),
    *("DynamicQuantizeMatMul", "MatMulIntegerToFloat", "Gemm", "QGemm"),
}
_KERNEL_INPUT_INDICES = {"Conv": 1, "FusedConv": 1, "ConvInteger": 1, "QLinearConv": 3}
_RECURRENT_OPS = {"RNN", "GRU", "LSTM"}
_ADDITION_OPS = {"Add", "Sub", "QLinearAdd"}
_UNSUPPORTED_OPS = {"Scan", "Loop", "If", "Einsum", "ConvTranspose", "Attention", "QAttention"}


def get_graph_precision(model: onnx.ModelProto) -> str:
    """Return the dtype name, ignoring signedness, that stores the most initializer elements."""
    element_counts: Counter[str] = Counter()
    for tensor in model.graph.initializer:
        dtype_name = helper.tensor_dtype_to_np_dtype(tensor.data_type).name.removeprefix("u")
        element_counts[dtype_name] += math.prod(tensor.dims)
    return max(element_counts, key=element_counts.__getitem__, default="float32")


def count_graph(
    model: onnx.ModelProto, feeds: Mapping[str, np.ndarray], fixed_weights: Collection[str] = ()
) -> ProgramCost:
    """Count one inference on `feeds`. Initializers not in `fixed_weights` count as trainable."""
    nodes = model.graph.node
    unsupported_ops = sorted(_UNSUPPORTED_OPS & {node.op_type for node in nodes})
    UnsupportedOpError.require(
        not unsupported_ops,
        f"cannot count the cost of {' and '.join(unsupported_ops)} ops; for an hwrc model, "
        "profile the .hwrc file or a file from `hwrc export`",
    )
    uncounted = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    values = {**uncounted, **feeds, **_evaluate_all_tensors(model, feeds)}
    initializers_by_constant = {name: {name} for name in uncounted}
    buffer_by_activation = {name: name for name in feeds}
    lifetimes = dict.fromkeys(feeds, range(1))
    layers = []
    for index, node in enumerate(nodes):
        buffers = {
            buffer_by_activation[name] for name in node.input if name in buffer_by_activation
        }
        initializers = set().union(*(initializers_by_constant.get(name, ()) for name in node.input))
        layer = LayerCost(name=node.name.strip("/") or node.output[0], op=node.op_type)
        layers.append(layer)
        if not buffers or node.op_type == "Shape":
            initializers_by_constant.update(dict.fromkeys(node.output, initializers))
            continue
        for name in initializers & uncounted.keys():
            array = uncounted.pop(name)
            if array.dtype != np.int64:  # int64 initializers are shapes and axes.
                layer.weight_bytes += array.nbytes
                if name in fixed_weights:
                    layer.fixed_parameters += array.size
                elif array.size > 1 and not name.endswith(("_scale", "_zero_point")):
                    layer.trainable_parameters += array.size
        layer.macs = layer.additions = _count_macs(node, values)
        if node.op_type in _ADDITION_OPS:
            layer.additions = values[node.output[0]].size
        for buffer in buffers:
            lifetimes[buffer] = range(lifetimes[buffer].start, index + 1)
        for name in filter(None, node.output):
            reusable = sorted(other for other in buffers if values[other].size == values[name].size)
            buffer_by_activation[name] = reusable[0] if reusable and not layer.macs else name
            lifetimes.setdefault(buffer_by_activation[name], range(index, index + 1))
    element_bytes = 1 if get_graph_precision(model) == "int8" else None
    sizes = {
        name: values[name].size * (element_bytes or values[name].itemsize) for name in lifetimes
    }
    for layer, live_bytes in zip(layers, sum_live_sizes(lifetimes, sizes, len(nodes)), strict=True):
        layer.activation_bytes = live_bytes
    return ProgramCost(tuple(layer for layer in layers if layer.additions or layer.weight_bytes))


def _evaluate_all_tensors(
    model: onnx.ModelProto, feeds: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Run the graph and return every node output, as shape inference omits contrib ops."""
    import onnxruntime

    instrumented = onnx.ModelProto()
    instrumented.CopyFrom(model)
    names = [name for node in model.graph.node for name in node.output if name]
    del instrumented.graph.output[:]
    instrumented.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(
        instrumented.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    return dict(zip(names, session.run(names, dict(feeds)), strict=True))


def _count_macs(node: onnx.NodeProto, values: Mapping[str, np.ndarray]) -> int:
    x = values[node.input[0]]
    if node.op_type in _RECURRENT_OPS:
        return x.size // x.shape[-1] * (values[node.input[1]].size + values[node.input[2]].size)
    output_size = values[node.output[0]].size
    if node.op_type in _KERNEL_INPUT_INDICES:
        return output_size * values[node.input[_KERNEL_INPUT_INDICES[node.op_type]]][0].size
    if node.op_type in _MATMUL_OPS:
        is_transposed = any(item.name == "transA" and item.i for item in node.attribute)
        return output_size * x.shape[-2 if is_transposed else -1]
    return 0
