"""The networks that reservoirs are compared with. They are plain torch modules, never lowered."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hwrc.nn.patches import choose_token_patches
from hwrc.program import ImageInput

# The ViR paper's Table 1. Its width is not a multiple of its head count, and this head size gives
# Table 3's parameter counts within 1%.
_WIDTH, _HIDDEN_WIDTH, _HEAD_COUNT, _HEAD_SIZE = 512, 2048, 12, 56


def _normalize_pixels(pixels: Tensor) -> Tensor:
    """Map `[batch, height, width, c]` from 0 to 255 to `[batch, c, height, width]` within ±1."""
    return (pixels.float() / 128 - 1).permute(0, 3, 1, 2)


class _EncoderBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(_WIDTH)
        self.query_key_value = nn.Linear(_WIDTH, 3 * _HEAD_COUNT * _HEAD_SIZE, bias=False)
        self.merge = nn.Linear(_HEAD_COUNT * _HEAD_SIZE, _WIDTH)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(_WIDTH),
            nn.Linear(_WIDTH, _HIDDEN_WIDTH),
            nn.GELU(),
            nn.Linear(_HIDDEN_WIDTH, _WIDTH),
        )

    def forward(self, x: Tensor) -> Tensor:
        heads = self.query_key_value(self.attention_norm(x))
        heads = heads.unflatten(2, (3, _HEAD_COUNT, _HEAD_SIZE))
        attended = F.scaled_dot_product_attention(*heads.permute(2, 0, 3, 1, 4).unbind())
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return x + self.feed_forward(x)


def _encode_positions(row_count: int, column_count: int) -> Tensor:
    """Return sines and cosines of each token's row and column. Table 3 counts no trained ones."""
    frequencies = torch.logspace(0, -2, _WIDTH // 4)
    positions = torch.cartesian_prod(torch.arange(row_count), torch.arange(column_count))
    angles = positions[..., None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=1).flatten(1)


class ViT(nn.Module):
    """A pre-norm vision transformer with a class token, at the ViR paper's sizes."""

    positions: Tensor

    def __init__(
        self, port: ImageInput, class_count: int, depth: int, patch_size: int | None = None
    ) -> None:
        super().__init__()
        patches = choose_token_patches(port, patch_size)
        self.padding = patches.padding[1]
        self.patch_coding = nn.Conv2d(port.channels, _WIDTH, patches.size, patches.stride)
        self.class_token = nn.Parameter(torch.zeros(1, 1, _WIDTH))
        grid_shape = patches.infer_type([port.type]).step_shape[:2]
        self.register_buffer("positions", _encode_positions(*grid_shape))
        self.encoders = nn.Sequential(*(_EncoderBlock() for _ in range(depth)))
        self.norm = nn.LayerNorm(_WIDTH)
        self.head = nn.Linear(_WIDTH, class_count)

    def forward(self, pixels: Tensor) -> Tensor:
        x = _normalize_pixels(pixels)
        if self.padding:
            x = F.pad(x, (0, self.padding, 0, self.padding))
        tokens = self.patch_coding(x).flatten(2).transpose(1, 2) + self.positions
        tokens = torch.cat([self.class_token.expand(tokens.shape[0], -1, -1), tokens], dim=1)
        return self.head(self.norm(self.encoders(tokens)[:, 0]))


def _build_convolution(input_channels: int, output_channels: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(input_channels, output_channels, 3, stride, padding=1, bias=False),
        nn.BatchNorm2d(output_channels),
    )


class _ResNetBlock(nn.Module):
    def __init__(self, input_channels: int, output_channels: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            _build_convolution(input_channels, output_channels, stride),
            nn.ReLU(True),
            _build_convolution(output_channels, output_channels),
        )
        self.shortcut = (
            nn.Identity() if stride == 1 else nn.Conv2d(input_channels, output_channels, 1, stride)
        )

    def forward(self, x: Tensor) -> Tensor:
        return (self.branch(x) + self.shortcut(x)).relu_()


class ResNet8(nn.Module):
    """MLPerf Tiny's image classifier: three residual blocks of 16, 32 and 64 channels."""

    def __init__(self, port: ImageInput, class_count: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            _build_convolution(port.channels, 16),
            nn.ReLU(True),
            _ResNetBlock(16, 16, 1),
            _ResNetBlock(16, 32, 2),
            _ResNetBlock(32, 64, 2),
        )
        self.head = nn.Linear(64, class_count)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.features(_normalize_pixels(pixels)).mean((2, 3)))
