"""The interface of a learning task."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hwrc.data import load_dataset, load_test, metrics
from hwrc.data.metrics import Metric, Outputs
from hwrc.data.samples import Dataset, Samples
from hwrc.program import Output

TextEscaper = Callable[[str], str]
Column = tuple[str, list[Any]]
"""The name of a table column, and its JSON values."""

_MAX_LISTED_NAMES = 12


@dataclass(frozen=True)
class ColumnOptions:
    """The optional columns of a classifier's predictions, and the escaping of their text."""

    include_scores: bool = False
    include_confidence: bool = False
    include_probabilities: bool = False
    mark_unknown: bool = False
    """Whether a prediction that the model rejects has the label `_unknown_`."""
    escape: TextEscaper = str


class Task(ABC):
    """Defines how targets are encoded for a readout, and how its outputs are decoded and scored.

    A task is stateless: each method takes the samples or the output port that it applies to.
    """

    target_type: Literal["classes", "values"]
    """How the data readers parse the target columns."""
    metric: Metric
    secondary_metrics: tuple[Metric, ...] = ()
    """Further metrics that `score_outputs` may return."""
    max_clip_windows: float = math.inf
    """Recordings with a median length of more windows than this are scored on each decision."""
    required_outputs: tuple[str, ...] = ()
    """The program's named outputs that `build_columns` and `compute_details` always receive."""
    optional_outputs: tuple[str, ...] = ()
    """The named outputs that `compute_details` receives if the program has them."""

    def __init__(self, name: str) -> None:
        self.name = name
        """The key in `TASKS`, and the value of `--task`, `Samples.task` and `Output.task`."""

    @property
    def has_classes(self) -> bool:
        """Whether targets are class indices, and outputs are class scores with one shared scale."""
        return self.target_type == "classes"

    def load_dataset(self, data: str | Path, test: str | Path | None, **options: Any) -> Dataset:
        """Load the training and test splits. `options` are those of `hwrc.data.load_dataset`."""
        return load_dataset(data, test, task=self.target_type, **options)

    def load_test(self, data: str | Path, port: Any, output: Output, **options: Any) -> Samples:
        """Load the samples to evaluate on. The arguments are those of `hwrc.data.load_test`."""
        return load_test(data, port, output, **options)

    def prepare_samples(self, samples: Samples) -> Samples:
        """Validate one split as the readers return it, and derive any targets that they lack."""
        return samples

    @abstractmethod
    def count_outputs(self, samples: Samples) -> int:
        """Return the number of output channels of a readout for `samples`."""

    @abstractmethod
    def describe_targets(self, samples: Samples) -> str:
        """Return a summary of the targets, such as `3 classes (cat, dog, fox)`."""

    def compute_target_offset(self, samples: Samples) -> np.ndarray:
        """Return the float32 `[outputs]` that is subtracted from the targets before fitting."""
        return np.zeros(self.count_outputs(samples), np.float32)

    @abstractmethod
    def encode_targets(self, targets: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """Return the float64 `[rows, outputs]` that a readout is fitted to for these `targets`."""

    def find_forecast_channels(self, samples: Samples) -> dict[int, int]:
        """Map each output that predicts a future value of an input channel to that channel."""
        return {}

    @abstractmethod
    def build_output(self, samples: Samples, scale: np.ndarray, offset: np.ndarray) -> Output:
        """Return the output port of a model trained on `samples`, with `task` set to `name`."""

    @abstractmethod
    def decode_scores(self, scores: np.ndarray, output: Output) -> np.ndarray:
        """Convert float32 scores `[..., outputs]` to the result of `Predictor.predict`."""

    def list_column_outputs(self, options: ColumnOptions) -> tuple[str, ...]:
        """Return the named outputs that `build_columns` needs for `options`."""
        return self.required_outputs

    @abstractmethod
    def build_columns(
        self, outputs: Mapping[str, np.ndarray], output: Output, options: ColumnOptions
    ) -> list[Column]:
        """Return the prediction columns of `hwrc run` for any number of rows, including none.

        `outputs` has float32 `scores` and the integer named outputs, each `[rows, channels]`.
        `options.escape` must be applied to cells whose text comes from the user's data.
        """

    def select_window(self, scores: np.ndarray, output: Output) -> int:
        """Return the row of a recording's `[windows, outputs]` scores that represents it."""
        return len(scores) - 1

    def is_scored_per_window(self, samples: Samples) -> bool:
        """Return whether a windowed model is scored on each decision, or else on each recording."""
        return samples.has_step_targets or not samples.sample_rate

    def score_outputs(self, outputs: Outputs, samples: Samples) -> dict[str, float]:
        """Return `{metric name: value}`. The entry for `metric` comes first."""
        return metrics.score(outputs, samples, self.metric)

    def score_baselines(self, samples: Samples) -> dict[str, dict[str, float]]:
        """Return the score of each untrained reference predictor, by its name."""
        score = metrics.score_persistence(samples, self.metric)
        return {"persistence": score} if score else {}

    def compute_details(self, outputs: Mapping[str, Outputs], samples: Samples) -> dict[str, Any]:
        """Return the JSON values that an evaluation reports in addition to its scores.

        `outputs` has `scores`, and the integers of the required and optional outputs.
        """
        return {}

    def compute_selection_loss(self, outputs: Outputs, samples: Samples) -> tuple[float, float]:
        """Return `(loss, tie_breaker)` for model selection. Lower values are better.

        `tie_breaker` is at most the smallest possible difference between two losses.
        """
        value = self.score_outputs(outputs, samples)[self.metric.name]
        return (1 - value if self.metric.is_higher_better else value), 0.0


def list_score_columns(scores: np.ndarray) -> list[list[float]]:
    """Return the columns of float32 `[rows, outputs]`, with the shortest round-trip decimals."""
    return scores.T.astype(bytes).astype(np.float64).tolist()


def format_name_list(names: Sequence[str]) -> str:
    """Return ` (a, b, …)` for the first `_MAX_LISTED_NAMES` names, or `""` if there are none."""
    ellipsis = ", …" * (len(names) > _MAX_LISTED_NAMES)
    return f" ({', '.join(names[:_MAX_LISTED_NAMES])}{ellipsis})" if names else ""
