import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings

from hwrc.program import (
    Cosine,
    Dense,
    Frames,
    Hadamard,
    LayerNorm,
    MatMul,
    Op,
    Patches,
    Pool,
    Range,
    Reshape,
    Ring,
    Scan,
    Sign,
    Sparse,
    Weight,
)
from tests.conformance.builder import STRUCTURES, CaseBuilder, create_random_weight
from tests.conformance.cases import CASES, INT8, SERIES_CASES
from tests.conformance.strategies import random_cases
from tests.program import exact


def run_op(op, sample):
    return op.run_reference([np.array([sample])], {})[0].tolist()


def assert_equals_python_integers(case):
    samples = case.program.input.quantize(case.raw).tolist()
    assert case.expected.tolist() == [exact.run_program(case.program, sample) for sample in samples]


def assert_types_hold(case):
    program = case.program
    values, state = program.trace(program.input.quantize(case.raw))
    pairs = [*zip(values, program.types, strict=True)]
    pairs += [(state[key], tensor_type) for key, tensor_type in program.state_types.items()]
    for value, tensor_type in pairs:
        assert value.shape[1:] == tuple(
            n or case.raw.shape[1] // tensor_type.period for n in tensor_type.shape
        )
        assert (
            tensor_type.range.low
            <= value.min(initial=0)
            <= value.max(initial=0)
            <= tensor_type.range.high
        )


def test_conformance_cases_cover_every_op_and_weight():
    ops = [node.op for case in CASES for node in case.program.nodes]
    assert {type(op) for op in ops} == {
        op_class for op_class in Op.__subclasses__() if op_class.__module__.startswith("hwrc.")
    }
    for op_class in (MatMul, Scan):
        assert {type(op.weight) for op in ops if type(op) is op_class} == set(
            Weight.__subclasses__()
        )


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_named_case_matches_python_integers(case):
    assert_equals_python_integers(case)
    assert_types_hold(case)


@settings(max_examples=200)
@given(random_cases())
def test_random_program_matches_python_integers(case):
    assert_types_hold(case)
    if case.expected.size:
        assert_equals_python_integers(case)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_matmul_range_contains_worst_case_result(structure):
    rng = np.random.default_rng(0)
    op = MatMul(create_random_weight(rng, structure, 7, 7), rng.integers(-999, 999, 7))
    builder = CaseBuilder.for_series(rng, 7).append_op(op)
    builder.raw = np.array([list(itertools.product([-128, 127], repeat=7))])
    case = builder.build_case("corners")
    assert_types_hold(case)
    assert np.abs(case.expected).max() > 0.8 * case.program.result.range.max_magnitude


@pytest.mark.parametrize("case", SERIES_CASES, ids=repr)
def test_streaming_in_chunks_matches_single_run(case):
    x, state, outputs = case.program.input.quantize(case.raw), None, []
    for start, stop in itertools.pairwise([0, 0, 1, 4, 4, 11, None]):
        values, state = case.program.trace(x[:, start:stop], state)
        outputs.append(values[-1])
    streamed = np.concatenate(outputs, axis=1) if case.program.result.is_series else outputs[-1]
    np.testing.assert_array_equal(streamed, case.expected, strict=True)


@pytest.mark.parametrize("case", [case for case in CASES if case.raw.size < 1000], ids=repr)
def test_chunk_plan_preserves_result_and_state(case, monkeypatch):
    x = case.program.input.quantize(case.raw)
    values, state = case.program.trace(x)
    for steps in (1, 2 * x.shape[1]):
        monkeypatch.setattr(
            "hwrc.program.graph._MAX_CHUNK_ELEMENTS",
            steps * case.program.chunk_plan.max_step_elements,
        )
        np.testing.assert_equal(case.program.run_chunk(x), (values[-1], state))


def test_reshaped_pool_result_is_not_concatenated_across_chunks(monkeypatch):
    builder = (
        CaseBuilder.for_series(np.random.default_rng(0), 4)
        .append_op(Pool("max"))
        .append_op(Reshape((2, 2)))
    )
    monkeypatch.setattr("hwrc.program.graph._MAX_CHUNK_ELEMENTS", 1)
    np.testing.assert_array_equal(
        builder.build_case("").expected, builder.raw.max(1).reshape(-1, 2, 2)
    )


def test_reference_memory_is_independent_of_steps_and_dense_size():
    units = 8000
    builder = CaseBuilder.for_series(np.random.default_rng(0), 1, steps=500, batch=1).add_matmul(
        units
    )
    builder.append_op(Scan(Ring((1,), np.ones((1, units), int)), 1, INT8)).add_matmul(1)
    case = builder.build_case("wide")
    tracemalloc.start()
    case.program.reference(case.raw)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15_000_000  # The states would take 32 MB, and the dense form 512 MB.


