"""The anomaly detector, which is trained on normal data only."""

from pathlib import Path
from typing import TYPE_CHECKING

from hwrc.errors import SettingsError
from hwrc.models.spec import ModelSpec
from hwrc.settings.anomaly import AnomalySettings

if TYPE_CHECKING:
    from hwrc.data.samples import Samples
    from hwrc.training.result import TrainingResult


class AnomalySpec(ModelSpec[AnomalySettings]):
    """A forecasting reservoir, whose pooled residuals and states are compared with normal ones."""

    name = "anomaly"
    data_kind = "series"
    help_section = "Anomaly detection"
    settings_class = AnomalySettings

    def is_default_for(self, samples: "Samples") -> bool:
        return samples.task == "anomaly"

    def fit_model(
        self,
        samples: "Samples",
        settings: AnomalySettings,
        device: str | None = None,
        checkpoint: Path | None = None,
    ) -> "TrainingResult":
        from hwrc.training.anomaly.trainer import fit_anomaly_model

        SettingsError.require(
            self.is_default_for(samples),
            "the model anomaly requires task='anomaly'; add that option",
        )
        return fit_anomaly_model(samples, settings)
