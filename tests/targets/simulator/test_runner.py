"""The interface of `Simulator`: state handling, input validation and concurrency."""

import multiprocessing
import pickle
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hwrc.errors import DataError, LimitError
from hwrc.program import (
    Frames,
    Pool,
    Range,
    SeriesInput,
)
from hwrc.targets.simulator import Simulator, runner
from tests.conformance.builder import CaseBuilder
from tests.conformance.cases import CASES

CASES_BY_NAME = {case.name: case for case in CASES}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("name", ["like-audio", "like-r2sp", "like-vir-grid", "like-vir"])
def test_run_returns_empty_result_for_empty_batch(name):
    case = CASES_BY_NAME[name]
    assert Simulator(case.program).run(case.raw[:0]).shape == (0, *case.expected.shape[1:])


def test_concurrent_stream_calls_with_shared_state_match_reference():
    case = CASES_BY_NAME["long-series"]
    simulator = Simulator(case.program)
    head, state = simulator.stream(case.raw[:, :100])
    with ThreadPoolExecutor(3) as executor:
        tails = list(executor.map(lambda _: simulator.stream(case.raw[:, 100:], state), range(9)))
    for tail, _ in tails:
        np.testing.assert_array_equal(np.concatenate([head, tail], axis=1), case.expected)


def test_stream_continues_partial_frame_in_long_chunk(rng):
    case = (
        CaseBuilder.for_series(rng, 4, steps=9001)
        .append_op(Frames(8, 7))
        .add_matmul(3)
        .build_case("frames")
    )
    simulator = Simulator(case.program)
    head, state = simulator.stream(case.raw[:, :5])
    tail, state = simulator.stream(case.raw[:, 5:], state)
    np.testing.assert_array_equal(np.concatenate([head, tail], axis=1), case.expected)
    np.testing.assert_equal(state, case.program.trace(case.raw)[1])


def test_peak_memory_is_independent_of_reservoir_state_history(rng):
    case = (
        CaseBuilder.for_series(rng, 1, batch=1)
        .add_matmul(500)
        .add_scan("ring")
        .add_matmul(1)
        .build_case("long")
    )
    simulator, raw = Simulator(case.program), np.ones((1, 50_000, 1), np.float32)
    simulator.run(case.raw)
    tracemalloc.start()
    simulator.run(raw)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 3_000_000  # The states alone would take 50 MB.


def test_unpickled_simulator_returns_requested_dtype():
    case = CASES_BY_NAME["scan-sparse"]
    result = pickle.loads(pickle.dumps(Simulator(case.program))).run(case.raw, np.float32)
    np.testing.assert_array_equal(result, case.expected.astype(np.float32), strict=True)


@pytest.mark.parametrize("steps", [31, 100_000])
def test_stream_rejects_chunk_beyond_pool_max_steps(rng, steps):
    case = (
        CaseBuilder.for_series(rng, steps=20)
        .append_op(Pool("mean", max_steps=50))
        .build_case("pool")
    )
    simulator = Simulator(case.program)
    _, state = simulator.stream(case.raw)
    simulator.stream(np.zeros((3, 30, 2)), state)
    with pytest.raises(LimitError, match=f"{steps + 20:,} steps .* at most 50"):
        simulator.stream(np.zeros((3, steps, 2)), state)


def test_stream_rejects_single_step_beyond_pool_max_steps(rng):
    case = (
        CaseBuilder.for_series(rng, steps=2, batch=1)
        .append_op(Pool("max", max_steps=3))
        .build_case("pool")
    )
    simulator, step = Simulator(case.program), case.raw[:, :1]
    _, state = simulator.stream(step, simulator.stream(case.raw)[1])
    with pytest.raises(LimitError, match=r"4 steps .* at most 3"):
        simulator.stream(step, state)


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        ([[[0, 1], [2, np.nan]]], "nan at step 1, channel 1"),
        ([[[1e300, 1]]], "inf at step 0"),
        ([[[0, 1, 2]]], r"shape \[batch, time, 2\]"),
        ([0, 1], r"shape \[batch, time, 2\]"),
    ],
)
def test_run_rejects_non_finite_or_misshapen_input(raw, message):
    with pytest.raises(DataError, match=message):
        Simulator(CASES_BY_NAME["scan-ring"].program).run(raw)


@pytest.mark.parametrize("x", [[[[128, 0]]], [[[0.5, 0]]], [[[0]]], [[0, 0]]])
def test_advance_rejects_invalid_quantized_input(x):
    with pytest.raises(DataError, match=r"integers in \[-128, 127\]"):
        Simulator(CASES_BY_NAME["scan-ring"].program).advance(np.array(x))


@pytest.mark.parametrize(
    "state",
    [
        {"other.register": np.zeros((1, 4), int)},
        {"scan.register": np.zeros((2, 4), int)},
        {"scan.register": np.zeros((1, 4))},
        {"scan.register": np.full((1, 4), 128)},
    ],
)
@pytest.mark.parametrize("steps", [1, 5])
def test_stream_rejects_state_with_wrong_key_shape_dtype_or_range(state, steps):
    case = CASES_BY_NAME["scan-with-feedback-8"]
    with pytest.raises(DataError, match=r"the state 'scan.register' must be \[1, 4\]"):
        Simulator(case.program).stream(case.raw[:1, :steps], state)


def test_clipped_count_matches_series_input(rng):
    port = SeriesInput([0], [0], Range.signed(8))
    raw = np.array([127.49, 127.5, -128.5, -128.51, 3e38, -3e38, 0]).reshape(1, -1, 1)
    program = CaseBuilder(port, raw, rng).append_op(Pool("max")).build_case("pool").program
    assert Simulator(program).stream_and_count(raw)[2] == port.count_clipped(raw) == 4


def test_stream_accepts_state_as_lists():
    case = CASES_BY_NAME["scan-ring"]
    simulator = Simulator(case.program)
    _, state = simulator.stream(case.raw[:1, :3])
    result, _ = simulator.stream(case.raw[:1, 3:4], {k: v.tolist() for k, v in state.items()})
    np.testing.assert_array_equal(result, case.expected[:1, 3:4])


def test_stream_rejects_batch_with_different_frame_phases():
    case = CASES_BY_NAME["frames-3"]
    state = case.program.create_initial_state(3)
    state["frames.phase"][1] = 2
    with pytest.raises(DataError, match="equally many steps"):
        Simulator(case.program).stream(case.raw, state)


def test_threaded_simulator_runs_after_fork(monkeypatch):
    monkeypatch.setattr(runner, "_CHUNK_ELEMENTS", 1)
    monkeypatch.setattr(runner, "_MIN_THREAD_ELEMENTS", 1)
    case = CASES_BY_NAME["like-vir-grid"]
    simulator = Simulator(case.program, threads=2)

    def assert_result_is_exact():
        np.testing.assert_array_equal(simulator.run(case.raw), case.expected)

    assert_result_is_exact()
    child = multiprocessing.get_context("fork").Process(target=assert_result_is_exact, daemon=True)
    with warnings.catch_warnings(action="ignore"):  # Other tests leave threads running.
        child.start()
    child.join(60)
    assert child.exitcode == 0
