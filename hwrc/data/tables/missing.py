"""Interpolate or drop missing values, as `ReaderOptions.missing` specifies."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hwrc.data.readers.options import ReaderOptions
from hwrc.data.tables.recording import Recording
from hwrc.data.tables.table import Column
from hwrc.errors import DataError
from hwrc.progress import log_info
from hwrc.text import format_count


def handle_missing_values(
    recording: Recording, input_keys: list[str], target_keys: list[str], options: ReaderOptions
) -> Recording:
    """Apply `options.missing` to the given columns.

    A forecast's inputs are held, as interpolation would reveal the next value. Only a forecast's
    targets are interpolated: any other row without a target is dropped.
    """
    if options.missing in (None, "error"):
        return recording
    table = recording.table
    is_dropped = np.zeros(len(table), bool)
    columns, held_columns, filled_count = dict(table.columns), dict(table.columns), 0
    spans = np.split(np.arange(len(table)), np.flatnonzero(np.isnan(recording.intervals)) + 1)
    for key in dict.fromkeys(input_keys + target_keys):
        column = columns[key].convert_booleans()
        is_missing = column.find_missing_cells()
        is_label = key not in input_keys and (not options.horizon or column.is_text)
        if options.missing == "drop" or is_label:
            is_dropped |= is_missing
        elif is_missing.any():
            filled_count += int(is_missing.sum())
            for filled, fill in ((columns, interpolate_missing), (held_columns, _hold_missing)):
                numbers = np.concatenate([fill(column.numbers[rows]) for rows in spans])
                filled[key] = Column(numbers, column.text)
            if options.horizon and key in (target_keys or input_keys):
                warn_about_interpolated_targets(is_missing.mean(), f"{key!r} in {table.path}")
    if filled_count:
        log_info(f"Interpolating {format_count(filled_count, 'missing value')} in {table.path}.")
    # At prediction, a forecaster is known by having its targets among its inputs.
    is_forecast = options.horizon or (
        options.has_step_targets
        and set(map(table.find_column, options.target_names)) <= set(input_keys)
    )
    causal_table = replace(table, columns=held_columns) if is_forecast else None
    recording = replace(recording, table=replace(table, columns=columns), causal_table=causal_table)
    if not is_dropped.any():
        return recording
    count = format_count(int(is_dropped.sum()), "row")
    log_info(f"Dropping {count} with missing values from {table.path}.")
    return recording.take(np.flatnonzero(~is_dropped))


def warn_about_interpolated_targets(fraction: float, location: str) -> None:
    """Log that `fraction` of a forecast's targets are interpolated, which makes them easier."""
    log_info(
        f"Warning: {fraction:.1%} of the targets of {location} are interpolated. They are scored "
        "too, so the score is optimistic."
    )


def _hold_missing(values: np.ndarray) -> np.ndarray:
    """Return the vector `values` with each NaN replaced by the previous, or else first, number."""
    is_known = ~np.isnan(values)
    return values[
        np.maximum.accumulate(np.where(is_known, np.arange(len(values)), is_known.argmax()))
    ]


def interpolate_missing(values: np.ndarray) -> np.ndarray:
    """Return the vector `values` with each NaN interpolated linearly, or held at either end."""
    known = np.flatnonzero(~np.isnan(values))
    return np.interp(np.arange(len(values)), known, values[known]) if len(known) else values


def repair_series(
    series: list[np.ndarray], format_location: Callable[[int], str], options: ReaderOptions
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return float32 `series` without trailing NaN padding, and the indices of those kept.

    `options.missing` applies to any other NaN. `drop` drops the series, unless it is unlabelled.
    """
    repaired, indices, missing_count = [], [], 0
    for index, x in enumerate(series):
        value_steps = np.flatnonzero(~np.isnan(x).all(axis=1))
        with np.errstate(over="ignore"):
            x = x[: value_steps[-1] + 1 if len(value_steps) else 1].astype(np.float32)
        if options.missing in ("interpolate", "drop") and (count := np.isnan(x).sum()):
            missing_count += int(count)
            if options.missing == "drop" and options.is_labelled:
                continue
            x = np.stack(list(map(interpolate_missing, x.T)), axis=1).astype(np.float32)
        if not np.isfinite(x).all():
            step, channel = np.argwhere(~np.isfinite(x))[0]
            raise DataError(
                f"{format_location(index)} has {str(x[step, channel]).replace('nan', 'NaN')} "
                f"at step {step}, channel {channel}; correct it, or specify "
                "--missing interpolate or --missing drop"
            )
        repaired.append(x)
        indices.append(index)
    DataError.require(repaired, f"{format_location(0)} and all later series have missing values")
    if dropped_count := len(series) - len(repaired):
        log_info(
            f"Dropping {dropped_count:,} of {len(series):,} series, which have missing values."
        )
    elif missing_count:
        log_info(f"Interpolating {format_count(missing_count, 'missing value')}.")
    return repaired, np.array(indices)
