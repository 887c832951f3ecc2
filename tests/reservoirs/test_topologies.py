import numpy as np
import pytest
import scipy.sparse

from hwrc.errors import SettingsError
from hwrc.program import Hadamard, Sign
from hwrc.reservoirs import topologies
from hwrc.reservoirs.matrix import QuantMatrix
from hwrc.reservoirs.spectrum import compute_hadamard_radius, compute_spectral_radius
from hwrc.settings.signals import STRUCTURES, TOPOLOGIES


def create_rng(seed=0):
    return np.random.default_rng(seed)


def compute_exact_radius(matrix):
    return np.abs(np.linalg.eigvals(matrix)).max()


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize("units", [32, 150])
def test_recurrent_matrix_is_seeded_and_has_requested_radius(topology, units):
    first, second = (
        topologies.build_recurrent_matrix(topology, units, 0.9, create_rng()).to_dense()
        for _ in range(2)
    )
    np.testing.assert_array_equal(first, second)
    assert compute_exact_radius(first) == pytest.approx(
        0.9, abs=0.07 if topology == "vir" else 0.01
    )


@pytest.mark.parametrize("seed", range(3))
def test_spectral_radius_of_sparse_matrix_matches_eigvals(seed):
    matrix = create_rng(seed).normal(size=(200, 200)) * (create_rng(seed).random((200, 200)) < 0.1)
    assert compute_spectral_radius(scipy.sparse.csr_array(matrix)) == pytest.approx(
        compute_exact_radius(matrix), rel=1e-4
    )


def test_spectral_radius_of_uniform_cycle_equals_its_weight():
    assert compute_spectral_radius(np.roll(np.eye(140), 1, 0) * 0.7) == pytest.approx(0.7, rel=1e-4)


@pytest.mark.parametrize("units", [64, 100, 520])
def test_hadamard_radius_matches_eigvals_for_any_size(units):
    signs = topologies.draw_signs(units, create_rng())
    expected = compute_exact_radius(Hadamard(signs, units).to_dense() * 1.0)
    assert compute_hadamard_radius(signs) == pytest.approx(expected, rel=2e-3)


def test_spectral_radius_of_large_cycle_is_geometric_mean_of_weights():
    weights = create_rng().uniform(0.8, 1, 600)
    cycle = scipy.sparse.csr_array(np.roll(np.diag(weights), 1, 0))
    assert compute_spectral_radius(cycle) == pytest.approx(np.exp(np.log(weights).mean()), rel=2e-3)


@pytest.mark.parametrize("units", [5, 200, 600])
def test_scale_to_radius_rejects_nilpotent_matrix(units):
    with pytest.raises(SettingsError, match="spectral radius of zero"):
        topologies.scale_to_radius(np.eye(units, k=1), 0.9)


def test_vir_matrix_matches_paper_and_stores_one_bit_per_weight():
    matrix = topologies.build_vir_matrix(300, 0.9, create_rng())
    magnitudes = np.abs(matrix.weight.to_dense()) / matrix.weight.magnitude * 0.08
    assert isinstance(matrix.weight, Sign)
    assert matrix.weight.nbytes < 300 * 300 / 8 * 1.2
    np.testing.assert_allclose(
        [magnitudes[0, 299], magnitudes[1, 0], magnitudes[299, 298]], 0.05, atol=0.004
    )
    assert np.argwhere(magnitudes > 0.4).tolist() == [[0, 137], [137, 0], [137, 274], [274, 137]]
    zeros = np.argwhere(magnitudes == 0)
    assert zeros.tolist() == zeros[::-1, ::-1].tolist()
    assert len(zeros) == 2


@pytest.mark.parametrize("structure", STRUCTURES)
def test_projection_row_norm_matches_gain(structure):
    matrix = topologies.build_projection(structure, (80, 60), 2.0, create_rng()).to_dense()
    assert np.sqrt((matrix**2).sum(axis=1).mean()) == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize("bits", [1, 2, 4, 8, 16])
def test_quantization_uses_full_bit_width(bits):
    max_magnitude = np.abs(
        QuantMatrix.from_real(create_rng().normal(size=(9, 9)), bits).weight.to_dense()
    ).max()
    assert 2 ** (bits - 2) <= max_magnitude <= max(2 ** (bits - 1) - 1, 1)
