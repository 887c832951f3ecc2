"""Weights that store each of their non-zero entries."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import DTypeLike

from hwrc.errors import ProgramError
from hwrc.program.formats import Range, count_storage_bytes, to_int64_constant
from hwrc.program.limits import MAX_ELEMENTS
from hwrc.program.schema import stored_as
from hwrc.program.weights.base import Multiplier, Weight, count_multiplications, count_packed_bytes

_GATHER_COST = 64
"""Gathering one input takes about as long as this many steps of a dense product."""


@stored_as("Dense", "values")
@dataclass(frozen=True, eq=False)
class Dense(Weight):
    """Every entry stored."""

    values: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", to_int64_constant(self.values, "Dense.values", 2))
        self._check_shape()

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def to_dense(self, dtype: DTypeLike = np.int64) -> np.ndarray:
        return self.values.astype(dtype, copy=False)

    @property
    def range(self) -> Range:
        return Range.from_values(self.values)

    def compute_absolute_row_sums(self) -> np.ndarray:
        return np.abs(self.values).sum(axis=1)

    @property
    def parameter_count(self) -> int:
        return self.values.size

    @property
    def nbytes(self) -> int:
        return count_packed_bytes(self.values)

    @property
    def multiplication_count(self) -> int:
        return self.values.size


@stored_as("Sparse", "starts", "indices", "values", "columns")
@dataclass(frozen=True, eq=False)
class Sparse(Weight):
    """Compressed rows: row i holds `values[k]` at `indices[k]`, for k in `starts[i : i + 2]`."""

    starts: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    columns: int

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "starts", to_int64_constant(self.starts, "Sparse.starts", 1, MAX_ELEMENTS)
        )
        object.__setattr__(
            self, "indices", to_int64_constant(self.indices, "Sparse.indices", 1, MAX_ELEMENTS)
        )
        object.__setattr__(self, "values", to_int64_constant(self.values, "Sparse.values", 1))
        self._check_shape()
        ProgramError.require(
            self.starts[0] == 0
            and np.all(np.diff(self.starts) >= 0)
            and self.starts[-1] == self.indices.size == self.values.size,
            f"Sparse.starts must increase from 0 to the entry count; got {self.starts[0]} to "
            f"{self.starts[-1]}, {self.indices.size} indices and {self.values.size} values",
        )
        ProgramError.require(
            np.all((self.indices >= 0) & (self.indices < self.columns))
            and np.all(np.diff(self.get_row_indices() * self.columns + self.indices) > 0),
            f"Sparse.indices must be strictly increasing in each row, and below {self.columns}",
        )

    @staticmethod
    def from_dense(matrix: np.ndarray) -> "Sparse":
        rows, columns = np.nonzero(matrix)
        return Sparse.from_entries(rows, columns, matrix[rows, columns], matrix.shape)

    @staticmethod
    def from_entries(
        rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, ...]
    ) -> "Sparse":
        """Build a matrix of `shape` from distinct coordinates and their values, in any order."""
        order = np.argsort(rows * shape[1] + columns, kind="stable")
        starts = np.searchsorted(rows[order], np.arange(shape[0] + 1))
        return Sparse(starts, columns[order], values[order], shape[1])

    def to_sparse(self) -> "Sparse":
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return self.starts.size - 1, self.columns

    def get_row_indices(self) -> np.ndarray:
        """Return the row index of each stored value."""
        return np.repeat(np.arange(self.shape[0]), np.diff(self.starts))

    def to_dense(self, dtype: DTypeLike = np.int64) -> np.ndarray:
        matrix = np.zeros(self.shape, dtype)
        matrix[self.get_row_indices(), self.indices] = self.values
        return matrix

    @property
    def range(self) -> Range:
        return Range.from_values(self.values)

    def to_padded_rows(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Return indices and values `[rows, max_row_length]`, padded with zero weights.

        Returns `None` if the rows are so long that the dense product is faster than a gather.
        """
        max_row_length = max(int(np.diff(self.starts).max()), 1)
        if max_row_length * _GATHER_COST > self.columns:
            return None
        indices, values = np.zeros((2, self.shape[0], max_row_length), np.int64)
        rows = self.get_row_indices()
        positions = rows, np.arange(rows.size) - self.starts[rows]
        indices[positions], values[positions] = self.indices, self.values
        return indices, values

    def build_multiplier(self) -> Multiplier:
        if not (rows := self.to_padded_rows()):
            return super().build_multiplier()
        terms = list(zip(rows[0].T.copy(), rows[1].T.copy(), strict=True))
        return lambda x: reduce(np.add, (x[..., indices] * values for indices, values in terms))

    def compute_absolute_row_sums(self) -> np.ndarray:
        cumulative = np.concatenate([[0], np.cumsum(np.abs(self.values))])
        return np.diff(cumulative[self.starts])

    @property
    def parameter_count(self) -> int:
        return self.values.size

    @property
    def nbytes(self) -> int:
        return sum(map(count_storage_bytes, (self.starts, self.indices, self.values)))

    @property
    def multiplication_count(self) -> int:
        return count_multiplications(self.values)


