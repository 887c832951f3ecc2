"""An example task, written as docs/architecture.md describes: regression of log(target)."""

from dataclasses import replace

import numpy as np

from hwrc.data.metrics import Metric
from hwrc.errors import DataError
from hwrc.tasks.regression import RegressionTask


def compute_relative_error(log_predictions, targets):
    return float(np.mean(np.abs(np.exp(log_predictions) / targets - 1)))


class LogRegressionTask(RegressionTask):
    metric = Metric(
        "relative_error", "relative error", compute_relative_error, is_higher_better=False
    )

    def prepare_samples(self, samples):
        DataError.require(np.concatenate(samples.targets).min() > 0, "targets must be positive")
        return samples

    def compute_target_offset(self, samples):
        log_targets = [np.log(targets) for targets in samples.targets]
        return super().compute_target_offset(replace(samples, targets=log_targets))

    def encode_targets(self, targets, offset):
        return super().encode_targets(np.log(targets), offset)

    def decode_scores(self, scores, output):
        return np.exp(scores)

    def score_baselines(self, samples):
        targets = np.concatenate(samples.targets)
        return {
            "median": {"relative_error": self.metric.compute(np.log(np.median(targets)), targets)}
        }
