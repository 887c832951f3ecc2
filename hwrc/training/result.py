"""The return type of every trainer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hwrc.data.samples import Samples
from hwrc.program import ModelFile

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True, eq=False)
class ValidationScores:
    """A classifier's scores on rows that it was not fitted on: samples, steps or windows."""

    scores: np.ndarray
    """Float `[rows, classes]`, in the units of `Model.scores`."""
    targets: np.ndarray
    """int64 `[rows]` class indices."""
    samples: Samples | None = None
    """Raw samples that the final model was not trained on. `None` for out-of-fold scores."""


@dataclass(frozen=True, eq=False)
class TrainingResult:
    """A trained integer model, and the torch module that it was lowered from."""

    file: ModelFile
    module: "torch.nn.Module | None"
    """The quantized model. Its `integers(raw)` equals the program's result.

    It is `None`, like `float_scores`, for a model that is fitted directly on the integer program.
    """
    float_scores: Callable[[np.ndarray], np.ndarray] | None
    """Maps a raw batch to the unquantized model's outputs, shaped like the program's.

    The batch is uint8 `[batch, height, width, channels]` or float32 `[batch, time, channels]`.
    A windowed model returns every hop, as `[batch, hops, outputs]`.
    """
    warnings: tuple[str, ...] = ()
    """Messages about training data that degrades the model or is not used."""
    validation: ValidationScores | None = None
    """For a classifier, the scores to calibrate on. `None` if the data is too small to split."""

    def merge_settings(self, settings: Mapping[str, Any]) -> "TrainingResult":
        """Return a copy whose `file.settings` has the entries of `settings` added or replaced."""
        return replace(self, file=replace(self.file, settings={**self.file.settings, **settings}))
