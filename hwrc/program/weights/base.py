"""The interface of a weight matrix."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from hwrc.errors import ProgramError
from hwrc.program.formats import Range, get_packed_bit_width
from hwrc.program.limits import MAX_CHANNELS, MAX_ELEMENTS, check_limit

Multiplier = Callable[[np.ndarray], np.ndarray]
"""Maps int64 `[..., columns]` to int64 `[..., rows]`."""

_BLOCK_ELEMENTS = 1 << 20
"""The number of matrix entries that are converted to a wider dtype at a time."""


def count_packed_bytes(values: np.ndarray) -> int:
    """Return the bytes that `values` take at their packed width."""
    return -(-values.size * get_packed_bit_width(values) // 8)


def count_multiplications(values: np.ndarray) -> int:
    """Return the multiplications by the constants `values`: 0 if all are powers of two."""
    magnitudes = np.abs(values)
    return int(np.count_nonzero(values)) if np.any(magnitudes & (magnitudes - 1)) else 0


class Weight(ABC):
    """An integer matrix `[rows, columns]`, which maps `columns` channels to `rows` channels."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @abstractmethod
    def to_dense(self, dtype: DTypeLike = np.int64) -> np.ndarray:
        """Return the full matrix in `dtype`, which must hold `range`."""

    @property
    @abstractmethod
    def range(self) -> Range:
        """A range that holds every entry."""

    @abstractmethod
    def compute_absolute_row_sums(self) -> np.ndarray:
        """Return each row's bound on every partial sum, in any order, for inputs within ±1."""

    @property
    @abstractmethod
    def parameter_count(self) -> int:
        """Stored weights, without indices."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """Stored bytes, with indices."""

    @property
    @abstractmethod
    def multiplication_count(self) -> int:
        """Multiplications in one product with a vector. Shifts and negations do not count."""

    @property
    def addition_count(self) -> int:
        """Additions and subtractions in one product with a vector."""
        return self.parameter_count

    def build_multiplier(self) -> Multiplier:
        """Return a function that computes the exact product `W x`, for repeated calls."""
        rows, columns = self.shape
        block_rows = max(_BLOCK_ELEMENTS // columns, 1)
        matrix = self.to_dense(np.float64 if rows <= block_rows else self.range.dtype)
        max_row_sum = int(self.compute_absolute_row_sums().max())

        def multiply(x: np.ndarray) -> np.ndarray:
            # NumPy's float products are many times faster, and exact while every sum fits 53 bits.
            dtype = (
                np.float64 if max_row_sum * int(np.abs(x).max(initial=0)) <= 1 << 53 else np.int64
            )
            vectors = x.reshape(-1, columns).astype(dtype, copy=False)
            y = np.empty((len(vectors), rows), np.int64)
            for row in range(0, rows, block_rows):
                block = matrix[row : row + block_rows].astype(dtype, copy=False)
                y[:, row : row + block_rows] = vectors @ block.T
            return y.reshape(*x.shape[:-1], rows)

        return multiply

    def _check_shape(self) -> None:
        rows, columns = self.shape
        ProgramError.require(
            rows > 0 and columns > 0,
            f"a weight needs at least one row and one column; got {self.shape}",
        )
        check_limit(max(rows, columns), MAX_CHANNELS, "rows or columns in a weight")
        check_limit(rows * columns, MAX_ELEMENTS, f"entries in a {rows:,} × {columns:,} weight")
