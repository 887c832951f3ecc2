"""The ONNX entry of the target registry."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hwrc.errors import ModelFileError
from hwrc.targets.base import AdvanceFunction, ExportOption, Kit, LoadedExport, Target

if TYPE_CHECKING:
    import numpy as np

    from hwrc.program import ModelFile, Program, TensorType


class OnnxTarget(Target):
    name = "onnx"
    help = "One ONNX file of standard ops."
    suffixes = (".onnx",)
    options = (
        ExportOption("streaming", "ONNX: the state is an input and an output."),
        ExportOption("all_outputs", "ONNX: probabilities, events and the like are outputs."),
    )
    runtimes = ("onnxruntime", "reference", "openvino", "tract", "web", "arm64", "arm64-dotprod")
    kits = (Kit("raspberry-pi", option_names=("streaming",), fixed_options={"all_outputs": True}),)

    def check_program(self, program: Program, **options: Any) -> None:
        from hwrc.targets.onnx.export import legalize_program

        legalize_program(program, options.get("streaming", False))

    def export_model(self, file: ModelFile, path: Path, **options: Any) -> list[Path]:
        from hwrc.targets.onnx.export import export_onnx

        export_onnx(file, path, **options)
        return [path]

    def run_export(
        self, path: Path, program: Program, raw: np.ndarray, runtime: str | None = None
    ) -> np.ndarray:
        return self.load_export(path, program, runtime).advance(raw, None)[0]

    def load_export(self, path: Path, program: Program, runtime: str | None = None) -> LoadedExport:
        from hwrc.targets.onnx.model import OnnxModel

        model = OnnxModel(path, runtime or self.runtimes[0])
        ModelFileError.require(
            model.input.type.shape == program.input.type.shape,
            f"{path}: the export takes {_describe_input(model.input.type)} and the model "
            f"{_describe_input(program.input.type)}; export this model again",
        )
        named_outputs: dict[str, AdvanceFunction] = {
            name: partial(model.advance, output_name=name) for name in model.output_names[1:]
        }
        return LoadedExport(model.advance, model.is_streaming, named_outputs)


def _describe_input(tensor: TensorType) -> str:
    if tensor.is_series:
        return f"{tensor.channels}-channel series"
    return f"{' × '.join(map(str, tensor.step_shape))} images"
