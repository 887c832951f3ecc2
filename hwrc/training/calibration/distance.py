"""A gate that closes for input far from the training data, as nodes of a head.

The distance is the squared Mahalanobis distance of a few of the readout's features.
"""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from hwrc.data.batches import map_batches
from hwrc.data.samples import Samples
from hwrc.inference import ClippedInputWarning, Model, create_model
from hwrc.program import (
    Dense,
    MatMul,
    ModelFile,
    Multiply,
    Output,
    Program,
    Range,
    Rescale,
    Sparse,
)
from hwrc.program.cost import count_program
from hwrc.program.formats import shift_half_even
from hwrc.program.outputs import HeadBuilder
from hwrc.tasks.streams import generate_streams
from hwrc.training.calibration.sampling import sample_recordings

GATE_BITS = 4
"""The gate is an integer from 0 to 2**GATE_BITS."""

_MIN_FEATURES, _MAX_FEATURES, _CANDIDATE_FEATURES = 24, 96, 160
_MAX_WEIGHT_FRACTION = 0.05
"""Beyond `_MIN_FEATURES`, the whitening matrix adds at most this to the model's weight bytes."""
_MIN_ROWS_PER_FEATURE = 5
_MAX_ROWS, _CHUNK_STEPS = 20_000, 2**14
_FOLD_COUNT = 5
_INT8 = Range(-127, 127)
_FEATURE_STD, _WHITENED_STD_BITS = 12, 3
"""In LSBs, so that both int8 vectors reach ten standard deviations or more."""
_SHRINKAGE = 0.02
"""Added to the covariance's diagonal, as a fraction of the variance."""
_LIMIT_QUANTILE = 0.99
_UNCERTAIN_ROWS = 50
"""A quantile of n rows is raised by the factor 1 + 50 / n, as few rows miss the tail."""


