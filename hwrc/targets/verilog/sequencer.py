"""The folded shape's sequencer, and the read-only memories that it steps through."""

from collections.abc import Callable

import numpy as np
from amaranth import Const, Instance, Module, Mux, Signal, Value
from numpy.typing import ArrayLike

from hwrc.targets.verilog.components import (
    add_register,
    add_rom,
    add_signal,
    get_signal_shape,
    read_memory,
)
from hwrc.targets.verilog.schedule import FoldedSchedule, Instruction, RowPass

FieldGetter = Callable[[RowPass, Instruction], int | None]
"""Returns one field of an instruction, or None if any value will do."""

ConstantsGetter = Callable[[RowPass, Instruction], tuple[ArrayLike, np.ndarray] | None]
"""Returns the rows and the values of one kind of an instruction's constants, or None."""


class Sequencer:
    """Issues one column of one instruction per clock, and drains the pipeline between passes.

    The datapath drives `busy`, `stalled` and `ends_sequence`. The sequencer adds the words of its
    memories to `rom_contents`.
    """

    def __init__(
        self, m: Module, schedule: FoldedSchedule, rom_contents: dict[str, np.ndarray]
    ) -> None:
        self.m, self.schedule, self.rom_contents = m, schedule, rom_contents
        self.listing = schedule.listing
        self.busy = Signal(name="busy")
        self.stalled = Signal(name="stalled")
        self.ends_sequence = Signal(name="ends_sequence", reset_less=True)

        self.program_counter = Signal(range(len(self.listing)), name="instruction")
        self.running = Signal(name="running", init=1)
        self.pass_issued = Signal(name="pass_issued")
        self.first_sample = Signal(name="first_sample", init=1)
        self.issue_valid = Signal(name="issues")
        self.first_in_row = Signal(name="opens_row", init=1)
        self.last_in_row = Signal(name="closes_row")
        self.next_pass = Signal(name="next_pass")
        self.next_sample = Signal(name="next_sample")
        self.read_offset = self._build_counters()

    def decode_field(self, name: str, program_counter: Value, get_field: FieldGetter) -> Value:
        """Return one column of the instruction table, at `program_counter`."""
        values = [get_field(*entry) for entry in self.listing]
        defined = [int(value) for value in values if value is not None] or [0]
        if len(set(defined)) == 1:
            return Const(defined[0])
        filled = [defined[0] if value is None else value for value in values]
        table = add_rom(self.m, f"{name}_table", filled)
        return read_memory(self.m, name, table, program_counter, "comb")

    def fetch_constant(
        self,
        name: str,
        program_counter: Value,
        consume: Value,
        get_constants: ConstantsGetter,
        is_registered: bool,
    ) -> Value:
        """Return the current constant at `program_counter`, one clock later if `is_registered`.

        Constants that vary within an instruction lie in one memory in order of use. Its address is
        a counter, which `consume` increments. The other constants are instruction fields.
        """
        m = self.m
        constants = {i: pair for p, i in self.listing if (pair := get_constants(p, i))}
        varying = {i: pair for i, pair in constants.items() if np.ptp(pair[1])}
        fixed = {i: values[0] for i, (_, values) in constants.items() if i not in varying}
        immediate = self.decode_field(f"fixed_{name}", program_counter, lambda _, i: fixed.get(i))
        if is_registered:
            immediate = add_register(m, f"immediate_{name}", immediate)
        if not varying:
            return immediate
        segments = []
        for row_pass in self.schedule.passes:
            if pairs := [varying[i] for i in row_pass.instructions if i in varying]:
                rows, values = (np.concatenate(column) for column in zip(*pairs, strict=True))
                segments.append(values[np.argsort(rows, kind="stable")])
        words = self.rom_contents[f"{name}_memory"] = np.concatenate(segments).astype(np.int64)
        is_stored = self.decode_field(f"{name}_varies", program_counter, lambda _, i: i in varying)
        pointer = Signal(range(len(words)), name=f"{name}_pointer")
        next_pointer = (pointer + (consume & is_stored))[: len(pointer)]
        m.d.sync += pointer.eq(Mux(self.next_sample, 0, next_pointer))
        word = Signal(get_signal_shape(words.min(), words.max()), name=f"stored_{name}")
        m.submodules[f"{name}_memory"] = Instance(
            "rom", i_address=pointer if is_registered else next_pointer, o_word=word
        )
        if not fixed:
            return word
        if is_registered:
            is_stored = add_register(m, f"{name}_is_stored", is_stored)
        return add_signal(m, name, Mux(is_stored, word, immediate))

    def _build_counters(self) -> Value:
        """Build the column, instruction and row counters, and return the operand's offset."""
        m, schedule, counter = self.m, self.schedule, self.program_counter
        indices = {instruction: index for index, (_, instruction) in enumerate(self.listing)}

        def decode_current(name: str, get_field: FieldGetter) -> Value:
            return self.decode_field(name, counter, get_field)

        last_row = decode_current("last_row", lambda p, _: len(p.rows) - 1)
        last_column = decode_current("last_column", _get_last_column)
        row = Signal(len(last_row), name="row")
        column = Signal(len(last_column), name="column")

        sparse_entry = self.fetch_constant(
            "sparse_entry", counter, self.issue_valid, _encode_sparse_entries, is_registered=False
        )
        is_sparse = decode_current("is_sparse", lambda _, i: i.addressing == "sparse")
        is_dense = decode_current("is_dense", lambda _, i: i.addressing == "dense")
        ends_row = decode_current("ends_row", lambda p, i: i is p.instructions[-1])
        drains_row = decode_current("pauses", lambda p, _: p.is_mean or schedule.is_output(p))
        row_start = decode_current("row_start", lambda p, _: indices[p.instructions[0]])
        instruction_done = Signal(name="instruction_done")
        m.d.comb += [
            self.issue_valid.eq(self.running & ~self.stalled),
            instruction_done.eq(Mux(is_sparse, sparse_entry[0], column == last_column)),
            self.last_in_row.eq(instruction_done & ends_row),
        ]
        with m.If(self.issue_valid):
            m.d.sync += column.eq(Mux(instruction_done, 0, column + 1))
            m.d.sync += self.first_in_row.eq(self.last_in_row)
            with m.If(self.last_in_row & (row == last_row)):
                m.d.sync += [row.eq(0), self.running.eq(0), self.pass_issued.eq(1)]
            with m.Elif(self.last_in_row):
                m.d.sync += [row.eq(row + 1), counter.eq(row_start), self.running.eq(~drains_row)]
            with m.Elif(instruction_done):
                m.d.sync += counter.eq(counter + 1)

        sample_done = counter == indices[schedule.per_sample[-1].instructions[-1]]
        is_final_pass = (counter == len(self.listing) - 1) | (sample_done & ~self.ends_sequence)
        m.d.comb += [
            self.next_pass.eq(self.pass_issued & ~self.busy),
            self.next_sample.eq(self.next_pass & is_final_pass),
        ]
        with m.If(~self.running & ~self.busy):
            m.d.sync += [self.running.eq(1), self.pass_issued.eq(0)]
        with m.If(self.next_sample):
            m.d.sync += [counter.eq(0), self.first_sample.eq(self.ends_sequence)]
        with m.Elif(self.next_pass):
            m.d.sync += counter.eq(counter + 1)
        return Mux(is_sparse, sparse_entry.shift_right(1), Mux(is_dense, column, row))


def _get_last_column(row_pass: RowPass, instruction: Instruction) -> int | None:
    if instruction.addressing == "sparse":
        return None
    return len(instruction.rows) // len(row_pass.rows) - 1


def _encode_sparse_entries(
    _: RowPass, instruction: Instruction
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the rows, and each entry as its column above a low bit that marks the row's end."""
    if instruction.columns is None:
        return None
    return instruction.rows, 2 * instruction.columns + (np.diff(instruction.rows, append=-1) != 0)
