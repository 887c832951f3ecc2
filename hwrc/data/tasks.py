"""Generated benchmarks. Each function returns one series of `steps` steps with per-step targets."""

import itertools
from collections.abc import Callable

import numpy as np

from hwrc.data.samples import Samples
from hwrc.errors import SettingsError

Seed = int | tuple[int, ...]


def narma10(steps: int, seed: Seed = 0) -> Samples:
    """Generate NARMA-10, with the input u[k] uniform on [0, 0.5] and the target y[k].

    y[k] = 0.3 y[k−1] + 0.05 y[k−1] Σ y[k−10 … k−1] + 1.5 u[k−1] u[k−10] + 0.1. A segment in
    which y diverges is drawn again.
    """
    rng = np.random.default_rng(seed)
    transient_steps, segment_steps, margin_steps = 200, 1000, 50
    u, y = rng.uniform(0, 0.5, 10).tolist(), [0.0] * 10
    while len(y) < transient_steps + steps:
        start = len(y)
        u += rng.uniform(0, 0.5, segment_steps + margin_steps).astype(np.float32).tolist()
        for k in range(start, len(u)):
            y.append(y[-1] * (0.3 + 0.05 * sum(y[-10:])) + 1.5 * u[k - 1] * u[k - 10] + 0.1)
        is_bounded = all(value < 1.2 for value in y[start:])
        end = start + segment_steps if is_bounded else max(start - margin_steps, 10)
        del u[end:], y[end:]
    window = slice(transient_steps, transient_steps + steps)
    return _build_samples(u[window], y[window], ("u",), ("y",))


def polynomial(steps: int, seed: Seed = 0, coefficients_seed: Seed = 0) -> Samples:
    """Generate the R²SP paper's Eq. 5: y[t] = Σ c[i, j] u[t]^i u[t−1]^j over i + j ≤ 4.

    The input u and the 15 coefficients c are uniform on [−1, 1].
    """
    u = np.random.default_rng(seed).uniform(-1, 1, steps + 1)
    powers = [(i, j) for i, j in itertools.product(range(5), repeat=2) if i + j <= 4]
    rng = np.random.default_rng(coefficients_seed).spawn(1)[0]
    y = rng.uniform(-1, 1, len(powers)) @ [u[1:] ** i * u[:-1] ** j for i, j in powers]
    return _build_samples(u[1:], y, ("u",), ("y",))


def channel_equalization(steps: int, seed: Seed = 0, snr_db: float = 24) -> Samples:
    """Generate Jaeger and Haas's channel, whose target is the symbol d[n−2] of −3, −1, 1, 3.

    q is a linear filter of d[n+2 … n−7]. The input is q + 0.036 q² − 0.011 q³ plus white noise.
    """
    rng = np.random.default_rng(seed)
    taps = [0.08, -0.12, 1, 0.18, -0.1, 0.091, -0.05, 0.04, 0.03, 0.01]
    symbols = rng.choice([-3.0, -1, 1, 3], steps + len(taps) - 1)
    q = np.convolve(symbols, taps, "valid")
    signal = q + 0.036 * q**2 - 0.011 * q**3
    received = signal + rng.normal(0, signal.std() * 10 ** (-snr_db / 20), steps)
    return _build_samples(received, symbols[5 : 5 + steps], ("received",), ("symbol",))


def mackey_glass(steps: int, seed: Seed = 0, horizon: int = 1) -> Samples:
    """Generate a forecast of dx/dt = 0.2 x(t−17) / (1 + x(t−17)¹⁰) − 0.1 x, sampled at Δt = 1."""
    substeps, transient_steps = 10, 1000
    delay, dt = 17 * substeps, 1 / substeps
    x = np.random.default_rng(seed).uniform(0.5, 1.3, delay + 1).tolist()
    for _ in range((transient_steps + steps + horizon) * substeps):
        # The trapezoidal rule. The delayed term is already known at both ends of the step.
        start, end = x[-delay - 1], x[-delay]
        delayed_term = 0.1 * (start / (1 + start**10) + end / (1 + end**10))
        x.append((x[-1] * (1 - 0.05 * dt) + dt * delayed_term) / (1 + 0.05 * dt))
    return _build_forecast(np.array(x[::substeps])[transient_steps:], steps, horizon, ("x",))


def lorenz(steps: int, seed: Seed = 0, horizon: int = 1) -> Samples:
    """Generate a forecast of the Lorenz system (σ = 10, ρ = 28, β = 8/3), by RK4 at Δt = 0.02."""
    dt, transient_steps = 0.02, 1000

    def compute_derivative(state: np.ndarray) -> np.ndarray:
        x, y, z = state.tolist()
        return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    states = [np.random.default_rng(seed).uniform(1, 10, 3)]
    for _ in range(transient_steps + steps + horizon):
        k1 = compute_derivative(states[-1])
        k2 = compute_derivative(states[-1] + dt / 2 * k1)
        k3 = compute_derivative(states[-1] + dt / 2 * k2)
        k4 = compute_derivative(states[-1] + dt * k3)
        states.append(states[-1] + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4))
    return _build_forecast(np.array(states[transient_steps:]), steps, horizon, ("x", "y", "z"))


GENERATORS: dict[str, tuple[Callable[..., Samples], int]] = {
    "narma10": (narma10, 6000),
    "polynomial": (polynomial, 18000),
    "channel-equalization": (channel_equalization, 6000),
    "mackey-glass": (mackey_glass, 6000),
    "lorenz": (lorenz, 6000),
}
"""Data set name to its generator and its number of training steps."""
FORECAST_GENERATORS = (mackey_glass, lorenz)


def _build_forecast(x: np.ndarray, steps: int, horizon: int, names: tuple[str, ...]) -> Samples:
    SettingsError.require(horizon > 0, f"horizon must be at least 1; got {horizon}")
    return _build_samples(x[:steps], x[horizon : horizon + steps], names, names, horizon)


def _build_samples(
    inputs: np.ndarray | list[float],
    targets: np.ndarray | list[float],
    channel_names: tuple[str, ...],
    target_names: tuple[str, ...],
    horizon: int = 0,
) -> Samples:
    return Samples(
        [np.array(inputs, np.float32).reshape(-1, len(channel_names))],
        [np.array(targets, np.float32).reshape(-1, len(target_names))],
        channel_names=channel_names,
        target_names=target_names,
        horizon=horizon,
    )
