"""The regression that a task and its training data define for a network's readout."""

import math

import numpy as np

from hwrc.data.samples import Samples
from hwrc.nn.readout import Readout
from hwrc.nn.signal_network import SignalNetwork
from hwrc.program import Rescale
from hwrc.program.formats import MAX_SHIFT
from hwrc.tasks import get_task
from hwrc.training.preparation.diagnostics import DataDiagnostics
from hwrc.training.ridge.dataset import RegressionDataset
from hwrc.training.ridge.regression import RidgeConfig, RidgeSolution


class ReadoutProblem:
    """Builds the data set, the ridge configuration and the readout layer for any network.

    `has_raw_input` is false if a device precedes the network, whose input is then not the series
    that a forecast predicts.
    """

    def __init__(self, diagnostics: DataDiagnostics, has_raw_input: bool = True) -> None:
        self.samples = samples = diagnostics.samples
        self.task = get_task(samples)
        self.output_count = self.task.count_outputs(samples)
        self._default_offset = self.task.compute_target_offset(samples)
        # Clipping a target's outliers must not hide that it forecasts an input channel.
        unclipped = diagnostics.input_statistics.samples
        self.forecast_channels = (
            self.task.find_forecast_channels(unclipped) if has_raw_input else {}
        )
        """Maps each output that forecasts an input channel to that channel."""
        identity = {i: i for i in range(max(self.output_count, samples.channel_count))}
        self.is_closed_loop = samples.horizon == 1 and self.forecast_channels == identity
        """Whether the output is the next input, so that the model can generate a series."""

    def get_target_offset(self, network: SignalNetwork) -> np.ndarray:
        """Return the `[outputs]` offset that is subtracted from the targets before the fit."""
        return network.input_quantizer.port.offset if self.is_closed_loop else self._default_offset

    def build_dataset(
        self, network: SignalNetwork, washout: int, subset: Samples | None = None
    ) -> RegressionDataset:
        """Return the regression rows of `subset`, or by default of all training samples."""
        offset, period = self.get_target_offset(network), network.input_quantizer.period
        samples = subset or self.samples
        return RegressionDataset(samples, self.task, offset, washout, period, network.window)

    def build_config(
        self, network: SignalNetwork, weight_bits: int | None, subset: Samples | None = None
    ) -> RidgeConfig:
        """Return the ridge configuration. With a direct path, a forecast's prior is persistence."""
        prior, port = None, network.input_quantizer.port
        if (
            self.forecast_channels
            and network.has_direct_input
            and not network.input_quantizer.front_end
        ):
            prior = np.zeros((self.output_count, len(network.get_feature_units())))
            shifts = network.input_quantizer.fraction_bits - network.fraction_bits - port.exponent
            for output, channel in self.forecast_channels.items():
                prior[output, channel - port.channels] = 2.0 ** shifts[channel]
        event_count = math.inf if network.window else self.count_events(subset or self.samples)
        return RidgeConfig(
            self.output_count, weight_bits, self.task.has_classes, event_count, prior
        )

    def build_readout(
        self, network: SignalNetwork, solution: RidgeSolution, is_quantized: bool
    ) -> Readout:
        """Return the layer for `solution`. In a closed loop, it outputs the input's format."""
        port = network.input_quantizer.port
        scale, feedback_rescale = np.exp2(-solution.fraction_bits), None
        if self.is_closed_loop and is_quantized:
            shift = (solution.fraction_bits - port.exponent).clip(max=MAX_SHIFT)
            scale, feedback_rescale = np.exp2(-port.exponent), Rescale(shift, port.range)
        output = self.task.build_output(self.samples, scale, self.get_target_offset(network))
        return Readout(solution.weights, solution.bias, output, feedback_rescale)

    def count_events(self, samples: Samples) -> float:
        """Return the effective example count of a per-step classification, or else infinity.

        A run of one class is one example, whatever its length. The count of runs is multiplied by
        the probability that two random steps have different classes.
        """
        if not self.task.has_classes or not isinstance(samples.targets, list):
            return math.inf
        run_count = sum(np.count_nonzero(y[1:] != y[:-1]) + 1 for y in samples.targets)
        class_counts = samples.count_classes()
        return max(run_count * (1 - np.square(class_counts / class_counts.sum()).sum()), 1)
