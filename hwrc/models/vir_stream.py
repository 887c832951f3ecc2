"""`vir-stream`: `vir-grid` in one causal dimension, for audio and long sensor logs."""

from pathlib import Path
from typing import TYPE_CHECKING

from hwrc.errors import DataError
from hwrc.models.spec import ModelSpec
from hwrc.settings.presets import PORTABLE_WEIGHT_BITS
from hwrc.settings.streams import StreamSettings

if TYPE_CHECKING:
    from hwrc.data.samples import Samples
    from hwrc.nn.containers import Sequential
    from hwrc.training.result import TrainingResult

MIN_DEFAULT_CLIPS = 1000
MIN_DEFAULT_CLIPS_PER_CLASS = 50
MIN_DEFAULT_CLIP_SECONDS = 0.16
"""Below any of these, the default for audio is `esn`. Class size and length are medians."""

_STAGES = (2 / 3, 2, 1), (1, 2, 2)
"""Each stage's width as a fraction of `units`, its stride, and its number of blocks."""
_CONTEXT_FRAMES = 3


class ViRStreamSpec(ModelSpec[StreamSettings]):
    """Causal 3-frame maps and reservoir blocks, a sliding mean and a linear head."""

    name = "vir-stream"
    data_kind = "series"
    help_section = "vir-stream"
    settings_class = StreamSettings
    is_resumable = True

    def is_default_for(self, samples: "Samples") -> bool:
        if not samples.sample_rate or not samples.labels or samples.has_step_targets:
            return False
        counts = sorted(samples.count_classes())
        lengths = sorted(map(len, samples.inputs[:: len(samples) // 1000 + 1]))
        return bool(
            samples.channel_count == 1
            and len(samples) >= MIN_DEFAULT_CLIPS
            and counts[len(counts) // 2] >= MIN_DEFAULT_CLIPS_PER_CLASS
            and lengths[len(lengths) // 2] >= MIN_DEFAULT_CLIP_SECONDS * samples.sample_rate
        )

    def resolve_settings(self, samples: "Samples", settings: StreamSettings) -> StreamSettings:
        DataError.require(
            len(samples.labels) >= 2,
            f"{self.name} requires two classes or more; the data has {len(samples.labels)}. "
            "For regression, use the model esn",
        )
        DataError.require(
            not samples.sample_rate or samples.channel_count == 1,
            f"{self.name} takes mono audio; the data has {samples.channel_count} channels",
        )
        return settings

    def fit_model(
        self,
        samples: "Samples",
        settings: StreamSettings,
        device: str | None = None,
        checkpoint: Path | None = None,
    ) -> "TrainingResult":
        settings = self.resolve_settings(samples, settings)

        from hwrc.training.gradient.streams import fit_stream_model

        return fit_stream_model(samples, settings, build_stream_layers, device, checkpoint)


def build_stream_layers(
    channel_count: int, class_count: int, settings: StreamSettings
) -> "tuple[Sequential, Sequential]":
    """Return the body, which emits a step every 4 frames, and the head on its pooled steps."""
    from hwrc.nn.arithmetic import QuantSum
    from hwrc.nn.base import Layer
    from hwrc.nn.containers import Residual, Sequential
    from hwrc.nn.grid_reservoir import CausalReservoir
    from hwrc.nn.layout import Concatenation, Framing, Reinterpret
    from hwrc.nn.linear import QuantBatchNorm, QuantLinear
    from hwrc.nn.quantizers import ActivationQuantizer

    bits = settings.readout_bits
    outer_bits = max(bits, PORTABLE_WEIGHT_BITS)

    def build_block(width: int, has_relu: bool) -> Residual:
        reservoir = CausalReservoir(width, is_recurrent=settings.recurrent)
        relu = ActivationQuantizer(has_relu=True)
        branch = Sequential(
            drive=QuantBatchNorm(width, ActivationQuantizer(fraction_bits=6), norm_gain=0.5),
            reservoir=Residual(Sequential(states=reservoir, align=Reinterpret(6)), Concatenation()),
            readout=QuantLinear(2 * width, width, bits, relu, norm_gain=1.0),
            reduce=QuantLinear(width, width, bits, ActivationQuantizer()),
        )
        return Residual(branch, QuantSum(ActivationQuantizer(has_relu=has_relu)))

    layers: dict[str, Layer] = {}
    for number, (width_fraction, stride, block_count) in enumerate(_STAGES, 1):
        # Multiples of 4 suit the fastest kernels of every target.
        width = 4 * max(round(settings.units * width_fraction / 4), 1)
        layers[f"stage{number}_context"] = Framing(_CONTEXT_FRAMES, stride)
        layers[f"stage{number}_entry"] = QuantLinear(
            _CONTEXT_FRAMES * channel_count,
            width,
            outer_bits if number == 1 else bits,
            ActivationQuantizer(has_relu=True),
            norm_gain=1.0,
        )
        for block in range(1, block_count + 1):
            is_last = (number, block) == (len(_STAGES), block_count)
            layers[f"stage{number}_block{block}"] = build_block(width, is_last)
        channel_count = width
    head = Sequential(
        pool_norm=QuantBatchNorm(channel_count, ActivationQuantizer()),
        head=QuantLinear(channel_count, class_count, outer_bits, None),
    )
    return Sequential(**layers), head
