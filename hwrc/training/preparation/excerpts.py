"""Deterministic subsets of a series data set, for tuning and for scaling the fixed layers."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from hwrc.data.samples import Samples
from hwrc.tasks import get_task
from hwrc.training.preparation.checks import FOLD_COUNT


def select_excerpt(samples: Samples, step_count: int, max_series: int) -> Samples:
    """Return about `step_count` steps from all over `samples`, stratified by class.

    `max_series` is exceeded if the folds or the classes need more series.
    """
    total_steps = sum(len(x) for x in samples.inputs)
    min_series = 2 * FOLD_COUNT if samples.has_step_targets else 4 * max(len(samples.labels), 10)
    count = max(min(len(samples) * step_count // max(total_steps, 1), max_series), min_series)
    if count < len(samples):
        order = np.random.default_rng(0).permutation(len(samples))
        if get_task(samples).has_classes and isinstance(samples.targets, np.ndarray):
            order = order[samples.targets[order].argsort(kind="stable")]
        samples = samples.take(np.sort(order[np.arange(count) * len(samples) // count]))
    if not isinstance(samples.targets, list):
        max_length = max(8 * step_count // len(samples), 4096)
        return replace(samples, inputs=[x[:max_length] for x in samples.inputs])
    if sum(map(len, samples.inputs)) <= 1.25 * step_count:
        return samples
    segments_per_series = -(-2 * FOLD_COUNT // len(samples))
    length = step_count // (segments_per_series * len(samples)) + samples.warmup_steps
    segments = [
        (index, slice(start, start + length))
        for index, x in enumerate(samples.inputs)
        for start in np.linspace(
            0, max(len(x) - length, 0), min(len(x) // length, segments_per_series) or 1, dtype=int
        )
    ]
    return _slice_series(samples, segments)


def select_segments(samples: Samples, length: int, count: int) -> Samples:
    """Cut each series into segments of `length` to `2 * length` steps, and return at most `count`.

    The selection is random with a fixed seed, and in the original order. Shorter series stay uncut.
    A segment has the group of its series. Without groups, each of enough series is one.
    """
    if samples.groups is None and len(samples) >= FOLD_COUNT:
        samples = replace(samples, groups=np.arange(len(samples)))
    segments = []
    for index, series_length in enumerate(map(len, samples.inputs)):
        bounds = np.linspace(0, series_length, max(series_length // length, 1) + 1, dtype=int)
        segments += [(index, slice(start, stop)) for start, stop in pairwise(bounds)]
    selection = np.sort(np.random.default_rng(0).permutation(len(segments))[:count])
    return _slice_series(samples, [segments[index] for index in selection])


def _slice_series(samples: Samples, segments: list[tuple[int, slice]]) -> Samples:
    """Return one sample for each `(series index, steps)` in `segments`."""
    subset = samples.take([index for index, _ in segments])
    slices, targets = [steps for _, steps in segments], subset.targets
    if isinstance(targets, list):
        targets = [y[steps] for y, steps in zip(targets, slices, strict=True)]
    inputs = [x[steps] for x, steps in zip(subset.inputs, slices, strict=True)]
    return replace(subset, inputs=inputs, targets=targets, sources=())
