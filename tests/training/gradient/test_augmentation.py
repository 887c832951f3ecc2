import torch

from hwrc.training.gradient.augmentation import ImageAugmentation


def test_shifts_are_integer_pixel_offsets_within_the_limit():
    image = torch.arange(16 * 32, dtype=torch.float32).view(1, 16, 32, 1)
    augmentation, generator = ImageAugmentation(), torch.Generator().manual_seed(0)
    parameters = augmentation.draw_parameters(200, (16, 32, 1), False, generator)
    shifted = augmentation.transform_batch(image.expand(200, -1, -1, -1), parameters)
    offsets = set((shifted[:, 8, 16, 0] - image[0, 8, 16, 0]).tolist())
    assert offsets == {32 * down + right for down in range(-1, 2) for right in range(-2, 3)}
