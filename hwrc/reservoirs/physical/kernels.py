"""The compiled time loops of the simulated devices.

Noise is a hash of the device's key and of all inputs so far. A series therefore has the same
outputs alone, in a batch and in chunks, and different series have independent noise.
"""

import math

import numba
import numpy as np

from hwrc.jit import compile_cached

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)


@numba.njit
def _mix_bits(z: np.uint64) -> np.uint64:
    """Apply the finalizer of Steele, Lea and Flood's SplitMix64."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@numba.njit
def _hash_inputs(key: np.uint64, inputs: np.ndarray) -> np.uint64:
    for bits in inputs.view(np.uint64):
        key = _mix_bits((key + _INCREMENT) ^ bits)
    return key


@numba.njit
def _draw_normal(key: np.uint64, unit: int) -> float:
    """Return a standard normal value, by the Box–Muller transform of the halves of one hash."""
    bits = _mix_bits(key + np.uint64(unit + 1) * _INCREMENT)
    radius = math.sqrt(-2 * math.log(((bits >> np.uint64(32)) + 0.5) / 2**32))
    return radius * math.cos(2 * math.pi * (bits & np.uint64(0xFFFFFFFF)) / 2**32)


@numba.njit
def _quantize_analog(value: float, full_scale: float, levels: int) -> float:
    """Quantize `value` to `levels` levels on each side of zero, or return it if `levels` is 0."""
    if not levels:
        return value
    return min(max(np.rint(value / full_scale * levels), -levels), levels) * (full_scale / levels)


@compile_cached()
def apply_nonlinearity(z: float, exponent: float) -> float:
    """Return Mackey–Glass `z / (1 + |z|^exponent)`, or Ikeda's `sin² z` if `exponent` is 0."""
    if not exponent:
        return math.sin(z) ** 2
    return z / (1 + (abs(z) if exponent == 1 else abs(z) ** exponent))


@compile_cached(nogil=True)
def run_delay_node(
    inputs: np.ndarray,
    history: np.ndarray,
    noise_keys: np.ndarray,
    mask: np.ndarray,
    input_full_scale: np.ndarray,
    node_parameters: tuple[float, float, float, float, float],
    substeps: int,
    converters: tuple[int, int, float, float],
) -> np.ndarray:
    """Return the outputs, and update `history`, which is x over the last delay, oldest first."""
    gain, phase, exponent, time_step, resting_value = node_parameters
    dac_levels, adc_levels, adc_range, noise_std = converters
    # The linear part is solved exactly, for a forcing term that is linear within a substep.
    decay = math.exp(-time_step)
    end_weight = 1 + math.expm1(-time_step) / time_step
    start_weight = 1 - decay - end_weight
    batch_size, step_count, channels = inputs.shape
    length = history.shape[1]
    states, u = np.empty((batch_size, step_count, len(mask))), np.empty(channels)
    for b in range(batch_size):
        ring_buffer, index, x = history[b].copy(), 0, history[b, -1]
        for t in range(step_count):
            noise_keys[b] = _hash_inputs(noise_keys[b], inputs[b, t])
            for c in range(channels):
                u[c] = _quantize_analog(inputs[b, t, c], input_full_scale[c], dac_levels)
            for unit in range(len(mask)):
                drive = phase
                for c in range(channels):
                    drive += mask[unit, c] * u[c]
                start_forcing = apply_nonlinearity(ring_buffer[index] + drive, exponent)
                for _ in range(substeps):
                    next_index = index + 1 if index + 1 < length else 0
                    end_forcing = apply_nonlinearity(ring_buffer[next_index] + drive, exponent)
                    x = decay * x + gain * (start_weight * start_forcing + end_weight * end_forcing)
                    ring_buffer[index] = x
                    index, start_forcing = next_index, end_forcing
                noise = noise_std * _draw_normal(noise_keys[b], unit) if noise_std else 0.0
                reading = x - resting_value + noise
                states[b, t, unit] = _quantize_analog(reading, adc_range, adc_levels)
        history[b] = np.roll(ring_buffer, -index)
    return states


@compile_cached(nogil=True, fastmath={"reassoc", "contract"})
def run_crossbar(
    inputs: np.ndarray,
    x: np.ndarray,
    noise_keys: np.ndarray,
    weights: np.ndarray,
    variances: np.ndarray,
    input_full_scale: np.ndarray,
    leak: float,
    converters: tuple[int, int, float],
) -> np.ndarray:
    """Return the outputs, and update `x`. The columns of `weights` multiply `[x, u, 1]`.

    `variances` holds each weight's read noise, or is empty. A row's noise is one Gaussian draw.
    """
    dac_levels, adc_levels, adc_range = converters
    batch_size, step_count, channels = inputs.shape
    units, column_count = weights.shape
    states, voltages = np.empty((batch_size, step_count, units)), np.ones(column_count)
    for b in range(batch_size):
        for t in range(step_count):
            noise_keys[b] = _hash_inputs(noise_keys[b], inputs[b, t])
            for unit in range(units):
                voltages[unit] = _quantize_analog(x[b, unit], 1.0, dac_levels)
            for c in range(channels):
                voltages[units + c] = _quantize_analog(
                    inputs[b, t, c], input_full_scale[c], dac_levels
                )
            for unit in range(units):
                current = variance = 0.0
                for j in range(column_count):
                    current += weights[unit, j] * voltages[j]
                if variances.size:
                    for j in range(column_count):
                        variance += variances[unit, j] * voltages[j] * voltages[j]
                    current += math.sqrt(variance) * _draw_normal(noise_keys[b], unit)
                activation = math.tanh(_quantize_analog(current, adc_range, adc_levels))
                states[b, t, unit] = x[b, unit] = (1 - leak) * x[b, unit] + leak * activation
    return states


@compile_cached(nogil=True)
def apply_dacs(inputs: np.ndarray, full_scale: np.ndarray, levels: int) -> np.ndarray:
    """Return `inputs` `[batch, time, channels]`, quantized within each channel's `full_scale`."""
    voltages = np.empty_like(inputs)
    for b, t, c in np.ndindex(inputs.shape):
        voltages[b, t, c] = _quantize_analog(float(inputs[b, t, c]), float(full_scale[c]), levels)
    return voltages


@compile_cached(nogil=True)
def apply_adcs(
    inputs: np.ndarray,
    outputs: np.ndarray,
    noise_keys: np.ndarray,
    noise_std: float,
    full_scale: float,
    levels: int,
) -> None:
    """Add read noise to `outputs` `[batch, time, units]` and quantize them, in place."""
    for b, t in np.ndindex(outputs.shape[:2]):
        noise_keys[b] = _hash_inputs(noise_keys[b], inputs[b, t])
        for unit in range(outputs.shape[2]):
            noise = noise_std * _draw_normal(noise_keys[b], unit) if noise_std else 0.0
            outputs[b, t, unit] = _quantize_analog(outputs[b, t, unit] + noise, full_scale, levels)
