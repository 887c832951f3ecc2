"""Fitting the anomaly detector to normal recordings."""

from dataclasses import asdict

import numpy as np

from hwrc.data.batches import map_batches
from hwrc.data.samples import Samples
from hwrc.errors import DataError, LimitError, SettingsError
from hwrc.program import Builder, Latest, ModelFile, Output, Range, SeriesInput
from hwrc.program.outputs import HeadBuilder
from hwrc.settings.anomaly import AnomalySettings
from hwrc.settings.windows import convert_duration
from hwrc.targets.simulator import Simulator
from hwrc.training.adaptation import attach_normal_adaptation
from hwrc.training.anomaly import network
from hwrc.training.anomaly.network import SIGNAL_STD, Z_SCALE, Layout
from hwrc.training.anomaly.normal import assign_modes, choose_threshold, measure_modes
from hwrc.training.anomaly.signals import (
    choose_band_count,
    create_signal_builder,
    find_drifting_signals,
    get_frame_length,
)
from hwrc.training.result import TrainingResult

_FOLD_COUNT, _BLOCK_COUNT, _MIN_INDEPENDENT_WINDOWS = 5, 20, 8
_MAX_SIGNALS, _MAX_WASHOUT = 512, 8
_MIN_WINDOW, _MAX_WINDOW, _MAX_FRAME_WINDOW, _WINDOWS_IN_DATA = 4, 64, 16, 20
_MAX_RESIDUAL_GAIN, _RIDGE = 16, 1e-3
_MAX_THRESHOLD = 1 << 22


def fit_anomaly_model(samples: Samples, settings: AnomalySettings) -> TrainingResult:
    """Train a detector on `samples`, all of which are normal. Their targets are not used."""
    DataError.require(samples.kind == "series", "anomaly detection takes series, not images")
    band_count = choose_band_count(samples) if settings.bands is None else settings.bands
    period = get_frame_length(samples) if band_count else 1
    layout = _choose_layout(samples, settings, band_count, period)

    builder = create_signal_builder(samples, band_count)
    signals = _run_builder(builder, list(samples.inputs))
    is_drifting = find_drifting_signals(signals, layout.window) & (not band_count)
    steps = np.vstack([np.where(is_drifting, np.diff(x, axis=0), x[1:]) for x in signals])
    stds = np.maximum(steps.std(0), 1)
    states_value = network.add_reservoir(builder, layout, steps.mean(0), stds, is_drifting)
    recordings = _NormalRecordings(_run_builder(builder, list(samples.inputs)), layout)

    forecaster = recordings.fit_forecaster()
    features, min_stds = recordings.compute_features(forecaster), layout.min_feature_stds
    assignment = assign_modes(features, min_stds, settings.modes, settings.seed)
    modes = measure_modes(features, assignment, min_stds)
    holdout_scores = recordings.cross_validate(assignment)
    bound = choose_threshold(holdout_scores, recordings.window_count, settings.false_alarm_rate)
    # With constant training data, a total of one standard deviation is still normal.
    threshold = round(np.clip(bound, Z_SCALE**2, _MAX_THRESHOLD))

    features_value = network.add_features(builder, layout, states_value, *forecaster)
    squares, distances, score = network.add_score(
        builder, layout, states_value, features_value, modes
    )
    builder.add(Latest(), score, name="latest")
    # With this scale, a float32 score is at least 1 exactly where the integer reaches `threshold`.
    output = Output(
        np.array([1 / (threshold - 0.5)]), np.zeros(1), names=("score",), task="anomaly"
    )
    head = HeadBuilder(builder.finish(output))
    signal_channels = np.arange(samples.channel_count).repeat(band_count or 1)
    program = head.attach_outputs(
        anomaly=network.add_comparison(head, score, threshold - 1),
        channel=network.add_attribution(head, squares, distances, signal_channels),
    )
    program = attach_normal_adaptation(
        program, samples, features_value, threshold, settings.false_alarm_rate
    )
    resolved = asdict(settings) | {
        "window": layout.window * period,
        "hop": layout.hop * period,
        "modes": len(modes.means),
        "bands": band_count,
        "drifting_channels": signal_channels[is_drifting].tolist(),
        "input_steps": [layout.span * period, 0],
    }
    return TrainingResult(ModelFile(program, settings.model, resolved), None, None)


