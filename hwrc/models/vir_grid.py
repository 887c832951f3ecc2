"""`vir-grid`: fixed reservoirs mix a grid of tokens, and only per-token maps are trained."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from hwrc.models.image_spec import ImageModelSpec
from hwrc.settings.images import ImageSettings
from hwrc.settings.presets import PORTABLE_WEIGHT_BITS, GridShape, get_grid_shape

if TYPE_CHECKING:
    from hwrc.data.samples import Samples
    from hwrc.nn.base import Layer
    from hwrc.nn.classifier import QuantClassifier
    from hwrc.program import ImageInput


@dataclass(frozen=True)
class ResolvedGridSettings(ImageSettings):
    """Settings with the preset's `shape`. A file stores it, so that presets can change."""

    shape: GridShape = field(kw_only=True)


def _resolve_shape(settings: ImageSettings, image_size: int) -> ResolvedGridSettings:
    if isinstance(settings, ResolvedGridSettings):
        return settings
    shape = get_grid_shape(settings.preset, image_size, settings.units)
    return ResolvedGridSettings(**vars(settings), shape=shape)


class ViRGridSpec(ImageModelSpec):
    """Patch coding, stages of reservoir blocks separated by token merges, and a pooled head.

    The first and last products are small and sensitive, so their weights have at least 7 bits.
    """

    name = "vir-grid"
    learning_rate = 0.02

    def resolve_settings(self, samples: "Samples", settings: ImageSettings) -> ImageSettings:
        return _resolve_shape(super().resolve_settings(samples, settings), samples.inputs[0].size)

    def parse_settings(self, record: Mapping[str, Any]) -> ImageSettings:
        shape = GridShape.from_record(record["shape"])
        return ResolvedGridSettings(**vars(super().parse_settings(record)), shape=shape)

    def build_architecture(
        self, port: "ImageInput", class_count: int, settings: ImageSettings
    ) -> "QuantClassifier":
        from hwrc.nn.arithmetic import QuantSum
        from hwrc.nn.classifier import QuantClassifier
        from hwrc.nn.containers import Residual, Sequential
        from hwrc.nn.grid_reservoir import GridReservoir
        from hwrc.nn.inputs import PixelInput
        from hwrc.nn.linear import QuantBatchNorm, QuantLinear
        from hwrc.nn.patches import build_covering_patches
        from hwrc.nn.pooling import QuantMean
        from hwrc.nn.quantizers import ActivationQuantizer
        from hwrc.program import Patches

        shape, bits = _resolve_shape(settings, port.type.size).shape, settings.resolved_readout_bits
        outer_bits = max(bits, PORTABLE_WEIGHT_BITS)

        def build_mixer(width: int) -> Residual:
            branch = Sequential(
                drive=QuantBatchNorm(width, ActivationQuantizer(fraction_bits=6), norm_gain=0.5),
                reservoir=GridReservoir(width, is_recurrent=settings.recurrent),
                readout=QuantLinear(4 * width, width, bits, ActivationQuantizer(), norm_gain=1.0),
            )
            return Residual(branch, QuantSum(ActivationQuantizer()))

        def build_feed_forward(width: int, hidden_width: int, has_relu: bool) -> Residual:
            relu = ActivationQuantizer(has_relu=True)
            branch = Sequential(
                expand=QuantLinear(width, hidden_width, bits, relu, norm_gain=1.0),
                reduce=QuantLinear(hidden_width, width, bits, ActivationQuantizer()),
            )
            return Residual(branch, QuantSum(ActivationQuantizer(has_relu=has_relu)))

        layers: dict[str, Layer] = {}
        grid = port.type
        for stage_number, stage in enumerate(shape.stages, 1):
            if stage_number == 1:
                stride = -(-max(port.height, port.width) // shape.grid)
                patches = build_covering_patches(grid, stride, overlap=1)
            elif stage.overlap:
                patches = Patches(3, 2, (1, 1))
            else:
                patches = build_covering_patches(grid, 2)
            layers[f"stage{stage_number}_entry"] = QuantLinear(
                grid.channels,
                stage.width,
                outer_bits if stage_number == 1 else bits,
                ActivationQuantizer(has_relu=True),
                norm_gain=1.0,
                patches=patches,
            )
            grid = patches.infer_type([grid]).with_range(grid.range, stage.width)
            for block_number in range(1, stage.blocks + 1):
                name = f"stage{stage_number}_block{block_number}"
                layers[f"{name}_mix"] = build_mixer(stage.width)
                if stage.hidden:
                    is_last = (stage_number, block_number) == (len(shape.stages), stage.blocks)
                    layers[f"{name}_map"] = build_feed_forward(stage.width, stage.hidden, is_last)
        layers["pool"] = QuantMean(ActivationQuantizer(has_relu=True))
        layers["pool_norm"] = QuantBatchNorm(grid.channels, ActivationQuantizer())
        layers["head"] = QuantLinear(grid.channels, class_count, outer_bits, None)
        return QuantClassifier(PixelInput(port), Sequential(**layers))
