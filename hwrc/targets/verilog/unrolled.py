"""The unrolled shape: every weight is wiring and adders, and it accepts a sample every clock."""

from collections import defaultdict

import numpy as np
from amaranth import Cat, Const, EnableInserter, Module, Signal, Value

from hwrc.program import Range
from hwrc.targets.verilog.adders import Addend, Netlist, Wire
from hwrc.targets.verilog.components import (
    StreamCore,
    add_divider,
    add_signal,
    get_signal_shape,
    saturate_value,
    truncate_value,
)
from hwrc.targets.verilog.plan import (
    Assignment,
    FeedbackLoop,
    HardwarePlan,
    LinearExpression,
    MeanExpression,
    ProductExpression,
    StoredVector,
    TableExpression,
    count_trailing_zeros,
    encode_signed_digits,
)

_MAX_SQUARER_BITS = 10
"""A wider square is written as a product, which synthesis may map to DSP blocks."""


class UnrolledCore(StreamCore):
    """A pipeline whose beats are whole vectors, with channel 0 in the low bits.

    All stages advance together whenever the last one is free. After a sequence it inserts
    `clocks_per_sequence` bubbles, during which the means divide and then all states clear.
    """

    shape = "unrolled"

    def __init__(self, plan: HardwarePlan) -> None:
        super().__init__(plan, plan.input.size, plan.output.size)
        self.clocks_per_sample = 1
        self.clocks_per_sequence = plan.quotient_bits + 2 if plan.quotient_bits else 1
        # Sharing can halve the number of adders, but each takes at least two LUTs.
        self.min_luts = sum(
            max(matrix.nnz - assignment.target.size, 0)
            for assignment in plan.assignments
            if isinstance(assignment.expression, LinearExpression)
            for matrix, _ in assignment.expression.terms
        )

    def elaborate(self, platform: object) -> Module:
        plan, m = self.plan, Module()
        self.m, self.netlist = m, Netlist(m)
        self.flags: dict[str, list[Value]] = {
            "valid": [self.in_valid & self.in_ready],
            "last": [self.in_valid & self.in_ready & self.in_last],
        }
        self.sample_counters: dict[int, Value] = {}
        lanes = (self.in_data.word_select(i, plan.input.bits) for i in range(plan.input.size))
        low, high = plan.input.range.low, plan.input.range.high
        self.wires: dict[StoredVector, list[Wire]] = {
            plan.input: [
                self.netlist.add_wire(f"sample_{i}", lane.as_signed(), low, high, 0)
                for i, lane in enumerate(lanes)
            ]
        }
        for item in (*plan.per_sample, *plan.per_sequence):
            if isinstance(item, FeedbackLoop):
                self._build_loop(item)
            else:
                self.wires[item.target] = [
                    self._build_row(item, i) for i in range(item.target.size)
                ]

        enable_wires = self.wires[plan.output_enable] if plan.output_enable else []
        stage = max(1, *(wire.stage for wire in self.wires[plan.output] + enable_wires))
        for i, wire in enumerate(self.wires[plan.output]):
            lane = self.out_data.word_select(i, plan.output.bits)
            m.d.comb += lane.eq(self.netlist.delay_wire(wire, stage).value)
        advance = Signal(name="advance")
        bubbles = Cat(self._get_flag("last", 1 + slot) for slot in range(self.clocks_per_sequence))
        has_result = self._get_flag("last" if plan.is_pooled else "valid", stage)
        for wire in enable_wires:
            has_result &= self.netlist.delay_wire(wire, stage).value | self._get_flag("last", stage)
        m.d.comb += [
            self.out_valid.eq(has_result),
            self.out_last.eq(self._get_flag("last", stage)),
            advance.eq(~self.out_valid | self.out_ready),
            self.in_ready.eq(advance & ~bubbles.any()),
        ]
        return EnableInserter(advance)(m)

    def _get_flag(self, name: str, stage: int) -> Value:
        """Return whether `stage` holds a sample (`valid`), or a sequence's final one (`last`)."""
        chain = self.flags[name]
        while len(chain) <= stage:
            chain.append(Signal(name=f"{name}_at{len(chain)}"))
            self.m.d.sync += chain[-1].eq(chain[-2])
        return chain[stage]

    def _get_clear_flag(self, stage: int) -> Value:
        """Return the flag that clears the states at `stage`, after a sequence's last bubble."""
        return self._get_flag("last", stage + self.clocks_per_sequence)

    def _build_loop(self, loop: FeedbackLoop) -> None:
        """Build `loop` within one clock. Terms from outside it are summed in earlier stages."""
        m, netlist = self.m, self.netlist
        loop_vectors = {assignment.target for assignment in loop.assignments}
        drives = {
            assignment: [
                self._build_drive(assignment, assignment.expression, row, loop_vectors)
                for row in range(assignment.target.size)
            ]
            for assignment in loop.assignments
            if isinstance(assignment.expression, LinearExpression)
        }
        drive_stages = [a.wire.stage for rows in drives.values() for row in rows for a in row]
        stage = max([1, *drive_stages])

        registers = {}
        for state in loop.states:
            low, high = state.range.low, state.range.high
            shape = get_signal_shape(low, high)
            registers[state] = [Signal(shape, name=f"{state.name}_{i}") for i in range(state.size)]
            self.wires[state] = [Wire(signal, low, high, stage) for signal in registers[state]]
        netlist.is_pipelined = False
        for assignment in loop.assignments:
            target, expression, wires = assignment.target, assignment.expression, []
            for row in range(target.size):
                if not isinstance(expression, LinearExpression):
                    wires.append(self._build_row(assignment, row))
                    continue
                name = f"{target.name}{'_next' if target in registers else ''}_{row}"
                feedback = self._expand_weights(name, expression, row, loop_vectors, is_inside=True)
                drive = [
                    addend._replace(wire=netlist.delay_wire(addend.wire, stage))
                    for addend in drives[assignment][row]
                ]
                total = self._sum_groups(name, feedback, drive)
                wires.append(self._rescale_sum(assignment, row, name, total))
            self.wires[target] = wires
        netlist.is_pipelined = True

        for state, signals in registers.items():
            clear, valid = self._get_clear_flag(stage), self._get_flag("valid", stage)
            with m.If(clear):
                m.d.sync += [signal.eq(0) for signal in signals]
            with m.Elif(valid):
                m.d.sync += [s.eq(w.value) for s, w in zip(signals, self.wires[state], strict=True)]
            low, high = state.range.low, state.range.high
            self.wires[state] = [Wire(signal, low, high, stage + 1) for signal in signals]

    def _expand_weights(
        self,
        name: str,
        expression: LinearExpression,
        row: int,
        loop_vectors: set[StoredVector],
        is_inside: bool,
    ) -> list[Addend]:
        """Return the products in `row` as shifted wires, for vectors in or not in `loop_vectors`.

        Wires whose weights differ only by a shift are added first, and so are multiplied once.
        """
        groups: dict[int, list[Addend]] = defaultdict(list)
        for matrix, vector in expression.terms:
            if (vector in loop_vectors) == is_inside:
                entries = slice(*matrix.indptr[row : row + 2])
                columns, weights = matrix.indices[entries], matrix.data[entries].tolist()
                for column, weight in zip(columns, weights, strict=True):
                    shift = count_trailing_zeros(weight)
                    groups[weight >> shift].append(Addend(self.wires[vector][column], shift))
        addends = []
        for odd_factor, group in groups.items():
            operands = group if abs(odd_factor) == 1 else [self.netlist.sum_addends(name, group)]
            for wire, shift, _ in operands:
                addends += [Addend(wire, *d) for d in encode_signed_digits(odd_factor << shift)]
        return addends

    def _build_drive(
        self,
        assignment: Assignment,
        expression: LinearExpression,
        row: int,
        loop_vectors: set[StoredVector],
    ) -> list[Addend]:
        """Sum the terms of `row` from outside `loop_vectors`, its bias and its rounding offset.

        Return the sum as one addend, or an empty list if there is nothing to add.
        """
        name = f"{assignment.target.name}_{row}_drive"
        addends = self._expand_weights(name, expression, row, loop_vectors, is_inside=False)
        constant = int(expression.bias[row]) + _get_rounding_offset(assignment, row)
        bias = [self.netlist.get_constant(constant)] if constant else []
        # A loop subtracts a negated drive at no cost, and adding a constant can invert the sign.
        force_positive = bool(bias) or not loop_vectors
        return [self._sum_groups(name, addends, bias, force_positive)] if addends or bias else []

    def _sum_groups(
        self, name: str, first: list[Addend], second: list[Addend], force_positive: bool = True
    ) -> Addend:
        """Sum `first` on its own, so that rows can share that sum, and then add `second`."""
        if first and second:
            first = [self.netlist.sum_addends(name, first)]
        addends = first + second or [self.netlist.get_constant(0)]
        return self.netlist.sum_addends(name, addends, force_positive)

    def _build_row(self, assignment: Assignment, row: int) -> Wire:
        """Return the wire that holds element `row` of the assignment's target."""
        netlist, name = self.netlist, f"{assignment.target.name}_{row}"
        match assignment.expression:
            case LinearExpression() as expression:
                drive = self._build_drive(assignment, expression, row, set())
                total = drive[0] if drive else netlist.get_constant(0)
                return self._rescale_sum(assignment, row, name, total)
            case ProductExpression(left, right) as expression:
                a, b = self.wires[left][row], self.wires[right][row]
                stage, offset = max(a.stage, b.stage), _get_rounding_offset(assignment, row)
                if a is b and 3 <= len(a.value) <= _MAX_SQUARER_BITS:
                    value = netlist.add_squarer(name, a.value, offset)
                else:
                    a, b = netlist.delay_wire(a, stage), netlist.delay_wire(b, stage)
                    value = a.value * b.value + offset
                value = add_signal(self.m, f"{name}_exact", value)
                low, high = expression.compute_bounds()
                product = Wire(value, low + offset, high + offset, stage)
                return self._rescale_sum(assignment, row, name, Addend(product))
            case TableExpression(index, values) as expression:
                x = self.wires[index][row]
                # The table is in two's complement order, so the address needs no adder.
                table = np.zeros(1 << index.range.bits, np.int64)
                table[np.arange(index.range.low, index.range.high + 1)] = values
                value = netlist.read_table(f"{name}_entry", table.tolist(), x.value)
                return netlist.add_wire(name, value, *expression.compute_bounds(), x.stage)
            case MeanExpression(totals, fraction_bits):
                x, bounds = self.wires[totals][row], assignment.target.range
                if x.stage not in self.sample_counters:
                    valid = self._get_flag("valid", x.stage - 1)
                    clear = self._get_clear_flag(x.stage - 1)
                    self.sample_counters[x.stage] = self.add_sample_counter(self.m, valid, clear)
                start, dividend = self._get_flag("last", x.stage), x.value.shift_left(fraction_bits)
                divisor = self.sample_counters[x.stage]
                value = add_divider(self.m, name, start, dividend, divisor, bounds.bits)
                return netlist.add_wire(name, value, 0, bounds.high, x.stage + bounds.bits + 2)

    def _rescale_sum(self, assignment: Assignment, row: int, name: str, total: Addend) -> Wire:
        """Shift and saturate `total`, which already includes the rounding offset."""
        x, shift = total.wire.shift_left(total.shift), int(assignment.shift[row])
        low, high, value = x.low >> shift, x.high >> shift, x.value.shift_right(shift)
        if shift:
            # After the offset, a tie has a zero fraction and is rounded up. Clearing its low bit
            # gives the even neighbour.
            even = Cat(value[0] & x.value[:shift].any(), value[1:]) if len(value) else Const(0)
            low, value = low & ~1, even.as_signed() if value.shape().signed else even
        bounds = assignment.target.range
        can_overflow = assignment.is_saturating and not Range.from_values([low, high]).is_within(
            bounds
        )
        low, high = (min(max(end, bounds.low), bounds.high) for end in (low, high))
        if can_overflow:
            value = saturate_value(add_signal(self.m, f"{name}_rounded", value), bounds)
        elif not shift:
            return Wire(truncate_value(value, get_signal_shape(low, high)), low, high, x.stage)
        return self.netlist.add_wire(name, value, low, high, x.stage)


def _get_rounding_offset(assignment: Assignment, row: int) -> int:
    """Return half of one output LSB of `row`, or 0 if it is not shifted."""
    return 1 << int(assignment.shift[row]) >> 1
