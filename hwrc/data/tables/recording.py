"""Put a table's rows in time order, and check them for repeats."""

import re
from dataclasses import dataclass, replace

import numpy as np

from hwrc.data.readers.options import ReaderOptions
from hwrc.data.tables.table import Table, extract_words
from hwrc.data.tables.timestamps import find_timestamps
from hwrc.errors import DataError
from hwrc.progress import log_info
from hwrc.text import format_count

_SOURCE_NAME = re.compile(r"(.* )?(id|sensor|device|node|channel|station|subject|user)( n[or]?)?")
_MIN_REPEATED_ROWS = 8


@dataclass(frozen=True, eq=False)
class Recording:
    """A table with the time and the group of each row."""

    table: Table
    times: np.ndarray
    """float64 `[rows]`: the timestamps, or else the original row indices."""
    groups: np.ndarray
    """Strings `[rows]`: the cells of the group column, or else empty."""
    time_name: str = ""
    unit_seconds: float = 0.0
    causal_table: Table | None = None
    """For a forecast's inputs: `table` with each missing value held rather than interpolated."""

    @property
    def intervals(self) -> np.ndarray:
        """The time from each row to the next, or NaN where the group changes."""
        return np.where(self.groups[1:] == self.groups[:-1], np.diff(self.times), np.nan)

    def take(self, rows: np.ndarray) -> "Recording":
        """Return the recording of the row indices `rows`."""
        DataError.require(len(rows), f"{self.table.path} has no complete rows")
        table = self.table.take(rows)
        causal_table = self.causal_table and self.causal_table.take(rows)
        return replace(
            self,
            table=table,
            causal_table=causal_table,
            times=self.times[rows],
            groups=self.groups[rows],
        )


def create_recording(
    table: Table, group_name: str | None, target_names: list[str], options: ReaderOptions
) -> Recording:
    """Return `table` oldest first, with the rows of each group together if it is labelled.

    Raise `DataError` if rows are interleaved or repeated, or are shuffled in a forecast.
    """
    is_empty = table.find_empty_rows()
    filled = table.take(np.flatnonzero(~is_empty)) if is_empty.any() else table
    group_key = table.find_column(group_name) if group_name else None
    timestamps = find_timestamps(filled, target_names)
    if (timestamps or group_key) and is_empty.any():
        # The timestamps show whether a time step is missing.
        log_info(f"Skipping {format_count(int(is_empty.sum()), 'empty row')} of {table.path}.")
        table = filled
    groups = np.array(table.get_labels(group_key)) if group_key else np.zeros(len(table), "U1")
    recording = Recording(table, np.arange(len(table), dtype=np.float64), groups)
    if timestamps:
        recording = Recording(
            table, timestamps.values, groups, timestamps.name, timestamps.unit_seconds
        )
    if group_key and options.is_labelled:
        _, first_rows, indices = np.unique(groups, return_index=True, return_inverse=True)
        recording = recording.take(np.argsort(first_rows[indices], kind="stable"))
        if not timestamps:
            return replace(recording, times=np.arange(len(table), dtype=np.float64))
    return _check_repeats(_check_order(recording, options)) if timestamps else recording


def _check_order(recording: Recording, options: ReaderOptions) -> Recording:
    """Return `recording`, reversed if it is newest first."""
    intervals, path, name = recording.intervals, recording.table.path, recording.time_name
    forward_count, backward_count = np.sum(intervals > 0), np.sum(intervals < 0)
    if backward_count > 4 * forward_count:
        log_info(f"Reversing the rows of {path}: column {name!r} has the newest first.")
        return recording.take(np.arange(len(recording.table))[::-1])
    if 2 * backward_count > forward_count and backward_count > 2:
        message = f"the rows of {path} are out of order, according to column {name!r}"
        DataError.require(not options.horizon, f"{message}; sort them oldest first")
        log_info(f"Warning: {message}. They are read in the file's order.")
        return Recording(recording.table, np.arange(len(intervals) + 1.0), recording.groups)
    return recording


def _check_repeats(recording: Recording) -> Recording:
    """Reject interleaved sources and repeated spans, and drop rows that equal the one before."""
    table, intervals, name = recording.table, recording.intervals, recording.time_name
    resets, repeats = np.flatnonzero(intervals < 0) + 1, np.flatnonzero(intervals == 0) + 1
    if not len(resets) and not len(repeats):
        return recording
    values = np.nan_to_num(np.column_stack([x.numbers for x in table.columns.values()]))
    for reset in resets[:100].tolist():
        span = values[reset : reset + _MIN_REPEATED_ROWS]
        starts = np.flatnonzero(recording.times[:reset] == recording.times[reset])[-10:].tolist()
        is_varied = np.count_nonzero(np.ptp(span, axis=0)) > (not table.columns[name].is_text)
        if is_varied and any(
            np.array_equal(values[i : i + _MIN_REPEATED_ROWS], span) for i in starts
        ):
            raise DataError(
                f"{table.format_location(reset)}: column {name!r} goes back, and the rows from "
                "here repeat earlier rows; remove the repeated rows"
            )
    if not len(repeats):
        return recording
    is_copy = (values[repeats] == values[repeats - 1]).all(axis=1)
    for key, column in table.columns.items():
        cells = column.text if column.text is not None and column.is_text else column.numbers
        is_different = cells[repeats] != cells[repeats - 1]
        is_copy &= ~(is_different & column.is_text)
        is_source = column.is_text or _SOURCE_NAME.fullmatch(extract_words(key))
        if is_source and 3 * len(repeats) > len(table) and is_different.mean() >= 0.95:
            DataError.require(
                4 * len(set(cells.tolist())) > len(table),
                f"{table.format_location(repeats[0])}: column {name!r} repeats for each value of "
                f"{key!r}, so several series are interleaved; train with --group {key}, or save "
                "one file for each",
            )
    if is_copy.all():
        log_info(f"Skipping {format_count(len(repeats), 'duplicate row')} of {table.path}.")
        return recording.take(np.delete(np.arange(len(table)), repeats))
    log_info(
        f"Warning: {format_count(len(repeats), 'row')} of {table.path} repeat the previous "
        f"{name!r}. They are read as consecutive steps; --group separates interleaved series."
    )
    return recording
