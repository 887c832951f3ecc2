"""Construction of a signal network's fixed layers from settings, scaled to the training data."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from numpy.random import Generator

from hwrc.nn.activations import BoundedActivation
from hwrc.nn.fixed import FixedLinear, Projection
from hwrc.nn.front_ends import FilterBank, OctaveBands, collect_output_rows, compute_column_rms
from hwrc.nn.inputs import InputQuantizer
from hwrc.nn.reservoir import DrivenReservoir, Reservoir
from hwrc.nn.signal_network import SignalNetwork
from hwrc.program.ops.scan import LEAK_BITS
from hwrc.reservoirs import topologies
from hwrc.reservoirs.imported_weights import ImportedWeights
from hwrc.reservoirs.matrix import (
    QuantMatrix,
    choose_fraction_bits,
    compact_matrix,
    convert_to_real,
)
from hwrc.settings.signals import ResolvedSignalSettings
from hwrc.targets.simulator import Simulator
from hwrc.training.preparation.defaults import (
    MAX_FRONT_END_CHANNELS,
    build_pool_ops,
    build_sliding_pool_ops,
    count_octaves,
)
from hwrc.training.preparation.excerpts import select_excerpt, select_segments
from hwrc.training.preparation.statistics import InputStatistics

_CALIBRATION_STEPS = 1024
_CALIBRATION_SERIES = 48
_MAX_STATE_ROWS = 2048
_MAX_RECURRENT_FRACTION_BITS = 32


class NetworkBuilder:
    """Builds networks for the data set that `input_statistics` describes.

    `imported_weights` replace the corresponding random weights. `hop` is that of the windowed
    networks to build, or 0.
    """

    def __init__(
        self,
        input_statistics: InputStatistics,
        imported_weights: ImportedWeights | None = None,
        hop: int = 0,
    ) -> None:
        self.input_statistics = input_statistics
        self.samples = input_statistics.samples
        self.imported_weights = imported_weights
        self.hop = hop
        self._input_quantizers: dict[tuple, InputQuantizer] = {}
        self._input_rows: dict[InputQuantizer, np.ndarray] = {}

    def build_network(self, settings: ResolvedSignalSettings) -> SignalNetwork:
        """Return a network without a readout, with the weights that `settings.seed` draws."""
        quantizer = self._get_input_quantizer(settings)
        # Each layer has its own generator, so resizing one does not change the others' weights.
        input_rng, state_rng, *stage_rngs = np.random.default_rng(settings.seed).spawn(
            settings.layers + 2
        )
        reservoir_units = settings.units - settings.input_units - settings.state_units
        is_series_stack = settings.stack == "series"
        stages: list[DrivenReservoir] = []
        for index, rng in enumerate(stage_rngs):
            units = reservoir_units // settings.layers + (index < reservoir_units % settings.layers)
            reservoir = self._build_reservoir(settings, units, rng)
            if stages and is_series_stack:
                states = self._sample_states(quantizer, stages, is_series_stack)
                previous_states = states[:, -stages[-1].reservoir.units :]
                drive = _build_stacked_drive(settings, previous_states, units, rng)
            else:
                drive = self._build_input_drive(settings, quantizer, reservoir, rng)
            stages.append(DrivenReservoir(drive, reservoir))
        input_layer = state_layer = None
        if settings.input_units:
            input_layer = self._build_input_layer(settings, quantizer, input_rng)
        if settings.state_units:
            states = self._sample_states(quantizer, stages, is_series_stack)
            state_layer = _build_state_layer(settings, states, state_rng)
        return SignalNetwork(
            quantizer,
            stages,
            is_series_stack=is_series_stack,
            input_layer=input_layer,
            state_layer=state_layer,
            has_squares=settings.squares,
            has_direct_input=settings.direct,
            pools=(
                build_sliding_pool_ops(settings, quantizer.period)
                if settings.window
                else build_pool_ops(self.samples, settings, quantizer.period)
            ),
        )

    def select_units(
        self, network: SignalNetwork, unit_indices: np.ndarray, settings: ResolvedSignalSettings
    ) -> None:
        """Remove all units but `unit_indices`, which keep their input weights, bias and leak."""
        mask, stages = np.isin(np.arange(network.unit_count), unit_indices), network.stages
        sizes = [stage.reservoir.units for stage in stages]
        input_units = network.input_layer.linear.output_channels if network.input_layer else 0
        *stage_masks, input_mask, state_mask = np.split(mask, np.cumsum([*sizes, input_units]))
        is_series_stack = network.is_series_stack
        means = self._sample_states(network.input_quantizer, stages, is_series_stack).mean(0)
        stage_means = np.split(means, np.cumsum(sizes)[:-1])
        for index, (stage, row_mask) in enumerate(zip(stages, stage_masks, strict=True)):
            is_stacked = index > 0 and is_series_stack
            inputs = (stage_masks[index - 1], stage_means[index - 1]) if is_stacked else ()
            network.stage_modules[index] = DrivenReservoir(
                _slice_linear(stage.drive, row_mask, *inputs),
                self._slice_reservoir(stage.reservoir, row_mask, settings),
            )
        network.input_layer = _slice_projection(network.input_layer, input_mask)
        network.state_layer = _slice_projection(
            network.state_layer, state_mask, mask[: len(means)], means
        )

    def _slice_reservoir(
        self, reservoir: Reservoir, mask: np.ndarray, settings: ResolvedSignalSettings
    ) -> Reservoir:
        """Return the units in `mask`. A random matrix is drawn again, so a ring stays closed."""
        if mask.all():
            return reservoir
        if self.imported_weights is None:
            rng = np.random.default_rng(settings.seed)
            matrix = _draw_recurrent_matrix(settings, int(mask.sum()), rng)
        else:
            matrix = reservoir.matrix.select_submatrix(mask, mask)
        return _create_reservoir(matrix, settings, reservoir.leak[mask])

    @cached_property
    def _calibration_series(self) -> list[np.ndarray]:
        """A subset of the training inputs, on which gains and biases are calibrated."""
        if self.hop and self.samples.has_step_targets:
            length = max(_CALIBRATION_STEPS, self.samples.sample_rate)
            return list(select_segments(self.samples, length, _CALIBRATION_SERIES).inputs)
        step_count = _CALIBRATION_STEPS * (4 if self.samples.has_step_targets else 1 << 20)
        return list(select_excerpt(self.samples, step_count, _CALIBRATION_SERIES).inputs)

    def _get_calibration_segments(self, period: int) -> list[np.ndarray]:
        """Return the central segment of each calibration series, for a front end with `period`."""
        length = _CALIBRATION_STEPS * period // (1 if period == 1 else 8)
        return [x[max(len(x) - length, 0) // 2 :][:length] for x in self._calibration_series]

    def _get_input_quantizer(self, settings: ResolvedSignalSettings) -> InputQuantizer:
        key = settings.front_end, settings.input_bits, settings.state_bits, settings.headroom
        if key not in self._input_quantizers:
            self._input_quantizers[key] = self._build_input_quantizer(*key)
        return self._input_quantizers[key]

    def _build_input_quantizer(
        self, front_end: str, input_bits: int, state_bits: int, headroom: float | None
    ) -> InputQuantizer:
        has_amplified_bands = (
            front_end == "octaves" and self.input_statistics.has_wide_dynamic_range
        )
        headroom = headroom or (1.0 if has_amplified_bands else None)
        port = self.input_statistics.build_input_port(input_bits, headroom)
        quantizer, sample_rate = InputQuantizer(port), self.samples.sample_rate
        if front_end == "none":
            return quantizer
        period = sample_rate // 100 + 1 if front_end == "filterbank" else 1
        segments = self._get_calibration_segments(period)
        examples = [quantizer(torch.tensor(x)).values for x in segments]
        formats = quantizer.fraction_bits, state_bits
        if front_end == "filterbank":
            return InputQuantizer(port, FilterBank(examples, *formats, sample_rate))
        max_band_count = (
            MAX_FRONT_END_CHANNELS // (quantizer.channels * (1 + has_amplified_bands)) - 1
        )
        band_count = max(min(count_octaves(self.samples, self.hop), max_band_count, LEAK_BITS), 1)
        bands = OctaveBands(examples, *formats, band_count, has_amplified_bands)
        return InputQuantizer(port, bands)

    def _sample_inputs(self, quantizer: InputQuantizer) -> np.ndarray:
        """Return the real `[rows, channels]` outputs of `quantizer` on the calibration data."""
        if quantizer not in self._input_rows:
            examples = [torch.tensor(x) for x in self._get_calibration_segments(quantizer.period)]
            rows = collect_output_rows(quantizer, examples, quantizer.period)
            self._input_rows[quantizer] = rows.values.numpy()
        return self._input_rows[quantizer]

    def _sample_states(
        self, quantizer: InputQuantizer, stages: list[DrivenReservoir], is_series_stack: bool
    ) -> np.ndarray:
        """Return the real `[rows, units]` states of `stages` on the calibration data."""
        network = SignalNetwork(quantizer, stages, is_series_stack=is_series_stack)
        simulator = Simulator(network.lower())
        runs = [simulator.run(x[None])[0] for x in self._get_calibration_segments(quantizer.period)]
        rows = np.concatenate([*runs, np.zeros((1, network.unit_count), np.int8)])
        return rows[:: len(rows) // _MAX_STATE_ROWS + 1] / 2**network.fraction_bits

    def _compute_input_rms(self, quantizer: InputQuantizer) -> np.ndarray:
        """Return the root mean square of each output channel of `quantizer`."""
        if quantizer.front_end:
            return compute_column_rms(self._sample_inputs(quantizer))
        exponent = quantizer.port.exponent - quantizer.fraction_bits
        return compute_column_rms(np.ldexp(self.input_statistics.channels.std, exponent)[None])

    def _build_reservoir(
        self, settings: ResolvedSignalSettings, units: int, rng: Generator
    ) -> Reservoir:
        imported = self.imported_weights
        if imported is None:
            matrix = _draw_recurrent_matrix(settings, units, rng)
        else:
            weights = imported.recurrent
            if settings.spectral_radius is not None:
                weights = topologies.scale_to_radius(weights, settings.spectral_radius)
            matrix = QuantMatrix.from_real(weights, settings.weight_bits)
        leak = topologies.build_leaks(units, settings.leak, settings.time_scales)
        if imported is not None and imported.leak is not None:
            leak = imported.leak
        return _create_reservoir(matrix, settings, leak)

    def _build_input_drive(
        self,
        settings: ResolvedSignalSettings,
        quantizer: InputQuantizer,
        reservoir: Reservoir,
        rng: Generator,
    ) -> FixedLinear:
        imported, port, bits = self.imported_weights, quantizer.port, settings.weight_bits
        units, octaves = reservoir.units, settings.scaling_octaves
        weights = self._draw_input_weights(quantizer, units, rng, settings.fan_in)
        weights = weights * settings.input_scaling
        bias = rng.uniform(-1, 1, units) * settings.bias_scaling
        weights *= 2 ** (octaves * rng.uniform(-0.5, 0.5, (units, 1)))
        if imported is not None and imported.bias is not None:
            bias = imported.bias
        imported_input = None if imported is None else imported.input
        if imported_input is not None:
            weights = imported_input * ~self.input_statistics.channels.is_constant
            weights = np.ldexp(weights, quantizer.fraction_bits - port.exponent)
            bias = bias + imported_input @ port.offset
        # Matching the scale of the scan's sum saves a rescale, if that loses only a few bits.
        fraction_bits = choose_fraction_bits(np.abs(weights).max(), bits)
        matched_fraction_bits = reservoir.sum_fraction_bits - quantizer.fraction_bits
        max_lost_bits = 0 if octaves or imported_input is not None else min(bits - 5, 3)
        if 0 < fraction_bits - matched_fraction_bits <= max_lost_bits:
            fraction_bits = matched_fraction_bits
        matrix = QuantMatrix.from_real(
            compact_matrix(weights) if settings.fan_in else weights, bits, fraction_bits
        )
        if octaves and settings.bias_scaling:
            # A high-gain unit is informative only if its threshold lies within the data.
            inputs = self._sample_inputs(quantizer)
            bias = bias - (matrix.to_dense() * inputs[rng.integers(len(inputs), size=units)]).sum(1)
        return FixedLinear(matrix, bias)

    def _draw_input_weights(
        self, quantizer: InputQuantizer, units: int, rng: Generator, fan_in: int = 0
    ) -> np.ndarray:
        """Return uniform `[units, channels]` weights for a drive with a standard deviation near 1.

        A channel that is constant in training gets zero weights, as no readout has seen it vary.
        """
        is_varying = np.resize(~self.input_statistics.channels.is_constant, quantizer.channels)
        weights = rng.uniform(-1, 1, (units, quantizer.channels)) * is_varying
        fan_in = max(min(fan_in or quantizer.channels, is_varying.sum()), 1)
        if fan_in < is_varying.sum():
            sort_keys = np.where(is_varying, rng.random(weights.shape), 1)
            weights *= sort_keys <= np.partition(sort_keys, fan_in - 1)[:, fan_in - 1, None]
        return weights * ((3 / fan_in) ** 0.5 / self._compute_input_rms(quantizer))

    def _build_input_layer(
        self, settings: ResolvedSignalSettings, quantizer: InputQuantizer, rng: Generator
    ) -> Projection:
        weights = self._draw_input_weights(quantizer, settings.input_units, rng)
        matrix = QuantMatrix.from_real(weights * settings.static_scaling, settings.weight_bits)
        return _build_static_layer(settings, matrix, 0, rng)


def _create_reservoir(
    matrix: QuantMatrix, settings: ResolvedSignalSettings, leak: np.ndarray
) -> Reservoir:
    """Return the reservoir of `matrix`, whose scale is first moved into a `Scan`'s shift range."""
    fraction_bits = min(max(matrix.fraction_bits, 0), _MAX_RECURRENT_FRACTION_BITS)
    if fraction_bits != matrix.fraction_bits:
        values = convert_to_real(matrix.weight) * 2.0**-matrix.fraction_bits
        rescaled = QuantMatrix.from_real(values, 16, fraction_bits)
        matrix = replace(rescaled, unrounded=matrix.unrounded)
    return Reservoir(matrix, settings.activation, settings.state_bits, leak)


