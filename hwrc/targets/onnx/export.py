"""Conversion of a program to an ONNX model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from hwrc.errors import UnsupportedModelError
from hwrc.files import write_atomically
from hwrc.program import (
    ImageInput,
    MatMul,
    ModelFile,
    Program,
    Rescale,
    SeriesInput,
    Sparse,
    TensorType,
)
from hwrc.program.chunking import ChunkPlan
from hwrc.program.outputs import HeadBuilder
from hwrc.targets.onnx.arithmetic import OnnxValue, convert_dtype, set_range
from hwrc.targets.onnx.context import NodeContext
from hwrc.targets.onnx.graph import OnnxGraph, find_required_tensors, make_value_info
from hwrc.targets.onnx.metadata import NEXT_STATE_PREFIX, STATE_PREFIX, write_metadata
from hwrc.targets.onnx.ops import OP_TABLE

OPSET_VERSION = 19
IR_VERSION = 9
INPUT_NAME = "input"


def export_onnx(
    file: ModelFile, path: str | Path, *, streaming: bool = False, all_outputs: bool = False
) -> None:
    """Write the program of `file` to `path`.

    With `streaming`, its state is an input and an output. With `streaming` or `all_outputs`, its
    named outputs are graph outputs. Otherwise only `OnnxModel` computes them.
    """
    write_atomically(path, build_model(file, streaming, all_outputs).SerializeToString())


def legalize_program(program: Program, streaming: bool = False) -> tuple[Program, dict[str, int]]:
    """Return `program` and its head as one program of ops in `OP_TABLE`, and each output's value.

    Raise `UnsupportedModelError` if it cannot be exported.
    """
    UnsupportedModelError.require(
        not streaming or program.input.type.is_series,
        "only a series model can stream, and this model takes images; export it without streaming",
    )
    # Decomposition renumbers values, so a final identity node marks each output.
    builder, names = HeadBuilder(program), list(program.named_outputs)[::-1]
    for value in map(program.named_outputs.__getitem__, names):
        builder.add(Rescale(0, builder.types[value].range), value)
    legalized = OP_TABLE.legalize(builder.finish(program.output))
    markers = legalized.nodes[-len(names) :]
    return legalized, {name: node.inputs[0] for name, node in zip(names, markers, strict=True)}


def build_model(file: ModelFile, streaming: bool, all_outputs: bool = False) -> onnx.ModelProto:
    """Return the ONNX model of `file`, with its metadata and checksum."""
    program, output_values = legalize_program(file.program, streaming)
    output_values = {name: output_values[name] for name in file.program.named_outputs}
    model = helper.make_model(
        _build_graph(program, output_values, streaming, all_outputs),
        producer_name="hwrc",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET_VERSION)],
    )
    if len(output_values) > 1 and not (streaming or all_outputs):
        _defer_head(model, [NEXT_STATE_PREFIX + key for key in file.program.state_types])
    state_sizes = {key: state_type.size for key, state_type in program.state_types.items()}
    shapes = {name: list(program.types[value].shape) for name, value in output_values.items()}
    write_metadata(
        model,
        *(program.input, program.output, file.name, {**file.settings, "scores": file.scores}),
        max_steps=program.max_steps,
        state_sizes=state_sizes if streaming else {},
        internal_state_sizes={} if streaming else state_sizes,
        chunk_plan=_build_chunk_plan(program),
        output_shapes={name: shape for name, shape in shapes.items() if name != "result"},
        window=file.program.window,
    )
    return model


def _defer_head(model: onnx.ModelProto, retained_tensors: list[str]) -> None:
    """Move the nodes that neither an output nor `retained_tensors` needs out of the main graph.

    onnxruntime would run them although nothing reads them. ONNX defines the graph in
    `training_info` as a continuation of the main graph, and inference runtimes ignore it.
    """
    graph, head = model.graph, model.training_info.add().algorithm
    required = find_required_tensors(
        graph.node, [*(x.name for x in graph.output), *retained_tensors]
    )
    nodes, constants = list(graph.node), list(graph.initializer)
    head.name = "named_outputs"
    head.node.extend(node for node in nodes if required.isdisjoint(node.output))
    head.initializer.extend(tensor for tensor in constants if tensor.name not in required)
    del graph.node[:], graph.initializer[:]
    graph.node.extend(node for node in nodes if not required.isdisjoint(node.output))
    graph.initializer.extend(tensor for tensor in constants if tensor.name in required)


def _build_chunk_plan(program: Program) -> ChunkPlan:
    """Return the chunk plan of `program`, counting the terms that a gathered product holds."""
    element_counts = [program.chunk_plan.max_step_elements]
    for node, result in zip(program.nodes, program.types[1:], strict=True):
        weight = node.op.weight if isinstance(node.op, MatMul) else None
        if isinstance(weight, Sparse) and (padded_rows := weight.to_padded_rows()):
            element_counts.append(result.size * padded_rows[0].shape[1] // result.period)
    return replace(program.chunk_plan, max_step_elements=max(element_counts))


def _build_graph(
    program: Program, output_values: dict[str, int], streaming: bool, all_outputs: bool
) -> onnx.GraphProto:
    graph = OnnxGraph()
    input_info, input_value = _emit_input(graph, program.input)
    values, state_inputs, state_outputs = [input_value], [], []
    for value_index, node in enumerate(program.nodes, 1):
        graph.name_prefix = node.name
        context = NodeContext(graph, program, values, value_index, streaming)
        state_types = node.op.get_state_types(program.get_input_types(node))
        for name, state_type in state_types.items():
            tensor = f"{STATE_PREFIX}{node.name}.{name}"
            state_inputs.append(make_value_info(tensor, np.int64, ["batch", state_type.size]))
            if not streaming:
                graph.add_alias(_emit_zero_state(graph, state_type.size), tensor)
            context.state[name] = OnnxValue(tensor, np.int64, state_type.range)
        result = OP_TABLE.get_handler(node.op)(context, node.op)
        values.append(set_range(graph, result, context.result_type.range))
        for name, state_type in state_types.items():
            tensor = f"{NEXT_STATE_PREFIX}{node.name}.{name}"
            graph.add_alias(convert_dtype(graph, context.state[name], np.int64), tensor)
            state_outputs.append(make_value_info(tensor, np.int64, ["batch", state_type.size]))
    graph.name_prefix = "output"
    outputs = _emit_outputs(graph, program, values[output_values["result"]])
    named_outputs = [
        _emit_integer_output(graph, name, values[value], program.types[value])
        for name, value in output_values.items()
        if name != "result"
    ]
    if streaming:
        return graph.build_proto(
            "hwrc", [input_info, *state_inputs], outputs + state_outputs + named_outputs
        )
    # The next state stays in the graph, so that `OnnxModel` can run a long series in chunks.
    retained = [info.name for info in state_outputs + named_outputs]
    return graph.build_proto("hwrc", [input_info], outputs + named_outputs * all_outputs, retained)


def _emit_input(
    graph: OnnxGraph, port: ImageInput | SeriesInput
) -> tuple[onnx.ValueInfoProto, OnnxValue]:
    """Return the declaration of the raw input, and its quantized value."""
    if isinstance(port, ImageInput):
        info = make_value_info(INPUT_NAME, np.uint8, ["batch", *port.type.step_shape])
        return info, OnnxValue(INPUT_NAME, np.uint8, port.type.range)
    centred = graph.add_node("Sub", INPUT_NAME, graph.add_constant(port.offset, np.float32))
    scaled = graph.add_node("Mul", centred, graph.add_constant(port.scale, np.float32))
    # Unlike a sum, the L1 norm is NaN only if an element is.
    has_nan = graph.add_node("IsNaN", graph.add_node("ReduceL1", INPUT_NAME, keepdims=0))
    low = graph.add_checked_constant(port.range.low, np.float32, has_nan, "input_contains_nan")
    clipped = graph.add_node("Clip", scaled, low, graph.add_constant(port.range.high, np.float32))
    info = make_value_info(INPUT_NAME, np.float32, ["batch", "time", port.channels])
    return info, OnnxValue(graph.add_node("Round", clipped), np.float32, port.range)


def _emit_zero_state(graph: OnnxGraph, size: int) -> str:
    """Return int64 zeros `[batch, size]`."""
    batch_size = graph.slice(graph.add_node("Shape", INPUT_NAME), 0, 0, 1)
    shape = graph.concat([batch_size, graph.add_constant([size])], 0)
    return graph.add_filled_tensor(shape, 0, np.int64)


def _emit_outputs(
    graph: OnnxGraph, program: Program, result: OnnxValue
) -> list[onnx.ValueInfoProto]:
    """Emit `scores` and `integers` from `result`, and return their declarations."""
    floats = convert_dtype(graph, result, np.float32)
    scores = graph.add_node("Mul", floats, graph.add_constant(program.output.scale, np.float32))
    if program.output.offset.any():
        scores = graph.add_node(
            "Add", scores, graph.add_constant(program.output.offset, np.float32)
        )
    return [
        make_value_info(graph.add_alias(scores, "scores"), np.float32, _get_shape(program.result)),
        _emit_integer_output(graph, "integers", result, program.result),
    ]


def _emit_integer_output(
    graph: OnnxGraph, name: str, value: OnnxValue, value_type: TensorType
) -> onnx.ValueInfoProto:
    graph.add_alias(convert_dtype(graph, value, np.int64), name)
    return make_value_info(name, np.int64, _get_shape(value_type))


def _get_shape(value_type: TensorType) -> list[int | str]:
    time_axis = ["time" if value_type.period == 1 else "frames"] * value_type.is_series
    return ["batch", *time_axis, *value_type.step_shape]
