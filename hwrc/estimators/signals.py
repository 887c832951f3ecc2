"""The scikit-learn estimators for ESN and R²SP."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.base import RegressorMixin, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from hwrc.data.arrays import is_single_series, series_from_arrays
from hwrc.data.offsets import remove_array_offsets
from hwrc.data.samples import Samples
from hwrc.errors import DataError, SettingsError
from hwrc.estimators.base import Classifier, Estimator, add_settings_parameters, map_predictions
from hwrc.inference import Predictions
from hwrc.reservoirs.imported_weights import ImportedWeights
from hwrc.settings.signals import STATIC_FIELDS, SignalSettings
from hwrc.training.signals import fit_signals

_SHARED_DEFAULTS = {"recurrent_matrix": None, "sample_rate": 0, "device": None}
_REGRESSOR_DEFAULTS = {**_SHARED_DEFAULTS, "rows": "steps", "horizon": 0}
_CLASSIFIER_DEFAULTS = {**_SHARED_DEFAULTS, "rows": "samples"}


class SignalEstimator(Estimator):
    """The base class of the series estimators. The keywords are those of `SignalSettings`, and:

    - `rows`: whether the rows of a 2-D `X` are the `"steps"` of one series, or `"samples"` that are
      each a series of one channel. `X` may also be `[time]`, `[count, time, channels]`, or a list
      of series of any lengths. `y` has one target per series, or one per step.
    - `recurrent_matrix`: a dense or SciPy sparse matrix to use instead of a random one. It is
      rescaled only if `spectral_radius` is set.
    - `window` and `hop`: train a windowed model. `predict` then gives one result per series, and
      `model_` has the result of each hop. Without them, an estimator never uses windows.
    - `sample_rate`: in hertz, for audio within ±1.
    - `horizon`, for regressors: `fit(X)` learns to forecast `X` this many steps ahead, and
      `fit(X, y)` to forecast `y`.
    """

    _model_name: ClassVar[str]
    rows: Any
    recurrent_matrix: Any
    sample_rate: int
    device: str | None

    def _fit_samples(self, samples: Samples, offsets: dict[str, list[float]]) -> Self:
        SettingsError.require(
            self.sample_rate >= 0, f"sample_rate must be at least 0, not {self.sample_rate}"
        )
        samples = replace(samples, sample_rate=int(self.sample_rate))
        settings = self._build_settings(SignalSettings, model=self._model_name)
        if settings.window is None and settings.hop is None:
            # The shape of the predictions must follow from the parameters, not from validation.
            settings = replace(settings, window=0)
        result = fit_signals(
            samples,
            settings,
            self.device,
            None if self.recurrent_matrix is None else ImportedWeights(self.recurrent_matrix),
        )
        origin = {"horizon": samples.horizon, **offsets}
        return self._store_result(result.merge_settings({"data": origin}), samples)

    def _validate_input(self, X: Any, reset: bool) -> Any:
        """Apply scikit-learn's checks to a 2-D `X`. Other shapes are validated when converted."""
        SettingsError.require(
            self.rows in ("steps", "samples"),
            f"rows must be 'steps' or 'samples', not {self.rows!r}",
        )
        if not isinstance(X, list | tuple) and not hasattr(X, "shape"):
            X = np.asarray(X)
        if reset:
            for attribute in ("n_features_in_", "feature_names_in_"):
                self.__dict__.pop(attribute, None)
        axis_count = 2 if scipy.sparse.issparse(X) else is_single_series(X) and np.ndim(X)
        if not axis_count or (axis_count == 1 and getattr(self, "n_features_in_", 1) == 1):
            return X
        names = getattr(self, "feature_names_in_", None)
        if not reset and names is not None and set(names) <= set(getattr(X, "columns", ())):
            X = X[names]
        datetime_columns = [
            name for name in getattr(X, "columns", ()) if np.asarray(X[name]).dtype.kind in "Mm"
        ]
        DataError.require(
            not datetime_columns,
            f"X has dates or times in the columns {datetime_columns}; drop them, or make them "
            "its index",
        )
        array = validate_data(self, X, reset=reset, ensure_all_finite=False)
        return X if hasattr(X, "columns") and self.rows == "steps" else array

    def _build_samples(self, X: Any, y: Any) -> Samples:
        # scikit-learn's estimator checks match this wording.
        DataError.require(
            y is not None,
            f"{type(self).__name__} requires y to be passed, but the target y is None",
        )
        y = y if isinstance(y, list | tuple) or hasattr(y, "shape") else np.asarray(y)
        return series_from_arrays(X, y, classes=is_classifier(self), rows=self.rows)

    def _prepare_input(self, X: Any) -> Any:
        X = self._validate_input(super()._prepare_input(X), reset=False)
        # After a fit on 3-D data or a list, a 2-D X is one series, whatever `rows` says.
        is_fitted_on_table = hasattr(self, "n_features_in_")
        if is_fitted_on_table and is_single_series(X) and not is_single_series(X, self.rows):
            X = X[..., None]
        return X

    def _score_windows(self, X: Any, y: Any, sample_weight: Any) -> float:
        """Return the accuracy or R² of the decisions that `Model.evaluate` scores."""
        SettingsError.require(sample_weight is None, "sample_weight does not apply to windows")
        X = self._validate_input(X, reset=False)
        samples, _ = remove_array_offsets(
            self._build_samples(X, y), X, y, self.model_.file.data_origin
        )
        outputs, scored = self.model_.compute_scored_outputs(samples)
        if not is_classifier(self):
            return r2_score(scored.targets, outputs["scores"])
        predicted = np.array(self.model_.labels)[np.argmax(outputs["scores"], -1)]
        return accuracy_score(np.array(samples.labels)[np.asarray(scored.targets)], predicted)

    def _flatten_rows(self, values: Any) -> np.ndarray:
        """Return per-series or per-step targets or predictions as `[rows, outputs]`."""
        if isinstance(values, list | tuple):
            values = np.concatenate([np.ravel(value) for value in values])
        column_count = 1 if is_classifier(self) else self.model_.output.channels
        return np.reshape(np.asarray(values), (-1, column_count))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


