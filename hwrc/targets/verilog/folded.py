"""The folded shape: one multiply-accumulate pipeline, with weights and vectors in block RAM."""

from collections.abc import Callable, Sequence

import numpy as np
from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib.memory import Memory

from hwrc.targets.verilog.components import (
    StreamCore,
    add_divider,
    add_register,
    add_rom,
    add_signal,
    read_memory,
    saturate_value,
    truncate_value,
)
from hwrc.targets.verilog.plan import HardwarePlan, ProductExpression, count_signed_bits
from hwrc.targets.verilog.schedule import FoldedSchedule, Instruction, RowPass
from hwrc.targets.verilog.sequencer import ConstantsGetter, FieldGetter, Sequencer

ISSUE, ADDRESS, READ, MULTIPLY, ALIGN, ACCUMULATE, SHIFT, ROUND, SATURATE, WRITE = range(10)
_STAGE_NAMES = ["issue", "address", "read", "multiply", "align", "accumulate"]


class FoldedCore(StreamCore):
    """A microcoded datapath whose beats are single values, channel 0 first."""

    shape = "folded"

    def __init__(self, plan: HardwarePlan) -> None:
        super().__init__(plan, in_lanes=1, out_lanes=1)
        self.schedule = FoldedSchedule(plan)
        self.clocks_per_sample = sum(map(self._count_clocks, self.schedule.per_sample))
        self.clocks_per_sequence = sum(map(self._count_clocks, self.schedule.per_sequence))
        self.min_memory_bits = sum(
            len(instruction.factors) * int(np.ptp(instruction.factors)).bit_length()
            for _, instruction in self.schedule.listing
            if instruction.factors is not None
        )

    def _count_clocks(self, row_pass: RowPass) -> int:
        """Return one clock for each column of `row_pass`, plus those that drain the pipeline."""
        column_count = sum(len(instruction.rows) for instruction in row_pass.instructions)
        if row_pass.assignment is None:
            return column_count + 2
        if row_pass.is_mean:
            return column_count + len(row_pass.rows) * (SHIFT + self.plan.quotient_bits + 4)
        drain_count = len(row_pass.rows) if self.schedule.is_output(row_pass) else 1
        return column_count + drain_count * (WRITE + 1)

    def elaborate(self, platform: object) -> Module:
        m = self.m = Module()
        sequencer = self.sequencer = Sequencer(m, self.schedule, self.rom_contents)
        is_input_pass = add_signal(m, "receiving", sequencer.program_counter == 0)
        self.input_accepted = Signal(name="received")
        m.d.comb += [
            self.in_ready.eq(sequencer.running & is_input_pass),
            self.input_accepted.eq(self.in_ready & self.in_valid),
            sequencer.stalled.eq(is_input_pass & ~self.in_valid),
        ]
        with m.If(self.input_accepted):
            m.d.sync += sequencer.ends_sequence.eq(self.in_last)

        self.program_counters = self._pipeline_value("instruction", sequencer.program_counter)
        self.first_in_row = self._pipeline_value("opens_row", sequencer.first_in_row)
        self.last_in_row = self._pipeline_value("closes_row", sequencer.last_in_row)
        issue_valid = sequencer.issue_valid & ~is_input_pass
        self.valid = self._pipeline_value("valid", issue_valid, reset_less=False)
        word_bits = max(self.schedule.word_bits, self.plan.output.bits)
        result = Signal(signed(word_bits), name="result", reset_less=True)
        write_enable = Signal(name="writes")
        operand = self._build_vector_memory(result, write_enable)
        result_valid, rescale_busy = self._build_rescaler(self._build_accumulator(operand), result)

        is_output = self._decode_pass_field("emits", self.schedule.is_output)
        sends_result = result_valid & is_output
        if enable := self.plan.output_enable:
            is_hop_end = Signal(name="is_hop_end", reset_less=True)
            writes_enable = self._decode_pass_field("writes_hop_end", lambda p: p.target is enable)
            with m.If(write_enable & writes_enable):
                m.d.sync += is_hop_end.eq(result[0])
            sends_result &= is_hop_end | sequencer.ends_sequence
        m.d.sync += [
            write_enable.eq(self.input_accepted | (result_valid & ~is_output)),
            self.out_valid.eq(sends_result | (self.out_valid & ~self.out_ready)),
        ]
        is_last_pass = sequencer.program_counter == len(sequencer.listing) - 1
        busy_flags = Cat(self.valid[ADDRESS:], rescale_busy, write_enable, self.out_valid)
        m.d.comb += [
            self.out_data.eq(result),
            self.out_last.eq(sequencer.pass_issued & is_last_pass & sequencer.ends_sequence),
            sequencer.busy.eq(busy_flags.any()),
        ]
        return m

    def _pipeline_value(self, name: str, value: Value, reset_less: bool = True) -> list[Value]:
        """Return `value` at each stage from `ISSUE` to `ACCUMULATE`."""
        stages = [value]
        for stage_name in _STAGE_NAMES[ADDRESS:]:
            stages.append(Signal(len(value), name=f"{stage_name}_{name}", reset_less=reset_less))
            self.m.d.sync += stages[-1].eq(stages[-2])
        return stages

    def _decode_field(self, name: str, stage: int, get_field: FieldGetter) -> Value:
        """Return a field of the instruction at `stage`, decoded one clock earlier."""
        counter = self.program_counters[stage - 1]
        return add_register(
            self.m, name, self.sequencer.decode_field(f"next_{name}", counter, get_field)
        )

    def _decode_pass_field(self, name: str, get_field: Callable[[RowPass], int | None]) -> Value:
        """Return a field of the current pass. It is stable, as passes do not overlap."""
        return self._decode_field(name, ADDRESS, lambda row_pass, _: get_field(row_pass))

    def _fetch_constant(
        self, name: str, stage: int, get_constants: ConstantsGetter, enable: Value | int = 1
    ) -> Value:
        """Return a constant at `stage`. The previous stage consumes one if valid and `enable`."""
        counter, consume = self.program_counters[stage - 1], self.valid[stage - 1] & enable
        return self.sequencer.fetch_constant(
            name, counter, consume, get_constants, is_registered=True
        )

    def _add_multiplexer(
        self, name: str, select: Value, inputs: Sequence[Value], bits: int
    ) -> Signal:
        """Return `inputs[select]` as a signed signal of `bits` bits."""
        output = Signal(signed(bits), name=name)
        with self.m.Switch(select):
            for index, value in enumerate(inputs[1:], 1):
                with self.m.Case(index):
                    self.m.d.comb += output.eq(value)
            with self.m.Default():
                self.m.d.comb += output.eq(inputs[0])
        return output

    def _build_vector_memory(self, result: Value, write_enable: Value) -> Value:
        """Build the memory that stores `result`, and return the operand at stage `MULTIPLY`."""
        m, schedule, addresses = self.m, self.schedule, self.schedule.addresses
        read_base = self._decode_field(
            "read_base",
            ADDRESS,
            lambda _, i: addresses[i.source] + i.first_column if i.source else None,
        )
        write_base = self._decode_pass_field(
            "write_base",
            lambda p: None if schedule.is_output(p) else addresses[p.target] + p.rows.start,
        )
        max_row_count = max(len(row_pass.rows) for row_pass in schedule.passes)
        write_offset = Signal(range(max_row_count + 1), name="written")
        m.d.sync += write_offset.eq(Mux(self.sequencer.next_pass, 0, write_offset + write_enable))
        read_offset = add_register(m, "offset", self.sequencer.read_offset)
        read_address = add_signal(m, "read_address", read_base + read_offset)
        write_address = add_signal(m, "write_address", write_base + write_offset)

        def add_bank(name: str, word_count: int, data: Value, enable: Value) -> Value:
            # A pass never reads the word that it is writing, so no bypass logic is needed.
            attributes = {"no_rw_check": 1}
            memory = Memory(shape=len(data), depth=max(word_count, 2), init=[], attrs=attributes)
            m.submodules[name] = memory
            port = memory.write_port()
            port.addr.name = port.data.name = port.en.name = ""
            m.d.comb += [port.addr.eq(write_address), port.data.eq(data), port.en.eq(enable)]
            return read_memory(m, f"from_{name}", memory, read_address)

        lower_bits = result[: schedule.narrow_bits]
        value = add_bank("vectors", schedule.word_count, lower_bits, write_enable).as_signed()
        if schedule.wide_word_count:
            writes_wide = self._decode_pass_field(
                "writes_wide", lambda p: schedule.is_wide(p.target)
            )
            reads_wide = self._decode_field(
                "reads_wide", READ, lambda _, i: schedule.is_wide(i.source)
            )
            upper_bits = result[schedule.narrow_bits : schedule.word_bits]
            upper_word = add_bank(
                "upper_bits", schedule.wide_word_count, upper_bits, write_enable & writes_wide
            )
            value = Mux(reads_wide, Cat(value, upper_word).as_signed(), value)
        is_stale = self._decode_field("reads_stale", READ, lambda p, i: i.source in p.stale_states)
        return add_register(m, "value", Mux(is_stale & self.sequencer.first_sample, 0, value))

    def _build_multiplier(self, operand: Value) -> tuple[Value, dict[Instruction, int]]:
        """Return the product at stage `ALIGN`, and its width for each instruction that uses it."""
        factor_bits = {}
        for row_pass, instruction in self.sequencer.listing:
            if (factors := instruction.factors) is not None:
                factor_bits[instruction] = count_signed_bits(factors.min(), factors.max())
            elif instruction.operand == "product":
                assert row_pass.assignment
                assert isinstance(row_pass.assignment.expression, ProductExpression)
                factor_bits[instruction] = row_pass.assignment.expression.left.bits
        if not factor_bits:
            return Const(0), {}
        weight = self._fetch_constant(
            "weight", READ, lambda _, i: None if i.factors is None else (i.rows, i.factors)
        )
        is_vector_factor = self._decode_field(
            "by_value", READ, lambda _, i: i.factors is None if i in factor_bits else None
        )
        factor_shape = signed(max(factor_bits.values()))
        factor = truncate_value(Mux(is_vector_factor, operand, weight), factor_shape)
        operand = truncate_value(operand, signed(max(i.operand_bits for i in factor_bits)))
        product = add_register(self.m, "product", operand * add_register(self.m, "factor", factor))
        return product, {i: i.operand_bits + bits for i, bits in factor_bits.items()}

    def _build_table_lookup(self, operand: Value) -> Value:
        """Return the table entry for `operand` at stage `ALIGN`. Equal tables are stored once."""
        table_starts: dict[bytes, int] = {}
        content: list[int] = []
        bases = {}
        for _, instruction in self.sequencer.listing:
            if instruction.table is not None and instruction.source:
                start = table_starts.setdefault(instruction.table.tobytes(), len(content))
                content += instruction.table.tolist() if start == len(content) else []
                bases[instruction] = start - instruction.source.range.low
        if not content:
            return Const(0)
        base = self._decode_field("table_base", MULTIPLY, lambda _, i: bases.get(i))
        return read_memory(self.m, "entry", add_rom(self.m, "tables", content), base + operand)

    def _build_accumulator(self, operand: Value) -> Value:
        """Return a row's sum at stage `SHIFT`. Partial sums may wrap: only the total must fit."""
        m = self.m
        bits = max(count_signed_bits(*a.expression.compute_bounds()) for a in self.plan.assignments)
        product, product_bits = self._build_multiplier(operand)
        operands = {
            "zero": Const(0),
            "product": product,
            "table": self._build_table_lookup(operand),
            "value": add_register(m, "unmultiplied", operand),
        }

        route_bits: dict[tuple[str, int], int] = {}
        for _, instruction in self.sequencer.listing:
            route = instruction.operand, instruction.shift
            width = product_bits.get(instruction, instruction.operand_bits)
            route_bits[route] = max(route_bits.get(route, 0), width)
        routes = list(route_bits)
        inputs = [
            truncate_value(operands[kind], signed(width)).shift_left(shift)
            for (kind, shift), width in route_bits.items()
        ]
        select = self._decode_field("route", ALIGN, lambda _, i: routes.index((i.operand, i.shift)))
        aligned = self._add_multiplexer("aligned", select, inputs, bits)
        is_negated = self._fetch_constant("sign", ALIGN, _encode_signs)
        addend = add_register(m, "addend", aligned ^ is_negated.replicate(bits).as_signed())
        carry = add_register(m, "carry", is_negated)
        bias = self._fetch_constant(
            "bias",
            ACCUMULATE,
            lambda p, i: (p.rows, p.bias) if i is p.instructions[0] else None,
            enable=self.first_in_row[ALIGN],
        )
        accumulator = Signal(signed(bits), name="accumulator", reset_less=True)
        partial_sum = Signal(signed(bits), name="so_far")
        m.d.comb += partial_sum.eq(Mux(self.first_in_row[ACCUMULATE], bias, accumulator))
        # The extra low bit carries into the sum, so a subtraction needs no second adder.
        m.d.sync += accumulator.eq((Cat(Const(1), partial_sum) + Cat(carry, addend))[1:])
        return accumulator

    def _build_rescaler(self, total: Value, result: Signal) -> tuple[Value, Value]:
        """Round and saturate, or divide, `total` into `result`. Return the valid and busy flags."""
        m, sequencer, passes = self.m, self.sequencer, self.schedule.passes
        total_valid = self.valid[ACCUMULATE] & self.last_in_row[ACCUMULATE]
        shift = self._fetch_constant(
            "right_shift",
            ACCUMULATE,
            lambda p, i: (p.rows, p.shift) if i is p.instructions[-1] else None,
            enable=self.last_in_row[ALIGN],
        )
        shift = add_register(m, "shift", shift)
        max_shift = min(max(int(row_pass.shift.max()) for row_pass in passes), len(total))
        # Bit 0 is the rounding bit, and `sticky` is the OR of all bits below it.
        shifted = add_signal(m, "halves", total.shift_left(1) >> shift)
        sticky = Cat(total[bit] & (shift > bit + 1) for bit in range(max_shift - 1)).any()
        rounds_up = add_register(m, "rounds_up", shifted[0] & (sticky | shifted[1]))
        floor = add_register(m, "floor", shifted.shift_right(1))
        rounded = add_register(m, "rounded", truncate_value(floor + rounds_up, total.shape()))

        limits = {p: p.target.range for p in passes if p.assignment and p.assignment.is_saturating}
        ranges = [None, *dict.fromkeys(limits.values())]
        inputs = [saturate_value(rounded, bounds) if bounds else rounded for bounds in ranges]
        select = self._decode_pass_field("bounds", lambda p: ranges.index(limits.get(p)))
        clipped = self._add_multiplexer("clipped", select, inputs, len(result))

        is_mean = self._decode_pass_field("divides", lambda p: p.is_mean)
        shift_valid, round_valid, saturate_valid = (
            Signal(name=name) for name in ("shifting", "rounding", "finished")
        )
        m.d.sync += [
            shift_valid.eq(total_valid),
            round_valid.eq(shift_valid & ~is_mean),
            saturate_valid.eq(round_valid),
        ]
        is_busy = Cat(shift_valid, round_valid, saturate_valid).any()
        with m.If(saturate_valid):
            m.d.sync += result.eq(clipped)
        with m.If(self.input_accepted):
            m.d.sync += result.eq(self.in_data.as_signed())
        if not (bits := self.plan.quotient_bits):
            return saturate_valid, is_busy

        sample_received = sequencer.next_pass & (sequencer.program_counter == 0)
        sequence_done = sequencer.next_sample & sequencer.ends_sequence
        sample_count = self.add_sample_counter(m, sample_received, sequence_done)
        mean = add_divider(m, "mean", shift_valid, total.as_unsigned(), sample_count, bits)
        countdown = Signal(range(bits + 3), name="countdown")
        m.d.sync += countdown.eq(Mux(shift_valid & is_mean, bits + 2, countdown - countdown.any()))
        with m.If(countdown == 1):
            m.d.sync += result.eq(mean)
        return saturate_valid | (countdown == 1), is_busy | countdown.any()


def _encode_signs(_: RowPass, instruction: Instruction) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows, and 1 for each operand that is subtracted."""
    is_negated = instruction.is_negated
    return instruction.rows, np.zeros(1, int) if is_negated is None else is_negated.astype(int)
