"""The scikit-learn estimator for images."""

from typing import Any, Self

import numpy as np

from hwrc.data.arrays import images_from_arrays
from hwrc.estimators.base import Classifier, add_settings_parameters
from hwrc.models.registry import get_model_spec
from hwrc.settings.images import ImageSettings


@add_settings_parameters(ImageSettings, device=None)
class ViRClassifier(Classifier):
    """An integer `vir-grid` classifier, or with `model="vir"` the ViR paper's model.

    The keywords are `device` and the fields of `ImageSettings`.
    """

    device: str | None

    def fit(self, X: Any, y: Any) -> Self:
        """Train on `[count, height, width]` or `[count, height, width, channels]` pixels, 0-255."""
        samples = images_from_arrays(X, y)
        self.classes_ = np.unique(y)
        settings = self._build_settings(ImageSettings)
        spec = get_model_spec(settings.model)
        return self._store_result(spec.fit_model(samples, settings, self.device), samples)
