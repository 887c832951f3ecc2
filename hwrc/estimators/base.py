"""Base classes of the scikit-learn estimators."""

import inspect
import warnings
from collections.abc import Callable, Collection, Iterable
from dataclasses import fields
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from hwrc.data.samples import Samples
from hwrc.errors import DataWarning
from hwrc.inference import Model, Predictions, create_model
from hwrc.models.spec import SettingsT
from hwrc.training.calibration import calibrate_result
from hwrc.training.result import TrainingResult

ClassT = TypeVar("ClassT", bound=type)


def issue_data_warnings(messages: Iterable[str], stacklevel: int = 3) -> None:
    """Issue each of `messages` as a `DataWarning`."""
    for message in messages:
        warnings.warn(message, DataWarning, stacklevel=stacklevel)


def add_settings_parameters(
    settings_class: type, exclude: Collection[str] = (), **extra_defaults: Any
) -> Callable[[ClassT], ClassT]:
    """Return a class decorator that generates an estimator's `__init__`.

    It has a keyword for each field of `settings_class` not in `exclude`, and each `extra_defaults`.
    """
    defaults = {f.name: f.default for f in fields(settings_class) if f.name not in exclude}
    defaults |= extra_defaults
    signature = inspect.Signature(
        [inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)]
        + [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            for name, default in defaults.items()
        ]
    )

    def __init__(self: Any, **parameters: Any) -> None:
        signature.bind(self, **parameters)
        vars(self).update(defaults | parameters)

    # scikit-learn reads an estimator's parameters from this signature.
    __init__.__signature__ = signature  # type: ignore[attr-defined]

    def decorate(estimator_class: ClassT) -> ClassT:
        estimator_class.__init__ = __init__  # type: ignore[misc]
        return estimator_class

    return decorate


class Estimator(BaseEstimator):
    """An estimator whose `fit` trains an integer model.

    After `fit`, `model_` is the `hwrc.Model`, which predicts, streams, saves and exports, and
    `module_` is the torch module that it was lowered from.
    """

    model_: Model

    def _build_settings(self, settings_class: type[SettingsT], **overrides: Any) -> SettingsT:
        """Return `settings_class` filled from `overrides` and the parameters of the same names."""
        names = {field.name for field in fields(settings_class)}
        return settings_class(**{k: v for k, v in vars(self).items() if k in names} | overrides)

    def _store_result(self, result: TrainingResult, samples: Samples) -> Self:
        result = calibrate_result(result, samples)
        self.model_, self.module_ = create_model(result.file), result.module
        issue_data_warnings(result.warnings, stacklevel=5)
        return self

    def _prepare_input(self, X: Any) -> Any:
        """Return `X` in a form that `model_` takes, after checking that it is fitted."""
        check_is_fitted(self, "model_")
        return X

    def _compute_scores(self, X: Any) -> Predictions:
        X = self._prepare_input(X)
        return self.model_.scores(X)


class Classifier(ClassifierMixin, Estimator):
    """A subclass's `fit` sets `classes_` to `np.unique(y)`, the order of the model's scores."""

    classes_: np.ndarray

    def decision_function(self, X: Any) -> Predictions:
        """Return a score per class, or with two classes the second score minus the first."""
        return map_predictions(
            lambda scores: scores[..., 1] - scores[..., 0] if scores.shape[-1] == 2 else scores,
            self._compute_scores(X),
        )

    def predict_proba(self, X: Any) -> Predictions:
        """Return calibrated probabilities in the order of `classes_`, equal to the exports'."""
        X = self._prepare_input(X)
        return self.model_.predict_proba(X)

    def predict(self, X: Any) -> Predictions:
        """Return the class with the highest score, for each sample or time step."""
        return map_predictions(
            lambda scores: self.classes_[scores.argmax(-1)], self._compute_scores(X)
        )


def map_predictions(
    function: Callable[[np.ndarray], np.ndarray], predictions: Predictions
) -> Predictions:
    """Apply `function` to an array, or to each array of a list."""
    if isinstance(predictions, list):
        return [function(series) for series in predictions]
    return function(predictions)
