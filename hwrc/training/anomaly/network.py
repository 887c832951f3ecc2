"""The ops of the anomaly detector, from its signals to its score.

1. Each signal u is standardized, or differenced if it drifts, and drives its own resonators.
2. A linear readout forecasts u(t) from u(t − 1) and all states. Its error is the residual r.
3. A window's features are, per signal, the means of u and r, and the logarithms of the mean
   magnitudes of r and of each resonator's state.
4. The score is the squared distance of the standardized features from the nearest normal mode.
"""

from dataclasses import dataclass

import numpy as np

from hwrc.program import (
    ArgMax,
    Builder,
    Concat,
    Dense,
    Frames,
    Lookup,
    MatMul,
    Multiply,
    Range,
    Rescale,
    Ring,
    Scan,
    SlidingPool,
    Sparse,
    Table,
)
from hwrc.program.outputs import HeadBuilder
from hwrc.reservoirs.matrix import choose_fraction_bits

SIGNAL_STD = 256
"""The standard deviation of a standardized signal or residual on the training data."""

Z_SCALE = 16
"""One standard deviation of a standardized feature."""

_SIGNAL_RANGE, _Z_RANGE, _SCORE_RANGE = Range.signed(15), Range(-2047, 2047), Range.unsigned(30)
_RESONATOR_RADIUS, _RECURRENT_BITS, _STATE_ONE = 0.7, 7, 1024
_LOG_STEPS_PER_OCTAVE, _LOG_OFFSET = 128, 16

_MIN_MEAN_STD, _MIN_LOG_STD = 0.25, 0.3
"""Floors on a feature's standard deviation, in standard deviations of its signal and in octaves."""


