"""Measure the time and peak memory of a ridge fit as the number of steps grows.

python -m sims.long_fit
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from sims.tables import print_table


def measure_fit(steps: int, units: int, tune: bool) -> tuple[float, float, float]:
    """Return the seconds, the process's peak megabytes, and R² on the first 10,000 steps."""
    import hwrc

    u = np.random.default_rng(0).random(steps, np.float32) - 0.5
    y = np.roll(u, 5) + np.roll(u, 1) * np.roll(u, 3)
    estimator = hwrc.ESNRegressor(units=units, tune=False, device="cpu")
    estimator.fit(u[:1000], y[:1000])  # Loads the kernels.
    start = time.perf_counter()
    estimator.set_params(tune=tune).fit(u, y)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return seconds, megabytes, estimator.score(u[:10_000], y[:10_000])


def build_row(steps: int, units: int, tune: bool) -> list[str]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        seconds, megabytes, r2 = executor.submit(measure_fit, steps, units, tune).result()
    microseconds = seconds / steps * 1e6
    return [f"{steps:,}", f"{seconds:.1f}", f"{microseconds:.1f}", f"{megabytes:.0f}", f"{r2:.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, nargs="+", default=[10**5, 10**6, 10**7])
    parser.add_argument("--units", type=int, default=500)
    parser.add_argument("--tune", action="store_true")
    options = parser.parse_args()
    rows = (build_row(steps, options.units, options.tune) for steps in options.steps)
    print_table(["Steps", "Seconds", "µs a step", "Peak memory, MB", "R²"], rows, 0)


if __name__ == "__main__":
    main()
