"""The model of an `.onnx` file: an export or a baseline."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hwrc.data.samples import Samples
from hwrc.errors import UnsupportedModelError
from hwrc.inference.predictor import Predictor
from hwrc.progress import log_info


class OnnxPredictor(Predictor):
    """Runs an ONNX file that hwrc wrote on onnxruntime."""

    def __init__(self, path: str | Path) -> None:
        from hwrc.targets.onnx import OnnxModel

        self._model = model = OnnxModel(path)
        self.name, self.input, self.output = model.name, model.input, model.output
        self.settings, self.test_scores = model.settings, model.settings.get("scores", {})
        self.output_names, self.window = model.output_names, model.window

    def load_inputs(self, paths: Sequence[str | Path], **table_options: Any) -> Samples:
        if "device_input" in self.settings:
            log_info("This file is only the digital readout. Its input is the device's outputs.")
        return super().load_inputs(paths, **table_options)

    def load_test(self, *arguments: Any, **options: Any) -> Samples:
        UnsupportedModelError.require(
            "device_input" not in self.settings,
            "the ONNX file does not contain the simulated device; score the .hwrc file instead",
        )
        return super().load_test(*arguments, **options)

    def compute_result_scores(self, raw: np.ndarray) -> np.ndarray:
        return self._model.scores(raw)

    def compute_named_outputs(self, raw: np.ndarray, names: Sequence[str]) -> dict[str, np.ndarray]:
        return self._model.compute_named_outputs(raw, names)

    def compute_batch_integers(self, raw: np.ndarray) -> np.ndarray:
        return self._model.integers(raw)
