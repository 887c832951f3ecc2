"""Labelled series as the rows and cross-validation folds of a regression."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hwrc.data.batches import iterate_batches
from hwrc.data.samples import Samples
from hwrc.data.splits import assign_folds
from hwrc.data.storage import StoredSeries
from hwrc.data.windows import get_window_targets
from hwrc.program.graph import Window
from hwrc.tasks.base import Task
from hwrc.training.preparation.checks import FOLD_COUNT
from hwrc.training.ridge.extractors import CHUNK_ROW_COUNT, FeatureExtractor, iterate_feature_chunks
from hwrc.training.ridge.regression import FeatureBatch, concatenate_batches

_MAX_CLASS_FRACTION_PER_FOLD = 0.75
_WINDOW_CHUNK_FACTOR = 8
"""Windows give few rows, so their chunks are this many times as long."""


@dataclass(frozen=True, eq=False)
class RegressionDataset:
    """One row per scored hop of `window`, per step after the washout, or per series."""

    samples: Samples
    task: Task
    target_offset: np.ndarray
    """Subtracted from the targets, so that the moments keep their precision."""
    washout: int = 0
    period: int = 1
    """Input steps per frame of the network's front end."""
    window: Window | None = None

    @property
    def skipped_steps(self) -> int:
        """The number of leading steps of each series that give no row."""
        return max(self.washout, self.samples.warmup_steps)

    @property
    def has_segment_folds(self) -> bool:
        """Whether each fold is a time segment, because there are too few series to distribute."""
        has_few_series = len(self.samples) < 2 * FOLD_COUNT and self._group_fold_indices is None
        return self.samples.has_step_targets and has_few_series

    @property
    def has_independent_rows(self) -> bool:
        """Whether no two rows share a series or a group, so that leave-one-out does not leak."""
        return not self._has_series_rows and self._group_fold_indices is None

    @property
    def row_count(self) -> int:
        """The total number of rows in all batches."""
        if not self._has_series_rows:
            return len(self.samples)
        return sum(len(targets) for _, targets in self._row_targets)

    @property
    def _has_series_rows(self) -> bool:
        return self.samples.has_step_targets or self.window is not None

    @cached_property
    def _row_targets(self) -> list[tuple[int, np.ndarray]]:
        """For each series, the index of its first step or hop with a row, and the rows' targets."""
        assert self.samples.targets is not None
        if self.window is None:
            return [(self.skipped_steps, y[self.skipped_steps :]) for y in self.samples.targets]
        pairs = get_window_targets(self.samples, self.window)
        return [(int(hops[0]) if len(hops) else 0, targets) for hops, targets in pairs]

    @cached_property
    def _group_fold_indices(self) -> np.ndarray | None:
        """Fold indices of the series that keep each group in one fold, if there are groups."""
        return assign_folds(self.samples, FOLD_COUNT)

    @cached_property
    def _series_fold_indices(self) -> np.ndarray:
        """The fold index of each series."""
        if self._group_fold_indices is not None:
            return self._group_fold_indices
        targets = self.samples.targets
        if not isinstance(targets, np.ndarray):
            return np.arange(len(self.samples)) % FOLD_COUNT
        # Round-robin assignment in target order stratifies the folds.
        target_order = targets.reshape(len(targets), -1)[:, 0].argsort(kind="stable")
        return target_order.argsort() % FOLD_COUNT

    def iterate_batches(self, extractor: FeatureExtractor) -> Iterator[FeatureBatch]:
        """Yield batches of about `CHUNK_ROW_COUNT` rows, in time order within each series."""
        iterate_rows = self._iterate_steps if self._has_series_rows else self._iterate_series
        pending: list[FeatureBatch] = []
        row_count = 0
        for batch in iterate_rows(extractor):
            pending.append(batch)
            row_count += len(batch.targets)
            if row_count >= 0.9 * CHUNK_ROW_COUNT:
                yield concatenate_batches(pending)
                pending, row_count = [], 0
        if pending:
            yield concatenate_batches(pending)

    def _iterate_series(self, extractor: FeatureExtractor) -> Iterator[FeatureBatch]:
        targets, period = self.samples.targets, self.period
        assert isinstance(targets, np.ndarray)
        # An incomplete last frame has no effect. Dropping it lets more series share a batch.
        # Series on disk are not trimmed, as that would load all of them.
        inputs = self.samples.inputs
        if not isinstance(inputs, StoredSeries):
            inputs = [x[: len(x) // period * period or None] for x in inputs]
        for indices, raw in iterate_batches(inputs):
            ((_, features),) = deque(iterate_feature_chunks(extractor, raw, period), maxlen=1)
            encoded = self.task.encode_targets(targets[indices], self.target_offset)
            yield FeatureBatch(features, encoded, self._series_fold_indices[indices])

    def _iterate_steps(self, extractor: FeatureExtractor) -> Iterator[FeatureBatch]:
        period = self.period * (_WINDOW_CHUNK_FACTOR if self.window else 1)
        for indices, raw in iterate_batches(self.samples.inputs):
            # The series of a batch have one length, and so the same first row.
            first_row, stop = self._row_targets[indices[0]][0], 0
            for _, features in iterate_feature_chunks(extractor, raw, period):
                offset, stop = stop, stop + features.shape[1]
                start = max(offset, first_row)
                if start >= stop:
                    continue
                rows = slice(start - first_row, stop - first_row)
                targets = np.stack([self._row_targets[i][1][rows] for i in indices])
                yield FeatureBatch(
                    features[:, start - offset :].flatten(0, 1),
                    self.task.encode_targets(targets, self.target_offset),
                    np.concatenate([self._step_fold_indices[i][rows] for i in indices]),
                )

    @cached_property
    def _step_fold_indices(self) -> list[np.ndarray]:
        """For each series, the fold index of each of its rows.

        Adjacent steps are correlated, so a fold holds entire series or long segments. If that puts
        too much of one class in one fold, each class is split into segments separately.
        """
        samples = self.samples
        lengths = [len(targets) for _, targets in self._row_targets]
        if self.has_segment_folds:
            folds = [_assign_segment_folds(length) for length in lengths]
        else:
            pairs = zip(lengths, self._series_fold_indices, strict=True)
            folds = [np.full(length, fold, np.int8) for length, fold in pairs]
        if not self.task.has_classes or self._group_fold_indices is not None:
            return folds
        classes = np.concatenate([targets for _, targets in self._row_targets])
        fold_indices = np.concatenate(folds)
        cells = classes * FOLD_COUNT + fold_indices
        counts = np.bincount(cells, minlength=len(samples.labels) * FOLD_COUNT)
        counts = counts.reshape(-1, FOLD_COUNT)
        if (counts.max(1) <= _MAX_CLASS_FRACTION_PER_FOLD * counts.sum(1)).all():
            return folds
        for class_index, row_count in enumerate(counts.sum(1)):
            fold_indices[classes == class_index] = _assign_segment_folds(row_count)
        return np.split(fold_indices, np.cumsum(lengths)[:-1])


def _assign_segment_folds(row_count: int) -> np.ndarray:
    """Return fold indices that split `row_count` rows into `FOLD_COUNT` contiguous segments."""
    starts = -(-np.arange(FOLD_COUNT + 1) * row_count // FOLD_COUNT)
    return np.repeat(np.arange(FOLD_COUNT, dtype=np.int8), np.diff(starts))
