"""Convert tables to series, with one time step per row or one series per row."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hwrc.data.labels import format_names, get_natural_sort_key
from hwrc.data.readers.options import ReaderOptions
from hwrc.data.samples import Samples
from hwrc.data.tables.columns import (
    expand_patterns,
    find_offsets,
    match_column_layout,
    match_inputs,
    select_default_inputs,
)
from hwrc.data.tables.index_columns import assign_column_groups, find_group_column
from hwrc.data.tables.missing import handle_missing_values, repair_series
from hwrc.data.tables.recording import create_recording
from hwrc.data.tables.segments import cut_into_segments
from hwrc.data.tables.table import Table, is_integral, is_placeholder, normalize_name
from hwrc.data.tables.targets import attach_targets, drop_target_copies
from hwrc.errors import DataError, SettingsError
from hwrc.progress import log_info
from hwrc.text import format_count

MIN_AMBIGUOUS_COLUMNS = 64
"""From this many input columns, a row may be a whole series rather than one time step."""


def convert_table_to_samples(table: Table, options: ReaderOptions) -> Samples:
    """Convert `table` by `options.row_type`, which defaults to steps except in the UCR format."""
    if options.row_type == "samples":
        return _convert_rows_to_series(table, options)
    if options.row_type is None and _is_ucr_table(table, options):
        if not options.has_fixed_inputs:
            log_info("Reading each row as a class and then a series; --rows steps overrides this.")
        has_classes = is_integral(next(iter(table.columns.values())).numbers)
        target_type = options.target_type or ("classes" if has_classes else "values")
        options = replace(options, target_names=("0",), target_type=target_type)
        return _convert_rows_to_series(table, options)
    return convert_rows_to_steps([table], options)


def convert_rows_to_steps(tables: Sequence[Table], options: ReaderOptions) -> Samples:
    """Return one series per table, or per segment and group if the targets are per step.

    Targets are per step, unless they are constant within each of several tables.
    """
    target_names = tables[0].resolve_columns(options.target_names) if options.is_labelled else []
    is_implicit_forecast = options.is_labelled and not target_names and not options.horizon
    options = replace(options, horizon=1) if is_implicit_forecast else options
    group_name = find_group_column(tables[0], target_names, options)
    recordings = [create_recording(table, group_name, target_names, options) for table in tables]
    tables = [recording.table for recording in recordings]
    names = list(options.input_names)
    if not options.has_fixed_inputs:
        names = expand_patterns(tables, names) or select_default_inputs(
            tables, target_names, options
        )
        DataError.require(
            names,
            f"{tables[0].path} has no input columns; specify them with --columns, "
            "or forecast the target from its own past with --horizon",
        )
    input_keys = match_inputs(tables, names, options)
    if is_implicit_forecast:
        SettingsError.require(
            len(input_keys[0]) == 1,
            f"specify the column of {tables[0].path} to predict with --target, or forecast every "
            f"column with --horizon; {tables[0].describe_columns()}",
        )
        log_info("No --target or --horizon: forecasting the series one step ahead.")
    SettingsError.require(
        options.horizon or not set(target_names) & set(names),
        f"{format_names(target_names)} would be both input and target; remove it from --columns",
    )
    recordings = [
        handle_missing_values(x, keys, x.table.resolve_columns(target_names), options)
        for x, keys in zip(recordings, input_keys, strict=True)
    ]
    tables = [recording.table for recording in recordings]
    offsets = (
        options.input_offsets if options.has_fixed_inputs else find_offsets(tables, input_keys)
    )
    inputs = [
        (x.causal_table or x.table).get_values(keys, offsets=offsets)
        for x, keys in zip(recordings, input_keys, strict=True)
    ]
    samples = Samples(
        inputs,
        channel_names=tuple(names),
        sources=tuple(table.path for table in tables),
        column_layout={} if tables[0].has_header else {x: x in names for x in tables[0].columns},
        input_offsets=offsets,
    )
    if target_names:
        samples = attach_targets(samples, tables, target_names, options)
        if not options.horizon and not options.input_names and not options.has_fixed_inputs:
            _check_row_type_unambiguous(samples, options)
            samples = drop_target_copies(samples)
        assert isinstance(samples.targets, list)
        has_step_targets = options.has_step_targets
        allows_sample_targets = (
            len(tables) > 1 if has_step_targets is None else not has_step_targets
        )
        if (
            allows_sample_targets
            and not options.horizon
            and all((y == y[0]).all() for y in samples.targets)
        ):
            samples = replace(samples, targets=np.stack([y[0] for y in samples.targets]))
    elif options.is_labelled:
        targets = [
            x.table.get_values(keys, offsets=offsets) if x.causal_table else series
            for x, keys, series in zip(recordings, input_keys, inputs, strict=True)
        ]
        samples = replace(
            samples, targets=targets, target_names=tuple(names), target_offsets=offsets
        )
    samples = cut_into_segments(samples, recordings, group_name or "", options)
    return _shift_targets(samples, options.horizon) if options.horizon else samples


def _convert_rows_to_series(table: Table, options: ReaderOptions) -> Samples:
    """Return one single-channel series per row of `table`. Trailing empty cells are padding."""
    names = [
        name for name in options.target_names if options.is_labelled or table.find_column(name)
    ]
    SettingsError.require(
        names or not options.is_labelled,
        f"specify the column of {table.path} to predict with --target; {table.describe_columns()}",
    )
    target_names = table.resolve_columns(names)
    if (is_empty := table.find_empty_rows()).any():
        log_info(f"Skipping {format_count(int(is_empty.sum()), 'empty row')} of {table.path}.")
        table = table.take(np.flatnonzero(~is_empty))
    group_name = find_group_column(table, target_names, options)
    step_names = _find_step_columns(table, target_names, replace(options, group=group_name))
    rows = table.get_values(step_names, allow_missing=True)
    series, kept_rows = repair_series(list(rows[..., None]), table.format_location, options)
    table = table.take(kept_rows) if len(kept_rows) < len(table) else table
    layout = dict.fromkeys(table.columns, False) | dict.fromkeys(step_names, True)
    samples = Samples(series, column_layout=layout if table.has_header or options.row_type else {})
    if not options.is_labelled:
        return samples
    if group_name:
        samples = assign_column_groups(samples, table.get_labels(group_name), group_name)
    samples = attach_targets(samples, [table], target_names, options)
    assert samples.targets is not None
    return replace(samples, targets=samples.targets[0])


def _is_ucr_table(table: Table, options: ReaderOptions) -> bool:
    """Return whether `table` is in the UCR format: no header, and a label and a series per line."""
    path, first_column = Path(table.path), next(iter(table.columns.values()))
    has_column_options = options.target_names or options.horizon or options.input_names
    if has_column_options or options.channel_count > 1:
        return False
    if table.has_header or table.line_numbers is None or len(table.columns) < 4:
        return False
    numbers = first_column.numbers
    has_labels = first_column.is_text or bool((numbers == np.rint(numbers)).mean() > 0.5)
    return path.stem.endswith(("_TRAIN", "_TEST")) or (path.suffix.lower() == ".tsv" and has_labels)


def _find_step_columns(table: Table, target_names: list[str], options: ReaderOptions) -> list[str]:
    """Return the columns of each row's series, following `options.column_layout` if it is set."""
    layout = options.column_layout
    training_steps = [name for name, is_input in layout.items() if is_input]
    if training_steps and table.has_header and not is_placeholder(training_steps[0]):
        return _match_step_columns(table, training_steps, layout)
    if training_steps and not table.has_header and is_placeholder(training_steps[0]):
        # If series vary in length, the column count cannot show whether the target is present.
        if not options.is_ragged and (keys := match_column_layout(table, training_steps, options)):
            return keys
        if options.is_ragged and not options.is_labelled:
            _check_has_target_columns(table, target_names, options)
        # The series have another length, with the same number of other columns on each side.
        is_input = list(layout.values())
        start, end = is_input.index(True), len(table.columns) - is_input[::-1].index(True)
        return [name for name in list(table.columns)[start:end] if name not in target_names]
    names = [name for name in table.columns if name not in target_names]
    if not table.has_header and not options.row_type:
        return names  # The UCR format has no other columns.
    inputs = select_default_inputs([table], target_names, replace(options, horizon=0))
    DataError.require(inputs, f"{table.path} has no numeric columns to read as a series")
    # Dropping a column inside the series would shift every later step.
    return names[names.index(inputs[0]) : names.index(inputs[-1]) + 1]


