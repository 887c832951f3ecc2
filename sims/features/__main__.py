"""Measure the time and peak memory of each feature, on a small and on a large input.

    python -m sims.features [--only train export]

A command is measured as an entire process. A Python call is timed after a warm-up call on the small
input, which excludes imports; its memory is the peak of that process.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

from sims.features.jobs import JOBS
from sims.features.sizes import SIZES
from sims.tables import print_table

ROOT = Path(__file__).parents[2]

# On Linux a child inherits its parent's ru_maxrss, so a minimal parent process starts each job.
MEASURE_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def measure_process(arguments, directory):
    """Run `python -m arguments`, and return its stdout lines, seconds and peak RSS in MB."""
    command = [
        sys.executable,
        "-S",
        "-c",
        MEASURE_SCRIPT,
        sys.executable,
        "-m",
        *map(str, arguments),
    ]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"{' '.join(command[6:])} failed in {directory}:\n{process.stderr}")
    *lines, last_line = process.stdout.splitlines()
    seconds, peak_memory = map(float, last_line.split())
    return lines, seconds, peak_memory * (1 if sys.platform == "darwin" else 1024) / 1e6


def measure_command(job, directory):
    """Build the command's missing input files, and return its seconds and peak RSS in MB."""
    tokens = job.command.format(**vars(SIZES[directory.name])).split()
    for token in tokens[: tokens.index("-o") if "-o" in tokens else None]:
        build_missing_file(token, directory)
    for stale_file in directory.glob("scratch.*"):  # A search would resume from its database.
        stale_file.unlink()
    return measure_process(["hwrc", *tokens], directory)[1:]


def build_missing_file(name, directory):
    for job in JOBS:
        if (job.command or "").endswith(f"-o {name}") and not (directory / name).exists():
            measure_command(job, directory)


def measure_call(job, directory):
    build_missing_file("table.hwrc", directory)
    lines, _, peak_memory = measure_process(
        ["sims.features", "--call", job.name, "--directory", directory], ROOT
    )
    return float(lines[-1]), peak_memory


def print_call_seconds(name, directory):
    (job,) = (job for job in JOBS if job.name == name)
    for input_directory in (directory.with_name("small"), directory):
        os.chdir(input_directory)
        start = perf_counter()
        job.function(SIZES[input_directory.name])
    print(perf_counter() - start)


def measure_row(job, directories):
    cells = [job.name, job.size_parameter]
    for variant, measure in ((job.command, measure_command), (job.function, measure_call)):
        for directory in directories:
            seconds, peak_memory = measure(job, directory) if variant else (None, None)
            cells.append(f"{float(f'{seconds:.2g}'):g} s, {peak_memory:,.0f} MB" if variant else "")
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--only", nargs="+", default=[""], help="substrings of the feature names to run"
    )
    parser.add_argument("--directory", type=Path, help="keep inputs and models here between runs")
    parser.add_argument("--call", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.call:
        print_call_seconds(arguments.call, arguments.directory)
        return
    from sims.features.inputs import write_inputs  # Its imports would inflate a call's RSS.

    with tempfile.TemporaryDirectory() as temporary_directory:
        directories = [
            Path(arguments.directory or temporary_directory, name).absolute() for name in SIZES
        ]
        for directory in directories:
            if not (directory / "weights.npz").exists():
                write_inputs(directory, SIZES[directory.name])
        header = [f"{interface}, {size}" for interface in ("Command", "Python") for size in SIZES]
        selected_jobs = [job for job in JOBS if any(text in job.name for text in arguments.only)]
        print_table(
            ["Feature", "Grows with", *header],
            (measure_row(job, directories) for job in selected_jobs),
            2,
        )


if __name__ == "__main__":
    main()
