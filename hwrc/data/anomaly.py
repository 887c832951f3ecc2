"""Loading recordings for anomaly detection, which need no labels.

Targets are float32 with one column: 1 for an anomaly, and 0 for normal.
"""

import itertools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from hwrc.data.conform import read_conforming
from hwrc.data.discovery import find_data_source, iterate_input_readers
from hwrc.data.duplicates.fingerprints import record_fingerprints
from hwrc.data.holdout import read_unseen_samples
from hwrc.data.labels import format_names
from hwrc.data.loading import normalize_names, restore_options
from hwrc.data.readers.options import ReaderOptions, TableOptions
from hwrc.data.readers.source import DataSource
from hwrc.data.samples import Dataset, Samples
from hwrc.data.splits import add_warmup
from hwrc.errors import DataError, HwrcError, SettingsError
from hwrc.program import SeriesInput
from hwrc.progress import log_info

_NAME_RULES = [
    (r"(no|non|not|without).?(anomal|fault)|(anomal|fault)[a-z]*?.?(free|less)", 0),
    (r"anomal|abnormal|fault|(non|not|un).?(normal|healthy|good|ok)", 1),
    (r"(normal|healthy|good|ok)(?![a-z])", 0),
]
"""The start of a word in a name, and the target that it implies. The first match applies."""
_NORMAL_VALUE = re.compile(r"0(\.0*)?|false|no", re.IGNORECASE)
_DEFAULT_TARGET = "anomaly"
_HOLDOUT_STRIDE = 5
_MIN_SEGMENT_FRACTION = 1 / 4
"""A run of normal steps is used for training if it has this fraction of the longest run's steps."""


def load_anomaly_dataset(
    data: str | Path,
    test: str | Path | None = None,
    *,
    target: Sequence[str] = (),
    columns: Sequence[str] = (),
    rows: Any = None,
    sample_rate: float = 0,
    seed: int = 0,
    **table_options: Any,
) -> Dataset:
    """Load the normal part of `data` for training, and `test` or a holdout for testing.

    The options are those of `load_dataset`. A holdout also has the anomalous recordings of `data`.
    """
    for name in ("horizon", "recall", "image_size", "keywords", "group"):
        SettingsError.require(
            not table_options.pop(name, None),
            f"{name} does not apply to anomaly detection; omit it",
        )
    options = ReaderOptions(
        target_names=normalize_names(target),
        input_names=normalize_names(columns),
        row_type=rows,
        step_rate=sample_rate,
        seed=seed,
        **table_options,
    )
    samples = _read_recordings(data, options)
    if test is None:
        train, holdout, description = _split_recordings(samples)
    else:
        matching = replace(options.match_samples(samples), has_step_targets=None)
        train, holdout = samples, _read_recordings(test, matching, is_target_optional=True)
        description = f"the test data is {test}"
    normal = _select_normal(train, data)
    stated_rate = {"step_rate": sample_rate} if sample_rate and not samples.sample_rate else {}
    origin = {
        "name": Path(data).absolute().name,
        "target": list(options.target_names),
        "rows": rows,
        "layout": list(map(list, samples.column_layout.items())),
        "padded": samples.is_ragged,
        "step_rate": samples.step_rate,
        "reader_options": {**table_options, **stated_rate},
        "fingerprints": record_fingerprints(train, holdout),
    }
    if test is None and len(train) + len(holdout) > len(samples):
        origin["training_prefixes"] = [
            [len(x), Samples([x]).compute_checksum()] for x in train.inputs
        ]
    if samples.input_offsets:
        origin["input_offsets"] = list(samples.input_offsets)
    return Dataset(Path(data).absolute().stem, normal, add_warmup(holdout), description, origin)


def load_anomaly_test(
    data: str | Path,
    port: SeriesInput,
    *,
    target: Sequence[str] = (),
    origin: Mapping[str, Any] | None = None,
    include_training: bool = False,
    **table_options: Unpack[TableOptions],
) -> Samples:
    """Load `data` for a model with `port` and `origin`, without its training data by default."""
    options = restore_options(origin or {}, port, table_options)
    options = replace(options, target_names=normalize_names(target) or options.target_names)
    samples, origin = _read_recordings(data, options, not target), origin or {}
    if include_training:
        return add_warmup(samples)
    cuts = [_find_training_prefix(x, origin.get("training_prefixes", ())) for x in samples.inputs]
    if not any(cuts):
        return add_warmup(read_unseen_samples(DataSource(lambda _: samples), options, origin, data))
    log_info(f"Leaving out the {sum(cuts):,} steps of {data} that the model was trained on.")
    segments = [(i, slice(cut, None)) for i, cut in enumerate(cuts) if cut < len(samples.inputs[i])]
    DataError.require(
        segments, f"all of {data} is the model's training data; evaluate on other data"
    )
    return add_warmup(replace(_take_segments(samples, segments), excluded_count=sum(cuts)))


def _find_training_prefix(x: np.ndarray, prefixes: Sequence[Sequence[int]]) -> int:
    """Return the length of the one of `prefixes` (length, checksum) that starts `x`, or 0."""
    matches = (n for n, checksum in prefixes if Samples([x[:n]]).compute_checksum() == checksum)
    return next(matches, 0)


