"""The simulation of a `NodeDevice`: its mask, coupling, parameter variation and converters."""

import copy
import math
from dataclasses import fields

import numpy as np
import scipy.sparse

from hwrc.errors import SettingsError
from hwrc.reservoirs.matrix import RealMatrix
from hwrc.reservoirs.physical import kernels
from hwrc.reservoirs.physical.devices import PhysicalDevice
from hwrc.settings.node_devices import NodeDevice


class NodeArray(PhysicalDevice):
    """One instance of `settings`. Noise and the ADCs act on the readings, outside the loop."""

    def __init__(self, settings: NodeDevice, input_full_scale: np.ndarray) -> None:
        super().__init__(settings, input_full_scale)
        self.settings, units = settings, settings.units
        mask = self._design_rng.uniform(-1, 1, (units, self.channels))
        mask *= settings.input_scaling * math.sqrt(3 / self.channels)
        self.mask = mask * self._draw_mismatch(mask.shape)
        self.bias = self._design_rng.uniform(-1, 1, units) * settings.bias_scaling
        self.nodes = copy.copy(settings)
        """`settings`, with an array `[units]` for each node parameter."""
        for field in fields(settings):
            if field.metadata.get("is_node_parameter"):
                factors = np.exp(settings.spread * self._design_rng.standard_normal(units))
                values = getattr(settings, field.name) * factors * self._draw_mismatch((units,))
                object.__setattr__(self.nodes, field.name, values)
        self.resting_state = np.repeat(np.asarray(settings.initial_state, np.float64), units)

    def _draw_mismatch(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.exp((self.settings.mismatch or 0) * self._nonideality_rng.standard_normal(shape))

    def _run_kernel(self, inputs: np.ndarray, x: np.ndarray, noise_keys: np.ndarray) -> np.ndarray:
        settings, (dac_levels, adc_levels, adc_range) = self.settings, self._converters
        batch_shape = len(inputs), settings.units
        variables = x.reshape(len(x), x.shape[1] // settings.units, settings.units).swapaxes(0, 1)
        state_view = variables if isinstance(settings.initial_state, tuple) else variables[0]
        voltages = kernels.apply_dacs(inputs, self.input_full_scale, dac_levels)
        # Unlike BLAS, einsum sums in the same order for every batch size.
        drives = np.einsum("btc,uc->tbu", voltages, self.mask) + self.bias
        outputs = np.empty((len(inputs), len(drives), settings.units))
        state = state_view.copy()
        with np.errstate(all="ignore"):
            reading = self._check_shape("read_output", self.nodes.read_output(state), batch_shape)
            for step, drive in enumerate(drives):
                if settings.coupling:
                    drive += settings.coupling * np.roll(reading, 1, axis=1)
                next_state = self.nodes.compute_next_state(state, drive)
                state = self._check_shape("compute_next_state", next_state, state.shape)
                reading = outputs[:, step] = self.nodes.read_output(state)
        SettingsError.require(
            np.isfinite(outputs).all(),
            f"the outputs of the device {settings.model!r} are not finite; check its equation, or "
            f"lower input_scaling={settings.input_scaling} or coupling={settings.coupling}",
        )
        state_view[...] = state
        noise_std = float(settings.read_noise or 0)
        kernels.apply_adcs(inputs, outputs, noise_keys, noise_std, adc_range, adc_levels)
        return outputs

    def _check_shape(self, method: str, result: object, shape: tuple[int, ...]) -> np.ndarray:
        """Return the `result` of the user's `method` as an array, which must have `shape`."""
        array = np.asarray(result, np.float64)
        if array.shape != shape:
            raise SettingsError(
                f"{type(self.settings).__name__}.{method} returned the shape {list(array.shape)}; "
                f"expected {list(shape)}"
            )
        return array

    def get_connections(self) -> RealMatrix:
        """Return the ring of couplings, which is all zeros for independent nodes."""
        units = np.arange(self.settings.units)
        values = np.full(len(units), self.settings.coupling)
        return scipy.sparse.csr_array((values, (units, np.roll(units, 1))), (len(units),) * 2)
