"""Random valid programs, with inputs that reach into and past their ranges."""

import contextlib

import numpy as np
from hypothesis import strategies as st

from hwrc.errors import HwrcError
from hwrc.program import (
    Add,
    ArgMax,
    Concat,
    Frames,
    Latest,
    LayerNorm,
    Lookup,
    Multiply,
    Patches,
    Pool,
    Range,
    Reshape,
    SeriesInput,
    SlidingPool,
    Softmax,
)
from tests.conformance.builder import STRUCTURES, CaseBuilder, create_random_table
from tests.conformance.cases import EXPONENTIAL

MAX_CHANNELS = 40


def random_cases(series=None):
    """Return a `Case` strategy: of series programs if `series`, of image programs if false."""
    return st.builds(
        create_random_case,
        seed=st.integers(0, 2**32),
        layers=st.integers(1, 6),
        series=st.booleans() if series is None else st.just(series),
    )


def create_random_case(seed, layers, series):
    """Return a random case, whose name is the call that reproduces it."""
    rng = np.random.default_rng(seed)
    builder = (
        _create_series_builder(rng)
        if series
        else CaseBuilder.for_images(rng, *rng.integers(1, [7, 7, 4, 4]).tolist())
    )
    added = 0
    while added < layers:
        before = builder.last_value
        # The program's own validation says which ops can follow.
        with contextlib.suppress(HwrcError):
            _choose_one(rng, *_LAYERS)(builder, rng)
        added += builder.last_value > before
    return builder.build_case(f"create_random_case({seed}, {layers}, {series})")


def _choose_one(rng, *choices):
    return choices[rng.integers(len(choices))]


def _create_series_builder(rng):
    channels, bits = _choose_one(rng, 1, 2, 5), _choose_one(rng, 4, 8, 12, 16)
    exponent, offset = rng.integers(-3, 9, channels), rng.normal(size=channels)
    shape = rng.integers(1, 4), rng.integers(6, 30), channels
    raw = offset + rng.normal(size=shape) * 2.0 ** (bits - 2 - exponent)
    return CaseBuilder(
        SeriesInput(offset, exponent, Range.signed(bits)), raw.astype(np.float32), rng
    )


def _choose_range(rng):
    bits = _choose_one(rng, 2, 5, 8, 8, 8, 12, 16, 16)
    peak = (1 << bits - 1) - 1
    return _choose_one(
        rng, *[Range.signed(bits)] * 2, Range(-peak, peak), Range.unsigned(min(bits, 15))
    )


def _choose_max_weight(rng):
    return _choose_one(rng, 1, 2, 7, 64, 127, 127, 2047, 32767)


def _limit_to_16_bits(builder, rng):
    """Rescale the last value, unless it has 16 bits or fewer."""
    if builder.types[-1].range.bits > 16:
        _add_rescale(builder, rng)


def _add_matmul(builder, rng):
    if rng.random() < 0.8:
        _limit_to_16_bits(builder, rng)
    rows = _choose_one(rng, builder.types[-1].channels, int(rng.integers(1, 13)))
    builder.add_matmul(
        rows, _choose_one(rng, *STRUCTURES), _choose_max_weight(rng), bias=rng.random() < 0.6
    )


def _add_rescale(builder, rng):
    builder.add_rescale(_choose_range(rng), per_channel=rng.random() < 0.4)


def _add_scan(builder, rng):
    x, bits, leaky = builder.types[-1], _choose_one(rng, 3, 8, 8, 12, 16, 16), rng.random() < 0.5
    directions = ["down", "up", "right", "left"][: 1 if x.is_series else 2 * len(x.shape) - 2]
    if not directions or x.channels * len(directions) > MAX_CHANNELS:
        return
    limits = Range.signed(bits)
    tables = range(_choose_one(rng, 0, 0, 0, 1, 2))
    builder.add_scan(
        _choose_one(rng, *STRUCTURES),
        bits,
        _choose_max_weight(rng),
        table_bits=_choose_one(rng, 0, 0, 4, 8),
        leaky=leaky,
        guard_bits=_choose_one(rng, 0, 1, 4, 8, 12) if leaky else 0,
        feedback=tuple(
            create_random_table(rng, limits, _choose_range(rng), _choose_one(rng, 3, 8))
            for _ in tables
        ),
        directions=tuple(
            rng.permutation(directions)[: rng.integers(1, len(directions) + 1)].tolist()
        ),
    )


def _add_binary_op(builder, rng):
    x = builder.types[-1]
    aligned_values = [
        i
        for i, t in enumerate(builder.types)
        if (t.shape[:-1], t.period) == (x.shape[:-1], x.period)
    ]
    other = _choose_one(rng, *aligned_values)
    op = _choose_one(rng, Add(tuple(rng.integers(4, size=2).tolist())), Multiply(), Concat())
    if x.channels + builder.types[other].channels <= MAX_CHANNELS:
        builder.add(op, other, builder.last_value)


def _add_lookup(builder, rng):
    _limit_to_16_bits(builder, rng)
    builder.append_op(
        Lookup(
            create_random_table(
                rng, builder.types[-1].range, _choose_range(rng), _choose_one(rng, 3, 8)
            )
        )
    )


def _add_layer_norm(builder, rng):
    _limit_to_16_bits(builder, rng)
    limits = _choose_range(rng)
    builder.append_op(LayerNorm(max(limits.bits - 2, 0), limits, _choose_one(rng, 1, 1000)))


def _add_layout_op(builder, rng):
    x, size = builder.types[-1], int(rng.integers(2, 4))
    if x.is_series and x.period <= 2 and x.channels * size <= MAX_CHANNELS:
        builder.append_op(Frames(size, int(rng.integers(1, size + 1))))
    elif len(x.shape) == 3 and x.channels * size**2 <= MAX_CHANNELS and rng.random() < 0.7:
        padding = tuple(rng.integers(size, size=2).tolist())
        builder.append_op(Patches(size, int(rng.integers(1, 4)), padding))
    elif len(x.shape) == 3:
        builder.append_op(Reshape((x.size // x.channels, x.channels)))
    elif x.size <= MAX_CHANNELS:
        builder.append_op(Reshape((x.size,)))


def _add_pool(builder, rng):
    builder.append_op(_choose_one(rng, Pool("mean"), Pool("mean", 4), Pool("max"), Pool("last")))


def _add_sliding_pool(builder, rng):
    hop = int(rng.integers(1, 4))
    if builder.types[-1].period <= 2:
        builder.append_op(
            SlidingPool(_choose_one(rng, "sum", "max"), hop + int(rng.integers(6)), hop)
        )
        if rng.random() < 0.3:
            builder.append_op(Latest())


def _add_decision_op(builder, rng):
    _limit_to_16_bits(builder, rng)
    builder.append_op(_choose_one(rng, Softmax(EXPONENTIAL), ArgMax(0)))


_LAYERS = (
    *[_add_matmul, _add_scan] * 3,
    *[_add_binary_op, _add_layout_op] * 2,
    _add_rescale,
    _add_lookup,
    _add_layer_norm,
    _add_pool,
    _add_sliding_pool,
    _add_decision_op,
)
