"""Augmentation of series, applied to their cached front-end features."""

from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor

_MAX_SHIFT = 0.1
"""As a fraction of the window, or of the recording if that is shorter."""
_MAX_STRETCH = 0.12
_MAX_WARP = 0.04
_MAX_GAIN_DB = 8
_MAX_EQUALIZER_DB = 6
_NOISE_PROBABILITY = 0.8
_NOISE_RATIOS_DB = 16, 56
"""The range of a clip's loudest band over the added noise's loudest band."""
_MAX_MASK = 0.1
"""The longest time mask and the widest band mask, as fractions of their axes."""
_MAX_SENSOR_GAIN = 0.1


@dataclass(frozen=True, eq=False)
class WindowAugmentation:
    """Cuts a randomly shifted and stretched window of `frame_count` frames from each recording.

    Input and output have the layout that `WindowTrainingModule` takes. A short recording at an
    even batch index starts the window and ends it early, as a file does. At an odd index it lies
    anywhere within the window, as in a stream.
    """

    frame_count: int

    def draw_parameters(
        self, count: int, input_shape: tuple[int, ...], flip: bool, generator: torch.Generator
    ) -> Tensor:
        """Return `[count, 14]` uniform numbers from 0 to 1."""
        return torch.rand(count, 14, generator=generator)

    def transform_batch(self, inputs: Tensor, parameters: Tensor) -> Tensor:
        shift, stretch, *feature_parameters = parameters[:, :, None].unbind(1)
        lengths, frame_count = inputs[..., -1].sum(1, keepdim=True), self.frame_count
        is_reset = (torch.arange(len(inputs), device=inputs.device) % 2 == 0)[:, None]
        stretch = 1 + _MAX_STRETCH * (2 * stretch - 1)
        slack = lengths - frame_count * stretch
        is_file = is_reset & (lengths < frame_count)
        margin = _MAX_SHIFT * lengths.clamp(max=frame_count)
        max_offset = torch.where(is_file, margin, torch.maximum(margin, slack.abs() / 2))
        start = torch.where(is_file, 0, slack / 2) + max_offset * (2 * shift - 1)
        frames = torch.arange(frame_count, device=inputs.device)
        positions = start + stretch * (frames + 0.5)
        features = self._transform_features(inputs[..., :-1].float(), positions, feature_parameters)
        is_recorded = ~is_file | (positions < lengths)
        return torch.cat([features.round_(), is_recorded[..., None]], 2)

    def _transform_features(
        self, features: Tensor, positions: Tensor, parameters: list[Tensor]
    ) -> Tensor:
        """Resample `features` at `positions`, and apply a random gain."""
        gain = 1 + _MAX_SENSOR_GAIN * (2 * parameters[0][..., None] - 1)
        return (_resample_features(features, positions, 1.0) * gain).clamp_(-127, 127)


@dataclass(frozen=True, eq=False)
class SpectrogramAugmentation(WindowAugmentation):
    """Adds a frequency warp, a gain, background noise and masks to log-power features.

    A feature of 0 is silence, and one step is `step_db` decibels. `noise` is `[frames, bands]`.
    `simulates_speakers` doubles the warp and the gain, and adds a random frequency response, to
    make up for a data set with few speakers and microphones.
    """

    noise: Tensor
    step_db: float
    simulates_speakers: bool = False
    _noise_by_device: dict[torch.device, Tensor] = field(default_factory=dict, repr=False)

    def _transform_features(
        self, features: Tensor, positions: Tensor, parameters: list[Tensor]
    ) -> Tensor:
        warp, gain, noise_offset, noise_ratio, has_noise = parameters[:5]
        masks, equalizer = parameters[5:9], parameters[9:]
        strength = 1 + self.simulates_speakers
        band_count, device = features.shape[2], features.device
        bands = torch.arange(band_count, device=device) + 0.5
        features = _resample_features(
            features, positions, 1 + strength * _MAX_WARP * (2 * warp - 1)
        )
        gain_db = strength * _MAX_GAIN_DB * (2 * gain - 1)
        for order, amplitude in enumerate(equalizer if self.simulates_speakers else (), 1):
            response = torch.cos(torch.pi * order * bands / band_count) / order
            gain_db = gain_db + _MAX_EQUALIZER_DB * (2 * amplitude - 1) * response
        features = features + gain_db[:, None] / self.step_db

        if device not in self._noise_by_device:
            self._noise_by_device[device] = self.noise.to(device)
        frames = torch.arange(self.frame_count, device=device)
        noise_frames = ((noise_offset * len(self.noise)).long() + frames) % len(self.noise)
        noise = self._noise_by_device[device][noise_frames].float()
        min_ratio, max_ratio = _NOISE_RATIOS_DB
        ratio = (min_ratio + (max_ratio - min_ratio) * noise_ratio) / self.step_db
        ratio = torch.where(has_noise < _NOISE_PROBABILITY, ratio, 255)[..., None]
        noise += features.amax((1, 2), keepdim=True) - noise.amax((1, 2), keepdim=True) - ratio
        # Powers add. The correction is log(1 + r) for their ratio r ≤ 1, in feature steps.
        steps_per_nat = 4.343 / self.step_db
        power_ratio = ((features - noise).abs_() / -steps_per_nat).clamp_(min=-20).exp_()
        features = torch.maximum(features, noise).add_(power_ratio.log1p_(), alpha=steps_per_nat)

        is_time_masked = _select_span((frames + 0.5) / self.frame_count, *masks[:2])
        is_band_masked = _select_span(bands / band_count, *masks[2:])
        is_masked = is_time_masked[:, :, None] | is_band_masked[:, None, :]
        return torch.where(is_masked, features.mean((1, 2), keepdim=True), features).clamp_(0, 255)


def _select_span(coordinates: Tensor, centre: Tensor, width: Tensor) -> Tensor:
    """Return which `coordinates` from 0 to 1 lie within each sample's mask."""
    return (coordinates - centre).abs() < width * _MAX_MASK / 2


def _resample_features(features: Tensor, frames: Tensor, channel_scale: Tensor | float) -> Tensor:
    """Interpolate `[batch, time, c]` at `[batch, n]` `frames`, where frame i is at i + 0.5.

    The channel axis is stretched by `1 / channel_scale`. Frames beyond the ends are zeros.
    """
    frame_count, channel_count = features.shape[1:]
    channels = (torch.arange(channel_count, device=features.device) + 0.5)[None] * channel_scale
    x = channels.clamp(0.5, channel_count - 0.5)[:, None, :] * (2 / channel_count) - 1
    grid = torch.stack(torch.broadcast_tensors(x, frames[..., None] * (2 / frame_count) - 1), -1)
    return F.grid_sample(features[:, None], grid, align_corners=False)[:, 0]
