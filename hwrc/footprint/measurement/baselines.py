"""Baselines with random weights, each quantized in the scheme that its runtime runs fastest."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hwrc.footprint.measurement.benchmark_model import (
    BenchmarkModel,
    generate_input,
    load_benchmark_model,
)
from hwrc.footprint.measurement.runners import build_baseline_module
from hwrc.program import ImageInput, Output, SeriesInput

_CALIBRATION_INPUT_COUNT = 8
_FRAMES_PER_SECOND = 50


def build_random_baseline(
    name: str,
    port: ImageInput | SeriesInput,
    class_count: int,
    targets: Sequence[str],
    work_directory: Path,
    steps: int | None = None,
) -> BenchmarkModel:
    """Export the seeded baseline `name` in float32 and int8, and count the int8 file."""
    import torch

    from hwrc.nn.ds_cnn import DSCNN
    from hwrc.training.gradient import baseline_export, keyword_baseline

    module: Any
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        if isinstance(port, ImageInput):
            module = build_baseline_module(name, port, class_count)
        else:
            module = DSCNN(keyword_baseline.BAND_COUNT, class_count)
        # The exporter drops zero biases and merges equal tensors. A trained model has neither.
        for parameter in module.parameters():
            parameter.add_(torch.randn_like(parameter) / 100)
    float_path, int8_path = work_directory / "float32.onnx", work_directory / "int8.onnx"
    output = Output.from_labels(tuple(map(str, range(class_count))), 1)
    if isinstance(port, ImageInput):
        inputs = generate_input(port, None, _CALIBRATION_INPUT_COUNT)
        baseline_export.export_baseline(module, port, output, name, inputs, float_path, int8_path)
    else:
        shape = _CALIBRATION_INPUT_COUNT, _FRAMES_PER_SECOND, keyword_baseline.BAND_COUNT
        inputs = np.random.default_rng(0).integers(256, size=shape)
        keyword_baseline.export_keyword_baseline(
            module, port, output, inputs, float_path, int8_path
        )
    model = load_benchmark_model(int8_path, work_directory, steps)
    model.onnx_paths, model.profile.source = {"float32": float_path, "int8": int8_path}, None
    if name.startswith("vit") and "openvino" in targets:
        # OpenVINO runs dynamic quantization more slowly than float32.
        model.openvino_paths = {"int8": work_directory / "static.onnx"}
        _quantize_matmuls_statically(float_path, model.openvino_paths["int8"], inputs)
    return model


def _quantize_matmuls_statically(float_path: Path, output_path: Path, images: np.ndarray) -> None:
    """Quantize the inputs of every MatMul, with static scales calibrated on `images`."""
    from onnxruntime import quantization

    from hwrc.training.gradient.baseline_export import create_calibration_reader

    quantization.quant_pre_process(float_path, output_path, skip_symbolic_shape=True)
    quantization.quantize_static(
        output_path,
        output_path,
        create_calibration_reader(images),
        op_types_to_quantize=["MatMul"],
        per_channel=True,
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
        extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul"]},
    )
