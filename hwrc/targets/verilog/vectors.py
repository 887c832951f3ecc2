"""The input and expected-output files that a test bench reads."""

from collections.abc import Sequence

import numpy as np

from hwrc.program import Program
from hwrc.targets.inputs import generate_inputs, get_step_count
from hwrc.targets.verilog.lowering import get_output_hop

_TITLE = "Test vectors written by hwrc. The test bench describes them."
_STEP_COUNT = 8
_HOP_COUNT = 3


def generate_bench_inputs(program: Program) -> list[np.ndarray]:
    """Return quantized sequences: weak noise, full-scale noise, one sample, and the extremes."""
    step_count = get_step_count(program, _HOP_COUNT if get_output_hop(program) > 1 else _STEP_COUNT)
    patterns = ["integers", "integers", "extremes"]
    first, second, extremes = generate_inputs(program.input, patterns, step_count)
    return [first // 4, second, second[:1], extremes]


def compute_expected(program: Program, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return the reference's `[rows, channels]` for each quantized sequence in `inputs`."""
    hop = get_output_hop(program)
    if hop == 0 or (hop == 1 and program.result.is_series):
        return [np.atleast_2d(program.run_chunk(x[None])[0][0]) for x in inputs]
    return [_compute_hop_results(program, x, hop) for x in inputs]


def _compute_hop_results(program: Program, x: np.ndarray, hop: int) -> np.ndarray:
    """Return the latest result after each `hop` steps of `x`, and after its last step."""
    rows, state = [np.zeros(program.result.channels, np.int64)], None
    for start in range(0, len(x), hop):
        result, state = program.run_chunk(x[None, start : start + hop], state)
        rows.append(result.ravel() if result.size else rows[-1])
    return np.array(rows[1:])


def format_vectors(sequences: Sequence[np.ndarray]) -> str:
    """Return `sequences`, each `[rows, channels]`, in the test bench's file format."""
    lines = [_TITLE, f"{len(sequences)} {sequences[0].shape[1]}"]
    for rows in sequences:
        lines += [str(len(rows)), *(" ".join(map(str, row)) for row in rows.tolist())]
    return "\n".join(lines) + "\n"
