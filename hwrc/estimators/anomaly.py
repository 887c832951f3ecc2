"""The scikit-learn estimator for anomaly detection."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from hwrc.data.arrays import is_single_series, series_from_arrays
from hwrc.data.offsets import remove_array_offsets
from hwrc.errors import DataError
from hwrc.estimators.base import Estimator, add_settings_parameters
from hwrc.inference.inputs import convert_inputs
from hwrc.settings.anomaly import AnomalySettings
from hwrc.training.anomaly.trainer import fit_anomaly_model


@add_settings_parameters(AnomalySettings, exclude=("model",), step_rate=0)
class ESNAnomalyDetector(OutlierMixin, Estimator):
    """Detects anomalies in series. The keywords are those of `AnomalySettings`, and `step_rate`.

    A 1-D or 2-D `X` is one series `[time, channels]`. Each of its steps gets the result of the
    latest window, and those before the first window are normal. A 3-D `X` or a list holds
    recordings, each of which gets one result. `step_rate` is in steps per second.
    """

    step_rate: float
    offset_ = -1.0
    """`decision_function` is `score_samples` minus this, as in scikit-learn."""

    def fit(self, X: Any, y: None = None) -> Self:
        """Train on `X`, which is normal data only. `y` is ignored."""
        if is_single_series(X) and np.ndim(X) == 2:
            validate_data(self, X, skip_check_array=True)
        samples, offsets = remove_array_offsets(series_from_arrays(X), X)
        samples = replace(samples, step_rate=self.step_rate, task="anomaly")
        result = fit_anomaly_model(samples, self._build_settings(AnomalySettings))
        origin = {"step_rate": samples.step_rate, **offsets}
        return self._store_result(result.merge_settings({"data": origin}), samples)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the negated anomaly score, so that a lower value is more abnormal."""
        check_is_fitted(self, "model_")
        min_steps, window = self.model_.settings["input_steps"][0], self.model_.window
        assert window
        inputs, is_single = convert_inputs(X, self.model_.input, self.model_.input_offsets, 3)
        shortest = min(map(len, inputs), default=0)
        DataError.require(
            shortest >= min_steps,
            f"X has a series of {shortest:,} steps, and the first result takes {min_steps:,}; "
            "pass a longer series, or use model_.stream",
        )
        if not is_single:
            return -np.asarray(self.model_.scores(X), np.float64)[:, 0]
        scores = np.append(0, np.asarray(self.model_.scores(X, continuous=True))[:, 0])
        return -scores[np.arange(1, shortest + 1) // window.hop].astype(np.float64)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return a value that is positive for normal data, and 0 or less for an anomaly."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Return −1 for an anomaly, and 1 for normal data."""
        return np.where(self.decision_function(X) > 0, 1, -1)
