"""`ds-cnn`: MLPerf Tiny's keyword spotter, the baseline that audio models are compared with."""

from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, NoReturn

from hwrc.errors import DataError, SettingsError
from hwrc.models.spec import ModelSpec
from hwrc.settings.ds_cnn import DSCNNSettings

if TYPE_CHECKING:
    from hwrc.data.samples import Samples


class DSCNNSpec(ModelSpec[DSCNNSettings]):
    """A depthwise separable CNN on MFCCs, with `vir-stream`'s front end and training recipe."""

    name = "ds-cnn"
    data_kind = "series"
    help_section = "ds-cnn"
    settings_class = DSCNNSettings
    is_resumable = True
    baseline_variants = MappingProxyType({"ds-cnn": {}})

    def resolve_settings(self, samples: "Samples", settings: DSCNNSettings) -> DSCNNSettings:
        DataError.require(
            samples.sample_rate and samples.channel_count == 1,
            f"{self.name} takes mono audio; for other series, use the model esn or vir-stream",
        )
        DataError.require(
            len(samples.labels) >= 2 and not samples.has_step_targets,
            f"{self.name} requires clips of two classes or more, with one class per clip",
        )
        return settings

    def fit_model(
        self,
        samples: "Samples",
        settings: DSCNNSettings,
        device: str | None = None,
        checkpoint: Path | None = None,
    ) -> NoReturn:
        raise SettingsError(
            f"the baseline {self.name} has no integer program; "
            "train it with the command `hwrc train`, which writes ONNX files"
        )

    def fit_baseline(
        self,
        samples: "Samples",
        settings: DSCNNSettings,
        float_path: Path,
        int8_path: Path,
        device: str | None = None,
        checkpoint: Path | None = None,
    ) -> None:
        """Train in float, and write the model as float ONNX and as int8 ONNX."""
        settings = self.resolve_settings(samples, settings)

        from hwrc.training.gradient.keyword_baseline import train_keyword_baseline

        train_keyword_baseline(samples, settings, float_path, int8_path, device, checkpoint)
