"""Forecasting: real values `Samples.horizon` time steps ahead."""

import numpy as np

from hwrc.data.samples import Samples
from hwrc.errors import SettingsError
from hwrc.tasks.regression import RegressionTask


class ForecastingTask(RegressionTask):
    """A regression whose targets may be future values of the input channels."""

    def prepare_samples(self, samples: Samples) -> Samples:
        SettingsError.require(
            samples.horizon,
            f"task {self.name!r} requires a horizon of at least 1 step, got 0; set horizon",
        )
        return samples

    def find_forecast_channels(self, samples: Samples) -> dict[int, int]:
        if not isinstance(samples.targets, list):
            return {}
        longest = max(range(len(samples)), key=lambda index: len(samples.inputs[index]))
        future_inputs = samples.inputs[longest][samples.horizon :]
        targets = samples.targets[longest][: -samples.horizon]
        matches = [np.flatnonzero((future_inputs == y[:, None]).all(0)) for y in targets.T]
        return {
            output: output if output in channels else int(channels[0])
            for output, channels in enumerate(matches)
            if len(channels) and len(targets)
        }
