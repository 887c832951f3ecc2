"""Seeded test inputs, for `verify`, an export's self-test and the profiler."""

from collections.abc import Callable, Sequence

import numpy as np

from hwrc.program import ImageInput, Program, SeriesInput

_Pattern = Callable[[np.random.Generator, int, int, tuple[int, ...]], np.ndarray]


def _draw_ramp(rng: np.random.Generator, low: int, high: int, shape: tuple[int, ...]) -> np.ndarray:
    """Draw `[time, channels]` integers whose amplitude rises linearly to full scale."""
    return rng.integers(low, high + 1, shape) * np.arange(1, shape[0] + 1)[:, None] // shape[0]


PATTERNS: dict[str, _Pattern] = {
    "integers": lambda rng, low, high, shape: rng.integers(low, high + 1, shape),
    "integers/4": lambda rng, low, high, shape: rng.integers(low // 4, high // 4 + 1, shape),
    "integers/64": lambda rng, low, high, shape: rng.integers(low // 64, high // 64 + 1, shape),
    "extremes": lambda rng, low, high, shape: rng.choice([low, high], shape),
    "min": lambda rng, low, high, shape: np.full(shape, low),
    "zero": lambda rng, low, high, shape: np.full(shape, 0),
    "max": lambda rng, low, high, shape: np.full(shape, high),
    # The remaining patterns are for series only.
    "ramp": _draw_ramp,
    "uniform": lambda rng, low, high, shape: rng.uniform(low, high, shape),
    "uniform/4": lambda rng, low, high, shape: rng.uniform(low, high, shape) / 4,
    "uniform/32": lambda rng, low, high, shape: rng.uniform(low, high, shape) / 32,
    "ties": lambda rng, low, high, shape: rng.integers(low // 4, high // 4 + 1, shape) + 0.5,
    "clipped": lambda rng, low, high, shape: rng.choice([2 * low - 1, 2 * high + 1], shape),
}
"""Each pattern draws one sample, in units of the input's LSB, for the range `[low, high]`."""

_IMAGE_PATTERNS = (*["integers"] * 3, "integers/4", "integers/64", "min", "max", "extremes")
_SERIES_PATTERNS = ("uniform", "uniform/4", "uniform/32", "ties", "clipped", "min", "zero", "max")
_VERIFICATION_PERIODS = 48


def generate_inputs(
    port: ImageInput | SeriesInput, patterns: Sequence[str], step_count: int = 1, seed: int = 0
) -> np.ndarray:
    """Return a batch with one sample for each name in `patterns`, in units of the input's LSB.

    Its shape is `[batch, height, width, channels]` or `[batch, step_count, channels]`. With only
    integer patterns it is int64, and a valid input of `Program.advance`.
    """
    rng, bounds = np.random.default_rng(seed), port.type.range
    shape = (step_count, port.channels) if port.type.is_series else port.type.step_shape
    return np.array([PATTERNS[name](rng, bounds.low, bounds.high, shape) for name in patterns])


def generate_raw_inputs(
    port: ImageInput | SeriesInput, patterns: Sequence[str], step_count: int = 1, seed: int = 0
) -> np.ndarray:
    """Return `generate_inputs` as raw data: uint8 pixels, or float32 in the user's units."""
    values = generate_inputs(port, patterns, step_count, seed)
    if isinstance(port, ImageInput):
        return values.astype(np.uint8)
    return (values / port.scale + port.offset).astype(np.float32)


def get_step_count(program: Program, period_count: int) -> int:
    """Return the length of `period_count` of the program's longest periods, up to `max_steps`."""
    step_count = period_count * max(tensor.period for tensor in program.types)
    return min(step_count, program.max_steps or step_count)


def generate_verification_inputs(program: Program, seed: int = 0) -> np.ndarray:
    """Return raw noise at several amplitudes, both extremes and, for series, ties and clipping."""
    patterns = _SERIES_PATTERNS if program.input.type.is_series else _IMAGE_PATTERNS
    step_count = get_step_count(program, _VERIFICATION_PERIODS)
    return generate_raw_inputs(program.input, patterns, step_count, seed)
