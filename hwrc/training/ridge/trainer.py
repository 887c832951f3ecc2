"""Fitting the readout of any series network, quantized or in float."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from hwrc.nn.base import set_quantized
from hwrc.nn.signal_network import SignalNetwork
from hwrc.progress import track_progress
from hwrc.training.preparation.checks import FOLD_COUNT, WIDE_FEATURE_COUNT
from hwrc.training.result import ValidationScores
from hwrc.training.ridge.dataset import RegressionDataset
from hwrc.training.ridge.extractors import (
    CHUNK_ROW_COUNT,
    FeatureExtractor,
    create_torch_extractor,
    iterate_feature_chunks,
)
from hwrc.training.ridge.problem import ReadoutProblem
from hwrc.training.ridge.regression import (
    CPU,
    FeatureBatch,
    RidgeRegression,
    RidgeSolution,
    accumulate_fold_moments,
    concatenate_batches,
)
from hwrc.training.ridge.validation import (
    cross_validate,
    cross_validate_leave_one_out,
    score_out_of_fold,
)

_MAX_STORED_VALUES = 2**24
"""Up to this many feature and target values are stored, to validate on rows and not on moments."""
_POOLED_INITIAL_RIDGE = 0.01
"""Start of the ridge search for pooled features, unless tuning has supplied one."""


@dataclass(frozen=True, eq=False)
class RegressionFit:
    """A readout's regression and ridge constant, with its out-of-fold results if requested."""

    regression: RidgeRegression
    ridge: float
    holdout_loss: float
    """The error rate or the NRMSE. It is infinite if it was not measured."""
    validation: ValidationScores | None


@dataclass(frozen=True, eq=False)
class ReadoutTrainer:
    """Fits readouts for one `problem`. If `ridge` is `None`, each fit cross-validates its own."""

    problem: ReadoutProblem
    washout: int
    ridge: float | None
    create_extractors: Callable[[SignalNetwork], Iterable[FeatureExtractor]]
    """Returns `instance_count` extractors: one for each simulated instance of a physical device."""
    device: torch.device = CPU
    instance_count: int = 1

    def fit_readout(
        self,
        network: SignalNetwork,
        weight_bits: int | None,
        initial_ridge: float | None = None,
        validate: bool = False,
    ) -> tuple[RidgeSolution, RegressionFit]:
        """Set `network.readout`, and return its solution and the regression that it solves.

        With `weight_bits=None`, the readout is in float.
        """
        fit = self.build_regression(network, weight_bits, initial_ridge, validate)
        solution = fit.regression.solve(fit.ridge)
        network.readout = self.problem.build_readout(network, solution, weight_bits is not None)
        return solution, fit

    def build_regression(
        self,
        network: SignalNetwork,
        weight_bits: int | None,
        initial_ridge: float | None,
        validate: bool = False,
    ) -> RegressionFit:
        """Return the regression on the features of `network`, scored out of fold if `validate`."""
        config = self.problem.build_config(network, weight_bits)
        dataset = self.problem.build_dataset(network, self.washout)
        feature_count = len(network.get_feature_units())
        row_count = dataset.row_count * self.instance_count
        batch_count = -(-row_count // CHUNK_ROW_COUNT)
        batches = track_progress(self._iterate_batches(network, dataset), "Fitting", batch_count)
        ridge, is_wide, all_rows = self.ridge, feature_count > WIDE_FEATURE_COUNT, None
        use_leave_one_out = is_wide and dataset.has_independent_rows and self.instance_count == 1
        stride = -(-row_count * (feature_count + config.output_count) // _MAX_STORED_VALUES)
        stored: list[FeatureBatch] = []
        if ridge is None and stride <= 1 and (config.is_classification or use_leave_one_out):
            all_rows = concatenate_batches(list(batches))
            batches = stored = [all_rows]
            if use_leave_one_out:
                ridge, _ = cross_validate_leave_one_out(all_rows, config)
        elif validate and config.is_classification:
            batches = _store_rows(batches, stride, stored)
        fold_count = 1 if ridge is not None and not validate else 2 if is_wide else FOLD_COUNT
        moments = accumulate_fold_moments(batches, fold_count, self.device)
        if ridge is None:
            initial_ridge = initial_ridge or (_POOLED_INITIAL_RIDGE if network.pools else None)
            has_transient = (
                dataset.has_segment_folds
                and not config.is_classification
                and self.instance_count < FOLD_COUNT
            )
            ridge, _ = cross_validate(
                moments, config, initial_ridge, all_rows, has_transient=has_transient
            )
        loss, validation = math.inf, None
        if validate:
            class_rows = concatenate_batches(stored) if config.is_classification else None
            loss, validation = score_out_of_fold(moments, config, ridge, class_rows)
        for fold_moments in moments[1:]:
            moments[0] += fold_moments
        return RegressionFit(RidgeRegression(moments[0], config), ridge, loss, validation)

    def _iterate_batches(
        self, network: SignalNetwork, dataset: RegressionDataset
    ) -> Iterator[FeatureBatch]:
        for index, extractor in enumerate(self.create_extractors(network)):
            for batch in dataset.iterate_batches(extractor):
                # A fold holds entire instances, since the readout must generalize to a new one.
                if self.instance_count >= FOLD_COUNT:
                    fold_indices = np.full_like(batch.fold_indices, index % FOLD_COUNT)
                    batch = replace(batch, fold_indices=fold_indices)
                yield batch


def _store_rows(
    batches: Iterable[FeatureBatch], stride: int, stored: list[FeatureBatch]
) -> Iterator[FeatureBatch]:
    """Yield `batches`, and append a copy of every `stride`-th row of each to `stored`."""
    for batch in batches:
        features = batch.features[::stride].to(CPU, copy=True)
        targets = batch.targets[::stride].copy()
        stored.append(FeatureBatch(features, targets, batch.fold_indices[::stride]))
        yield batch


@dataclass(eq=False)
class FloatReferenceModel:
    """A copy of `quantized_network` without quantization, with its own readout and ridge constant.

    Its readout is fitted on the first call, since many callers never use it.
    """

    quantized_network: SignalNetwork
    trainer: ReadoutTrainer
    initial_ridge: float
    solution: RidgeSolution | None = None
    """If set, the readout to use instead of a fitted one."""
    create_extractor: Callable[[SignalNetwork], FeatureExtractor] = create_torch_extractor

    @cached_property
    def network(self) -> SignalNetwork:
        """The float network, on the CPU."""
        network = copy.deepcopy(self.quantized_network).cpu()
        set_quantized(network, False)
        if self.solution:
            problem = self.trainer.problem
            network.readout = problem.build_readout(network, self.solution, is_quantized=False)
        else:
            self.trainer.fit_readout(network, None, self.initial_ridge)
        return network

    def __call__(self, raw: np.ndarray) -> np.ndarray:
        """Return the float64 outputs for a raw `[batch, time, channels]` array.

        A windowed model has one row for every hop.
        """
        network = self.network
        extractor = self.create_extractor(network)
        chunks = iterate_feature_chunks(extractor, np.asarray(raw), network.input_quantizer.period)
        scores = [network.predict_from_features(features) for _, features in chunks]
        return (torch.cat(scores, 1) if network.has_series_features else scores[-1]).numpy()
