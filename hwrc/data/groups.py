"""Finding the groups, such as speakers or sessions, that a split must not separate."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import takewhile

import numpy as np

from hwrc.data.duplicates.search import find_near_copies
from hwrc.data.labels import GROUP_WORDS, format_names
from hwrc.data.samples import Samples
from hwrc.errors import SettingsError
from hwrc.progress import log_info

_PERSON_TAG = re.compile(r"(?<![a-z\d])[sp]\d+(?![a-z\d])", re.IGNORECASE)
_REPETITION_TAG = re.compile(r"(trial|rep|repetition|take|run|try|attempt)\d+", re.IGNORECASE)
_FIELD_SEPARATOR = re.compile(r"[-_\s.]+")
_MAX_GROUP_FRACTION = 2 / 3
_MAX_CROSSING_COPY_FRACTION = 0.1
"""If more samples have a near copy in another group, the field names variants, not sources."""


def assign_groups(samples: Samples, group: str | None = None) -> Samples:
    """Return `samples` with the `groups` that the option `group` selects, or that its paths show.

    `group` is a column that the reader has applied, a regular expression on the path with one
    capture group, or "none".
    """
    if group == "none":
        return replace(samples, groups=None, group_name="")
    if group and (pattern := _compile_path_pattern(group)):
        return _set_groups(samples, "group", _match_paths(samples, pattern))
    SettingsError.require(
        not group or samples.groups is not None,
        f"--group {group}: expected a column of the data, a regular expression on the path with "
        "one capture group, or none",
    )
    if samples.groups is not None or len(set(samples.sources)) < 2:
        return samples
    get_copies = cache(lambda: find_near_copies(samples))
    for name, values in _iterate_candidates(samples):
        groups = np.unique(values, return_inverse=True)[1]
        if np.bincount(groups).max() > _MAX_GROUP_FRACTION * len(samples):
            continue
        if can_hold_out_groups(samples, groups) and (
            np.mean(groups != groups[get_copies()]) <= _MAX_CROSSING_COPY_FRACTION
        ):
            names = format_names(sorted(set(values)), 6)
            log_info(f"Grouping the samples by {name} ({names}); --group overrides this.")
            return _set_groups(samples, name, values)
    return samples


def count_classes_by_group(samples: Samples, groups: np.ndarray) -> np.ndarray:
    """Return `[groups, classes]` counts of samples or steps. Value targets count as one class.

    `groups` holds consecutive indices from 0.
    """
    counts = np.zeros((groups.max() + 1, len(samples.labels) or 1), np.int64)
    if not samples.labels or samples.targets is None:
        counts[:, 0] = np.bincount(groups)
    elif isinstance(samples.targets, list):
        for group, classes in zip(groups, samples.targets, strict=True):
            counts[group] += np.bincount(classes, minlength=counts.shape[1])
    else:
        np.add.at(counts, (groups, samples.targets), 1)
    return counts


def can_hold_out_groups(samples: Samples, groups: np.ndarray) -> bool:
    """Return whether most samples belong to a class that occurs in two or more `groups`."""
    counts = count_classes_by_group(samples, groups)
    return bool(2 * counts[:, np.count_nonzero(counts, axis=0) > 1].sum() > counts.sum())


def _set_groups(samples: Samples, name: str, values: Sequence[str]) -> Samples:
    return replace(samples, groups=np.unique(values, return_inverse=True)[1], group_name=name)


def _compile_path_pattern(group: str) -> re.Pattern[str] | None:
    """Return `group` as a regular expression, unless it is none with one capture group."""
    try:
        pattern = re.compile(group)
    except re.error:
        return None
    # A column such as `Subject (id)` is a valid pattern too, but one that captures a constant.
    is_column_name = re.fullmatch(r"[\w\s]*\([\w\s]*\)", group)
    return pattern if pattern.groups == 1 and not is_column_name else None


def _match_paths(samples: Samples, pattern: re.Pattern[str]) -> list[str]:
    SettingsError.require(
        samples.sources, f"--group {pattern.pattern}: the samples have no paths; name a column"
    )
    values = []
    for source in samples.sources:
        match = pattern.search(source.replace(os.sep, "/"))
        if not match or match[1] is None:
            raise SettingsError(
                f"--group {pattern.pattern} does not match {source}; it must match every path"
            )
        values.append(match[1])
    return values


def _iterate_candidates(samples: Samples) -> Iterator[tuple[str, list[str]]]:
    """Yield the name and per-sample values of each plausible grouping, the most plausible first."""
    components = [source.split(os.sep) for source in samples.sources]  # noqa: PTH206
    # The directories that all samples share, such as /home/user1, say nothing about them.
    first, last = min(components)[:-1], max(components)[:-1]
    root_depth = len(list(takewhile(bool, map(str.__eq__, first, last))))
    components = [[*names[root_depth:-1], names[-1].rsplit(".", 1)[0]] for names in components]
    paths = ["/".join(names) for names in components]
    for name, words in GROUP_WORDS.items():
        pattern = re.compile(rf"(?<![a-z])(?:{words})[-_ ]?0*(\d+)", re.IGNORECASE)
        if pattern.search(paths[0]):
            numbers = [match[1] for match in map(pattern.search, paths) if match]
            if len(numbers) == len(paths):
                yield name, numbers
    tags = [match[0].lower() for match in map(_PERSON_TAG.search, paths) if match]
    if len(tags) == len(paths) >= 2 * len(set(tags)):
        yield "S or P number", tags
    if not samples.labels:
        return
    directories = zip(*(names[:-1] for names in components), strict=False)
    for level, values in enumerate(directories, 1):
        if _recurs_across_classes(samples, values):
            yield f"directory level {level}", list(values)
    for name, values in _list_file_name_fields(samples, [names[-1] for names in components]):
        if len(set(values)) > 2 and _recurs_across_classes(samples, values):
            yield f"file name field {name}", list(values)


def _list_file_name_fields(samples: Samples, stems: list[str]) -> list[tuple[str, tuple[str, ...]]]:
    """Return the position and values of each field of `stems` that may name a source.

    A field of digits is more often a repetition number, so those come last.
    """
    if isinstance(samples.targets, np.ndarray):
        # A class name such as `stairs_up` is one field.
        labels = (samples.labels[index] for index in samples.targets)
        stems = [
            stem.replace(label, _FIELD_SEPARATOR.sub("", label), 1)
            for stem, label in zip(stems, labels, strict=True)
        ]
    rows = list(map(_FIELD_SEPARATOR.split, stems))
    fields = [(str(i), values) for i, values in enumerate(zip(*rows, strict=False), 1)]
    if len(set(map(len, rows))) > 1:
        columns = zip(*map(reversed, rows), strict=False)
        fields += [(f"{i} from the end", values) for i, values in enumerate(columns, 1)]
    # A mixture of numbers and words shows that the fields are misaligned.
    fields = [
        (name, values)
        for name, values in fields
        if not 0.1 < np.mean(list(map(str.isdigit, values))) < 0.9
        and not _REPETITION_TAG.fullmatch(values[0])
    ]
    return sorted(fields, key=lambda field: field[1][0].isdigit())


def _recurs_across_classes(samples: Samples, values: Sequence[str]) -> bool:
    """Return whether `values` mostly occur in several classes each, and are not a counter.

    A counter, as in `cat/001.jpg` and `dog/001.jpg`, occurs once per class. Among recordings with
    a class per step, it occurs once.
    """
    counts = count_classes_by_group(samples, np.unique(values, return_inverse=True)[1])
    if samples.has_step_targets:
        is_counter = 2 * len(counts) > len(samples)
    else:
        is_counter = 2 * int(np.count_nonzero(counts)) > len(samples) and any(
            map(str.isdigit, values[0])
        )
    has_several_classes = np.count_nonzero(counts, axis=1) > 1
    return bool(2 * counts[has_several_classes].sum() > counts.sum() and not is_counter)
