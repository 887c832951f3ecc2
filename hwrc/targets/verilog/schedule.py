"""The folded shape's microcode, as passes over rows of a few instructions, and its memory map."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal

import numpy as np
from scipy import sparse

from hwrc.program.passes.allocation import AllocationRequest, allocate_first_fit
from hwrc.program.passes.liveness import compute_lifetimes
from hwrc.targets.verilog.plan import (
    Assignment,
    FeedbackLoop,
    HardwarePlan,
    LinearExpression,
    MeanExpression,
    ProductExpression,
    StoredVector,
    TableExpression,
    count_signed_bits,
    count_trailing_zeros,
    encode_signed_digits,
)

AddressingMode = Literal["diagonal", "dense", "sparse"]
OperandKind = Literal["zero", "value", "product", "table"]

_MAX_DIAGONALS = 4
"""Each diagonal costs instructions, so a matrix with more is stored by rows."""

_MAX_NARROW_BITS = 17


@dataclass(eq=False)
class Instruction:
    """Adds `±(operand << shift)` to a row's sum for each of its columns, one column per clock.

    The operand is an element of `source`, that element times a factor, or its entry in `table`.
    The arrays have one element for each clock in which the instruction runs, in order.
    """

    source: StoredVector | None
    rows: np.ndarray
    operand: OperandKind
    addressing: AddressingMode = "diagonal"
    first_column: int = 0
    columns: np.ndarray | None = None
    """Only for sparse addressing."""
    factors: np.ndarray | None = None
    """In a product, None means the element that the previous instruction read."""
    is_negated: np.ndarray | None = None
    shift: int = 0
    table: np.ndarray | None = None

    @property
    def operand_bits(self) -> int:
        if self.table is not None:
            return count_signed_bits(self.table.min(), self.table.max())
        return self.source.bits if self.source else 1

    @property
    def has_constant_magnitude(self) -> bool:
        """Whether the factors differ only in sign."""
        return self.factors is not None and self.is_negated is not None

    def expand_into_shifts(self) -> list["Instruction"]:
        """Return equivalent instructions that replace a factor of constant magnitude by shifts."""
        if self.factors is None or self.is_negated is None:
            return [self]
        unscaled = replace(self, operand="value", factors=None)
        return [
            replace(unscaled, shift=self.shift + shift, is_negated=self.is_negated ^ is_negative)
            for shift, is_negative in encode_signed_digits(int(self.factors[0]))
        ]


@dataclass(eq=False)
class RowPass:
    """Consecutive rows of an assignment or, with no assignment, the channels of an input sample."""

    target: StoredVector
    rows: range
    instructions: list[Instruction]
    assignment: Assignment | None = None
    stale_states: frozenset[StoredVector] = field(default_factory=frozenset)
    """States that still hold the previous sample's values, and so read as zero at the first."""

    @property
    def is_mean(self) -> bool:
        return bool(self.assignment and isinstance(self.assignment.expression, MeanExpression))

    @property
    def bias(self) -> np.ndarray:
        if self.assignment and isinstance(self.assignment.expression, LinearExpression):
            return self.assignment.expression.bias[self.rows]
        return np.zeros(len(self.rows), np.int64)

    @property
    def shift(self) -> np.ndarray:
        if self.assignment:
            return self.assignment.shift[self.rows]
        return np.zeros(len(self.rows), np.int64)


class FoldedSchedule:
    """Every pass in execution order, and the address of every vector.

    Vectors wider than `narrow_bits` lie in the first `wide_word_count` words, so that only those
    words need the upper bits.
    """

    def __init__(self, plan: HardwarePlan) -> None:
        self._output = plan.output
        loops = [item for item in plan.per_sample if isinstance(item, FeedbackLoop)]
        states = frozenset(state for loop in loops for state in loop.states)
        channels = range(plan.input.size)
        self.per_sample = [RowPass(plan.input, channels, [_make_no_op(channels)])]
        self.per_sequence: list[RowPass] = []
        stale_states = states
        for assignment in plan.assignments:
            section = self.per_sequence if assignment in plan.per_sequence else self.per_sample
            section.extend(_schedule_assignment(assignment, stale_states))
            stale_states -= {assignment.target}
        self.passes = self.per_sample + self.per_sequence
        if all(i.has_constant_magnitude for _, i in self.listing if i.operand == "product"):
            # With only ring and sign weights, a few more clocks remove the multiplier.
            for row_pass in self.passes:
                row_pass.instructions = [
                    shifted for i in row_pass.instructions for shifted in i.expand_into_shifts()
                ]
        self._allocate_vectors(states)

    @property
    def listing(self) -> list[tuple[RowPass, Instruction]]:
        """Every instruction in execution order, with its pass."""
        return [(row_pass, i) for row_pass in self.passes for i in row_pass.instructions]

    def is_output(self, row_pass: RowPass) -> bool:
        """Return whether the results of `row_pass` go to the output stream and not to memory."""
        return row_pass.target is self._output

    def is_wide(self, vector: StoredVector | None) -> bool:
        return vector is not None and vector.bits > self.narrow_bits

    def _allocate_vectors(self, states: frozenset[StoredVector]) -> None:
        """Assign each vector the lowest address that is free throughout its lifetime."""
        lifetimes = compute_lifetimes(
            [row_pass.target, *(i.source for i in row_pass.instructions if i.source)]
            for row_pass in self.passes
        )
        lifetimes |= dict.fromkeys(states, range(len(self.passes)))
        del lifetimes[self._output]
        self.word_bits = max(vector.bits for vector in lifetimes)
        self.narrow_bits = max(v.bits for v in lifetimes if v.bits <= _MAX_NARROW_BITS)
        vectors = sorted(lifetimes, key=lambda v: (not self.is_wide(v), -len(lifetimes[v])))
        addresses = allocate_first_fit(AllocationRequest(v.size, lifetimes[v]) for v in vectors)
        self.addresses = dict(zip(vectors, addresses, strict=True))
        ends = {vector: address + vector.size for vector, address in self.addresses.items()}
        self.word_count = max(ends.values())
        self.wide_word_count = max((ends[v] for v in ends if self.is_wide(v)), default=0)