def _read_recordings(
    data: str | Path, options: ReaderOptions, is_target_optional: bool = False
) -> Samples:
    """Read `data`, labelled by its target column, by a column `anomaly`, or else by its paths."""
    names = options.target_names or (_DEFAULT_TARGET,)
    try:
        labelled_options = replace(options, target_names=names, target_type="classes")
        samples = read_conforming(find_data_source(data).read_train, labelled_options, data)
        if options.target_names or samples.has_step_targets:
            return _label_by_class(samples, data)
    except HwrcError:
        if options.target_names and not is_target_optional:
            raise
    options = replace(options, target_names=(), target_type=None, is_labelled=False)
    ((location, read),) = iterate_input_readers([data], options)
    samples = read_conforming(read, options, location)
    DataError.require(
        samples.kind == "series", f"{data}: anomaly detection takes series, not images"
    )
    DataError.require(
        _DEFAULT_TARGET not in samples.channel_names,
        f"{data}: the column {_DEFAULT_TARGET} does not hold valid labels; "
        "name it with --target to see why, or exclude it with --columns",
    )
    return _label_by_path(samples, Path(data))


def _classify_names(names: Iterable[str]) -> int | None:
    """Return the target that the first informative one of `names` implies, or None."""
    for name, (pattern, target) in itertools.product(names, _NAME_RULES):
        if re.search(f"(?<![a-z])({pattern})", name, re.IGNORECASE):
            return target
    return None


def _label_by_class(samples: Samples, data: str | Path) -> Samples:
    is_normal = [
        _classify_names([label]) == 0 or bool(_NORMAL_VALUE.fullmatch(label))
        for label in samples.labels
    ]
    DataError.require(
        any(is_normal),
        f"{data}: none of the labels {format_names(samples.labels)} is normal; "
        "label normal data 0 or normal",
    )
    values, targets = 1 - np.array(is_normal, np.float32)[:, None], samples.targets
    converted = [values[y] for y in targets] if isinstance(targets, list) else values[targets]
    return replace(samples, targets=converted, labels=(), target_names=())


def _label_by_path(samples: Samples, root: Path) -> Samples:
    """Label each recording by the outermost informative name below `root`, or else by `root`'s.

    Without either, a recording is anomalous if others are named normal, and otherwise normal.
    """
    root = root.expanduser()
    sources = samples.sources or [str(root)] * len(samples)
    labels = [_classify_names(Path(os.path.relpath(source, root)).parts) for source in sources]
    default = _classify_names([root.absolute().name])
    default = int(0 in labels) if default is None else default
    targets = np.array([[default if label is None else label] for label in labels], np.float32)
    if not targets.any():
        log_info(f"{root} has no labelled anomalies, so all of it is taken as normal.")
    return replace(samples, targets=targets, labels=(), target_names=())


def _split_recordings(samples: Samples) -> tuple[Samples, Samples, str]:
    """Return the training and the test recordings, and a description of the split."""
    is_anomaly = np.zeros(len(samples), bool)
    if isinstance(samples.targets, np.ndarray):
        is_anomaly = samples.targets[:, 0] > 0
    normal, anomalies = np.flatnonzero(~is_anomaly), np.flatnonzero(is_anomaly)
    suffix = ", and all anomalous recordings" * bool(anomalies.size)
    if len(normal) >= _HOLDOUT_STRIDE:
        holdout = normal[_HOLDOUT_STRIDE // 2 :: _HOLDOUT_STRIDE]
        return (
            samples.take(np.setdiff1d(normal, holdout)),
            samples.take(np.union1d(holdout, anomalies)),
            f"every fifth normal recording is held out{suffix}",
        )
    lengths = np.array(list(map(len, samples.inputs)))
    if isinstance(samples.targets, list):
        # A recording whose first anomaly is late enough is split before it.
        onsets = np.array([np.argmax(y) for y in samples.targets])
        lengths = np.where(onsets >= _MIN_SEGMENT_FRACTION * lengths, onsets, lengths)
    cuts = np.where(is_anomaly, 0, lengths - lengths // _HOLDOUT_STRIDE)
    train = _take_segments(samples, [(index, slice(cuts[index])) for index in normal.tolist()])
    test = _take_segments(samples, [(index, slice(cut, None)) for index, cut in enumerate(cuts)])
    return train, test, f"each recording is held out from 4/5 of its normal steps{suffix}"


def _select_normal(samples: Samples, data: str | Path) -> Samples:
    """Return the normal recordings of `samples`, or its runs of normal steps."""
    assert samples.targets is not None
    segments = []
    for index, (x, targets) in enumerate(zip(samples.inputs, samples.targets, strict=True)):
        is_normal = np.broadcast_to(targets.ravel() == 0, len(x))
        edges = np.flatnonzero(np.diff(is_normal, prepend=False, append=False))
        segments += [(index, slice(start, stop)) for start, stop in edges.reshape(-1, 2)]
    DataError.require(
        segments, f"{data} has no normal data to train on, by its labels or names; add some"
    )
    if samples.has_step_targets:
        min_length = _MIN_SEGMENT_FRACTION * max(run.stop - run.start for _, run in segments)
        segments = [(index, run) for index, run in segments if run.stop - run.start >= min_length]
    return _take_segments(samples, segments)


def _take_segments(samples: Samples, segments: Sequence[tuple[int, slice]]) -> Samples:
    """Return one sample for each pair of a recording's index and a range of its steps."""
    selected = samples.take([index for index, _ in segments])

    def cut_series(series: Any) -> list[np.ndarray]:
        return [x[steps] for x, (_, steps) in zip(series, segments, strict=True)]

    targets = cut_series(selected.targets) if samples.has_step_targets else selected.targets
    return replace(selected, inputs=cut_series(selected.inputs), targets=targets)
