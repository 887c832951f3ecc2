"""The builder of a `HardwarePlan`. Sums stay unevaluated until their value is needed."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from hwrc.program import (
    Hadamard,
    Pool,
    Program,
    Range,
    Ring,
    Sign,
    Sparse,
    Table,
    Weight,
)
from hwrc.targets.verilog.plan import (
    Assignment,
    Expression,
    FeedbackLoop,
    LinearExpression,
    ProductExpression,
    StoredVector,
    TableExpression,
)

_MIN_FAST_HADAMARD_ORDER = 64
"""From this order on, butterflies take fewer clocks than the matrix, and few more bits."""

LoweredValue = LinearExpression | ProductExpression
as_linear = LinearExpression.from_vector


def find_pooled_values(program: Program) -> set[int]:
    """Return the values that depend on a `Pool`, and so exist only at the end of a sequence."""
    pooled_values: set[int] = set()
    for value, node in enumerate(program.nodes, 1):
        if isinstance(node.op, Pool) or pooled_values.intersection(node.inputs):
            pooled_values.add(value)
    return pooled_values


def _split_weight(weight: Weight) -> list[sparse.csr_array]:
    """Return matrices that sum to `weight`, each with its own structure."""
    match weight:
        case Sparse() | Ring():
            csr = weight.to_sparse()
            return [sparse.csr_array((csr.values, csr.indices, csr.starts), csr.shape, copy=True)]
        case Sign(corrections=Sparse() as corrections):
            signs = weight.unpack_signs().astype(np.int64) * weight.magnitude
            return [sparse.csr_array(signs), *_split_weight(corrections)]
    return [sparse.csr_array(weight.to_dense())]


class PlanBuilder:
    """Collects the assignments of a plan. `values` has the expression of each program value."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.input = StoredVector("sample", program.types[0].channels, program.types[0].range)
        self.values: dict[int, LoweredValue] = {0: as_linear(self.input)}
        self.per_sample: list[Assignment | FeedbackLoop] = []
        self.per_sequence: list[Assignment] = []
        self.current_section: list = self.per_sample
        self.mean_step_limits: list[int] = []
        self.phase_counters: dict[int, StoredVector] = {}
        """The counter of samples for each modulus in use."""
        self.pooled_values = find_pooled_values(program)

    def select_section(self, value: int) -> None:
        """Append later assignments to the section that runs at the rate of `value`."""
        is_pooled = value in self.pooled_values
        self.current_section = self.per_sequence if is_pooled else self.per_sample

    def assign_vector(
        self,
        target: StoredVector,
        expression: Expression,
        shift: ArrayLike = 0,
        is_saturating: bool = False,
    ) -> StoredVector:
        """Append `target = expression >> shift` to the current section, and return `target`."""
        shifts = np.broadcast_to(shift, target.size)
        self.current_section.append(Assignment(target, expression, shifts, is_saturating))
        return target

    def add_vector(
        self,
        name: str,
        expression: Expression,
        bounds: Range,
        shift: ArrayLike = 0,
        is_saturating: bool = False,
    ) -> StoredVector:
        """Assign `expression >> shift` to a new vector with the range `bounds`, and return it."""
        target = StoredVector(name, expression.size, bounds)
        return self.assign_vector(target, expression, shift, is_saturating)

    @contextmanager
    def open_loop(self, *states: StoredVector) -> Iterator[None]:
        """Collect the block's assignments into a `FeedbackLoop` that updates `states`."""
        self.current_section = []
        yield
        self.per_sample.append(FeedbackLoop(states, tuple(self.current_section)))
        self.current_section = self.per_sample

    def materialize_value(self, value: int) -> StoredVector:
        """Return the vector that holds `value`, and assign one on first use."""
        expression = self.values[value]
        if isinstance(expression, LinearExpression) and len(expression.terms) == 1:
            ((matrix, vector),) = expression.terms
            has_unit_diagonal = expression.size == vector.size and np.all(matrix.diagonal() == 1)
            if has_unit_diagonal and expression.is_selection and not expression.bias.any():
                return vector
        self.select_section(value)
        name = self.program.nodes[value - 1].name
        vector = self.add_vector(name, expression, self.program.types[value].range)
        self.values[value] = as_linear(vector)
        return vector

    def get_linear(self, value: int) -> LinearExpression:
        """Return `value` as a linear expression, materializing it if it is a product."""
        expression = self.values[value]
        if isinstance(expression, LinearExpression):
            return expression
        return as_linear(self.materialize_value(value))

    def apply_weight(self, name: str, weight: Weight, x: LinearExpression) -> LinearExpression:
        """Return `weight @ x`. A large Hadamard weight becomes levels of butterflies."""
        if not isinstance(weight, Hadamard) or weight.transform_length < _MIN_FAST_HADAMARD_ORDER:
            first, *others = (x.apply_matrix(matrix) for matrix in _split_weight(weight))
            return sum(others, first)
        order = weight.transform_length
        x = x.scale_rows(weight.signs).apply_matrix(sparse.eye_array(order, x.size, dtype=np.int64))
        for level in range(order.bit_length() - 1):
            pairs = sparse.kron([[1, 1], [1, -1]], sparse.eye_array(1 << level), "csr")
            butterflies = sparse.kron(sparse.eye_array(order >> level + 1), pairs, "csr")
            x = x.apply_matrix(butterflies.astype(np.int64))
            bounds = Range.from_values(x.compute_bounds())
            x = as_linear(self.add_vector(f"{name}_level{level}", x, bounds))
        x = x.apply_matrix(sparse.eye_array(weight.rows, order, dtype=np.int64))
        return x.scale_rows(weight.gain)

    def read_table(self, name: str, index: StoredVector, values: np.ndarray) -> StoredVector:
        return self.add_vector(name, TableExpression(index, values), Range.from_values(values))

    def apply_table(self, name: str, table: Table, x: StoredVector) -> LinearExpression:
        """Return `table(x)`: a direct lookup, or linear interpolation if the table has a shift."""
        if not table.shift:
            values = table(np.arange(x.range.low, x.range.high + 1))
            return as_linear(self.read_table(name, x, values))
        segment_width, offset = 1 << table.shift, as_linear(x).add_constant(-table.low)
        # Rounding `(2 × offset + 1 − width) / (2 × width)` to nearest is flooring `offset / width`.
        centred = offset.scale_rows(2).add_constant(1 - segment_width)
        segments = Range(0, table.values.size - 2)
        index = self.add_vector(f"{name}_piece", centred, segments, table.shift + 1)
        remainder = offset - as_linear(index).scale_rows(segment_width)
        fraction = self.add_vector(f"{name}_fraction", remainder, Range(0, segment_width - 1))
        slope = self.read_table(f"{name}_slope", index, np.diff(table.values))
        product = ProductExpression(slope, fraction)
        increment = self.add_vector(f"{name}_rise", product, slope.range, table.shift)
        base = self.read_table(f"{name}_base", index, table.values[:-1])
        return as_linear(base) + as_linear(increment)
