"""Weights whose entries follow from a rule and a few vectors."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from hwrc.errors import ProgramError
from hwrc.program.formats import Range, to_int64_constant
from hwrc.program.schema import stored_as
from hwrc.program.weights.base import Multiplier, Weight, count_multiplications, count_packed_bytes
from hwrc.program.weights.stored import Sparse


@stored_as("Ring", "offsets", "values")
@dataclass(frozen=True, eq=False)
class Ring(Weight):
    """Cyclic diagonals: `y[i] = Σₖ values[k, i] × x[(i − offsets[k]) mod n]`.

    Offset 1 is a simple cycle. Offset 0 is a gain per channel.
    """

    offsets: tuple[int, ...]
    values: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", to_int64_constant(self.values, "Ring.values", 2))
        self._check_shape()
        ProgramError.require(
            0 < len(self.offsets) == len(set(self.offsets)) == len(self.values)
            and all(0 <= offset < self.shape[0] for offset in self.offsets),
            f"Ring.offsets needs {len(self.values)} distinct offsets below its size "
            f"{self.shape[0]}; got {self.offsets}",
        )

    @staticmethod
    def from_diagonal(gains: np.ndarray) -> "Ring":
        return Ring((0,), gains[None])

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[1], self.values.shape[1]

    def to_dense(self, dtype: DTypeLike = np.int64) -> np.ndarray:
        return self.to_sparse().to_dense(dtype)

    def to_sparse(self) -> Sparse:
        """Return the non-zero entries as compressed rows."""
        diagonals, rows = np.nonzero(self.values)
        columns = (rows - np.array(self.offsets)[diagonals]) % self.shape[1]
        return Sparse.from_entries(rows, columns, self.values[diagonals, rows], self.shape)

    @property
    def range(self) -> Range:
        return Range.from_values(self.values)

    def build_multiplier(self) -> Multiplier:
        size = self.shape[0]
        terms = list(zip(self.offsets, self.values, strict=True))

        def multiply(x: np.ndarray) -> np.ndarray:
            repeated, y = np.concatenate([x, x], axis=-1), np.zeros_like(x)
            for offset, values in terms:
                y += repeated[..., size - offset : 2 * size - offset] * values
            return y

        return multiply

    def compute_absolute_row_sums(self) -> np.ndarray:
        return np.abs(self.values).sum(axis=0)

    @property
    def parameter_count(self) -> int:
        return self.values.size

    @property
    def nbytes(self) -> int:
        return sum(count_packed_bytes(diagonal) for diagonal in self.values)

    @property
    def multiplication_count(self) -> int:
        return sum(count_multiplications(diagonal) for diagonal in self.values)


@stored_as("Hadamard", "signs", "rows", "gain")
@dataclass(frozen=True, eq=False)
class Hadamard(Weight):
    """`gain × H × diag(signs)`, with Sylvester's `H[i, j] = (−1)^popcount(i & j)`.

    The fast transform pads its input with zeros to `order`, and keeps the first `rows` outputs.
    """

    signs: np.ndarray
    rows: int
    gain: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "signs", to_int64_constant(self.signs, "Hadamard.signs", 1, 1))
        self._check_shape()
        ProgramError.require(self.signs.all(), "Hadamard.signs must be ±1; got a 0")
        ProgramError.require(
            1 <= self.gain <= 1 << 16, f"Hadamard.gain must be from 1 to 65536; got {self.gain}"
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.signs.size

    @property
    def transform_length(self) -> int:
        """The transform's length, a power of two."""
        return 1 << (max(self.shape) - 1).bit_length()

    def to_dense(self, dtype: DTypeLike = np.int64) -> np.ndarray:
        rows, columns = (np.arange(size, dtype=np.int32) for size in self.shape)
        odd = np.bitwise_count(rows[:, None] & columns) & 1
        first_row = self.gain * self.signs
        return np.where(odd, (-first_row).astype(dtype), first_row.astype(dtype))

    @property
    def range(self) -> Range:
        return Range(-self.gain, self.gain)

    def build_multiplier(self) -> Multiplier:
        def apply_transform(x: np.ndarray) -> np.ndarray:
            y = np.zeros((*x.shape[:-1], self.transform_length), np.int64)
            y[..., : self.signs.size] = x * self.signs
            for level in range(self.transform_length.bit_length() - 1):
                a, b = y.reshape(-1, 2, 1 << level).swapaxes(0, 1)
                a[...], b[...] = a + b, a - b
            return y[..., : self.rows] * self.gain

        return apply_transform

    def compute_absolute_row_sums(self) -> np.ndarray:
        return np.full(self.rows, self.gain * self.signs.size)

    @property
    def parameter_count(self) -> int:
        return self.signs.size

    @property
    def nbytes(self) -> int:
        return -(-self.signs.size // 8)

    @property
    def multiplication_count(self) -> int:
        return self.rows * count_multiplications(np.array([self.gain]))

    @property
    def addition_count(self) -> int:
        return self.transform_length * (self.transform_length.bit_length() - 1)


@stored_as("Cosine", "wave", "steps", "phases", "columns")
@dataclass(frozen=True, eq=False)
class Cosine(Weight):
    """A filter bank read from one period of a wave: `W[i, j] = wave[(steps[i] j + phases[i]) % n]`.

    The wave's length n is a power of two, so the modulus is a mask.
    """

    wave: np.ndarray
    steps: np.ndarray
    phases: np.ndarray
    columns: int

    def __post_init__(self) -> None:
        for name in ("wave", "steps", "phases"):
            object.__setattr__(
                self, name, to_int64_constant(getattr(self, name), f"Cosine.{name}", 1)
            )
        self._check_shape()
        ProgramError.require(
            self.wave.size.bit_count() == 1,
            f"the length of Cosine.wave must be a power of two; got {self.wave.size}",
        )
        ProgramError.require(
            self.steps.shape == self.phases.shape
            and all(np.all((a >= 0) & (a < self.wave.size)) for a in (self.steps, self.phases)),
            f"Cosine.steps and Cosine.phases need one value per row, below {self.wave.size}",
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.steps.size, self.columns

    def to_dense(self, dtype: DTypeLike = np.int64) -> np.ndarray:
        return np.array(list(self._generate_rows(dtype)))

    def _generate_rows(self, dtype: DTypeLike) -> Iterator[np.ndarray]:
        wave, columns = self.wave.astype(dtype), np.arange(self.columns)
        for step, phase in zip(self.steps, self.phases, strict=True):
            yield wave[(step * columns + phase) & (wave.size - 1)]

    @property
    def range(self) -> Range:
        return Range.from_values(self.wave)

    def compute_absolute_row_sums(self) -> np.ndarray:
        return np.array([np.abs(row).sum() for row in self._generate_rows(np.int64)])

    @property
    def parameter_count(self) -> int:
        return self.wave.size

    @property
    def nbytes(self) -> int:
        return sum(count_packed_bytes(a) for a in (self.wave, self.steps, self.phases))

    @property
    def multiplication_count(self) -> int:
        return self.steps.size * self.columns

    @property
    def addition_count(self) -> int:
        return self.multiplication_count
