"""The input lengths that a series model supports, which it records as `input_steps`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from hwrc.data.batches import map_batches
from hwrc.data.samples import Samples
from hwrc.errors import DataError
from hwrc.progress import log_info

_MAX_PROBE_SERIES = 96
_MAX_PROBE_STEPS = 2**19
"""Limits the series of one probe, down to `_MIN_PROBE_SERIES`."""
_MIN_PROBE_SERIES = 24
_LONG_PROBE_FACTORS = (4, 16)
_MIN_ACCURACY_LEAD = 0.2
"""A model that leads the majority class by less has no accuracy that could collapse."""


def measure_supported_lengths(
    compute_scores: Callable[[np.ndarray], np.ndarray], train: Samples
) -> tuple[int, int]:
    """Return the least and the most steps on which a classifier of entire series still works.

    Training series are cropped to a half, a quarter and so on of the shortest one, and repeated to
    multiples of the longest. The model has collapsed at a length if it loses over half of its lead
    in accuracy over the majority class. The maximum is 0 if no longer input made it collapse.
    """
    lengths = list(map(len, train.inputs))
    order = np.random.default_rng(0).permutation(len(train))[:_MAX_PROBE_SERIES]
    series, classes = [train.inputs[index] for index in order], np.asarray(train.targets)[order]
    is_correct = np.asarray(map_batches(compute_scores, series)).argmax(1) == classes

    def has_collapsed(length: int) -> bool:
        count = max(_MAX_PROBE_STEPS // length, _MIN_PROBE_SERIES)
        inputs = [_resize_series(x, length) for x in series[:count]]
        predicted = np.asarray(map_batches(compute_scores, inputs)).argmax(1)
        chance = np.bincount(classes[:count]).max() / len(inputs)
        lead = is_correct[:count].mean() - chance
        return (
            lead >= _MIN_ACCURACY_LEAD and np.mean(predicted == classes[:count]) < chance + lead / 2
        )

    def find_collapse(candidates: Iterable[int]) -> int:
        return next(filter(has_collapsed, candidates), 0)

    shortest, longest = min(lengths), max(lengths)
    too_short = find_collapse(shortest >> shift for shift in range(1, shortest.bit_length()))
    long_lengths = (longest * factor for factor in _LONG_PROBE_FACTORS)
    too_long = find_collapse(n for n in long_lengths if n <= _MAX_PROBE_STEPS // 4)
    return too_short + 1, max(too_long - 1, 0)


def _resize_series(x: np.ndarray, length: int) -> np.ndarray:
    """Return the central `length` steps of `x`, or `x` repeated up to that length."""
    start = max(len(x) - length, 0) // 2
    return x[(start + np.arange(length)) % len(x)]


def check_input_lengths(
    settings: Mapping[str, Any], samples: Samples, is_continuous: bool = False
) -> None:
    """Raise `DataError` if a series is outside `settings["input_steps"]`, if recorded.

    With per-step targets, or if `is_continuous`, a windowed model has one result per hop. A series
    shorter than a hop, such as the rest of a log after a gap, then has none. It is only counted,
    unless all series are that short.
    """
    if "input_steps" not in settings or samples.kind != "series":
        return
    min_steps, max_steps = settings["input_steps"]
    lengths, hop = list(map(len, samples.inputs)), settings.get("hop")
    is_per_hop = hop and (is_continuous or samples.has_step_targets)
    if is_per_hop and max(lengths) >= min_steps:
        if short_count := sum(length < min_steps for length in lengths):
            log_info(
                f"Warning: {short_count:,} of {len(lengths):,} segments are shorter than "
                f"{min_steps:,} steps, which is too short for a complete decision"
            )
        return
    for index, length in enumerate(lengths):
        if length < min_steps or 0 < max_steps < length:
            location = samples.sources[index] if samples.sources else f"series {index}"
            limit = f"at least {min_steps:,}" if length < min_steps else f"at most {max_steps:,}"
            reason = (
                "which its first decision needs; use a longer recording"
                if hop
                else "as its accuracy collapses beyond that. Use recordings as long as the "
                "training ones, or train with window set to classify a stream"
            )
            raise DataError(
                f"{location} has {length:,} steps, but the model requires {limit}, {reason}"
            )