@stored_as("Sign", "negative", "columns", "magnitude", "corrections")
@dataclass(frozen=True, eq=False)
class Sign(Weight):
    """`magnitude × ±1`, at one bit a weight, plus sparse `corrections`.

    `negative` is uint8 `[rows, ceil(columns / 8)]`. Bit `j % 8` of byte `j // 8`, counted from
    the least significant, is set where column j is negative.
    """

    negative: np.ndarray
    columns: int
    magnitude: int = 1
    corrections: Sparse | None = None

    def __post_init__(self) -> None:
        ProgramError.require(
            self.negative.dtype == np.uint8 and self.negative.ndim == 2,
            f"Sign.negative must be 2-D uint8; got {self.negative.dtype} {self.negative.shape}",
        )
        self._check_shape()
        ProgramError.require(
            self.negative.shape[1] == -(-self.columns // 8),
            f"Sign.negative has {self.negative.shape[1]} bytes a row for columns={self.columns}",
        )
        padding_bits = self.negative[:, -1].max() >> (self.columns - 1) % 8 + 1
        ProgramError.require(
            not padding_bits, "the bits of Sign.negative past the last column must be 0"
        )
        ProgramError.require(
            1 <= self.magnitude <= 1 << 16,
            f"Sign.magnitude must be from 1 to 65536; got {self.magnitude}",
        )
        ProgramError.require(
            self.corrections is None or self.corrections.shape == self.shape,
            f"Sign.corrections must have the shape {self.shape}",
        )

    @staticmethod
    def from_dense(matrix: np.ndarray, magnitude: int) -> "Sign":
        """Encode `matrix`, most of whose entries are ±`magnitude`."""
        negative = matrix < 0
        residual = matrix - np.where(negative, -magnitude, magnitude)
        packed = np.packbits(negative, axis=1, bitorder="little")
        corrections = Sparse.from_dense(residual) if residual.any() else None
        return Sign(packed, matrix.shape[1], magnitude, corrections)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.negative), self.columns

    def unpack_signs(self) -> np.ndarray:
        """Return ±1 as int8 `[rows, columns]`."""
        bits = np.unpackbits(self.negative, axis=1, count=self.columns, bitorder="little")
        return 1 - 2 * bits.astype(np.int8)

    def to_dense(self, dtype: DTypeLike = np.int64) -> np.ndarray:
        matrix = self.unpack_signs().astype(dtype, copy=False)
        matrix *= int(self.magnitude)
        if corrected := self.get_corrected_entries():
            matrix[corrected[:2]] = corrected[2]
        return matrix

    def get_corrected_entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """Return the rows, columns and final values of the entries that have a correction."""
        if not self.corrections:
            return None
        rows, columns = self.corrections.get_row_indices(), self.corrections.indices
        negative = self.negative[rows, columns // 8] >> columns % 8 & 1
        return rows, columns, (1 - 2 * negative) * self.magnitude + self.corrections.values

    @property
    def range(self) -> Range:
        corrected = self.get_corrected_entries()
        return Range.from_values(
            [-self.magnitude, self.magnitude, *(corrected[2] if corrected else ())]
        )

    def compute_absolute_row_sums(self) -> np.ndarray:
        sums = np.full(self.shape[0], self.magnitude * self.columns)
        return sums + self.corrections.compute_absolute_row_sums() if self.corrections else sums

    @property
    def parameter_count(self) -> int:
        return self.shape[0] * self.columns

    @property
    def nbytes(self) -> int:
        return self.negative.size + (self.corrections.nbytes if self.corrections else 0)

    @property
    def multiplication_count(self) -> int:
        scaling = self.shape[0] * count_multiplications(np.array([self.magnitude]))
        return scaling + (self.corrections.multiplication_count if self.corrections else 0)

    @property
    def addition_count(self) -> int:
        return self.parameter_count + (self.corrections.addition_count if self.corrections else 0)
