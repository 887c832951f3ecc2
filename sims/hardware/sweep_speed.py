"""How long does a 50-point sweep of a 200-unit ESN take on NARMA-10?

    python -m sims.hardware.sweep_speed

It times the complete command in a new process, with its imports, table and plot.
"""

import resource
import subprocess
import sys
import tempfile
import time

from sims.tables import print_table

SWEEP = "sweep --data narma10 --units 200 --vary state-bits=7:16 --vary readout-bits=8:16:2"


def time_sweep(seeds: int) -> list:
    command = [sys.executable, "-m", "hwrc", *SWEEP.split(), "--seeds", str(seeds)]
    start, start_cpu_seconds = time.perf_counter(), get_child_cpu_seconds()
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return [
        50,
        seeds,
        f"{time.perf_counter() - start:.1f}",
        f"{get_child_cpu_seconds() - start_cpu_seconds:.1f}",
    ]


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    print_table(["Points", "Seeds", "Seconds", "CPU seconds"], map(time_sweep, (1, 3)), 0)
