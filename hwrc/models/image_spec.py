"""The base class of image models, which share one gradient trainer."""

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from hwrc.errors import DataError, SettingsError
from hwrc.models.spec import ModelSpec
from hwrc.settings.images import ImageSettings

if TYPE_CHECKING:
    from torch import nn

    from hwrc.data.samples import Samples
    from hwrc.program import ImageInput
    from hwrc.training.gradient.trainer import GradientTrainer
    from hwrc.training.result import TrainingResult


class ImageModelSpec(ModelSpec[ImageSettings]):
    """An image classifier. A subclass defines `name`, `learning_rate` and `build_architecture`."""

    data_kind = "images"
    help_section = "Image models"
    settings_class = ImageSettings
    is_resumable = True
    learning_rate: ClassVar[float]
    """The default of the setting `learning_rate`."""

    @abstractmethod
    def build_architecture(
        self, port: "ImageInput", class_count: int, settings: ImageSettings
    ) -> "nn.Module":
        """Return a float-mode `QuantClassifier`, or for a baseline any torch module."""

    def build_module(
        self, port: "ImageInput", class_count: int, settings: ImageSettings
    ) -> "nn.Module":
        """Return the architecture, seeded by `settings.seed`. torch's RNG state is preserved."""
        import torch

        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed)
            return self.build_architecture(port, class_count, settings)

    def parse_settings(self, record: Mapping[str, Any]) -> ImageSettings:
        """Return the settings that a model file stores as `record`."""
        return self.settings_class(
            **{key: record[key] for key in self.setting_names & record.keys()}
        )

    def resolve_settings(self, samples: "Samples", settings: ImageSettings) -> ImageSettings:
        from hwrc.data.checks import check_samples_differ

        DataError.require(
            len(samples.labels) >= 2,
            f"{self.name} requires two classes or more; the data has {len(samples.labels)}",
        )
        check_samples_differ(samples)
        DataError.require(
            any(image.max() > 1 for image in samples.images),
            "the pixels are all 0 or 1 out of 255; multiply them by 255, or pass a bool array",
        )
        return settings

    def create_trainer(
        self,
        samples: "Samples",
        settings: ImageSettings,
        device: str | None = None,
        checkpoint: Path | None = None,
    ) -> "GradientTrainer":
        """Return the trainer of a newly initialized model for `samples`."""
        from hwrc.program import ImageInput
        from hwrc.training.gradient.images import create_image_trainer

        height, width, channels = samples.inputs[0].shape
        port = ImageInput(height, width, channels, keeps_aspect_ratio=True)
        module = self.build_module(port, len(samples.labels), settings)
        return create_image_trainer(
            module, samples, settings, self.learning_rate, device, checkpoint
        )

    def fit_model(
        self,
        samples: "Samples",
        settings: ImageSettings,
        device: str | None = None,
        checkpoint: Path | None = None,
    ) -> "TrainingResult":
        SettingsError.require(
            not self.is_baseline,
            f"the baseline {settings.name} has no integer program; "
            "train it with the command `hwrc train`, which writes ONNX files",
        )
        settings = self.resolve_settings(samples, settings)

        from hwrc.training.gradient.images import train_integer_model

        trainer = self.create_trainer(samples, settings, device, checkpoint)
        return train_integer_model(trainer, settings)

    def fit_baseline(
        self,
        samples: "Samples",
        settings: ImageSettings,
        float_path: Path,
        int8_path: Path,
        device: str | None = None,
        checkpoint: Path | None = None,
    ) -> None:
        """Train a baseline in float, and write it as float ONNX and as int8 ONNX."""
        settings = self.resolve_settings(samples, settings)

        from hwrc.training.gradient.images import train_baseline_model

        trainer = self.create_trainer(samples, settings, device, checkpoint)
        train_baseline_model(trainer, settings, float_path, int8_path)