@dataclass(frozen=True)
class Layout:
    """The sizes of a detector. `window`, `hop` and `washout` are in steps of the signals."""

    signal_count: int
    window: int
    hop: int
    washout: int

    @property
    def resonator_count(self) -> int:
        """The number of resonators per signal. Each has two reservoir units."""
        return 3 if self.signal_count <= 4 else 2 if self.signal_count <= 12 else 1

    @property
    def first_hop(self) -> int:
        """The index of the first hop whose window starts after the washout."""
        return -(-(self.window + self.washout) // self.hop) - 1

    @property
    def span(self) -> int:
        """The steps that a score depends on: the window and its washout, in complete hops."""
        return (self.first_hop + 1) * self.hop

    @property
    def mean_shift(self) -> int:
        """The right shift that scales a window's sum to at most its mean."""
        return (self.window - 1).bit_length()

    @property
    def min_feature_stds(self) -> np.ndarray:
        """The floor on the standard deviation of each feature."""
        mean_floor = _MIN_MEAN_STD * SIGNAL_STD * self.window / 2**self.mean_shift
        log_floors = [_MIN_LOG_STD * _LOG_STEPS_PER_OCTAVE] * (1 + self.resonator_count)
        return np.repeat([mean_floor, mean_floor, *log_floors], self.signal_count)


@dataclass(frozen=True, eq=False)
class Modes:
    """The mean and the standard deviation of each feature in each normal mode."""

    means: np.ndarray
    stds: np.ndarray
    """Both are `[modes, features]`."""

    def compute_distances(self, features: np.ndarray) -> np.ndarray:
        """Return in float the score of each row of `features`, in the units of `add_score`."""
        z = (Z_SCALE * (features[:, None] - self.means) / self.stds).clip(-2047, 2047)
        return np.square(z).sum(-1).min(-1)


def add_affine(
    builder: Builder, value: int, matrix: np.ndarray, bias: np.ndarray, limits: Range, name: str
) -> int:
    """Add `matrix @ x + bias` with 16-bit weights and a scale per row, saturated to `limits`."""
    shifts = np.array([min(choose_fraction_bits(np.abs(row).max(), 16), 24) for row in matrix])
    integers = np.rint(np.ldexp(matrix, shifts[:, None])).astype(np.int64)
    is_sparse = 3 * np.count_nonzero(integers) <= integers.size
    weight = Sparse.from_dense(integers) if is_sparse else Dense(integers)
    product = MatMul(weight, np.rint(np.ldexp(bias, shifts)).astype(np.int64), trained=True)
    sums = builder.add(product, value, name=name)
    return builder.add(Rescale(shifts, limits), sums, name=f"{name}_out")


def add_reservoir(
    builder: Builder, layout: Layout, means: np.ndarray, stds: np.ndarray, is_drifting: np.ndarray
) -> int:
    """Add the standardization of the last value and the reservoir. Return `[u(t − 1), u(t), x]`.

    `means` and `stds` are those of each signal, or of its differences where `is_drifting`.
    """
    value, gains = len(builder.nodes), SIGNAL_STD / stds
    matrix = np.diag(gains)
    if is_drifting.any():
        value = builder.add(Frames(2, 1), value, name="differences")
        matrix = np.hstack([-np.diag(gains * is_drifting), matrix])
    signals = add_affine(builder, value, matrix, -gains * means, _SIGNAL_RANGE, "standardized")
    pairs = builder.add(Frames(2, 1), signals, name="delay")

    # Units `k` and `k + half` form a resonator, with frequencies spread evenly up to Nyquist.
    count, half = layout.signal_count, layout.signal_count * layout.resonator_count
    angles = (
        np.pi * (np.arange(layout.resonator_count).repeat(count) + 0.5) / layout.resonator_count
    )
    rotation = [np.tile(np.cos(angles), 2), np.concatenate([-np.sin(angles), np.sin(angles)])]
    weights = np.rint(_RESONATOR_RADIUS * np.ldexp(rotation, _RECURRENT_BITS)).astype(np.int64)
    inputs = np.zeros((2 * half, 2 * count), np.int64)
    inputs[np.arange(half), np.arange(half) % count] = 1
    drive = builder.add(MatMul(Sparse.from_dense(inputs)), pairs, name="drive")
    domain = Range.signed(13)
    tanh = Table.from_function(lambda s: _STATE_ONE * np.tanh(s / _STATE_ONE), domain, domain, 5)
    scan = Scan(Ring((0, half), weights), _RECURRENT_BITS, domain, _RECURRENT_BITS, tanh)
    return builder.add(Concat(), pairs, builder.add(scan, drive, name="reservoir"), name="states")


def add_features(
    builder: Builder, layout: Layout, states: int, residual_matrix: np.ndarray, bias: np.ndarray
) -> int:
    """Add the residual of the value `states` from `add_reservoir`, and each window's features.

    The features are groups of one value per signal, in the order of `Layout.min_feature_stds`.
    """
    count = layout.signal_count
    residuals = add_affine(builder, states, residual_matrix, bias, _SIGNAL_RANGE, "residual")
    joined = builder.add(Concat(), states, residuals, name="observed")
    identity = np.eye(builder.types[joined].channels, dtype=np.int64)
    signal_rows, residual_rows = identity[count : 2 * count], identity[-count:]
    state_rows = identity[2 * count : (2 + layout.resonator_count) * count]

    def add_selection(rows: list[np.ndarray], name: str) -> int:
        selected = builder.add(MatMul(Sparse.from_dense(np.vstack(rows))), joined, name=name)
        return builder.add(Rescale(0, _SIGNAL_RANGE), selected, name=f"{name}_out")

    def add_window_mean(value: int, extra_bits: int, limits: Range, name: str) -> int:
        sums = builder.add(SlidingPool("sum", layout.window, layout.hop), value, name=name)
        return builder.add(
            Rescale(layout.mean_shift - extra_bits, limits), sums, name=f"{name}_out"
        )

    levels = add_selection([signal_rows, residual_rows], "levels")
    means = add_window_mean(levels, 0, _SIGNAL_RANGE, "means")
    absolute = Table(np.array([1, 0, 1]) << 14, _SIGNAL_RANGE.low, 14)
    magnitudes = add_selection([residual_rows, state_rows], "oscillations")
    magnitudes = builder.add(Lookup(absolute), magnitudes, name="magnitudes")
    domain = Range.unsigned(15)
    logarithm = Table.from_function(
        lambda x: _LOG_STEPS_PER_OCTAVE * np.log2(1 + x / _LOG_OFFSET), domain, _SIGNAL_RANGE, 8
    )
    energies = add_window_mean(magnitudes, 2, domain, "energies")
    log_energies = builder.add(Lookup(logarithm), energies, name="log_energies")
    return builder.add(Concat(), means, log_energies, name="window_features")


def add_score(
    builder: Builder, layout: Layout, states: int, features: int, modes: Modes
) -> tuple[int, int, int]:
    """Add the distance from the nearest of `modes`, which is 0 until the first complete window.

    Return the values of the squared standardized features `[modes × features]`, of each mode's
    distance, and of the score.
    """
    mode_count, feature_count = modes.means.shape
    gains = Z_SCALE / modes.stds
    matrix = np.vstack([np.diag(row) for row in gains])
    z = add_affine(builder, features, matrix, -(gains * modes.means).ravel(), _Z_RANGE, "normal")
    squares = builder.add(Multiply(), z, z, name="squares")
    totals = np.kron(np.eye(mode_count, dtype=int), np.ones(feature_count, int))
    distances = builder.add(MatMul(Dense(totals)), squares, name="mode_sums")
    minimum = distances = builder.add(Rescale(0, _SCORE_RANGE), distances, name="distances")
    while (count := builder.types[minimum].channels) > 1:
        # min(a, b) = a − relu(a − b), for the first and the last half of the candidates.
        first, last = np.eye(count, dtype=int)[[range(-(-count // 2)), range(count // 2, count)], :]
        excess = builder.add(MatMul(Dense(first - last)), minimum, name="excess")
        excess = builder.add(Rescale(0, _SCORE_RANGE), excess, name="excess_out")
        operands = builder.add(Concat(), minimum, excess, name="candidates")
        difference = Dense(np.hstack([first, -np.eye(len(first), dtype=int)]))
        minimum = builder.add(MatMul(difference), operands, name="minimum")
        minimum = builder.add(Rescale(0, _SCORE_RANGE), minimum, name="minimum_out")
    is_ready = _add_ready_flag(builder, layout, states)
    return squares, distances, builder.add(Multiply(), minimum, is_ready, name="score")


def add_comparison(builder: Builder, value: int, threshold: int) -> int:
    """Add 1 where the one-channel `value` exceeds `threshold`, and else 0."""
    excess = builder.add(MatMul(Dense(np.ones((1, 1), int)), np.array([-threshold])), value)
    return builder.add(Rescale(0, Range(0, 1)), excess, name="is_above")


def add_attribution(
    builder: HeadBuilder, squares: int, distances: int, signal_channels: np.ndarray
) -> int:
    """Add the input channel whose signals contribute most to the distance from the nearest mode.

    `signal_channels` holds the input channel of each signal.
    """
    mode_count, channel_count = builder.types[distances].channels, signal_channels.max() + 1
    feature_channels = np.resize(signal_channels, builder.types[squares].channels // mode_count)
    membership = np.arange(channel_count)[:, None] == feature_channels
    sums = Sparse.from_dense(np.kron(np.eye(mode_count, dtype=int), membership.astype(int)))
    contributions = builder.add(MatMul(sums), squares, name="contributions")
    if mode_count == 1:
        return builder.add(ArgMax(0), contributions, name="channel_index")
    negated = builder.add(MatMul(Ring.from_diagonal(np.full(mode_count, -1))), distances)
    nearest = builder.add(ArgMax(builder.types[negated].range.low), negated, name="mode")
    # A mask of 1 for the nearest mode's channels: 1 − min(|mode − nearest|, 1).
    mode_indices = np.arange(mode_count).repeat(channel_count)
    offsets = builder.add(
        MatMul(Dense(np.ones((len(mode_indices), 1), int)), -mode_indices), nearest
    )
    offsets = builder.add(Rescale(0, Range(-1, 1)), offsets)
    mask = builder.add(Lookup(Table(np.array([0, 1, 0]), -1)), offsets, name="mode_mask")
    index = builder.add(ArgMax(0), builder.add(Multiply(), contributions, mask))
    channels = Table(np.arange(-1, len(mode_indices)) % channel_count, -1)
    return builder.add(Lookup(channels), index, name="channel_index")


def _add_ready_flag(builder: Builder, layout: Layout, signals: int) -> int:
    """Add 0 for the hops before `layout.first_hop` and then 1, by counting steps of `signals`."""
    zeros = Sparse.from_dense(np.zeros((1, builder.types[signals].channels), int))
    ones = builder.add(MatMul(zeros, np.ones(1, int)), signals, name="ones")
    counts = builder.add(SlidingPool("sum", layout.span, layout.hop), ones, name="step_count")
    return add_comparison(builder, counts, layout.span - 1)
