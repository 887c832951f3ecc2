"""Event detection in NumPy, for sweeping its threshold, and the scoring of events.

`find_events` computes the same integers as the `event` output of a model's head.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hwrc.program.formats import shift_half_even
from hwrc.program.graph import Window
from hwrc.program.ops.decision import PROBABILITY_BITS

PROBABILITY_ONE = 1 << PROBABILITY_BITS

THRESHOLDS = np.unique(np.rint(PROBABILITY_ONE / (1 + np.exp(-np.arange(-16, 77) / 8)))).astype(int)
"""Candidate thresholds in Q14, from 0.12 to nearly 1 in equal steps of the logit."""


@dataclass(frozen=True)
class EventRule:
    """A class fires when its smoothed probability reaches `threshold`, in Q14.

    It must have been below the threshold in each of the previous `refractory_hops` hops.
    """

    threshold: int
    smoothing_hops: int
    """The length of the moving average, a power of two."""
    refractory_hops: int


class StreamProbabilities(NamedTuple):
    """A model's output on a labelled recording."""

    probabilities: np.ndarray
    """Q14 `[hops, classes]`."""
    intervals: np.ndarray
    """int64 `[count, 3]`: each labelled interval's first sample, end sample and class index."""
    warmup_steps: int = 0
    """The number of leading samples that are run but not scored."""


class EventCounts(NamedTuple):
    """Counts per class, each int64 `[classes]`."""

    labelled: np.ndarray
    detected: np.ndarray
    false_alarms: np.ndarray
    repeats: np.ndarray
    """Further events in an interval that is already detected."""


def find_event_classes(labels: Sequence[str]) -> np.ndarray:
    """Return bool `[classes]`, which is false for background: a label with a leading underscore."""
    return np.array([not label.startswith("_") for label in labels])


def smooth_probabilities(probabilities: np.ndarray, hop_count: int) -> np.ndarray:
    """Return the mean of the last `hop_count` rows of Q14 `[hops, classes]`, ties to even."""
    return shift_half_even(_sum_last_rows(probabilities, hop_count), hop_count.bit_length() - 1)


def find_events(smoothed: np.ndarray, is_event_class: np.ndarray, rule: EventRule) -> np.ndarray:
    """Return the class index that fires at each hop of Q14 `[hops, classes]`, or −1."""
    is_active = (smoothed >= rule.threshold) & is_event_class
    is_onset = is_active & (_sum_last_rows(is_active, rule.refractory_hops + 1) == 1)
    return np.where(is_onset.any(1), is_onset.argmax(1), -1)


def count_events(
    events: np.ndarray,
    intervals: np.ndarray,
    window: Window,
    class_count: int,
    warmup_steps: int = 0,
) -> EventCounts:
    """Match `events`, a class index or −1 per hop, with the labelled `intervals`.

    An event detects an interval of its class that its window overlaps, the earliest undetected one
    first. An event whose window overlaps no such interval is a false alarm. Events, and intervals
    that start, in the first `warmup_steps` samples are not counted.
    """
    starts, ends, classes = intervals.T
    is_scored = starts >= warmup_steps
    is_pending = is_scored.copy()
    false_alarms, repeats = np.zeros((2, class_count), np.int64)
    for hop_index in np.flatnonzero(events >= 0):
        window_end, class_index = (hop_index + 1) * window.hop, events[hop_index]
        if window_end <= warmup_steps:
            continue
        is_match = (
            (classes == class_index) & (starts < window_end) & (ends > window_end - window.length)
        )
        if (is_match & is_pending).any():
            is_pending[np.argmax(is_match & is_pending)] = False
        else:
            (repeats if is_match.any() else false_alarms)[class_index] += 1
    return EventCounts(
        np.bincount(classes[is_scored], minlength=class_count),
        np.bincount(classes[is_scored & ~is_pending], minlength=class_count),
        false_alarms,
        repeats,
    )


def sweep_rules(
    streams: Iterable[StreamProbabilities],
    rules: Sequence[EventRule],
    window: Window,
    is_event_class: np.ndarray,
) -> list[EventCounts]:
    """Return the counts over all `streams` for each of `rules`. Background is not counted."""
    class_count = len(is_event_class)
    totals = np.zeros((len(rules), len(EventCounts._fields), class_count), np.int64)
    for probabilities, intervals, warmup_steps in streams:
        intervals = intervals[is_event_class[intervals[:, 2]]]
        smoothed = {
            hop_count: smooth_probabilities(probabilities, hop_count)
            for hop_count in {rule.smoothing_hops for rule in rules}
        }
        for total, rule in zip(totals, rules, strict=True):
            events = find_events(smoothed[rule.smoothing_hops], is_event_class, rule)
            total += count_events(events, intervals, window, class_count, warmup_steps)
    return [EventCounts(*total) for total in totals]


def _sum_last_rows(values: np.ndarray, row_count: int) -> np.ndarray:
    """Return, for each row of `values`, the sum of it and the `row_count - 1` rows before it."""
    sums = values.cumsum(0, np.int64)
    sums[row_count:] -= sums[:-row_count].copy()
    return sums
