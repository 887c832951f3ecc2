"""Shift-and-add arithmetic for the unrolled shape, with each value's range and pipeline stage."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.memory import Memory

from hwrc.targets.verilog.components import add_rom, get_signal_shape, read_memory, truncate_value
from hwrc.targets.verilog.plan import count_trailing_zeros

_SQUARE_TABLE_BITS = 4


@dataclass(frozen=True, eq=False)
class Wire:
    """An integer from `low` to `high`, computed from the sample accepted `stage` clocks ago."""

    value: Value
    low: int
    high: int
    stage: int = 0
    sign_group: object = field(default_factory=object)
    """A token shared by wires whose sign bits are always equal."""

    @staticmethod
    def from_constant(number: int) -> "Wire":
        return Wire(Const(number, get_signal_shape(number, number)), number, number)

    def shift_left(self, bits: int) -> "Wire":
        value = self.value.shift_left(bits)
        return replace(self, value=value, low=self.low << bits, high=self.high << bits)


class Addend(NamedTuple):
    """`±(wire << shift)`."""

    wire: Wire
    shift: int = 0
    is_negative: bool = False


class Netlist:
    """Adds wires to a module, and builds equal sums once.

    While `is_pipelined`, each result is registered, which costs no extra logic cell on an FPGA.
    """

    def __init__(self, m: Module) -> None:
        self.m = m
        self.is_pipelined = True
        self._delayed_wires: dict[Wire, Wire] = {}
        self._sums: dict[tuple, Wire] = {}
        self._constants: dict[int, Wire] = {}
        self._tables: dict[tuple[int, ...], Memory] = {}

    def add_wire(self, name: str, value: Value, low: int, high: int, stage: int) -> Wire:
        """Assign `value` to a signal that is just wide enough for `low` to `high`."""
        if low == high:
            return Wire.from_constant(low)
        signal = Signal(get_signal_shape(low, high), name=name, reset_less=True)
        self.m.d["sync" if self.is_pipelined else "comb"] += signal.eq(value)
        return Wire(signal, low, high, stage + self.is_pipelined)

    def delay_wire(self, wire: Wire, stage: int) -> Wire:
        """Return `wire` delayed to `stage`, through a shift register shared by its readers."""
        while wire.stage < stage and wire.low != wire.high:
            if wire not in self._delayed_wires:
                name = getattr(wire.value, "name", "value").removesuffix(f"_at{wire.stage}")
                register = Signal(
                    wire.value.shape(), name=f"{name}_at{wire.stage + 1}", reset_less=True
                )
                self.m.d.sync += register.eq(wire.value)
                self._delayed_wires[wire] = replace(wire, value=register, stage=wire.stage + 1)
            wire = self._delayed_wires[wire]
        return wire

    def get_constant(self, number: int) -> Addend:
        """Return `number` as a shifted odd constant, whose wire is shared."""
        shift = count_trailing_zeros(number)
        odd_factor = number >> shift
        return Addend(self._constants.setdefault(odd_factor, Wire.from_constant(odd_factor)), shift)

    def sum_pair(self, name: str, a: Addend, b: Addend, force_positive: bool = False) -> Addend:
        """Return `a + b`: as a negative addend where that is cheaper, unless `force_positive`."""
        if force_positive:
            a, b = sorted((a, b), key=lambda addend: (addend.is_negative, addend.shift))
        else:
            a, b = sorted((a, b), key=lambda addend: addend.shift)
        min_shift, relative_shift = min(a.shift, b.shift), b.shift - a.shift
        is_difference = a.is_negative != b.is_negative
        key = a.wire, b.wire, relative_shift, is_difference, self.is_pipelined
        if key not in self._sums:
            stage = max(a.wire.stage, b.wire.stage)
            x = self.delay_wire(a.wire, stage).shift_left(a.shift - min_shift)
            y = self.delay_wire(b.wire, stage).shift_left(b.shift - min_shift)
            y_low, y_high = (-y.high, -y.low) if is_difference else (y.low, y.high)
            has_common_sign = (
                x.sign_group is y.sign_group and max(x.low, y.low) < 0 and not is_difference
            )
            if has_common_sign:
                # The sign bit bypasses the adder. nextpnr's router may not terminate on a carry
                # cell that has the same net at both inputs.
                bits = max(len(x.value), len(y.value))
                x_bits, y_bits = (_resize_value(wire.value, bits - 1) for wire in (x, y))
                magnitude = _resize_value(_add_values(x_bits, y_bits, relative_shift, False), bits)
                value = Cat(magnitude, x.value[-1]).as_signed()
            else:
                value = _add_values(x.value, y.value, relative_shift, is_difference)
            wire = self.add_wire(name, value, x.low + y_low, x.high + y_high, stage)
            self._sums[key] = replace(wire, sign_group=x.sign_group) if has_common_sign else wire
        return Addend(self._sums[key], min_shift, a.is_negative)

    def sum_addends(
        self, name: str, addends: Sequence[Addend], force_positive: bool = False
    ) -> Addend:
        """Return the sum of one or more `addends`, as a tree that takes each at its own stage."""
        addends = list(addends)
        while len(addends) > 1:
            stage = sorted(addend.wire.stage for addend in addends)[1]
            ready = [addend for addend in addends if addend.wire.stage <= stage]
            # Equal signs avoid subtractions, and similar shifts keep the adders narrow.
            ready.sort(key=lambda a: (a.is_negative, -a.shift if a.is_negative else a.shift))
            is_positive_root = force_positive and len(addends) == 2
            addends = [a for a in addends if a.wire.stage > stage] + ready[len(ready) & ~1 :]
            for a, b in zip(ready[::2], ready[1::2], strict=False):
                addends.append(
                    self.sum_pair(f"{name}_sum{len(self._sums)}", a, b, is_positive_root)
                )
        if force_positive and addends[0].is_negative:
            zero = Addend(self.get_constant(0).wire, addends[0].shift)
            return self.sum_pair(f"{name}_negated", zero, addends[0], force_positive=True)
        return addends[0]

    def read_table(self, name: str, values: Sequence[int], index: Value) -> Value:
        """Return `values[index]` in logic. Block RAM has too few ports for a table per neuron."""
        key = tuple(values)
        if key not in self._tables:
            table_name = f"table_{len(self._tables)}"
            self._tables[key] = add_rom(self.m, table_name, values, rom_style="logic")
        return read_memory(self.m, name, self._tables[key], index, "comb")

    def add_squarer(self, name: str, x: Value, constant: int) -> Value:
        """Return `x² + constant` in a third of a multiplier's logic, adding one bit at a time.

        Setting bit i above the lower bits' value `v` adds `4**i + 2**(i + 1) × v` to the square.
        """
        table_bits = min(_SQUARE_TABLE_BITS, len(x) - x.shape().signed)
        squares = [n * n + constant for n in range(1 << table_bits)]
        square = self.read_table(f"{name}_of_{table_bits}_bits", squares, x[:table_bits])
        for i in range(table_bits, len(x)):
            is_sign_bit = x.shape().signed and i == len(x) - 1
            if is_sign_bit:
                increment, max_square = Cat(x[: i - 1], ~x[i - 1]).as_signed(), 4**i
            else:
                increment, max_square = Cat(x[: i - 1], ~x[i - 1], x[i - 1]), ((2 << i) - 1) ** 2
            if_set = _add_values(square, increment.shift_left(i + 1), i + 1, is_sign_bit)
            shape = get_signal_shape(0, max_square + constant)
            next_square = Signal(shape, name=f"{name}_of_{i + 1}_bits")
            self.m.d.comb += next_square.eq(Mux(x[i], truncate_value(if_set, shape), square))
            square = next_square
        return square


def _resize_value(x: Value, bit_count: int) -> Value:
    """Return the low `bit_count` bits of `x`, sign- or zero-extended if it has fewer."""
    fill = x[-1] if x.shape().signed else Const(0)
    return Cat(x, fill.replicate(max(bit_count - len(x), 0)))[:bit_count]


def _add_values(x: Value, y: Value, zero_bits: int, is_difference: bool) -> Value:
    """Return `x ± y`. The low `zero_bits` bits of `y` are zero, so those of `x` skip the adder."""
    if zero_bits < 0 and not is_difference:
        return _add_values(y, x, -zero_bits, is_difference)
    zero_bits = max(zero_bits, 0)
    x_upper, y_upper = x.shift_right(zero_bits), y.shift_right(zero_bits)
    upper = x_upper - y_upper if is_difference else x_upper + y_upper
    result = Cat(_resize_value(x, zero_bits), upper)
    return result.as_signed() if upper.shape().signed else result
