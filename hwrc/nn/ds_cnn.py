"""The depthwise separable CNN of MLPerf Tiny's keyword spotting benchmark, in float."""

import torch
from torch import Tensor, nn

_WIDTH, _BLOCK_COUNT, _COEFFICIENT_COUNT = 64, 4, 10
_FEATURE_CENTER, _FEATURE_SCALE = 96, 64
"""These bring the 8-bit log-mel features to about ±1."""


class DSCNN(nn.Module):
    """Maps log-mel features `[batch, frames, band_count]` to class scores.

    A fixed DCT gives 10 cepstral coefficients per frame. A 10 × 4 convolution at stride 2, four
    depthwise separable blocks and a mean over all positions follow. Further channels of the input,
    such as the training windows' mask, are ignored.
    """

    dct: Tensor

    def __init__(self, band_count: int, class_count: int) -> None:
        super().__init__()
        phases = torch.outer(torch.arange(band_count) + 0.5, torch.arange(_COEFFICIENT_COUNT))
        self.register_buffer("dct", torch.cos(torch.pi / band_count * phases) / band_count**0.5)
        convolutions = [nn.Conv2d(1, _WIDTH, (10, 4), 2, (4, 1), bias=False)]
        for _ in range(_BLOCK_COUNT):
            convolutions += [
                nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1, groups=_WIDTH, bias=False),
                nn.Conv2d(_WIDTH, _WIDTH, 1, bias=False),
            ]
        self.body = nn.Sequential(
            *(nn.Sequential(layer, nn.BatchNorm2d(_WIDTH), nn.ReLU()) for layer in convolutions)
        )
        self.head = nn.Linear(_WIDTH, class_count)

    def forward(self, features: Tensor) -> Tensor:
        bands = (features[..., : len(self.dct)].float() - _FEATURE_CENTER) / _FEATURE_SCALE
        cepstra = (bands @ self.dct)[:, None]
        return self.head(self.body(cepstra).mean((2, 3)))
