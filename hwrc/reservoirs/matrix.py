"""A real matrix, quantized to a structured integer weight and a power-of-two scale."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import scipy.sparse

from hwrc.program import Dense, Hadamard, Ring, Sign, Sparse, Weight

RealMatrix: TypeAlias = np.ndarray | scipy.sparse.csr_array


def get_max_integer(bits: int) -> int:
    """Return the maximum of a symmetric signed range of `bits` bits. One bit represents ±1."""
    return max((1 << bits - 1) - 1, 1)


def choose_fraction_bits(max_magnitude: float, bits: int) -> int:
    """Return the most fraction bits with which `max_magnitude` rounds to at most `bits` bits."""
    if not max_magnitude:
        return 0
    return math.ceil(math.log2((get_max_integer(bits) + 0.5) / max_magnitude)) - 1


@dataclass(frozen=True, eq=False)
class QuantMatrix:
    """The real matrix `weight / 2**fraction_bits`."""

    weight: Weight
    fraction_bits: int = 0
    unrounded: RealMatrix | None = None
    """The weights of the float model, or None if they equal the quantized ones."""

    @staticmethod
    def from_real(real: RealMatrix, bits: int, fraction_bits: int | None = None) -> "QuantMatrix":
        """Quantize `real` to `bits` bits. A sparse matrix stays sparse, and 1 bit keeps signs."""
        values = real if isinstance(real, np.ndarray) else real.data
        if bits == 1:
            fraction_bits = choose_fraction_bits(np.abs(values).sum() / max(values.size, 1), 1)
            integers = np.sign(values).astype(np.int64)
        else:
            if fraction_bits is None:
                fraction_bits = choose_fraction_bits(np.abs(values).max(initial=0), bits)
            integers = np.rint(np.ldexp(values, fraction_bits)).astype(np.int64)
        weight: Weight
        if isinstance(real, np.ndarray):
            weight = Sign.from_dense(integers, 1) if bits == 1 else Dense(integers)
        else:
            is_nonzero = integers != 0
            row_starts = np.concatenate([[0], np.cumsum(is_nonzero)])[real.indptr]
            weight = Sparse(
                row_starts, real.indices[is_nonzero], integers[is_nonzero], real.shape[1]
            )
        return QuantMatrix(weight, fraction_bits, real)

    @property
    def shape(self) -> tuple[int, int]:
        return self.weight.shape

    def select_submatrix(self, rows: np.ndarray, columns: np.ndarray) -> "QuantMatrix":
        """Return the entries under the boolean masks `rows` and `columns`, at the same scale."""
        if rows.all() and columns.all():
            return self
        index = np.ix_(rows, columns)
        integers, unrounded = self.weight.to_dense()[index], None
        if self.unrounded is not None:
            unrounded = compact_matrix(self.to_dense(rounded=False)[index])
        weight: Weight
        if isinstance(self.weight, Sign | Hadamard):
            # A submatrix of a Hadamard matrix has no fast transform, but is still a sign matrix.
            weight = Sign.from_dense(integers, max(int(np.abs(integers).max()), 1))
        elif isinstance(self.weight, Dense):
            weight = Dense(integers)
        else:
            weight = Sparse.from_dense(integers)
        return QuantMatrix(weight, self.fraction_bits, unrounded)

    def to_dense(self, rounded: bool = True) -> np.ndarray:
        """Return the quantized matrix, or else the unrounded one, as a float64 array."""
        if rounded or self.unrounded is None:
            return self.weight.to_dense() * 2.0**-self.fraction_bits
        if isinstance(self.unrounded, np.ndarray):
            return self.unrounded
        return self.unrounded.toarray()


def convert_to_real(weight: Weight) -> RealMatrix:
    """Return the integers of `weight` as float64, in CSR format for a ring or a sparse weight."""
    if not isinstance(weight, Ring | Sparse):
        return weight.to_dense().astype(np.float64)
    sparse = weight.to_sparse()
    csr_arrays = sparse.values.astype(np.float64), sparse.indices, sparse.starts
    return scipy.sparse.csr_array(csr_arrays, sparse.shape)


def compact_matrix(matrix: RealMatrix | scipy.sparse.spmatrix) -> RealMatrix:
    """Return a float64 copy of `matrix`: CSR if its density is at most a third, else dense."""
    if scipy.sparse.issparse(matrix):
        sparse = scipy.sparse.csr_array(matrix, dtype=np.float64, copy=True)
        sparse.sum_duplicates()
        return sparse if 3 * sparse.nnz <= math.prod(sparse.shape) else sparse.toarray()
    dense = np.array(matrix, np.float64)
    return scipy.sparse.csr_array(dense) if 3 * np.count_nonzero(dense) <= dense.size else dense
