"""Programs that cover the exporter's paths for large sizes and fused kernels."""

import numpy as np

from hwrc.program import (
    Add,
    Dense,
    Frames,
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
    Sign,
    SlidingPool,
    Softmax,
    Sparse,
)
from hwrc.program.ops.spectrum import LogSpectrum
from tests.conformance.builder import STRUCTURES, CaseBuilder, create_random_table
from tests.conformance.cases import ALL_DIRECTIONS, EXPONENTIAL, INT8, INT16, UINT8

rng = np.random.default_rng(0)


def build_vir_grid(has_unsigned_drive):
    """Return two stages with every kind of layer in vir-grid."""
    builder = CaseBuilder.for_images(rng, 10, 10, 3, batch=2)
    for patches, width in ((Patches(4, 2, (1, 1)), 16), (Patches(2, 2, (0, 1)), 32)):
        tokens = (
            builder.append_op(patches)
            .add_matmul(width, max_weight=64)
            .add_rescale(UINT8, True)
            .last_value
        )
        if not has_unsigned_drive:
            gains = Ring.from_diagonal(rng.integers(20, 64, width))
            builder.append_op(MatMul(gains, rng.integers(-4000, 0, width))).add_rescale(INT8, True)
        ring = Ring((0, 1), np.stack([np.full(width, 2), rng.choice([-1, 1], width)]))
        builder.append_op(
            Scan(ring, 2, INT8, 1 if has_unsigned_drive else 2, directions=ALL_DIRECTIONS)
        )
        builder.add_matmul(width, max_weight=64).add_rescale(INT8, True)
        builder.add(Add((0, 1)), tokens, builder.last_value)
        builder.add_rescale(INT8)
    return builder.append_op(Pool("mean")).add_matmul(10, max_weight=64)


def build_full_scale_product(max_weight):
    weights = np.repeat([[max_weight], [-max_weight]] * 8, 32, axis=1)
    return CaseBuilder.for_images(rng, 4, 4, 32).append_op(MatMul(Dense(weights)))


def build_gathered_sparse_product():
    matrix = rng.integers(-127, 128, (40, 600)) * (rng.random((40, 600)) < 0.003)
    return CaseBuilder.for_series(rng, 600, steps=4).append_op(MatMul(Sparse.from_dense(matrix)))


def build_ring_with_many_diagonals():
    ring = Ring(tuple(range(1, 21, 2)), rng.integers(-9, 10, (10, 24)))
    return CaseBuilder.for_series(rng, 24, steps=4).append_op(MatMul(ring))


def build_unexpanded_table():
    domain = Range.signed(21)
    builder = (
        CaseBuilder.for_series(rng, 2, 16)
        .add_matmul(4, max_weight=31, bias=False)
        .append_op(Rescale(0, domain))
    )
    return builder.append_op(Lookup(create_random_table(rng, domain, INT16, 8)))


def build_narrow_grid_scan():
    builder = (
        CaseBuilder.for_images(rng, 3, 5).add_matmul(8, max_weight=64).add_rescale(Range.signed(6))
    )
    ring = Ring((1,), rng.integers(-7, 8, (1, 8)))
    return builder.append_op(Scan(ring, 3, Range(-15, 15), 3, directions=("up", "right")))


def build_token_scan():
    builder = (
        CaseBuilder.for_images(rng, 2, 3)
        .add_matmul(8, max_weight=64)
        .add_rescale(INT8, True)
        .append_op(Reshape((6, 8)))
    )
    return builder.add_scan("ring", table_bits=8).append_op(Pool("max"))


def build_hadamard_of_frames():
    return (
        CaseBuilder.for_series(rng, 1)
        .append_op(Frames(8, 4))
        .add_matmul(8, "hadamard", 1)
        .append_op(Pool("max"))
    )


def build_flat_lookups(bits):
    """Return lookups that use `GatherElements` with negative inputs, outside and inside a loop."""
    limits = Range.signed(bits)
    builder = CaseBuilder.for_series(rng, 2, steps=5, batch=2).add_matmul(400).add_rescale(limits)
    builder.append_op(Lookup(create_random_table(rng, limits, INT8, 10)))
    ring = Ring((1,), rng.integers(-7, 8, (1, 400)))
    return builder.append_op(Scan(ring, 3, limits, 2, create_random_table(rng, limits, INT8, 10)))


def build_grid_scan_with_even_drive(drive, state):
    """Return a scan whose drive is added after the rounding, and whose sums are often ties."""
    builder = CaseBuilder.for_images(rng, 5, 4).add_matmul(8, max_weight=64).add_rescale(drive)
    ring = Ring((1,), rng.choice([-1, 1], (1, 8)))
    return builder.append_op(Scan(ring, 1 + (state is UINT8), state, 3, directions=ALL_DIRECTIONS))


def build_byte_product(shift):
    builder = CaseBuilder.for_images(rng, 8, 8, 4).add_matmul(4).add_rescale(INT8)
    builder.add(Multiply(), 0, builder.last_value)
    return builder.append_op(Rescale(shift, INT8))


def build_byte_sum(left_shifts, shift, limits, width=4, channels=16):
    """Return a sum of unsigned and signed bytes, rescaled by `shift`."""
    builder = (
        CaseBuilder.for_images(rng, 5, width, channels)
        .add_matmul(channels, max_weight=64)
        .add_rescale(INT8)
    )
    builder.add(Add(left_shifts), 0, builder.last_value)
    return builder.append_op(Rescale(shift, limits))


def build_token_sum():
    builder = CaseBuilder.for_images(rng, 4, 4, 8).append_op(Reshape((16, 8)))
    tokens = builder.last_value
    builder.add(
        Add((0, 0)), tokens, builder.add_matmul(8, max_weight=64).add_rescale(INT8).last_value
    )
    return builder.append_op(Rescale(1, INT8))