def _make_no_op(rows: range) -> Instruction:
    return Instruction(None, np.array(rows), "zero")


def _schedule_assignment(
    assignment: Assignment, stale_states: frozenset[StoredVector]
) -> list[RowPass]:
    """Return the passes that compute all rows of `assignment`."""
    target, row_indices = assignment.target, np.arange(assignment.target.size)
    match assignment.expression:
        case ProductExpression(left, right):
            instructions = [
                Instruction(left, row_indices, "zero"),
                Instruction(right, row_indices, "product"),
            ]
        case TableExpression(index, values):
            instructions = [Instruction(index, row_indices, "table", table=values)]
        case MeanExpression(total, fraction_bits):
            instructions = [Instruction(total, row_indices, "value", shift=fraction_bits)]
        case LinearExpression() as expression:
            segments = _split_into_segments(expression)
            return [RowPass(target, *segment, assignment, stale_states) for segment in segments]
    return [RowPass(target, range(target.size), instructions, assignment, stale_states)]


def _split_into_segments(expression: LinearExpression) -> list[tuple[range, list[Instruction]]]:
    """Split the rows where a matrix or a diagonal begins or ends, and encode each segment."""
    terms = [
        (diagonal, vector)
        for matrix, vector in expression.terms
        for diagonal in _split_into_diagonals(matrix)
    ]
    boundaries = {0, expression.size}
    for matrix, _ in terms:
        nonzero_rows = np.flatnonzero(np.diff(matrix.indptr))
        boundaries |= {int(nonzero_rows[0]), int(nonzero_rows[-1]) + 1}
    segments = []
    for start, stop in pairwise(sorted(boundaries)):
        blocks = [(matrix[start:stop], vector) for matrix, vector in terms]
        instructions = [_encode_block(block, x, start) for block, x in blocks if block.nnz]
        segments.append((range(start, stop), instructions or [_make_no_op(range(start, stop))]))
    return segments


def _split_into_diagonals(matrix: sparse.csr_array) -> list[sparse.csr_array]:
    """Return one matrix per diagonal if there are few and they are nearly full, else `[matrix]`."""
    entries = matrix.tocoo()
    offsets = entries.col - entries.row
    distinct_offsets = np.unique(offsets)
    if len(distinct_offsets) > _MAX_DIAGONALS or min(matrix.shape) <= len(distinct_offsets):
        return [matrix]
    masks = [offsets == offset for offset in distinct_offsets]
    if 4 * matrix.nnz < 3 * sum(np.ptp(entries.row[mask]) + 1 for mask in masks):
        return [matrix]
    return [
        sparse.csr_array((entries.data[mask], (entries.row[mask], entries.col[mask])), matrix.shape)
        for mask in masks
    ]


def _encode_block(block: sparse.csr_array, source: StoredVector, first_row: int) -> Instruction:
    """Return the instruction for `block @ source`, in the cheapest addressing mode."""
    entries, row_count = block.tocoo(), block.shape[0]
    offsets, first_column, columns = entries.col - entries.row, int(entries.col.min()), None
    column_count = int(entries.col.max()) + 1 - first_column
    addressing: AddressingMode
    if np.ptp(offsets) == 0:
        addressing, first_column = "diagonal", int(offsets[0])
        rows, weights = np.arange(row_count), np.zeros(row_count, np.int64)
        weights[entries.row] = entries.data
    elif 2 * block.nnz >= row_count * column_count:
        addressing, rows = "dense", np.repeat(np.arange(row_count), column_count)
        weights = block[:, first_column : first_column + column_count].toarray().ravel()
    else:
        # A row cannot be skipped, so an empty one multiplies the first column by zero.
        empty_rows = np.flatnonzero(np.diff(block.indptr) == 0)
        insert_indices = block.indptr[empty_rows]
        addressing, rows = "sparse", np.insert(entries.row, insert_indices, empty_rows)
        columns = np.insert(entries.col - first_column, insert_indices, 0)
        weights = np.insert(entries.data, insert_indices, 0)

    shift = count_trailing_zeros(int(np.bitwise_or.reduce(weights)))
    factors, is_negated = weights >> shift, None
    if np.ptp(np.abs(factors)) == 0:
        factors, is_negated = np.abs(factors), factors < 0
    is_product = not np.all(factors == 1)
    return Instruction(
        source,
        rows + first_row,
        operand="product" if is_product else "value",
        addressing=addressing,
        first_column=first_column,
        columns=columns,
        factors=factors if is_product else None,
        is_negated=is_negated,
        shift=shift,
    )
