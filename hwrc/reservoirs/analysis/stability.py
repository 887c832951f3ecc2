"""Stability of a reservoir: its Lyapunov exponent under a drive, and its zero-input response."""

import math
from typing import Any

import numpy as np

from hwrc.errors import DataError
from hwrc.reservoirs.dynamics import Dynamics

_MIN_PERTURBATION, _MAX_PERTURBATION, _PERTURBATION_LSB = 1e-7, 0.25, 8
_START_COUNT, _EXCITATION_STEPS, _SETTLING_STEPS, _MAX_PERIOD = 16, 64, 4096, 4096


def compute_lyapunov_exponent(reservoir: Dynamics, inputs: np.ndarray, seed: int = 0) -> float:
    """Return the ViR paper's Eq. 21 per input step, for the drive `inputs` `[time, channels]`.

    A perturbed trajectory is reset to a small distance from the reference after every step
    (Benettin et al.). The first third of the steps is discarded, while it aligns with the fastest
    growing direction. In a quantized reservoir the distance is 8 LSB per unit, as less would
    measure only rounding. If saturation merges the trajectories, the perturbation gets a new
    random direction. The result is minus infinity if they merge on most steps.
    """
    DataError.require(
        len(inputs) >= 6, f"a Lyapunov exponent needs at least 6 steps; got {len(inputs)}"
    )
    input_pair, washout = np.stack([inputs, inputs]), len(inputs) // 6
    _, state = reservoir.advance(input_pair[:, :washout])
    rng, state_size = np.random.default_rng(seed), state["x"].shape[1]
    direction = rng.standard_normal(state_size)
    unit_distance = min(_PERTURBATION_LSB * reservoir.resolution, _MAX_PERTURBATION)
    distance = max(unit_distance, _MIN_PERTURBATION) * math.sqrt(state_size)
    log_gains, merge_count = [], 0
    for t in range(washout, len(inputs)):
        x = state["x"][0]
        state["x"] = np.stack([x, x + direction * (distance / np.linalg.norm(direction))])
        state = reservoir.quantize_state(state)
        start_distance = np.linalg.norm(state["x"][1] - state["x"][0])
        _, state = reservoir.advance(input_pair[:, t : t + 1], state)
        direction = state["x"][1] - state["x"][0]
        end_distance = float(np.linalg.norm(direction))
        if not end_distance:
            merge_count += 1
            direction, end_distance = rng.standard_normal(state_size), reservoir.resolution / 2
        if end_distance and start_distance and t >= 2 * washout:
            log_gains.append(math.log(end_distance / start_distance))
    return float(np.mean(log_gains)) if merge_count < len(log_gains) else -math.inf


def measure_zero_input_response(reservoir: Dynamics, seed: int = 0) -> dict[str, Any]:
    """Classify the attractors of a quantized `reservoir` with no input, from `starts` states.

    Without quantization, a stable reservoir has one fixed point. With it, a trajectory may enter
    one of the `limit_cycles`, be `stalled` at a different fixed point than the unexcited
    reservoir's, or remain `unsettled`. `longest_period` is in steps. `largest_offset` is the
    largest distance of any unit from the unexcited reservoir's state, in LSB.
    """
    shape = _START_COUNT + 1, _EXCITATION_STEPS, reservoir.channels
    excitation, zeros = np.random.default_rng(seed).uniform(-3, 3, shape), np.zeros(shape)
    excitation[0] = 0
    _, state = reservoir.advance(excitation)
    for _ in range(_SETTLING_STEPS // _EXCITATION_STEPS):
        _, state = reservoir.advance(zeros, state)
    settled, periods = state["x"], np.zeros(_START_COUNT + 1, int)
    offsets = np.abs(settled - settled[0]).max(1)
    for step in range(1, _MAX_PERIOD + 1):
        _, state = reservoir.advance(zeros[:, :1], state)
        periods[(periods == 0) & (state["x"] == settled).all(1)] = step
        offsets = np.maximum(offsets, np.abs(state["x"] - settled[0]).max(1))
        if periods.all():
            break
    periods, offsets = periods[1:], offsets[1:] / reservoir.resolution
    return {
        "starts": _START_COUNT,
        "limit_cycles": int(np.count_nonzero(periods > 1)),
        "longest_period": int(periods.max()),
        "stalled": int(np.count_nonzero((periods == 1) & (offsets >= 1))),
        "unsettled": int(np.count_nonzero(periods == 0)),
        "largest_offset": float(offsets.max()),
    }
