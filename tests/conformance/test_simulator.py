"""The simulator matches the reference."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings

from hwrc.program import (
    Add,
    Dense,
    Lookup,
    MatMul,
    Range,
    Rescale,
    Ring,
    Scan,
    Sparse,
    Table,
)
from hwrc.targets.simulator import Simulator, layouts, runner
from tests.conformance.builder import STRUCTURES, CaseBuilder
from tests.conformance.cases import ALL_DIRECTIONS, CASES, INT8, INT16, SERIES_CASES
from tests.conformance.strategies import random_cases

CASES_BY_NAME = {case.name: case for case in CASES}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_exact(case):
    result = Simulator(case.program).run(case.raw)
    np.testing.assert_array_equal(result, case.expected, strict=True)


def assert_exact_in_chunks(case):
    """Check the results and states for uneven chunks, some of them empty."""
    simulator, x = Simulator(case.program), case.program.input.quantize(case.raw)
    state = expected_state = None
    for start, stop in itertools.pairwise([0, 0, 1, 2, 2, 5, 12, None]):
        result, state = simulator.advance(x[:, start:stop], state)
        values, expected_state = case.program.trace(x[:, start:stop], expected_state)
        np.testing.assert_array_equal(result, values[-1], strict=True)
        np.testing.assert_equal(state, expected_state)


def assert_exact_step_by_step(case):
    """Stream one series step by step. Comparing at the end detects overwritten results."""
    simulator, raw = Simulator(case.program), case.raw[:1, :12]
    state, steps = None, []
    for step in range(raw.shape[1]):
        result, state = simulator.stream(raw[:, step : step + 1], state)
        steps.append((result, state))
    for step, (result, state) in enumerate(steps):
        previous_state = steps[step - 1][1] if step else None
        x = case.program.input.quantize(raw[:, step : step + 1])
        values, expected_state = case.program.trace(x, previous_state)
        np.testing.assert_array_equal(result, values[-1], strict=True)
        np.testing.assert_equal(state, expected_state)


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_named_cases_are_exact(case):
    assert_exact(case)


@pytest.mark.parametrize("case", SERIES_CASES, ids=repr)
def test_named_cases_stream_exactly(case):
    assert_exact_in_chunks(case)
    assert_exact_step_by_step(case)


@settings(max_examples=300)
@given(random_cases())
def test_random_programs_are_exact(case):
    assert_exact(case)
    if case.is_series:
        assert_exact_in_chunks(case)
        assert_exact_step_by_step(case)


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_small_chunks_on_threads_are_exact(case, monkeypatch):
    monkeypatch.setattr(runner, "_CHUNK_ELEMENTS", 1)
    monkeypatch.setattr(runner, "_MIN_THREAD_ELEMENTS", 1)
    rows = np.arange(37) % len(case.raw)
    result = Simulator(case.program, threads=2).run(case.raw[rows])
    np.testing.assert_array_equal(result, case.expected[rows], strict=True)


@pytest.mark.parametrize(("bits", "max_weight"), [(8, 127), (16, 32767)])
@pytest.mark.parametrize("units", [32, 47, 300])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_scans_wider_than_one_simd_vector_are_exact(rng, structure, units, bits, max_weight):
    builder = CaseBuilder.for_series(rng, 3, bits, steps=3, batch=21).add_matmul(
        units, max_weight=max_weight
    )
    builder.add_scan(structure, bits, max_weight, table_bits=8, leaky=True, guard_bits=12)
    assert_exact(builder.add_matmul(37, structure, max_weight).build_case("wide"))


def test_grid_scans_with_several_line_blocks_are_exact(rng):
    builder = CaseBuilder.for_images(rng, 7, 5, batch=9).add_matmul(33).add_rescale(INT8)
    assert_exact(builder.add_scan("ring", directions=ALL_DIRECTIONS).build_case("grid"))


@pytest.mark.parametrize("weight", [-32768, 32767])
@pytest.mark.parametrize(("density", "layout"), [(1, layouts.DENSE), (0.04, layouts.WINDOWS)])
def test_long_rows_of_extreme_weights_are_exact(rng, weight, density, layout):
    """Each row exceeds the length after which partial sums are widened."""
    sparse = Sparse.from_dense(weight * (rng.random((3, 9001)) < density))
    assert layouts.pack_weight(sparse).layout == layout
    builder = CaseBuilder.for_series(rng, 9001, 16, steps=5, batch=1).append_op(MatMul(sparse))
    builder.raw[0, 2] = -32768 + 255
    assert_exact(builder.build_case("extremes"))


@pytest.mark.parametrize(
    "op",
    [
        MatMul(Dense(np.array([[65536, -40000], [32768, 1]]))),
        Lookup(Table(np.array([-65536, 65536, 7]), -128, 7)),
        Scan(Ring((1,), np.array([[3, -2]])), 2, Range.unsigned(16), 11),
        Scan(Ring((1,), np.array([[65536, 32768]])), 17, INT16, 24),
    ],
)
def test_values_wider_than_int16_are_exact(rng, op):
    case = CaseBuilder.for_series(rng).append_op(op).build_case("wide")
    assert_exact(case)
    assert_exact_in_chunks(case)


@pytest.mark.parametrize("bits", [17, 24, 30, 31, 32, 33, 45, 46, 47])
@pytest.mark.parametrize("structure", ["dense", "hadamard"])
def test_products_of_wide_inputs_are_exact(rng, structure, bits):
    builder = CaseBuilder.for_series(rng, 3, 16)
    builder.add(Add((bits - 16, 0)), 0, 0)
    for limits in (Range.signed(bits), Range.unsigned(bits - 1)):
        case = builder.append_op(Rescale(0, limits)).add_matmul(3, structure, 3).build_case("wide")
        assert_exact(case)
        assert_exact_step_by_step(case)


@pytest.mark.toolchain
def test_kernels_are_exact_for_generic_cpu(tmp_path):
    """Vector lengths and the sparse kernel depend on the processor."""
    environment = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "exact", "-m", "not toolchain"]
    subprocess.run(command, env=os.environ | environment, check=True)
