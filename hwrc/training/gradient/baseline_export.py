"""A baseline's ONNX files: float from torch's exporter, and int8 from onnxruntime's quantizer."""

import io
import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from hwrc.files import write_atomically
from hwrc.nn.baselines import ViT
from hwrc.program import ImageInput, Output
from hwrc.targets.onnx.metadata import write_metadata

_INPUT_NAME = "input"


def export_baseline(
    module: torch.nn.Module,
    port: ImageInput,
    output: Output,
    name: str,
    calibration_images: np.ndarray,
    float_path: Path,
    int8_path: Path,
    settings: dict[str, Any] | None = None,
) -> None:
    """Write `module` to `float_path` and `int8_path`. Both take a uint8 batch of any size."""
    models = convert_to_onnx(module, calibration_images, {0: "batch"})
    for model, path in zip(models, (float_path, int8_path), strict=True):
        write_metadata(model, port, output, name, settings or {})
        write_atomically(path, model.SerializeToString())


def convert_to_onnx(
    module: torch.nn.Module,
    calibration_inputs: np.ndarray,
    dynamic_axes: dict[int, str],
    opset_version: int | None = None,
) -> tuple[onnx.ModelProto, onnx.ModelProto]:
    """Return `module` in float32 and in int8, for inputs of the type of `calibration_inputs`."""
    example = np.zeros((2, *calibration_inputs.shape[1:]), calibration_inputs.dtype)
    with _suppress_warnings(), tempfile.TemporaryDirectory() as directory:
        exported = torch.onnx.export(
            module.eval(),
            (torch.from_numpy(example),),
            input_names=[_INPUT_NAME],
            output_names=["scores"],
            dynamic_shapes=(dynamic_axes,),
            opset_version=opset_version,
            verbose=False,
        )
        assert exported is not None
        float_model = exported.model_proto
        # The exporter's node metadata contains the paths of this installation's source files.
        for node in float_model.graph.node:
            del node.metadata_props[:]
        # Older quantizers transpose a weight, and then fail on its recorded shape.
        del float_model.graph.value_info[:]
        source, destination = Path(directory, "float.onnx"), Path(directory, "int8.onnx")
        onnx.save(float_model, source)
        _quantize_onnx(source, destination, calibration_inputs, isinstance(module, ViT))
        return float_model, onnx.load(destination)


def create_calibration_reader(images: np.ndarray) -> Any:
    """Return a `CalibrationDataReader` of `images`, for onnxruntime's static quantizer."""
    from onnxruntime.quantization import CalibrationDataReader

    class ImageCalibrationReader(CalibrationDataReader):
        batches = iter(np.array_split(images, -(-len(images) // 32)))

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(({_INPUT_NAME: batch} for batch in self.batches), None)

    return ImageCalibrationReader()


def _quantize_onnx(
    source: Path, destination: Path, images: np.ndarray, is_transformer: bool
) -> None:
    """Quantize dynamically if `is_transformer`, and else statically, as onnxruntime recommends.

    Weights have 7 bits, because wider ones saturate on x86 processors without VNNI.
    """
    from onnxruntime import quantization

    options = {
        "weight_type": quantization.QuantType.QInt8,
        "per_channel": True,
        "reduce_range": True,
    }
    if is_transformer:
        quantization.quantize_dynamic(source, destination, ["MatMul"], **options)
    else:
        reader, uint8 = create_calibration_reader(images), quantization.QuantType.QUInt8
        quantization.quant_pre_process(source, source, skip_symbolic_shape=True)
        quantization.quantize_static(source, destination, reader, activation_type=uint8, **options)


@contextmanager
def _suppress_warnings() -> Iterator[None]:
    """Hide the exporter's and the quantizer's warnings and prints, which would corrupt --json."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(previous_level)