def build_sign_with_large_corrections():
    matrix = rng.choice([-14, 14, 9, -88, 88], (48, 48), p=[0.47, 0.47, 0.02, 0.02, 0.02])
    builder = (
        CaseBuilder.for_images(rng, 3, 1, 48)
        .append_op(MatMul(Sign.from_dense(matrix, 14)))
        .add_rescale(INT8)
    )
    return builder.append_op(Scan(Sign.from_dense(matrix, 14), 8, INT8, 7))


def build_sign_pairs(pattern):
    """Return adjacent weights whose sum is at or just above the limit of the int8 kernels."""
    matrix = np.outer([1, -1] * 8, np.resize(pattern, 64))
    return CaseBuilder.for_images(rng, 4, 4, 64).append_op(
        MatMul(Sign.from_dense(matrix, min(pattern)))
    )


def build_log_spectrum(size, edges, floors):
    """Return the spectrum of a full-scale square wave, of noise and of very quiet noise."""
    builder = CaseBuilder.for_series(rng, 1, 16, steps=2 * size)
    builder.raw[0, :, 0] = np.resize(np.repeat([32767, -32768], 4), 2 * size)
    builder.raw[2] //= 8192
    builder.append_op(Frames(size, size // 2))
    return builder.append_op(LogSpectrum(size, np.array(edges), np.array(floors)))


_BUILDERS = {
    "tokens-after-a-layer": build_token_scan(),
    "hadamard-of-frames": build_hadamard_of_frames(),
    "vir-grid": build_vir_grid(has_unsigned_drive=False),
    "vir-grid-with-unsigned-drive": build_vir_grid(has_unsigned_drive=True),
    "very-sparse": build_gathered_sparse_product(),
    "many-diagonals": build_ring_with_many_diagonals(),
    "widest-table": build_unexpanded_table(),
    "narrow-grid-scan": build_narrow_grid_scan(),
    **{
        f"full-scale-sums-{max_weight}": build_full_scale_product(max_weight)
        for max_weight in (64, 65, 127)
    },
    **{
        f"full-scale-layer-{max_weight}": build_full_scale_product(max_weight).add_rescale(INT8)
        for max_weight in (64, 65, 127)
    },
    **{
        f"packed-{max_weight}": CaseBuilder.for_images(rng, 2, 2, 61)
        .add_matmul(37, max_weight=max_weight)
        .add_rescale(INT8, True)
        for max_weight in (1, 7)
    },
    **{
        f"layer-of-{structure}": CaseBuilder.for_images(rng, 4, 4, 16)
        .append_op(Patches(2, 2))
        .add_matmul(64, structure, 63)
        .add_rescale(INT8)
        for structure in STRUCTURES
    },
    **{
        f"large-{structure}-scan-{bits}": CaseBuilder.for_series(rng, 1, bits, steps=5, batch=2)
        .add_matmul(190)
        .add_scan(structure, bits, 100)
        for structure in ("sparse", "sign", "hadamard")
        for bits in (8, 16)
    },
    **{f"wide-tables-{bits}": build_flat_lookups(bits) for bits in (8, 10, 12)},
    **{
        f"even-drive-{drive.low}-{state.low}": build_grid_scan_with_even_drive(drive, state)
        for drive in (Range.signed(5), Range.unsigned(4))
        for state in (INT8, UINT8)
    },
    **{f"product-of-bytes-{shift}": build_byte_product(shift) for shift in (1, 7, 14)},
    "full-scale-sign-corrections": build_sign_with_large_corrections(),
    "hadamard-layer-of-few-rows": CaseBuilder.for_images(rng, 1, 1, 5000)
    .add_matmul(3, "hadamard", 1)
    .add_rescale(INT8),
    **{
        f"full-scale-sign-pairs-{pattern[0]}-{pattern[1]}": build_sign_pairs(pattern)
        for pattern in ((88, 40), (89, 40), (88, 41, 14, 14))
    },
    "sum-of-bytes-with-ties": build_byte_sum((0, 0), 1, INT8),
    "sum-of-bytes-with-ties-unsigned": build_byte_sum((0, 2), 2, UINT8, width=1, channels=9),
    "sum-of-bytes-at-max-gain": build_byte_sum((6, 5), 7, INT8),
    "sum-of-bytes-past-max-gain": build_byte_sum((7, 6), 8, INT8),
    "sum-of-bytes-without-rounding": build_byte_sum((2, 3), 2, INT8),
    "sum-of-bytes-of-tokens": build_token_sum(),
    "diagonal-layer-of-signed-bytes": CaseBuilder.for_images(rng, 3, 3, 4)
    .add_matmul(8, max_weight=64)
    .add_rescale(INT8)
    .append_op(MatMul(Ring.from_diagonal(rng.integers(-64, 65, 8)), rng.integers(-999, 999, 8)))
    .add_rescale(INT8),
    "spectrum-radix-2": build_log_spectrum(16, [1, 2, 3, 5, 8], [16, 1000, 1 << 40]),
    "spectrum-past-53-bits": build_log_spectrum(2048, [1, 256, 600, 1024], [16, (1 << 60) - 1]),
    **{
        f"softmax-of-{class_count}": CaseBuilder.for_series(rng, class_count, 5).append_op(
            Softmax(EXPONENTIAL)
        )
        for class_count in (128, 129)
    },
    "sliding-max-of-many-hops": CaseBuilder.for_series(rng, steps=70).append_op(
        SlidingPool("max", 23, 2)
    ),
}

ONNX_CASES = [builder.build_case(name) for name, builder in _BUILDERS.items()]
