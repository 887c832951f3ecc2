"""Regression: real values per sample or per time step."""

from collections.abc import Mapping

import numpy as np

from hwrc.data.metrics import NRMSE
from hwrc.data.samples import Samples
from hwrc.program import Output
from hwrc.tasks.base import Column, ColumnOptions, Task, format_name_list, list_score_columns
from hwrc.text import format_count


class RegressionTask(Task):
    """Fits the targets minus their mean, and predicts values in the units of the training data."""

    target_type = "values"
    metric = NRMSE

    def count_outputs(self, samples: Samples) -> int:
        assert samples.targets is not None
        return samples.targets[0].shape[-1]

    def describe_targets(self, samples: Samples) -> str:
        return format_count(self.count_outputs(samples), "value") + format_name_list(
            samples.target_names
        )

    def compute_target_offset(self, samples: Samples) -> np.ndarray:
        assert samples.targets is not None
        blocks = samples.targets if isinstance(samples.targets, list) else [samples.targets]
        total = np.sum([block.sum(0, np.float64) for block in blocks], 0)
        return (total / sum(map(len, blocks))).astype(np.float32)

    def encode_targets(self, targets: np.ndarray, offset: np.ndarray) -> np.ndarray:
        return targets.reshape(-1, len(offset)) - offset.astype(np.float64)

    def build_output(self, samples: Samples, scale: np.ndarray, offset: np.ndarray) -> Output:
        return Output(scale, offset, names=samples.target_names, task=self.name)

    def decode_scores(self, scores: np.ndarray, output: Output) -> np.ndarray:
        return scores

    def build_columns(
        self, outputs: Mapping[str, np.ndarray], output: Output, options: ColumnOptions
    ) -> list[Column]:
        names = output.names or [f"output {index}" for index in range(output.channels)]
        values = list_score_columns(self.decode_scores(outputs["scores"], output))
        return list(zip(names, values, strict=True))