def _draw_recurrent_matrix(
    settings: ResolvedSignalSettings, units: int, rng: Generator
) -> QuantMatrix:
    assert settings.spectral_radius is not None
    return topologies.build_recurrent_matrix(
        settings.topology,
        units,
        settings.spectral_radius,
        rng,
        connectivity=settings.connectivity,
        bits=settings.weight_bits,
    )


def _draw_state_projection(
    settings: ResolvedSignalSettings, states: np.ndarray, units: int, std: float, rng: Generator
) -> QuantMatrix:
    """Return a random projection of `states` whose outputs have a standard deviation near `std`."""
    state_std = max(math.sqrt(states.var(0).mean()), 2.0**-settings.state_bits)
    return topologies.build_projection(
        settings.static_structure,
        (units, states.shape[1]),
        std / state_std,
        rng,
        connectivity=settings.connectivity,
        bits=settings.weight_bits,
    )


def _build_static_layer(
    settings: ResolvedSignalSettings,
    matrix: QuantMatrix,
    mean_drive: np.ndarray | int,
    rng: Generator,
) -> Projection:
    """Return a static layer whose random bias is centred on `−mean_drive`.

    Without a bias, tanh is odd and cannot represent an even function.
    """
    bias = rng.uniform(-1, 1, matrix.shape[0]) * max(settings.static_scaling, 1) - mean_drive
    linear = FixedLinear(matrix, bias if settings.bias_scaling else None)
    return Projection(linear, BoundedActivation(settings.static_activation, settings.state_bits))


