"""Find a table's timestamp column, and its unit."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hwrc.data.tables.table import Column, Table, extract_words, is_integral

_TIME_WORDS = frozenset(
    "t ts time timestamp stamp date datetime elapsed epoch unix utc uptime in year zeit".split()  # noqa: SIM905
)
_UNIT_SECONDS = {
    unit: seconds
    for units, seconds in {
        "ns nanos nanoseconds": 1e-9,
        "us µs μs usec micros microseconds": 1e-6,
        "ms msec millis milliseconds": 1e-3,
        "s sec secs second seconds": 1.0,
        "min minutes": 60.0,
        "h hours": 3600.0,
    }.items()
    for unit in units.split()
}
_UNIX_SECONDS_RANGE = (1e9, 2e9)
"""The years 2001 to 2033. A Unix timestamp's magnitude then determines its unit."""
_DAY_SECONDS = 86400


@dataclass(frozen=True, eq=False)
class Timestamps:
    """The time of each row, from the column `name`."""

    name: str
    values: np.ndarray
    unit_seconds: float
    """The unit of `values` in seconds, or 0.0 if it is not evident."""


def find_timestamps(table: Table, excluded_names: list[str]) -> Timestamps | None:
    """Return the timestamps of `table` that are most nearly in strict order, or `None`.

    A column of dates and one of times of day are combined. Missing timestamps are interpolated.
    """
    candidates = [
        timestamps
        for name, column in table.columns.items()
        if name not in excluded_names and len(table) > 2
        for timestamps in _parse_timestamps(name, column)
    ]
    dates = [x for x in candidates if x.unit_seconds == 1 and not (x.values % _DAY_SECONDS).any()]
    for times in [x for x in candidates if table.columns[x.name].is_text and x not in dates]:
        if 0 <= times.values.min() <= times.values.max() <= _DAY_SECONDS:
            candidates += [Timestamps(times.name, x.values + times.values, 1.0) for x in dates]
            # Without dates, a large step back is midnight.
            days = np.cumsum(np.diff(times.values, prepend=0) < -_DAY_SECONDS / 2)
            candidates.append(replace(times, values=times.values + _DAY_SECONDS * days))
    if not candidates:
        return None
    scores = list(map(_score_regularity, candidates))
    best = [x for x, score in zip(candidates, scores, strict=True) if score == max(scores)]
    spans = [np.ptp(x.values) for x in best if x.name == best[0].name]
    # 01/02 to 01/12 may be days or months: the order is known, but the rate is not.
    return replace(best[0], unit_seconds=0.0) if max(spans) > 2 * min(spans) else best[0]


def _score_regularity(timestamps: Timestamps) -> tuple[int, int, bool]:
    intervals = np.diff(timestamps.values)
    median = np.median(intervals)
    return (
        abs(int(np.sign(intervals).sum())),
        int(np.sum(abs(intervals - median) <= abs(median) / 2)),
        bool(timestamps.unit_seconds),
    )


def _parse_timestamps(name: str, column: Column) -> Iterator[Timestamps]:
    """Yield each valid reading of `column` as timestamps."""
    if column.text is not None and column.is_text:
        from hwrc.data.tables.dates import parse_dates

        # 16:39 alone may be hours and minutes, or minutes and seconds.
        is_ambiguous = re.fullmatch(r"\d+:\d+", str(column.text[0]))
        for seconds in parse_dates(column.text):
            yield Timestamps(name, _fill_missing(seconds), 0.0 if is_ambiguous else 1.0)
        return
    words = extract_words(name, keep_unit=True).split()
    units = [word for word in words if word not in _TIME_WORDS]
    is_time_name = len(units) < len(words) and set(units) <= set(_UNIT_SECONDS)
    is_unit_name = len(words) == 1 and len(words[0]) > 1 and words[0] in _UNIT_SECONDS
    low, high = _UNIX_SECONDS_RANGE
    unix_unit = next((x for x in (1, 1e-3, 1e-6, 1e-9) if low <= column.numbers[0] * x < high), 0.0)
    if not (is_time_name or is_unit_name or unix_unit) or np.isfinite(column.numbers).mean() < 0.9:
        return
    if column.unit and column.unit.lower() not in _UNIT_SECONDS:
        return
    values = _fill_missing(column.numbers.clip(-1e100, 1e100))
    unit_seconds = _UNIT_SECONDS.get(next(iter(units), column.unit.lower()), 0.0)
    if not unit_seconds and values.min() > 19e6 and values.max() < 21e6 and is_integral(values):
        from hwrc.data.tables.dates import convert_to_days

        days = convert_to_days(values // 10000, values // 100 % 100, values % 100)
        if days is not None:
            yield Timestamps(name, _DAY_SECONDS * days, 1.0)
            return
    # A measurement may have such a name too: `T` a temperature, and `time` a duration.
    intervals, steps = np.diff(values), np.diff(np.unique(values))
    is_grid = len(steps) > 1 and np.mean(abs(steps / np.median(steps) - 1) < 0.5) >= 0.9
    increase_count, decrease_count = np.sum(intervals > 0), np.sum(intervals < 0)
    is_sorted = min(increase_count, decrease_count) < 0.1 * max(increase_count, decrease_count)
    if not (is_time_name or is_unit_name):  # Unix times under any name, within a few years.
        is_valid = is_sorted and np.ptp(values) < 0.2 * values[0]
    elif words == ["t"]:
        is_valid = np.mean(intervals > 0) >= 0.9 or (is_grid and (intervals < 0).all())
    elif is_unit_name:  # One field of a clock, such as `sec`, wraps around.
        is_valid = is_sorted and (values.max() >= 1000 or not decrease_count)
    else:
        is_valid = is_sorted or bool(unix_unit) or (is_grid and len(steps) == len(intervals))
    if is_valid:
        yield Timestamps(name, values, unit_seconds or unix_unit)


def _fill_missing(values: np.ndarray) -> np.ndarray:
    is_known = np.isfinite(values)
    rows = np.arange(len(values))
    return values if is_known.all() else np.interp(rows, rows[is_known], values[is_known])
