"""Select a table's input columns, and match them to a trained model's inputs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hwrc.data.labels import format_names
from hwrc.data.offsets import find_large_offsets
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.tables.index_columns import is_identifier_column, is_index_column
from hwrc.data.tables.table import (
    Column,
    Table,
    extract_words,
    format_placeholder,
    is_integral,
    is_placeholder,
    normalize_name,
)
from hwrc.errors import DataError
from hwrc.progress import log_info

LABEL_COLUMN_NAMES = ("class", "classes", "label", "labels", "category")

_INDEX_REASON = "times or row numbers"


def select_default_inputs(
    tables: Sequence[Table], target_names: Sequence[str], options: ReaderOptions
) -> list[str]:
    """Return the names of the measurement columns of `tables`, in the first table's order.

    Text, timestamps, indices and identifiers are excluded, and so are targets unless forecasting.
    """
    reasons_by_name: dict[str, list[str | None]] = defaultdict(list)
    for table in tables:
        target_keys = {table.find_column(name) for name in target_names}
        for index, (key, column) in enumerate(table.columns.items()):
            name = tables[0].find_column(key) or key
            if options.group and key == table.find_column(options.group):
                reasons_by_name[name].append("groups")
            elif key not in target_keys:
                reasons_by_name[name].append(_find_exclusion_reason(table, key, index))
            elif options.horizon and not column.convert_booleans().is_text:
                reasons_by_name[name].append(None)
    names_by_reason: dict[str | None, list[str]] = defaultdict(list)
    for name, reasons in reasons_by_name.items():
        # A majority decides, as a short or irregular recording's timestamps may go undetected.
        if 2 * reasons.count(_INDEX_REASON) > len(reasons):
            names_by_reason[_INDEX_REASON].append(name)
        elif all(reasons):
            names_by_reason[reasons[0]].append(name)
    if names_by_reason and not options.has_fixed_inputs:
        groups = (f"{format_names(names)} ({reason})" for reason, names in names_by_reason.items())
        log_info(f"Not used as inputs: {'; '.join(groups)}. --columns names the inputs.")
    excluded_names = {name for names in names_by_reason.values() for name in names}
    return [name for name in reasons_by_name if name not in excluded_names]


def expand_patterns(tables: Sequence[Table], names: Sequence[str]) -> list[str]:
    """Return the columns for `names`, each of which may be a glob pattern or a matrix's name.

    A pattern whose match differs between `tables` is kept, and must match one column of each.
    """
    expanded = []
    for name in names:
        matches = [[key] if (key := x.find_column(name)) else x.match_pattern(name) for x in tables]
        is_pattern = len({normalize_name(key) for keys in matches for key in keys}) > 1
        if is_pattern and all(len(keys) == 1 for keys in matches) and tables[0].has_header:
            expanded.append(name)
        else:
            expanded += matches[0] or tables[0].resolve_columns([name])
    return list(dict.fromkeys(expanded))


def match_inputs(
    tables: Sequence[Table], names: Sequence[str], options: ReaderOptions
) -> list[list[str]]:
    """Return the keys of the inputs `names` in each table: by name or, if unnamed, by order."""
    is_unnamed = all(map(is_placeholder, names))
    keys = [_match_table_inputs(table, names, is_unnamed, options) for table in tables]
    headerless_paths = [table.path for table in tables if not table.has_header]
    if headerless_paths and not is_unnamed:
        paths = format_names(headerless_paths, 3)
        log_info(f"No header in {paths}: taking the columns as {format_names(names)}.")
    return keys


def find_offsets(tables: Sequence[Table], keys: Sequence[Sequence[str]]) -> tuple[float, ...]:
    """Return the offset to subtract from each of the columns `keys[i]` of `tables[i]`, or `()`."""
    extremes = [
        [reduce(table.columns[key].numbers) for key in table_keys]
        for table, table_keys in zip(tables, keys, strict=True)
        for reduce in (np.fmin.reduce, np.fmax.reduce)
    ]
    offsets = find_large_offsets(np.array(extremes)).tolist()
    for key, offset in zip(keys[0], offsets, strict=True):
        if offset:
            log_info(f"Subtracting {offset:.15g} from {key!r}, which float32 could not resolve.")
    return tuple(offsets) if any(offsets) else ()


def match_column_layout(table: Table, names: Sequence[str], options: ReaderOptions) -> list[str]:
    """Return the keys in the headerless `table` of the columns `names` of `options.column_layout`.

    `table` must have all training columns, all but the targets, or only the inputs. Any other
    column count gives an empty list.
    """
    all_names = list(options.column_layout)
    training_table = replace(table, columns=dict.fromkeys(all_names, Column(np.empty(0))))
    target_keys = {training_table.find_column(name) for name in options.target_names} - set(names)
    for layout in (all_names, [name for name in all_names if name not in target_keys], names):
        if len(layout) == len(table.columns):
            DataError.require(
                layout is all_names or not (options.is_labelled and target_keys),
                f"{table.path} has {len(layout):,} columns, but the training data had "
                f"{len(all_names):,}; evaluation needs the target column too",
            )
            keys = dict(zip(layout, table.columns, strict=True))
            return [keys[name] for name in names]
    return []


def _match_table_inputs(
    table: Table, names: Sequence[str], is_unnamed: bool, options: ReaderOptions
) -> list[str]:
    """Return the keys in `table` of the inputs `names`, which are placeholders if `is_unnamed`."""
    has_layout = options.column_layout and not table.has_header
    if has_layout and (keys := match_column_layout(table, names, options)):
        return keys
    if options.has_fixed_inputs and (is_unnamed or not table.has_header):
        for target_names in (options.target_names, ()):
            keys = select_default_inputs([table], target_names, options)
            if len(keys) == options.channel_count:
                return keys
        DataError.require(
            names and all(map(table.find_column, names)),
            f"{table.path} has {len(keys)} input columns, but the model takes "
            f"{options.channel_count}{'' if is_unnamed else ': ' + format_names(names)}",
        )
    return table.resolve_columns(names)


def _find_exclusion_reason(table: Table, name: str, index: int) -> str | None:
    """Return why the column `name` at `index` is not a default input, or `None` if it is one."""
    column = table.columns[name].convert_booleans()
    if column.is_text:
        return "text or dates"
    if column.is_empty:
        return "empty"
    is_numeric = ~np.isnan(column.numbers)
    values = column.numbers[is_numeric].clip(-1e100, 1e100)  # Differences must not overflow.
    if len(table.columns) == 1:
        return None
    if extract_words(name) in LABEL_COLUMN_NAMES and is_integral(values):
        return "labels"
    if is_identifier_column(name, values):
        return "identifiers"
    is_unnamed_first = table.has_header and index == 0 and name == format_placeholder(0)
    if is_unnamed_first and is_integral(column.numbers):
        return _INDEX_REASON
    if column.text is not None and index < 3 and not is_numeric[len(table) // 10 :].any():
        return "instrument settings"
    return _INDEX_REASON if is_index_column(name, values, index) else None
