"""Deterministic computation of the spectral radius."""

from collections.abc import Callable

import numpy as np
import scipy.linalg
import scipy.sparse.csgraph
import scipy.sparse.linalg

from hwrc.program import Hadamard
from hwrc.reservoirs.matrix import RealMatrix

_MAX_DIRECT_UNITS = 128
"""Up to this size, all eigenvalues are computed directly."""
_MAX_DIRECT_FALLBACK_UNITS = 512
"""Up to this size, they are computed directly if ARPACK does not converge."""
_ARNOLDI_POWER, _ARNOLDI_ITERATIONS = 16, 40
_POWER_ITERATIONS = 4096


def compute_spectral_radius(matrix: RealMatrix) -> float:
    """Return the largest absolute eigenvalue, to five digits, or to three if many are close."""
    units = matrix.shape[0]
    if _is_acyclic(matrix):
        return _round_radius(np.abs(matrix.diagonal()).max())
    radius = None
    if units > _MAX_DIRECT_UNITS:
        radius = _find_orthogonal_gain(matrix) or _run_arnoldi(matrix)
    if radius is None and units > _MAX_DIRECT_FALLBACK_UNITS:
        radius = _estimate_growth_rate(lambda x: matrix @ x, units)
    if radius is None:
        dense = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
        radius = np.abs(np.linalg.eigvals(dense)).max()
    return _round_radius(radius)


def compute_hadamard_radius(signs: np.ndarray) -> float:
    """Return the spectral radius of the square `Hadamard` weight with the column `signs`."""
    units = len(signs)
    if units.bit_count() == 1:
        return units**0.5
    if units <= _MAX_DIRECT_UNITS:
        return compute_spectral_radius(Hadamard(signs, units).to_dense() * 1.0)
    # Sylvester's matrix is the Kronecker product of two smaller ones.
    bits = units.bit_length()
    left, right = (scipy.linalg.hadamard(1 << n, np.float64) for n in (bits // 2, bits - bits // 2))
    padded = np.zeros(1 << bits)

    def multiply_vector(x: np.ndarray) -> np.ndarray:
        padded[:units] = signs * x
        return (left @ padded.reshape(len(left), -1) @ right).ravel()[:units]

    return _round_radius(_estimate_growth_rate(multiply_vector, units))


def _round_radius(radius: float) -> float:
    """Round to five digits, as later ones depend on the BLAS and could change a weight."""
    return float(f"{radius:.5g}")


def _draw_start_vector(units: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(units)


def _is_acyclic(matrix: RealMatrix) -> bool:
    """Return whether the only cycles are self-loops, where iteration finds false eigenvalues."""
    adjacency = matrix != 0
    if adjacency.sum(1).min() > 1:
        return False
    component_count, _ = scipy.sparse.csgraph.connected_components(adjacency, connection="strong")
    return bool(component_count == matrix.shape[0])


def _find_orthogonal_gain(matrix: RealMatrix) -> float | None:
    """Return `g` if `matrix` is `g` times an orthogonal matrix, such as a cycle, and else None."""
    x = _draw_start_vector(matrix.shape[0])
    gram_product = matrix.T @ (matrix @ x)
    squared_gain = gram_product @ x / (x @ x)
    is_orthogonal = np.abs(gram_product - squared_gain * x).max() < 1e-6 * squared_gain
    return squared_gain**0.5 if is_orthogonal else None


def _run_arnoldi(matrix: RealMatrix) -> float | None:
    """Return the spectral radius from ARPACK, or None if it does not converge."""
    norm = np.linalg.norm(matrix if isinstance(matrix, np.ndarray) else matrix.data)
    norm /= matrix.shape[0] ** 0.5
    if not norm:
        return 0.0
    # The largest eigenvalues of a random matrix have similar moduli, which a power separates.
    power = (scipy.sparse.linalg.aslinearoperator(matrix) / norm) ** _ARNOLDI_POWER
    try:
        eigenvalues = scipy.sparse.linalg.eigs(
            power, k=2, ncv=24, v0=_draw_start_vector(matrix.shape[0]), tol=1e-5,
            maxiter=_ARNOLDI_ITERATIONS, return_eigenvectors=False,
        )  # fmt: skip
    except scipy.sparse.linalg.ArpackError:
        return None
    return float(norm * np.abs(eigenvalues).max() ** (1 / _ARNOLDI_POWER))


def _estimate_growth_rate(multiply: Callable[[np.ndarray], np.ndarray], units: int) -> float:
    """Return the geometric mean gain over the second half of a power iteration (Gelfand)."""
    x, gains = _draw_start_vector(units), np.zeros(_POWER_ITERATIONS)
    for step in range(_POWER_ITERATIONS):
        x = multiply(x)
        gains[step] = np.linalg.norm(x)
        if not gains[step]:
            return 0.0
        x /= gains[step]
    return float(np.exp(np.log(gains[_POWER_ITERATIONS // 2 :]).mean()))
