"""`vit` and `resnet8`: the conventional networks that reservoirs are compared with."""

from types import MappingProxyType
from typing import TYPE_CHECKING

from hwrc.models.image_spec import ImageModelSpec
from hwrc.settings.images import ImageSettings

if TYPE_CHECKING:
    from torch import nn

    from hwrc.program import ImageInput


class ViTSpec(ImageModelSpec):
    """A vision transformer at the ViR paper's sizes."""

    name = "vit"
    learning_rate = 0.015
    baseline_variants = MappingProxyType({f"vit-{n}": {"depth": n} for n in (1, 3, 6, 12)})

    def build_architecture(
        self, port: "ImageInput", class_count: int, settings: ImageSettings
    ) -> "nn.Module":
        from hwrc.nn.baselines import ViT

        return ViT(port, class_count, settings.depth, settings.patch)


class ResNet8Spec(ImageModelSpec):
    """MLPerf Tiny's image classifier."""

    name = "resnet8"
    learning_rate = 0.02
    baseline_variants = MappingProxyType({"resnet8": {}})

    def build_architecture(
        self, port: "ImageInput", class_count: int, settings: ImageSettings
    ) -> "nn.Module":
        from hwrc.nn.baselines import ResNet8

        return ResNet8(port, class_count)
