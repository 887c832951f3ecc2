"""Split samples into a training split and a holdout for validation or testing."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hwrc.data.duplicates.search import find_near_copies
from hwrc.data.groups import can_hold_out_groups, count_classes_by_group
from hwrc.data.overlap import find_first_copies, find_window_starts
from hwrc.data.samples import Samples
from hwrc.errors import DataError, SettingsError
from hwrc.progress import log_info
from hwrc.text import format_count

VALIDATION_FRACTION = 0.2
MAX_CUT_WARMUP_STEPS = 500
"""The limit on the steps before a cut in time that the holdout keeps as its warm-up."""
MAX_RECORDING_WARMUP_STEPS = 100
"""The limit on the unscored steps at the start of a complete test recording with value targets."""
_MIN_SEGMENT_STEPS = 200
"""The shortest single-class segment that has steps to train on after a washout, and to test."""
_MAX_GROUP_DRAWS = 200
_DOMINANT_CLUSTER_RUNS = 5


class DataSplit(NamedTuple):
    """Two disjoint subsets of some samples, and how they were chosen, for display."""

    train: Samples
    holdout: Samples
    description: str


def hold_out(samples: Samples, fraction: float, seed: int = 0) -> tuple[Samples, Samples]:
    """Return `(train, holdout)` from `split_samples`, with about `fraction` in `holdout`."""
    return split_samples(samples, fraction, seed)[:2]


def split_samples(samples: Samples, fraction: float, seed: int = 0) -> DataSplit:
    """Hold out about `fraction` of `samples`, so that no data is in both splits.

    The first rule that applies decides:

    1. The data set's own validation split is the holdout.
    2. Whole named groups, such as speakers, are drawn by `seed`.
    3. Fewer than `1 / fraction` recordings with per-step targets are cut in time.
    4. Samples are drawn by `seed`, stratified by class. Unnamed groups stay together, which by
       default are the clusters of near copies.
    """
    SettingsError.require(
        0 < fraction < 1, f"the fraction to hold out must be between 0 and 1; got {fraction}"
    )
    if (mask := samples.is_validation) is not None and mask.any() and not mask.all():
        return DataSplit(*_take_splits(samples, ~mask, mask), "its validation split is held out")
    if samples.group_name:
        if split := split_named_groups(samples, fraction, seed):
            return split
        samples = replace(samples, groups=None, group_name="")
    if is_split_in_time(samples, fraction):
        return _split_in_time(samples, fraction)
    return _split_clusters(samples, fraction, seed)


def assign_folds(samples: Samples, fold_count: int) -> np.ndarray | None:
    """Return each sample's cross-validation fold, or `None` if `samples` has no usable groups.

    Each group goes, largest first, to the fold that has the least of the group's classes. With
    fewer groups than `fold_count`, the last folds are empty.
    """
    if samples.groups is None:
        return None
    groups = np.unique(samples.groups, return_inverse=True)[1]
    if not can_hold_out_groups(samples, groups):
        return None
    counts = count_classes_by_group(samples, groups)
    fractions = counts / np.maximum(counts.sum(0), 1)
    fold_fractions = np.zeros((fold_count, counts.shape[1]))
    folds = np.empty(len(counts), np.int64)
    for group in np.argsort(-counts.sum(1), kind="stable"):
        folds[group] = np.lexsort((fold_fractions.sum(1), fold_fractions @ fractions[group]))[0]
        fold_fractions[folds[group]] += fractions[group]
    return folds[groups]


def split_named_groups(samples: Samples, fraction: float, seed: int = 0) -> DataSplit | None:
    """Hold out `fraction` of the groups, rounded up, or return `None` if no choice is usable.

    Every class stays in training. A held-out sample with a near copy in training is dropped.
    """
    assert samples.groups is not None
    groups = np.unique(samples.groups, return_inverse=True)[1]
    counts = count_classes_by_group(samples, groups)
    is_holdout_group = _select_holdout_groups(counts, fraction, np.random.default_rng(seed))
    if is_holdout_group is None:
        return None
    is_train, copies = ~is_holdout_group[groups], find_near_copies(samples)
    is_holdout = ~np.isin(copies, copies[is_train])
    if not is_holdout.any():
        return None
    name, holdout_count = samples.group_name, int(is_holdout_group.sum())
    noun = f"{name}s" if name.isalpha() and not name.endswith("s") else f"groups ({name})"
    verb = "is" if holdout_count == 1 else "are"
    description = f"{holdout_count:,} of {len(counts):,} {noun} {verb} held out"
    if copy_count := int(np.sum(~is_train & ~is_holdout)):
        description += f", without {format_count(copy_count, 'copy', 'copies')} of training samples"
    return DataSplit(*_take_splits(samples, is_train, is_holdout), description)


def _select_holdout_groups(
    counts: np.ndarray, fraction: float, rng: np.random.Generator
) -> np.ndarray | None:
    """Return a mask of the rows of `counts` `[groups, classes]`, or `None` if none is usable.

    The first draw that tests every class and has a typical size is taken, or else the best one.
    """
    counts, group_count = counts[:, counts.any(0)], len(counts)
    holdout_count = math.ceil(group_count * fraction - 1e-9)
    # Groups of one class each, such as patients with a diagnosis, are drawn per class.
    is_stratified = (np.count_nonzero(counts, axis=1) == 1).all()
    strata = counts.argmax(1) if is_stratified else np.zeros(group_count, np.int64)
    holdout_count = max(holdout_count, len(np.unique(strata)))
    best_mask, best_penalty = None, math.inf
    for _ in range(_MAX_GROUP_DRAWS):
        mask = _select_holdout(strata, holdout_count / group_count, None, rng)
        if not mask.any() or not counts[~mask].any(0).all():
            continue
        size_error = abs(math.log2(counts[mask].sum() / counts.sum() / mask.mean()))
        penalty = np.sum(~counts[mask].any(0)) + min(max(size_error - 0.5, 0), 8) / 4
        if penalty < best_penalty:
            best_mask, best_penalty = mask, penalty
        if not penalty:
            break
    return best_mask


def _take_splits(
    samples: Samples, is_train: np.ndarray, is_holdout: np.ndarray
) -> tuple[Samples, Samples]:
    holdout = add_warmup(samples.take(np.flatnonzero(is_holdout)))
    return samples.take(np.flatnonzero(is_train)), holdout


def is_split_in_time(samples: Samples, fraction: float) -> bool:
    """Return whether `samples` has too few recordings to hold out `fraction` of them whole."""
    return samples.has_step_targets and (len(set(samples.sources)) or len(samples)) * fraction < 1


def has_segments(samples: Samples) -> bool:
    """Return whether gaps cut a recording with per-step targets into several series."""
    return samples.has_step_targets and len(set(samples.sources)) < len(samples.sources)


def take_segments(samples: Samples, segments: Sequence[tuple[int, slice]]) -> Samples:
    """Return a series with its per-step targets for each `(series index, steps)` of `segments`."""
    assert samples.targets is not None
    return replace(
        samples.take([index for index, _ in segments]),
        inputs=[samples.inputs[index][steps] for index, steps in segments],
        targets=[samples.targets[index][steps] for index, steps in segments],
    )


def add_warmup(samples: Samples) -> Samples:
    """Mark the first steps of series with per-step values as warm-up, unless some already are.

    The reservoir starts from a zero state, and its initial transient would dominate the NRMSE.
    """
    if samples.warmup_steps or samples.labels or not samples.has_step_targets:
        return samples
    min_length = min(map(len, samples.inputs))
    return replace(samples, warmup_steps=min(MAX_RECORDING_WARMUP_STEPS, min_length // 10))


def cut_series(samples: Samples, cuts: list[int]) -> tuple[Samples, Samples]:
    """Return `(train, holdout)`: each series with per-step targets before and from its cut index.

    The holdout starts `warmup_steps` before the cut. Those steps are never scored.
    """
    warmup_steps = min(max(MAX_CUT_WARMUP_STEPS, samples.horizon), *cuts)
    train = take_segments(samples, [(index, slice(cut)) for index, cut in enumerate(cuts)])
    segments = [(index, slice(cut - warmup_steps, None)) for index, cut in enumerate(cuts)]
    return train, replace(take_segments(samples, segments), warmup_steps=warmup_steps)


def segment_by_class(samples: Samples, max_segments: int | None = None) -> Samples:
    """Split series with per-step classes at every class change, and drop their warm-up steps.

    Once there are `max_segments` segments, the last one extends to the end of its series.
    """
    assert isinstance(samples.targets, list)
    inputs: list[np.ndarray] = []
    targets, start = [], samples.warmup_steps
    for x, y in zip(samples.inputs, samples.targets, strict=True):
        boundaries = np.flatnonzero(np.diff(y[start:])) + 1
        boundaries = boundaries[: max_segments and max(max_segments - len(inputs) - 1, 0)]
        inputs += np.split(x[start:], boundaries)
        targets += np.split(y[start:], boundaries)
    return replace(
        samples,
        inputs=inputs,
        targets=targets,
        sources=(),
        warmup_steps=0,
        groups=None,
        group_name="",
        is_validation=None,
    )


def _split_in_time(samples: Samples, fraction: float) -> DataSplit:
    """Hold out the end of each series or, if a split would then lack a class, of each segment."""
    splits = (_cut_segments if has_segments(samples) else _cut_at_fraction)(samples, fraction)
    last_fraction = f"the last {_format_fraction(fraction)}"
    if samples.labels and not all(split.count_classes().all() for split in splits):
        segments = segment_by_class(samples)
        if min(map(len, segments.inputs)) >= _MIN_SEGMENT_STEPS:
            description = f"the classes come in long runs, so {last_fraction} of each is held out"
            return DataSplit(*_cut_at_fraction(segments, fraction), description)
    return DataSplit(*splits, f"{last_fraction} is held out")


def _cut_segments(samples: Samples, fraction: float) -> tuple[Samples, Samples]:
    """Hold out the last `fraction` of the steps of each source, across its consecutive segments."""
    train, holdout = [], []
    for source in dict.fromkeys(samples.sources):
        indices = [index for index, other in enumerate(samples.sources) if other == source]
        cut = round(sum(len(samples.inputs[index]) for index in indices) * (1 - fraction))
        for index in indices:
            if cut > 0:
                train.append((index, slice(cut)))
            if cut < len(samples.inputs[index]):
                holdout.append((index, slice(max(cut, 0), None)))
            cut -= len(samples.inputs[index])
    DataError.require(holdout, f"{samples.sources[0]} has too few steps to hold out a test split")
    return take_segments(samples, train), add_warmup(take_segments(samples, holdout))


def _cut_at_fraction(samples: Samples, fraction: float) -> tuple[Samples, Samples]:
    cuts = []
    for series in samples.inputs:
        step_count = len(series) - samples.warmup_steps
        DataError.require(
            step_count >= 2,
            f"a series needs at least two steps to be split in time; got {step_count}",
        )
        cuts.append(len(series) - min(max(round(step_count * fraction), 1), step_count - 1))
    return cut_series(samples, cuts)


def _split_clusters(samples: Samples, fraction: float, seed: int) -> DataSplit:
    """Hold out whole unnamed groups, and keep the order of `samples` in both splits.

    Each class keeps at least one group for training. Of overlapping windows the last are held
    out, and those that overlap the holdout are dropped.
    """
    is_stratified = samples.labels and not samples.has_step_targets
    classes = np.asarray(samples.targets) if is_stratified else np.zeros(len(samples), np.int64)
    first_copies = clusters = find_first_copies(samples)
    if is_stratified:
        _warn_about_label_conflicts(samples, first_copies)
    distinct = samples.take(np.unique(first_copies))
    starts = find_window_starts(distinct) if samples.kind == "series" else None
    if starts is None:
        if samples.groups is not None:
            clusters = samples.groups
        elif has_segments(samples):
            clusters = np.unique(samples.sources, return_inverse=True)[1]
        else:
            clusters = _divide_dominant_clusters(find_near_copies(samples), first_copies, classes)
    _, groups, group_indices = np.unique(clusters, return_index=True, return_inverse=True)
    copy_count, strata = len(samples) - len(groups), classes[groups]
    if copy_count and starts is None:
        samples = replace(samples, groups=group_indices)
    is_holdout = _select_holdout(strata, fraction, starts, np.random.default_rng(seed))
    DataError.require(
        is_holdout.any(),
        f"{format_count(len(groups), 'distinct sample' if copy_count else 'sample')} cannot be "
        "split into training and test data; "
        f"provide at least two{' of a class' if is_stratified else ''}",
    )
    is_train, description = ~is_holdout, f"a random {_format_fraction(fraction)} is held out"
    if starts is not None:
        is_train = _compute_min_distances(starts, starts[is_holdout]) >= len(samples.inputs[0])
        DataError.require(
            set(strata[is_train]) == set(strata),
            "the samples are overlapping windows, and too few are disjoint from the holdout; "
            "provide longer recordings, or a separate recording with --test",
        )
        description = (
            f"the windows overlap, so the last {_format_fraction(fraction)} is held out, and "
            f"{format_count(int(np.sum(~is_train & ~is_holdout)), 'window')} left out"
        )
    if copy_count and not has_segments(samples):
        kind = "exact" if len(groups) == len(distinct) else "near"
        copies = format_count(copy_count, f"{kind} copy", f"{kind} copies")
        description += (
            f"; {copies} stayed with the original, so the holdout has "
            f"{format_count(int(is_holdout.sum()), 'distinct sample')}"
        )
    train, holdout = _take_splits(samples, is_train[group_indices], is_holdout[group_indices])
    if holdout.warmup_steps:
        description += f"; the first {holdout.warmup_steps} steps of each warm up"
    return DataSplit(train, holdout, description)


def _divide_dominant_clusters(
    clusters: np.ndarray, first_copies: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    """Divide each cluster that holds over half of a class into runs of consecutive samples.

    One video or recording per class is one cluster, which could not be both trained on and tested.
    """
    clusters, sizes = clusters.copy(), np.bincount(clusters, minlength=len(clusters))
    distinct_counts = np.bincount(clusters[np.unique(first_copies)], minlength=len(clusters))
    is_dominant = (2 * sizes > np.bincount(classes)[classes]) & (distinct_counts > 1)
    for cluster in np.flatnonzero(is_dominant):
        members = np.unique(first_copies[clusters == cluster])
        for run in np.array_split(members, min(_DOMINANT_CLUSTER_RUNS, len(members))):
            clusters[run] = run[0]
    if is_dominant.any():
        log_info(
            f"Warning: {sizes[is_dominant].sum():,} samples are near copies of most of their "
            "class, as the frames of one video are. Runs of consecutive samples are held out, so "
            "the score may be too high; record separate data for --test."
        )
    return clusters[first_copies]


def _select_holdout(
    strata: np.ndarray, fraction: float, starts: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Return a mask of `fraction` of each stratum: the last by `starts`, or else random entries."""
    sizes = np.bincount(strata)
    max_counts = np.maximum(sizes - 1, 0)
    counts = np.minimum((sizes * fraction).astype(np.int64), max_counts)
    # The largest remainder method reaches the total even if every class is small.
    order = np.argsort(counts - sizes * fraction, kind="stable")
    deficit = max(round(len(strata) * fraction), 1) - counts.sum()
    counts[order[counts[order] < max_counts[order]][:deficit]] += 1
    is_holdout = np.zeros(len(strata), bool)
    for stratum, count in enumerate(counts):
        members = np.flatnonzero(strata == stratum)
        order = rng.permutation(len(members)) if starts is None else np.argsort(-starts[members])
        is_holdout[members[order[:count]]] = True
    return is_holdout


def _warn_about_label_conflicts(samples: Samples, first_copies: np.ndarray) -> None:
    """Log a warning if a sample's class differs from that of its entry in `first_copies`."""
    targets = np.asarray(samples.targets)
    if len(conflicts := np.flatnonzero(targets != targets[first_copies])):
        indices = first_copies[conflicts[0]], conflicts[0]
        original, copy = (samples.sources[i] if samples.sources else f"sample {i}" for i in indices)
        others = f", and so do {len(conflicts) - 1:,} more" if len(conflicts) > 1 else ""
        log_info(f"Warning: {original} and {copy} are identical but differ in class{others}.")


def _compute_min_distances(points: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Return the distance from each of the scalar `points` to the nearest of `references`."""
    references = np.sort(references)
    indices = np.searchsorted(references, points)
    return np.minimum(*(abs(references.take(indices - i, mode="clip") - points) for i in (0, 1)))


def _format_fraction(fraction: float) -> str:
    return "fifth" if fraction == 0.2 else f"{fraction:.0%}"
