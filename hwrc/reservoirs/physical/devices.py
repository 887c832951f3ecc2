"""A delay-feedback node and an analog crossbar, each reproducible from its settings and seeds."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np
import scipy.sparse

from hwrc.errors import DataError
from hwrc.program import State
from hwrc.reservoirs import topologies
from hwrc.reservoirs.dynamics import Dynamics, FloatReservoir
from hwrc.reservoirs.matrix import RealMatrix, get_max_integer
from hwrc.reservoirs.physical import kernels
from hwrc.settings.devices import CrossbarSettings

_FIXED_POINT_ITERATIONS = 1000


class PhysicalDevice(Dynamics):
    """A simulated analog reservoir. `input_full_scale` holds the full scale of each input's DAC."""

    resting_state: np.ndarray
    """The state from which every series starts."""

    def __init__(self, settings: Any, input_full_scale: np.ndarray) -> None:
        self.input_full_scale = np.asarray(input_full_scale, np.float64)
        self._design_rng = np.random.default_rng(settings.seed)
        self._nonideality_rng = np.random.default_rng([settings.seed, settings.instance, 1])
        self._noise_key = self._nonideality_rng.integers(2**63, dtype=np.uint64)
        dac_levels, adc_levels = (
            get_max_integer(bits) if bits else 0 for bits in (settings.dac_bits, settings.adc_bits)
        )
        self._converters = dac_levels, adc_levels, float(settings.adc_range)

    @property
    def channels(self) -> int:
        return len(self.input_full_scale)

    def advance(self, inputs: np.ndarray, state: State | None = None) -> tuple[np.ndarray, State]:
        inputs, batch_size = np.array(inputs, np.float64, order="C"), len(inputs)
        state = state or {
            "x": np.tile(self.resting_state, (batch_size, 1)),
            "noise": np.full(batch_size, self._noise_key),
        }
        # The kernels do not check bounds.
        DataError.require(
            inputs.shape[2:] == (self.channels,),
            f"the device takes inputs [batch, time, {self.channels}]; got {list(inputs.shape)}",
        )
        expected_shapes = {"x": (batch_size, len(self.resting_state)), "noise": (batch_size,)}
        DataError.require(
            all(np.shape(state.get(key, ())) == shape for key, shape in expected_shapes.items()),
            f"state must have the shapes {expected_shapes}; "
            "pass the state that this device returned for this batch",
        )
        x = np.array(state["x"], np.float64, order="C")
        noise_keys = np.array(state["noise"], np.uint64)
        return self._run_kernel(inputs, x, noise_keys), {"x": x, "noise": noise_keys}

    @abstractmethod
    def _run_kernel(self, inputs: np.ndarray, x: np.ndarray, noise_keys: np.ndarray) -> np.ndarray:
        """Return the outputs `[batch, time, units]`, and update `x` and `noise_keys` in place."""


class DelayNode(PhysicalDevice):
    """`T dx/dt = −x(t) + feedback × f(x(t − τ) + mask(t) u(t) + phase)` (Appeltant et al. 2011).

    Each input is held for `units` time slots, each with its own mask value. A virtual node's
    output is x at the end of its slot, minus the resting value (AC coupling). T is
    `response_time` slots, and τ is `units + detuning` slots. `settings` is a `DelaySettings`.
    """

    def __init__(self, settings: Any, input_full_scale: np.ndarray) -> None:
        super().__init__(settings, input_full_scale)
        self.settings = settings
        mask = self._design_rng.uniform(-1, 1, (settings.units, self.channels))
        mask = np.sign(mask) if settings.mask == "binary" else mask * math.sqrt(3)
        log_factors = self._nonideality_rng.standard_normal(2 + mask.size)
        mismatch_factors = np.exp((settings.mismatch or 0) * log_factors)
        self.mask = mask * mismatch_factors[2:].reshape(mask.shape)
        self.mask *= settings.input_scaling / math.sqrt(self.channels)
        gain = settings.feedback * mismatch_factors[0]
        time_step = 1 / (settings.response_time * mismatch_factors[1] * settings.substeps)
        exponent = float(settings.exponent) if settings.node == "mackey-glass" else 0.0
        # A physical loop has reached its fixed point before the first input arrives.
        x = 0.0
        for _ in range(_FIXED_POINT_ITERATIONS):
            x = (x + gain * kernels.apply_nonlinearity(x + settings.phase, exponent)) / 2
        self._node_parameters = gain, float(settings.phase), exponent, time_step, x
        delay_substeps = (settings.units + settings.detuning) * settings.substeps
        self.resting_state = np.full(delay_substeps + 1, x)

    def _run_kernel(self, inputs: np.ndarray, x: np.ndarray, noise_keys: np.ndarray) -> np.ndarray:
        converters = *self._converters, float(self.settings.read_noise or 0)
        return kernels.run_delay_node(
            inputs, x, noise_keys, self.mask, self.input_full_scale, self._node_parameters,
            self.settings.substeps, converters,
        )  # fmt: skip

    def get_connections(self) -> RealMatrix:
        """Return the edges to each virtual node from the previous slot and the delayed one."""
        units = np.arange(self.settings.units)
        sources = np.concatenate([units - 1, units - self.settings.detuning]) % len(units)
        entries = np.ones(len(sources)), (np.tile(units, 2), sources)
        return scipy.sparse.csr_array(entries, (len(units), len(units)))


