"""Small named programs that every target must run exactly as the reference does."""

import zlib

import numpy as np

from hwrc.program import (
    Add,
    ArgMax,
    Concat,
    Dense,
    Frames,
    Latest,
    LayerNorm,
    LogSpectrum,
    Lookup,
    MatMul,
    Multiply,
    Patches,
    Pool,
    Range,
    Rescale,
    Reshape,
    Ring,
    Scan,
    SeriesInput,
    SlidingPool,
    Softmax,
    Sparse,
    Table,
)
from tests.conformance.builder import (
    STRUCTURES,
    Case,
    CaseBuilder,
    create_random_table,
    create_tanh_table,
)

INT8, INT16, UINT8 = Range.signed(8), Range.signed(16), Range.unsigned(8)
ALL_DIRECTIONS = ("down", "up", "right", "left")

CASES: list[Case] = []


def register_case(*variants, labelled=False):
    """Register the case that a function builds, once per variant, seeded by the case's name."""

    def register_function(function):
        for arguments in [(variant,) for variant in variants] or [()]:
            words = function.__name__.removeprefix("build_").split("_")
            name = "-".join([*words, *map(str, arguments)])
            rng = np.random.default_rng(zlib.crc32(name.encode()))
            CASES.append(function(rng, *arguments).build_case(name, labelled))

    return register_function


def build_from_values(rng, values, channels=1):
    """Return a builder whose input is a 16-bit series of `values` on every channel."""
    builder = CaseBuilder.for_series(rng, channels, 16)
    builder.raw = np.repeat(np.array(values, np.float32)[None, :, None], channels, axis=2)
    return builder


@register_case()
def build_input_ties_and_clipping(rng):
    port = SeriesInput(np.array([0, 0.1, -300]), np.array([1, 5, -2]), INT8)
    quarters = np.append(np.arange(-12, 13) / 4, [-1e30, 1e30, -64.25, 63.75, -298, -294, 1e-40])
    raw = np.repeat(quarters.astype(np.float32)[None, :, None], 3, axis=2)
    return CaseBuilder(port, raw, rng).append_op(MatMul(Ring.from_diagonal(np.array([1, -1, 3]))))


@register_case(*STRUCTURES)
def build_product(rng, structure):
    return CaseBuilder.for_series(rng, 11, steps=6).add_matmul(11, structure)


@register_case(*STRUCTURES)
def build_product_16_bit(rng, structure):
    rows = 9 if structure == "ring" else 5
    return CaseBuilder.for_series(rng, 9, 16, steps=6).add_matmul(
        rows, structure, 32767, bias=False
    )


@register_case(1, 7)
def build_product_of_packed_weights(rng, peak):
    return CaseBuilder.for_images(rng, 2, 2, 7).add_matmul(5, max_weight=peak).add_rescale(INT8)


@register_case()
def build_product_widening_hadamard(rng):
    return CaseBuilder.for_series(rng, 3, steps=6).add_matmul(13, "hadamard", 1)


@register_case()
def build_product_with_empty_rows(rng):
    matrix = np.array([[0, 0, 0], [4, 0, -2], [0, 0, 0]])
    return CaseBuilder.for_series(rng, 3, steps=6).append_op(MatMul(Sparse.from_dense(matrix)))


@register_case()
def build_product_of_full_scale_bytes(rng):
    """Pairs of 255 × ±127 overflow the 16-bit lanes of some 8-bit kernels."""
    weights = np.array([[127] * 16, [-127] * 16, [-128] * 16, [127, -127] * 8])
    return (
        CaseBuilder.for_images(rng, 2, 2, 16)
        .append_op(MatMul(Dense(weights)))
        .append_op(Rescale(12, INT8))
    )


@register_case()
def build_sums_past_24_bits(rng):
    """Odd sums that float32 cannot hold."""
    weights = np.stack([np.full(601, 127), np.full(601, -127), rng.integers(100, 128, 601)])
    return CaseBuilder.for_images(rng, 1, 1, 601).append_op(
        MatMul(Dense(weights), np.array([0, 2, -1]))
    )


@register_case()
def build_sums_past_32_bits(rng):
    weights = np.array([[32767] * 9, [-32767] * 9, [-32768] * 9, [32767, -32767, 1] * 3])
    bias = np.array([1 << 40, -(1 << 35) - 1, 0, 1])
    return CaseBuilder.for_series(rng, 9, 16, steps=6).append_op(MatMul(Dense(weights), bias))