def _build_state_layer(
    settings: ResolvedSignalSettings, states: np.ndarray, rng: Generator
) -> Projection:
    units, std = settings.state_units, settings.static_scaling
    matrix = _draw_state_projection(settings, states, units, std, rng)
    return _build_static_layer(settings, matrix, matrix.to_dense() @ states.mean(0), rng)


def _build_stacked_drive(
    settings: ResolvedSignalSettings, states: np.ndarray, units: int, rng: Generator
) -> FixedLinear:
    """Return the input weights of a reservoir that reads the previous reservoir's `states`."""
    matrix = _draw_state_projection(settings, states, units, settings.input_scaling, rng)
    bias = rng.uniform(-1, 1, units) * settings.bias_scaling - matrix.to_dense() @ states.mean(0)
    return FixedLinear(matrix, bias)


def _slice_projection(
    layer: Projection | None, row_mask: np.ndarray, *inputs: np.ndarray
) -> Projection | None:
    """Apply `_slice_linear` to `layer`, and return `None` if no row remains."""
    if layer is None or not row_mask.any():
        return None
    return Projection(_slice_linear(layer.linear, row_mask, *inputs), layer.activation)


def _slice_linear(
    linear: FixedLinear,
    row_mask: np.ndarray,
    column_mask: np.ndarray | None = None,
    input_means: np.ndarray | None = None,
) -> FixedLinear:
    """Return the masked rows and columns. The other columns' mean effect moves into the bias."""
    matrix = linear.matrix
    bias = np.zeros(len(row_mask)) if linear.bias is None else linear.bias
    if column_mask is None or input_means is None:
        column_mask = np.ones(matrix.shape[1], bool)
    else:
        bias = bias + matrix.to_dense()[:, ~column_mask] @ input_means[~column_mask]
    return FixedLinear(matrix.select_submatrix(row_mask, column_mask), bias[row_mask])
