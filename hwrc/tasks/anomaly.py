"""Anomaly detection: a score of 1 or more means unlike the normal training data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hwrc.data.metrics import Metric, Outputs, select_scored_rows
from hwrc.data.samples import Dataset, Samples
from hwrc.errors import SettingsError
from hwrc.program import Output
from hwrc.tasks.base import Column, ColumnOptions, list_score_columns
from hwrc.tasks.regression import RegressionTask

_RECORDING_QUANTILE = 0.9
"""A recording's score is this quantile of its windows, as a few normal windows always alarm."""

_MIN_SCORED_RECORDINGS = 20


def compute_auc(scores: np.ndarray, targets: np.ndarray) -> float:
    """Return the probability that an anomaly scores above a normal row. A tie counts as half."""
    normal, anomalous = np.sort(scores[targets == 0]), scores[targets > 0]
    ranks = sum(np.searchsorted(normal, anomalous, side) for side in ("left", "right"))
    return float(np.mean(ranks) / (2 * len(normal)))


def compute_f1(scores: np.ndarray, targets: np.ndarray) -> float:
    """Return the harmonic mean of the precision and the recall of the alarms."""
    is_alarm, is_anomaly = scores >= 1, targets > 0
    return float(2 * np.sum(is_alarm & is_anomaly) / (is_alarm.sum() + is_anomaly.sum()))


def compute_false_alarm_rate(scores: np.ndarray, targets: np.ndarray) -> float:
    """Return the fraction of the normal rows that raise an alarm."""
    return float(np.mean(scores[targets == 0] >= 1))


AUC = Metric("auc", "AUC", compute_auc, is_higher_better=True)
F1 = Metric("f1", "F1", compute_f1, is_higher_better=True)
FALSE_ALARM_RATE = Metric(
    "false_alarm_rate", "false alarms", compute_false_alarm_rate, False, is_fraction=True
)


class AnomalyTask(RegressionTask):
    """Trains on normal data. Targets, which only evaluation uses, are 1 for an anomaly."""

    metric = AUC
    secondary_metrics = (F1, FALSE_ALARM_RATE)
    required_outputs = ("anomaly", "channel")

    def load_dataset(self, data: str | Path, test: str | Path | None, **options: Any) -> Dataset:
        from hwrc.data.anomaly import load_anomaly_dataset

        return load_anomaly_dataset(data, test, **options)

    def load_test(self, data: str | Path, port: Any, output: Output, **options: Any) -> Samples:
        from hwrc.data.anomaly import load_anomaly_test

        SettingsError.require(
            not options.pop("horizon", 0), "horizon does not apply to anomaly detection; omit it"
        )
        return load_anomaly_test(data, port, **options)

    def describe_targets(self, samples: Samples) -> str:
        return "an anomaly score"

    def compute_target_offset(self, samples: Samples) -> np.ndarray:
        """Reject the training of a readout, which starts with this call."""
        raise SettingsError(
            "task 'anomaly' has its own model; omit model, and the settings of other models"
        )

    def decode_scores(self, scores: np.ndarray, output: Output) -> np.ndarray:
        """Return 1 for an anomaly, and 0 for normal."""
        return (scores[..., 0] >= 1).astype(np.int64)

    def build_columns(
        self, outputs: Mapping[str, np.ndarray], output: Output, options: ColumnOptions
    ) -> list[Column]:
        return [
            ("score", list_score_columns(outputs["scores"])[0]),
            *((name, outputs[name][:, 0].tolist()) for name in self.required_outputs),
        ]

    def select_window(self, scores: np.ndarray, output: Output) -> int:
        rank = int(np.ceil(_RECORDING_QUANTILE * (len(scores) - 1)))
        return int(np.argsort(scores[:, 0], kind="stable")[rank])

    def is_scored_per_window(self, samples: Samples) -> bool:
        return samples.has_step_targets or len(samples) < _MIN_SCORED_RECORDINGS

    def score_outputs(self, outputs: Outputs, samples: Samples) -> dict[str, float]:
        """Return those of `auc`, `f1` and `false_alarm_rate` that the targets define."""
        scores, targets = select_scored_rows(outputs, samples)
        has_anomalies, has_normal = targets.any(), not targets.all()
        metrics = [AUC] * bool(has_anomalies and has_normal)
        metrics += [F1] * bool(has_anomalies) + [FALSE_ALARM_RATE] * has_normal
        return {metric.name: metric.compute(scores, targets) for metric in metrics}
