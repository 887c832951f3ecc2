"""Cut recordings into segments at gaps in time, and estimate their step rate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hwrc.data.readers.options import ReaderOptions
from hwrc.data.samples import Samples
from hwrc.data.tables.index_columns import assign_column_groups
from hwrc.data.tables.missing import warn_about_interpolated_targets
from hwrc.data.tables.recording import Recording
from hwrc.data.tables.table import is_integral
from hwrc.errors import DataError
from hwrc.progress import log_info
from hwrc.text import format_count

MAX_JITTER_RATIO = 1.75
"""An interval of more than this many median intervals is a gap."""
MAX_SHORT_GAP_STEPS = 10
"""The longest gap that is interpolated, or ignored in a recording with irregular timestamps."""
MIN_TYPICAL_SEGMENT_ROWS = 50
"""Timestamps are irregular if most rows lie in segments shorter than this."""
_MIN_SEGMENT_ROWS = 10
_RATE_TOLERANCE = 0.1


def cut_into_segments(
    samples: Samples, recordings: Sequence[Recording], group_name: str, options: ReaderOptions
) -> Samples:
    """Return `samples`, one for each of `recordings`, with their step rate and groups.

    With per-step targets, each gap in time and each change of group starts a new sample.
    """
    starts, steps = zip(*(_find_segments(x, options) for x in recordings), strict=True)
    rates = np.array(list(filter(None, map(_estimate_step_rate, recordings, steps))))
    # A few recordings at another rate are usually short ones, whose estimate is poor.
    if len(rates) and np.mean(abs(rates / np.median(rates) - 1) <= _RATE_TOLERANCE) >= 0.8:
        samples = replace(samples, step_rate=float(f"{np.median(rates):.5g}"))
    break_count = sum(map(len, starts))
    if not isinstance(samples.targets, list):
        if break_count:
            log_info(
                f"Warning: the rows have {format_count(break_count, 'gap')} in time or changes of "
                "group. Each file is still read as one series."
            )
        labels = [x.groups[0] if (x.groups == x.groups[0]).all() else "" for x in recordings]
        return assign_column_groups(samples, labels, group_name) if all(labels) else samples
    inputs, targets, sources, labels = [], [], [], []
    for index, recording in enumerate(recordings):
        x, y = samples.inputs[index], samples.targets[index]
        if added_count := int(steps[index][-1]) + 1 - len(x):
            count = format_count(added_count, "missing step")
            log_info(f"Interpolating {count} in {recording.table.path}.")
            x = _fill_steps(x, steps[index], is_held=True)
            y = _fill_steps(y, steps[index], is_held=bool(samples.labels))
            warn_about_interpolated_targets(added_count / len(y), recording.table.path)
        inputs += np.split(x, steps[index][starts[index]])
        targets += np.split(y, steps[index][starts[index]])
        sources += [recording.table.path] * (len(starts[index]) + 1)
        labels += recording.groups[[0, *starts[index]]].tolist()
    samples = replace(samples, inputs=inputs, targets=targets, sources=tuple(sources))
    samples = assign_column_groups(samples, labels, group_name) if all(labels) else samples
    return _drop_short_segments(samples, options.horizon) if break_count else samples


def _drop_short_segments(samples: Samples, horizon: int) -> Samples:
    """Return `samples` without the segments that are too short to train on, and log both counts."""
    lengths = np.array(list(map(len, samples.inputs)))
    min_length = max(horizon + 2, min(_MIN_SEGMENT_ROWS, int(np.median(lengths)) // 2))
    is_kept = lengths >= min(min_length, lengths.max())
    count = format_count(int(is_kept.sum()), "segment")
    log_info(f"Reading {count}, separated by gaps in time or by group.")
    if dropped_count := int(lengths[~is_kept].sum()):
        count = format_count(dropped_count, "row")
        log_info(f"Dropping {count} in segments of under {min_length} rows.")
    return samples.take(np.flatnonzero(is_kept))


def _fill_steps(series: np.ndarray, steps: np.ndarray, is_held: bool) -> np.ndarray:
    """Return `series`, which is known at `steps`, at every step: held, or else interpolated."""
    grid = np.arange(steps[-1] + 1)
    if is_held:
        return series[np.searchsorted(steps, grid, "right") - 1]
    return np.stack([np.interp(grid, steps, x) for x in series.T], axis=1).astype(np.float32)


def _find_segments(recording: Recording, options: ReaderOptions) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that start a new segment, and each row's step on an evenly spaced grid.

    The steps are consecutive unless short gaps are to be interpolated.
    """
    intervals, row_count = recording.intervals, len(recording.table)
    steps = np.arange(row_count)
    if not (intervals > 0).any():
        return np.flatnonzero(np.isnan(intervals)) + 1, steps
    period = np.median(intervals[intervals > 0])
    # Whole milliseconds differ by one tick even at a steady rate.
    has_ticks = 0 < recording.unit_seconds <= 1e-3 and is_integral(recording.times)
    max_interval = max(MAX_JITTER_RATIO * period, period + has_ticks)
    is_short_gap = (intervals > max_interval) & (intervals <= MAX_SHORT_GAP_STEPS * period)
    is_break = ~((intervals >= 0) & (intervals <= max_interval))
    if options.missing == "interpolate" and options.horizon and options.is_labelled:
        is_break &= ~is_short_gap
        steps[1:] = np.cumsum(np.where(is_short_gap, np.rint(intervals / period), 1))
    elif _is_fragmented(is_break, intervals > max_interval):
        location = recording.table.format_location(int(np.argmax(intervals > max_interval)) + 1)
        message = f"{location} follows one of {np.sum(intervals > max_interval):,} gaps in time"
        DataError.require(
            not options.horizon or options.missing == "drop" or options.step_rate,
            f"{message}, too many to forecast between; specify --missing interpolate to fill "
            "them, or --missing drop to read the rows as consecutive steps",
        )
        log_info(f"Warning: {message}. Rows across short gaps are read as consecutive steps.")
        is_break &= ~is_short_gap
        if _is_fragmented(is_break, intervals > max_interval):
            is_break = np.isnan(intervals)
    return np.flatnonzero(is_break) + 1, steps


def _is_fragmented(is_break: np.ndarray, is_gap: np.ndarray) -> bool:
    """Return whether over two breaks are gaps, and most rows lie in short segments."""
    lengths = np.diff(np.flatnonzero(np.concatenate([[True], is_break, [True]])))
    short_row_count = lengths[lengths < MIN_TYPICAL_SEGMENT_ROWS].sum()
    return bool(np.sum(is_break & is_gap) > 2 and 2 * short_row_count > lengths.sum())


def _estimate_step_rate(recording: Recording, steps: np.ndarray) -> float:
    """Return the steps per second of `recording`, gaps excluded, or 0.0 if it is unknown.

    The mean interval, unlike the median, is accurate for timestamps that are rounded or repeat.
    """
    intervals = recording.intervals / np.diff(steps)
    changes = np.flatnonzero(intervals > 0)
    if not recording.unit_seconds or len(changes) < 2:
        return recording.table.step_rate
    median = np.median(intervals[changes])
    intervals = intervals[changes[0] + 1 : changes[-1] + 1]
    is_regular = (intervals >= 0) & (intervals <= 2.5 * median)
    if np.sum(intervals > 2.5 * median) > 0.1 * len(intervals) or not intervals[is_regular].any():
        return 0.0
    return float(1 / (intervals[is_regular].mean() * recording.unit_seconds))
