"""The preset shapes of `vir-grid`. Model files store the field names of these classes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

PORTABLE_WEIGHT_BITS = 7
"""The widest weight whose products with 8-bit activations cannot saturate on any x86 processor."""

MAX_SMALL_IMAGE_VALUES = 1024
"""Images with at most this many values, such as 28 × 28 greyscale, get a shallower model."""


@dataclass(frozen=True)
class GridStage:
    """The blocks that run at one grid resolution."""

    width: int
    """Channels of a token, and units of the reservoir."""
    hidden: int
    """Width of each block's feed-forward layer, or 0 for none."""
    blocks: int = 1
    overlap: bool = False
    """Whether each token merges 3 × 3 tokens of the previous stage, instead of 2 × 2."""


@dataclass(frozen=True)
class GridShape:
    """The stages of one `vir-grid` model."""

    grid: int
    """The maximum number of tokens per side in the first stage. Each later stage halves it."""
    stages: tuple[GridStage, ...]

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "GridShape":
        """Return the shape whose `dataclasses.asdict` is `record`."""
        return cls(record["grid"], tuple(GridStage(**stage) for stage in record["stages"]))


PRESETS = {
    # Scanning the finest grid would take 16 of 28 sequential steps, for no gain over the overlap.
    "micro": GridShape(
        16, (GridStage(24, 0, 0), GridStage(48, 96, overlap=True), GridStage(72, 144))
    ),
    "default": GridShape(
        16, (GridStage(32, 0, 0), GridStage(64, 128, overlap=True), GridStage(96, 160))
    ),
    "large": GridShape(16, (GridStage(48, 0), GridStage(80, 160, 2), GridStage(128, 256, 2))),
}

_SMALL_PRESETS = {
    "micro": GridShape(8, (GridStage(24, 0), GridStage(48, 96))),
    "default": GridShape(8, (GridStage(32, 64), GridStage(64, 128))),
    "large": GridShape(16, (GridStage(32, 0), GridStage(64, 128), GridStage(96, 192))),
}


def get_grid_shape(preset: str, image_size: int, units: int | None = None) -> GridShape:
    """Return `preset` for images of `image_size` values, scaled to a last width of `units`."""
    shape = (_SMALL_PRESETS if image_size <= MAX_SMALL_IMAGE_VALUES else PRESETS)[preset]
    factor = (units or shape.stages[-1].width) / shape.stages[-1].width
    stages = (
        replace(
            stage, width=max(round(stage.width * factor), 2), hidden=round(stage.hidden * factor)
        )
        for stage in shape.stages
    )
    return replace(shape, stages=tuple(stages))
