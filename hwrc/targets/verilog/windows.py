"""Sliding windows, built from sums and saturation alone.

All logic runs on every sample. A value with a period above 1 is meaningful only on the last sample
of each period, which a strobe marks. Every counter wraps, so a stream may have any length.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from hwrc.program import Range, SlidingPool
from hwrc.targets.verilog.builder import PlanBuilder, as_linear
from hwrc.targets.verilog.plan import LinearExpression, StoredVector

_FLAG = Range(0, 1)


def pool_windows(
    builder: PlanBuilder, name: str, op: SlidingPool, value: int, bounds: Range
) -> LinearExpression:
    """Return `op` of the program value `value`, whose result lies in `bounds`.

    Overlapping windows accumulate in `op.slot_count` slots, which restart and end in turn.
    """
    tensor, slot_count = builder.program.types[value], op.slot_count
    hop, window = op.hop * tensor.period, op.window * tensor.period
    x, is_sum = builder.get_linear(value), op.kind == "sum"
    if tensor.period > 1:
        is_idle = _invert_flag(get_strobe(builder, tensor.period))
        x = _mask_rows(builder, f"{name}_input", x, tensor.range, is_idle, to_zero=is_sum)
    elif slot_count > 1 and not x.is_selection:
        x = as_linear(builder.materialize_value(value))
    cycle = slot_count * hop
    ends = hop * np.arange(1, slot_count + 1)
    is_start = _match_phases(builder, f"{name}_start", cycle, (ends - window) % cycle + 1)
    is_end = _match_phases(builder, f"{name}_end", cycle, ends)

    # A slot goes on accumulating between the end of its window and its restart.
    term_count = slot_count * op.hop if is_sum else 1
    slot_range = Range(tensor.range.low * term_count, tensor.range.high * term_count)
    slots = StoredVector(f"{name}_slots", slot_count * x.size, slot_range)
    repeat_slots = sparse.hstack([sparse.eye_array(x.size, dtype=np.int64)] * slot_count, "csr").T
    x = x.apply_matrix(repeat_slots)
    with builder.open_loop(slots):
        previous = _mask_rows(
            builder, f"{name}_previous", as_linear(slots), slot_range, is_start, to_zero=is_sum
        )
        increment = x
        if not is_sum:
            span = _get_unsigned_range(slot_range)
            increment = as_linear(
                builder.add_vector(f"{name}_increment", x - previous, span, is_saturating=True)
            )
        builder.assign_vector(slots, previous + increment)
    ended = _mask_rows(
        builder, f"{name}_ended", as_linear(slots), slot_range, _invert_flag(is_end), to_zero=True
    )
    return as_linear(builder.add_vector(name, ended.apply_matrix(repeat_slots.T), bounds))


def hold_value(builder: PlanBuilder, name: str, value: int) -> LinearExpression:
    """Return the latest meaningful step of the program value `value`, or zeros before the first."""
    tensor, x = builder.program.types[value], builder.get_linear(value)
    if tensor.period == 1:
        return x
    strobe = get_strobe(builder, tensor.period)
    new = _mask_rows(builder, f"{name}_new", x, tensor.range, _invert_flag(strobe), to_zero=True)
    held = StoredVector(name, x.size, tensor.range)
    with builder.open_loop(held):
        old = _mask_rows(builder, f"{name}_old", as_linear(held), held.range, strobe, to_zero=True)
        return as_linear(builder.assign_vector(held, old + new))


def get_strobe(builder: PlanBuilder, period: int) -> LinearExpression:
    """Return a flag that is 1 on the last sample of each `period`, and otherwise 0."""
    excess = as_linear(_get_phase_counter(builder, period)).add_constant(1 - period)
    return as_linear(builder.add_vector(f"strobe{period}", excess, _FLAG, is_saturating=True))


def _get_phase_counter(builder: PlanBuilder, modulus: int) -> StoredVector:
    """Return the shared counter that numbers the samples from 1 to `modulus`, cyclically."""
    if modulus not in builder.phase_counters:
        counter = StoredVector(f"phase{modulus}", 1, Range(0, modulus))
        count = as_linear(counter)
        with builder.open_loop(counter):
            excess = count.add_constant(1 - modulus)
            wraps = builder.add_vector(f"{counter.name}_wraps", excess, _FLAG, is_saturating=True)
            builder.assign_vector(
                counter, count.add_constant(1) - as_linear(wraps).scale_rows(modulus)
            )
        builder.phase_counters[modulus] = counter
    return builder.phase_counters[modulus]


def _match_phases(
    builder: PlanBuilder, name: str, modulus: int, phases: Sequence[int] | np.ndarray
) -> LinearExpression:
    """Return a flag for each of `phases`, which is 1 when the counter of `modulus` equals it."""
    counter = as_linear(_get_phase_counter(builder, modulus))
    difference = _repeat_rows(counter, len(phases)).add_constant(-np.asarray(phases))
    reached, passed = (
        as_linear(builder.add_vector(f"{name}_{suffix}", excess, _FLAG, is_saturating=True))
        for suffix, excess in (("reached", difference.add_constant(1)), ("passed", difference))
    )
    return as_linear(builder.add_vector(name, reached - passed, _FLAG))


def _mask_rows(
    builder: PlanBuilder,
    name: str,
    x: LinearExpression,
    bounds: Range,
    is_masked: LinearExpression,
    *,
    to_zero: bool,
) -> LinearExpression:
    """Return `x`, but in the rows that `is_masked` flags 0 if `to_zero`, or else `bounds.low`.

    Each flag covers an equal block of rows. Subtracting a power of two above the range makes a
    masked row negative, and saturation then clears it: one gate for each bit, with no multiplier.
    """
    unsigned_range = _get_unsigned_range(bounds)
    flags = _repeat_rows(is_masked, x.size // is_masked.size)
    unsigned = x.add_constant(-bounds.low) - flags.scale_rows(unsigned_range.high + 1)
    cleared = as_linear(builder.add_vector(name, unsigned, unsigned_range, is_saturating=True))
    masked = cleared.add_constant(bounds.low)
    return masked - flags.scale_rows(bounds.low) if to_zero else masked


def _get_unsigned_range(bounds: Range) -> Range:
    """Return the smallest range from 0 to `2**bits − 1` that holds the width of `bounds`."""
    return Range.unsigned(max((bounds.high - bounds.low).bit_length(), 1))


def _invert_flag(flag: LinearExpression) -> LinearExpression:
    return flag.scale_rows(-1).add_constant(1)


def _repeat_rows(x: LinearExpression, count: int) -> LinearExpression:
    """Return `x` with each row repeated `count` times, like `numpy.repeat`."""
    rows = np.arange(x.size * count)
    return x.apply_matrix(sparse.csr_array((np.ones_like(rows), (rows, rows // count))))
