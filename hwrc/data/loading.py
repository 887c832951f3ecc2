"""Load samples from a data set name or a path, for training, evaluation or prediction."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from hwrc.data import checks
from hwrc.data.conform import read_conforming, remap_labels
from hwrc.data.discovery import find_data_source, iterate_input_readers
from hwrc.data.duplicates.fingerprints import record_fingerprints
from hwrc.data.groups import assign_groups
from hwrc.data.holdout import (
    read_unseen_samples,
    record_holdout,
    remove_adaptation_data,
    remove_training_data,
    split_test_set,
)
from hwrc.data.keywords import infer_keywords, select_keywords
from hwrc.data.labels import format_names
from hwrc.data.readers.options import ReaderOptions, RowType, TableOptions, TargetType
from hwrc.data.samples import Dataset, Samples
from hwrc.data.splits import add_warmup
from hwrc.data.storage import collect_images
from hwrc.errors import DataError, SettingsError, prefix_errors
from hwrc.program.ports import ImageInput, Output, SeriesInput
from hwrc.progress import log_info


def load_dataset(
    data: str | Path,
    test: str | Path | None = None,
    *,
    target: Sequence[str] = (),
    horizon: int = 0,
    seed: int = 0,
    columns: Sequence[str] = (),
    task: TargetType | None = None,
    rows: RowType | None = None,
    image_size: tuple[int, int] | None = None,
    sample_rate: float = 0,
    recall: int = 0,
    keywords: Sequence[str] = (),
    group: str | None = None,
    **table_options: Unpack[TableOptions],
) -> Dataset:
    """Load the training split of `data`, and as test split `test`, its own, or a held-out fifth.

    Store the result's `origin` with the model, and pass it to `load_test` and `load_inputs`.
    They need it to identify the training samples and the column layout.

    `seed` affects only the training split of a generated series. Error messages refer to the
    other parameters by their command-line flags:

    - `--target`: the columns to predict.
    - `--horizon`: the number of steps ahead to predict them.
    - `--columns`: the input columns. The default is all numeric ones but timestamps and indices.
    - `--task classes|values`: the type of the target, overriding the inferred one.
    - `--rows steps|samples`: whether a table's row is one time step or one series.
    - `--image-size`: the height and width to resize images to.
    - `--sample-rate`: the rate to resample audio to, or the steps per second of other series.
    - `--recall`: the number of steps by which to delay the targets, for a memory task.
    - `--keywords`: the classes to keep. The others, except background ones, become `_unknown_`.
    - `--group`: a column, or a regular expression on the path, whose values no split separates.
    - `--delimiter`, `--decimal`, `--encoding`, `--skip-rows`, `--missing`: see `ReaderOptions`.
    """
    options = ReaderOptions(
        target_names=normalize_names(target),
        horizon=horizon,
        input_names=normalize_names(columns),
        target_type=task,
        row_type=rows,
        image_size=image_size,
        step_rate=sample_rate,
        group=group,
        seed=seed,
        **table_options,
    )
    source = find_data_source(data)
    read_test, description = source.read_test, source.split_description
    if test is not None:
        test_source = find_data_source(test, include_sibling=False)
        read_test = test_source.read_test or test_source.read_train
        description = test_source.split_description or f"the test data is {test}"
    samples = read_conforming(source.read_train, options, data)
    samples = select_keywords(samples, normalize_names(keywords))
    checks.check_options_applied(samples, options, data)
    DataError.require(
        len(samples.labels) != 1,
        f"{data} has only the class {format_names(samples.labels)}; "
        "a classifier needs at least two",
    )
    with prefix_errors(data):
        checks.check_samples_differ(samples)
    samples = assign_groups(samples, group)
    origin: dict[str, Any] = {
        "name": Path(data).absolute().name,
        "target": list(options.target_names),
        "horizon": samples.horizon,
        "rows": rows,
        "layout": list(map(list, samples.column_layout.items())),
        "padded": samples.is_ragged,
        "per_step": samples.has_step_targets,
        "step_rate": samples.step_rate,
        "held_out": not read_test,
        "reader_options": _drop_unset(
            {
                **table_options,
                "group": group,
                "step_rate": None if samples.sample_rate else sample_rate or None,
                "target_type": "classes" if samples.labels else "values",
            }
        ),
    }
    offsets = {"input_offsets": samples.input_offsets, "target_offsets": samples.target_offsets}
    origin |= {key: list(values) for key, values in offsets.items() if values}
    if read_test:
        train, location = samples, test or data
        holdout = read_conforming(read_test, options.match_samples(train), location)
        train = select_keywords(train, infer_keywords(train, holdout))
        holdout = add_warmup(remap_labels(holdout, train.labels, location))
        holdout = replace(holdout, step_rate=train.step_rate)
        checks.warn_about_test_overlap(train, holdout)
        origin["fingerprints"] = record_fingerprints(train, holdout)
        origin["test_checksum"] = holdout.compute_checksum()
        if holdout.warmup_steps:
            description += f"; its first {holdout.warmup_steps} steps warm up"
    else:
        with prefix_errors(data):
            train, holdout, description = split_test_set(samples, group)
            if samples.has_step_targets and len(samples) > 1:
                checks.check_recordings_disjoint(train, holdout)
        origin |= record_holdout(source, samples, train, holdout)
    if train.labels:
        checks.check_class_coverage(train, holdout, data)
    origin["checksum"] = train.compute_checksum()
    if recall:
        origin["recall"] = recall
        train, holdout = _delay_targets(train, recall), _delay_targets(holdout, recall)
    return Dataset(Path(data).absolute().stem, train, holdout, description, origin)


def load_test(
    data: str | Path,
    port: ImageInput | SeriesInput,
    output: Output,
    *,
    target: Sequence[str] = (),
    horizon: int = 0,
    origin: Mapping[str, Any] | None = None,
    include_training: bool = False,
    **table_options: Unpack[TableOptions],
) -> Samples:
    """Load the samples to evaluate a model on, converted to its input `port` and `output` labels.

    `origin` is the model's `Dataset.origin`, and supplies the default `target` and `horizon`.
    The result is the test split of `data` if it has one, and otherwise all of it. The model's
    training data is left out, unless `include_training` is set.
    """
    origin = origin or {}
    options = restore_options({"target": output.names, **origin}, port, table_options)
    options = replace(
        options,
        target_names=normalize_names(target) or options.target_names,
        horizon=horizon or options.horizon,
        target_type="classes" if output.labels else "values",
    )
    source = find_data_source(data)
    if source.read_test:
        samples = read_conforming(source.read_test, options, data)
        log_info(f"Scoring the test split: {source.split_description}.")
        if origin.get("fingerprints") and not include_training:
            samples = remove_training_data(samples, origin, data)
    elif include_training:
        samples = read_conforming(source.read_train, options, data)
    else:
        samples = read_unseen_samples(source, options, origin, data)
    if not include_training:
        samples = remove_adaptation_data(samples, origin, data)
    samples = remap_labels(add_warmup(samples), output.labels, data)
    if recall := origin.get("recall"):
        samples = _delay_targets(samples, recall)
    if samples.warmup_steps:
        log_info(f"The {samples.warmup_steps} steps before the scored ones only warm up.")
    return samples


def load_inputs(
    paths: Sequence[str | Path],
    port: ImageInput | SeriesInput,
    *,
    origin: Mapping[str, Any] | None = None,
    **table_options: Unpack[TableOptions],
) -> Samples:
    """Load unlabelled samples for `port` from files, directories or data set names, in order.

    The result's `sources` has a path for each sample, with an index if a file has several.
    """
    SettingsError.require(paths, "no input was specified; pass at least one input file")
    options = restore_options(origin or {}, port, table_options)
    options = replace(options, horizon=0, is_labelled=False)
    input_groups = []
    sources: list[str] = []
    for location, read in iterate_input_readers(paths, options):
        samples = read_conforming(read, options, location)
        if samples.sources or len(samples) == 1:
            sources += samples.sources or [location]
        else:
            sources += [f"{location}[{index}]" for index in range(len(samples))]
        input_groups.append(samples.inputs)
    inputs = input_groups[0]
    if len(input_groups) > 1:
        all_inputs = itertools.chain.from_iterable(input_groups)
        if isinstance(port, ImageInput):
            inputs = collect_images(all_inputs, len(sources), inputs[0].shape)
        else:
            inputs = list(all_inputs)
    return Samples(
        inputs,
        channel_names=options.input_names,
        sources=tuple(sources),
        sample_rate=options.sample_rate,
    )


def normalize_names(names: Sequence[str]) -> tuple[str, ...]:
    """Return a tuple of strings from one column name or index, or from a sequence of them."""
    return (str(names),) if isinstance(names, str | int) else tuple(map(str, names))


def _drop_unset(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def restore_options(
    origin: Mapping[str, Any], port: ImageInput | SeriesInput, overrides: TableOptions
) -> ReaderOptions:
    """Return the options that read new data for `port` as the training data in `origin` was."""
    return ReaderOptions(
        target_names=normalize_names(origin.get("target", ())),
        horizon=origin.get("horizon", 0),
        row_type=origin.get("rows"),
        column_layout=dict(origin.get("layout", ())),
        is_ragged=bool(origin.get("padded")),
        expected_step_rate=origin.get("step_rate", 0.0),
        has_step_targets=origin.get("per_step"),
        input_offsets=tuple(origin.get("input_offsets", ())),
        target_offsets=tuple(origin.get("target_offsets", ())),
        **{**origin.get("reader_options", {}), **_drop_unset(overrides)},
    ).match_port(port)


def _delay_targets(samples: Samples, delay: int) -> Samples:
    """Return `samples` with targets `y[t − delay]`, and at least `delay` warm-up steps."""
    SettingsError.require(
        samples.has_step_targets and not samples.horizon,
        "--recall needs a --target with a value for every step, and no --horizon",
    )
    min_length = min(map(len, samples.inputs))
    SettingsError.require(
        0 < delay < min_length, f"--recall must be from 1 to {min_length - 1:,}; got {delay:,}"
    )
    assert samples.targets is not None
    targets = [y[(np.arange(len(y)) - delay).clip(0)] for y in samples.targets]
    return replace(samples, targets=targets, warmup_steps=max(samples.warmup_steps, delay))