def _choose_layout(
    samples: Samples, settings: AnomalySettings, band_count: int, period: int
) -> Layout:
    """Return the layout for `samples`, whose signals have one step per `period` input steps."""
    signal_count = samples.channel_count * (band_count or 1)
    LimitError.require(
        signal_count <= _MAX_SIGNALS,
        f"the detector monitors at most {_MAX_SIGNALS} channels or bands; got {signal_count:,}. "
        "Select fewer with columns or bands",
    )
    lengths = [len(x) // period for x in samples.inputs]
    washout = min(_MAX_WASHOUT, min(lengths) // 8 + 1)
    window, hop = (
        steps and -(-steps // period)
        for name, value in {"window": settings.window, "hop": settings.hop}.items()
        for steps in [convert_duration(name, value, samples.step_rate)]
    )
    SettingsError.require(0 not in (window, hop), "anomaly detection needs window and hop above 0")
    if window is None:
        max_window = _MAX_FRAME_WINDOW if band_count else _MAX_WINDOW
        window = min(sum(lengths) // _WINDOWS_IN_DATA, max_window, 2 * min(lengths) // 3)
        window = max(window, _MIN_WINDOW, hop or 1)
    hop = hop or -(-window // (2 if band_count else 4))
    SettingsError.require(
        hop <= window, f"hop={hop * period} must not exceed window={window * period}"
    )
    layout = Layout(signal_count, window, hop, washout)
    min_length = layout.span
    DataError.require(
        min(lengths) >= min_length
        and sum(length // window for length in lengths) >= _MIN_INDEPENDENT_WINDOWS,
        f"a window of {window * period:,} steps needs recordings of at least "
        f"{min_length * period:,} steps, and {_MIN_INDEPENDENT_WINDOWS} windows in total; got "
        f"{sum(map(len, samples.inputs)):,} steps, and {min(map(len, samples.inputs)):,} in the "
        "shortest recording. Add normal data, or shorten the window",
    )
    return layout


def _run_builder(builder: Builder, series: list[np.ndarray]) -> list[np.ndarray]:
    """Return the last value of `builder`, which fits 16 bits, for each of the raw `series`."""
    if not builder.nodes:
        return [builder.input.quantize(x[None])[0].astype(np.float32) for x in series]
    channel_count = builder.types[-1].channels
    simulator = Simulator(builder.finish(Output(np.ones(channel_count), np.zeros(channel_count))))
    return list(map_batches(lambda raw: simulator.run(raw).astype(np.float32), series))


class _NormalRecordings:
    """The `[u(t − 1), u(t), x]` of each recording, divided into folds of interleaved blocks.

    Every fold has blocks from all over the data, so that holding it out removes no normal mode.
    """

    def __init__(self, states: list[np.ndarray], layout: Layout) -> None:
        self._states, self._layout = states, layout
        step_count = sum(map(len, states))
        self.window_count = step_count / layout.window
        """The number of windows that do not overlap."""
        block_length = max(step_count // _BLOCK_COUNT, 2 * layout.window)
        size = states[0].shape[1] + 1
        self._grams = np.zeros((_FOLD_COUNT, size, size))
        window_folds, first_block = [], 0
        for x in states:
            block_count = max(len(x) // block_length, 1)
            folds = (first_block + np.arange(len(x)) * block_count // len(x)) % _FOLD_COUNT
            first_block += block_count
            for fold in np.unique(folds):
                rows = x[layout.washout :][folds[layout.washout :] == fold]
                rows = np.column_stack([rows, np.full(len(rows), float(SIGNAL_STD))])
                self._grams[fold] += rows.T @ rows
            ends = np.arange(layout.first_hop + 1, len(x) // layout.hop + 1) * layout.hop
            window_folds.append(np.column_stack([folds[ends - layout.window], folds[ends - 1]]))
        self._window_folds = np.vstack(window_folds)
        """The folds of the first and the last step of each window."""

    def fit_forecaster(self, holdout_fold: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the matrix and bias that give the standardized residual of a ridge forecast."""
        gram = self._grams[np.arange(_FOLD_COUNT) != holdout_fold].sum(0)
        count, size = self._layout.signal_count, len(gram)
        targets = np.arange(count, 2 * count)
        regressors = np.setdiff1d(np.arange(size), targets)
        # The prior is worth one step per regressor in little data, and vanishes in much data.
        row_count = gram[-1, -1] / SIGNAL_STD**2
        ridge = SIGNAL_STD**2 * (len(regressors) + _RIDGE * row_count)
        system = gram[np.ix_(regressors, regressors)] + ridge * np.eye(len(regressors))
        matrix = np.eye(size)[targets]
        matrix[:, regressors] = -np.linalg.solve(system, gram[np.ix_(regressors, targets)]).T
        stds = np.sqrt(np.einsum("ij,jk,ik->i", matrix, gram, matrix).clip(0) / row_count)
        matrix *= SIGNAL_STD / np.maximum(stds, SIGNAL_STD / _MAX_RESIDUAL_GAIN)[:, None]
        return matrix[:, :-1], matrix[:, -1] * SIGNAL_STD

    def compute_features(self, forecaster: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """Return the integer features `[windows, features]` of all complete windows."""
        size = self._states[0].shape[1]
        builder = Builder(SeriesInput(np.zeros(size), np.zeros(size, int), Range.signed(16)))
        network.add_features(builder, self._layout, 0, *forecaster)
        features = _run_builder(builder, self._states)
        return np.vstack([x[self._layout.first_hop :] for x in features]).astype(np.float64)

    def cross_validate(self, assignment: np.ndarray) -> np.ndarray:
        """Return the scores of windows under a forecaster and modes fitted without their fold."""
        scores, min_stds = [], self._layout.min_feature_stds
        for fold in np.unique(self._window_folds):
            is_in_fold = self._window_folds == fold
            is_training, is_holdout = ~is_in_fold.any(1), is_in_fold.all(1)
            features = self.compute_features(self.fit_forecaster(fold))
            modes = measure_modes(features[is_training], assignment[is_training], min_stds)
            scores.append(modes.compute_distances(features[is_holdout]))
        return np.concatenate(scores)