class SignalRegressor(RegressorMixin, SignalEstimator):
    """The base class of the series regressors and forecasters."""

    horizon: int

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train on the series `X` and the values `y`. With a `horizon`, `y` defaults to `X`."""
        X, horizon = self._validate_input(X, reset=True), self.horizon
        SettingsError.require(horizon >= 0, f"horizon must be at least 0, not {horizon}")
        if horizon and y is None:
            y = X
        samples, offsets = remove_array_offsets(self._build_samples(X, y), X, y)
        assert samples.targets is not None
        time_axis_count = int(samples.has_step_targets and not is_single_series(X, self.rows))
        first_target = y[0] if isinstance(y, list | tuple) else np.asarray(y)[0]
        self._has_scalar_targets = np.ndim(first_target) == time_axis_count
        if horizon:
            DataError.require(
                samples.has_step_targets,
                f"horizon={horizon} requires a target for every step, but y has one per series",
            )
            DataError.require(
                min(map(len, samples.inputs)) > horizon,
                f"every series must be longer than the horizon of {horizon} steps",
            )
            samples = replace(
                samples,
                inputs=[x[:-horizon] for x in samples.inputs],
                targets=[series[horizon:] for series in samples.targets],
                horizon=horizon,
            )
        return self._fit_samples(samples, offsets)

    def predict(self, X: Any) -> Predictions:
        """Return values shaped like `y`. Row `t` of a forecast predicts step `t + horizon`."""
        return map_predictions(
            lambda y: (y[..., 0] if self._has_scalar_targets else y).astype(np.float64),
            self._compute_scores(X),
        )

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return R². For a forecaster, `y` is as in `fit`, and is shifted by `horizon`."""
        check_is_fitted(self, "model_")
        if self.model_.window:
            return self._score_windows(X, y, sample_weight)
        predictions, horizon = self._compute_scores(X), self.horizon
        if not horizon:
            return r2_score(
                self._flatten_rows(y), self._flatten_rows(predictions), sample_weight=sample_weight
            )
        forecasts = [predictions] if is_single_series(X, self.rows) else predictions
        rows = self._flatten_rows(self._validate_input(X, reset=False) if y is None else y)
        targets = np.split(rows, np.cumsum([len(series) for series in forecasts])[:-1])
        return r2_score(
            np.concatenate([series[horizon:] for series in targets]),
            np.concatenate([series[:-horizon] for series in forecasts]),
            sample_weight=sample_weight,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class SignalClassifier(Classifier, SignalEstimator):
    """The base class of the series classifiers."""

    def fit(self, X: Any, y: Any) -> Self:
        """Train on the series `X`, with one label in `y` per series or per step."""
        X = self._validate_input(X, reset=True)
        samples, offsets = remove_array_offsets(self._build_samples(X, y), X)
        is_per_step = samples.has_step_targets
        labels = self._flatten_rows(y)[:, 0] if is_per_step else column_or_1d(y, warn=True)
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        return self._fit_samples(samples, offsets)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy over all series, all steps or all scored windows."""
        check_is_fitted(self, "model_")
        if self.model_.window:
            return self._score_windows(X, y, sample_weight)
        predictions = self._flatten_rows(self.predict(X))
        return accuracy_score(self._flatten_rows(y), predictions, sample_weight=sample_weight)


@add_settings_parameters(SignalSettings, ("model", *STATIC_FIELDS), **_REGRESSOR_DEFAULTS)
class ESNRegressor(SignalRegressor):
    """An integer echo state network that predicts values. See `SignalEstimator` for keywords."""

    _model_name = "esn"


@add_settings_parameters(SignalSettings, ("model", *STATIC_FIELDS), **_CLASSIFIER_DEFAULTS)
class ESNClassifier(SignalClassifier):
    """An integer echo state network that predicts classes. See `SignalEstimator` for keywords."""

    _model_name = "esn"


@add_settings_parameters(SignalSettings, ("model",), **_REGRESSOR_DEFAULTS)
class R2SPRegressor(SignalRegressor):
    """A reservoir with random static projections that predicts values."""

    _model_name = "r2sp"


@add_settings_parameters(SignalSettings, ("model",), **_CLASSIFIER_DEFAULTS)
class R2SPClassifier(SignalClassifier):
    """A reservoir with random static projections that predicts classes."""

    _model_name = "r2sp"
