"""Amaranth components that both shapes use: the ports, saturation, tables and a divider."""

from collections.abc import Sequence

import numpy as np
from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value, signed, unsigned
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from hwrc.program import Range
from hwrc.targets.verilog.plan import HardwarePlan, count_signed_bits


def get_signal_shape(low: int, high: int) -> Shape:
    """Return the narrowest shape that holds the integers from `low` to `high`."""
    if low < 0:
        return signed(count_signed_bits(low, high))
    return unsigned(max(int(high).bit_length(), 1))


def add_signal(m: Module, name: str, value: Value, domain: str = "comb") -> Value:
    """Drive a new signal with `value`, so that the Verilog computes it once. Constants pass."""
    if isinstance(value, Const):
        return value
    signal = Signal(value.shape(), name=name, reset_less=True)
    m.d[domain] += signal.eq(value)
    return signal


def add_register(m: Module, name: str, value: Value) -> Value:
    """Return `value` delayed by one clock."""
    return add_signal(m, name, value, "sync")


def truncate_value(value: Value, shape: Shape) -> Value:
    """Return `value` in at most the width of `shape`, in which it must be known to fit."""
    if len(value) <= shape.width:
        return value
    return value[: shape.width].as_signed() if shape.signed else value[: shape.width]


def saturate_value(value: Value, bounds: Range) -> Value:
    """Return `value` clipped to `bounds`. Bounds at powers of two need no comparator."""
    bits = count_signed_bits(bounds.low, bounds.high)
    type_min, type_max = -(1 << bits - 1), (1 << bits - 1) - 1
    is_negative = value[-1] if value.shape().signed else Const(0)
    extended = Cat(value, is_negative.replicate(max(bits - len(value), 1)))
    fits_width = extended[bits - 1 :].all() | ~extended[bits - 1 :].any()
    truncated = extended[:bits].as_signed()
    low, high = Const(bounds.low, signed(bits)), Const(bounds.high, signed(bits))
    clipped = truncated if bounds.high == type_max else Mux(truncated > high, high, truncated)
    if bounds.low == type_min + 1:
        clipped = Mux(truncated == type_min, low, clipped)
    elif bounds.low > type_min:
        clipped = Mux(truncated < low if bounds.low else truncated[-1], low, clipped)
    return Mux(fits_width, clipped, Mux(is_negative, low, high))


def add_rom(m: Module, name: str, values: Sequence[int], **attributes: str) -> Memory:
    """Add a read-only memory of `values`, which synthesis maps to block RAM or to logic."""
    # With one entry, the address would have no bits.
    content = [int(value) for value in values] * (1 if len(values) > 1 else 2)
    shape = get_signal_shape(min(content), max(content))
    memory = Memory(shape=shape, depth=len(content), init=content, attrs=attributes)
    m.submodules[name] = memory
    return memory


def read_memory(
    m: Module, name: str, memory: Memory, address: Value, domain: str = "sync"
) -> Value:
    """Return the word at `address`: one clock later, or in the same clock for `domain="comb"`."""
    port = memory.read_port(domain=domain)
    # The Verilog uses the last name assigned to a net.
    port.addr.name, port.data.name = "", name
    m.d.comb += port.addr.eq(address)
    return port.data


def add_divider(
    m: Module, name: str, start: Value, dividend: Value, divisor: Value, quotient_bits: int
) -> Value:
    """Return the unsigned `dividend / divisor`, rounded with ties to even.

    `dividend` is read when `start` is high. The result is valid for one clock,
    `quotient_bits + 2` clocks later, and `divisor` must be stable until then.
    """
    remainder = Signal(len(divisor), name=f"{name}_remainder", reset_less=True)
    # The dividend's low bits shift out as the quotient's shift in. The last is the rounding bit.
    quotient = Signal(quotient_bits + 1, name=f"{name}_quotient", reset_less=True)
    shifted_remainder = Cat(quotient[-1], remainder)
    difference = add_signal(m, f"{name}_trial", shifted_remainder - divisor)
    with m.If(start):
        m.d.sync += Cat(quotient, remainder).eq(dividend.shift_left(1))
    with m.Else():
        m.d.sync += remainder.eq(Mux(difference[-1], shifted_remainder, difference))
        m.d.sync += quotient.eq(Cat(~difference[-1], quotient))
    return quotient[1:] + (quotient[0] & (remainder.any() | quotient[1]))


class StreamCore(wiring.Component):
    """A model between two valid/ready streams. A beat carries one value or a whole vector."""

    shape: str
    clocks_per_sample: int
    """Without stalls on either stream."""
    clocks_per_sequence: int
    """The clocks after a sequence's last sample in which no sample is accepted."""
    min_memory_bits = 0
    min_luts = 0
    """Lower bounds, which reject a design that is far too large for a device before synthesis."""

    def __init__(self, plan: HardwarePlan, in_lanes: int, out_lanes: int) -> None:
        self.plan, self.in_lanes, self.out_lanes = plan, in_lanes, out_lanes
        self.rom_contents: dict[str, np.ndarray] = {}
        """The words of each `rom` instance, by its name. Amaranth needs over a kilobyte of host
        memory for each word, so they are inserted into the Verilog text afterward."""
        super().__init__(
            {
                "in_valid": In(1),
                "in_ready": Out(1),
                "in_data": In(in_lanes * plan.input.bits),
                "in_last": In(1),
                "out_valid": Out(1),
                "out_ready": In(1),
                "out_data": Out(out_lanes * plan.output.bits),
                "out_last": Out(1),
                "overflow": Out(1),
            }
        )

    def add_sample_counter(self, m: Module, increment: Value, clear: Value) -> Signal:
        """Return the divisor of a mean. Passing `plan.max_steps` sets `overflow` until reset."""
        count = Signal(range((self.plan.max_steps or 1) + 1), name="samples")
        with m.If(clear):
            m.d.sync += count.eq(0)
        with m.Elif(increment):
            m.d.sync += count.eq(count + 1)
            with m.If(count == self.plan.max_steps):
                m.d.sync += self.overflow.eq(1)
        return count
