"""Simulating an exported design and its test bench, as they are on disk."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from hwrc.errors import DataError, ModelFileError, ToolError
from hwrc.program import Program
from hwrc.targets.verilog.export import get_bench_path
from hwrc.targets.verilog.lowering import legalize_program
from hwrc.targets.verilog.simulators import BenchRunner
from hwrc.targets.verilog.vectors import compute_expected, format_vectors


@dataclass(frozen=True)
class SimulationResult:
    """The design's and the program's int64 `[rows, channels]` by sequence, and the bench's log."""

    outputs: list[np.ndarray]
    expected: list[np.ndarray]
    log: str


def run_design(path: str | Path, program: Program, raw: ArrayLike) -> np.ndarray:
    """Return the design's integers for float32 `[batch, time, channels]`, as the program's."""
    legalize_program(program)
    inputs = program.input.quantize(raw)
    simulation = simulate_design(path, program, list(inputs))
    outputs, expected = np.stack(simulation.outputs), np.stack(simulation.expected)
    is_series = program.result.is_series
    rows = slice(inputs.shape[1] // program.result.period) if is_series else -1
    # A windowed design has more rows than the program's result, and those must be right too.
    if np.array_equal(outputs[:, rows], expected[:, rows]) and (outputs != expected).any():
        sample, hop, channel = index = tuple(np.argwhere(outputs != expected)[0])
        raise ToolError(
            f"{path} differs at sample {sample}, hop {hop}, output {channel}: the model gives "
            f"{expected[index]} and the export {outputs[index]}; export the model again"
        )
    return outputs[:, rows]


def simulate_design(
    path: str | Path,
    program: Program,
    inputs: Sequence[np.ndarray],
    *,
    simulator: str | None = None,
    has_stalls: bool = True,
) -> SimulationResult:
    """Simulate quantized sequences of any lengths, with random stalls and resets if `has_stalls`.

    Outputs that differ from the program's are returned. A handshake violation raises `ToolError`.
    """
    path = _find_design(Path(path))
    bench_path = get_bench_path(path)
    for source in (path, bench_path):
        ModelFileError.require(
            source.is_file(), f"{source}: no such file; write it with `hwrc export --verilog`"
        )
    DataError.require(
        len(inputs) and all(map(len, inputs)),
        f"{path}: a stream cannot carry an empty sequence; give each at least one sample",
    )
    runner = _get_bench_runner(path, bench_path.read_bytes(), path.read_bytes())
    sample_count = sum(map(len, inputs))
    simulator = simulator or runner.select_simulator(sample_count)
    expected = compute_expected(program, inputs)
    with tempfile.TemporaryDirectory(dir=runner.directory) as directory:
        files = {name: Path(directory, name) for name in ("inputs", "expected", "results")}
        files["inputs"].write_text(format_vectors(inputs))
        files["expected"].write_text(format_vectors(expected))
        arguments = [f"+{name}={f.relative_to(runner.directory)}" for name, f in files.items()]
        log = runner.run_bench(simulator, arguments + ["+steady"] * (not has_stalls), sample_count)
        verdict = next(iter(re.findall(r"^(?:PASS|FAIL): .*", log, re.M)), "no verdict")
        ToolError.require(
            verdict.startswith(("PASS", "FAIL: outputs differ")),
            f"{path}: its test bench stopped with {verdict!r}; export the model again",
        )
        try:
            indices, values = np.loadtxt(files["results"], np.int64, ndmin=2).T
        except ValueError:
            raise ToolError(
                f"{path}: out_data has undefined bits; export the model again"
            ) from None
    outputs = np.empty(indices.max() + 1, np.int64)
    outputs[indices] = values
    # A sequence interrupted by a reset runs twice, and a mismatch in either run must be reported.
    mismatches = values != np.concatenate(expected).ravel()[indices]
    outputs[indices[mismatches]] = values[mismatches]
    ends = np.cumsum([len(rows) for rows in expected])
    return SimulationResult(np.split(outputs.reshape(ends[-1], -1), ends[:-1]), expected, log)


def _find_design(path: Path) -> Path:
    """Return the design for `path`, which is the design, its test bench or their directory."""
    candidates = sorted(path.glob("*_tb.v")) if path.is_dir() else [path]
    ModelFileError.require(
        len(candidates) == 1,
        f"{path}: the directory holds {len(candidates)} exports; name the .v file of one",
    )
    (path,) = candidates
    return path if get_bench_path(path).is_file() else path.with_stem(path.stem.removesuffix("_tb"))


@lru_cache(maxsize=1)
def _get_bench_runner(design_path: Path, bench: bytes, design: bytes) -> BenchRunner:
    """Return a cached runner, because a data set has one batch for each series length."""
    return BenchRunner(design_path, bench, design)
