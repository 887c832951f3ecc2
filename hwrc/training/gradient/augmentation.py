"""Random transformations of training inputs, applied to a whole batch at once."""

import math
from dataclasses import dataclass
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor


class Augmentation(Protocol):
    """A random transformation whose parameters are drawn on the CPU and applied on any device."""

    def draw_parameters(
        self, count: int, input_shape: tuple[int, ...], flip: bool, generator: torch.Generator
    ) -> Tensor:
        """Return `[count, …]` parameters, one set per input of `input_shape`."""

    def transform_batch(self, inputs: Tensor, parameters: Tensor) -> Tensor:
        """Return the transformed `inputs`, without synchronizing the device."""


@dataclass(frozen=True)
class ImageAugmentation:
    """Affine maps and random erasing. Shifts and the erased size are fractions of a side."""

    max_shift: float = 1 / 16
    max_degrees: float = 0.0
    max_zoom: float = 0.0
    erased_size: float = 0.0

    def draw_parameters(
        self, count: int, input_shape: tuple[int, ...], flip: bool, generator: torch.Generator
    ) -> Tensor:
        """Return `[count, 2, 4]`: for x and y, a row of the affine map and the erased centre."""
        uniform = torch.rand(7, count, generator=generator) * 2 - 1
        angle, zoom, mirror, shift_x, shift_y, erased_x, erased_y = uniform
        angle, zoom = angle * math.radians(self.max_degrees), 1 + zoom * self.max_zoom
        cos, sin = zoom * angle.cos(), zoom * angle.sin()
        mirror = torch.where((mirror < 0) & flip, -1, 1)
        # Shifts are integer pixel counts, so that a pure shift does not blur.
        x, y = (
            (shift * (round(side * self.max_shift) + 0.5)).round() * 2 / side
            for shift, side in ((shift_x, input_shape[1]), (shift_y, input_shape[0]))
        )
        entries = [cos * mirror, -sin, x, erased_x, sin * mirror, cos, y, erased_y]
        return torch.stack(entries, dim=1).view(count, 2, 4)

    def transform_batch(self, inputs: Tensor, parameters: Tensor) -> Tensor:
        """Map uint8 `[batch, height, width, c]` to integer-valued float32 of the same shape."""
        pixels = inputs.permute(0, 3, 1, 2).float()
        grid = F.affine_grid(parameters[..., :3], list(pixels.shape), align_corners=False)
        pixels = F.grid_sample(pixels, grid, padding_mode="border", align_corners=False)
        pixels = pixels.permute(0, 2, 3, 1).contiguous()
        if self.erased_size:
            distances = (grid - parameters[:, None, None, :, 3]).abs().amax(-1, keepdim=True)
            mean_colour = pixels.mean((1, 2), keepdim=True)
            pixels = torch.where(distances < self.erased_size, mean_colour, pixels)
        return pixels.round_()
