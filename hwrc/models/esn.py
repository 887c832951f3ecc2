"""The echo state network, and R²SP, which adds static layers to it (Butcher et al. 2010)."""

from pathlib import Path
from typing import TYPE_CHECKING

from hwrc.models.spec import ModelSpec
from hwrc.settings.signals import SignalSettings

if TYPE_CHECKING:
    from hwrc.data.samples import Samples
    from hwrc.training.result import TrainingResult


class ESNSpec(ModelSpec[SignalSettings]):
    """Fixed random reservoirs, tuned by cross-validation, with one ridge readout."""

    name = "esn"
    data_kind = "series"
    help_section = "ESN and R²SP"
    settings_class = SignalSettings

    def resolve_settings(self, samples: "Samples", settings: SignalSettings) -> SignalSettings:
        from hwrc.training.signals import resolve_signal_settings

        return resolve_signal_settings(samples, settings)

    def fit_model(
        self,
        samples: "Samples",
        settings: SignalSettings,
        device: str | None = None,
        checkpoint: Path | None = None,
    ) -> "TrainingResult":
        from hwrc.training.signals import fit_signals

        return fit_signals(samples, settings, device)


class R2SPSpec(ESNSpec):
    """An ESN with one static layer on the input and one on the reservoir's states."""

    name = "r2sp"