@register_case()
def build_sums_past_53_bits(rng):
    """Sums that float64 cannot hold."""
    builder = (
        CaseBuilder.for_series(rng, 3, 16, steps=6)
        .add_matmul(3, max_weight=32767)
        .add_matmul(3, max_weight=32767)
    )
    return builder.add_matmul(2, max_weight=511)


@register_case(1, 4)
def build_rescale_ties(rng, shift):
    return build_from_values(rng, range(-42, 43)).append_op(Rescale(shift, INT8))


@register_case()
def build_rescale_ties_past_32_bits(rng):
    """Exact halves, and one step to either side of them."""
    builder = build_from_values(rng, [*range(-7, 8), -32768, 32767]).append_op(
        Rescale(-33, Range.signed(50))
    )
    builder.append_op(MatMul(Dense(np.ones((3, 1), int)), np.array([-1, 0, 1])))
    return builder.append_op(Rescale(34, INT16))


@register_case()
def build_rescale_per_channel(rng):
    values = [-32768, -1028, -1020, -129, -33, -32, -6, -2, 0, 2, 6, 31, 32, 128, 1020, 32767]
    return build_from_values(rng, values, 5).append_op(Rescale(np.array([-2, 0, 2, 3, 20]), INT8))


@register_case()
def build_rescale_as_relu(rng):
    return (
        CaseBuilder.for_images(rng)
        .add_matmul(5, max_weight=63)
        .add_rescale(UINT8, per_channel=True)
    )


@register_case()
def build_rescale_to_uneven_range(rng):
    return build_from_values(rng, range(-30, 31)).append_op(Rescale(1, Range(-5, 9)))


@register_case()
def build_add_multiply_concat(rng):
    builder = CaseBuilder.for_series(rng, 3, 16, steps=6).add_matmul(3).add_rescale(INT8)
    byte = builder.last_value
    total = builder.add(Add((0, 9, 3)), 0, byte, byte)
    square, mixed = builder.add(Multiply(), 0, 0), builder.add(Multiply(), total, 0)
    builder.add(Concat(), byte, total, square, mixed, 0)
    return builder


@register_case()
def build_lookup_direct(rng):
    return CaseBuilder.for_images(rng).append_op(Lookup(create_random_table(rng, UINT8, INT8, 8)))


@register_case()
def build_lookup_interpolated(rng):
    return CaseBuilder.for_series(rng, 2, 16).append_op(
        Lookup(create_random_table(rng, INT16, INT16, 4))
    )


@register_case()
def build_lookup_interpolation_ties(rng):
    builder = build_from_values(rng, range(-34, 34)).append_op(Rescale(0, Range.signed(6)))
    return builder.append_op(Lookup(create_random_table(rng, Range.signed(6), INT8, 4)))


@register_case(8, 16)
def build_layer_norm(rng, bits):
    """The first two steps have equal channels, and so no variance."""
    return CaseBuilder.for_series(rng, 7, bits, steps=8).append_op(
        LayerNorm(bits - 2, Range.signed(bits))
    )


@register_case("tiled", "overlapping")
def build_patches(rng, layout):
    return CaseBuilder.for_images(rng, 7, 5).append_op(
        Patches(2, 2) if layout == "tiled" else Patches(3, 2, (1, 2))
    )


@register_case(1, 3, 5)
def build_frames(rng, hop):
    return CaseBuilder.for_series(rng, steps=17).append_op(Frames(5, hop))


@register_case()
def build_frames_of_frames(rng):
    builder = (
        CaseBuilder.for_series(rng, 1, steps=29)
        .append_op(Frames(4, 2))
        .add_matmul(2)
        .add_rescale(INT8)
    )
    return builder.append_op(Frames(3, 3))


@register_case("mean", "max", "last")
def build_pool_series(rng, kind):
    """One series stays below zero, and eight steps make ties in the mean."""
    builder = CaseBuilder.for_series(rng, 8, steps=8)
    builder.raw[1] = -np.abs(builder.raw[1]).clip(1)
    return builder.append_op(Pool(kind, 2 if kind == "mean" else 0))


@register_case("mean", "max", "last")
def build_pool_grid(rng, kind):
    return CaseBuilder.for_images(rng, 3, 2).add_matmul(9).add_rescale(INT8).append_op(Pool(kind))


