"""The reservoir measures match closed-form results and networkx."""

import math

import networkx as nx
import numpy as np
import pytest

from hwrc.errors import DataError
from hwrc.program import Builder, Dense, MatMul, Output, Range, Rescale, Ring, Scan, SeriesInput
from hwrc.reservoirs import topologies
from hwrc.reservoirs.analysis import (
    compute_capacities,
    compute_lyapunov_exponent,
    compute_small_worldness,
    measure_zero_input_response,
)
from hwrc.reservoirs.analysis.saturation import measure_saturation
from hwrc.reservoirs.dynamics import FloatReservoir
from hwrc.studies.subprograms import FixedPointDynamics, UnroundedDynamics


def draw_noise(steps, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (steps, 1))


def build_linear_reservoir(matrix, leak=1.0):
    weights = np.random.default_rng(1).standard_normal((len(matrix), 1))
    return FloatReservoir(matrix, weights, leak=leak, activation=np.asarray)


def build_ring_program(units, weight, bits, offset=1, **options):
    """Return a linear fixed-point ring with the gain `weight / 128`."""
    builder = Builder(SeriesInput([0], [0], Range.signed(bits)))
    inputs = np.random.default_rng(0).integers(-127, 128, (units, 1))
    drive = builder.add(MatMul(Dense(inputs)), 0)
    ring = Ring((offset,), np.full((1, units), weight))
    builder.add(Scan(ring, 7, Range.signed(bits), **options), drive)
    return builder.finish(Output(np.ones(units), np.zeros(units)))


