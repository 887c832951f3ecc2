"""Measure the CPU time of `load_dataset` on a CSV file of a million rows and four channels."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from hwrc.data import load_dataset

ROW_COUNT = 10**6
REPEATS = 3


def measure_cpu_seconds(path: Path) -> float:
    start = time.process_time()
    load_dataset(path, target=["y"])
    return time.process_time() - start


def main() -> None:
    values = np.random.default_rng(0).normal(size=(ROW_COUNT, 4)).round(4)
    numbers = pd.DataFrame(values, columns=["a", "b", "c", "y"])
    dated = numbers.assign(date=pd.date_range("2024-01-01", periods=ROW_COUNT, freq="s"))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        for name, frame in (("numbers only", numbers), ("with dates", dated)):
            frame.to_csv(path, index=False)
            print(f"{name}: {min(measure_cpu_seconds(path) for _ in range(REPEATS)):.2f} s")


if __name__ == "__main__":
    main()