def _check_has_target_columns(
    table: Table, target_names: list[str], options: ReaderOptions
) -> None:
    """Raise `DataError` if a target column of the headerless `table` may be a time step."""
    is_one_short = len(table.columns) == len(options.column_layout) - len(options.target_names)
    if options.target_type != "classes" and not is_one_short:
        return
    has_integer_steps = all(is_integral(column.numbers) for column in table.columns.values())
    for name in target_names:
        numbers = table.columns[name].numbers
        is_constant = len(table) > 1 and len(np.unique(numbers)) == 1
        is_class = is_integral(numbers) and not (has_integer_steps and is_one_short)
        DataError.require(
            is_constant or is_class or table.columns[name].is_text,
            f"{table.path}: {name} had the target in training, but here it may be a step of the "
            "series; keep the target's column, with 0 in every row if the target is unknown",
        )


def _match_step_columns(
    table: Table, training_steps: list[str], training_columns: Iterable[str]
) -> list[str]:
    """Return a prefix of `training_steps` in `table`, then any new columns in its series."""
    length = max((i + 1 for i, x in enumerate(training_steps) if table.find_column(x)), default=1)
    steps = table.resolve_columns(training_steps[:length])
    template, known_names = (
        re.sub(r"\d+", "0", steps[-1]),
        set(map(normalize_name, training_columns)),
    )
    new_steps = [
        name
        for name in table.columns
        if re.sub(r"\d+", "0", name) == template and normalize_name(name) not in known_names
    ]
    return steps + sorted(new_steps, key=get_natural_sort_key)


def _check_row_type_unambiguous(samples: Samples, options: ReaderOptions) -> None:
    """Require `--rows` for a wide table whose rows are shuffled or sorted by class."""
    is_wide = samples.channel_count >= MIN_AMBIGUOUS_COLUMNS
    if options.row_type or not samples.labels or len(samples) > 1 or not is_wide:
        return
    assert samples.targets is not None
    classes = samples.targets[0]
    SettingsError.require(
        len(samples.labels) <= np.count_nonzero(np.diff(classes)) <= len(classes) / 5,
        f"each row of {samples.sources[0]} has {samples.channel_count:,} values, which may be one "
        "step or a whole series; specify --rows steps or --rows samples",
    )


def _shift_targets(samples: Samples, horizon: int) -> Samples:
    """Pair each input step `t` with the target at `t + horizon`."""
    assert samples.targets is not None
    for series, source in zip(samples.inputs, samples.sources, strict=True):
        DataError.require(
            len(series) > horizon,
            f"{source} has {len(series):,} rows, too few to forecast {horizon:,} steps ahead",
        )
    return replace(
        samples,
        inputs=[x[:-horizon] for x in samples.inputs],
        targets=[y[horizon:] for y in samples.targets],
        horizon=horizon,
    )
