"""Recognize columns of times, row indices and identifiers. A name alone is never evidence."""

import re
from dataclasses import replace

import numpy as np

from hwrc.data.labels import GROUP_WORDS, encode_names
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.samples import Samples
from hwrc.data.tables.table import Table, extract_words, is_integral

_GROUP_KINDS = {**GROUP_WORDS, "trial": "trial", "recording": "recording"}
_GROUP_PATTERN = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _GROUP_KINDS.items())
_GROUP_NAME = re.compile(f"(?:{_GROUP_PATTERN})(?: (?:n[or]?|id|name))?")
_IDENTIFIER_NAME = re.compile(r"(.* )?id|unnamed( \d+)?|index level \d+")
_CALENDAR_NAME = re.compile(
    r"(year|month|week|(week)?day|hour|min(ute)?|(milli)?sec(ond)?)s?|yr|hr"
)
_TIME_NAME = re.compile(r"(date|time|date ?time|time ?stamp)( (s|sec|ms|us|ns|utc))?")
_NAME_IF_NONDECREASING = re.compile(
    r"(.* )?(date|time|datetime|timestamp|epoch|elapsed|seconds|millis|micros|ticks?"
    r"|index|idx|row|sample|step|seq|sequence|frame)( .*)?"
)
_NAME_IF_INCREASING = re.compile(r"t|ts|n|no|nr|s|ms|us|")


def is_identifier_column(name: str, values: np.ndarray) -> bool:
    """Return whether the numeric column `name` has the integers of subjects, sessions or rows."""
    words = extract_words(name)
    if not (_GROUP_NAME.fullmatch(words) or _IDENTIFIER_NAME.fullmatch(words)):
        return False
    # A measurement, such as a current `Id` or a CPU load `user`, changes often and repeats values.
    has_evidence = _has_long_runs(values) or len(np.unique(values)) == len(values)
    return is_integral(values) and (has_evidence or words.endswith(" id"))


def _has_long_runs(cells: np.ndarray) -> bool:
    """Return whether `cells` stay constant for long runs, and rarely return to an earlier value."""
    run_count = np.count_nonzero(cells[1:] != cells[:-1]) + 1
    return bool(2 * run_count <= len(cells) and run_count <= 5 * len(set(cells.tolist())))


def is_index_column(name: str, values: np.ndarray, column_index: int) -> bool:
    """Return whether the numeric column `name` has timestamps or row indices, not measurements."""
    words, increments, is_integer = extract_words(name), np.diff(values), is_integral(values)
    # A clock or calendar field counts up and wraps, while a heart rate, `HR`, falls as it rises.
    is_counting = np.sum(increments > 0) >= 3 * np.sum(increments < 0)
    if is_counting and (
        _TIME_NAME.fullmatch(words) or (is_integer and _CALENDAR_NAME.fullmatch(words))
    ):
        return True
    if len(increments) < 2:
        return False
    # A timestamp or counter may occasionally reset or skip.
    if _NAME_IF_INCREASING.fullmatch(words) and np.mean(increments > 0) >= 0.9:
        return True
    if is_integer and np.mean(increments == 1) >= 0.9:
        return True
    if _NAME_IF_NONDECREASING.fullmatch(words) and np.mean(increments >= 0) >= 0.95:
        return True
    # Unix time, or a date written as 20240131.
    if values[0] > 19e6 and (increments >= 0).all() and values[-1] > values[0]:
        return True
    if _TIME_NAME.fullmatch(words) and values.min() > 19e6:
        return True
    median = np.median(increments)
    is_uniform = np.mean(abs(increments - median) < median / 4) >= 0.95
    is_first_and_sorted = (
        column_index == 0 and (increments >= 0).all() and np.mean(increments > 0) >= 0.5
    )
    return len(increments) >= 10 and bool(is_uniform or is_first_and_sorted)


def find_group_column(table: Table, target_names: list[str], options: ReaderOptions) -> str | None:
    """Return the column `options.group`, or else a subject, device or session column, or `None`.

    The latter must have recurring integers or text, in runs if rows are time steps, and be neither
    an input nor a target.
    """
    if options.group:
        return table.find_column(options.group)
    used_keys = {*target_names, *map(table.find_column, options.input_names)}
    candidates = {}
    for key, column in table.columns.items():
        if key not in used_keys and (match := _GROUP_NAME.fullmatch(extract_words(key))):
            cells = column.text if column.text is not None and column.is_text else column.numbers
            is_valid = is_integral(column.numbers) and not column.find_missing_cells().any()
            rows_per_group = len(table) / len(set(cells.tolist()))
            if options.row_type == "samples":
                is_valid = is_valid and rows_per_group >= 2
            else:
                is_valid = is_valid and rows_per_group >= 10 and _has_long_runs(cells)
            if is_valid:
                candidates[key] = list(_GROUP_KINDS).index(str(match.lastgroup))
    return min(candidates, key=candidates.__getitem__, default=None)


def assign_column_groups(samples: Samples, labels: list[str], column_name: str) -> Samples:
    """Return `samples` grouped by `labels`, one for each sample, from the column `column_name`."""
    match = _GROUP_NAME.fullmatch(extract_words(column_name))
    return replace(
        samples,
        groups=encode_names(labels)[0],
        group_name=str(match.lastgroup) if match else column_name,
    )
