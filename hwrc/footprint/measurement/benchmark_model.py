"""Loading a .hwrc or ONNX file as a model that is counted and ready to benchmark."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from hwrc.errors import HwrcError, ModelFileError, SettingsError, prefix_errors
from hwrc.footprint.measurement.graph_cost import count_graph, get_graph_precision
from hwrc.footprint.results import ModelProfile, format_reason
from hwrc.program import ImageInput, ModelFile, SeriesInput
from hwrc.program.cost import (
    ADDITIVE_COSTS,
    ProgramCost,
    add_cost_metadata,
    count_program,
    get_default_steps,
    get_precision,
)
from hwrc.settings.ds_cnn import FRONT_END_PREFIX
from hwrc.targets.inputs import generate_raw_inputs
from hwrc.targets.onnx import export_onnx, integrity, metadata


@dataclass(eq=False)
class BenchmarkModel:
    """A model's profile, with the files and inputs that its measurements use."""

    profile: ModelProfile
    onnx_paths: dict[str, Path]
    """An ONNX file for each precision."""
    inputs: list[np.ndarray]
    """One array per graph input, at batch size 1. The raw data is first."""
    steps: int | None = None
    """The length of the raw data, if it is a series."""
    file: ModelFile | None = None
    """`None` for a baseline or an ONNX file."""
    image_input: ImageInput | None = None
    class_count: int = 0
    openvino_paths: dict[str, Path] = field(default_factory=dict)
    """Entries that override `onnx_paths` on OpenVINO."""
    audio_rate: int = 0
    """In Hz if the model takes audio, and otherwise 0."""


def load_benchmark_model(path: Path, work_directory: Path, steps: int | None) -> BenchmarkModel:
    """Load and count a .hwrc or ONNX file. Derived files are written to `work_directory`."""
    if path.suffix.lower() != ".onnx":
        return _load_model_file(path, work_directory, steps)
    with prefix_errors(path):
        ModelFileError.require(path.is_file(), "no such ONNX file")
        try:
            return _load_onnx_file(path, steps)
        except (HwrcError, OSError):
            raise
        except Exception as error:  # protobuf and onnxruntime have no narrower common base.
            raise ModelFileError(
                f"not an ONNX file that onnxruntime can run ({format_reason(error)})"
            ) from error


def _load_model_file(path: Path, work_directory: Path, steps: int | None) -> BenchmarkModel:
    file = ModelFile.load(path)
    program, onnx_path = file.program, work_directory / "model.onnx"
    SettingsError.require(
        not steps or steps <= (program.max_steps or steps),
        f"{path}: --steps {steps} exceeds the model's max_steps={program.max_steps}; lower --steps",
    )
    counts, number_format = count_program(program, steps), get_precision(program)
    export_onnx(add_cost_metadata(file), onnx_path)
    raw = generate_input(program.input, counts.steps)
    score = _get_test_score(file.settings, file.scores, number_format)
    profile = ModelProfile(
        file.name, file.name, str(path), raw.shape[1:], number_format, counts.totals, counts, score
    )
    return BenchmarkModel(
        profile,
        onnx_paths={number_format: onnx_path},
        inputs=[raw],
        steps=counts.steps,
        file=file,
        image_input=program.input if isinstance(program.input, ImageInput) else None,
        class_count=program.output.channels,
        audio_rate=getattr(program.input, "sample_rate", 0),
    )


def _load_onnx_file(path: Path, steps: int | None) -> BenchmarkModel:
    model = onnx.load(path, "protobuf", load_external_data=False)
    ModelFileError.require(
        model.graph.node, "the graph has no nodes; the file is empty, truncated or not ONNX"
    )
    entries = {entry.key: entry.value for entry in model.metadata_props}
    initializers = {tensor.name for tensor in model.graph.initializer}
    feeds = {
        port.name: _create_zero_input(port)
        for port in model.graph.input
        if port.name not in initializers
    }
    kind, settings, image_input, class_count, series_length = path.stem, {}, None, 0, None
    audio_rate = 0
    if "hwrc" in entries:
        integrity.check_integrity(path)
        description = metadata.read_metadata(entries)
        kind, settings = description.name, description.settings
        class_count = description.output.channels
        if isinstance(description.input, ImageInput):
            image_input = description.input
        else:
            audio_rate = description.input.sample_rate
            series_length = steps or get_default_steps(description.input, description.max_steps)
        feeds[next(iter(feeds))] = generate_input(description.input, series_length)
    if recorded_cost := settings.get("footprint"):
        counts, number_format = ProgramCost((), recorded_cost["steps"]), recorded_cost["precision"]
        totals = {key: recorded_cost[key] for key in (*ADDITIVE_COSTS, "activation_bytes")}
    else:
        onnx.load_external_data_for_model(model, str(path.parent))
        counted_feeds = feeds
        if feature_shape := settings.get("feature_shape"):
            model, counted_feeds = _remove_front_end(model, feature_shape)
        # ViT's position embeddings and DS-CNN's DCT are constant sinusoids.
        counts = count_graph(
            model,
            counted_feeds,
            ["positions", "network/dct_quantized", "network/dct"] if class_count else [],
        )
        counts = replace(counts, steps=series_length)
        totals, number_format = counts.totals, get_graph_precision(model)
    inputs = list(feeds.values())
    score = _get_test_score(settings, settings.get("scores", {}), number_format)
    profile = ModelProfile(
        kind, kind, str(path), inputs[0].shape[1:], number_format, totals, counts, score
    )
    return BenchmarkModel(
        profile,
        {number_format: path},
        inputs,
        series_length,
        None,
        image_input,
        class_count,
        audio_rate=audio_rate,
    )


def _remove_front_end(
    model: onnx.ModelProto, feature_shape: list[int]
) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """Return the network of an audio baseline, and one window of features as its input."""
    graph = model.graph
    nodes = [node for node in graph.node if not node.output[0].startswith(FRONT_END_PREFIX)]
    used_names = {name for node in nodes for name in node.input}
    (input_name,) = (name for name in used_names if name.startswith(FRONT_END_PREFIX))
    network = onnx.helper.make_graph(
        nodes,
        "network",
        [onnx.helper.make_tensor_value_info(input_name, onnx.TensorProto.FLOAT, None)],
        graph.output,
        [tensor for tensor in graph.initializer if tensor.name in used_names],
    )
    options: Any = {"ir_version": model.ir_version, "opset_imports": model.opset_import}
    feeds = {input_name: np.zeros((1, *feature_shape), np.float32)}
    return onnx.helper.make_model(network, **options), feeds


def _create_zero_input(port: onnx.ValueInfoProto) -> np.ndarray:
    """Return zeros of the port's declared shape and type, with size 1 on each dynamic axis."""
    tensor = port.type.tensor_type
    shape = [max(axis.dim_value, 1) for axis in tensor.shape.dim]
    return np.zeros(shape, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))


def generate_input(
    port: ImageInput | SeriesInput, steps: int | None, batch_size: int = 1
) -> np.ndarray:
    """Return `batch_size` samples of seeded raw noise that `port` does not clip."""
    pattern = "uniform/4" if port.type.is_series else "integers"
    return generate_raw_inputs(port, [pattern] * batch_size, steps or 1)


def _get_test_score(
    settings: Mapping[str, Any], scores: Mapping[str, Any], number_format: str
) -> dict[str, Any]:
    """Return the recorded score for `number_format` and its data's name, or `{}` if unrecorded."""
    score = scores.get("float" if number_format.startswith("float") else "integer")
    data_name = settings.get("data", {}).get("name")
    return {**score, "data": data_name} if score and data_name else {}
