"""Fitting the feature statistics and the factory state from which a model learns on the device."""

from dataclasses import replace
from itertools import islice

import numpy as np

from hwrc.data.samples import Samples
from hwrc.inference.adaptation import iterate_examples
from hwrc.program import MatMul, Program, Range, Rescale, Ring
from hwrc.program.adaptation import NormalRule, normal
from hwrc.program.adaptation.base import Adaptation, Rule
from hwrc.program.adaptation.drift import MAX_SHIFT, OUTPUT_STD_BITS, DriftRule
from hwrc.program.adaptation.prototypes import FEATURE_STD, PrototypeRule
from hwrc.program.graph import Window
from hwrc.program.outputs import HeadBuilder

MAX_FEATURES = 1 << 14
"""With more, a prototype's score could exceed 32 bits. Such a model gets no adaptation."""

_MAX_SAMPLES_PER_CLASS = 100
_MAX_STEPS = 100_000
_MAX_NORMAL_CHUNKS = 1000
_ADAPTATION_WINDOWS = 30
"""The amount of normal data, in windows, after which the adapted threshold is meant to hold."""
_SEGMENT_COUNT = 6
_READY_SCORE = np.ones(1, np.int64)


def attach_adaptation(program: Program, samples: Samples) -> Program:
    """Return `program` with the rule of a classifier or a regressor, fitted on `samples`.

    `samples` are labelled inputs of `program`. The features are the last trained product's inputs.
    """
    readouts = [n for n in program.nodes if isinstance(n.op, MatMul) and n.op.trained]
    result_value = program.named_outputs.get("windows", len(program.nodes))
    if not readouts:
        return program
    source, result = program.types[readouts[-1].inputs[0]], program.types[result_value]
    if source.channels + result.channels > MAX_FEATURES or source.shape[:-1] != result.shape[:-1]:
        return program
    source_values: tuple[int, ...] = readouts[-1].inputs[0], result_value
    counts, sums, std = _compute_class_moments(program, _select_excerpt(samples), source_values)
    if not counts.any():
        return program
    mean = sums.sum(axis=0) / counts.sum()
    rule: Rule
    if program.output.labels:
        class_means = np.where(counts[:, None] > 0, sums / np.maximum(counts, 1)[:, None], mean)
        gains, rescale = build_standardizer(mean, std, FEATURE_STD, PrototypeRule.feature_range)
        sums = gains.run_reference([np.rint(class_means).astype(np.int64)], {})
        rule = PrototypeRule(counts * 0, rescale.run_reference([sums], {}), len(counts))
    else:
        source_values, count = source_values[:1], source.channels
        gains, rescale = build_standardizer(
            mean[:count], std[:count], FEATURE_STD, DriftRule.feature_range
        )
        shifts = np.rint(np.log2(np.maximum(std[count:], 1))).astype(np.int64) - OUTPUT_STD_BITS
        weights = np.zeros((result.channels, count + 1), np.int64)
        rule = DriftRule(weights[:, 0], weights, np.minimum(shifts, MAX_SHIFT))
    adaptation = Adaptation(
        len(program.nodes), program.output, source_values, result_value, gains, rescale, rule, rule
    )
    return replace(program, adaptation=adaptation)