def add_distance_gate(
    builder: HeadBuilder, file: ModelFile, scores: int, train: Samples
) -> int | None:
    """Add a gate for each channel of the value `scores`, and return the gate's value.

    It is fully open up to a limit that 1% of the held-out training rows exceed, and closed at
    about 1.5 times that. Return `None` if there are too few rows or no readout features.
    """
    features = _find_readout_features(file.program, scores)
    if not features:
        return None
    feature_count, rng = builder.types[features].channels, np.random.default_rng(0)
    columns = rng.permutation(feature_count)[:_CANDIDATE_FEATURES]
    rows = _extract_features(file, features, _build_selection(columns, feature_count), train)
    weight_bytes = count_program(file.program).totals["weight_bytes"]
    max_features = max(math.isqrt(int(_MAX_WEIGHT_FRACTION * weight_bytes)), _MIN_FEATURES)
    max_features = min(max_features, _MAX_FEATURES, len(rows) // _MIN_ROWS_PER_FEATURE)
    if max_features < 2 or len(kept := np.flatnonzero(rows.std(0) >= 1)[:max_features]) < 2:
        return None
    columns, rows = columns[kept], rows[:, kept]

    means = np.rint(rows.mean(0)).astype(np.int64)
    shifts = np.rint(np.log2(rows.std(0) / _FEATURE_STD)).astype(np.int64)
    normalized = _INT8.saturate(shift_half_even(rows - means, shifts))
    whitening, centre = _fit_whitening(normalized)
    weight_bits = math.floor(math.log2(_INT8.high / np.abs(whitening).max()))
    weights = np.rint(np.ldexp(whitening, weight_bits)).astype(np.int64)
    limit = np.quantile(_compute_holdout_distances(normalized), _LIMIT_QUANTILE)
    limit = round(limit * (1 + _UNCERTAIN_ROWS / len(rows)) * 4**_WHITENED_STD_BITS)
    gate_shift = max(round(math.log2(max(limit / 2, 1))) - GATE_BITS, 0)
    closed_distance = limit + (1 << (gate_shift + GATE_BITS))

    selection = MatMul(_build_selection(columns, feature_count), -means)
    value = builder.add(selection, features, name="centred_features")
    value = builder.add(Rescale(shifts, _INT8), value, name="normalized_features")
    bias = np.rint(-weights @ centre).astype(np.int64)
    value = builder.add(MatMul(Dense(weights), bias), value, name="whitening")
    value = builder.add(Rescale(weight_bits - _WHITENED_STD_BITS, _INT8), value, name="whitened")
    value = builder.add(Multiply(), value, value, name="squares")
    margin = MatMul(Dense(np.full((1, len(columns)), -1)), np.array([closed_distance]))
    value = builder.add(margin, value, name="distance_margin")
    value = builder.add(Rescale(gate_shift, Range(0, 1 << GATE_BITS)), value, name="gate")
    broadcast = Dense(np.ones((builder.types[scores].channels, 1), np.int64))
    return builder.add(MatMul(broadcast), value, name="class_gates")


def _find_readout_features(program: Program, scores: int) -> int | None:
    """Return the input of the last product before `scores`, if it has a vector per score vector."""
    value = scores
    while value and not isinstance(program.nodes[value - 1].op, MatMul):
        value = program.nodes[value - 1].inputs[0]
    features = program.nodes[value - 1].inputs[0] if value else 0
    a, b = program.types[features], program.types[scores]
    return features if features and (a.shape[:-1], a.period) == (b.shape[:-1], b.period) else None


def _build_selection(columns: np.ndarray, column_count: int) -> Sparse:
    return Sparse.from_dense((columns[:, None] == np.arange(column_count)).astype(np.int64))


def _extract_features(
    file: ModelFile, features: int, selection: Sparse, train: Samples
) -> np.ndarray:
    """Return int64 `[rows, selected features]` on a subset of `train`, in group or time order."""
    program, width = file.program, selection.shape[0]
    builder = HeadBuilder(program)
    del builder.nodes[features:], builder.types[features + 1 :]
    builder.add(MatMul(selection), features, name="selected_features")
    extractor = builder.finish(Output(np.ones(width), np.zeros(width)))
    # The samples are already relative to any recorded offsets.
    settings = {**file.settings, "data": {}}
    model, samples = (
        create_model(replace(file, program=extractor, settings=settings)),
        sample_recordings(train),
    )
    if not extractor.result.is_series:
        extract = model.select_engine(samples).compute_batch_integers
        return np.asarray(map_batches(extract, samples.inputs), np.int64)
    window_steps = program.window.length if program.window else 0
    if window_steps and not samples.has_step_targets:
        recordings = [stream.series for stream in generate_streams(samples, window_steps)]
    else:
        recordings = list(samples.inputs)
    period = extractor.result.period
    stride = -(-sum(map(len, recordings)) // (period * _MAX_ROWS))
    first_row = max(window_steps - 1, samples.warmup_steps) // period
    rows = [
        row.copy()
        for series in recordings
        for row in islice(_stream_rows(model, series), first_row, None, stride)
    ]
    return np.array(rows, np.int64).reshape(-1, width)


def _stream_rows(model: Model, series: np.ndarray) -> Iterator[np.ndarray]:
    state = None
    for start in range(0, len(series), _CHUNK_STEPS):
        with warnings.catch_warnings(action="ignore", category=ClippedInputWarning):
            rows, state = model.stream(series[start : start + _CHUNK_STEPS], state)
        yield from rows


def _fit_whitening(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `(W, mean)`, for which `W (row − mean)` has about the identity as its covariance."""
    covariance = np.cov(rows.T) + _SHRINKAGE * _FEATURE_STD**2 * np.eye(rows.shape[1])
    variances, directions = np.linalg.eigh(covariance)
    return directions.T / np.sqrt(variances)[:, None], rows.mean(0)


def _compute_holdout_distances(rows: np.ndarray) -> np.ndarray:
    """Return each row's squared distance from the rows outside of its contiguous fold."""
    distances = []
    for fold in np.array_split(np.arange(len(rows)), _FOLD_COUNT):
        whitening, centre = _fit_whitening(np.delete(rows, fold, axis=0))
        distances.append(np.square((rows[fold] - centre) @ whitening.T).sum(1))
    return np.concatenate(distances)
