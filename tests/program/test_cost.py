import numpy as np
import pytest

from hwrc.program import (
    Builder,
    Dense,
    MatMul,
    ModelFile,
    Output,
    Range,
    Rescale,
    Ring,
    Scan,
    SeriesInput,
    Sign,
)
from hwrc.program.cost import count_program, get_precision
from hwrc.targets.c.cores import CORES
from hwrc.targets.c.cortex_m import measure
from tests.conformance.builder import CaseBuilder
from tests.toolchain import require_tool

INT8 = Range.signed(8)


def build_reservoir(weight, bits=8):
    """Return a program with 2 inputs, 8 units and 3 outputs."""
    builder = Builder(SeriesInput(np.zeros(2), np.zeros(2, int), INT8))
    drive = builder.add(MatMul(Dense(np.full((8, 2), 100))), 0)
    states = builder.add(Scan(weight, 7, Range.signed(bits)), builder.add(Rescale(4, INT8), drive))
    builder.add(MatMul(Dense(np.full((3, 8), 7)), np.array([1000, 0, 0]), trained=True), states)
    return builder.finish(Output(np.ones(3), np.zeros(3)))


def test_count_program_matches_closed_form_for_dense_reservoir():
    counts = count_program(build_reservoir(Dense(np.full((8, 8), 100))), steps=10)
    assert counts.totals == {
        "trainable_parameters": 24 + 3,
        "fixed_parameters": 16 + 64,
        "weight_bytes": 16 + 64 + 24 // 2 + 3 * 2,  # 4-bit readout, 16-bit biases.
        "macs": 10 * (16 + 64 + 24),
        "additions": 10 * (16 + 64 + 24),
        "shifts": 10 * (8 + 8),
        "activation_bytes": 8 + 8 + 8,  # The drive, the new state and the previous state.
    }


@pytest.mark.parametrize(
    ("weight", "fixed", "weight_bytes", "macs", "additions"),
    [
        (Ring((1,), np.full((1, 8), 64)), 8, 8, 0, 8),
        (Ring((1,), np.full((1, 8), 100)), 8, 8, 8, 8),
        (Sign.from_dense(np.full((8, 8), -4), 4), 64, 8, 0, 64),
    ],
)
def test_count_program_excludes_shifts_and_signs_from_macs(
    weight, fixed, weight_bytes, macs, additions
):
    scan = count_program(build_reservoir(weight), steps=1).layers[2]
    assert (scan.fixed_parameters, scan.weight_bytes) == (fixed, weight_bytes)
    assert (scan.macs, scan.additions) == (macs, additions)


def test_get_precision_is_int16_for_states_above_8_bits():
    ring = Ring((1,), np.ones((1, 8), int))
    assert [get_precision(build_reservoir(ring, bits)) for bits in (8, 9)] == ["int8", "int16"]


@pytest.mark.toolchain
@pytest.mark.parametrize("structure", ["dense", "sparse", "sign", "ring", "hadamard"])
def test_weight_bytes_match_constants_in_elf(structure):
    for tool, package in CORES["cortex-m4"].required_tools.items():
        require_tool(tool, package)
    draft = CaseBuilder.for_series(np.random.default_rng(0), 12).add_matmul(128).add_rescale(INT8)
    case = draft.add_scan(structure, table_bits=8, leaky=True).add_matmul(10).build_case(structure)
    elf_bytes = measure(ModelFile(case.program), case.raw).weight_bytes
    assert count_program(case.program).totals["weight_bytes"] == pytest.approx(elf_bytes, rel=0.05)