def attach_normal_adaptation(
    program: Program, samples: Samples, feature_value: int, threshold: int, false_alarm_rate: float
) -> Program:
    """Return the anomaly model `program` with a rule that learns another installation's normal.

    `samples` are normal data, and `feature_value` has their raw features for each decision. A score
    of at least `threshold` is an anomaly. The adapted score is scaled so that, after the rule has
    learned a short segment of `samples`, about `false_alarm_rate` of the rest reach `threshold`.
    """
    probe = HeadBuilder(replace(program, head=None)).attach_outputs(source=feature_value)
    window = program.window or Window(1, 1)
    inputs = [series for series in samples.inputs if len(series) >= window.length]
    chunks = (rows for _, _, (rows,) in iterate_examples(probe, inputs, ["source"]))
    raw_features = np.concatenate(list(islice(chunks, _MAX_NORMAL_CHUNKS)))
    if len(raw_features) < 4:
        return program
    mean, std = raw_features.mean(axis=0), raw_features.std(axis=0)
    gains, rescale = build_standardizer(mean, std, normal.FEATURE_STD, NormalRule.feature_range)
    features = rescale.run_reference([gains.run_reference([raw_features], {})], {})
    values = np.outer([0, normal.FACTORY_DEVIATION], np.ones(len(mean), np.int64))
    rule = NormalRule(np.zeros(2, np.int64), values, 1, 0, program.result.range.high, threshold)
    # Windows that are under a quarter of their length apart add almost no information.
    examples_per_window = max(round(window.length / window.hop / 4), 1)
    segment_length = min(_ADAPTATION_WINDOWS * examples_per_window, len(features) // 2)
    distances = _score_after_segments(rule, features, segment_length)
    scale = threshold / max(np.quantile(distances, 1 - false_alarm_rate), 1)
    shift = max(15 - int(np.ceil(np.log2(scale))), 0)
    rule = replace(rule, score_gain=min(round(scale * 2**shift), 1 << 16), score_shift=shift)
    result_value = program.named_outputs.get("windows", len(program.nodes))
    adaptation = Adaptation(
        len(program.nodes),
        program.output,
        (feature_value,),
        result_value,
        gains,
        rescale,
        rule,
        rule,
    )
    return replace(program, adaptation=adaptation)


def _score_after_segments(rule: NormalRule, features: np.ndarray, length: int) -> np.ndarray:
    """Return the unscaled scores of `features` outside each of some segments, after learning it."""
    scores = []
    for start in np.unique(np.linspace(0, len(features) - length, _SEGMENT_COUNT).astype(int)):
        learned = rule
        for example in features[start : start + length]:
            learned = learned.learn_example(example, _READY_SCORE, _READY_SCORE)
        product, rescale = learned.build_distance_ops()
        others = np.delete(features, slice(start, start + length), axis=0)
        distances = rescale.run_reference([product.run_reference([others], {})], {})
        scores.append((distances * distances).sum(axis=1))
    return np.concatenate(scores)


def build_standardizer(
    mean: np.ndarray, std: np.ndarray, target_std: int, limits: Range
) -> tuple[MatMul, Rescale]:
    """Return the ops that map channels with `mean` and `std` to zero mean and `target_std`."""
    scales = target_std / np.maximum(std, 1)
    shifts = 6 - np.floor(np.log2(scales)).astype(np.int64)
    gains = np.minimum(np.rint(np.ldexp(scales, shifts)), 127).astype(np.int64)
    bias = -np.rint(mean * gains).astype(np.int64)
    return MatMul(Ring.from_diagonal(gains), bias), Rescale(shifts, limits)


def _select_excerpt(samples: Samples) -> Samples:
    """Return evenly spaced samples of each class, enough to estimate means and deviations."""
    if isinstance(samples.targets, np.ndarray) and samples.labels:
        classes, max_count = samples.targets, _MAX_SAMPLES_PER_CLASS
    else:
        classes, max_count = np.zeros(len(samples), np.int64), 10 * _MAX_SAMPLES_PER_CLASS
    members = (np.flatnonzero(classes == index) for index in np.unique(classes))
    return samples.take(np.concatenate([m[:: -(-len(m) // max_count)] for m in members]))


def _compute_class_moments(
    program: Program, samples: Samples, values: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each class's example count and sum of the concatenated `values`, and their std.

    A regressor has one class.
    """
    assert samples.targets is not None
    outputs = {f"source_{index}": value for index, value in enumerate(values)}
    probe = HeadBuilder(replace(program, head=None)).attach_outputs(**outputs)
    channel_count = sum(program.types[value].channels for value in values)
    counts = np.zeros(len(program.output.labels) or 1, np.int64)
    sums, squares = np.zeros((len(counts), channel_count)), np.zeros(channel_count)
    inputs = samples.inputs
    if samples.has_step_targets and not samples.labels:
        inputs = [series[: max(_MAX_STEPS // len(inputs), 1000)] for series in inputs]
    for index, steps, chunks in iterate_examples(probe, inputs, list(outputs)):
        is_scored = steps >= samples.warmup_steps
        rows, steps = np.hstack(chunks)[is_scored].astype(np.float64), steps[is_scored]
        target = np.asarray(samples.targets[index] if samples.labels else 0)
        classes = np.broadcast_to(target[steps] if target.ndim else target, len(steps))
        for class_index in np.unique(classes[classes >= 0]):
            class_rows = rows[classes == class_index]
            counts[class_index] += len(class_rows)
            sums[class_index] += class_rows.sum(axis=0)
            squares += np.einsum("ij,ij->j", class_rows, class_rows)
    total = max(counts.sum(), 1)
    return counts, sums, np.sqrt(np.maximum(squares / total - (sums.sum(axis=0) / total) ** 2, 0))
