"""ONNX: export a program as one file of standard ops, and run such a file."""

import os
from typing import TYPE_CHECKING

from hwrc.targets.lazy import make_lazy_getattr

if TYPE_CHECKING:
    from hwrc.targets.onnx.export import export_onnx
    from hwrc.targets.onnx.model import OnnxModel
    from hwrc.targets.onnx.runtimes import RUNTIMES

__all__ = ["RUNTIMES", "OnnxModel", "export_onnx"]
__getattr__ = make_lazy_getattr(
    __name__, OnnxModel="model", RUNTIMES="runtimes", export_onnx="export"
)

# Both runtimes send usage telemetry unless these variables are set before they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
