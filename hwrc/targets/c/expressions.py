"""Element-wise arithmetic as C statements, in int32 wherever the ranges allow."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hwrc.program import Range, Table
from hwrc.targets.c.memory import BufferView
from hwrc.targets.c.source import SourceBuilder
from hwrc.targets.c.syntax import INT32, INT64, format_integer, format_type, select_working_dtype


@dataclass(frozen=True)
class CExpression:
    """A C expression that needs no parentheses as an operand, with its value's range and type."""

    text: str
    range: Range
    dtype: np.dtype = INT32

    def format_as(self, dtype: np.dtype) -> str:
        """Return the text, with a cast if arithmetic in `dtype` needs a wider operand."""
        return f"(int64_t){self.text}" if dtype == INT64 != self.dtype else self.text


WeightedTerm = tuple[CExpression, CExpression | int]
"""An operand and the factor that multiplies it."""


@dataclass
class LoopBody:
    """The statements of a loop over the channel index `i`, and the buffers that they read.

    Each `emit_` method appends the definition of the local variable `name`, and returns it.
    """

    source: SourceBuilder
    statements: list[str] = field(default_factory=list)
    inputs: dict[str, BufferView] = field(default_factory=dict)

    def read_buffer(self, view: BufferView, value_range: Range) -> CExpression:
        """Add `view` to `inputs`, and return its element `i`."""
        return CExpression(f"{self.add_input(view)}[i]", value_range, view.dtype)

    def add_input(self, view: BufferView) -> str:
        """Add `view` to `inputs`, and return the name of its parameter."""
        name = view.buffer.name.removeprefix("state->")
        self.inputs[name] = view
        return name

    def read_constant(self, name: str, values: np.ndarray, is_packed: bool = False) -> CExpression:
        """Define the constant array `name`, and return its element `i`."""
        define = self.source.define_packed_array if is_packed else self.source.define_array
        array = define(name, values)
        return CExpression(array.format_element("i"), Range.from_values(values), array.dtype)

    def append_body(self, other: "LoopBody") -> None:
        """Append the statements and the inputs of `other`."""
        self.statements += other.statements
        self.inputs |= other.inputs

    def emit_variable(self, name: str, text: str, value_range: Range) -> CExpression:
        """Emit `name = text`, in the working type of `value_range`."""
        dtype = select_working_dtype(value_range)
        self.statements.append(f"const {format_type(dtype)} {name} = {text};")
        return CExpression(name, value_range, dtype)

    def emit_sum(self, name: str, terms: Sequence[WeightedTerm], sum_range: Range) -> CExpression:
        """Emit `Σ operand × factor`. A factor replaces a left shift, undefined for negatives."""
        dtype = select_working_dtype(sum_range)
        products = [
            operand.format_as(dtype) + ("" if factor == 1 else f" * {_format_factor(factor)}")
            for operand, factor in terms
        ]
        return self.emit_variable(name, " + ".join(products), sum_range)

    def emit_rescale(
        self, name: str, x: CExpression, shifts: np.ndarray | int, limits: Range
    ) -> CExpression:
        """Emit `round(x / 2**shift)` saturated to `limits`, for one shift or one per channel."""
        define_kernel = self.source.define_kernel
        min_shift, max_shift = int(np.min(shifts)), int(np.max(shifts))
        left_shift, right_shift = max(-min_shift, 0), max(min_shift, 0)
        widened = x.range.shift_left(left_shift)
        dtype = select_working_dtype(
            widened.max_magnitude + (1 << max(max_shift, 0)), 1 << left_shift
        )
        if min_shift != max_shift:
            kernel = define_kernel("round_shift" if right_shift else "round_signed_shift", dtype)
            shift_array = self.source.define_array(f"{name}_shifts", np.asarray(shifts))
            text = f"{kernel}({x.text}, {shift_array.format_element('i')})"
        elif right_shift:
            text = f"{define_kernel('round_shift', dtype)}({x.text}, {right_shift})"
        elif left_shift:
            text = f"{x.format_as(dtype)} * {format_integer(1 << left_shift)}"
        else:
            text = x.text
        rounded = Range(widened.low >> right_shift, -(-widened.high >> right_shift))
        if rounded.is_within(limits):
            return self.emit_variable(name, text, rounded)
        # A limit that the value cannot reach may not fit the working type.
        low, high = (
            limit if select_working_dtype(limit).itemsize <= dtype.itemsize else bound
            for limit, bound in ((limits.low, rounded.low), (limits.high, rounded.high))
        )
        full_range = (Range.signed if limits.low else Range.unsigned)(limits.bits)
        if dtype == INT32 and limits == full_range and limits.bits < 32:
            suffix = f"{'i' if limits.low else 'u'}{limits.bits}"
            text = f"{define_kernel('saturate', suffix, limits=limits)}({text})"
        else:
            bounds = f"{format_integer(low)}, {format_integer(high)}"
            text = f"{define_kernel('clamp', dtype)}({text}, {bounds})"
        return self.emit_variable(name, text, Range(max(low, rounded.low), min(high, rounded.high)))

    def emit_lookup(self, name: str, x: CExpression, table: Table, prefix: str = "") -> CExpression:
        """Emit `table(x)`. The table's array is named `<prefix><name>_table`."""
        array = self.source.define_table(f"{prefix}{name}_table", table)
        index = f"{x.text} + {-table.low}" if table.low else x.text
        if not table.shift:
            return self.emit_variable(name, array.format_element(index), table.range)
        max_slope = int(np.abs(np.diff(table.values)).max())
        work_dtype = select_working_dtype(max_slope + 1 << table.shift)
        kernel = self.source.define_kernel("interpolate_table", array.dtype, work_dtype)
        text = f"{kernel}({array.name}, {index}, {table.shift})"
        return self.emit_variable(name, text, table.range)


def _format_factor(factor: CExpression | int) -> str:
    return factor.text if isinstance(factor, CExpression) else format_integer(factor)
