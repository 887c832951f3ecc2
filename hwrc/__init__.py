"""Fixed-point reservoir computing: what you trained is what runs, bit for bit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hwrc.errors import DataWarning, HwrcError

if TYPE_CHECKING:
    from hwrc.estimators.anomaly import ESNAnomalyDetector
    from hwrc.estimators.images import ViRClassifier
    from hwrc.estimators.imported import from_reservoirpy
    from hwrc.estimators.signals import ESNClassifier, ESNRegressor, R2SPClassifier, R2SPRegressor
    from hwrc.inference import ClippedInputWarning, InputScaleWarning, Model, load
    from hwrc.jobs.train import train

__all__ = [
    "ClippedInputWarning",
    "DataWarning",
    "ESNAnomalyDetector",
    "ESNClassifier",
    "ESNRegressor",
    "HwrcError",
    "InputScaleWarning",
    "Model",
    "R2SPClassifier",
    "R2SPRegressor",
    "ViRClassifier",
    "from_reservoirpy",
    "load",
    "train",
]

# Imported on first use, so that `import hwrc` does not import torch.
_LAZY_ATTRIBUTE_MODULES = {
    "ClippedInputWarning": "hwrc.inference",
    "ESNAnomalyDetector": "hwrc.estimators.anomaly",
    "ESNClassifier": "hwrc.estimators.signals",
    "ESNRegressor": "hwrc.estimators.signals",
    "InputScaleWarning": "hwrc.inference",
    "Model": "hwrc.inference",
    "R2SPClassifier": "hwrc.estimators.signals",
    "R2SPRegressor": "hwrc.estimators.signals",
    "ViRClassifier": "hwrc.estimators.images",
    "from_reservoirpy": "hwrc.estimators.imported",
    "load": "hwrc.inference",
    "train": "hwrc.jobs.train",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_ATTRIBUTE_MODULES:
        raise AttributeError(f"module 'hwrc' has no attribute {name!r}")
    return getattr(import_module(_LAZY_ATTRIBUTE_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
