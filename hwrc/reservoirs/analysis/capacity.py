"""Memory and non-linear capacity: what a linear readout recovers from recorded states."""

import itertools
from collections import Counter
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from hwrc.errors import DataError, LimitError, SettingsError

WINDOW_BY_DEGREE = {2: 30, 3: 12, 4: 6, 5: 5}
"""For each polynomial degree, the number of most recent inputs that its products use."""
RANK_THRESHOLD = 0.01
"""The kernel rank counts the singular values above this fraction of the largest."""
MAX_DRIVE_AUTOCORRELATION = 0.2
MIN_STEPS, MAX_STEPS, MAX_STATE_VALUES = 300, 2**22, 2**27

_TRAIN_FRACTION = 0.6
_SIGNIFICANCE_THRESHOLD = 4.0
"""A correlation counts only if it is this many standard errors above zero."""
_RIDGE_CANDIDATES = 10.0 ** np.arange(-24, 1, 2)
_BLOCK_ELEMENTS = 2**22
_MAX_JOINT_ELEMENTS = 2**25
_MIN_RESIDUAL = 1e-5
"""A target that adds less than this fraction of its norm to the earlier ones is a repeat."""


@dataclass(frozen=True, eq=False)
class Capacities:
    memory: np.ndarray
    """`memory[k]` is the ViR paper's MC_k (Eq. 22), starting at a delay of 0."""
    nonlinear: dict[int, float]
    """Dambre et al.'s capacity by degree. `WINDOW_BY_DEGREE` makes it a lower bound."""
    spectrum: np.ndarray
    """The singular values of the standardized states, divided by the largest."""

    @property
    def memory_capacity(self) -> float:
        """The sum in Eq. 22, which starts at a delay of 1."""
        return float(self.memory[1:].sum())

    @property
    def nonlinear_capacity(self) -> float:
        return float(sum(self.nonlinear.values()))

    @property
    def kernel_rank(self) -> int:
        return int(np.count_nonzero(self.spectrum > RANK_THRESHOLD))


