"""Recurrent matrices and fixed random projections, each stored in its own weight structure.

A matrix whose entries share one or two magnitudes stores them with 8 bits regardless of `bits`,
because they set the spectral radius and take negligible space.
"""

import numpy as np
import scipy.sparse

from hwrc.errors import SettingsError
from hwrc.program import Hadamard, Ring, Sign
from hwrc.reservoirs.matrix import QuantMatrix, RealMatrix, choose_fraction_bits, compact_matrix
from hwrc.reservoirs.spectrum import compute_hadamard_radius, compute_spectral_radius

_MAGNITUDE_BITS = 8
_REWIRED_FRACTION = 0.1


def build_recurrent_matrix(
    topology: str,
    units: int,
    radius: float,
    rng: np.random.Generator,
    *,
    connectivity: float = 0.1,
    bits: int = 8,
) -> QuantMatrix:
    """Return a `[units, units]` matrix of `topology` with the spectral radius `radius`."""
    if topology == "ring" or not radius or units == 1:
        return build_ring_matrix(units, radius)
    if topology == "vir":
        return build_vir_matrix(units, radius, rng)
    if topology == "sign":
        signs = draw_signs((units, units), rng)
        return _build_sign_matrix(signs, radius / _compute_nonzero_radius(signs.astype(np.float64)))
    if topology == "hadamard":
        signs = draw_signs(units, rng)
        return _build_hadamard_matrix(signs, units, radius / compute_hadamard_radius(signs))
    if topology == "jumps":
        real, bits = build_cycle_with_jumps(units), _MAGNITUDE_BITS
    else:
        draw_matrix = {"sparse": _draw_sparse, "small-world": _draw_small_world}[topology]
        real = draw_matrix(units, units, connectivity, rng)
    return QuantMatrix.from_real(scale_to_radius(real, radius), bits)


def build_projection(
    structure: str,
    shape: tuple[int, int],
    gain: float,
    rng: np.random.Generator,
    *,
    connectivity: float = 0.1,
    bits: int = 8,
) -> QuantMatrix:
    """Return a random matrix of `structure` whose rows have an L2 norm of about `gain`."""
    row_count, column_count = shape
    magnitude = gain / column_count**0.5
    if structure == "sign":
        return _build_sign_matrix(draw_signs(shape, rng), magnitude)
    if structure == "hadamard":
        return _build_hadamard_matrix(draw_signs(column_count, rng), row_count, magnitude)
    if structure == "sparse":
        scale = gain * (3 / _count_row_entries(column_count, connectivity)) ** 0.5
        return QuantMatrix.from_real(_draw_sparse(*shape, connectivity, rng) * scale, bits)
    return QuantMatrix.from_real(rng.uniform(-1, 1, shape) * (magnitude * 3**0.5), bits)


def build_ring_matrix(units: int, radius: float) -> QuantMatrix:
    """Return Rodan and Tiňo's simple cycle: each unit feeds the next with the weight `radius`."""
    integer, fraction_bits = _quantize_magnitude(radius)
    return QuantMatrix(Ring((1 % units,), np.full((1, units), integer)), fraction_bits)


def build_cycle_with_jumps(units: int) -> RealMatrix:
    """Return a cycle of weight 1, with two-way jumps of weight 0.5 between every √units-th unit."""
    matrix = scipy.sparse.lil_array((units, units))
    indices = np.arange(units)
    hubs = indices[:: max(round(units**0.5), 2)]
    matrix[hubs, np.roll(hubs, 1)] = matrix[np.roll(hubs, 1), hubs] = 0.5
    matrix[indices, np.roll(indices, 1)] = 1
    return compact_matrix(matrix)