@pytest.mark.parametrize(("units", "radius"), [(10, 0.5), (20, 0.9), (20, 0.97)])
def test_linear_cycle_memory_matches_closed_form(units, radius):
    drive = draw_noise(40_000)
    states = build_linear_reservoir(np.roll(np.eye(units), 1, 0) * radius).advance(drive[None])[0][
        0
    ]
    actual = compute_capacities(drive[:, 0], states, delays=8 * units, degree=1)
    decay = radius ** (2 * units)
    expected = (1 - decay) * decay ** (np.arange(8 * units + 1) // units)
    np.testing.assert_allclose(actual.memory, expected, atol=0.04)
    assert actual.memory_capacity == pytest.approx(units - (1 - decay), rel=0.015)


def test_capacity_by_degree_is_independent_of_column_scale():
    u = draw_noise(4000)[:, 0]
    delayed = np.roll(u, 2)
    states = np.column_stack([u, 1e-9 * u * delayed, 3 * delayed**2 - 1, 5 * u**3 - 3 * u, 0 * u])
    actual = compute_capacities(u, states)
    assert actual.memory.sum() == pytest.approx(1, abs=0.01)
    assert actual.nonlinear == pytest.approx({2: 2, 3: 1}, abs=0.02)
    assert actual.kernel_rank == 4


def test_states_independent_of_drive_have_no_capacity():
    states = np.random.default_rng(5).standard_normal((2000, 100))
    actual = compute_capacities(draw_noise(2000)[:, 0], states)
    assert actual.memory_capacity + actual.nonlinear_capacity < 0.05


def test_binary_drive_has_product_terms_but_no_powers():
    u = np.sign(draw_noise(2000)[:, 0])
    actual = compute_capacities(u, np.column_stack([u, u * np.roll(u, 1)]))
    assert actual.nonlinear == pytest.approx({2: 1, 3: 0}, abs=0.03)


@pytest.mark.parametrize(
    ("drive", "message"), [(np.ones(1000), "is constant"), (draw_noise(50)[:, 0], "too few")]
)
def test_constant_or_short_drive_is_rejected(drive, message):
    with pytest.raises(DataError, match=message):
        compute_capacities(drive, draw_noise(len(drive)))


@pytest.mark.parametrize(("radius", "leak"), [(0.5, 1), (0.9, 1), (1.01, 1), (0.9, 0.3)])
def test_lyapunov_exponent_of_linear_system_matches_largest_eigenvalue(radius, leak):
    matrix = topologies.scale_to_radius(np.random.default_rng(2).standard_normal((12, 12)), radius)
    max_eigenvalue = np.abs(np.linalg.eigvals((1 - leak) * np.eye(12) + leak * matrix)).max()
    actual = compute_lyapunov_exponent(build_linear_reservoir(matrix, leak), draw_noise(900))
    assert actual == pytest.approx(math.log(max_eigenvalue), abs=0.003)


def test_lyapunov_exponent_without_recurrence_is_minus_infinity():
    assert (
        compute_lyapunov_exponent(build_linear_reservoir(np.zeros((3, 3))), draw_noise(60))
        == -math.inf
    )


@pytest.mark.parametrize(
    ("dynamics_class", "bits"),
    [(FixedPointDynamics, 16), (FixedPointDynamics, 8), (UnroundedDynamics, 8)],
)
def test_lyapunov_exponent_of_fixed_point_ring_matches_its_weight(dynamics_class, bits):
    reservoir = dynamics_class(build_ring_program(16, 96, bits), 0.05)
    assert compute_lyapunov_exponent(reservoir, draw_noise(600)) == pytest.approx(
        math.log(0.75), abs=0.01
    )


def test_quantization_reduces_memory_capacity():
    drive, program = draw_noise(2000), build_ring_program(32, 96, 8)
    exact, rounded = (
        compute_capacities(
            drive[:, 0], dynamics_class(program, 0.2).advance(drive[None])[0][0], degree=1
        )
        for dynamics_class in (UnroundedDynamics, FixedPointDynamics)
    )
    assert exact.memory_capacity == pytest.approx(31, abs=0.1)
    assert 5 < rounded.memory_capacity < 20


@pytest.mark.parametrize(
    "graph",
    [
        nx.connected_watts_strogatz_graph(120, 4, 0.1, seed=0),
        nx.gnp_random_graph(60, 0.2, seed=0),
        nx.gnp_random_graph(40, 0.9, seed=0),
        nx.watts_strogatz_graph(50, 6, 0),
    ],
)
def test_graph_measures_match_networkx(graph):
    # Only one direction of each edge is passed, as the graph must be treated as undirected.
    actual = compute_small_worldness(np.triu(nx.to_numpy_array(graph)))
    regular = nx.watts_strogatz_graph(len(graph), 2 * round(actual["degree"] / 2), 0)
    ratios = []
    for name, measure in {
        "clustering": nx.average_clustering,
        "path_length": nx.average_shortest_path_length,
    }.items():
        assert actual[name] == pytest.approx(measure(graph))
        assert actual[f"regular_{name}"] == pytest.approx(measure(regular))
        ratios.append(measure(graph) / measure(regular))
    assert actual["small_worldness"] == pytest.approx(ratios[0] / ratios[1])


def test_graph_measures_handle_self_loops_and_disconnected_graphs():
    assert compute_small_worldness(np.ones((9, 9)))["path_length"] == pytest.approx(
        8 / 10
    )  # Eq. 16
    assert compute_small_worldness(np.eye(4))["small_worldness"] is None
    assert not compute_small_worldness(np.kron(np.eye(2), np.ones((3, 3))))["connected"]


def test_zero_input_response_detects_limit_cycles_and_stalls():
    def measure_response(*args, **options):
        return measure_zero_input_response(
            FixedPointDynamics(build_ring_program(*args, **options), 0.25)
        )

    # ±1 × 3/4 rounds back to ±1, so with a negative weight a unit oscillates.
    oscillating = measure_response(4, -96, 8, offset=0)
    assert (oscillating["limit_cycles"], oscillating["longest_period"]) == (16, 2)
    assert measure_response(4, 32, 8)["largest_offset"] == 0
    slow = {"leak": np.full(4, 16)}
    stalled = measure_response(4, 0, 8, **slow)
    assert (stalled["stalled"], stalled["largest_offset"]) == (16, 8)
    assert measure_response(4, 0, 8, guard_bits=5, **slow)["stalled"] == 0


def test_saturation_reports_fraction_of_clipped_values():
    builder = Builder(SeriesInput([0], [0], Range.signed(8)))
    builder.add(Rescale(0, Range.unsigned(4)), 0, name="relu")
    raw = np.array([-5, 15, 16, 300.0]).reshape(1, 4, 1)
    rows = measure_saturation(builder.finish(Output([1], [0])), [raw])
    assert [(row["name"], row["saturated"]) for row in rows] == [("input", 0.25), ("relu", 0.5)]


@pytest.mark.parametrize("drive_kind", ["smooth", "sine", "period-4"])
def test_capacity_under_correlated_drive_is_at_most_the_output_count(drive_kind):
    rng, steps = np.random.default_rng(0), np.arange(3000)
    drive = {
        "smooth": np.convolve(rng.normal(size=3199), np.hanning(200), "valid"),
        "sine": np.sin(steps / 20),
        "period-4": np.sin(steps * np.pi / 2 + 0.3) + 0.01 * rng.normal(size=3000),
    }[drive_kind]
    drive /= drive.std()
    states = np.tanh(np.stack([np.roll(drive, lag) + lag / 10 for lag in range(17)], 1))
    capacities = compute_capacities(drive, states)
    assert capacities.memory[0] > 0.9
    assert 1 < capacities.memory.sum() + capacities.nonlinear_capacity <= 17 + 1e-9