@register_case(*STRUCTURES)
def build_scan(rng, structure):
    return CaseBuilder.for_series(rng).add_matmul(10).add_scan(structure)


@register_case("dense", "sparse", "ring", "hadamard")
def build_scan_16_bit(rng, structure):
    builder = CaseBuilder.for_series(rng, 1, 16).add_matmul(12, max_weight=32767)
    return builder.add_scan(structure, 16, 32767, table_bits=8, leaky=True, guard_bits=4)


@register_case(0, 4, 12)
def build_scan_with_guard_bits(rng, guard_bits):
    builder = CaseBuilder.for_series(rng, steps=40).add_matmul(8)
    return builder.add_scan("ring", table_bits=8, leaky=True, guard_bits=guard_bits)


@register_case()
def build_scan_with_ties(rng):
    """Halving in the sum, in the leak and in the guard bit."""
    ring = Ring((1,), np.array([[1, -1, 1, 1]]))
    return CaseBuilder.for_series(rng, 4).append_op(
        Scan(ring, 1, INT8, leak=np.full(4, 128), guard_bits=1)
    )


@register_case()
def build_scan_at_full_scale(rng):
    weights = Dense(np.array([[32767] * 5, [-32768] * 5, *([[32767, 32767, -32767, 1, 0]] * 3)]))
    return CaseBuilder.for_series(rng, 5, 16).append_op(Scan(weights, 16, INT16, 16))


@register_case()
def build_scan_as_relu(rng):
    ring = Ring((0, 1), rng.integers(-64, 65, (2, 5)))
    return CaseBuilder.for_series(rng, 5).append_op(Scan(ring, 6, UINT8, 7))


@register_case()
def build_scan_of_two_bit_states(rng):
    return CaseBuilder.for_series(rng).add_matmul(9).add_scan("sign", 2, 1)


@register_case(8, 16)
def build_scan_with_feedback(rng, bits):
    tables = tuple(create_tanh_table(Range.signed(bits), bits, power=power) for power in (1, 2))
    return CaseBuilder.for_series(rng, 2, bits).add_matmul(4).add_scan(bits=bits, feedback=tables)


@register_case("ring", "dense")
def build_scan_four_ways(rng, structure):
    builder = CaseBuilder.for_images(rng, 4, 3).add_matmul(6).add_rescale(INT8)
    return builder.add_scan(structure, max_weight=64, directions=ALL_DIRECTIONS)


@register_case()
def build_scan_two_ways_leaky(rng):
    builder = CaseBuilder.for_images(rng, 3, 4).add_matmul(5)
    return builder.add_scan(
        "sparse", table_bits=5, leaky=True, guard_bits=3, directions=("left", "down")
    )


@register_case()
def build_long_series(rng):
    builder = CaseBuilder.for_series(rng, 1, 16, steps=3000, batch=1).add_matmul(
        6, max_weight=32767
    )
    builder.add_scan("sparse", 16, 2047, table_bits=8, leaky=True, guard_bits=4)
    return builder.add_matmul(1, max_weight=32767)


@register_case()
def build_single_step(rng):
    return CaseBuilder.for_series(rng, steps=1, batch=1).add_matmul(1).add_scan()


@register_case()
def build_like_r2sp(rng):
    builder = CaseBuilder.for_series(rng, 2, 16).add_matmul(8).add_scan("sparse", 16, table_bits=8)
    states = builder.last_value
    builder.add(Multiply(), states, states)
    builder.append_op(Rescale(15, INT16))
    builder.add(Concat(), 0, states, builder.last_value)
    return builder.add_matmul(2, max_weight=32767)


@register_case(labelled=True)
def build_like_audio(rng):
    builder = CaseBuilder.for_series(rng, 1, 16, steps=70, batch=2).append_op(Frames(16, 8))
    builder.add_matmul(6, "cosine", bias=False).add_rescale(INT16)
    builder.add(Multiply(), builder.last_value, builder.last_value)
    builder.add_rescale(Range.unsigned(12)).append_op(
        Lookup(create_random_table(rng, Range.unsigned(12), INT8, 5))
    )
    builder.add_matmul(8).add_scan("ring", leaky=True, guard_bits=4)
    states = builder.last_value
    builder.add(Concat(), builder.add(Pool("mean"), states), builder.add(Pool("max"), states))
    return builder.add_matmul(3)


