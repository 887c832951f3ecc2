"""Compare an ESN's integers and fit times on CUDA and on the CPU.

python -m sims.cuda_signals
"""

import argparse
import time

import numpy as np
import torch

import hwrc
from hwrc.data.tasks import narma10
from sims.tables import print_table


def build_jobs() -> dict[str, tuple]:
    """Return each job's estimator, X and y, by title."""
    short_series, long_series = narma10(6000), narma10(50_000)
    rng = np.random.default_rng(0)
    classes = np.arange(2000) % 4
    waves = np.sin(np.arange(100) * 0.1 * (1 + classes[:, None]) + rng.uniform(0, 6, (2000, 1)))
    waves += rng.normal(0, 1, waves.shape)
    return {
        "NARMA-10, 6,000 steps, 400 units, 16 bits": (
            hwrc.ESNRegressor(units=400, squares=True),
            short_series.inputs[0],
            short_series.targets[0],
        ),
        "NARMA-10, 50,000 steps, 3,000 units, 16 bits": (
            hwrc.ESNRegressor(units=3000),
            long_series.inputs[0],
            long_series.targets[0],
        ),
        "2,000 series of 100 steps, R²SP of 600, int8": (
            hwrc.R2SPClassifier(units=600),
            waves,
            classes,
        ),
    }


def compare_devices(estimator, X: np.ndarray, y: np.ndarray, device: str) -> list[str]:
    seconds = []
    for name in ("cpu", device, None):
        start = time.perf_counter()
        estimator.set_params(tune=False, device=name).fit(X, y)
        seconds.append(f"{time.perf_counter() - start:.2f} s")
    raw = X[None, :1000] if X.shape[1] == 1 else X[:64, :, None]
    is_equal = np.array_equal(
        estimator.module_.to(device).integers(raw), estimator.model_.integers(raw)
    )
    return [*seconds, "yes" if is_equal else "NO"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    device = parser.parse_args().device
    for name in ("cpu", device):  # Compiles the kernels, and starts CUDA.
        hwrc.ESNRegressor(units=32, tune=False, horizon=1, device=name).fit(np.sin(np.arange(200)))
    print(f"{torch.cuda.get_device_name(device) if device != 'cpu' else 'No GPU'}\n")
    header = ["Job", "Fit, `cpu`", f"Fit, `{device}`", "Fit, no device named", "Integers equal"]
    print_table(
        header, ([title, *compare_devices(*job, device)] for title, job in build_jobs().items())
    )


if __name__ == "__main__":
    main()
