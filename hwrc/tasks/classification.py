"""Classification: one class per sample or per time step."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hwrc.data import metrics
from hwrc.data.metrics import Outputs
from hwrc.data.samples import Samples
from hwrc.program import Output
from hwrc.tasks.base import Column, ColumnOptions, Task, format_name_list, list_score_columns
from hwrc.tasks.events import PROBABILITY_ONE
from hwrc.text import format_count

UNKNOWN_LABEL = "_unknown_"
PROBABILITY_DIGITS = 5
"""Decimal places that distinguish all Q14 values."""


class ClassificationTask(Task):
    """Fits class scores to one-hot targets, and predicts the label with the highest score."""

    target_type = "classes"
    metric = metrics.ACCURACY
    max_clip_windows: float = 2
    optional_outputs = ("probabilities", "label")

    def count_outputs(self, samples: Samples) -> int:
        return len(samples.labels)

    def describe_targets(self, samples: Samples) -> str:
        return format_count(len(samples.labels), "class", "classes") + format_name_list(
            samples.labels
        )

    def encode_targets(self, targets: np.ndarray, offset: np.ndarray) -> np.ndarray:
        return (targets.reshape(-1, 1) == np.arange(len(offset))).astype(np.float64)

    def build_output(self, samples: Samples, scale: np.ndarray, offset: np.ndarray) -> Output:
        return Output(scale, offset, labels=samples.labels, task=self.name)

    def decode_scores(self, scores: np.ndarray, output: Output) -> np.ndarray:
        return np.array(output.labels)[scores.argmax(-1)]

    def list_column_outputs(self, options: ColumnOptions) -> tuple[str, ...]:
        return ("probabilities",) * options.include_probabilities + (
            "label",
        ) * options.mark_unknown

    def build_columns(
        self, outputs: Mapping[str, np.ndarray], output: Output, options: ColumnOptions
    ) -> list[Column]:
        scores, labels = outputs["scores"], (*output.labels, UNKNOWN_LABEL)
        class_indices = scores.argmax(1)
        label_indices = (outputs["label"][:, 0] if options.mark_unknown else class_indices).tolist()
        cells = {index: options.escape(labels[index]) for index in set(label_indices)}
        columns: list[Column] = [("label", [cells[index] for index in label_indices])]
        if "probabilities" in outputs:
            probabilities = (outputs["probabilities"] / PROBABILITY_ONE).round(PROBABILITY_DIGITS)
            confidences = probabilities[np.arange(len(scores)), class_indices]
            columns.append(("confidence", confidences.tolist()))
        elif options.include_confidence:
            columns.append(("confidence", [None] * len(scores)))
        if options.include_probabilities:
            names = [f"probability {label}" for label in output.labels]
            columns += zip(names, probabilities.T.tolist(), strict=True)
        if options.include_scores:
            names = [f"score {label}" for label in output.labels]
            columns += zip(names, list_score_columns(scores), strict=True)
        return columns

    def select_window(self, scores: np.ndarray, output: Output) -> int:
        """Return the window with the median score among those of the most frequent class."""
        class_indices = scores.argmax(1)
        majority_class = np.bincount(class_indices).argmax()
        candidates = np.flatnonzero(class_indices == majority_class)
        return int(candidates[scores[candidates, majority_class].argsort()[len(candidates) // 2]])

    def compute_details(self, outputs: Mapping[str, Outputs], samples: Samples) -> dict[str, Any]:
        """Return the confusion matrix and recall, and with a head, `ece` and `unknown`."""
        confusion = metrics.compute_confusion_matrix(outputs["scores"], samples)
        details: dict[str, Any] = {
            "labels": list(samples.labels),
            "confusion": confusion.tolist(),
            "recall": [
                float(row[index] / row.sum()) if row.any() else None
                for index, row in enumerate(confusion)
            ],
        }
        if "probabilities" in outputs:
            scores, true = metrics.select_scored_rows(outputs["scores"], samples)
            probabilities = metrics.concatenate_scored_rows(outputs["probabilities"], samples)
            predicted = scores.argmax(1)
            confidences = probabilities[np.arange(len(true)), predicted] / PROBABILITY_ONE
            details["ece"] = metrics.compute_calibration_error(confidences, predicted == true)
        if "label" in outputs:
            label_indices = metrics.concatenate_scored_rows(outputs["label"], samples)
            details["unknown"] = float(np.mean(label_indices < 0))
        return details

    def compute_selection_loss(self, outputs: Outputs, samples: Samples) -> tuple[float, float]:
        """Return the error rate, and the scores' mean squared error divided by the row count."""
        error_rate, _ = super().compute_selection_loss(outputs, samples)
        scores, class_indices = metrics.select_scored_rows(outputs, samples)
        residuals = scores.clip(0, 1) - (class_indices[:, None] == np.arange(len(samples.labels)))
        return error_rate, float(np.square(residuals).mean()) / len(class_indices)