@register_case(labelled=True)
def build_like_vir_grid(rng):
    builder = (
        CaseBuilder.for_images(rng, 8, 6, 3)
        .append_op(Patches(2, 2))
        .add_matmul(6, max_weight=63)
        .add_rescale(INT8, True)
    )
    tokens = builder.last_value
    builder.add_scan("ring", max_weight=64, directions=ALL_DIRECTIONS).add_matmul(
        6, max_weight=63
    ).add_rescale(INT8)
    builder.add(Add((1, 0)), tokens, builder.last_value)
    return builder.add_rescale(UINT8).append_op(Pool("mean")).add_matmul(4)


@register_case(labelled=True)
def build_like_vir(rng):
    builder = (
        CaseBuilder.for_images(rng, 4, 6, 1)
        .append_op(Patches(2, 2))
        .append_op(Reshape((6, 4)))
        .add_matmul(12)
    )
    builder.add_scan("sign", max_weight=3, table_bits=8, directions=("down", "up"))
    builder.add_matmul(5).add_rescale(INT8).append_op(LayerNorm(5, INT8)).append_op(
        Lookup(create_tanh_table(INT8, 8))
    )
    return builder.append_op(Reshape((30,))).add_matmul(3)


@register_case("sum-6-2", "sum-7-3", "sum-4-4", "sum-5-1", "max-6-2", "max-7-3", "max-1-1")
def build_sliding_pool(rng, variant):
    """One series stays below zero, so its maximum is zero only while a window precedes it."""
    kind, window, hop = variant.split("-")
    builder = CaseBuilder.for_series(rng, 3, 16, steps=26)
    builder.raw[1] = -np.abs(builder.raw[1]).clip(1)
    builder.raw[2, 8:20] = -32768
    return builder.append_op(SlidingPool(kind, int(window), int(hop)))


@register_case(2, 9)
def build_latest(rng, steps):
    """Two steps end before the first hop."""
    builder = CaseBuilder.for_series(rng, steps=steps)
    return builder.append_op(SlidingPool("sum", 4, 4)).append_op(Latest())


@register_case(labelled=True)
def build_like_windowed_esn(rng):
    builder = CaseBuilder.for_series(rng, 3, steps=45).add_matmul(8)
    states = builder.add_scan("ring", leaky=True, guard_bits=4).last_value
    builder.append_op(SlidingPool("sum", 13, 5)).append_op(Rescale(4, INT8))
    builder.add(Concat(), builder.last_value, builder.add(SlidingPool("max", 13, 5), states))
    return builder.add_matmul(3).append_op(Latest())


EXPONENTIAL = Table(np.rint(32767 * np.exp(-np.arange(96) / 8)).astype(int), 0)


@register_case("series", "images")
def build_softmax(rng, kind):
    """Includes equal scores, and gaps past the end of the table."""
    builder = CaseBuilder.for_series(rng, 5) if kind == "series" else CaseBuilder.for_images(rng)
    return builder.append_op(Softmax(EXPONENTIAL))


@register_case()
def build_softmax_ties(rng):
    """With exponentials of 1 and 32767, both quotients end in an exact half."""
    builder = CaseBuilder.for_series(rng, 2, 2)
    return builder.append_op(Softmax(Table(np.array([32767, 1, 3]), 0)))


@register_case(-4, 2)
def build_arg_max(rng, threshold):
    """Three bits make equal maxima frequent."""
    return CaseBuilder.for_series(rng, 4, 3).append_op(ArgMax(threshold))


@register_case(16, 32, 128)
def build_log_spectrum(rng, size):
    """Both first radices, on silence, the extremes and noise at two levels."""
    builder = CaseBuilder.for_series(rng, 1, 16, steps=2 * size, batch=5)
    builder.raw[0], builder.raw[1] = 0, -32768
    builder.raw[2] = np.where(np.arange(2 * size) % 4 < 2, 32767, -32768)[:, None]
    builder.raw[3] = np.rint(builder.raw[3] / 4096)
    spectrum = LogSpectrum(size, np.array([1, 2, 4, 5, size // 2]), np.array([16, 1000, 1 << 33]))
    return builder.append_op(Frames(size, size // 2)).append_op(spectrum)


SERIES_CASES = [case for case in CASES if case.is_series]
