"""The intermediate form from which both hardware shapes are built: assignments to vectors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from hwrc.program import Range


def count_signed_bits(low: int, high: int) -> int:
    """Return the two's complement width of the integers from `low` to `high`."""
    return max(max(int(high), 0).bit_length(), max(-int(low) - 1, 0).bit_length()) + 1


def count_trailing_zeros(number: int) -> int:
    """Return the exponent of the largest power of two that divides `number`, or 0 for 0."""
    return max((number & -number).bit_length() - 1, 0)


def encode_signed_digits(weight: int) -> list[tuple[int, bool]]:
    """Return `(shift, is_negative)` for the fewest signed powers of two that sum to `weight`."""
    digits, remainder, shift = [], abs(weight), 0
    while remainder:
        if remainder & 1:
            # A run of ones is cheaper as a difference. A final pair costs the same either way,
            # and on an FPGA a subtraction also needs inverters.
            digit = -1 if remainder & 2 and remainder != 3 else 1
            digits.append((shift, (digit < 0) != (weight < 0)))
            remainder -= digit
        remainder, shift = remainder >> 1, shift + 1
    return digits


@dataclass(frozen=True, eq=False)
class StoredVector:
    """A vector of integers in registers or in memory. `name` only labels the signals."""

    name: str
    size: int
    range: Range

    @property
    def bits(self) -> int:
        return count_signed_bits(self.range.low, self.range.high)


@dataclass(frozen=True, eq=False)
class LinearExpression:
    """`Σ matrix @ vector + bias`, unevaluated. The matrices are int64 and store no zeros."""

    terms: tuple[tuple[sparse.csr_array, StoredVector], ...]
    bias: np.ndarray

    @staticmethod
    def from_vector(vector: StoredVector) -> "LinearExpression":
        identity = sparse.eye_array(vector.size, dtype=np.int64, format="csr")
        return LinearExpression(((identity, vector),), np.zeros(vector.size, np.int64))

    @staticmethod
    def concatenate(expressions: Sequence["LinearExpression"]) -> "LinearExpression":
        """Return an expression with the rows of each of `expressions`, in order."""
        ends = np.cumsum([expression.size for expression in expressions])
        first, *others = (
            x.apply_matrix(sparse.eye_array(ends[-1], x.size, k=x.size - end, dtype=np.int64))
            for x, end in zip(expressions, ends, strict=True)
        )
        return sum(others, first)

    @property
    def size(self) -> int:
        return self.bias.size

    @property
    def is_selection(self) -> bool:
        """Whether each row is at most one stored value plus a constant, and so needs no logic."""
        term_counts = sum(np.diff(matrix.indptr) for matrix, _ in self.terms)
        return np.max(term_counts) <= 1 and all(np.all(m.data == 1) for m, _ in self.terms)

    def __add__(self, other: "LinearExpression") -> "LinearExpression":
        return LinearExpression(self.terms + other.terms, self.bias + other.bias)

    def __sub__(self, other: "LinearExpression") -> "LinearExpression":
        return self + other.scale_rows(-1)

    def add_constant(self, constant: ArrayLike) -> "LinearExpression":
        return LinearExpression(self.terms, self.bias + constant)

    def apply_matrix(self, matrix: sparse.sparray) -> "LinearExpression":
        """Return `matrix @ self`."""
        terms = [((matrix @ inner).tocsr().sorted_indices(), x) for inner, x in self.terms]
        return LinearExpression(tuple(term for term in terms if term[0].nnz), matrix @ self.bias)

    def scale_rows(self, gains: ArrayLike) -> "LinearExpression":
        """Multiply by `gains`, a scalar or one value for each row."""
        diagonal = np.broadcast_to(gains, self.size)
        return self.apply_matrix(sparse.diags_array(diagonal, dtype=np.int64))

    def compute_bounds(self) -> tuple[int, int]:
        """Return the minimum and maximum over all rows."""
        low = high = self.bias.astype(object)
        for matrix, vector in self.terms:
            positive_sums = matrix.maximum(0).sum(axis=1).astype(object)
            negative_sums = matrix.minimum(0).sum(axis=1).astype(object)
            low = low + positive_sums * vector.range.low + negative_sums * vector.range.high
            high = high + positive_sums * vector.range.high + negative_sums * vector.range.low
        return low.min(), high.max()


@dataclass(frozen=True, eq=False)
class ProductExpression:
    """The elementwise product `left × right`."""

    left: StoredVector
    right: StoredVector

    @property
    def size(self) -> int:
        return self.left.size

    def compute_bounds(self) -> tuple[int, int]:
        left, right = self.left.range, self.right.range
        corners = [a * b for a in (left.low, left.high) for b in (right.low, right.high)]
        return (0 if self.left is self.right else min(corners)), max(corners)


@dataclass(frozen=True, eq=False)
class TableExpression:
    """The table lookup `values[index − index.range.low]`."""

    index: StoredVector
    values: np.ndarray

    @property
    def size(self) -> int:
        return self.index.size

    def compute_bounds(self) -> tuple[int, int]:
        return int(self.values.min()), int(self.values.max())


@dataclass(frozen=True, eq=False)
class MeanExpression:
    """`round((total << fraction_bits) / sample count)`, for a non-negative `total`."""

    total: StoredVector
    fraction_bits: int

    @property
    def size(self) -> int:
        return self.total.size

    def compute_bounds(self) -> tuple[int, int]:
        """Return the minimum and maximum of the dividend."""
        return 0, self.total.range.high << self.fraction_bits


Expression = LinearExpression | ProductExpression | TableExpression | MeanExpression


@dataclass(frozen=True, eq=False)
class Assignment:
    """`target = round(expression / 2**shift)`, ties to even, with one shift for each row.

    If `is_saturating`, the result is clipped to `target.range`. Otherwise it is known to fit.
    """

    target: StoredVector
    expression: Expression
    shift: np.ndarray
    is_saturating: bool


@dataclass(frozen=True, eq=False)
class FeedbackLoop:
    """Assignments that update `states`, which are zero at the start of a sequence.

    Until a state is assigned, reading it gives its value from the previous sample.
    """

    states: tuple[StoredVector, ...]
    assignments: tuple[Assignment, ...]


@dataclass(frozen=True, eq=False)
class HardwarePlan:
    """A lowered program. `output` is the target of its last assignment."""

    input: StoredVector
    output: StoredVector
    per_sample: tuple[Assignment | FeedbackLoop, ...]
    per_sequence: tuple[Assignment, ...]
    """The assignments after pooling. Empty if the model has an output for every sample."""
    max_steps: int | None
    """The longest sequence that the means can sum, or None without a mean."""
    output_hop: int
    """The number of samples between results, or 0 for one result per sequence."""
    output_enable: StoredVector | None
    """With a hop above 1, the flag that ends each hop. A sequence's end also gives a result."""

    @property
    def is_pooled(self) -> bool:
        return bool(self.per_sequence)

    @property
    def assignments(self) -> list[Assignment]:
        """Every assignment in execution order, including those inside loops."""
        return [
            assignment
            for item in (*self.per_sample, *self.per_sequence)
            for assignment in (item.assignments if isinstance(item, FeedbackLoop) else [item])
        ]

    @property
    def quotient_bits(self) -> int:
        """The width of the widest mean, or 0 without a mean."""
        means = [a for a in self.per_sequence if isinstance(a.expression, MeanExpression)]
        return max((mean.target.range.bits for mean in means), default=0)
