import torch

from hwrc.training.gradient.window_augmentation import SpectrogramAugmentation, WindowAugmentation


def build_segments(length, value):
    segments = torch.zeros(2, 20, 5)
    segments[:, :length] = torch.tensor([value] * 4 + [1])
    return segments


def test_short_recording_ends_a_reset_window_and_is_centred_in_a_stream_window():
    windows = WindowAugmentation(16).transform_batch(
        build_segments(8, 50), torch.full((2, 14), 0.5)
    )
    assert windows[0, :, 0].tolist() == [50] * 8 + [0] * 8
    assert windows[1, :, 0].tolist() == [0] * 4 + [50] * 8 + [0] * 4
    assert windows[..., -1].sum(1).tolist() == [8, 16]


def test_noise_is_added_as_power_at_the_drawn_ratio():
    augmentation = SpectrogramAugmentation(16, torch.full((30, 4), 7), step_db=0.5)
    parameters = torch.full((2, 14), 0.5)
    parameters[:, [5, 8, 10]] = 0  # The lowest ratio, and no masks.
    window = augmentation.transform_batch(build_segments(8, 100), parameters)[1, :, 0]
    # Noise 16 dB down is 32 steps down, and raises the signal by only 0.11 dB.
    assert window.tolist() == [68] * 4 + [100] * 8 + [68] * 4
    # Equal powers add up to 3 dB, or 6 steps, more.
    segments = build_segments(8, 100)
    segments[:, 4:8, :4] = 68
    assert augmentation.transform_batch(segments, parameters)[1, 8:12, 0].tolist() == [74] * 4
