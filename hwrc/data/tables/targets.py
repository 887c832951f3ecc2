"""Read a table's target columns as classes or as values."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hwrc.data.labels import encode_names, format_names
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.samples import Samples
from hwrc.data.tables.columns import LABEL_COLUMN_NAMES, find_offsets
from hwrc.data.tables.table import Table, is_integral, normalize_name
from hwrc.errors import DataError, SettingsError
from hwrc.progress import log_info

MAX_INFERRED_CLASSES = 20
MIN_ROWS_PER_CLASS = 3


def is_class_target(values: np.ndarray, name: str, options: ReaderOptions) -> bool:
    """Return whether numeric `values` are classes: few distinct integers, or a label column's."""
    if options.target_type:
        return options.target_type == "classes"
    if not is_integral(values):
        return False
    if options.horizon:
        return name.lower() in LABEL_COLUMN_NAMES
    count = len(np.unique(values))
    if count <= MAX_INFERRED_CLASSES and count * MIN_ROWS_PER_CLASS <= values.size:
        log_info(f"Reading {name!r} as {count} classes; --task values predicts it as a number.")
        return True
    return name.lower() in LABEL_COLUMN_NAMES


def attach_targets(
    samples: Samples, tables: Sequence[Table], names: list[str], options: ReaderOptions
) -> Samples:
    """Return `samples` with the columns `names` as targets: one array of rows for each table."""
    table_keys = [(table, table.resolve_columns(names)) for table in tables]
    columns = [table.columns[keys[0]] for table, keys in table_keys]
    has_text = options.target_type != "values" and any(column.is_text for column in columns)
    if has_text or len(names) > 1:
        has_classes = has_text or options.target_type == "classes"
    else:
        numbers = np.concatenate([column.numbers for column in columns])
        has_classes = is_class_target(numbers, names[0], options)
    if not has_classes:
        offsets = options.target_offsets
        if not options.has_fixed_inputs:
            offsets = find_offsets(tables, [keys for _, keys in table_keys])
        values = [table.get_values(keys, offsets=offsets) for table, keys in table_keys]
        return replace(samples, targets=values, target_names=tuple(names), target_offsets=offsets)
    SettingsError.require(
        len(names) == 1, f"a classifier takes one --target column; got {format_names(names)}"
    )
    if not options.target_type and not has_text:
        # A text cell among numeric classes is an invalid value, not another class.
        for table, keys in table_keys:
            table.get_values(keys)
    cells = [cell for table, keys in table_keys for cell in table.get_labels(keys[0])]
    indices, labels = encode_names(cells)
    location = f"{tables[0].path}: column {names[0]!r}"
    DataError.require(
        len(labels) <= max(MAX_INFERRED_CLASSES, len(cells) // 2) or options.has_fixed_inputs,
        f"{location} has {len(labels):,} distinct values in {len(cells):,} rows, such as "
        f"{labels[0]!r}; a target must be numeric or have recurring classes",
    )
    if not options.target_type:
        _check_label_spellings(labels, location)
    targets = np.split(indices, np.cumsum([len(table) for table in tables[:-1]], dtype=int))
    return replace(samples, targets=targets, labels=labels, target_names=tuple(names))


def drop_target_copies(samples: Samples) -> Samples:
    """Return `samples` without any input channel that equals a target or encodes the class."""
    assert samples.targets is not None
    if isinstance(samples.targets, list):
        y = np.concatenate(samples.targets)
    else:
        y = np.repeat(samples.targets, [len(series) for series in samples.inputs], axis=0)

    def is_target_copy(channel: int) -> bool:
        x = np.concatenate([series[:, channel] for series in samples.inputs])
        if not samples.labels:
            return bool((x[:, None] == y).all(axis=0).any())
        class_codes = np.zeros(len(samples.labels), x.dtype)
        class_codes[y] = x
        return len(set(class_codes)) == len(class_codes) > 1 and np.array_equal(class_codes[y], x)

    channels = [channel for channel in range(samples.channel_count) if not is_target_copy(channel)]
    if len(channels) in (0, samples.channel_count):
        return samples
    names = tuple(samples.channel_names[channel] for channel in channels)
    dropped = format_names(name for name in samples.channel_names if name not in names)
    log_info(f"Not used as inputs: {dropped} (a copy of the target). --columns names the inputs.")
    inputs = [np.ascontiguousarray(series[:, channels]) for series in samples.inputs]
    offsets = tuple(x for i, x in enumerate(samples.input_offsets) if i in channels)
    return replace(samples, inputs=inputs, channel_names=names, input_offsets=offsets)


def _check_label_spellings(labels: Sequence[str], location: str) -> None:
    """Reject `labels` such as `Walk`, `walk` and `walk.`. Single letters may differ in case."""
    spellings = defaultdict(list)
    for label in labels:
        spellings[normalize_name(label).rstrip(".,;!") if len(label) > 1 else label].append(label)
    variants = max(spellings.values(), key=len)
    DataError.require(
        len(variants) == 1,
        f"{location} has the classes {format_names(variants)}; spell them identically or, if they "
        "are distinct classes, pass --task classes",
    )