class Crossbar(PhysicalDevice):
    """An ESN with an analog product: DACs, a pair of cells per weight, ADCs, then tanh and leak.

    The recurrent weights, input weights and biases each map their largest value to full
    conductance. `ideal` is the designed reservoir, and `weights` holds the programmed values.
    """

    def __init__(self, settings: CrossbarSettings, input_full_scale: np.ndarray) -> None:
        super().__init__(settings, input_full_scale)
        self.settings, units = settings, settings.units
        recurrent = topologies.build_recurrent_matrix(
            settings.topology, units, settings.spectral_radius, self._design_rng,
            connectivity=settings.connectivity,
        ).to_dense(rounded=False)  # fmt: skip
        input_weights = self._design_rng.uniform(-1, 1, (units, self.channels))
        input_weights *= settings.input_scaling * math.sqrt(3 / self.channels)
        bias = self._design_rng.uniform(-1, 1, units) * settings.bias_scaling
        self.ideal = FloatReservoir(recurrent, input_weights, bias, settings.leak)
        blocks = [self._program_cells(block) for block in (recurrent, input_weights, bias[:, None])]
        self.weights, variances = (np.hstack(arrays) for arrays in zip(*blocks, strict=True))
        self._variances = variances if settings.read_noise else np.empty((0, 0))
        self.resting_state = np.zeros(units)

    def _program_cells(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `weights` with the cells' nonidealities, and each one's read noise variance."""
        settings, full_scale = self.settings, np.abs(weights).max() or 1.0
        cells = np.stack([weights, -weights]).clip(0) / full_scale
        if settings.levels:
            cells = np.rint(cells * (settings.levels - 1)) / (settings.levels - 1)
        # Each nonideality has its own generator, so that sweeping one does not change the others.
        error_rng, drift_rng, fault_rng = self._nonideality_rng.spawn(3)
        if settings.programming_error:
            errors = error_rng.normal(0, settings.programming_error, cells.shape)
            cells = np.where(cells > 0, cells + errors, 0).clip(0)
        if settings.age > 1:
            drifts = drift_rng.normal(settings.drift or 0, settings.drift_spread or 0, cells.shape)
            cells *= settings.age ** -drifts.clip(0)
        if settings.stuck_off or settings.stuck_on:
            draws = fault_rng.random(cells.shape)
            cells[draws < (settings.stuck_off or 0)] = 0
            cells[draws >= 1 - (settings.stuck_on or 0)] = 1
        variances = (cells > 0).sum(0) * ((settings.read_noise or 0) * full_scale) ** 2
        return (cells[0] - cells[1]) * full_scale, variances

    def _run_kernel(self, inputs: np.ndarray, x: np.ndarray, noise_keys: np.ndarray) -> np.ndarray:
        return kernels.run_crossbar(
            inputs, x, noise_keys, self.weights, self._variances, self.input_full_scale,
            float(self.settings.leak), self._converters,
        )  # fmt: skip

    def get_connections(self) -> RealMatrix:
        return self.weights[:, : self.settings.units]

    @property
    def resolution(self) -> float:
        dac_levels, adc_levels, adc_range = self._converters
        dac_step = 1 / dac_levels if dac_levels else 0.0
        return max(dac_step, adc_range / adc_levels if adc_levels else 0.0)