def build_vir_matrix(
    units: int,
    radius: float,
    rng: np.random.Generator,
    *,
    cycle_weight: float = 0.05,
    jump_weight: float = 0.5,
    base_weight: float = 0.08,
    jump_size: int = 137,
) -> QuantMatrix:
    """Return the ViR paper's nearly complete topology (section 3.1), as signs and corrections.

    Every weight is ±`base_weight`, except the cycle (Eq. 1), the two-way jumps (Eq. 2) and one
    symmetric pair of zeros. The defaults are its Table 1. A jump spans at most half the cycle.
    """
    real = np.full((units, units), base_weight)
    indices = np.arange(units)
    real[indices, np.roll(indices, 1)] = cycle_weight
    hubs = indices[:: max(min(jump_size, units // 2), 2)]
    real[hubs[:-1], hubs[1:]] = real[hubs[1:], hubs[:-1]] = jump_weight
    if units > 2:
        pair = rng.choice(units, 2, replace=False)
        real[pair, pair[::-1]] = 0
    real *= draw_signs(real.shape, rng)
    scale = radius / _compute_nonzero_radius(real)
    max_weight = max(cycle_weight, jump_weight, base_weight)
    fraction_bits = choose_fraction_bits(scale * max_weight, _MAGNITUDE_BITS)
    scale *= 2.0**fraction_bits
    # The base weight has few bits, so rounding it up could raise the spectral radius above 1.
    magnitude = max(int(base_weight * scale), 1)
    integers = np.rint(real * (magnitude / base_weight)).astype(np.int64)
    return QuantMatrix(Sign.from_dense(integers, magnitude), fraction_bits)


def build_leaks(units: int, max_leak: float, time_scales: int) -> np.ndarray:
    """Return one leak per unit, in `time_scales` equal groups that halve from `max_leak`."""
    return np.maximum(max_leak * 0.5 ** (np.arange(units) * time_scales // units), 1 / 256)


def scale_to_radius(matrix: RealMatrix, radius: float) -> RealMatrix:
    """Return the multiple of `matrix` whose spectral radius is `radius`."""
    return matrix * (radius / _compute_nonzero_radius(matrix))


def draw_signs(shape: int | tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Return random int8 values of ±1."""
    return 1 - 2 * rng.integers(0, 2, shape, np.int8)


def _compute_nonzero_radius(matrix: RealMatrix) -> float:
    radius = compute_spectral_radius(matrix)
    SettingsError.require(
        radius > 1e-6 * abs(matrix).max(),
        f"the recurrent matrix of {matrix.shape[0]} units has a spectral radius of zero, so it "
        "cannot be rescaled; increase units or connectivity, or use another seed",
    )
    return radius


def _quantize_magnitude(magnitude: float) -> tuple[int, int]:
    """Return `magnitude` as an integer of `_MAGNITUDE_BITS` bits, and its fraction bits."""
    fraction_bits = choose_fraction_bits(magnitude or 0.75, _MAGNITUDE_BITS)
    return round(magnitude * 2.0**fraction_bits), fraction_bits


def _build_sign_matrix(signs: np.ndarray, magnitude: float) -> QuantMatrix:
    integer, fraction_bits = _quantize_magnitude(magnitude)
    negative = np.packbits(signs < 0, axis=1, bitorder="little")
    return QuantMatrix(Sign(negative, signs.shape[1], integer), fraction_bits)


def _build_hadamard_matrix(signs: np.ndarray, row_count: int, magnitude: float) -> QuantMatrix:
    integer, fraction_bits = _quantize_magnitude(magnitude)
    return QuantMatrix(Hadamard(signs, row_count, integer), fraction_bits)


def _count_row_entries(column_count: int, connectivity: float) -> int:
    return max(round(column_count * connectivity), 1)


def _draw_weights(indices: np.ndarray, column_count: int, rng: np.random.Generator) -> RealMatrix:
    """Return a matrix with uniform weights at the column `indices` `[rows, entries per row]`."""
    row_starts = np.arange(len(indices) + 1) * indices.shape[1]
    csr_arrays = rng.uniform(-1, 1, indices.size), indices.ravel(), row_starts
    return compact_matrix(scipy.sparse.csr_array(csr_arrays, (len(indices), column_count)))


def _draw_sparse(
    row_count: int, column_count: int, connectivity: float, rng: np.random.Generator
) -> RealMatrix:
    """Return a matrix with equally many entries in each row, so that every unit has an input."""
    entry_count = _count_row_entries(column_count, connectivity)
    indices = [rng.choice(column_count, entry_count, replace=False) for _ in range(row_count)]
    return _draw_weights(np.array(indices), column_count, rng)


def _draw_small_world(
    row_count: int, column_count: int, connectivity: float, rng: np.random.Generator
) -> RealMatrix:
    """Return a Watts–Strogatz matrix: a ring lattice with `_REWIRED_FRACTION` of edges rewired."""
    offsets = np.arange(1, max(_count_row_entries(column_count, connectivity) // 2, 1) + 1)
    indices = (np.arange(row_count)[:, None] + np.concatenate([-offsets, offsets])) % column_count
    is_rewired = rng.random(indices.shape) < _REWIRED_FRACTION
    indices[is_rewired] = rng.integers(0, column_count, is_rewired.sum())
    return _draw_weights(indices, column_count, rng)
