"""The base class of series models that fit a ridge readout to one fixed network."""

from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from hwrc.errors import SettingsError
from hwrc.models.spec import ModelSpec
from hwrc.settings.devices import ReadoutSettings

if TYPE_CHECKING:
    from hwrc.data.samples import Samples
    from hwrc.nn.signal_network import SignalNetwork
    from hwrc.program import Pool
    from hwrc.training.preparation.statistics import InputStatistics
    from hwrc.training.result import TrainingResult

SettingsT = TypeVar("SettingsT", bound=ReadoutSettings)


class ReadoutModelSpec(ModelSpec[SettingsT]):
    """Subclasses override `build_network`, and inherit the defaults and the trainer."""

    data_kind = "series"

    def build_network(
        self, statistics: "InputStatistics", pool_ops: "list[Pool]", settings: SettingsT
    ) -> "SignalNetwork":
        """Return the fixed layers for inputs with `statistics`. The default has none.

        `pool_ops` reduce the features over time, and are empty if targets are per step.
        """
        from hwrc.training.ridge.readout_model import build_identity_network

        return build_identity_network(statistics, pool_ops, settings)

    def resolve_settings(self, samples: "Samples", settings: SettingsT) -> SettingsT:
        from hwrc.training.ridge.readout_model import resolve_readout_settings

        return resolve_readout_settings(samples, settings)

    def fit_model(
        self,
        samples: "Samples",
        settings: SettingsT,
        device: str | None = None,
        checkpoint: Path | None = None,
    ) -> "TrainingResult":
        from hwrc.training.ridge.readout_model import fit_readout_model

        SettingsError.require(
            device in (None, "cpu"),
            f"the model {self.name} trains on the device 'cpu', not on {device!r}",
        )
        return fit_readout_model(samples, settings, self.build_network)
