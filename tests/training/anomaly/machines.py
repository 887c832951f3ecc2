"""A simulated machine with a vibration, a pressure and a temperature channel."""

from functools import cache

import numpy as np

import hwrc

VIBRATION, PRESSURE, TEMPERATURE = range(3)


def simulate_machine(step_count, seed=0, amplitude=1.0, pressure=5.0, frequency=0.6, drift=0.0):
    """Return float32 `[step_count, 3]`. The temperature rises by `drift` at each step."""
    rng, steps = np.random.default_rng(seed), np.arange(step_count)
    vibration = amplitude * np.sin(frequency * steps + rng.uniform(0, 6))
    means = np.column_stack([vibration, np.full(step_count, pressure), 40 + drift * steps])
    return rng.normal(means, 0.1).astype(np.float32)


@cache
def fit_machine_model():
    return hwrc.ESNAnomalyDetector().fit(simulate_machine(3000)).model_