@pytest.mark.parametrize("max_input", [127, 1 << 40])
@pytest.mark.parametrize("structure", [*STRUCTURES, "very sparse"])
def test_multiplier_matches_dense_product(structure, max_input, monkeypatch):
    monkeypatch.setattr("hwrc.program.weights.base._BLOCK_ELEMENTS", 1000)
    rng = np.random.default_rng(0)
    weight = create_random_weight(rng, structure, 200, 200, 30_000)
    if structure == "very sparse":
        weight = Sparse.from_dense(weight.to_dense() * (rng.random(weight.shape) < 0.001))
        assert weight.to_padded_rows()
    x = rng.integers(-max_input, max_input, (2, 3, 200))
    np.testing.assert_array_equal(
        weight.build_multiplier()(x), x @ weight.to_dense().T, strict=True
    )
    assert Range.from_values(weight.to_dense()).is_within(weight.range)


@pytest.mark.parametrize(
    ("weight", "matrix"),
    [
        (Sparse([0, 0, 2], [0, 2], [5, -1], 3), [[0, 0, 0], [5, 0, -1]]),
        (Sign(np.array([[0b110]], np.uint8), 3, 4, Sparse([0, 1], [2], [1], 3)), [[4, -4, -3]]),
        (Ring((1,), [[7, 8, 9]]), [[0, 0, 7], [8, 0, 0], [0, 9, 0]]),
        (Hadamard([1, -1, 1], 3, 2), [[2, -2, 2], [2, 2, 2], [2, -2, -2]]),
        (Cosine([9, 0, -9, 0], [1, 2], [3, 0], 3), [[0, 9, 0], [9, -9, 9]]),
    ],
)
def test_dense_form_matches_example(weight, matrix):
    assert weight.to_dense().tolist() == matrix


def test_leaky_scan_matches_example():
    # a is 5, 6 (6.5 to even), then 127 (saturated). r is 5, 10 (5 + 4.75), 134 (10 + 124.5).
    scan = Scan(Dense([[3]]), 1, INT8, leak=[64], guard_bits=2)
    assert run_op(scan, [[10], [10], [999]]) == [[1], [2], [34]]


def test_guard_bits_prevent_slow_leak_from_stalling():
    def run_to_steady_state(guard_bits):
        scan = Scan(Dense([[0]]), 0, INT8, leak=[16], guard_bits=guard_bits)
        return run_op(scan, [[100]] * 200)[-1]

    assert (run_to_steady_state(0), run_to_steady_state(5)) == ([92], [100])


def test_grid_scan_matches_example():
    """With a weight of 1, each direction is a running sum."""
    scan = Scan(Dense([[1]]), 0, INT8, directions=("down", "up", "right", "left"))
    assert run_op(scan, [[[1], [2]], [[10], [20]]]) == [
        [[1, 11, 1, 3], [2, 22, 3, 2]],
        [[11, 10, 10, 30], [22, 20, 30, 20]],
    ]


def test_layer_norm_matches_example():
    # 4 × 30 − 10² + 5 = 25, so the results are (−6, −2, 2, 6) × 16 / 5.
    assert run_op(LayerNorm(4, INT8, epsilon=5), [1, 2, 3, 4]) == [-19, -6, 6, 19]


def test_patches_matches_example():
    image = [[[1], [2], [3]], [[4], [5], [6]], [[7], [8], [9]]]
    expected = [[[0, 0, 0, 1], [0, 0, 2, 3]], [[0, 4, 0, 7], [5, 6, 8, 9]]]
    assert run_op(Patches(2, 2, (1, 0)), image) == expected


def test_frames_matches_example():
    program = (
        CaseBuilder.for_series(np.random.default_rng(0), 1)
        .append_op(Frames(3, 2))
        .build_case("")
        .program
    )
    assert program.reference([[[1], [2], [3], [4], [5]]]).tolist() == [[[0, 1, 2], [2, 3, 4]]]


@pytest.mark.parametrize(
    ("pool", "expected"),
    [
        (Pool("mean"), [2, -4]),
        (Pool("mean", 1), [5, -7]),
        (Pool("max"), [4, -3]),
        (Pool("last"), [1, -4]),
    ],
)
def test_pools_matches_example(pool, expected):
    assert run_op(pool, [[4, -3], [1, -4]]) == expected