def resolve_max_delay(steps: int, units: int, delays: int | None, degree: int) -> int:
    """Validate the size of a measurement, and return `delays` or its default."""
    DataError.require(
        steps >= MIN_STEPS, f"{steps} steps are too few to analyze; use at least {MIN_STEPS}"
    )
    max_steps = min(MAX_STATE_VALUES // units, MAX_STEPS)
    LimitError.require(
        steps <= max_steps,
        f"{units:,} outputs allow a run of at most {max_steps:,} steps; got {steps:,}",
    )
    delays = min(2 * units, steps // 10) if delays is None else delays
    SettingsError.require(
        1 <= delays <= steps // 3,
        f"a run of {steps:,} steps allows 1 to {steps // 3} delays; got delays={delays}",
    )
    SettingsError.require(
        1 <= degree <= max(WINDOW_BY_DEGREE),
        f"degree must be from 1 to {max(WINDOW_BY_DEGREE)}; got {degree}",
    )
    return delays


def compute_capacities(
    drive: np.ndarray, states: np.ndarray, delays: int | None = None, degree: int = 3
) -> Capacities:
    """Return the capacities of `states` `[time, units]` under `drive` `[time]`.

    Each readout is fitted on the first 60% of the steps and scored on the rest. The maximum delay
    is `delays`, by default the smaller of twice the units and a tenth of the steps.

    The total never exceeds `units`. A correlated drive makes the targets overlap, so they are then
    orthogonalized in order of degree and delay.
    """
    steps, units = states.shape
    delays = resolve_max_delay(steps, units, delays, degree)
    DataError.require(
        np.ptp(drive) > 0, f"the drive is constant at {drive[0]:g}; use a random signal"
    )
    DataError.require(
        np.isfinite(states).all(), "the reservoir's states are not finite; it may be unstable"
    )
    washout = max(delays, *WINDOW_BY_DEGREE.values(), min(steps // 20, 200))
    readout = _CapacityReadout(states[washout:])
    basis = _build_orthogonal_polynomials(drive, degree)
    # The term (1, 1, 4) is the target P₂(u[t − 1]) P₁(u[t − 4]).
    terms: list[tuple[int, ...]] = [(lag,) for lag in range(delays + 1)]
    for order in range(2, degree + 1):
        candidates = itertools.combinations_with_replacement(range(WINDOW_BY_DEGREE[order]), order)
        terms += [term for term in candidates if max(Counter(term).values()) < len(basis)]

    def build_targets(block: list[tuple[int, ...]], stop: int = steps) -> np.ndarray:
        factors = (Counter(term).items() for term in block)
        return np.array(
            [np.prod([basis[n, washout - lag : stop - lag] for lag, n in f], 0) for f in factors]
        ).T

    block_size = max(_BLOCK_ELEMENTS // steps, 1)
    blocks = (terms[start : start + block_size] for start in range(0, len(terms), block_size))
    scores = np.concatenate([readout.score_targets(build_targets(block)) for block in blocks])
    if scores.sum() > units or abs(compute_autocorrelation(drive)) > MAX_DRIVE_AUTOCORRELATION:
        stop = min(steps, washout + max(_MAX_JOINT_ELEMENTS // len(terms), MIN_STEPS))
        scores = _CapacityReadout(states[washout:stop]).score_jointly(build_targets(terms, stop))
    orders = np.array(list(map(len, terms)))
    nonlinear = {order: float(scores[orders == order].sum()) for order in range(2, degree + 1)}
    return Capacities(scores[orders == 1], nonlinear, readout.spectrum)


def compute_autocorrelation(drive: np.ndarray) -> float:
    """Return the autocorrelation at a lag of 1 of `drive`, which must not be constant."""
    centred = drive - drive.mean(dtype=np.float64)
    return float(centred[1:] @ centred[:-1] / (centred @ centred))


def _build_orthogonal_polynomials(drive: np.ndarray, degree: int) -> np.ndarray:
    """Return polynomials `[power, time]` that are orthogonal on `drive` (Legendre, if uniform)."""
    count = min(degree + 1, len(np.unique(drive)))
    scaled = (drive - drive.mean(dtype=np.float64)) / drive.std(dtype=np.float64)
    return np.linalg.qr(np.vander(scaled, count, increasing=True))[0].T * np.sqrt(len(drive))


class _CapacityReadout:
    """Ridge regression through one SVD, as a Gram matrix would lose the small singular values."""

    def __init__(self, states: np.ndarray) -> None:
        self._train_steps = train_steps = int(len(states) * _TRAIN_FRACTION)
        # Standardize, because the columns of a recording may have different units.
        is_varying = np.ptp(states[:train_steps], axis=0) > 0
        states = states - states[:train_steps].mean(0, np.float64)
        states /= np.where(is_varying, states[:train_steps].std(0), np.inf)
        # LAPACK's SVD starts with a QR decomposition only for a much taller matrix.
        basis, triangle = scipy.linalg.qr(states[:train_steps], mode="economic")
        left, singular_values, right = scipy.linalg.svd(
            triangle, full_matrices=False, overwrite_a=True
        )
        self.spectrum = singular_values / (singular_values[0] or 1)
        is_retained = self.spectrum > 1e-13
        self._train_basis = basis @ left[:, is_retained]
        self._squared_spectrum = self.spectrum[is_retained] ** 2
        projection = right[is_retained].T / singular_values[is_retained]
        self._holdout_basis = states[train_steps:] @ projection

    def score_targets(self, targets: np.ndarray) -> np.ndarray:
        """Return each column's squared correlation with its prediction, or 0 if insignificant."""
        targets = targets - targets[: self._train_steps].mean(0)
        train, holdout = targets[: self._train_steps], targets[self._train_steps :]
        coefficients = self._train_basis.T @ train
        # Each target's ridge constant minimizes the generalized cross-validation error.
        shrinkage = self._squared_spectrum / (self._squared_spectrum + _RIDGE_CANDIDATES[:, None])
        residuals = np.square(train).sum(0) - (shrinkage * (2 - shrinkage)) @ coefficients**2
        degrees_of_freedom = np.maximum(self._train_steps - 1 - shrinkage.sum(1), 1e-9)
        ridge_indices = (residuals.clip(0) / degrees_of_freedom[:, None] ** 2).argmin(0)
        predicted = self._holdout_basis @ (shrinkage[ridge_indices].T * coefficients)
        predicted, holdout = predicted - predicted.mean(0), holdout - holdout.mean(0)
        norms = np.linalg.norm(predicted, axis=0) * np.linalg.norm(holdout, axis=0)
        correlation = (predicted * holdout).sum(0) / np.where(norms > 0, norms, 1)
        is_significant = correlation > _SIGNIFICANCE_THRESHOLD / np.sqrt(len(holdout))
        return np.where(is_significant, correlation**2, 0)

    def score_jointly(self, targets: np.ndarray) -> np.ndarray:
        """Return `score_targets` of what each column adds to the columns before it.

        These residuals are orthogonal on the scored steps, so by Bessel's inequality the scores
        sum to at most the number of states.
        """
        holdout = targets[self._train_steps :] - targets[self._train_steps :].mean(0)
        holdout = holdout[:, : len(holdout) // 2]
        residual_norms = np.abs(np.diag(np.linalg.qr(holdout, "r")))
        kept = np.flatnonzero(residual_norms > _MIN_RESIDUAL * np.linalg.norm(holdout, axis=0))
        triangle = np.linalg.qr(holdout[:, kept], "r")
        scores = np.zeros(targets.shape[1])
        if kept.size:
            residuals = scipy.linalg.solve_triangular(triangle, targets[:, kept].T, trans="T").T
            scores[kept] = self.score_targets(residuals)
        return scores
