"""The interface between a model and the commands that train, sweep and profile it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar

from hwrc.settings.fields import ModelSettings

if TYPE_CHECKING:
    from hwrc.data.samples import Samples
    from hwrc.training.result import TrainingResult

DataKind = Literal["images", "series"]
SettingsT = TypeVar("SettingsT", bound=ModelSettings)


class ModelSpec(ABC, Generic[SettingsT]):
    """The settings, defaults and trainer of one model.

    `hwrc --help` imports every spec's module, so that module imports NumPy, torch and the
    trainers only inside its functions.
    """

    name: ClassVar[str]
    """The value of `--model`."""
    data_kind: ClassVar[DataKind]
    help_section: ClassVar[str]
    """The heading under which `hwrc train --help` lists the model's settings."""
    settings_class: type[SettingsT]
    """A frozen dataclass. Each field is an option of `hwrc train` and `hwrc sweep`."""
    is_resumable: ClassVar[bool] = False
    """Whether `hwrc train` passes a `checkpoint` path to `fit_model`."""
    baseline_variants: ClassVar[Mapping[str, Mapping[str, Any]]] = MappingProxyType({})
    """For a baseline, the settings of each name that `hwrc profile --against` accepts."""

    @property
    def is_baseline(self) -> bool:
        """Whether training writes a pair of ONNX files instead of an integer program."""
        return bool(self.baseline_variants)

    @property
    def setting_names(self) -> frozenset[str]:
        """The field names of `settings_class`."""
        return frozenset(field.name for field in fields(self.settings_class))

    def is_default_for(self, samples: "Samples") -> bool:
        """Return whether this model replaces the default of its data kind on `samples`."""
        return False

    def resolve_settings(self, samples: "Samples", settings: SettingsT) -> SettingsT:
        """Return `settings` with the defaults that depend on `samples`, without importing torch.

        Raise an `HwrcError` if the model cannot be trained on `samples` with `settings`.
        """
        return settings

    @abstractmethod
    def fit_model(
        self,
        samples: "Samples",
        settings: SettingsT,
        device: str | None = None,
        checkpoint: Path | None = None,
    ) -> "TrainingResult":
        """Train on `samples` with the unresolved `settings`, on the torch `device`.

        If `checkpoint` is set, resume from that file if it exists, and save progress to it.
        """
