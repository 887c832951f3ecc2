"""Loading and running trained models. Nothing in this package imports torch."""

from pathlib import Path

from hwrc.errors import ModelFileError
from hwrc.inference.inputs import ClippedInputWarning, InputScaleWarning, Predictions
from hwrc.inference.integer import Model
from hwrc.inference.onnx import OnnxPredictor
from hwrc.inference.physical import PhysicalModel
from hwrc.inference.predictor import Predictor
from hwrc.program import ModelFile

__all__ = [
    "ClippedInputWarning",
    "InputScaleWarning",
    "Model",
    "OnnxPredictor",
    "PhysicalModel",
    "Predictions",
    "Predictor",
    "create_model",
    "load",
    "load_model",
]


def load(path: str | Path) -> Model | OnnxPredictor:
    """Load a `.hwrc` file, or an `.onnx` file that hwrc wrote."""
    return OnnxPredictor(path) if Path(path).suffix.lower() == ".onnx" else load_model(path)


def load_model(path: str | Path) -> Model:
    """Load a `.hwrc` file. Raise `ModelFileError` for an ONNX file, which has no program."""
    ModelFileError.require(
        Path(path).suffix.lower() != ".onnx",
        f"{path}: this operation needs the .hwrc file from `hwrc train`, not an ONNX file",
    )
    return create_model(ModelFile.load(path))


def create_model(file: ModelFile) -> Model:
    """Return the model of `file`, as a `PhysicalModel` if it has a simulated device."""
    return PhysicalModel(file) if "device_input" in file.settings else Model(file)
